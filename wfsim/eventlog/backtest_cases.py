"""Real cases, from a store or an event log: when each came, with which fields, and what was done to it."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from pydantic import ValidationError

from wfsim.engine import records
from wfsim.engine.codec import model_codec
from wfsim.engine.definition import Definition
from wfsim.engine.errors import BadValue, NotFound
from wfsim.engine.lone import find_workflow
from wfsim.engine.model import Event
from wfsim.engine.records import Record
from wfsim.engine.registry import EVENTS
from wfsim.eventlog.columns import fold
from wfsim.eventlog.date_stamps import find_date_stamps, get_midnight_offsets
from wfsim.eventlog.fit_spans import require_known
from wfsim.eventlog.lifecycle import find_occurrences
from wfsim.eventlog.observed import micros_of, to_log, watch_ends
from wfsim.experiments.wording import listing
from wfsim.results.results import Results
from wfsim.sim.model import Cancel, Update, action
from wfsim.sim.sources import is_function
from wfsim.timing.duration import MICROSECOND, is_number

type Row = dict[str, Any]
type Inputs = Callable[[Row], Mapping[str, Any]] | Mapping[str, Any]

_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class RealCase(NamedTuple):
    """One case. Times are in microseconds, and recorded `fields` are JSON."""

    id: str
    started: int
    watched_until: int
    fields: str | Mapping[str, Any]
    script: list[tuple[int, Any]]  # by age
    options: dict[str, Any]  # of its start


def from_results(results: Results, workflows: Collection[Definition]) -> tuple[list[RealCase], list[str]]:
    """The cases of those workflows, or of the only one that there is, and notes on what is not replayed."""
    runs, names = results.runs, {each.name for each in workflows}
    found = sorted(set(runs["workflow"]))
    if len(found) > 1 and names.isdisjoint(found):
        raise NotFound(
            f"The source has runs of {listing(found)}, but none of {listing(sorted(names))}. "
            "Give the results of just one workflow, such as client.results(name)."
        )
    module, cases = next(iter(workflows)).module, []
    starts, watches = micros_of(runs["started"]).tolist(), micros_of(runs["observed_until"]).tolist()
    meddled = 0
    for id, started, watched, history in zip(runs["id"], starts, watches, results.histories(), strict=True):
        opened = next((record for record in history if record[1] == records.STARTED), None)
        if opened is None:  # no worker has begun it
            meddled += 1
        elif opened[3] in names or len(found) == 1:
            script, options = _done_to(history, started, module)
            cases.append(RealCase(id, started, watched, opened[4], script, options))
            meddled += any(record[1] in (records.PAUSE, records.TERMINATED, records.RETRIED) for record in history)
    events, notes = results.events, []
    if meddled:
        notes.append(f"{meddled:,} runs were paused, retried, terminated or never begun, which is not replayed.")
    if lost := (events["from_outside"] & (events["run"] != events["case"])).sum():
        notes.append(f"{lost:,} events that went straight to child runs are not replayed.")
    return cases, notes


def _done_to(history: Sequence[Record], started: int, module: str) -> tuple[list[tuple[int, Any]], dict[str, Any]]:
    given = json.loads(history[0][4]) if history[0][1] == records.PREPARED else {}
    options = {"timeout": given["timeout"] * MICROSECOND} if "timeout" in given else {}
    script: list[tuple[int, Any]] = []
    for time, kind, step, name, data in history:
        kind, age = kind.removeprefix(records.HELD), max(time - started, 0)
        if kind == records.STARTED:
            workflow = name, step
        elif kind in (records.EVENT, records.UNDELIVERED) and step not in (records.AGAIN, records.FROM_RUN):
            event = model_codec(_event_type(name, module)).decode(data)
            if "event" in given and "event" not in options:
                options["event"] = event
            else:
                script.append((age, event))
        elif kind == records.UPDATE:
            arguments = find_workflow(*workflow, module).method("update", name).decode(data)
            script.append((age, Update(name, *arguments.args, **arguments.kwargs)))
        elif kind == records.CANCEL and not any(isinstance(deed, Cancel) for _, deed in script):
            script.append((age, Cancel()))
    return script, options


def _event_type(name: str, module: str) -> Any:
    try:
        return EVENTS.find(name, module)
    except BadValue:  # several other modules have one of that name
        return EVENTS.newest(name)


def from_log(
    source: pd.DataFrame,
    fields: Collection[str],
    events: Mapping[str, Any] | None,
    inputs: Inputs | None,
    start: str | None,
    until: int | None,
) -> tuple[list[RealCase], list[str]]:
    """The cases of an event log, and notes on what is not replayed. `fields` are those that a case may start with."""
    log = to_log(source).sort_values("time", kind="stable", ignore_index=True)
    activities = list(log["activity"].unique())
    if not isinstance(events, Mapping):
        raise BadValue(
            'Say which activities of the log come from outside, like events={"Paid": Paid}. '
            f"It has {listing(map(repr, activities), 12) or 'no rows'}."
        )
    if not (inputs is None or callable(inputs) or isinstance(inputs, Mapping)):
        raise BadValue('inputs= takes fields by name, or a function like `lambda row: {"email": row["Email"]}`.')
    require_known(log["activity"], [*map(str, events), *([] if start is None else [start])])
    makers = {str(activity): _maker(each, log) for activity, each in events.items()}
    named = {name: column for name in fields if (column := _column_for(name, log.columns[3:])) is not None}
    if named and inputs is None:
        example = ", ".join(f'"{name}": row[{column!r}]' for name, column in named.items())
        raise BadValue(
            f"The log has columns named like the workflow's {listing(named)}. To start each case with them, pass "
            f"inputs=lambda row: {{{example}}}. If they are outcomes, or mean something else, pass inputs={{}}."
        )
    times, watches = micros_of(log["time"]), watch_ends(log, until)
    opens = log["case"] if start is None else log["case"][find_occurrences(log, [start])]
    first = opens.drop_duplicates().index
    cases = {
        row["case"]: RealCase(row["case"], time, watched, inputs(row) if callable(inputs) else inputs or {}, [], {})
        for row, time, watched in zip(
            _rows(log.loc[first]), times[first].tolist(), watches[first].tolist(), strict=True
        )
    }
    outside = find_occurrences(log, makers)
    early = 0
    for row, time in zip(_rows(log[outside]), times[outside].tolist(), strict=True):
        if (case := cases.get(row["case"])) is not None:
            early += time < case.started
            try:
                case.script.append((max(time - case.started, 0), action(makers[row["activity"]](row))))
            except Exception as error:
                error.add_note(f"This happened for {row['activity']!r} of the case {case.id!r}, at {row['time']}.")
                raise
    notes = [f"{early:,} events came before their case's start, and are sent as it starts."] * bool(early)
    offsets = get_midnight_offsets(log)
    if any(find_date_stamps(times[rows], offsets)[0].any() for rows in (first, outside)):
        notes.append("Starts or events that have only a date are replayed at midnight, so ages are off by up to a day.")
    if inputs and (unused := set(named).difference(*(case.fields for case in cases.values()))):
        notes.append(f"inputs= does not give {listing(sorted(unused))}, so the log's columns for that are not used.")
    if headless := log["case"].nunique() - len(cases):
        notes.append(f"{headless:,} cases have no {start!r}, and are left out.")
    if others := [each for each in activities if each not in makers and each != start]:
        notes.append(f"These activities are not sent as events: {listing(others, 8)}.")
    return list(cases.values()), notes


def _rows(log: pd.DataFrame) -> list[Any]:
    return log.astype(object).where(log.notna(), None).to_dict("records")


def _maker(given: Any, log: pd.DataFrame) -> Callable[[Row], Any]:
    """What turns a row into its event. An event's class takes its fields from columns of the same names."""
    if isinstance(given, type) and issubclass(given, Event):
        columns = {name: found for name in given.model_fields if (found := _column_for(name, log.columns)) is not None}
        return lambda row: _event_from(row, given, columns)
    if is_function(given):
        return given  # type: ignore[no-any-return]
    deed = action(given)
    return lambda row: deed


