import numpy as np
import pandas as pd
import pytest

from wfsim.eventlog import fit_arrivals, fit_delay, read
from wfsim.eventlog.backtest_cases import from_log

HOUR = pd.Timedelta(hours=1)
ZONES = ["UTC", "Europe/Paris", "America/New_York", "Asia/Kolkata", "America/Santiago"]
# Ten weeks, in which the clocks change in each of the zones that have daylight saving.
WEEKDAYS = pd.bdate_range("2025-03-03", periods=50)


def build_log(times):
    return pd.DataFrame({"case": range(len(times)), "activity": "Opened", "time": times})


def truncate_to_dates(log, rows, zone):
    local = log.time.dt.tz_convert(zone)
    text = local.dt.strftime("%Y-%m-%d %H:%M:%S").mask(rows, local.dt.strftime("%Y-%m-%d"))
    return read(log.assign(time=text), tz=zone)


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("is_zone_passed", [True, False])
def test_date_only_arrivals_have_constant_rate_through_day(zone, is_zone_passed):
    log = read(build_log(WEEKDAYS.repeat(48).strftime("%Y-%m-%d")), tz=zone)
    fit = fit_arrivals(log[log.activity == "Opened"], tz=zone if is_zone_passed else "UTC")
    assert np.ravel(fit.arrivals.rates) == pytest.approx([2] * 120 + [0] * 48)
    assert (fit.pattern, fit.date_only_count, set(fit.weekly)) == ("by weekday", 2400, {240})
    assert "peak hours are unknown" in fit.notes[0]
    assert "08:00" not in repr(fit)


@pytest.mark.parametrize("form", ["aware", "offset text", "utc"])
def test_local_midnights_are_dates(form):
    times = WEEKDAYS.repeat(48).tz_localize("Europe/Paris")
    forms = {"aware": times, "offset text": times.astype(str), "utc": times.tz_convert("UTC")}
    fit = fit_arrivals(build_log(forms[form]), tz="Europe/Paris" if form == "utc" else "UTC")
    assert np.ravel(fit.arrivals.rates) == pytest.approx([2] * 120 + [0] * 48)


def test_date_only_span_excludes_partial_days():
    log = build_log(pd.date_range("2025-01-06", periods=21, tz="UTC").repeat(24))
    fit = fit_arrivals(log, start="2025-01-06 12:00", end="2025-01-20 12:00")
    assert (fit.start.day, fit.end.day, fit.per_week) == (7, 20, pytest.approx(168))


def test_date_only_arrivals_follow_hours_of_timed_ones(rng):
    times = WEEKDAYS.repeat(80).tz_localize("UTC") + pd.to_timedelta(rng.uniform(9, 17, 4000), unit="h")
    fit = fit_arrivals(truncate_to_dates(build_log(times), rng.random(4000) < 0.3, "UTC"))
    assert fit.arrivals.rates[0] == pytest.approx([0] * 9 + [10] * 8 + [0] * 7, rel=0.2)
    assert fit.per_week == pytest.approx(400)


def test_exact_times_stay_exact():
    midnights = WEEKDAYS.repeat(10).tz_localize("UTC")
    assert fit_arrivals(build_log(midnights), exact_times=True).arrivals.rates[0][0] == 10
    batch = fit_arrivals(build_log(midnights + 9 * HOUR))
    assert batch.arrivals.rates[0][9] == 10
    assert "same time of day" in batch.notes[0]


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("activity", ["started", "Done"])
@pytest.mark.parametrize(("minimum_hours", "proportion"), [(0, 1), (30, 1), (0, 0.4)])
def test_delay_with_date_only_side_is_unbiased(make_log, rng, zone, activity, minimum_hours, proportion):
    log = make_log(minimum_hours + rng.gamma(4, 6, 3000), 0.7, days=40)
    log = truncate_to_dates(log, (log.activity == activity) & (rng.random(len(log)) < proportion), zone)
    fit = fit_delay(log, start="started", end="Done", family="gamma")
    assert fit.dist.mean / HOUR == pytest.approx(minimum_hours + 24, abs=1.5)
    assert fit.chance == pytest.approx(0.7, abs=0.03)
    assert "whole days" in fit.notes[0]


def test_observation_until_midnight_excludes_that_day(make_log, rng):
    log = make_log(rng.exponential(24, 20_000), 1, days=5, rounded_to="D")
    fit = fit_delay(log, end="Done", until="2025-03-15T00:00Z", family="exponential")
    assert fit.chance > 0.98
    assert fit.dist.mean / HOUR == pytest.approx(24, rel=0.05)


def test_delays_within_one_date_are_rejected_unless_exact():
    opened = build_log(WEEKDAYS.tz_localize("UTC"))
    log = pd.concat([opened, opened.assign(activity="Done", time=opened.time + 2 * HOUR)])
    with pytest.raises(ValueError, match="exact_times=True"):
        fit_delay(log, end="Done")
    assert fit_delay(log, end="Done", exact_times=True).dist.mean == 2 * HOUR


def test_backtest_notes_date_only_starts():
    _, notes = from_log(build_log(WEEKDAYS.tz_localize("UTC")), [], {}, None, None, None)
    assert "replayed at midnight" in notes[0]


def test_times_an_hour_apart_are_not_dates():
    opened = build_log(WEEKDAYS.tz_localize("UTC") + 9 * HOUR)
    log = pd.concat([opened, opened.assign(activity="Done", time=opened.time + HOUR)])
    assert fit_delay(log, end="Done").dist.mean == HOUR
