"""Ready-made metrics that stay right when some cases are unfinished. Change one with `.replace(margin=...)`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import TYPE_CHECKING, Any

from wfsim.engine.errors import BadValue, NotFound, suggestion
from wfsim.engine.model import Event
from wfsim.engine.registry import EVENTS, TASKS, Registry
from wfsim.experiments.metric import Metric, RatioFunction, Totals, UndefinedValue
from wfsim.experiments.units import SHARE
from wfsim.sim.model import Pool, TaskKey, task_name
from wfsim.timing.duration import DurationLike, format_duration, is_number, to_timedelta

if TYPE_CHECKING:
    import pandas as pd

    from wfsim.results.results import Results

__all__ = [
    "Metric",
    "abandoned",
    "cost_per_case",
    "duration_quantile",
    "event_rate",
    "failed",
    "finished",
    "mean",
    "mean_wait",
    "rate",
    "ratio",
    "restricted_mean",
    "service_level",
    "survival",
    "tasks_per_case",
    "total_cost",
    "utilisation",
]

type RatioTerm = str | Callable[[Results], Any]

_NOT_NEGATIVE = (0, math.inf)
_MOST_SEEN = 20


@dataclass(frozen=True)
class Ratio(RatioFunction):
    """A ratio whose two sums come from `function`."""

    function: Callable[[Results], Totals]

    def compute_totals(self, results: Results) -> Totals:
        """Return the numerator and the denominator."""
        return self.function(results)


@dataclass(frozen=True)
class DurationQuantile:
    """The function behind `duration_quantile`, from which an experiment can tell which quantile to pool."""

    probability: float

    def __call__(self, results: Results) -> Any:
        """Return the quantile of the Kaplan-Meier curve."""
        curve = survival(results)
        reached = curve["age"][curve["open"] <= 1 - self.probability + 1e-9]
        if reached.empty:
            raise UndefinedValue(
                f"Only {1 - curve['open'].iloc[-1]:.1%} of cases ended, so the age by which {self.probability:.1%} do "
                "is unknown. Give the scenario a longer follow=, or use wf.metrics.restricted_mean()."
            )
        return reached.iloc[0]


@dataclass(frozen=True)
class ResultShare(RatioFunction):
    """The function behind `rate`, from which a report can tell which result was sought."""

    result: object
    age: timedelta | None

    def compute_totals(self, results: Results) -> Totals:
        """Count the matching cases and all cases. A result that was only spelt otherwise is an error."""
        runs = _watched(results, self.age)
        matches = (runs["status"] == "completed") & runs["result"].isin([self.result])
        if not matches.any() and self.result not in (seen := results_seen(results)):
            for each in seen:
                if _spellings(each) & _spellings(self.result):
                    raise NotFound(f"No case has the result {self.result!r}. Did you mean {each!r}?")
        return _share_by(runs, matches, self.age)


def results_seen(results: Results) -> list[Any]:
    """The first few different results that are plain values."""
    values = results.runs["result"].dropna().tolist()
    return list(dict.fromkeys(each for each in values if isinstance(each, str | int | Enum)))[:_MOST_SEEN]


def rate(result: object, by: DurationLike | None = None) -> Metric:
    """The share of all cases that ended with that result, by the age `by` or else by when they were read."""
    return Metric(ResultShare(result, _age(by)), unit=SHARE, bounds=(0, 1))


def finished(by: DurationLike | None = None) -> Metric:
    """The share of cases that ended in any way, by the age `by` or else by when they were read."""
    return _share_ended(lambda runs: runs["ended"].notna(), by)


def failed(by: DurationLike | None = None) -> Metric:
    """The share of cases that failed, by the age `by` or else by when they were read."""
    return _share_ended(lambda runs: runs["status"] == "failed", by).replace(better="lower")


def event_rate(event: type[Event] | str, by: DurationLike | None = None) -> Metric:
    """The share of cases that were sent that event by the age `by`, whether or not their run was still listening."""
    name = event if isinstance(event, str) else (event if isinstance(event, type) else type(event)).__name__
    _require_defined(name, EVENTS)
    age = _age(by)

    def compute_totals(results: Results) -> Totals:
        runs, events = _watched(results, age, ended_will_do=False), results.events
        first = events[events["name"] == name].groupby("case")["time"].min()
        delay = first.reindex(runs["id"]).set_axis(runs.index) - runs["started"]
        return _sum_column(delay.notna() if age is None else delay <= age)

    return Metric(Ratio(compute_totals), unit=SHARE, bounds=(0, 1))


def restricted_mean(limit: DurationLike | None = None) -> Metric:
    """The mean duration, with each case counted up to the age `limit`, which defaults to the scenario's `follow`."""
    given = _age(limit)

    def compute_totals(results: Results) -> Totals:
        age = results.follow if given is None else given
        durations = _watched(results, age)["duration"]
        if age is None and durations.isna().any():
            raise BadValue('Some cases are unfinished, so give the age to count up to: restricted_mean("7d").')
        return _sum_column(durations if age is None else durations.where(durations <= age, age))

    return Metric(Ratio(compute_totals), unit="s")


