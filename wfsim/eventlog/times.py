"""Columns of times, as people and programs write them, into UTC.

Nothing is guessed: a value is read in the one way that fits its whole column, or the error says what to pass.
pandas' and dateutil's own parsers will not do, since both swap day and month row by row when one order fails.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wfsim.eventlog.columns import Column, factorize, locate

type _Nanos = NDArray[np.int64]
type _Mask = NDArray[np.bool_]

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_FIRST_YEAR, _LAST_YEAR = 1678, 2261  # what pandas' nanoseconds hold
_EPOCH_SECONDS = (631_152_000, 4_102_444_800)  # 1990 to 2100: narrow enough to tell the unit from the size

_PARTS = (
    r"(?i)^(?P<date>.+?)(?:(?:T|_|,?\s+(?:at\s+)?)"
    r"(?P<hour>[01]?\d|2[0-4])[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hour>[01]?\d|2[0-3])(?::?(?P<zone_minute>[0-5]\d))?)?))?$"
)
_ISO_DATE = r"(?i)^(\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d|\d{3}))"  # calendar, week or ordinal
_ISO_ZONE = r"(\s*[ZUG+-].*)?$"
# Applied in order, these turn ISO 8601's basic format and reduced precision into the hh:mm[:ss] that _PARTS matches.
_ISO_REWRITES = {
    r"^((?:19|20)\d{6})(\d{4}|\d{6}(?:[.,]\d+)?)" + _ISO_ZONE: r"\1T\2\3",
    _ISO_DATE + r"[T _](\d\d)(\d\d)(\d\d(?:[.,]\d+)?)" + _ISO_ZONE: r"\1T\2:\3:\4\5",
    _ISO_DATE + r"[T _](\d\d)(\d\d)" + _ISO_ZONE: r"\1T\2:\3\4",
    _ISO_DATE + r"T(\d\d)(Z|[+-]\d\d(?::?\d\d)?)?$": r"\1T\2:00\3",
}
_WEEKDAY_OR_ORDINAL = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b")
_MONTH_NAMES = ("%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_ORDERS = {"day": ("%d %m %Y", "%d %m %y"), "month": ("%m %d %Y", "%m %d %y"), "year": ("%y %m %d",)}
_OPTIONS = {"day": "dayfirst=True", "month": "dayfirst=False", "year": "yearfirst=True"}
_MONTH_DAY_HOUR = r"(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])"
_DATE_DIGITS = rf"^((19|20)\d\d{_MONTH_DAY_HOUR}|[23]\d{_MONTH_DAY_HOUR}[0-5]\d)$"  # as seconds, all are after 2030
_SPELLING = "Write times like 2025-01-31 09:00 or 2025-01-31T09:00:00+01:00."


def parse_times(
    values: Column, *, tz: str | tzinfo | None = None, dayfirst: bool | None = None, yearfirst: bool = False
) -> Column:
    """Read text, datetimes or epoch numbers as a `datetime64[ns, UTC]` column. Empty values become NaT.

    `tz` is the zone of times that have none. A local time that does not exist moves forward by the gap, and one
    that occurs twice means the first. `dayfirst` says how to read 01/02/2025; it is needed only if no date shows it.
    `yearfirst` says that 25-01-13 is in 2025. A value that cannot be read raises `ValueError`, naming its place.
    """
    return parse_times_with_offsets(values, tz=tz, dayfirst=dayfirst, yearfirst=yearfirst)[0]


def parse_times_with_offsets(
    values: Column, *, tz: str | tzinfo | None, dayfirst: bool | None, yearfirst: bool
) -> tuple[Column, set[int]]:
    """Return the result of `parse_times`, and the UTC offsets, in seconds, of the values that are local midnights.

    The offsets identify date-only values after their conversion to UTC.
    """
    zone = to_zone(tz)
    if dayfirst not in (None, True, False):
        raise ValueError(f"dayfirst must be True or False, not {dayfirst!r}.")
    if yearfirst not in (True, False) or (yearfirst and dayfirst):
        raise ValueError("yearfirst must be True or False, and cannot go with dayfirst=True.")
    order = "year" if yearfirst else None if dayfirst is None else "day" if dayfirst else "month"
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        aware = pd.DatetimeIndex(values.dropna()).as_unit("ns")
        local, utc = (index.to_numpy().view(np.int64) for index in (aware.tz_localize(None), aware.tz_convert(None)))
        return values.dt.tz_convert("UTC").dt.as_unit("ns"), _find_midnight_offsets(local, utc)

    codes, distinct = factorize(values)
    text = pa.array(distinct.astype(str).to_numpy(object), pa.large_string())
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"\p{Zs}", " "))
    filled = _mask(pc.not_equal(text, ""))

    def describe(index: int) -> str:
        code = np.flatnonzero(filled)[index]
        return f"{text[code].as_py()[:80]!r} ({locate(values, int(np.argmax(codes == code)))})"

    # The spare NaT at the end is what a missing value's code, -1, picks.
    times = np.full(len(text) + 1, np.datetime64("NaT", "ns"))
    offsets: set[int] = set()
    if filled.any():
        local, utc = _Spellings(text.filter(filled), describe).to_local_and_utc(zone, order)
        times[:-1][filled] = utc.view("M8[ns]")
        offsets = _find_midnight_offsets(local, utc)
    return pd.Series(pd.DatetimeIndex(times[codes], tz="UTC"), index=values.index, name=values.name), offsets


def _find_midnight_offsets(local: _Nanos, utc: _Nanos) -> set[int]:
    offsets = (local - utc)[local % _DAY == 0]
    return set((offsets // _SECOND).tolist())


def to_zone(tz: str | tzinfo | None) -> tzinfo | None:
    """The zone of an IANA name. Zones of other libraries go by their name, so that one daylight-saving rule holds."""
    if tz is None or isinstance(tz, ZoneInfo | timezone):
        return tz
    try:
        return ZoneInfo(str(tz))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'{tz!r} is not a time zone. Give an IANA name, like tz="Europe/Paris" or "UTC".') from None


class _Spellings:
    """The distinct values of one column. `describe` gives the text and place of one, by its index."""

    def __init__(self, text: pa.Array, describe: Callable[[int], str]) -> None:
        self.text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
        if not self._all_match(r"^[^T ]+[T ]\d\d?:"):  # most columns need no rewrite, which saves four passes
            for pattern, replacement in _ISO_REWRITES.items():
                self.text = pc.replace_substring_regex(self.text, pattern, replacement)
        self.describe = describe

    def to_local_and_utc(self, zone: tzinfo | None, order: str | None) -> tuple[_Nanos, _Nanos]:
        if self._all_match(r"^\d+(\.\d+)?([eE]\+?\d+)?$") and not self._all_match(r"^(19|20)\d{6}$"):
            utc = self._from_epoch()
            return utc, utc
        if self._all_match(r"(?i)^\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?$"):
            self._refuse_all(f'It has no date. If another column does, pass both: time=["Date", "Time"]. {_SPELLING}')
        parts = pc.extract_regex(self.text, _PARTS)
        self._refuse(_mask(parts.is_null()), _SPELLING)

        hour = _integers(parts.field("hour"))
        half = pc.utf8_lower(parts.field("half"))
        morning, afternoon = _mask(pc.equal(half, "a")), _mask(pc.equal(half, "p"))
        self._refuse((morning & (hour > 12)) | (afternoon & (hour == 24)), _SPELLING)
        hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
        seconds = hour * 3600 + _integers(parts.field("minute")) * 60 + _integers(parts.field("second"))
        fraction = _integers(pc.utf8_rpad(parts.field("fraction"), 9, "0"))
        self._refuse(seconds * _SECOND + fraction > _DAY, _SPELLING)  # 24:00 is the end of the day
        local = self._days(parts.field("date"), order) * _DAY + seconds * _SECOND + fraction

        offset = (_integers(parts.field("zone_hour")) * 60 + _integers(parts.field("zone_minute"))) * 60 * _SECOND
        offset[_mask(pc.equal(parts.field("sign"), "-"))] *= -1
        naive = _mask(pc.equal(parts.field("zone"), ""))
        if zone is None:
            self._refuse(naive, 'It has no time zone. Say where the clock stood, like tz="Europe/Paris" or tz="UTC".')
        else:
            # With fold=0, zoneinfo gives the offset from before a change, which is our rule for gaps and repeats.
            moments = (local[naive] // 1000).view("M8[us]").tolist()
            offset[naive] = pa.array(map(zone.utcoffset, moments), pa.duration("ns")).to_numpy().view(np.int64)
        return local, np.asarray(local - offset)

    def _from_epoch(self) -> _Nanos:
        if self._all_match(_DATE_DIGITS):
            self._refuse_all(f"It could be a date and hour run together, or seconds since 1970. {_SPELLING}")
        self._refuse(
            _mask(pc.match_substring_regex(self.text, r"^\d(\.\d{1,5})?E\+\d+$")),
            "A spreadsheet has rounded it. Export the log again, and do not save it from the spreadsheet.",
        )
        numbers = pc.cast(self.text, pa.float64()).to_numpy()
        low, high = _EPOCH_SECONDS
        per_second = next((unit for unit in (1, 10**3, 10**6) if numbers[0] < high * unit), 10**9)
        self._refuse(
            (numbers < low * per_second) | (numbers >= high * per_second),
            "Numbers must count seconds, milliseconds, microseconds or nanoseconds since 1970, in one unit, and fall "
            "between 1990 and 2100. If these are a spreadsheet's day numbers, format them as dates and save again.",
        )
        if self._all_match(r"^\d+$"):
            return _integers(self.text) * (_SECOND // per_second)
        return np.asarray(np.round(numbers * (10**6 / per_second)), np.int64) * 1000

    def _days(self, dates: pa.Array, given: str | None) -> _Nanos:
        """Days since 1970, in the one order of day and month that fits every date."""
        encoded = dates.dictionary_encode()
        codes = encoded.indices.to_numpy()
        orders = list(_ORDERS) if given is None else [given]
        readings: dict[str, list[datetime]] = {order: [] for order in orders}
        ruled_out_by = None
        for code, date in enumerate(encoded.dictionary.to_pylist()):
            found = _read_date(date)
            fitting = {order: days for order, days in readings.items() if order in found}
            if not fitting:
                if not found:
                    reason = f"{_SPELLING} The date must exist, in the years {_FIRST_YEAR} to {_LAST_YEAR}."
                elif ruled_out_by is None:
                    reason = f"It does not fit {_OPTIONS[orders[0]]}. Pass {_choices(found)}."
                else:
                    other = self.describe(int(np.argmax(codes == ruled_out_by)))
                    reason = f"It has day and month in another order than {other}. Write all dates in one order."
                self._refuse(codes == code, reason)
            if len(fitting) < len(readings):
                readings, ruled_out_by = fitting, code
            for order, days in readings.items():
                days.append(found[order])

        first, *others = (np.array(days, "M8[D]").view(np.int64)[codes] for days in readings.values())
        for other_reading in others:
            if (differs := first != other_reading).any():
                meanings = {order: days[codes[differs.argmax()]] for order, days in readings.items()}
                self._refuse(differs, f"No date in the column shows the order of its parts. Pass {_choices(meanings)}.")
        return np.asarray(first)

    def _all_match(self, pattern: str) -> bool:
        return bool(pc.all(pc.match_substring_regex(self.text, pattern)).as_py())

    def _refuse_all(self, reason: str) -> None:
        self._refuse(np.full(len(self.text), True), reason)

    def _refuse(self, wrong: _Mask, reason: str) -> None:
        if wrong.any():
            raise ValueError(f"Cannot read the time {self.describe(int(np.argmax(wrong)))}. {reason}")


def _choices(meanings: dict[str, datetime]) -> str:
    return ", or ".join(f"{_OPTIONS[order]} if it is {date.day} {date:%B %Y}" for order, date in meanings.items())


def _read_date(text: str) -> dict[str, datetime]:
    """What a date means under each order in which it is valid."""
    if iso_date := _parse_week_or_ordinal_date(text):
        return dict.fromkeys(_ORDERS, iso_date)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    text = re.sub(r"[-/.,\s]+", " ", _WEEKDAY_OR_ORDINAL.sub("", text)).strip()
    # strptime keeps only a few formats compiled, so digits are not tried against month names.
    if plain := _first_fit(text, _MONTH_NAMES if re.search("[A-Za-z]", text) else ("%Y %m %d",)):
        return dict.fromkeys(_ORDERS, plain)
    return {order: date for order, formats in _ORDERS.items() if (date := _first_fit(text, formats))}


def _parse_week_or_ordinal_date(text: str) -> datetime | None:
    """Parse the ISO 8601 forms 2025-W17-2 and 2025-112, with or without hyphens."""
    match = re.fullmatch(r"((?:19|20)\d\d)-?(?:W(\d\d)-?(\d)|(\d{3}))", text)
    if match is None:
        return None
    year, week, weekday, ordinal = match.groups()
    if ordinal:
        date = datetime(int(year), 1, 1) + timedelta(days=int(ordinal) - 1)
        return date if date.year == int(year) else None
    try:
        return datetime.fromisocalendar(int(year), int(week), int(weekday))
    except ValueError:
        return None


def _first_fit(text: str, formats: tuple[str, ...]) -> datetime | None:
    for pattern in formats:
        with suppress(ValueError):
            date = datetime.strptime(text, pattern)
            if _FIRST_YEAR <= date.year <= _LAST_YEAR:
                return date
    return None


def _mask(flags: pa.Array) -> _Mask:
    return np.array(flags, dtype=np.bool_)


def _integers(digits: pa.Array) -> NDArray[np.int64]:
    """Digits as numbers; a part that was left out is 0."""
    return np.array(pc.cast(pc.utf8_lpad(digits, 1, "0"), pa.int64()))
