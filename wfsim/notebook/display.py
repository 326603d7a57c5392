"""What a notebook shows for a run, a simulation, a scenario, results, a report and a sweep."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from wfsim.engine import records
from wfsim.engine.errors import BadValue, NotFound
from wfsim.engine.task import Calls
from wfsim.notebook.markup import Html, bar, card, join, line, notes, quiet, side_by_side, table, tag
from wfsim.notebook.words import counted, percent, plain, shorten
from wfsim.runtime.run import Run
from wfsim.sim.model import Inject, Pool, Stub, task_name
from wfsim.sim.scenario import AUTO_WARMUP
from wfsim.timing.duration import is_number, to_timedelta
from wfsim.timing.instant import from_instant

if TYPE_CHECKING:
    from wfsim.experiments.report import Report
    from wfsim.experiments.sweep import Sweep
    from wfsim.results.results import Results
    from wfsim.sim.scenario import Scenario
    from wfsim.sim.simulation import Simulation

_FEW_ROWS = 10
_MOST_ROWS = 40
_SPANS = ("takes", "patience", "after", "every", "duration", "warmup", "follow", "sample")
_CHANCES = ("fails", "chance")
_BOOKKEEPING = (records.PREPARED, records.TASK_STARTED, records.CHILD_STARTED, records.ANSWERED, *records.NOTES)


def run_html(run: Run) -> str:
    """Where a run stands, its fields, and its latest records."""
    entry = run.entry
    started = from_instant(entry.started)
    if error := run.error:
        detail = join(": ", error["type"], ": ", error["message"])
    elif entry.status == records.COMPLETED:
        detail = join(" with the result ", tag("code", shorten(plain(run.result()), 200)))
    else:
        detail = join(f", waiting for {entry.waiting_for}" * bool(entry.waiting_for))
    took = "" if entry.ended is None else f", ended after {plain(from_instant(entry.ended) - started)}"
    labels = [f"started {plain(started)}{took}", entry.variant, *run.tags[:_FEW_ROWS]]
    try:
        state = dict(run.state())
    except (NotFound, BadValue):  # its code is not at hand, or has changed
        state = json.loads(entry.state)
    history = run.history()
    told = history[~history["kind"].isin(_BOOKKEEPING)]
    latest = [
        (row["time"] - started, row["kind"].replace("_", " "), row["name"].replace("|", " or "))
        for row in told.tail(_FEW_ROWS).to_dict("records")
    ]
    earlier = [("", quiet(f"{len(told) - _FEW_ROWS:,} earlier: see .history()"), "")] * (len(told) > _FEW_ROWS)
    return card(
        line(
            tag("b", entry.workflow),
            " ",
            tag("code", run.id),
            " is " if took == "" else " ",
            tag("b", entry.status),
            detail,
        ),
        line(quiet(" · ".join(filter(None, labels)))),
        side_by_side(table(["Field", "Value"], state.items()), table(["Age", "Record", "Name"], earlier + latest, [0])),
    )


def simulation_html(simulation: Simulation) -> str:
    """The time, and the newest runs."""
    runs, due = simulation.select().entries, simulation.next_due
    counts = Counter(entry.status.value for entry in runs).most_common()
    tally = ": " + ", ".join(f"{count:,} {status}" for status, count in counts) if counts else ""
    upcoming = "Nothing is due." if due is None else f"The next thing is due in {plain(due - simulation.now)}."
    rows = [(each.id, each.workflow, each.status, each.waiting_for or "") for each in runs[-_FEW_ROWS:]]
    return card(
        line(
            tag("b", "Simulation"), f" at {plain(simulation.now)}, with {counted(len(runs), 'run')}{tally}. {upcoming}"
        ),
        table(["Run", "Workflow", "Status", "Waiting for"], rows),
        line(quiet(f"These are the newest {_FEW_ROWS}. See .select().table().")) if len(runs) > _FEW_ROWS else "",
    )


def scenario_html(scenario: Scenario) -> str:
    """Who arrives, and what tasks, people and pools do."""
    given = _settings(scenario, skip=("tasks", "events", "pools"))
    stubs = [
        (key.label if isinstance(key, Calls) else task_name(key, "A task"), _phrase(stub) or "takes no time")
        for key, stub in scenario.tasks.items()
    ]
    events = [(each.event, _phrase(each) or "at the start") for each in scenario.events]
    staff = {name: _phrase(pool) for name, pool in scenario.get_pools().items()}
    parts: dict[str, Sequence[tuple[object, str]]] = {
        "Cases": list(given.items()),
        "Tasks": stubs,
        "Events": events,
        "Pools": list(staff.items()),
    }
    rows = [
        (tag("b", title * (at == 0)), *row) for title, part in parts.items() for at, row in enumerate(part[:_MOST_ROWS])
    ]
    hidden = sum(max(0, len(part) - _MOST_ROWS) for part in parts.values())
    return card(table(["Scenario", "", ""], rows), line(quiet(f"And {hidden:,} more.")) if hidden else "")


def results_html(results: Results) -> str:
    """The outcomes, the durations and the pools."""
    from wfsim.notebook import cases

    runs = results.runs
    span = f"from {results.start:%Y-%m-%d %H:%M} to {results.end:%Y-%m-%d %H:%M} UTC"
    read = "" if results.follow is None else f", each read at the age of {plain(results.follow)}"
    opening = line(tag("b", counted(len(runs), "case")), f" {span}{read}.")
    if runs.empty:
        return card(opening)
    counts = cases.outcome_counts([results])[0]
    outcomes = [
        (name, f"{count:,}", percent(count / len(runs)), bar(count / len(runs))) for name, count in counts.items()
    ]
    pools = [
        (
            pool["name"],
            "n/a" if pool["paid_hours"] == 0 else percent(pool["utilisation"]),
            f"{pool['jobs']:,}",
            pool["mean_wait"] if isinstance(pool["mean_wait"], timedelta) else "n/a",
            f"{pool['abandoned']:,}",
            f"{pool['still_waiting']:,}",
            f"{pool['cost']:,.2f}",
        )
        for pool in results.pools.to_dict("records")
    ]
    cost = runs["cost"].mean()
    return card(
        opening,
        table(["Outcome", "Cases", "Share", ""], outcomes, [1, 2]),
        line(
            f"Durations: {cases.spread(results)}.", f" Tasks cost {plain(float(f'{cost:.4g}'))} a case." if cost else ""
        ),
        table(["Pool", "Busy", "Jobs", "Mean wait if served", "Gave up", "Still waiting", "Cost"], pools, range(1, 7)),
        line(quiet("Tables: .runs, .steps, .events, .children, .states, .pools")),
    )


def report_html(report: Report) -> str:
    """The finding in a sentence, then the table and the notes."""
    from wfsim.experiments.wording import format_mean_interval

    interval_heading = f"{report.confidence * 100:g}% interval"
    header = ["Metric", "Variant", "Mean", "Difference", interval_heading, "Verdict"]
    rows = []
    for row in report.table.to_dict("records"):
        name, verdict = row["metric"], row["verdict"]
        mean = report.format(name, row["mean"])
        gap, low, high = (report.format(name, row[column], signed=True) for column in ("diff", "low", "high"))
        if len(report.variants) == 1:
            header = ["Metric", "Variant", "Mean", interval_heading]
            rows.append([tag("b", name), row["variant"], mean, format_mean_interval(report, row)])
        elif verdict == "baseline":
            rows.append([tag("b", name), row["variant"], mean, "", "", quiet(verdict)])
        else:
            judged = quiet(verdict) if verdict == "undecided" else tag("b", verdict)
            rows.append(["", row["variant"], mean, gap, f"{low} to {high}" * (low != high), judged])
    return card(
        line(tag("span", report.finding, style="font-size:1.1em")),
        table(header, rows, [2, 3, 4]),
        notes(report.notes),
    )


def sweep_html(sweep: Sweep) -> str:
    """A row for each option, with each metric's mean and interval."""
    from wfsim.experiments.grid import text

    width, count = len(sweep.metrics), len(sweep.table) // len(sweep.metrics)
    cells = sweep.table.head(_MOST_ROWS * width).to_dict("records")
    rows = [
        [text(cells[first][name]) for name in sweep.parameters]
        + [_estimate(sweep, cell) for cell in cells[first : first + width]]
        for first in range(0, len(cells), width)
    ]
    header = [*sweep.parameters, *sweep.metrics]
    cut = [f"These are the first {_MOST_ROWS}. See .table for all."] * (count > _MOST_ROWS)
    return card(
        line(tag("b", counted(count, "option")), f": means with their {sweep.confidence * 100:g}% intervals."),
        table(header, rows, range(len(sweep.parameters), len(header))),
        notes([*cut, *sweep.notes]),
    )


