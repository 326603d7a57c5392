"""Arguments that several commands take. Each is checked as it is read, before anything has changed."""

import json
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import click
import typer

from wfsim.engine.codec import MAX_DEPTH, MAX_PAYLOAD, check_name
from wfsim.engine.errors import BadValue
from wfsim.runtime.json_errors import describe_json_error
from wfsim.timing.duration import to_micros, to_timedelta
from wfsim.timing.instant import to_instant

_MOST_BYTES = 4 * MAX_PAYLOAD  # leaves room for indentation and UTF-16
_JSON_FORMS = "JSON, or @FILE, or - for standard input"


class Checked(click.ParamType):
    """Text that is passed on as it is, if `check` accepts it."""

    def __init__(self, name: str, check: Callable[[str], object]) -> None:
        self.name, self._check = name, check

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            self._check(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return value


def _refuse_zero(duration: str) -> None:
    if not to_micros(duration):
        raise BadValue(f"{duration!r} is no time at all. Give a longer duration, like 30s.")


NAME = Checked("text", lambda text: check_name(text, "The value"))
_DURATION = Checked("duration", to_timedelta)
_LIMIT = Checked("duration", _refuse_zero)
_TIME = Checked("time", to_instant)


def name_option(*flags: str, help: str) -> Any:
    """An option that holds an id, a tag or a key."""
    return typer.Option(*flags, help=help, click_type=NAME)


def duration_option(*flags: str, help: str, zero: bool = True) -> Any:
    """An option that holds a duration, which may be `zero` unless it is a limit."""
    return typer.Option(*flags, help=help, click_type=_DURATION if zero else _LIMIT)


def json_option(*flags: str, help: str) -> Any:
    """An option for `read_json`."""
    return typer.Option(*flags, help=f"{help}: {_JSON_FORMS}.", metavar="JSON")


RunId = Annotated[str, typer.Argument(metavar="ID", help="The run's id.", click_type=NAME)]
WorkflowName = Annotated[str, typer.Argument(metavar="WORKFLOW", help="The workflow's name.")]
Version = Annotated[int | None, typer.Option(min=1, help="The workflow's version.", show_default="the highest")]
Input = Annotated[str | None, json_option("--input", help="Its fields, by name or in order")]
Key = Annotated[str | None, name_option(help="A second call with the same key is dropped.")]
At = Annotated[str | None, typer.Option(help="Not before this time, like 2025-01-06T09:00Z.", click_type=_TIME)]
OnlyWorkflow = Annotated[str | None, name_option("--workflow", help="Only runs of this workflow.")]
OnlyStatus = Annotated[list[str] | None, name_option("--status", help="Only runs with this status, or open ones.")]
OnlyVersion = Annotated[int | None, typer.Option("--version", min=1, help="Only runs of this version of it.")]
OnlyTag = Annotated[str | None, name_option("--tag", help="Only runs with this tag.")]


def read_json(given: str | None, flag: str) -> Any:
    """The value in an option's JSON, or in the file or standard input that it names."""
    if given is None:
        return None
    inline = given != "-" and not given.startswith("@")
    try:
        return json.loads(given if inline else _read(given, flag), object_pairs_hook=_unambiguous)
    except UnicodeDecodeError:
        raise BadValue(f"{flag} is not valid UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise BadValue(f"{flag} is nested over {MAX_DEPTH} deep. Flatten it.") from None
    except json.JSONDecodeError as error:
        raise BadValue(f"{flag} is not valid JSON. {describe_json_error(error)}") from None
    except BadValue:
        raise
    except ValueError as error:
        raise BadValue(f"{flag} cannot be read: {error}.") from None


def _read(source: str, flag: str) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if source == "-" else Path(source[1:]).expanduser().open("rb") as stream:
            data = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise BadValue(f"{flag} cannot be read from {source[1:]!r}: {error.strerror}.") from None
    if len(data) > _MOST_BYTES:
        raise BadValue(f"{flag} is over the limit of {MAX_PAYLOAD >> 20} MiB. Store it elsewhere and pass a reference.")
    return data


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        twice = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the name {twice!r} is given twice")
    return found
