"""Arrival rates by hour and weekday, from the first event of each case."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from wfsim.eventlog.columns import Column
from wfsim.eventlog.date_stamps import find_date_stamps, get_midnight_offsets, has_one_time_of_day
from wfsim.eventlog.fit_text import LEVEL, describe
from wfsim.eventlog.observed import micros_of, to_log, watched_until
from wfsim.eventlog.times import parse_times
from wfsim.sim.arrivals import Arrivals, by_hour
from wfsim.sim.families import Floats
from wfsim.timing.duration import DAY
from wfsim.timing.local import DAY_NAMES, ZoneLike, zone_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HOUR = pd.Timedelta(hours=1)
_NANOSECOND = pd.Timedelta(1)
_WEEK = pd.Timedelta(weeks=1)
_LONGEST = pd.Timedelta(days=36_525)
_SLOTS = 7 * 24
_FEW = 100
_DAYS, _HOURS = np.divmod(np.arange(_SLOTS), 24)
# For each hour of the week, the group that it shares a rate with.
_PATTERNS = {
    "steady": 0 * _HOURS,
    "by weekday": _DAYS,
    "by hour": _HOURS,
    "by hour, weekends apart": _HOURS + 24 * (_DAYS >= 5),
    "by hour, Saturday and Sunday apart": _HOURS + 24 * np.maximum(_DAYS - 4, 0),
    "by hour and weekday": _HOURS + 24 * _DAYS,
}


@dataclass(frozen=True, eq=False, repr=False)
class ArrivalFit:
    """What `fit_arrivals` found.

    Attributes:
        arrivals: The fitted `by_hour` arrivals, for a scenario.
        pattern: Which hours share a rate, such as "steady" or "by hour and weekday".
        table: For each `weekday` and `hour`: the `count` of arrivals, the `hours` watched, and the `rate` an hour
            between `low` and `high`.
        hourly: The count in each clock hour of the span, by the hour's local start. An arrival that has only a date
            is spread over the hours of its day.
        start, end: The span that was fitted, without its end.
        date_only_count: How many of the arrivals have a date but no time of day.
    """

    arrivals: Arrivals
    pattern: str
    table: pd.DataFrame
    hourly: Column
    start: pd.Timestamp
    end: pd.Timestamp
    date_only_count: int
    _stamp_notes: list[str]

    @property
    def per_week(self) -> float:
        """The mean number of arrivals in a week."""
        return float(self.table["rate"].sum())

    @property
    def weekly(self) -> Column:
        """The count in each whole week from the start."""
        hours = pd.DatetimeIndex(self.hourly.index)
        local = hours.tz_localize(None)  # so that weeks start at the same local time when the clocks change
        weeks = (local - local[0]) // _WEEK
        counts = self.hourly.groupby(weeks).sum().round().astype(int).iloc[: (self.end - self.start + _HOUR) // _WEEK]
        return counts.set_axis(hours[~weeks.duplicated()][: len(counts)])

    @property
    def notes(self) -> list[str]:
        """Reasons to doubt the fit."""
        notes = list(self._stamp_notes)
        weekly = self.weekly
        # Only a change that is both beyond chance and large enough to matter.
        spread = float(((weekly - weekly.mean()) ** 2).sum() / max(weekly.mean(), 1e-9))
        if special.chdtrc(len(weekly) - 1, spread) < 0.001 and weekly.std() > 0.1 * weekly.mean():
            notes.append(
                f"Weeks range from {weekly.min():,} to {weekly.max():,} arrivals, more than chance explains. The rates "
                "are their average; choose a typical span with start= and end=."
            )
        if round(self.hourly.sum()) < _FEW:
            notes.append(f"Fewer than {_FEW} cases arrived, so the pattern is rough. Fit a longer span.")
        return notes

    def plot(self, ax: Axes | None = None) -> Axes:
        """Chart the fitted rate through the week against the counts of each week."""
        from wfsim.notebook.fit_charts import plot_arrivals

        return plot_arrivals(self, ax)

    def __repr__(self) -> str:
        rates, week = self.table["rate"].to_numpy().reshape(7, 24), self.per_week
        day, hour = divmod(int(rates.argmax()), 24)
        total = round(self.hourly.sum())
        low, high = (week * bound / total for bound in _poisson_interval(total))
        facts = {
            "a week": f"{week:,.1f} ({LEVEL:.0%} interval {low:,.1f} to {high:,.1f})",
            "pattern": self.pattern,
            "at weekends": f"{rates[5:].sum() / week:.1%}",
        }
        if self.date_only_count < total:  # dates say nothing about hours
            facts["08:00-17:59"] = f"{rates[:, 8:18].sum() / week:.1%}"
            facts["peak"] = f"{rates.max():,.1f} an hour, first on {DAY_NAMES[day].title()} at {hour:02}:00"
        heading = f"{total:,} arrivals from {self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M} ({self.start.tz})"
        return describe(heading, facts, self.notes)


def fit_arrivals(
    source: object,
    *,
    tz: ZoneLike = "UTC",
    start: date | str | None = None,
    end: date | str | None = None,
    exact_times: bool = False,
) -> ArrivalFit:
    """Fit an arrival rate to each hour of the week. A case arrives at its first event, of any transition.

    Hours share a rate where the log does not show that they differ.

    Args:
        source: An event log, results, a simulation or a client.
        tz: The zone whose clocks the arrivals follow, and that of a `start` or `end` without one.
        start, end: The span to fit, a week or more, without its end. By default, from the hour of the first arrival
            through that of the last. If arrivals have only dates, the span consists of whole days.
        exact_times: Whether times at midnight are exact. By default they are dates, known only to the day.
    """
    zone = zone_name(tz)
    log = to_log(source)
    times = pd.DatetimeIndex(log.groupby("case")["time"].min()).sort_values()
    if times.empty:
        raise ValueError("The log has no cases, so there are no arrivals to fit.")
    times = times.tz_convert(zone)
    exact_times = exact_times or not isinstance(source, pd.DataFrame)
    is_date = np.full(len(times), False)
    if not exact_times:
        times, is_date = _localize_dates(times, get_midnight_offsets(log))
    first = _hour_of(times[0]) if start is None else _moment(start, "start", zone)
    last = _hour_of(times[-1]) + _HOUR if end is None else _moment(end, "end", zone)
    if is_date.any():
        first = _get_day_start(first) if start is None else _get_next_day_start(first - _NANOSECOND)
        last = _get_next_day_start(times[-1]) if end is None else _get_day_start(last)
    span = f"from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
    if not _WEEK - _HOUR <= last - first <= _LONGEST:  # a week is an hour short when the clocks go forward
        raise ValueError(
            f"Rates by weekday need a span of a week to 100 years, but this one is {span}. Give start= and end= for "
            "all the time that the log covers, or for a shorter log use wf.arrivals.poisson(count, per=)."
        )
    if (stated := watched_until(log)) is not None and last > (seen := max(times[-1], stated.max())) + 24 * _HOUR:
        raise ValueError(
            f"The source was watched only until {seen:%Y-%m-%d %H:%M %Z}. Give an end= no later than that."
        )

    hours = pd.date_range(_hour_of(first), last, freq="h", inclusive="left")
    edges = hours[1:].insert(0, first).insert(len(hours), last)
    timed_counts = np.diff(times[~is_date].searchsorted(edges))
    date_counts = np.diff(times[is_date].searchsorted(edges))
    if not timed_counts.any() and not date_counts.any():
        raise ValueError(
            f"No case arrives {span}. The log's cases arrive from {times[0]:%Y-%m-%d} to {times[-1]:%Y-%m-%d}."
        )
    slots = np.asarray(hours.dayofweek * 24 + hours.hour)
    watched = np.bincount(slots, (edges[1:] - edges[:-1]) / _HOUR, _SLOTS).astype(np.float64)
    hourly = pd.Series(timed_counts, index=hours, name="count")
    date_only_count = int(date_counts.sum())
    notes = []
    if date_only_count:
        timed_rates = _fit_table(hourly, slots, watched)[1]["rate"].to_numpy()
        hourly = hourly + _spread_over_days(date_counts, hours, timed_rates[slots])
        notes.append(_describe_dates(date_only_count, int(timed_counts.sum())))
    elif not exact_times and has_one_time_of_day(micros_of(times.to_series())):
        notes.append(
            "All cases arrive at the same time of day, which is taken as exact. If the times are dates that were "
            "converted to UTC, pass their zone as tz=."
        )
    pattern, table = _fit_table(hourly, slots, watched, timed_counts.sum() / hourly.sum())
    arrivals = by_hour(table["rate"].to_numpy().reshape(7, 24), tz=zone)
    return ArrivalFit(arrivals, pattern, table, hourly, first, last, date_only_count, notes)


def _localize_dates(times: pd.DatetimeIndex, offsets: list[int]) -> tuple[pd.DatetimeIndex, NDArray[np.bool_]]:
    """Move each date-only time to the start of that date in the zone of `times`. Return them sorted, and their mask."""
    micros = micros_of(times.to_series())
    local = np.asarray(times.tz_localize(None), "M8[us]").view(np.int64)
    zone_offsets = np.unique((local - micros)[local % DAY == 0]).tolist()
    is_date, days = find_date_stamps(micros, [*offsets, *zone_offsets])
    if not is_date.any():
        return times, is_date
    micros = micros.copy()
    micros[is_date] = micros_of(parse_times(pd.Series(days.astype("M8[D]")), tz=times.tz))
    order = micros.argsort()
    return pd.to_datetime(micros[order], unit="us", utc=True).tz_convert(times.tz), is_date[order]


def _spread_over_days(counts: NDArray[np.intp], hours: pd.DatetimeIndex, weights: Floats) -> Floats:
    """Distribute each day's total of `counts` over its `hours`, by `weights`, or evenly where those are all zero."""
    days = pd.factorize(hours.tz_localize(None).normalize())[0]
    weights = np.where(np.bincount(days, weights)[days] > 0, weights, 1.0)
    return np.asarray(np.bincount(days, counts)[days] * weights / np.bincount(days, weights)[days], np.float64)


