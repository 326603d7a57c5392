"""`Metric`: one number from each replication's results."""

from __future__ import annotations

import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from wfsim.engine.errors import BadValue
from wfsim.experiments.units import SHARE, time_unit
from wfsim.sim.model import Setting
from wfsim.timing.duration import DurationLike, is_number, to_timedelta

if TYPE_CHECKING:
    from wfsim.experiments.statistics import Values
    from wfsim.results.results import Results

type Metrics = Mapping[str, Metric | Callable[[Results], Any]]

_HALF = 0.5

NO_CASES = "No case arrived in the measured span. Give the scenario a longer duration= or more arrivals."


class UndefinedValue(BadValue):
    """A metric has no value for one replication, which others may make up for."""


class Totals(NamedTuple):
    """The two sums of a ratio. If `is_duration`, the numerator is in seconds."""

    numerator: float
    denominator: float
    is_duration: bool = False


class RatioFunction(ABC):
    """A metric's function that divides two sums, so that each can be totalled over all replications first."""

    @abstractmethod
    def compute_totals(self, results: Results) -> Totals:
        """Return the numerator and the denominator, which may be zero."""

    def __call__(self, results: Results) -> Any:
        """Return the ratio for one set of results, or NaN if its denominator is zero."""
        numerator, denominator, is_duration = self.compute_totals(results)
        if not denominator:
            if results.runs.empty:
                raise UndefinedValue(NO_CASES)
            return math.nan
        if is_duration:
            import pandas as pd

            return pd.Timedelta(timedelta(seconds=numerator / denominator))
        return numerator / denominator


