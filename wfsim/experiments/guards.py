"""Signs that a metric would give a confident wrong answer. It is any function, so it is tried on altered tables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wfsim.engine.model import Event
from wfsim.experiments.metric import Metric, RatioFunction
from wfsim.experiments.metrics import DurationQuantile
from wfsim.sim.dist import as_dist
from wfsim.sim.model import Cancel, Inject, Update, task_name
from wfsim.sim.scenario import Scenario
from wfsim.sim.sources import is_function

if TYPE_CHECKING:
    import pandas as pd

    from wfsim.results.results import Results

type Shift = tuple[float, float]

NO_SHIFT = (0.0, 0.0)

_UNBOUNDED_SHIFT = (-math.inf, math.inf)
_VERY_LONG = timedelta(days=100 * 365)
_MOST_ENDINGS = 8


class _Span(NamedTuple):
    """A column of spans, which is empty while a row is unfinished."""

    table: str
    column: str
    since: str
    until: str
    outcome: list[str]


_SPANS = (
    _Span("runs", "duration", "started", "ended", ["status", "result"]),
    _Span("children", "duration", "started", "ended", ["status", "result"]),
    _Span("jobs", "wait", "queued", "started", []),
    _Span("steps", "wait", "queued", "started", ["outcome"]),
    _Span("steps", "duration", "started", "ended", ["outcome"]),
)


def has_unfinished_runs(results: Results) -> bool:
    """Return True if a case or a child run was still open when it was read."""
    return bool(results.runs["ended"].isna().any() or results.children["ended"].isna().any())


def compute_censoring_shift(metric: Metric, results: Results, value: float) -> Shift:
    """Return the lowest and highest change in `value` that the unfinished rows which `metric` ignores could make.

    A count of what has happened so far, such as sales, rightly ignores them, unless it grows with their duration.
    """
    if not value or isinstance(metric.fn, DurationQuantile) or not has_unfinished_runs(results):
        return NO_SHIFT
    values = [other for span in _SPANS for other in _evaluate_with_endings(span, metric, results, value)]
    if math.isnan(value):  # which may be because every row that it needs is unfinished
        return _UNBOUNDED_SHIFT if values else NO_SHIFT
    values.append(_evaluate_with_long_waits(metric, results))
    changes = [0.0, *(other - value for other in values if _differ(other, value))]
    return min(changes), max(changes)


def compute_waiting_shift(metric: Metric, results: Results, value: float) -> Shift:
    """Return the change in a built-in metric if each job that is still queued waited as long again as any job has.

    `mean_wait` counts such a job with its wait so far, which is only a lower bound.
    """
    if not isinstance(metric.fn, RatioFunction) or not any(log.jobs for log in results._pools):
        return NO_SHIFT
    if not has_unfinished_runs(results) or not results.pools["still_waiting"].any():
        return NO_SHIFT
    jobs = results.jobs
    later = copy(results)
    later.until += (jobs["started"].fillna(jobs["ended"]).fillna(results.until) - jobs["queued"]).max()
    change = metric.read_or_nan(later, "")[0] - value
    return (min(change, 0), max(change, 0)) if math.isfinite(change) else NO_SHIFT


def find_unseen_cost(results: Results, scenario: Scenario) -> float:
    """Return the highest mean cost of a stubbed task that no measured run called. A function's cost is unknown."""
    called_names = set(results._tables.columns.words)
    costs = [0.0]
    for key, stub in scenario.tasks.items():
        if key != "*" and task_name(key, "A task") not in called_names and not is_function(stub.cost):
            distribution = as_dist(stub.cost)
            costs.append(float((stub.cost if distribution is None else distribution.mean) or 0))
    return max(filter(math.isfinite, costs), key=abs)


def compute_cost_effect(metric: Metric, results: Results, value: float, cost: float) -> float:
    """Return the size of the change in `value` if one case had cost that much more."""
    if not cost or results.runs.empty:
        return 0.0
    costs = results.runs["cost"].to_numpy(copy=True)
    costs[0] += cost
    changed = _read(metric, results, "runs", results.runs.assign(cost=costs))
    return abs(changed - value) if _differ(changed, value) else 0.0


def repeated_events(injections: Sequence[Inject]) -> set[str | None]:
    """The names of the events that are injected again and again. None stands for what a function gives."""
    repeated = (each.event for each in injections if each.every is not None and each.times != 1)
    kinds = (each if isinstance(each, type) else type(each) for each in repeated if each is not None)
    return {each.__name__ if issubclass(each, Event) else None for each in kinds if each not in (Update, Cancel)}


