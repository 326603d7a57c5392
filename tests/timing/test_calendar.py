import random
import re
from datetime import UTC, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from pydantic import TypeAdapter

from wfsim.timing.calendar import AnyRule, after, at, cron, day_of_month, every, hours, weekday

NEW_YORK, PARIS = "America/New_York", "Europe/Paris"
MINUTE = timedelta(minutes=1)


@pytest.mark.parametrize(
    ("since", "rule", "expected"),
    [
        ("2018-12-03T07:30Z", weekday("monday", at="8:00"), "2018-12-03T08:00:00+00:00"),
        ("2018-12-03T08:00Z", weekday("monday", at="8:00"), "2018-12-10T08:00:00+00:00"),
        ("2019-08-09T16:26:44Z", weekday("monday", nth=3), "2019-08-26T16:26:44+00:00"),
        ("2018-03-23T12:00+01:00", weekday("monday", at="8:00", tz=PARIS), "2018-03-26T08:00:00+02:00"),
        ("2018-02-15T11:00Z", day_of_month(31), "2018-02-28T11:00:00+00:00"),
        ("2018-02-28T11:00Z", day_of_month(31), "2018-03-31T11:00:00+00:00"),
        ("2020-02-01T00:00Z", day_of_month(30, at="5:30pm"), "2020-02-29T17:30:00+00:00"),
        ("2018-03-11T00:30-05:00", at("2:30", tz=NEW_YORK), "2018-03-11T03:30:00-04:00"),
        ("2018-11-04T00:30-04:00", at("1:30", tz=NEW_YORK), "2018-11-04T01:30:00-04:00"),
        ("2018-11-04T01:30-04:00", at("1:30", tz=NEW_YORK), "2018-11-05T01:30:00-05:00"),
        ("2019-01-31T10:00Z", after(months=1), "2019-02-28T10:00:00+00:00"),
        ("2020-02-29T10:00Z", after(years=1), "2021-02-28T10:00:00+00:00"),
        ("2018-03-10T02:30-05:00", after(days=1, tz=NEW_YORK), "2018-03-11T03:30:00-04:00"),
        ("2025-01-06T09:00Z", at("12am"), "2025-01-07T00:00:00+00:00"),
        ("2025-01-06T09:00Z", at(time(12), tz=ZoneInfo(PARIS)), "2025-01-06T12:00:00+01:00"),
        ("2025-01-06T07:59:59.999999Z", cron("0 8 * * mon"), "2025-01-06T08:00:00+00:00"),
        ("2025-01-06T08:00Z", cron("0 8 * * MON"), "2025-01-13T08:00:00+00:00"),
        ("2025-01-07T00:00Z", cron("0 8 * * MON#1"), "2025-02-03T08:00:00+00:00"),
        ("2025-01-07T00:00Z", cron("0 8 9 * MON"), "2025-01-09T08:00:00+00:00"),
        ("2025-02-01T00:00Z", cron("0 0 L * *"), "2025-02-28T00:00:00+00:00"),
        ("2025-02-01T00:00Z", cron("0 0 31 * *"), "2025-03-31T00:00:00+00:00"),
        ("2025-01-06T09:07Z", every("15m"), "2025-01-06T09:22:00+00:00"),
    ],
)
def test_next(since, rule, expected):
    assert rule.next(since).isoformat() == expected


def test_a_calendar_day_may_last_25_hours():
    since = datetime.fromisoformat("2018-11-04T01:59-04:00")
    assert (after(days=1, tz=NEW_YORK).next(since) - since).total_seconds() == 90_000


def test_arithmetic_on_a_result_counts_elapsed_time():
    noon = at("12:00", tz=NEW_YORK).next("2018-11-03T00:00Z")
    assert (noon + timedelta(hours=24)).isoformat() == "2018-11-04T12:00:00-04:00"


CLOCK_CHANGES = [
    (NEW_YORK, "2018-03-11T07:00Z"),
    (NEW_YORK, "2018-11-04T06:00Z"),
    ("Europe/Dublin", "2024-10-27T01:00Z"),  # winter is the exception there
    ("Australia/Lord_Howe", "2024-10-05T15:30Z"),  # by half an hour
    ("Australia/Lord_Howe", "2024-04-06T15:00Z"),
    ("America/Sao_Paulo", "2018-11-04T03:00Z"),  # midnight is skipped
    ("America/Sao_Paulo", "2018-02-18T02:00Z"),  # back into the day before
    ("America/Nuuk", "2024-03-31T01:00Z"),  # 23:30 moves into the next day
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # a whole day is skipped
]


def moments_of_readings(zone, change):
    """Every quarter of an hour on the clocks near a change, with its moment, worked out from the two offsets."""
    old, new = ((change + shift).astimezone(zone).utcoffset() for shift in (-MINUTE, MINUTE))
    assert old != new
    change = change.replace(tzinfo=None)
    readings = [change + step * 15 * MINUTE for step in range(-4 * 96, 10 * 96)]
    return {each: (each - (old if each < change + max(old, new) else new)).replace(tzinfo=UTC) for each in readings}


