"""Calendar rules: moments that people name by the clock and the calendar of a time zone.

`next(after)` is strictly later than `after`. A local time that does not exist moves forward by the gap, and one that
occurs twice means the first. A day past the month's end is its last day.
"""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from itertools import count, islice
from numbers import Integral
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from dateutil.relativedelta import relativedelta
from pydantic import BeforeValidator, Field, field_validator, model_validator

from wfsim.timing.duration import DAY, MICROSECOND, Duration, DurationLike, format_duration, to_micros
from wfsim.timing.hours import Hours
from wfsim.timing.local import (
    DAY_NAMES,
    ZoneLike,
    clock_reading,
    format_time,
    parse_day,
    parse_time,
    resolve,
    utc_offset,
)
from wfsim.timing.rule import Rule, build

__all__ = ["AnyRule", "Hours", "Rule", "after", "at", "cron", "day_of_month", "every", "hours", "weekday"]

_TimeOfDay = Annotated[time, BeforeValidator(parse_time)]

_CRON_DAY_NUMBERS = {name[:3].upper(): (index + 1) % 7 for index, name in enumerate(DAY_NAMES)}
_CRON_DAY = "|".join([*_CRON_DAY_NUMBERS, "0?[0-7]"])
_CRON_DAY_RANGE = re.compile(rf"({_CRON_DAY})-({_CRON_DAY})(?:/(0*[1-9][0-9]*))?")


def at(time: str | time, tz: ZoneLike = "UTC") -> "At":
    """Every day at a local time, such as "8:00"."""
    return build(At, at=time, tz=tz)


def weekday(day: str, at: str | time | None = None, nth: int = 1, tz: ZoneLike = "UTC") -> "Weekday":
    """The next Monday, say, or the `nth` one from now. Without `at`, the time of day is kept."""
    return build(Weekday, day=day, at=at, nth=nth, tz=tz)


def day_of_month(day: int, at: str | time | None = None, tz: ZoneLike = "UTC") -> "DayOfMonth":
    """That day of each month, or the last day of a shorter one. Without `at`, the time of day is kept."""
    return build(DayOfMonth, day=day, at=at, tz=tz)


def after(*, years: int = 0, months: int = 0, weeks: int = 0, days: int = 0, tz: ZoneLike = "UTC") -> "After":
    """The same local time, that much later by the calendar. A day here may last 23 or 25 hours."""
    return build(After, years=years, months=months, weeks=weeks, days=days, tz=tz)


def cron(expression: str, tz: ZoneLike = "UTC") -> "Cron":
    """The local times that match five cron fields: minute, hour, day of month, month and day of week."""
    return build(Cron, expression=expression, tz=tz)


def every(duration: DurationLike) -> "Every":
    """A fixed interval of elapsed time, whatever the clocks show."""
    return build(Every, interval=duration)


def hours(spec: str, tz: ZoneLike = "UTC", holidays: Iterable[date | str] = ()) -> Hours:
    """Working hours, such as "mon-fri 9:00-12:00,13:00-17:00; sat 10:00-14:00".

    A shift that runs past midnight belongs to the day on which it starts. No shift starts on a holiday.
    """
    return build(Hours, spec=spec, tz=tz, holidays=holidays)