def _describe_dates(date_only_count: int, timed_count: int) -> str:
    if timed_count:
        treatment = f"{date_only_count:,} arrivals have only a date, and follow the hourly pattern of the others."
    else:
        treatment = "The arrivals have only dates, so each day's rate is constant and its peak hours are unknown."
    return f"{treatment} If they are exact midnights, pass exact_times=True."


def _fit_table(
    hourly: Column, slots: NDArray[np.int64], watched: Floats, timed_proportion: float = 1.0
) -> tuple[str, pd.DataFrame]:
    """Return the best pattern and `ArrivalFit.table`. `slots` has the hour of the week of each count in `hourly`."""
    counts = np.bincount(slots, hourly, _SLOTS).astype(np.float64)
    pattern = _best_pattern(counts, watched)
    pooled, exposure = _pool(counts, watched, _PATTERNS[pattern])
    # Only arrivals with a time of day are evidence for the rate of one hour.
    weight = timed_proportion if pattern.startswith("by hour") and timed_proportion else 1.0
    low, high = _poisson_interval(weight * pooled)
    table = pd.DataFrame(
        {
            "count": counts.astype(hourly.to_numpy().dtype),
            "hours": watched,
            "rate": pooled / exposure,
            "low": low / (weight * exposure),
            "high": high / (weight * exposure),
        },
        index=pd.MultiIndex.from_product([list(DAY_NAMES), list(range(24))], names=["weekday", "hour"]),
    )
    return pattern, table