def duration_quantile(share: float = 0.5) -> Metric:
    """The age by which that share of all cases, finished or not, have ended."""
    if not is_number(share) or not 0 < share <= 1:
        raise BadValue(f"duration_quantile takes a share above 0 and up to 1, such as 0.95, but got {share!r}.")
    # The population has no largest duration, so share=1 means the longest case of a replication.
    return Metric(DurationQuantile(share), unit="s", per_replication=share == 1)


def survival(results: Results) -> pd.DataFrame:
    """The Kaplan-Meier curve: at each `age` at which cases ended, the share still `open` and the number `at_risk`."""
    import numpy as np
    import pandas as pd

    runs = results.runs
    ages = runs["duration"].fillna(runs["observed_until"] - runs["started"]).to_numpy()
    steps, ended = np.unique(ages[runs["ended"].notna()], return_counts=True)
    if not len(steps) or steps[0]:
        steps, ended = np.insert(steps, 0, 0), np.insert(ended, 0, 0)
    at_risk = len(ages) - np.sort(ages).searchsorted(steps)
    return pd.DataFrame({"age": steps, "open": np.cumprod(1 - ended / np.maximum(at_risk, 1)), "at_risk": at_risk})


def mean(field: str) -> Metric:
    """The mean of a field over all cases, as it stood when each ended or was read."""
    return Metric(Ratio(lambda results: _sum_column(_get_column(results, field))))


def mean_result() -> Metric:
    """The mean of numeric results, for the default metrics."""
    return Metric(Ratio(lambda results: _sum_column(results.runs["result"])))


def ratio(numerator: RatioTerm, denominator: RatioTerm) -> Metric:
    """The total of `numerator` divided by the total of `denominator`, each summed over all replications.

    Args:
        numerator: The name of a field or column of `runs` to sum, or a function of the results that returns a total.
        denominator: Likewise. It may be zero in some replications, and a duration only if `numerator` is one.

    Raises:
        BadValue: An argument is neither a name nor a function.
    """
    for term in (numerator, denominator):
        if not isinstance(term, str) and not callable(term):
            raise BadValue(f'ratio takes field names or functions, such as ratio("fee", "amount"), got {term!r}.')
        if isinstance(term, Metric) and isinstance(term.fn, RatioFunction | DurationQuantile):
            raise BadValue(
                "ratio sums its arguments over the replications, so each must be a total and not a mean, a share or a "
                'quantile. Pass a field name, or a function such as `lambda r: (r.runs.result == "paid").sum()`.'
            )

    def compute_totals(results: Results) -> Totals:
        top, top_is_duration = _compute_term(numerator, results)
        bottom, bottom_is_duration = _compute_term(denominator, results)
        if bottom_is_duration and top and not top_is_duration:
            raise BadValue(
                "The denominator of ratio is a duration, but its numerator is not. Convert it to a number, "
                "for example `lambda r: r.runs.duration.sum() / timedelta(hours=1)`."
            )
        return Totals(top, bottom, top_is_duration and not bottom_is_duration)

    return Metric(Ratio(compute_totals))


def tasks_per_case(task: TaskKey | None = None) -> Metric:
    """How many attempts of that task, or of any, were started for each case and its children."""
    name = None if task is None else task_name(task, "tasks_per_case")
    if isinstance(task, str):
        _require_defined(task, TASKS)

    def compute_totals(results: Results) -> Totals:
        steps = results.steps
        started = (steps["kind"] == "task") & steps["started"].notna()
        attempts = started if name is None else started & (steps["name"] == name)
        return Totals(float(attempts.sum()), len(results.runs))

    return Metric(Ratio(compute_totals), bounds=_NOT_NEGATIVE)


def total_cost() -> Metric:
    """The cost of the measured cases' tasks, plus that of pools, overtime and background runs in the measured span."""
    return Metric(compute_total_cost, better="lower", bounds=_NOT_NEGATIVE, per_replication=True)


def compute_total_cost(results: Results) -> float:
    """Return the value of `total_cost` for one set of results."""
    return float(results.runs["cost"].sum() + results.pools["cost"].sum() + results.background_cost)


def cost_per_case() -> Metric:
    """The total cost, pools included, for each measured case."""
    return ratio(compute_total_cost, lambda results: len(results.runs)).replace(better="lower", bounds=_NOT_NEGATIVE)


def service_level(within: DurationLike, pool: Pool | str | None = None) -> Metric:
    """The share of a pool's jobs that were started `within` that time. Abandoned and unserved jobs count as missed."""
    target = to_timedelta(within)

    def compute_totals(results: Results) -> Totals:
        jobs = _jobs(results, pool)
        too_soon_to_say = jobs["started"].isna() & jobs["ended"].isna() & (jobs["queued"] + target > results.until)
        return _sum_column(jobs["wait"][~too_soon_to_say] <= target)

    return Metric(Ratio(compute_totals), better="higher", unit=SHARE, bounds=(0, 1))