def _column_for(field: str, columns: Collection[str]) -> str | None:
    """The column that is named like a field, or else like that attribute of a trace."""
    for name in (field, f"case:{field}"):
        found = [name] if name in columns else [column for column in columns if fold(column) == fold(name)]
        if len(found) > 1:
            raise BadValue(f"The columns {listing(map(repr, found))} could each be {field}. Rename all but one.")
        if found:
            return found[0]
    return None


def _event_from(row: Row, kind: type[Event], columns: Mapping[str, str]) -> Event:
    """An empty cell is None. The field's default would be a value that the log does not hold."""
    try:
        event = kind(**{name: row[column] for name, column in columns.items()})
    except ValidationError as error:
        wrong = {name for each in error.errors() for name in each["loc"][:1]}
        if empty := [repr(column) for name, column in columns.items() if name in wrong and row[column] is None]:
            raise BadValue(
                f"{kind.__name__} cannot be made from a row where {listing(empty)} is empty. Fill it in, let the field "
                f"be None, or give events= a function of the row, like `lambda row: {kind.__name__}(...)`."
            ) from error
        raise
    for name, column in columns.items():
        cell = row[column]
        if isinstance(cell, str) and _MAY_BE_THOUSANDS.fullmatch(cell) and is_number(getattr(event, name)):
            raise BadValue(
                f"The point in {cell!r} could mark thousands. Convert the column {column!r} to numbers first."
            )
    return event


def unique_ids(cases: Sequence[RealCase]) -> list[str]:
    """The ids, with "#2" and so on after one that an earlier case had too, since a variant may keep that one open."""
    seen: Counter[str] = Counter()
    ids = []
    for case in cases:
        seen[case.id] += 1
        ids.append(case.id + f"#{seen[case.id]}" * (seen[case.id] > 1))
    return ids
