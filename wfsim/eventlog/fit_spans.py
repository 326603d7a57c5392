"""How long each case of a log took, or has waited so far, and the Kaplan-Meier curve of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from wfsim.eventlog.columns import Column
from wfsim.eventlog.date_stamps import find_date_stamps, floor_to_days, get_midnight_offsets, has_one_time_of_day
from wfsim.eventlog.fit_text import LEVEL
from wfsim.eventlog.lifecycle import find_occurrences
from wfsim.eventlog.observed import Integers, micros_of, watch_ends
from wfsim.timing.duration import DAY, HOUR, MICROSECOND, SECOND, format_duration

_NEVER = np.iinfo(np.int64).max
_NEGLIGIBLE = 0.005  # of the cases


@dataclass(frozen=True, eq=False)
class Spans:
    """The delays of a log, counted in ticks of the clock that stamped it."""

    finished: Integers
    waiting: Integers
    """For each unfinished case, the delay that it is known to exceed."""
    watched: Integers
    """For every case, the longest delay that the log could have shown."""
    tick: float
    """In seconds."""
    until: int
    """When the last watch ended."""
    left_out: int
    remarks: Sequence[str]

    def kaplan_meier(self) -> pd.DataFrame:
        """The `share` finished by each `delay`, between `low` and `high`, and the cases `at_risk` just before."""
        everyone = np.sort(np.concatenate([self.finished, self.waiting]))
        ticks, ending = np.unique(self.finished, return_counts=True)
        at_risk = len(everyone) - everyone.searchsorted(ticks)
        left = np.cumprod(1 - ending / at_risk)
        # Greenwood's variance on the log(-log) scale, which keeps the band between 0 and 1.
        with np.errstate(divide="ignore", invalid="ignore"):
            error = np.sqrt(np.cumsum(ending / at_risk / (at_risk - ending))) / -np.log(left)
            stretch = np.exp(special.ndtri((1 + LEVEL) / 2) * error)
            low, high = 1 - left ** (1 / stretch), 1 - left**stretch
        if not left[-1]:  # the formula has no answer once nobody is left; that for "all of n" stands in
            before = low[-2] if len(low) > 1 else 0
            low[-1], high[-1] = max(before, ((1 - LEVEL) / 2) ** (1 / len(self.finished)) * (not len(self.waiting))), 1
        delays = pd.to_timedelta(ticks * round(self.tick * SECOND), unit="us").rename("delay")
        return pd.DataFrame({"share": 1 - left, "low": low, "high": high, "at_risk": at_risk}, index=delays)


def measure(
    log: pd.DataFrame,
    start: str | None,
    ends: Sequence[str],
    until: int | None,
    early: str | None,
    *,
    exact_times: bool,
) -> Spans:
    """For each case, the time from its first `start` to the first of `ends` from then on, as known at `until`.

    `early` is what a case counts as if it has an end only before its start. With `exact_times`, a midnight is never
    taken for a date.
    """
    require_known(log["activity"], [*ends] if start is None else [start, *ends])
    cases, names = pd.factorize(log["case"])
    times = micros_of(log["time"])
    remarks: list[str] = []
    last_event = int(times.max())
    opens = np.full(len(log), True) if start is None else find_occurrences(log, [start])
    is_end = find_occurrences(log, ends)

    def earliest(rows: NDArray[np.bool_], values: Integers) -> Integers:
        found = np.full(len(names), _NEVER)
        np.minimum.at(found, cases[rows], values[rows])
        return found

    def pair(times: Integers) -> tuple[Integers, Integers, Integers]:
        began = earliest(opens, times)
        closes = is_end & (times >= began[cases])
        if start in ends:  # the time until it happens again
            own_row = earliest(opens & (times == began[cases]), np.arange(len(log)))
            closes[own_row[own_row < _NEVER]] = False
        return began, earliest(closes, times), earliest(is_end, times)

    began, ended, first_end = pair(times)
    horizon = earliest(np.full(len(log), True), watch_ends(log, until))
    observed_until = int(horizon.max())
    midnights = np.empty(0, np.int64)
    if not exact_times:
        others = earliest(opens & ~is_end, times)
        has_early_ends = bool(((first_end < others) & (others - first_end < DAY) & (others < _NEVER)).any())
        # Without `start`, a date-only end can precede the row that really begins its case.
        start_times = np.where(others < _NEVER, others, began) if start is None else began
        midnights, remarks = _find_midnights(
            start_times[start_times < _NEVER], times[is_end], get_midnight_offsets(log), has_early_ends
        )
    if len(midnights):
        # Dates cannot split a day, so a stated end of observation excludes the day that it interrupts.
        last_whole_day = floor_to_days(horizon + SECOND, midnights) - DAY
        horizon = np.where(horizon == last_event, floor_to_days(horizon, midnights), last_whole_day)
        times = floor_to_days(times, midnights)
        began, ended, first_end = pair(times)
    counted = began <= horizon
    backwards = counted & (first_end < began) & (ended == _NEVER)
    if backwards.any():
        fact = f"{backwards.sum():,} cases, such as {names[backwards.argmax()]!r}, have an end only before {start!r}"
        if early is None and backwards.sum() > _NEGLIGIBLE * counted.sum():
            raise ValueError(
                f'{fact}. If the clocks disagree, correct the times or pass early_end="instant". '
                'If these cases need another end, as reopened ones do, pass early_end="unfinished".'
            )
        ended = np.where(backwards & (early == "instant"), began, ended)
        remarks += [f"{fact}, and count as unfinished."] * (early is None)
    if start is None and (headless := (counted & (first_end < earliest(~is_end, times))).sum()):
        remarks.append(
            f"{headless:,} cases begin with the end itself, and count as finishing at once. If they began before the "
            "log does, leave them out with start=."
        )
    if until is not None and until == observed_until and until - last_event > max(DAY, int(np.ptp(times)) // 10):
        silence = format_duration((until - last_event) * MICROSECOND)
        remarks.append(f"until= is {silence} after the log's last event. The fit takes it that nothing happened since.")

    began, ended, horizon = began[counted], ended[counted], horizon[counted]
    done = ended <= horizon
    if not done.any():
        raise ValueError(
            f"None of the {len(began):,} cases that were watched gets from {start or 'its first event'!r} to "
            f"{' or '.join(map(repr, ends))}, so there is no delay to fit. Check start=, end= and until=."
        )
    tick = _tick(np.concatenate([began, ended[done]]))
    slack = HOUR if tick == DAY else 0  # a day is an hour short when the clocks go forward
    watched = (horizon - began + slack) // tick
    finished = (ended[done] - began[done] + slack) // tick
    if len(midnights) and not finished.any():
        raise ValueError(
            "Every finished case ends on the day that it starts, and the log has dates without a time of day, so the "
            "delay cannot be measured. Export times of day, or pass exact_times=True if the midnights are exact."
        )
    return Spans(finished, watched[~done], watched, tick / SECOND, observed_until, int((~counted).sum()), remarks)


def _find_midnights(
    start_times: Integers, end_times: Integers, offsets: Sequence[int], has_early_ends: bool
) -> tuple[Integers, list[str]]:
    """Return the sorted, distinct times among the starts and ends that are only dates, and notes about them."""
    start_dates = start_times[find_date_stamps(start_times, offsets)[0]]
    end_dates = end_times[find_date_stamps(end_times, offsets)[0]]
    all_times = np.concatenate([start_times, end_times])
    if has_one_time_of_day(all_times):  # `_tick` counts these in days, whatever their zone
        return np.unique(np.concatenate([start_dates, end_dates])), []
    if has_early_ends and has_one_time_of_day(end_times):  # dates in an unknown zone precede a start on the same day
        end_dates = end_times

    notes = []
    for name, times, dates in (("starts", start_times, start_dates), ("ends", end_times, end_dates)):
        if len(dates):
            notes.append(
                f"{len(dates):,} of {len(times):,} {name} are dates without a time of day, so delays are counted in "
                "whole days. If they are exact midnights, pass exact_times=True."
            )
        elif has_one_time_of_day(times):
            notes.append(
                f"All {name} have the same time of day, which is taken as exact. If they are dates that were converted "
                'to UTC, restore their zone, like log.assign(time=log.time.dt.tz_convert("Europe/Paris")).'
            )
    return np.unique(np.concatenate([start_dates, end_dates])), notes


def _tick(moments: Integers) -> int:
    """The unit that the times were rounded to, in microseconds."""
    if has_one_time_of_day(moments, min_date_count=1):
        return DAY
    offsets = moments - moments[0]
    return next(unit for unit in (HOUR, 60 * SECOND, SECOND, 1000, 1) if not (offsets % unit).any())


def require_known(activities: Column, names: Sequence[str]) -> None:
    """Raise unless each name is one of the activities."""
    found = activities.value_counts().index.tolist()
    for name in names:
        if name not in found:
            close = get_close_matches(name[:100], found[:1000], n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            listed = ", ".join(repr(each[:60]) for each in found[:30]) + ", ..." * (len(found) > 30)
            raise ValueError(f"The log has no activity {name!r}.{hint} Activities found: {listed or 'none'}.")
