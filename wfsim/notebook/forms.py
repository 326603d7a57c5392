"""A form for an event, made from its model."""

import json
from datetime import datetime, timedelta
from typing import Any, get_origin

import ipywidgets as widgets
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from wfsim.engine.errors import BadValue
from wfsim.engine.model import Event
from wfsim.notebook.inspection import bare_type, choices
from wfsim.notebook.words import plain
from wfsim.runtime.json_errors import describe_json_error

_EXAMPLES = {
    timedelta: "such as 2h30m",
    datetime: "such as 2025-01-06T09:00Z",
    int: "a whole number",
    float: "a number",
}


class Form:
    """An input for each of an event's fields. One that is left empty takes its default."""

    def __init__(self, kind: type[Event]) -> None:
        self.kind = kind
        self.inputs = {name: _input(name, field) for name, field in kind.model_fields.items()}

    def read(self) -> Event:
        """The event as it is filled in."""
        values = {}
        for name, field in self.kind.model_fields.items():
            value = self.inputs[name].value
            if not isinstance(self.inputs[name], widgets.Text):
                values[name] = value
            elif value.strip():
                values[name] = _parse(name, value, bare_type(field.annotation))
        return self.kind(**values)


def _input(name: str, field: FieldInfo) -> widgets.Widget:
    kind, options = bare_type(field.annotation), choices(field.annotation)
    default = None if field.is_required() or field.default_factory else field.default
    label = {"description": name, "tooltip": field.description or name, "style": {"description_width": "10em"}}
    if kind is bool and field.annotation is bool:
        return widgets.Checkbox(bool(default), **label)
    if options := [True, False] if kind is bool else options:
        options += [None] * (kind is not field.annotation)
        value = default if default in options else options[0]
        return widgets.Dropdown(options=[(plain(each), each) for each in options], value=value, **label)
    example = "JSON" if _is_nested(kind) else _EXAMPLES.get(kind, "")
    need = "required" if field.is_required() else "optional"
    hint = ", ".join(filter(None, (need, example))) if default is None else plain(default)
    return widgets.Text(placeholder=hint, layout={"width": "28em"}, **label)


def _is_nested(kind: Any) -> bool:
    origin = get_origin(kind) or kind
    is_class = isinstance(origin, type)
    return is_class and (issubclass(origin, list | tuple | dict | BaseModel) or hasattr(origin, "__dataclass_fields__"))


def _parse(name: str, text: str, kind: Any) -> Any:
    if not _is_nested(kind):
        return text if kind is str else text.strip()
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise BadValue(f'{name} takes JSON, such as ["a", "b"] or {{"a": 1}}. {describe_json_error(error)}') from None