def _whole(name: str, low: int, high: int) -> BeforeValidator:
    def check(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
            raise ValueError(f"{name} must be a whole number from {low} to {high:,}, but got {value!r}.")
        return int(value)

    return BeforeValidator(check)


def _nth_later(after: int, zone: ZoneInfo, days: Iterable[date], at: time | None, nth: int = 1) -> int:
    """Of that time of day on each of `days`, the nth that is later than `after`."""
    clock = clock_reading(after, zone).time() if at is None else at
    instants = (resolve(datetime.combine(day, clock), zone) for day in days)
    return next(islice((instant for instant in instants if instant > after), nth - 1, None))


def _yesterday(instant: int, zone: ZoneInfo) -> date:
    """Where a search starts, because a gap can push one of yesterday's times past midnight."""
    return clock_reading(instant, zone).date() - timedelta(days=1)


def _at_text(at: time | None) -> str:
    return "" if at is None else f" at {format_time(at)}"


class At(Rule):
    """The rule that `at` makes."""

    kind: Literal["at"] = "at"
    at: _TimeOfDay

    def _next(self, after: int, zone: ZoneInfo) -> int:
        first = _yesterday(after, zone)
        return _nth_later(after, zone, (first + timedelta(days=step) for step in count()), self.at)

    def _describe(self) -> str:
        return f"daily{_at_text(self.at)}"


class Weekday(Rule):
    """The rule that `weekday` makes."""

    kind: Literal["weekday"] = "weekday"
    day: Annotated[str, BeforeValidator(lambda day: DAY_NAMES[parse_day(day)])]
    at: _TimeOfDay | None = None
    nth: Annotated[int, _whole("nth", 1, 5000)] = 1

    def _next(self, after: int, zone: ZoneInfo) -> int:
        first = _yesterday(after, zone)
        first += timedelta(days=(DAY_NAMES.index(self.day) - first.weekday()) % 7)
        return _nth_later(after, zone, (first + timedelta(weeks=step) for step in count()), self.at, self.nth)

    def _describe(self) -> str:
        day = self.day.title()
        return (day if self.nth == 1 else f"in {self.nth} {day}s") + _at_text(self.at)


class DayOfMonth(Rule):
    """The rule that `day_of_month` makes."""

    kind: Literal["day_of_month"] = "day_of_month"
    day: Annotated[int, _whole("The day of the month", 1, 31)]
    at: _TimeOfDay | None = None

    def _next(self, after: int, zone: ZoneInfo) -> int:
        first = _yesterday(after, zone)
        return _nth_later(after, zone, (first + relativedelta(months=step, day=self.day) for step in count()), self.at)

    def _describe(self) -> str:
        return f"day {self.day} of the month{_at_text(self.at)}"


class After(Rule):
    """The rule that `after` makes."""

    kind: Literal["after"] = "after"
    years: Annotated[int, _whole("years", 0, 1000)] = 0
    months: Annotated[int, _whole("months", 0, 12_000)] = 0
    weeks: Annotated[int, _whole("weeks", 0, 52_000)] = 0
    days: Annotated[int, _whole("days", 0, 365_000)] = 0

    def _next(self, after: int, zone: ZoneInfo) -> int:
        step = relativedelta(years=self.years, months=self.months, weeks=self.weeks, days=self.days)
        return resolve(clock_reading(after, zone) + step, zone)

    def _describe(self) -> str:
        parts = {"year": self.years, "month": self.months, "week": self.weeks, "day": self.days}
        return "after " + " ".join(f"{number} {unit}{'s' * (number > 1)}" for unit, number in parts.items() if number)

    @model_validator(mode="after")
    def _moves_on(self) -> Self:
        if not (self.years or self.months or self.weeks or self.days):
            raise ValueError("after() needs years, months, weeks or days above zero, such as after(months=3).")
        return self


def _iterate_cron(expression: str, start: datetime) -> CronSim:
    """Return an iterator over the local times after `start` that match `expression`."""
    fields = expression.upper().split()
    if len(fields) == 5:
        fields[4] = ",".join(map(_expand_day_range, fields[4].split(",")))
    return CronSim(" ".join(fields), start)


def _expand_day_range(term: str) -> str:
    """Rewrite a range that wraps around the week, such as SAT-SUN, as a list. cronsim requires ascending ranges."""
    match = _CRON_DAY_RANGE.fullmatch(term)
    if match is None:
        return term
    first, last = (int(_CRON_DAY_NUMBERS.get(day, day)) for day in match.group(1, 2))
    if first <= last:
        return term
    step = int(match[3] or 1)
    return ",".join(str(day % 7) for day in range(first, last + 8, step))


class Cron(Rule):
    """The rule that `cron` makes."""

    kind: Literal["cron"] = "cron"
    expression: str

    def _next(self, after: int, zone: ZoneInfo) -> int:
        # cronsim gets naive readings, because with a zone it follows Debian's daylight-saving rules and not ours.
        # Skipped readings land among later ones. So look back over a recent gap, and go on to a reading that exists.
        gap = max(0, utc_offset(after, zone) - utc_offset(after - DAY, zone))
        later = []
        for reading in _iterate_cron(self.expression, clock_reading(after, zone) - gap * MICROSECOND):
            if (instant := resolve(reading, zone)) > after:
                later.append(instant)
                if clock_reading(instant, zone) == reading:
                    break
        return min(later)

    def _describe(self) -> str:
        return f"cron {self.expression}"

    @field_validator("expression", mode="before")
    @classmethod
    def _read_expression(cls, expression: object) -> str:
        how = 'Give five fields (minute, hour, day of month, month, day of week), such as "0 8 * * MON".'
        if not isinstance(expression, str) or len(expression) > 1000:
            raise ValueError(f"A cron expression must be text of at most 1,000 characters. {how}")
        try:
            next(_iterate_cron(expression, datetime(2000, 1, 1)))
        except StopIteration:
            raise ValueError(f"The cron expression {expression!r} never fires. Check its days and months.") from None
        except (CronSimError, AssertionError) as error:  # cronsim asserts on a step after "#" or "L"
            cause = str(error).lower() or "bad step"
            raise ValueError(f"The cron expression {expression!r} is not valid: {cause}. {how}") from None
        return " ".join(expression.upper().split())


class Every(Rule):
    """The rule that `every` makes."""

    kind: Literal["every"] = "every"
    interval: Duration

    def __str__(self) -> str:
        return self._describe()

    def _next(self, after: int, zone: ZoneInfo) -> int:
        return after + to_micros(self.interval)

    def _describe(self) -> str:
        return f"every {format_duration(self.interval)}"

    @model_validator(mode="after")
    def _moves_on(self) -> Self:
        if not self.interval:
            raise ValueError('every() needs a duration above zero, such as every("15m").')
        return self


AnyRule = Annotated[At | Weekday | DayOfMonth | After | Cron | Every | Hours, Field(discriminator="kind")]
"""The annotation for a field that holds any calendar rule and comes back from JSON as the same rule."""
