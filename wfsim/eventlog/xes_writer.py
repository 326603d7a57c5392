"""Serialising an event log as XES (IEEE 1849)."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd

from wfsim.eventlog.cells import format_cell
from wfsim.eventlog.columns import STANDARD, Column
from wfsim.eventlog.xes import COLUMNS_KEY, TRACE_PREFIX, escape_characters

_EXTENSIONS = {
    "concept": "Concept",
    "time": "Time",
    "lifecycle": "Lifecycle",
    "org": "Organizational",
    "cost": "Cost",
    "identity": "Identity",
}
# A parser turns literal tabs and line breaks in an attribute into spaces.
_ENTITIES = {'"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_INFINITIES = {"inf": "INF", "-inf": "-INF"}
_LONG = np.iinfo(np.int64)


def generate_xes(log: pd.DataFrame) -> Iterator[str]:
    """Yield the XML of a log whose first columns have the standard names: a trace a case, with events in time order."""
    case_codes = pd.factorize(log[STANDARD["case"]].astype("string[pyarrow]"))[0]
    order = np.lexsort((log[STANDARD["time"]].dt.tz_convert(None).to_numpy(), case_codes))
    log = log.iloc[order]
    starts_trace = np.diff(case_codes[order], prepend=-1) != 0

    trace_columns = []
    event_columns = []
    for name, column in log.items():
        key = str(name)
        tag, values = _format_values(column)
        is_constant_by_case = ((values == np.roll(values, 1)) | starts_trace).all()
        if key.startswith(TRACE_PREFIX) and is_constant_by_case:
            trace_columns.append(_generate_elements(tag, key.removeprefix(TRACE_PREFIX), values[starts_trace], "\t\t"))
        else:
            event_columns.append(_generate_elements(tag, key, values, "\t\t\t"))

    yield from _generate_header(log)
    traces = zip(*trace_columns, strict=True)
    ends_trace = np.roll(starts_trace, -1)
    for is_first, is_last, *elements in zip(starts_trace, ends_trace, *event_columns, strict=True):
        if is_first:
            yield f"\t<trace>\n{''.join(next(traces))}"
        yield f"\t\t<event>\n{''.join(elements)}\t\t</event>\n"
        if is_last:
            yield "\t</trace>\n"
    yield "</log>\n"


def _generate_header(log: pd.DataFrame) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<log xes.version="1.0" xmlns="http://www.xes-standard.org/">\n'
    keys = [name.removeprefix(TRACE_PREFIX) for name in log.columns]
    for prefix, name in _EXTENSIONS.items():
        if any(key.startswith(f"{prefix}:") for key in keys):
            yield f'\t<extension name="{name}" prefix="{prefix}" uri="http://www.xes-standard.org/{prefix}.xesext"/>\n'
    # The standard requires the keys of a classifier to be declared global.
    yield '\t<global scope="trace"><string key="concept:name" value="UNKNOWN"/></global>\n'
    yield '\t<global scope="event"><string key="concept:name" value="UNKNOWN"/>'
    yield '<date key="time:timestamp" value="1970-01-01T00:00:00.000+00:00"/></global>\n'
    yield '\t<classifier name="Activity" keys="concept:name"/>\n'
    dtypes = json.dumps({name: str(dtype) for name, dtype in log.dtypes.items()})
    yield f'\t<string key="{COLUMNS_KEY}" value="{escape(dtypes, _ENTITIES)}"/>\n'


def _generate_elements(tag: str, key: str, values: Iterable[str | None], indent: str) -> Iterator[str]:
    """Yield an XML element for each value, or "" for a missing one, since XES has no null."""
    start = f'{indent}<{tag} key="{_escape_text(key)}" value="'
    for value in values:
        yield "" if value is None else f'{start}{value}"/>\n'


def _format_values(column: Column) -> tuple[str, np.typing.NDArray[np.object_]]:
    """Return the XES type of `column`, and its values as XML attribute text, with None where they are missing."""
    is_present = column.notna().to_numpy()
    present = column[is_present]
    values = np.full(len(column), None, dtype=object)
    if column.dtype.kind == "M":
        values[is_present] = _format_times(present)
        return "date", values
    present = present.astype(object)
    tag, format_value = _select_type(present)
    values[is_present] = [format_value(value) for value in present]
    return tag, values


def _select_type(values: Column) -> tuple[str, Callable[[Any], str]]:
    inferred = pd.api.types.infer_dtype(values)
    if inferred == "boolean":
        return "boolean", lambda value: str(value).lower()
    if inferred == "integer" and _LONG.min <= values.min() and values.max() <= _LONG.max:
        return "int", str
    if inferred in ("floating", "mixed-integer-float", "decimal"):
        return "float", _format_float
    return "string", lambda value: _escape_text(format_cell(value))


def _format_float(value: Any) -> str:
    text = repr(float(value))
    return _INFINITIES.get(text, text)


def _format_times(times: Column) -> list[str]:
    index = pd.DatetimeIndex(times)
    offset = ""
    if index.tz is not None:
        index = index.tz_convert(None)
        offset = "+00:00"
    # Milliseconds are what other tools write, so more digits appear only where they are needed.
    has_milliseconds_only = (index == index.floor("ms")).all()
    texts = np.datetime_as_string(index.to_numpy(), "ms" if has_milliseconds_only else "ns")
    return [f"{text}{offset}" for text in texts]


def _escape_text(text: str) -> str:
    return escape(escape_characters(text), _ENTITIES)
