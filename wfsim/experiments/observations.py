"""What is kept of one metric in one replication: enough to estimate its population value over all of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wfsim.experiments.metric import Metric, RatioFunction
from wfsim.experiments.metrics import DurationQuantile
from wfsim.experiments.statistics import Values

if TYPE_CHECKING:
    from wfsim.results.results import Results

_MAX_DURATION_COUNT = 10_000


class Observation(NamedTuple):
    """One metric in one replication, in the metric's unit."""

    value: float  # NaN if it is undefined
    is_duration: bool = False
    numerator: float = 0.0  # of a ratio
    denominator: float = 0.0  # of a ratio; for any other metric, the number of cases
    durations: Values | None = None  # for a quantile: sorted, and infinite for unfinished cases


def needs_pooled_tables(metric: Metric) -> bool:
    """Return True if only the rows of all replications together give the population value of `metric`."""
    return not (metric.per_replication or isinstance(metric.fn, RatioFunction | DurationQuantile))


def observe_metric(metric: Metric, results: Results, name: str) -> Observation:
    """Evaluate `metric` on one replication. `name` is for error messages."""
    if isinstance(metric.fn, RatioFunction):
        numerator, denominator, is_duration = metric.fn.compute_totals(results)
        if is_duration:
            numerator /= metric.get_time_unit(name).total_seconds()
        value = numerator / denominator if denominator else math.nan
        metric.validate_share(value, name)
        return Observation(value, is_duration, numerator, denominator)
    value, is_duration = metric.read_or_nan(results, name)
    case_count = len(results.runs)
    if isinstance(metric.fn, DurationQuantile):
        seconds = results.runs["duration"].dt.total_seconds().fillna(math.inf).to_numpy()
        durations = _thin(np.sort(seconds)) / metric.get_time_unit(name).total_seconds()
        return Observation(value, True, denominator=case_count, durations=durations)
    return Observation(value, is_duration, denominator=case_count)


def _thin(durations: Values) -> Values:
    """Return a systematic sample of bounded size. Its pseudo-random offset keeps the distribution unbiased."""
    if len(durations) <= _MAX_DURATION_COUNT:
        return durations
    offset = np.random.default_rng(durations[:: len(durations) // 8].view("u8")).random()
    positions = (np.arange(_MAX_DURATION_COUNT) + offset) * (len(durations) / _MAX_DURATION_COUNT)
    return np.asarray(durations[positions.astype(int)])
