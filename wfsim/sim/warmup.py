"""Pilot replications that measure the effect of an empty start, and `warmup="auto"`.

A pilot simulates the same measured cases twice, after a shorter and a longer warm-up. With common random numbers, the
difference between the two is initialization bias and contains almost no sampling noise.
"""

from __future__ import annotations

import math
from datetime import timedelta
from typing import TYPE_CHECKING

import numpy as np

from wfsim.engine.workflow import Workflow
from wfsim.sim.isolation import isolate_replication
from wfsim.sim.population import ArrivalFilter
from wfsim.sim.processes import ByHour
from wfsim.sim.replication import run_replication
from wfsim.sim.scenario import Scenario
from wfsim.timing.duration import DAY, MICROSECOND, SECOND, to_micros

if TYPE_CHECKING:
    import pandas as pd

    from wfsim.results.results import Results

NO_STEADY_STATE = (
    'warmup="auto" found no steady state: the results keep changing as the warm-up gets longer. Add capacity to an '
    "overloaded pool, set warmup= to a duration, or set warmup=0 if an empty start is intended"
)

_WEEK = 7 * DAY
_PILOT_COUNT = 8
_MIN_DOUBLING_COUNT = 4
_MAX_DOUBLING_COUNT = 14
_MAX_WARMUP_CASE_COUNT = 20_000  # applies after _MIN_DOUBLING_COUNT doublings
_TOLERANCE = 0.01  # in standard deviations between cases
_SATURATED_UTILISATION = 0.999
_MAX_OUTCOME_COUNT = 8


def get_pilot_replication(index: int) -> int:
    """Return the replication number of a pilot. It is negative, so that no measured replication has its samples."""
    return -1 - index


def get_longest_lifetime(results: Results) -> int:
    """Return the microseconds for which the longest-lived case, or job of a pool, was observed."""
    runs = results.runs
    if runs.empty:
        return 0
    lifetimes = runs["ended"].fillna(runs["observed_until"]) - runs["started"]
    longest: timedelta = lifetimes.max()
    if runs["ended"].isna().any() or not results.children.empty:
        # The work may outlast the cases' own runs, or the age at which they were read.
        longest = max(longest, results.end - results.start)
    return longest // MICROSECOND


def get_initial_warmup(scenario: Scenario, longest_lifetime: int) -> int:
    """Return a warm-up in microseconds that is long enough to show whether an empty start matters."""
    warmup = min(10 * longest_lifetime, max(to_micros(scenario.duration or 0), 2 * longest_lifetime))
    return max(warmup, _WEEK if _has_shifts(scenario) else SECOND)


def simulate_pilot(
    workflow: type[Workflow], scenario: Scenario, seed: int, replication: int, warmup: int, max_warmup: int
) -> Results:
    """Simulate after `warmup` microseconds. The measured cases are the same for any `warmup` up to `max_warmup`."""
    window_offset = _align_to_calendar(scenario, max_warmup)
    arrival_filter = ArrivalFilter(window_offset - max_warmup, window_offset - warmup)
    scenario = scenario.replace(warmup=window_offset * MICROSECOND)
    return run_replication(workflow, scenario, seed, replication, arrival_filter=arrival_filter)