def _best_pattern(counts: Floats, watched: Floats) -> str:
    """The pattern with the least AIC. A rate for every hour would make peaks, and so queues, out of mere chance."""

    def aic(name: str) -> float:
        pooled, exposure = _pool(counts, watched, _PATTERNS[name])
        parameters = len(np.unique(_PATTERNS[name]))
        return 2 * parameters - 2 * float(special.xlogy(counts, pooled / exposure).sum())

    return min(_PATTERNS, key=aic)


def _pool(counts: Floats, watched: Floats, groups: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """For each hour of the week, the arrivals and the hours watched of its whole group."""
    both = np.array(
        [[np.bincount(by, values)[by] for values in (counts, watched)] for by in (groups, _HOURS)], np.float64
    )
    # The hour that daylight saving skips may never have been seen. It goes by that hour on the other days.
    pooled, exposure = np.where(both[0, 1] > 0, both[0], both[1])
    return pooled, exposure


def _moment(value: date | str, name: str, zone: str) -> pd.Timestamp:
    try:
        moment = parse_times(pd.Series([value]), tz=zone).iloc[0]
    except ValueError:
        moment = pd.NaT
    if pd.isna(moment):
        raise ValueError(
            f'{name}={value!r} is not a time with one meaning. Write it like "2025-01-31", or leave it out.'
        )
    return pd.Timestamp(moment).tz_convert(zone)


def _hour_of(moment: pd.Timestamp) -> pd.Timestamp:
    # floor() refuses an hour that the clocks show twice.
    reading = moment.tz_localize(None)
    return moment - (reading - reading.floor("h"))


def _get_day_start(moment: pd.Timestamp) -> pd.Timestamp:
    return _moment(moment.date(), "start", str(moment.tz))


def _get_next_day_start(moment: pd.Timestamp) -> pd.Timestamp:
    return _moment(moment.date() + timedelta(days=1), "end", str(moment.tz))


def _poisson_interval(count: float | Floats) -> tuple[Floats, Floats]:
    """The exact (Garwood) interval for the mean behind a count."""
    counts, tail = np.asarray(count, np.float64), (1 - LEVEL) / 2
    low, high = special.gammaincinv(counts, tail), special.gammaincinv(counts + 1, 1 - tail)
    return np.where(counts > 0, low, 0.0), np.asarray(high, np.float64)