@pytest.mark.parametrize(("tz", "change"), CLOCK_CHANGES)
def test_rules_agree_with_a_plain_search_around_clock_changes(tz, change):
    rng, change = random.Random(change), datetime.fromisoformat(change)
    moments = moments_of_readings(ZoneInfo(tz), change)
    for _ in range(60):
        since = change + rng.randint(-1, 1) * rng.choice([8, 120]) * 15 * MINUTE * rng.random()
        since = rng.choice([since, change + rng.randint(-8, 8) * 15 * MINUTE])
        target = (change - MINUTE).astimezone(ZoneInfo(tz)).replace(tzinfo=None) + MINUTE
        target += rng.randint(-6, 6) * 15 * MINUTE
        daily = [each for each in moments if each.time() == target.time()]
        for rule, readings in [
            (at(target.time(), tz), daily),
            (cron(f"{target.minute} {target.hour} * * *", tz), daily),
            (cron("*/45 * * * *", tz), [each for each in moments if each.minute in (0, 45)]),
            (weekday(f"{target:%A}", target.time(), tz=tz), [target, target + timedelta(weeks=1)]),
        ]:
            found = rule.next(since)
            assert found == min(moments[each] for each in readings if moments[each] > since), (rule, since)
            assert found.tzinfo == timezone(found.astimezone(ZoneInfo(tz)).utcoffset())
        if moments[target] > since:
            assert day_of_month(target.day, target.time(), tz).next(since) == moments[target]
        assert since < after(days=1, tz=tz).next(since) <= since + timedelta(hours=25)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (at("8:00", tz=PARIS), "daily at 08:00 (Europe/Paris)"),
        (at(time(8, 0, 0, 5)), "daily at 08:00:00.000005 (UTC)"),
        (weekday("Mon", nth=3), "in 3 Mondays (UTC)"),
        (day_of_month(31, at="9am"), "day 31 of the month at 09:00 (UTC)"),
        (after(months=3, days=1), "after 3 months 1 day (UTC)"),
        (cron("0  8 * * mon"), "cron 0 8 * * MON (UTC)"),
        (every("90m"), "every 1h 30m"),
        (hours("Mon-Fri 9:00-17:00", holidays=["2025-12-25"]), "mon-fri 9:00-17:00, except 1 holiday (UTC)"),
    ],
)
def test_a_rule_describes_itself_and_comes_back_from_json(rule, text):
    assert str(rule) == text
    assert TypeAdapter(AnyRule).validate_json(rule.model_dump_json()) == rule


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: day_of_month(32), "The day of the month must be a whole number from 1 to 31, but got 32."),
        (lambda: at("25:00"), """'25:00' is not a time of day. Give one from "00:00" to "23:59\""""),
        (lambda: at("13pm"), "'13pm' is not a time of day."),
        (lambda: at(time(8, tzinfo=UTC)), "The time of day 08:00:00+00:00 has a zone of its own."),
        (lambda: at("8:00", tz="localtime"), "Unknown time zone 'localtime'. Give an IANA name"),
        (lambda: at("8:00").next(datetime(2025, 1, 6)), "2025-01-06T00:00:00 has no time zone"),
        (lambda: weekday(0), '0 is not a day of the week. Give its name, such as "monday"'),
        (lambda: weekday("monday", nth=0), "nth must be a whole number from 1 to 5,000, but got 0."),
        (lambda: after(), "after() needs years, months, weeks or days above zero"),
        (lambda: after(months=1.5), "months must be a whole number"),
        (lambda: every(0), "every() needs a duration above zero"),
        (lambda: cron("@daily"), "The cron expression '@daily' is not valid: wrong number of fields. Give five"),
        (lambda: cron("0 0 31 2 *"), "The cron expression '0 0 31 2 *' is not valid: bad day-of-month."),
        (lambda: after(years=1).next("9999-06-01T00:00Z"), "The rule 'after 1 year (UTC)' has no moment after"),
        (lambda: cron("0 0 1 1 *").next("9999-06-01T00:00Z"), "The rule 'cron 0 0 1 1 * (UTC)' has no moment"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match="^" + re.escape(message)):
        call()


def test_suggests_a_zone():
    with pytest.raises(ValueError, match='Did you mean "America/New_York"'):
        at("8:00", tz="New York")


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("SAT-SUN", "Sat Sun"),
        ("fri-sun", "Fri Sat Sun"),
        ("6-0", "Sat Sun"),
        ("6-7", "Sat Sun"),
        ("6-SUN", "Sat Sun"),
        ("7-2", "Mon Tue Sun"),
        ("7-0", "Sun"),
        ("SUN-SUN", "Sun"),
        ("SUN-TUE", "Mon Tue Sun"),
        ("FRI-MON", "Mon Fri Sat Sun"),
        ("TUE,SAT-SUN", "Tue Sat Sun"),
        ("MON-SUN", "Mon Tue Wed Thu Fri Sat Sun"),
        ("MON-SUN/2", "Mon Wed Fri Sun"),
        ("SAT-TUE/2", "Mon Sat"),
    ],
)
def test_cron_day_range_wraps_around_week(field, expected):
    stored = f'{{"tz":"UTC","kind":"cron","expression":"0 8 * * {field.upper()}"}}'
    assert cron(f"0 8 * * {field}").model_dump_json() == stored
    rule = TypeAdapter(AnyRule).validate_json(stored)
    days = []
    moment = rule.next("2025-01-06T00:00Z")
    while moment.day < 13:
        days.append(f"{moment:%a}")
        moment = rule.next(moment)
    assert " ".join(days) == expected


@pytest.mark.parametrize("field", ["SAT-SUN/0", "8-0", "SAT-", "SAT-SUN-MON"])
def test_cron_rejects_malformed_day_range(field):
    with pytest.raises(ValueError, match="bad day-of-week"):
        cron(f"0 8 * * {field}")
