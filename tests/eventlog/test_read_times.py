from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from wfsim.eventlog.times import parse_times


def parse(*values, **options):
    return parse_times(pd.Series(values), **options).tolist()


def utc(*texts):
    return [pd.Timestamp(text, tz="UTC") for text in texts]


@pytest.mark.parametrize(
    "value",
    [
        "2024-01-31 14:05",
        "2024-01-31T13:05:00.000Z",
        "2024-01-31 08:05:00 -0500",
        "2024-01-31 18:35:00+05:30",
        "2024-01-31 13:05:00+00",
        "2024-01-31 13:05 UTC",
        "2024/1/31 14:05",
        "31/01/2024 14:05",
        "31.01.2024, 14.05",
        "1/31/24 2:05 PM",
        "1/31/2024 2:05\u202fp.m.",
        "31-JAN-24 02.05.00.000000 PM",
        "31/Jan/24 2:05 PM",
        "January 31st, 2024 at 2:05pm",
        "Wed, 31 Jan 2024 13:05:00 GMT",
        "20240131T130500Z",
        "20240131T1405",
        "20240131t1305z",
        "20240131T0805-0500",
        "20240131T0805\N{MINUS SIGN}05",
        "20240131T140500,000",
        "20240131 1405",
        "2024-01-31T1405",
        "2024-01-31T13:05:00.000000000000Z",
        "2024-W05-3T14:05",
        "2024W053T1405",
        "2024-031T14:05",
        "2024031T1305Z",
        202401311405,
        20240131140500,
        1706706300,
        1706706300.0,
        "1706706300000",
        1706706300000000,
        1706706300000000000,
        datetime(2024, 1, 31, 14, 5),
        datetime(2024, 1, 31, 13, 5, tzinfo=UTC),
    ],
)
def test_spellings(value):
    assert parse(value, tz="Europe/Paris") == utc("2024-01-31 13:05")


@pytest.mark.parametrize(
    "value",
    [
        "2024-09-30",
        "30.09.2024",
        "30 Sept 2024",
        20240930,
        "9/30/2024 12:00 AM",
        "2024-W40-1",
        "2024-274",
        "2024-09-29T24:00",
    ],
)
def test_midnight(value):
    assert parse(value, tz="UTC") == utc("2024-09-30")


@pytest.mark.parametrize("value", ["20240131T14", "2024-01-31T14", "2024-01-31T13Z", "20240131T08-05", "2024031T15+02"])
def test_iso_time_may_omit_minutes(value):
    assert parse(value, tz="Europe/Paris") == utc("2024-01-31 13:00")


def test_mixed_offsets_spellings_and_gaps():
    values = ["2024-01-01T01:00+01:00", None, " ", "1 Jan 2024 12:00 PM -02:00", "2024-01-01T00:00:00.000000001Z"]
    assert parse(*values) == utc("2024-01-01", "NaT", "NaT", "2024-01-01 14:00", "2024-01-01 00:00:00.000000001")


@pytest.mark.parametrize(
    ("local", "zone", "expected"),
    [
        ("2018-03-11 02:30", "America/New_York", "2018-03-11T03:30-04:00"),
        ("2018-11-04 01:30", "America/New_York", "2018-11-04T01:30-04:00"),
        ("2024-10-06 02:10", "Australia/Lord_Howe", "2024-10-06T02:40+11:00"),
        ("2024-10-27 01:30", "Europe/Dublin", "2024-10-27T01:30+01:00"),
    ],
)
def test_a_gap_moves_forward_and_a_repeat_means_the_first(local, zone, expected):
    assert parse(local, tz=zone) == parse(pd.Timestamp(local), tz=zone) == [pd.Timestamp(expected)]


def test_one_date_settles_the_order_for_its_column():
    assert parse("01/02/2024", "13/02/2024", tz="UTC") == utc("2024-02-01", "2024-02-13")
    assert parse("01/02/2024", "02/13/2024", tz="UTC") == utc("2024-01-02", "2024-02-13")
    assert parse("01/02/24", "2024-01-02", tz="UTC", dayfirst=True) == utc("2024-02-01", "2024-01-02")
    assert parse("01/02/2024", tz="UTC", dayfirst=False) == utc("2024-01-02")


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["01/02/2024", "2024-02-13"], {}, "Pass dayfirst=True"),
        (["25-01-13"], {}, "Pass dayfirst=True if it is 25 January 2013, or yearfirst=True if it is 13 January 2025.$"),
        (["25-01-13"], {"dayfirst": False}, "does not fit dayfirst=False.*yearfirst=True"),
        (["2025013109", "2025020109"], {}, "run together"),
        (["2501310930"], {}, "run together"),
        (["1.73831E+12"], {}, "has rounded it"),
        (["13/02/2024", "02/13/2024"], {}, r"row 1.*another order than '13/02/2024' \(row 0\)"),
        (["02/13/2024"], {"dayfirst": True}, "does not fit dayfirst=True"),
        (["2024-01-01"], {"dayfirst": "no"}, "True or False"),
        (["2024-01-01T00:00Z", "2024-01-01 09:00"], {"tz": None}, "row 1.*no time zone.*tz="),
        (["2024-01-01"], {"tz": "Paris"}, "not a time zone"),
        (["2023-02-29"], {}, "must exist"),
        (["9999-12-31"], {}, "1678 to 2261"),
        (["2024-01-01 09:00 CST"], {}, "Write times like"),
        (["2024-01-01 25:00"], {}, "Write times like"),
        (["09:15"], {}, "Write times like"),
        (["10:11.5"], {}, "Write times like"),
        (["Jan 2024"], {}, "Write times like"),
        (["2024-01"], {}, "Write times like"),
        (["2024-W05"], {}, "Write times like"),
        (["2024-W53-1"], {}, "must exist"),
        (["2023-366"], {}, "must exist"),
        (["2024-01-01T24:01"], {}, "Write times like"),
        (["20240101T0975"], {}, "Write times like"),
        (["2024-01-01 09-15"], {}, "Write times like"),
        (["now"], {}, "Write times like"),
        ([45322.5], {}, "spreadsheet"),
        ([1706706300, 1706706300000], {}, "one unit"),
    ],
)
def test_what_is_unclear_is_refused(values, options, message):
    with pytest.raises(ValueError, match=message):
        parse(*values, **{"tz": "UTC", **options})


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M:%S%z", "%m-%d-%Y %I:%M:%S %p %z", "%a %d %B %Y %H:%M:%S %z"])
def test_random_moments_come_back(spelling):
    seconds = np.random.default_rng(1).integers(10**8, 2 * 10**9, 300)
    moments = pd.Series(pd.to_datetime(seconds, unit="s", utc=True))
    assert parse_times(moments.dt.tz_convert("America/St_Johns").dt.strftime(spelling)).equals(moments)