def mean_wait(pool: Pool | str | None = None) -> Metric:
    """The mean time in a pool's queue. A job that left unserved, or is still there, counts with the time it spent."""

    def compute_totals(results: Results) -> Totals:
        jobs = _jobs(results, pool)
        return _sum_column(jobs["started"].fillna(jobs["ended"]).fillna(results.until) - jobs["queued"])

    return Metric(Ratio(compute_totals), better="lower", unit="s")


def abandoned(pool: Pool | str | None = None) -> Metric:
    """The share of a pool's jobs that left its queue unserved."""

    def compute_totals(results: Results) -> Totals:
        jobs = _jobs(results, pool)
        return _sum_column(jobs["started"].isna() & jobs["ended"].notna())

    return Metric(Ratio(compute_totals), better="lower", unit=SHARE, bounds=(0, 1))


def utilisation(pool: Pool | str | None = None) -> Metric:
    """The share of a pool's time on duty that it was busy. It is zero if nobody was on duty."""

    def compute_totals(results: Results) -> Totals:
        pools = results.pools[results.pools["name"].isin(_pool_names(results, pool))]
        return Totals(float((pools["utilisation"] * pools["paid_hours"]).sum()), float(pools["paid_hours"].sum() or 1))

    return Metric(Ratio(compute_totals), unit=SHARE, bounds=(0, 1))


def _share_ended(test: Any, by: DurationLike | None) -> Metric:
    age = _age(by)

    def compute_totals(results: Results) -> Totals:
        runs = _watched(results, age)
        return _share_by(runs, test(runs), age)

    return Metric(Ratio(compute_totals), unit=SHARE, bounds=(0, 1))


def _share_by(runs: pd.DataFrame, matches: pd.Series[bool], age: timedelta | None) -> Totals:
    return _sum_column(matches if age is None else matches & (runs["duration"] <= age))


def _get_column(results: Results, field: str) -> pd.Series[Any]:
    runs = results.runs
    column = f"state.{field}" if f"state.{field}" in runs else field
    if column not in runs:
        raise NotFound(f"The runs have no field {field!r}. {suggestion(field, list(runs.columns))}")
    return runs[column]


def _sum_column(column: pd.Series[Any]) -> Totals:
    """Return the sum and the count of the values that are not missing."""
    values = column.dropna()
    if values.dtype.kind == "m":
        return Totals(float(values.dt.total_seconds().sum()), len(values), is_duration=True)
    if values.dtype.kind == "M" or (values.dtype.kind == "O" and not all(map(_is_numeric, values))):
        raise BadValue(f"The field {column.name!r} must hold numbers or durations, but holds {values.iloc[0]!r}.")
    return Totals(float(values.astype(float).sum()), len(values))


def _is_numeric(value: object) -> bool:
    return isinstance(value, Real | Decimal)


def _compute_term(term: RatioTerm, results: Results) -> tuple[float, bool]:
    """Return the numerator or denominator of `ratio`, and whether it is a duration in seconds."""
    if isinstance(term, str):
        total, _, is_duration = _sum_column(_get_column(results, term))
        return total, is_duration
    return Metric(term).read(results, "ratio")


def _spellings(result: object) -> set[str]:
    forms = (result.name, result.value) if isinstance(result, Enum) else (result,)
    return {str(each).strip().casefold() for each in forms}


def _age(given: DurationLike | None) -> timedelta | None:
    return None if given is None else to_timedelta(given)


def _watched(results: Results, age: timedelta | None, ended_will_do: bool = True) -> pd.DataFrame:
    """The cases whose state at that age is known."""
    runs = results.runs
    if runs.empty or age is None:
        return runs
    old_enough = runs["observed_until"] - runs["started"] >= age
    if (old_enough | (runs["ended"].notna() & ended_will_do)).all():
        return runs
    if not old_enough.any():
        span = format_duration(age)
        raise BadValue(f'No case was followed to the age of {span}. Give the scenario follow="{span}", or a lower age.')
    # Young cases that have ended go too: keeping them would favour the quick.
    return runs[old_enough]


def _pool_names(results: Results, pool: Pool | str | None) -> list[str]:
    names, wanted = list(results.pools["name"]), pool.name if isinstance(pool, Pool) else pool
    if not names:
        raise NotFound('This metric needs a pool, and there is none. Give a stub pool=wf.Pool("agents", size=3).')
    if wanted is not None and wanted not in names:
        raise NotFound(f"No pool is named {wanted!r}. {suggestion(wanted, names)}")
    return names if wanted is None else [wanted]


def _jobs(results: Results, pool: Pool | str | None) -> pd.DataFrame:
    jobs = results.jobs
    return jobs[jobs["pool"].isin(_pool_names(results, pool)) & jobs["queued"].between(results.start, results.end)]


def _require_defined(name: str, registry: Registry[str]) -> None:
    if name not in registry:
        raise NotFound(f"No {registry.what} is named {name!r}. {suggestion(name, registry.names())}")
