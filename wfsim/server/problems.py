"""Errors as answers: JSON for programs, and a page for people."""

from http import HTTPStatus
from json import JSONDecodeError
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from wfsim.engine import errors
from wfsim.engine.codec import MAX_DEPTH
from wfsim.notebook.words import shorten
from wfsim.runtime.by_name import without_python
from wfsim.runtime.json_errors import describe_json_error
from wfsim.server.rendering import page
from wfsim.server.routing import wants_page

# The first that fits decides.
STATUSES: dict[type[Exception], int] = {
    errors.NotFound: 404,
    errors.AlreadyRunning: 409,
    errors.RunEnded: 409,
    errors.RunFailed: 409,
    errors.Refused: 409,
    errors.BadValue: 422,
    errors.Failure: 422,
    errors.StoreError: 503,
    errors.Error: 500,
    TimeoutError: 504,
}


def explain(request: Request, error: Exception) -> Response:
    """The answer to a request that raised."""
    headers, name = None, type(error).__name__
    # FastAPI wraps the errors of the JSON parser.
    cause = error.__cause__ if isinstance(error, HTTPException | RequestValidationError) else None
    if isinstance(cause, JSONDecodeError):
        status, name, message = 422, "BadValue", f"The body is not JSON. {describe_json_error(cause)}"
    elif isinstance(error, HTTPException):
        status, headers, message = error.status_code, error.headers, error.detail
        name = HTTPStatus(status).name.title().replace("_", "")
        if message == "Not Found":
            message = "Nothing is at this address. /docs lists the routes. Write a / in an id as %2F."
        elif isinstance(cause, UnicodeDecodeError):
            message = "The body is not valid UTF-8. Send JSON as UTF-8."
        elif isinstance(cause, RecursionError):
            message = f"The body is nested over {MAX_DEPTH} deep. Flatten it."
    elif isinstance(error, RequestValidationError):
        problems = error.errors()
        # A misspelt field is also a missing one, and the spelling is the better clue.
        status, name, message = 422, "BadValue", _in_words(min(problems, key=lambda each: each["type"] == "missing"))
    else:
        status, message = next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 500), str(error)
        if not isinstance(error, errors.Error | TimeoutError):  # its message may say anything
            message = f"The server met a bug: {name}. Its log has the traceback."
    if type(error) is not errors.Failure:  # an update's refusal is in the workflow's own words
        message = without_python(message)
    message = message.encode(errors="backslashreplace").decode()
    if wants_page(request):
        answer = page(request, "problem", status=status, title=HTTPStatus(status).phrase, message=message)
        answer.status_code = status
        answer.headers.update(headers or {})
        return answer
    return JSONResponse({"error": name, "message": message}, status, headers)


def _in_words(problem: dict[str, Any]) -> str:
    place, *path = problem["loc"]
    field = shorten(".".join(map(str, path)), 80)
    what = f"The {'field' if place == 'body' else 'parameter'} {field!r}" if path else "The body"
    if problem["type"] == "extra_forbidden":
        return f"{what} is not known. /docs lists those that are."
    if problem["type"] == "missing":
        return f"{what} is missing."
    return f"{what} is not valid. {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
