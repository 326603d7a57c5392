"""Recognising date-only timestamps, which a log holds as local midnights but which are known only to the day."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wfsim.eventlog.columns import MIDNIGHT_OFFSETS
from wfsim.eventlog.observed import Integers
from wfsim.timing.duration import DAY, HOUR, SECOND

_MIN_DATE_COUNT = 3
_MIN_PROPORTION = 0.005
_MIN_FREQUENCY_RATIO = 3  # of midnight to the most frequent other time of day


def get_midnight_offsets(log: pd.DataFrame) -> list[int]:
    """Return the UTC offsets, in microseconds, at which the source of `log` gave times as dates or midnights."""
    return [offset * SECOND for offset in log.attrs.get(MIDNIGHT_OFFSETS, ())]


def find_date_stamps(times: Integers, offsets: Iterable[int]) -> tuple[NDArray[np.bool_], Integers]:
    """Return a mask of the `times` that are dates, and those dates as days since 1970.

    A date is a midnight at one of the UTC `offsets`. Exact times can fall on midnight too, so midnights count as dates
    only if they are far more frequent than any other time of day.
    """
    is_date = np.full(len(times), False)
    days = np.zeros(len(times), np.int64)
    for offset in offsets:
        matches = (times + offset) % DAY == 0
        days[matches] = (times[matches] + offset) // DAY
        is_date |= matches
    other_count = np.unique(times[~is_date] % DAY, return_counts=True)[1].max(initial=0)
    minimum_count = max(_MIN_FREQUENCY_RATIO * other_count, _MIN_PROPORTION * len(times))
    if is_date.sum() <= minimum_count or len(np.unique(days[is_date])) < _MIN_DATE_COUNT:
        is_date[:] = False
    return is_date, days[is_date]


def has_one_time_of_day(times: Integers, min_date_count: int = _MIN_DATE_COUNT) -> bool:
    """Return True if `times` cover at least `min_date_count` days at one local time, allowing for daylight saving."""
    distinct = np.unique(times)
    if len(distinct) < min_date_count or (np.diff(distinct) < DAY - HOUR).any():
        return False
    times_of_day = np.unique((distinct - distinct[0] + HOUR) % DAY).tolist()
    return times_of_day in ([HOUR], [0, HOUR], [HOUR, 2 * HOUR])


def floor_to_days(times: Integers, midnights: Integers) -> Integers:
    """Round `times` down to the start of their day, on a scale where every day has 24 hours.

    `midnights` are sorted local midnights. Each time is measured from the one before it, to follow daylight saving.
    """
    references = midnights[np.maximum(midnights.searchsorted(times, side="right") - 1, 0)]
    days = (references - midnights[0] + DAY // 2) // DAY + (times - references) // DAY
    return np.asarray(midnights[0] + days * DAY)