def _estimate(sweep: Sweep, cell: Mapping[Any, Any]) -> Html:
    mean, low, high = (sweep.format(cell["metric"], cell[column]) for column in ("mean", "mean_low", "mean_high"))
    interval = "no interval" if low == "n/a" else f"{low} to {high}" * (low != high)
    return tag("span", mean, Html("<br>" * bool(interval)), quiet(tag("small", interval)), style="white-space:nowrap")


def _settings(setting: Any, skip: tuple[str, ...]) -> dict[str, str]:
    """The fields of a stub, an injection, a pool or a scenario that were given, in words."""
    values = ((each, getattr(setting, each.name)) for each in fields(setting) if each.name not in skip)
    return {
        each.name: _setting(each.name, value)
        for each, value in values
        if value is not each.default and not (isinstance(value, tuple) and not value)
    }


def _setting(name: str, value: Any) -> str:
    if name in _SPANS and (is_number(value) or isinstance(value, str)) and value != AUTO_WARMUP:
        return plain(to_timedelta(value))
    if name in _CHANCES and is_number(value):
        return f"{100 * value:.4g}%"
    if isinstance(value, Mapping) and name == "shifts":
        return ", ".join(f"{count} on {hours}" for hours, count in value.items())
    if name == "processes":
        return ", ".join(map(plain, value))
    if isinstance(value, Calls):
        return value.label
    return str(value.name) if name in ("pool", "on") and hasattr(value, "name") else plain(value)


def _phrase(setting: Stub | Inject | Pool) -> Html:
    given = _settings(setting, skip=("event", "name"))
    parts = [join(quiet(name.replace("_", " ")), " ", shorten(text, 200)) for name, text in given.items()]
    return Html(" · ".join(parts))