@dataclass(frozen=True, repr=False)
class Metric(Setting):
    """A function of one replication's `Results` that gives a number or a timedelta.

    `better` is "higher" or "lower". A difference within `margin` is too small to matter. `unit` is "%" for a share
    from 0 to 1, a unit of time such as "h", a currency's sign, or any word. Tables hold a timedelta as a number of
    that unit of time, or else of seconds. Intervals of its mean are kept within `bounds`, such as `(0, 5)`.

    A function whose value does not depend on the number of cases, such as a ratio or a median, is evaluated on the rows
    of all replications together. `per_replication=True` averages its values over the replications instead.
    """

    fn: Callable[[Results], Any]
    better: Literal["higher", "lower"] | None = None
    margin: DurationLike | None = None
    unit: str | None = None
    bounds: tuple[float, float] | None = None
    per_replication: bool = False

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise BadValue(f"A metric is a function like `lambda r: r.runs.cost.mean()`, not {reprlib.repr(self.fn)}.")
        if self.better not in ("higher", "lower", None):
            raise BadValue(f'better= takes "higher" or "lower", but got {self.better!r}.')
        if not isinstance(self.unit, str | None):
            raise BadValue(f'unit= takes text, such as "%", "h" or "$", but got {self.unit!r}.')
        if isinstance(self.margin, str | timedelta) and self.unit is None:
            object.__setattr__(self, "unit", "s")
        if self.margin is not None and self.amount(self.margin, "margin=") < 0:
            raise BadValue(f"margin= is a size of difference, so it cannot be {self.margin!r}. Give zero or more.")
        if self.unit == SHARE and is_number(self.margin) and self.margin >= _HALF:
            raise BadValue(
                f"margin={self.margin:g} is {self.margin * 100:g} percentage points, so nearly anything would be "
                f"equivalent. For {self.margin:g} pp, write {self.margin / 100:g}."
            )
        match self.bounds:
            case None:
                pass
            case (low, high) if is_number(low) and is_number(high) and low < high:
                pass
            case _:
                raise BadValue(f"bounds= takes the least and the most, like (0, math.inf), but got {self.bounds!r}.")

    def __call__(self, results: Results) -> Any:
        """The metric's value for some results, as its function gives it."""
        return self.fn(results)

    def amount(self, given: object, where: str) -> float:
        """A margin or a limit as a number in this metric's unit."""
        length = time_unit(self.unit)
        if length and isinstance(given, str | timedelta):
            return to_timedelta(given) / length
        if not is_number(given) or not math.isfinite(given):
            raise BadValue(f"{where} takes a number, or a duration for a metric of time, but got {given!r}.")
        if self.unit == SHARE and abs(given) > 1:
            raise BadValue(f"{where} is for a share from 0 to 1. For {given:g}%, write {given / 100:g}.")
        return float(given)

    def get_range(self, values: Values) -> tuple[float, float]:
        """Return the lowest and highest possible mean, given the `values` of the replications.

        Without `bounds`, a share or a duration is taken to have no negative values if none was seen.
        """
        if self.bounds is not None:
            return self.bounds
        is_never_negative = (self.unit == SHARE or time_unit(self.unit)) and not (values < -1e-12).any()
        return 0 if is_never_negative else -math.inf, 1 if self.unit == SHARE else math.inf

    def get_time_unit(self, name: str) -> timedelta:
        """Return the unit in which durations are counted. `name` is the metric's, for the error message."""
        length = time_unit(self.unit or "s")
        if length is None:
            raise BadValue(f'The metric {name!r} gives a duration, so its unit cannot be {self.unit!r}. Try "h".')
        return length

    def validate_share(self, value: float, name: str) -> None:
        """Raise BadValue if the unit is "%" and `value` is over 1."""
        if self.unit == SHARE and abs(value) > 1 + 1e-9:
            raise BadValue(
                f'The metric {name!r} gave {value:g}, but unit="%" is for a share from 0 to 1. If that is a '
                'percentage already, divide it by 100 or write unit="percent".'
            )

    def read_or_nan(self, results: Results, name: str) -> tuple[float, bool]:
        """As `read`, but return NaN for an empty denominator or a missing row."""
        import numpy as np

        try:
            with np.errstate(divide="ignore", invalid="ignore"):
                return self.read(results, name)
        except (UndefinedValue, ZeroDivisionError, KeyError, IndexError):
            return math.nan, False

    def read(self, results: Results, name: str) -> tuple[float, bool]:
        """The value as a finite number in this metric's unit, and whether it was a timedelta."""
        import numpy as np
        import pandas as pd

        value = self.fn(results)
        if isinstance(value, np.generic):
            value = pd.Timedelta(value) if isinstance(value, np.timedelta64) else value.item()
        if isinstance(value, timedelta):
            return value / self.get_time_unit(name), True
        if isinstance(value, Real | Decimal) and math.isfinite(value):
            self.validate_share(float(value), name)
            return float(value), False
        if isinstance(value, Real | Decimal) or value is pd.NaT or value is pd.NA:
            raise UndefinedValue(
                f"The metric {name!r} gave {'NaN' if pd.isna(value) else value} for {results!r}. A mean of no rows "
                "or a division by zero does that. Simulate more cases, or check that the scenario can produce the rows "
                "that it needs."
            )
        raise BadValue(
            f"The metric {name!r} gave a {type(value).__name__}, not one number or timedelta. "
            "Have it return one, for example by ending it with .mean() or .sum()."
        )


def checked_metrics(metrics: Metrics) -> dict[str, Metric]:
    """Metrics by name, with each plain function made a `Metric`."""
    if not isinstance(metrics, Mapping) or not metrics or not all(isinstance(name, str) for name in metrics):
        raise BadValue(
            'metrics= maps names to metrics, like {"cost": lambda r: r.runs.cost.mean()}. '
            "Leave it out for a default set."
        )
    for name, each in metrics.items():
        if getattr(each, "__module__", None) == "wfsim.experiments.metrics":
            raise BadValue(f"The metric {name!r} is not made yet. Call it: wf.metrics.{each.__name__}(...).")  # type: ignore[union-attr]
    return {name: each if isinstance(each, Metric) else Metric(each) for name, each in metrics.items()}
