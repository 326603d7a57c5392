"""Intervals for a mean or a difference, and what follows from them.

Waits in a congested queue are so skewed that Student's t interval misses too often, nearly always on one side. So
each end is the further of Student's and of Willink's skew-adjusted interval, up to twice as far as Student's.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from wfsim.engine.errors import BadValue
from wfsim.timing.duration import is_number

type Values = np.typing.NDArray[np.float64]

_POWER = 0.8
_MIN_LOG_P = -15  # the resolution of a confidence level near 1
_MOST_WIDENING = 2  # more adds little coverage, and hides plain differences among a few values
# A sample that misses the tail underestimates the skew too. On 30 means of 100 Pareto(1.5) values, allowing for this
# factor raises the coverage from 86% to 94%; on normal values it widens an interval by a tenth.
_SKEW_FACTOR = 3
_ROUNDING = 1e-12  # of the values' size: sums in another order differ by this much


class Estimate(NamedTuple):
    """A mean or a difference with its standard error, its degrees of freedom and its interval's confidence.

    The last three fields widen the interval, for errors that the spread between replications does not show.
    """

    mean: float
    error: float
    freedom: float
    confidence: float
    skew: float = 0.0  # of the mean's own distribution
    resolution: float = 0.0  # the change that one more rare case would make
    warmup_shift: Estimate | None = None  # the change that a warm-up makes; the interval covers both values
    censoring_shift: tuple[float, float] = (0.0, 0.0)  # the lowest and highest change that unfinished cases could make

    @property
    def low(self) -> float:
        """The interval's lower end. NaN where there is a single value."""
        return self.mean - self._compute_extent(-1) + self.censoring_shift[0]

    @property
    def high(self) -> float:
        """The interval's upper end."""
        return self.mean + self._compute_extent(1) + self.censoring_shift[1]

    @property
    def p(self) -> float:
        """The two-sided p-value against zero: one less the confidence at which the interval just reaches it."""
        if math.isnan(self.error):
            return math.nan

        def get_distance_from_zero(log_p: float) -> float:
            interval = self._replace(confidence=1 - 10**log_p)
            return interval.low if self.mean > 0 else -interval.high

        if get_distance_from_zero(0) <= 0:
            return 1.0
        if get_distance_from_zero(_MIN_LOG_P) > 0:
            return 0.0
        return float(10 ** optimize.brentq(get_distance_from_zero, _MIN_LOG_P, 0))

    @property
    def is_zero(self) -> bool:
        """Whether every value was exactly zero."""
        return self.mean == self.error == 0

    def _compute_extent(self, direction: int) -> float:
        """Return the distance from the mean to the upper end (`direction` 1) or the lower end (-1)."""
        probability = (1 + self.confidence) / 2
        t = float(special.stdtrit(self.freedom, probability))
        adjusted_t = max(_adjust_for_skew(t, -direction * self.skew * factor) for factor in (1, _SKEW_FACTOR))
        extent = self.error and self.error * min(max(t, adjusted_t), _MOST_WIDENING * t)
        if self.is_zero:  # the rule of three
            extent = -math.log(1 - self.confidence) * self.resolution
        else:  # Wilson's term, which matters only where few cases differ
            extent = math.hypot(extent, float(special.ndtri(probability)) ** 2 * self.resolution)
        if self.warmup_shift is None or math.isnan(extent):
            return extent
        shift = self.warmup_shift._replace(confidence=self.confidence)
        return max(extent, direction * shift.mean + math.hypot(extent, shift._compute_extent(direction)))


def _adjust_for_skew(t: float, skew: float) -> float:
    """Return Willink's replacement for Student's quantile `t`, for the lower end of an interval."""
    a = skew / 6
    return (math.cbrt(1 + 6 * a * (t - a)) - 1) / (2 * a) if abs(a) > 1e-9 else t


def estimate(values: Values, confidence: float) -> Estimate:
    """The mean of independent values."""
    count = len(values)
    if count < 2:
        return Estimate(float(values[0]) if count else math.nan, math.nan, math.nan, confidence)
    if values.min() == values.max():
        return Estimate(float(values[0]), 0.0, count - 1, confidence)
    mean, spread, root = float(values.mean()), float(values.std(ddof=1)), math.sqrt(count)
    skew = float((((values - mean) / spread) ** 3).sum()) * root / (count - 1) / (count - 2) if count > 2 else 0.0
    return Estimate(mean, spread / root, count - 1, confidence, skew)


def difference(values: Values, baseline: Values, confidence: float, paired: bool = True) -> Estimate:
    """The mean of `values` less that of `baseline`: pair by pair, or else by Welch's method."""
    if paired:
        gaps = np.where(np.isclose(values, baseline, rtol=_ROUNDING, atol=0), 0.0, values - baseline)
        return estimate(gaps, confidence)
    one, other = estimate(values, confidence), estimate(baseline, confidence)
    # Independent samples without spread say nothing of how rare another value is.
    error = math.hypot(one.error, other.error) or math.nan
    freedom = 1 / sum((each.error / error) ** 4 / each.freedom for each in (one, other))
    skew = one.skew * (one.error / error) ** 3 - other.skew * (other.error / error) ** 3
    return Estimate(one.mean - other.mean, error, freedom, confidence, skew)


def verdict(gap: Estimate, better: str | None, margin: float | None) -> str:
    """What an interval for a difference shows. Only that of identical variants is exactly zero."""
    if -(margin or 0) <= gap.low and gap.high <= (margin or 0):
        return "equivalent"
    if not (gap.low > 0 or gap.high < 0):
        return "undecided"
    direction = "higher" if gap.mean > 0 else "lower"
    return direction if better is None else "better" if direction == better else "worse"


def size_needed(gap: Estimate, count: int, margin: float | None) -> int | None:
    """How many values in all give a verdict four times in five, if the difference and the spread are as seen."""
    room = max(abs(gap.mean), (margin or 0) - abs(gap.mean))
    if not room > 0 or not gap.error > 0:
        return None
    quantile = float(special.ndtri((1 + gap.confidence) / 2))
    # The interval may be wider than Student's on the side that decides the verdict.
    is_low_end_decisive = (gap.mean > 0) == (room == abs(gap.mean))
    extent = gap.mean - gap.low if is_low_end_decisive else gap.high - gap.mean
    error = extent / float(special.stdtrit(gap.freedom, (1 + gap.confidence) / 2))
    size = count * ((quantile + float(special.ndtri(_POWER))) * error / room) ** 2
    return max(math.ceil(size + quantile**2 / 2), count + 1)  # Guenther's term for an estimated spread


def checked_confidence(confidence: Any) -> float:
    """A confidence level, if that is what it is."""
    if not is_number(confidence) or not 0.5 <= confidence < 1:
        raise BadValue(f"confidence= takes a share from 0.5 to below 1, such as 0.95, but got {confidence!r}.")
    return float(confidence)