def choose_warmup(workflow: type[Workflow], scenario: Scenario, seed: int) -> timedelta | None:
    """Double the warm-up until doubling no longer changes the results. Return None if that never happens."""
    first_pilot = get_pilot_replication(0)
    with isolate_replication(workflow, scenario, seed, first_pilot):
        results = run_replication(workflow, scenario.replace(warmup=0), seed, first_pilot)
    if not results.cases_interact:
        return timedelta(0)
    duration = to_micros(scenario.duration or 0)
    case_count = max(len(results.runs), 1)
    shorter = 0
    longer = get_initial_warmup(scenario, get_longest_lifetime(results) or duration)
    for doubling_count in range(_MAX_DOUBLING_COUNT):
        # The bias is largest at the start of the measured span, so the pilots need not simulate all of it.
        pilot_duration = min(duration, max(longer, _get_calendar_period(scenario), 20 * duration // case_count))
        pilot_scenario = scenario.replace(duration=pilot_duration * MICROSECOND)
        differences, is_saturated = _compare_warmups(workflow, pilot_scenario, seed, shorter, longer)
        if not shorter and not any(values.any() for values in differences):
            return timedelta(0)
        if shorter and all(map(_is_negligible, differences)):
            return _align_to_calendar(scenario, longer) * MICROSECOND
        if is_saturated and doubling_count >= 2:
            return None
        if doubling_count >= _MIN_DOUBLING_COUNT and case_count * longer / duration > _MAX_WARMUP_CASE_COUNT:
            return None
        shorter = longer
        longer *= 2
    return None


def _compare_warmups(
    workflow: type[Workflow], scenario: Scenario, seed: int, shorter: int, longer: int
) -> tuple[list[np.typing.NDArray[np.float64]], bool]:
    """Return each statistic's standardized differences by pilot, and whether a pool was saturated in every pilot."""
    differences: dict[str, np.typing.NDArray[np.float64]] = {}
    is_saturated = True
    for index in range(_PILOT_COUNT):
        replication = get_pilot_replication(index)
        statistics = []
        for warmup in (shorter, longer):
            with isolate_replication(workflow, scenario, seed, replication):
                results = simulate_pilot(workflow, scenario, seed, replication, warmup, longer)
            statistics.append(_compute_statistics(results))
        pools = results.pools
        is_saturated &= bool(((pools["utilisation"] >= _SATURATED_UTILISATION) & (pools["abandoned"] == 0)).any())
        before, after = statistics
        for name in before.keys() | after.keys():
            mean_before, deviation_before = before.get(name, (0.0, 0.0))
            mean_after, deviation_after = after.get(name, (0.0, 0.0))
            scale = max(deviation_before, deviation_after) or max(abs(mean_before), abs(mean_after)) or 1.0
            differences.setdefault(name, np.zeros(_PILOT_COUNT))[index] = (mean_after - mean_before) / scale
    return list(differences.values()), is_saturated


def _compute_statistics(results: Results) -> dict[str, tuple[float, float]]:
    """Return the mean and the standard deviation of everything numeric in `results`, by name."""
    runs = results.runs
    columns: dict[str, pd.Series[float]] = {}
    for name, column in runs.items():
        if column.dtype.kind in "bif":
            columns[f"run {name}"] = column.astype(float)
        elif column.dtype.kind == "m":
            columns[f"run {name}"] = column.dt.total_seconds()
        elif name in ("status", "result") and (labels := column.astype(str)).nunique() <= _MAX_OUTCOME_COUNT:
            for label in labels.unique():
                columns[f"{name} {label}"] = (labels == label).astype(float)
    statistics = {name: (column.mean(), column.std(ddof=0)) for name, column in columns.items()}
    for pool in results.pools.to_dict("records"):
        statistics[f"utilisation {pool['name']}"] = (pool["utilisation"], 0.5)
        statistics[f"queue {pool['name']}"] = (pool["mean_queue"], max(pool["mean_queue"], 1.0))
    return {name: values for name, values in statistics.items() if not math.isnan(values[0])}


def _is_negligible(differences: np.typing.NDArray[np.float64]) -> bool:
    """Return True if the mean difference is tiny, or is noise: two runs that share state may never coincide."""
    bias = abs(differences.mean())
    if bias <= _TOLERANCE:
        return True
    has_both_signs = differences.min() < -_TOLERANCE and differences.max() > _TOLERANCE
    return bool(has_both_signs and bias <= 2 * differences.std(ddof=1) / math.sqrt(len(differences)))


def _align_to_calendar(scenario: Scenario, warmup: int) -> int:
    """Round `warmup` up, so that the measured span keeps its weekday and time of day."""
    period = _WEEK if warmup > DAY else _get_calendar_period(scenario)
    return -(-warmup // period) * period


def _get_calendar_period(scenario: Scenario) -> int:
    if _has_shifts(scenario):
        return _WEEK
    if isinstance(scenario.arrivals, ByHour):
        return DAY if len(set(scenario.arrivals.rates)) == 1 else _WEEK
    return 60 * SECOND


def _has_shifts(scenario: Scenario) -> bool:
    return any(pool.shifts for pool in scenario.get_pools().values())