def counts_late_repeats(metric: Metric, results: Results, value: float, names: set[str | None]) -> bool:
    """Whether a metric would change if those events had gone on coming after their runs ended."""
    import pandas as pd

    events = results.events
    repeats = events[events["from_outside"] if None in names else events["name"].isin(names)]
    late = repeats.assign(delivered=False, time=repeats["time"].max())
    return _differ(_read(metric, results, "events", pd.concat([events, late], ignore_index=True)), value)


def _evaluate_with_endings(span: _Span, metric: Metric, results: Results, value: float) -> Iterator[float]:
    """If `metric` ignores the unfinished rows of `span`, yield its values with each extreme ending for them."""
    import pandas as pd

    read = partial(_read, metric, results, span.table)
    if _same(read(None), value):  # it does not read this table, which then need not be built
        return
    table = getattr(results, span.table)
    is_open = table[span.until].isna() & table["ended"].isna() & table[span.since].notna()
    finished = table[~is_open]
    if not is_open.any() or not (math.isnan(value) or _same(read(finished), value)):
        return

    def read_with(rows: pd.DataFrame) -> float:
        return read(pd.concat([finished, rows], ignore_index=True))

    def read_with_ending(rows: pd.DataFrame, ending: dict[str, Any], length: timedelta) -> float:
        lengths = np.full(len(rows), length, "m8[us]")
        columns = ending | {span.column: lengths, span.until: rows[span.since] + lengths}
        return read_with(rows.assign(**columns))

    # So many that neither rounding nor a median can hide them.
    repeated = table.iloc[np.resize(np.flatnonzero(is_open), 2 * len(table))]
    if not math.isnan(value) and not _same(read_with(repeated), value):
        return
    is_total = not math.isnan(value) and not _same(read_with(finished), value)
    longest = 2 * max(finished[span.column].dropna().tolist(), default=timedelta(0)) + timedelta(days=1)
    for ending in list(_endings(finished.loc[finished[span.until].notna(), span.outcome])) or [{}]:
        quick, slow = (read_with_ending(repeated, ending, length) for length in (timedelta(0), longest))
        depends_on_length = _differ(quick, slow) and (not is_total or abs(slow) > abs(quick))
        if depends_on_length or (not is_total and _differ(slow, value)):
            for length in (timedelta(0), _VERY_LONG):
                extreme = read_with_ending(table[is_open], ending, length)
                yield math.copysign(math.inf, slow - quick) if math.isnan(extreme) else extreme


def _evaluate_with_long_waits(metric: Metric, results: Results) -> float:
    """Return the value if the jobs that the waits in `pools` leave out, those still queued, waited very long."""
    pools = results.pools
    if not pools["still_waiting"].any():
        return math.nan
    proportion = (pools["still_waiting"] / pools["jobs"]).fillna(0).to_numpy()
    increases = {"mean_wait": proportion, "p95_wait": proportion >= 0.05, "max_wait": proportion > 0}
    waits = {
        name: pools[name] + np.timedelta64(_VERY_LONG) * increase.astype(float) for name, increase in increases.items()
    }
    return _read(metric, results, "pools", pools.assign(**waits))


def _endings(seen: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Ways in which a row could end: the first few that were seen, and with a result that was not."""
    if seen.empty:
        return
    rows = seen[~seen.astype(str).duplicated()].head(_MOST_ENDINGS).to_dict("records")
    for row in rows:
        yield {str(name): each for name, each in row.items() if not isinstance(each, list | tuple | dict | set)}
    for result in [row["result"] for row in rows if row.get("status") == "completed"][:1]:
        other = not result if isinstance(result, bool) else 2 * result + 1 if isinstance(result, int | float) else "?"
        yield {"status": "completed", "result": other}


def _read(metric: Metric, results: Results, name: str, table: pd.DataFrame | None) -> float:
    try:
        return metric.read(_with_table(results, name, table), "")[0]
    except Exception:  # it needs the real rows, which shows nothing either way
        return math.nan


def _with_table(results: Results, name: str, table: pd.DataFrame | None) -> Results:
    """A copy of some results with another table, which lasts through `where`."""

    def where(cases: Iterable[bool]) -> Results:
        picked = changed.runs[np.asarray(cases, bool)].reset_index(drop=True)
        selection = results.where(results.runs["run_id"].isin(picked["run_id"]))
        if name == "runs":
            return _with_table(selection, name, picked)
        if table is None:
            return _with_table(selection, name, None)
        if "case" not in table:
            return selection
        return _with_table(selection, name, table[table["case"].isin(picked["id"])])

    changed = copy(results)
    vars(changed).update({name: table, "where": where})
    return changed


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-9)


def _differ(one: float, other: float) -> bool:
    return not (math.isnan(one + other) or _same(one, other))
