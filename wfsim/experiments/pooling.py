"""Estimates the population value of a user's function by evaluating it on the merged tables of many replications."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from wfsim.experiments.metric import Metric
from wfsim.experiments.samples import Sample
from wfsim.experiments.statistics import Values
from wfsim.results.merge import merge_results

if TYPE_CHECKING:
    from wfsim.results.results import Results

# Replications are merged in batches of about this many cases, which bounds both memory and the remaining bias.
BATCH_CASE_COUNT = 100_000

_MAX_GROUP_COUNT = 31  # one less than the order of a Hadamard matrix
_NEGLIGIBLE_BIAS = 0.25  # in standard errors
_MAX_COPY_COUNT = 16
_MIN_STEP_RATIO = 1.1  # of the changes from one doubling of the rows to the next
_MAX_PROBE_CASE_COUNT = 20_000

_TOO_FEW_DEFINED = "it has a value in too few replications for an interval. Simulate more cases"
_NONLINEAR = (
    "it is a nonlinear function of totals and constants, whose mean over small replications is biased. Use "
    "wf.metrics.ratio(numerator, denominator) with no rounding, or wf.Metric(..., per_replication=True) if that mean "
    "is intended"
)
_AMBIGUOUS = (
    "its value for all replications together lies outside the range of its values for single ones, so their mean "
    "would mislead. Remove any rounding, simulate more cases in each, or write wf.Metric(..., per_replication=True) "
    "if that mean is intended"
)


class _Scaling(Enum):
    """How a function's value changes when every row is duplicated."""

    INVARIANT = auto()  # a mean, a ratio or a quantile
    RATIO_WITH_CONSTANTS = auto()  # such as (costs + 5000) / sales, whose constant belongs to one replication
    CONVERGENT = auto()  # it has a constant, in a form that cannot be extrapolated, such as round(5000 / sales, 2)
    OTHER = auto()  # a total, or anything else that describes one replication, so that its mean is unbiased


def estimate_pooled_metrics(
    metrics: Mapping[str, Metric], values: Mapping[str, Values], replications: Sequence[Results]
) -> dict[str, Sample]:
    """Return each metric's sample for one batch of `replications`, given its `values` in each of them."""
    batch = _Batch(replications)
    return {name: _estimate(batch, metric, values[name]) for name, metric in metrics.items()}


class _Batch:
    """Some replications, and the merged tables that all metrics share."""

    def __init__(self, replications: Sequence[Results]) -> None:
        self.replications = replications

    @cached_property
    def merged(self) -> Results:
        return merge_results(self.replications)

    def count_cases(self, indexes: Sequence[int]) -> int:
        return max(sum(len(self.replications[index].runs) for index in indexes), 1)

    def evaluate(self, metric: Metric, indexes: Sequence[int]) -> float:
        return _evaluate(metric, merge_results([self.replications[index] for index in indexes]))

    def evaluate_with_constants(self, metric: Metric, indexes: Sequence[int]) -> float:
        """Return the value for the mean totals of one replication, so that each constant counts once for each."""
        values = [self.evaluate(metric, [*indexes] * copy_count) for copy_count in (1, 2, 4)]
        return _extrapolate(values, 1 / len(indexes))


def _extrapolate(values: Sequence[float], copy_count: float) -> float:
    """Fit a + b / (copy_count + c) to the `values` for 1, 2 and 4 copies of the rows, and evaluate it."""
    single, double, quadruple = values
    first_step, second_step = single - double, double - quadruple
    if _is_close(single, double):
        return single
    if math.isclose(2 * first_step, second_step, rel_tol=1e-6):  # a straight line, as for a total
        return math.nan
    c = (4 * second_step - 2 * first_step) / (2 * first_step - second_step)
    if copy_count + c == 0:
        return math.nan
    return single + first_step * (2 + c) * (1 - copy_count) / (copy_count + c)


def _evaluate(metric: Metric, results: Results) -> float:
    try:
        return metric.read_or_nan(results, "")[0]
    except Exception:  # a function may rely on having one replication, for example on its run ids
        return math.nan


def _estimate(batch: _Batch, metric: Metric, values: Values) -> Sample:
    per_replication = Sample.from_values(values)
    defined = values[np.isfinite(values)]
    is_complete = len(defined) == len(values)
    if len(values) < 2:
        return per_replication
    pooled = _evaluate(metric, batch.merged)
    if math.isnan(pooled):
        return per_replication
    if len(defined) > 1 and np.allclose(defined, pooled, rtol=1e-12, atol=0):  # a constant, such as a fixed percentage
        return per_replication if is_complete else Sample(pooled, np.full(len(values), pooled), values)
    standard_error = float(defined.std(ddof=1)) / math.sqrt(len(defined)) if len(defined) > 1 else math.inf
    if is_complete and _is_close(pooled, values.mean()):
        return per_replication
    if is_complete and abs(pooled - values.mean()) <= _NEGLIGIBLE_BIAS * standard_error:
        return Sample(pooled, values - values.mean() + pooled, values)
    scaling = _classify(batch, metric, values)
    if scaling is _Scaling.OTHER:
        return per_replication
    if scaling is _Scaling.CONVERGENT:
        # To second order, the mean of a + b / total is biased by its variance divided by its distance from a.
        distance = abs(per_replication.mean - pooled)
        if len(defined) and defined.var() > 2 * _NEGLIGIBLE_BIAS * standard_error * distance:
            per_replication.withhold(_NONLINEAR)
        return per_replication
    evaluate = partial(batch.evaluate, metric)
    if scaling is _Scaling.RATIO_WITH_CONSTANTS:
        evaluate = partial(batch.evaluate_with_constants, metric)
        pooled = evaluate(range(len(values)))
        if is_complete and abs(pooled - values.mean()) <= _NEGLIGIBLE_BIAS * standard_error:
            return Sample(pooled, values - values.mean() + pooled, values)
    if len(defined) and _is_extreme_value(batch, metric, values, pooled):
        return per_replication
    if is_complete and not defined.min() <= pooled <= defined.max():
        if not standard_error:
            return per_replication  # deterministic, apart from interpolation
        return Sample(per_replication.mean, values, values, withheld_reason=_AMBIGUOUS)
    residuals = _compute_half_sample_residuals(evaluate, len(values), pooled)
    if np.isnan(residuals).any():
        return Sample(pooled, np.full(len(values), pooled), values, withheld_reason=_TOO_FEW_DEFINED)
    return Sample(pooled, pooled + residuals, values, effective_count=max(len(defined), 2))


