"""Estimates a metric's population value from all replications together.

The mean of a ratio or a quantile over small replications is biased. So each estimator pools the replications, and
returns one pseudo-value for each: their mean is the pooled estimate, and their spread gives its standard error.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from wfsim.experiments.metric import Metric, RatioFunction
from wfsim.experiments.metrics import DurationQuantile
from wfsim.experiments.samples import Sample
from wfsim.experiments.statistics import Values

if TYPE_CHECKING:
    from wfsim.experiments.observations import Observation

_TOO_FEW_DEFINED = "its denominator is zero in all replications, or in all but one. Simulate more cases"


def estimate_metric(metric: Metric, observations: Sequence[Observation]) -> Sample:
    """Return the sample of a built-in metric, or the unchanged values of any other."""
    values = np.array([observation.value for observation in observations])
    if isinstance(metric.fn, RatioFunction) and not metric.per_replication:
        return _estimate_ratio(observations, values)
    if isinstance(metric.fn, DurationQuantile) and not metric.per_replication:
        return _estimate_quantile(metric.fn.probability, observations, values)
    return Sample.from_values(values)


def _estimate_ratio(observations: Sequence[Observation], values: Values) -> Sample:
    """The ratio of the totals, with the jackknife's standard error."""
    numerators = np.array([observation.numerator for observation in observations])
    denominators = np.array([observation.denominator for observation in observations])
    replication_count = len(observations)
    total = denominators.sum()
    ratio = numerators.sum() / total if total else math.nan
    if total and (denominators == denominators[0]).all():
        return Sample.from_values(values)
    if not total or (denominators == total).any():
        return Sample(ratio, np.full(replication_count, ratio), values, withheld_reason=_TOO_FEW_DEFINED)
    leave_one_out = (numerators.sum() - numerators) / (total - denominators)
    residuals = (replication_count - 1) * (leave_one_out.mean() - leave_one_out)
    if np.abs(residuals).max() <= 1e-12 * replication_count * abs(ratio):  # only rounding varies
        residuals[:] = 0
    return Sample(ratio, ratio + residuals, values, effective_count=int(np.count_nonzero(denominators)))


def _estimate_quantile(probability: float, observations: Sequence[Observation], values: Values) -> Sample:
    """The quantile of all cases, with Woodruff's standard error: that of the share of cases below it, mapped back."""
    parts = [np.empty(0) if observation.durations is None else observation.durations for observation in observations]
    case_counts = np.array([observation.denominator for observation in observations])
    weights = case_counts / np.maximum([len(part) for part in parts], 1)
    replication_count = len(parts)
    if not case_counts.any():
        return Sample(math.nan, values, values, withheld_reason=_TOO_FEW_DEFINED)
    durations = np.concatenate(parts)
    order = durations.argsort()
    cumulative = np.repeat(weights, [len(part) for part in parts])[order].cumsum() / case_counts.sum()

    def get_quantile(level: float) -> float:
        if not 0 < level <= 1:
            return math.inf
        return float(durations[order[min(cumulative.searchsorted(level - 1e-9), len(order) - 1)]])

    quantile = get_quantile(probability)
    if math.isinf(quantile):
        reason = f"fewer than {probability:.1%} of the cases ended. Use a longer follow=, or restricted_mean()"
        return Sample(math.nan, np.full(replication_count, math.nan), values, withheld_reason=reason)
    pseudo_values = np.full(replication_count, quantile)
    # Where many cases have exactly this duration, only one of the two counts may vary.
    candidates = []
    for side in ("left", "right"):
        counts = weights * [part.searchsorted(quantile, side) for part in parts]
        candidates.append((case_counts * counts.sum() / case_counts.sum() - counts) / case_counts.mean())
    residuals = max(candidates, key=np.var)
    if replication_count < 2 or np.abs(residuals).max() < 1e-12:
        return Sample(quantile, pseudo_values, values)
    standard_error = residuals.std(ddof=1) / math.sqrt(replication_count)
    half_width = float(special.stdtrit(replication_count - 1, 0.975)) * standard_error
    distance = max(abs(get_quantile(probability + sign * half_width) - quantile) for sign in (-1, 1))
    if math.isinf(distance):
        reason = "too few finished cases lie beyond this quantile. Use more replications, or a longer follow="
        return Sample(quantile, pseudo_values, values, withheld_reason=reason)
    return Sample(quantile, pseudo_values + residuals * distance / half_width, values)
