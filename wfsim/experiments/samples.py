"""`Sample`: one metric under one variant, and the confidence intervals that follow from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from wfsim.experiments.metric import Metric
from wfsim.experiments.statistics import Estimate, Values, difference, estimate

_UNDEFINED_REASON = "it has no value in some replications. Simulate more cases in each, or use wf.metrics.ratio()"
_CENSORING_REASON = (
    "it leaves out unfinished cases, which are the slowest. Use a longer follow=, or rate(), restricted_mean() or "
    "service_level() from wf.metrics"
)

_MIN_EVENT_COUNT = 30  # for the normal approximation of a proportion
_MAX_RELATIVE_BIAS = 0.1
_MIN_VARYING_COUNT = 10  # replications with an event, for their spread to show how events cluster
_MIN_OUTLIER_DISTANCE = 30  # from the median, in interquartile ranges


@dataclass
class Sample:
    """An estimate, with one value for each independent replication.

    Attributes:
        mean: The estimate.
        pseudo_values: Their spread gives its standard error. For a plain mean they equal `values`.
        values: The metric's own value in each replication, or NaN.
        effective_count: The number of replications that contribute, if not all do.
        trial_count: For a proportion, the number of trials in all replications together.
        cluster_size: The number of trials that count as one, if too few replications show how they cluster.
        rare_event_size: The change that one known rare event makes to the value of its replication.
        warmup_shifts: The change that a warm-up made in each pilot replication.
        censoring_shift: The lowest and highest change that unfinished cases could make.
        withheld_reason: Why there is no interval and no verdict, as a clause about the metric. Empty if there are.
    """

    mean: float
    pseudo_values: Values
    values: Values
    effective_count: int | None = None
    trial_count: float | None = None
    cluster_size: float = 1.0
    rare_event_size: float = 0.0
    warmup_shifts: Values | None = None
    censoring_shift: tuple[float, float] = (0.0, 0.0)
    withheld_reason: str = ""

    @classmethod
    def from_values(cls, values: Any) -> Sample:
        """Return the sample whose estimate is the mean of `values`."""
        values = np.asarray(values, float)
        defined = values[np.isfinite(values)]
        mean = estimate(defined, 0.95).mean
        if len(defined) < len(values):
            return cls(mean, np.full(len(values), mean), values, withheld_reason=_UNDEFINED_REASON)
        return cls(mean, values, values)

    @classmethod
    def concatenate(cls, batches: Sequence[Sample]) -> Sample:
        """Return one sample for consecutive batches of replications."""
        if len(batches) == 1:
            return batches[0]
        sample = cls.from_values(np.concatenate([batch.pseudo_values for batch in batches]))
        sample.values = np.concatenate([batch.values for batch in batches])
        for batch in batches:
            sample.withhold(batch.withheld_reason)
        return sample

    def withhold(self, reason: str) -> None:
        """Give no interval and no verdict. The first reason stands."""
        self.withheld_reason = self.withheld_reason or reason

    def is_material(self, bias: float) -> bool:
        """Return True if `bias` is too large to be covered by widening the interval."""
        standard_error = estimate(self.pseudo_values, 0.95).error
        return abs(bias) > max(_MAX_RELATIVE_BIAS * abs(self.mean), 2 * float(np.nan_to_num(standard_error)))

    def apply_censoring(self, shifts: Sequence[tuple[float, float]]) -> None:
        """Widen or withhold the interval, given each replication's lowest and highest possible change."""
        lowest, highest = np.mean(shifts, axis=0)
        if math.isinf(highest - lowest) or self.is_material(max(-lowest, highest)):
            self.withheld_reason = _CENSORING_REASON
        else:
            self.censoring_shift = float(lowest), float(highest)

    def count_effective_trials(self, has_event: np.typing.NDArray[np.bool_]) -> float:
        """Return the number of independent trials, given which replications had the event of interest."""
        assert self.trial_count is not None
        if has_event.sum() >= min(_MIN_VARYING_COUNT, len(has_event)):
            return self.trial_count
        return min(self.trial_count, max(self.trial_count / self.cluster_size, len(has_event)))

    def compute_resolution(self) -> float:
        """Return the change in the mean that one more rare event would make, if any is known or was seen."""
        size = self.rare_event_size
        if len(self.pseudo_values) >= _MIN_VARYING_COUNT:
            lower, median, upper = np.percentile(self.pseudo_values, [25, 50, 75])
            distance = np.abs(self.pseudo_values - median).max()
            if distance > _MIN_OUTLIER_DISTANCE * (upper - lower) + 1e-9 * abs(median):
                size = max(size, distance)
        return float(size / len(self.pseudo_values))

    @property
    def is_never_observed(self) -> bool:
        """Whether every value is zero, and nothing bounds what a rare case could add."""
        return self.trial_count is None and len(self.values) > 1 and not self.mean and not self.pseudo_values.any()