def _is_extreme_value(batch: _Batch, metric: Metric, values: Values, pooled: float) -> bool:
    """Return True for a minimum or a maximum, which has no population value.

    A quantile of discrete values can equal the lowest or highest of `values` too, but other rows can outweigh it.
    """
    lowest, highest = int(np.nanargmin(values)), int(np.nanargmax(values))
    for index, opposite in ((lowest, highest), (highest, lowest)):
        if values[index] == pooled != values[opposite]:
            return batch.evaluate(metric, [index, *[opposite] * _get_copy_count(batch, [opposite])]) == pooled
    return False


def _get_copy_count(batch: _Batch, indexes: Sequence[int]) -> int:
    return min(max(_MAX_PROBE_CASE_COUNT // batch.count_cases(indexes), 2), _MAX_COPY_COUNT)


def _classify(batch: _Batch, metric: Metric, values: Values) -> _Scaling:
    """Probe `metric` with the replications that have its lowest and highest value."""
    if not np.isfinite(values).any():
        return _probe_scaling(batch, metric, list(range(len(values))))
    extremes = [int(np.nanargmin(values)), int(np.nanargmax(values))]
    # A function that reads shared state, run ids or a particular row is not a statistic of the merged rows.
    if not all(_is_close(batch.evaluate(metric, [index]), values[index]) for index in extremes):
        return _Scaling.OTHER
    if not _is_close(batch.evaluate(metric, extremes), batch.evaluate(metric, extremes[::-1])):
        return _Scaling.OTHER
    scalings = {_probe_scaling(batch, metric, [index]) for index in extremes}
    return max(scalings, key=lambda scaling: scaling.value)


def _probe_scaling(batch: _Batch, metric: Metric, indexes: list[int]) -> _Scaling:
    single, double, quadruple, octuple = (batch.evaluate(metric, indexes * copy_count) for copy_count in (1, 2, 4, 8))
    if _is_close(single, double) and _is_close(single, quadruple):
        return _Scaling.INVARIANT
    predicted = _extrapolate([single, double, quadruple], 8)
    if not _is_close(quadruple, octuple) and math.isclose(predicted - quadruple, octuple - quadruple, rel_tol=1e-6):
        return _Scaling.RATIO_WITH_CONSTANTS
    steps = [single - double, double - quadruple, quadruple - octuple]
    is_converging = all(step and previous / step > _MIN_STEP_RATIO for previous, step in pairwise(steps))
    if is_converging and abs(single - octuple) > 2 * abs(octuple) / batch.count_cases(indexes):
        return _Scaling.CONVERGENT
    # Interpolation and degrees of freedom change a statistic of few rows, but by less than 1 / n as n grows.
    copy_count = _get_copy_count(batch, indexes)
    many, twice_as_many = (batch.evaluate(metric, indexes * count) for count in (copy_count, 2 * copy_count))
    if math.isclose(many, twice_as_many, rel_tol=1 / (copy_count * batch.count_cases(indexes))):
        return _Scaling.INVARIANT
    return _Scaling.OTHER


def _is_close(value: float, other: float) -> bool:
    return math.isclose(value, other, rel_tol=1e-9)


def _compute_half_sample_residuals(
    evaluate: Callable[[Sequence[int]], float], replication_count: int, pooled: float
) -> Values:
    """Return each replication's influence on `pooled`, by balanced repeated replication.

    Unlike the jackknife, that is consistent for quantiles too.
    """
    group_count = min(replication_count, _MAX_GROUP_COUNT)
    group_indexes = np.arange(replication_count) % group_count
    signs = linalg.hadamard(2 ** group_count.bit_length())[:, 1 : group_count + 1]
    deviations = np.zeros(len(signs))
    for row_index, row in enumerate(signs):
        members = np.flatnonzero(row[group_indexes] > 0).tolist()
        if 0 < len(members) < replication_count:
            deviations[row_index] = len(members) * (evaluate(members) - pooled)
    group_residuals = 2 * deviations @ signs / len(signs)
    residuals = (group_residuals / np.sqrt(np.bincount(group_indexes)))[group_indexes]
    return np.asarray(residuals - residuals.mean())
