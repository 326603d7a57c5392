"""Inputs for a model's fields or a method's arguments, and the values that come back from them.

An input's name is "text:" or "json:" and then the field's, so a filled form can be read without its model.
"""

import json
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from inspect import Parameter
from typing import Any, NamedTuple

from pydantic import BaseModel, PydanticUserError, TypeAdapter
from pydantic_core import from_json

from wfsim.engine.errors import BadValue
from wfsim.engine.signature import Signature
from wfsim.runtime.by_name import to_jsonable
from wfsim.server.rendering import as_text
from wfsim.timing.duration import format_duration

type Schema = dict[str, Any]

_HINTS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "array": "a JSON list",
    "object": "a JSON object",
    "duration": "a duration, such as 2h30m",
    "date-time": "a time, such as 2025-01-06T09:00Z",
    "date": "a date, such as 2025-01-06",
}


class Input(NamedTuple):
    """One input. `choices` maps what to send to what to show. Left empty, it gives the field's default.

    `takes` is its kind of value in words, and so is `hint` unless the field has a description.
    """

    label: str
    name: str
    hint: str
    takes: str
    required: bool
    default: str
    choices: dict[str, str]
    multiline: bool


@lru_cache(maxsize=1024)
def model_inputs(model: type[BaseModel]) -> list[Input]:
    """An input for each field of a workflow or an event."""
    return [
        _input(name, field.annotation, field.is_required(), field.default, field.description)
        for name, field in model.model_fields.items()
    ]


@lru_cache(maxsize=1024)
def argument_inputs(method: Signature) -> list[Input]:
    """An input for each argument of a query or an update."""
    return [
        _input(name, method.codecs[name].annotation, _is_required(each), each.default)
        for name, each in method.parameters.parameters.items()
    ]


def values_from(form: Mapping[str, str]) -> dict[str, Any]:
    """The fields that were filled in."""
    values: dict[str, Any] = {}
    for key, text in form.items():
        kind, _, name = key.partition(":")
        if kind == "text" and text:
            values[name] = text
        elif kind == "json" and text.strip():
            try:
                values[name] = from_json(text)
            except ValueError as error:
                raise BadValue(
                    f"Cannot read the field {name!r}: {error}. Write a number like 1500.25, and other values as JSON, "
                    'like "text" or [1, 2].'
                ) from None
    return values


def _is_required(parameter: Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind not in (
        parameter.VAR_POSITIONAL,
        parameter.VAR_KEYWORD,
    )


def _input(name: str, annotation: Any, required: bool, default: Any, description: str | None = None) -> Input:
    whole = schema_of(annotation)
    return input_for(name, resolved(whole, whole), required, default, description)


def input_for(name: str, schema: Schema, required: bool, default: Any, description: str | None = None) -> Input:
    """The input for a value with that JSON schema."""
    kind = schema.get("type", "")
    choices = {json.dumps(each): str(each) for each in schema.get("enum", ())}
    choices = {"true": "yes", "false": "no"} if kind == "boolean" else choices
    hint = "" if choices else _HINTS.get(schema.get("format", "")) or _HINTS.get(kind, "JSON")
    if "properties" in schema:
        hint += f" with {', '.join(schema['properties'])}"
    try:
        shown = format_duration(default) if isinstance(default, timedelta) else as_text(to_jsonable(default)).strip('"')
    except ValueError:  # it has none, or only a factory
        shown = ""
    return Input(
        label=name,
        name=f"{'text' if kind == 'string' and not choices else 'json'}:{name}",
        hint=description or hint,
        takes=hint,
        required=required,
        default=choices.get(shown, shown),
        choices=choices,
        multiline=kind in ("array", "object"),
    )


def schema_of(annotation: Any) -> Schema:
    """An annotation's JSON schema, which is empty if it has none."""
    try:
        return TypeAdapter(annotation).json_schema(by_alias=False)
    except PydanticUserError:
        return {}


def resolved(part: Schema, whole: Schema) -> Schema:
    """What a part of a schema refers to, without its None."""
    options = [each for each in part.get("anyOf", [part]) if each.get("type") != "null"]
    if len(options) != 1:
        return {}
    found: Schema = whole.get("$defs", {}).get(options[0].get("$ref", "").rpartition("/")[2], options[0])
    return found