def compute_mean_interval(sample: Sample, metric: Metric, confidence: float) -> tuple[float, float]:
    """Return the ends of the interval for `sample.mean`, which are NaN if it is withheld."""
    if sample.withheld_reason or sample.is_never_observed or len(sample.pseudo_values) < 2:
        return math.nan, math.nan
    interval = _limit_freedom(estimate(sample.pseudo_values, confidence), sample)
    interval = interval._replace(mean=sample.mean, censoring_shift=sample.censoring_shift)
    if sample.trial_count is None:
        interval = interval._replace(resolution=sample.compute_resolution())
    if sample.warmup_shifts is not None:
        interval = interval._replace(warmup_shift=estimate(sample.warmup_shifts, confidence))
    low, high = interval.low, interval.high
    minimum, maximum = metric.get_range(sample.values)
    if sample.trial_count is not None:
        minimum = max(minimum, 0)
        trial_count = sample.count_effective_trials(np.abs(sample.values - round(sample.mean)) > 0)
        if min(sample.mean, 1 - sample.mean) * trial_count < _MIN_EVENT_COUNT:
            exact_low, exact_high = _compute_clopper_pearson(sample.mean, trial_count, confidence)
            low, high = min(low, exact_low), min(max(high, exact_high), 1)
    if not minimum <= sample.mean <= maximum:
        return low, high
    return float(max(low, minimum)), float(min(high, maximum))


def estimate_difference(sample: Sample, baseline: Sample, confidence: float, paired: bool = True) -> Estimate:
    """Return `sample` less `baseline`. Its standard error is NaN if either is withheld."""
    result = difference(sample.pseudo_values, baseline.pseudo_values, confidence, paired)
    if not result.is_zero:
        result = result._replace(mean=sample.mean - baseline.mean)
    if sample.withheld_reason or baseline.withheld_reason:
        return result._replace(error=math.nan)
    result = _limit_freedom(_limit_freedom(result, sample), baseline)
    if paired and sample.trial_count and baseline.trial_count:
        differs = np.abs(sample.values - baseline.values) > 1e-12
        trial_count = min(sample.count_effective_trials(differs), baseline.count_effective_trials(differs))
        result = result._replace(resolution=1 / trial_count)
    elif paired:
        # A rare event that both variants shared cancels out, although the next one might not.
        result = result._replace(resolution=max(sample.compute_resolution(), baseline.compute_resolution()))
    if sample.warmup_shifts is not None or baseline.warmup_shifts is not None:
        own_shifts, baseline_shifts = (
            0 if each.warmup_shifts is None else each.warmup_shifts for each in (sample, baseline)
        )
        result = result._replace(warmup_shift=estimate(np.asarray(own_shifts - baseline_shifts), confidence))
    lowest, highest = sample.censoring_shift
    baseline_lowest, baseline_highest = baseline.censoring_shift
    return result._replace(censoring_shift=(lowest - baseline_highest, highest - baseline_lowest))


def _limit_freedom(result: Estimate, sample: Sample) -> Estimate:
    if sample.effective_count is None:
        return result
    return result._replace(freedom=min(result.freedom, sample.effective_count - 1))


def _compute_clopper_pearson(proportion: float, trial_count: float, confidence: float) -> tuple[float, float]:
    successes = min(max(proportion, 0), 1) * trial_count
    failures = trial_count - successes
    tail = (1 - confidence) / 2
    low = special.betaincinv(successes, failures + 1, tail) if successes > 0 else 0
    high = special.betaincinv(successes + 1, failures, 1 - tail) if failures > 0 else 1
    return float(low), float(high)
