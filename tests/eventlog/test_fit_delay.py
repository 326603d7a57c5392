import pickle
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from wfsim.eventlog import fit_delay, read, write
from wfsim.sim import dist

pytestmark = pytest.mark.filterwarnings("error")
HOUR = timedelta(hours=1)
MONDAY = pd.Timestamp("2025-01-06T00:00Z")


def by_hand(**cases):
    rows = [(case, name, MONDAY + hours * HOUR) for case, events in cases.items() for name, hours in events]
    return pd.DataFrame(rows, columns=["case", "activity", "time"])


def assert_recovers(fit, **truths):
    """Within twice the 95% interval's reach, or about four standard errors."""
    for name, truth in truths.items():
        estimate, low, high = fit.table.loc[name]
        assert estimate - 2 * (estimate - low) <= truth <= estimate + 2 * (high - estimate), name


@pytest.mark.parametrize(
    ("family", "truth"),
    [
        ("exponential", dist.exponential("4d")),
        ("lognormal", dist.lognormal("4d", "4d")),
        ("gamma", dist.gamma("4d", "2d")),
        ("weibull", dist.weibull(2.5, "4d 12h")),
    ],
)
def test_parameters_come_back_with_a_third_unfinished(make_log, rng, family, truth):
    fit = fit_delay(make_log(truth.ppf(rng.random(20_000)) / 3600, 0.77, rounded_to="min"), end="Done")
    assert fit.unfinished / fit.cases == pytest.approx(1 / 3, abs=0.015)
    assert fit.families.delta_aic[family] < 4
    assert_recovers(fit, chance=0.77, mean=truth.mean, median=timedelta(seconds=truth.ppf(0.5)))
    assert fit.table.high["chance"] - fit.table.low["chance"] < 0.02
    levels = np.array([0.1, 0.5, 0.9])
    assert fit.dist.ppf(levels) == pytest.approx(truth.ppf(levels), rel=0.06)
    assert (fit.identified, fit.notes) == (True, [])


def test_slow_cases_are_not_taken_for_lost_ones(make_log, rng):
    fit = fit_delay(make_log(rng.exponential(255, 20_000), 1), end="Done", family="exponential")
    assert fit.unfinished / fit.cases == pytest.approx(1 / 3, abs=0.015)
    assert fit.chance > 0.97
    assert fit.dist.mean / HOUR == pytest.approx(255, rel=0.06)


def test_the_interval_is_that_of_the_likelihood(make_log, rng):
    hours = rng.exponential(0.01, 400)
    fit = fit_delay(make_log(hours, 1), end="Done", family="exponential")
    estimate, *ends = (span / HOUR for span in fit.table.loc["mean"])
    assert estimate == pytest.approx(hours.mean(), rel=0.005)
    for end in ends:
        drop = stats.expon.logpdf(hours, scale=hours.mean()).sum() - stats.expon.logpdf(hours, scale=end).sum()
        assert 2 * drop == pytest.approx(3.84, abs=0.2)
    assert fit.table.loc["chance"].tolist() == pytest.approx([1, np.exp(-1.92 / 400), 1], abs=1e-4)


def test_a_short_log_admits_what_it_cannot_tell(make_log, rng):
    fit = fit_delay(make_log(rng.exponential(1000, 2000), 0.6, days=7), end="Done")
    assert not fit.identified
    assert fit.table.low["chance"] < 0.3 < 0.9 < fit.table.high["chance"]
    assert "cannot tell a case that never finishes from a slow one" in repr(fit)


@pytest.mark.parametrize(("unit", "hours"), [("min", 1 / 60), ("h", 1), ("D", 24)])
def test_delays_as_short_as_the_rounding(make_log, rng, unit, hours):
    log = make_log(rng.exponential(hours, 10_000), 0.7, rounded_to=unit)
    if unit == "D":  # dates in a zone whose clocks change during the log
        log["time"] = log.time.dt.tz_localize(None).dt.tz_localize("Europe/Paris")
    fit = fit_delay(log, end="Done", family="exponential")
    assert fit.curve.share.iloc[0] == pytest.approx(0.7 / np.e, abs=0.02)
    assert fit.dist.mean / HOUR == pytest.approx(hours, rel=0.05)
    assert fit.notes == []


@pytest.mark.parametrize("unit", ["us", "min"])
def test_some_cases_finish_at_once(make_log, rng, unit):
    hours = rng.gamma(3, 10, 5000) * (rng.random(5000) > 0.2)
    fit = fit_delay(make_log(hours, 0.7, rounded_to=unit), end="Done", family="gamma")
    assert_recovers(fit, chance=0.7, instant=0.2, mean=30 * HOUR)
    copy = pickle.loads(pickle.dumps(fit.dist))
    assert copy.value(copy.ppf(0.1)) == timedelta(0)
    assert copy.cdf(copy.ppf(0.6)) == pytest.approx(0.6)
    assert copy.mean / HOUR == pytest.approx(24, rel=0.05)


@pytest.mark.parametrize("hours", [0, 72])
def test_equal_delays_are_a_constant(make_log, hours):
    fit = fit_delay(make_log(np.full(2000, hours), 0.7, rounded_to="s"), end="Done")
    assert (fit.family, fit.dist.mean, fit.notes) == ("constant", hours * HOUR, [])
    assert_recovers(fit, chance=0.7)


def test_steps_are_pointed_out_and_can_be_taken_as_seen(make_log, rng):
    log = make_log(rng.choice([1, 100], 5000), 0.8, rounded_to="s")
    assert 'family="empirical"' in fit_delay(log, end="Done").notes[-1]
    fit = fit_delay(log, end="Done", family="empirical")
    assert fit.dist.cdf(np.array([0, 1, 99, 100]) * 3600.0) == pytest.approx([0, 0.5, 0.5, 1], abs=0.03)
    assert_recovers(fit, chance=0.8)


def test_a_tail_too_long_to_state_as_a_duration(make_log, rng):
    fit = fit_delay(make_log(rng.lognormal(3, 5, 3000), 1), end="Done", family="lognormal")
    assert np.log(fit.dist.ppf(0.25) / 3600) == pytest.approx(3 - 0.674 * 5, abs=0.6)
    assert "unbounded" in repr(fit)


def test_the_curve_is_kaplan_meier(make_log, rng):
    log = make_log(rng.exponential(100, 300), 0.7, rounded_to="h")
    times = log.pivot(index="case", columns="activity", values="time")
    hours = (times.Done.fillna(log.time.max()) - times.started) / HOUR
    expected = stats.ecdf(stats.CensoredData.right_censored(hours, times.Done.isna())).cdf
    curve = fit_delay(log, end="Done", family="empirical").curve
    band = expected.confidence_interval(method="log-log")
    for column, reference in {"share": expected, "low": band.low, "high": band.high}.items():
        assert curve[column].to_numpy() == pytest.approx(reference.evaluate(curve.index / HOUR))


class Paid:
    pass


@pytest.mark.parametrize(
    ("options", "cases", "delays"),
    [
        ({"end": "Paid"}, 3, [0, 7]),
        ({"start": "Sent", "end": Paid}, 2, [4, 6]),
        ({"start": "Sent", "end": ["Paid", "Lost"]}, 2, [1, 6]),
        ({"start": "Sent", "end": "Sent"}, 2, [2]),
        ({"start": "Sent", "end": "Paid", "until": "2025-01-06T06:00Z"}, 2, [4]),
        ({"end": "Paid", "until": "2025-01-06T08:00Z"}, 2, [0, 7]),
    ],
)
def test_which_events_count(options, cases, delays):
    log = by_hand(
        a=[("Paid", 7), ("Sent", 3), ("Sent", 1), ("New", 0), ("Paid", 9)],
        b=[("Paid", 0), ("Sent", 2), ("Lost", 3), ("Paid", 6)],
        c=[("New", 10)],
    )
    fit = fit_delay(log, **options)
    assert (fit.cases, list(fit.curve.index / HOUR)) == (cases, delays)
    assert "Fewer than 30" in repr(fit)


def test_each_case_is_censored_where_its_watch_ended(make_log, rng, tmp_path):
    log = make_log(rng.exponential(48, 10_000), 0.7)
    until = (log.groupby("case").time.min() + 96 * HOUR).clip(upper=log.time.max())
    log = log[log.time <= log.case.map(until)].copy()
    log.attrs["observed_until"] = until
    results = SimpleNamespace(event_log=lambda: log)
    fit = fit_delay(SimpleNamespace(results=lambda: results), end="Done", family="exponential")
    assert_recovers(fit, chance=0.7, mean=48 * HOUR)
    assert fit.longest == 96 * HOUR

    for name in ("log.csv", "log.parquet", "log.xes"):
        write(results, tmp_path / name)
        assert fit_delay(read(tmp_path / name), end="Done", family="exponential").chance == fit.chance
    assert fit_delay(read(log), end="Done", until="2030-01-01T00:00Z", family="exponential").chance == fit.chance
    assert list(log.columns) == ["case", "activity", "time"]


def test_one_end_of_observation_for_all():
    log = by_hand(a=[("New", 0), ("Paid", 5)], b=[("New", 3)])
    assert fit_delay(log, end="Paid").chance == 1
    log.attrs["observed_until"] = MONDAY + 100 * HOUR
    assert fit_delay(log, end="Paid").chance == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end": "paid"}, "no activity 'paid'. Did you mean 'Paid'. Activities found: 'New', 'Paid'"),
        ({"end": "Paid", "start": "Sent"}, "no activity 'Sent'"),
        ({"end": []}, "names no activity"),
        ({"end": 3}, "name of an activity"),
        ({"end": "New", "start": "Paid"}, "an end only before 'Paid'.*early_end="),
        ({"end": "New", "start": "Paid", "early_end": "unfinished"}, "None of the 1 cases"),
        ({"end": "Paid", "until": "2025-01-07"}, "no time zone"),
        ({"end": "Paid", "family": "normal"}, "'empirical', or any of 'exponential'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_delay(by_hand(a=[("New", 0), ("Paid", 5)], b=[("New", 3)]), **options)


@pytest.mark.parametrize("start", ["started", None])
def test_ends_that_are_only_dates(make_log, rng, start):
    log = make_log(rng.exponential(48, 3000), 0.7)
    log["time"] = log.time.where(log.activity == "started", log.time.dt.floor("D"))
    fit = fit_delay(log, start=start, end="Done", family="exponential")
    assert fit.unfinished == 3000 - (log.activity == "Done").sum()
    days = log.assign(time=log.time.dt.floor("D"))
    assert fit.chance == fit_delay(days, start=start, end="Done", family="exponential").chance
    assert fit.table.estimate["mean"] / HOUR == pytest.approx(48, rel=0.08)
    assert "whole days" in fit.notes[0]


def test_an_end_before_its_start_needs_a_choice():
    log = by_hand(a=[("New", 0), ("Paid", 5)], b=[("Paid", 2), ("New", 3)], c=[("Paid", 4)])
    with pytest.raises(ValueError, match="such as 'b'"):
        fit_delay(log, start="New", end="Paid")
    fits = [fit_delay(log, start="New", end="Paid", early_end=each) for each in ("instant", "unfinished")]
    assert [(fit.cases, fit.unfinished, fit.left_out) for fit in fits] == [(2, 0, 1), (2, 1, 1)]
    assert "1 cases with no start" in repr(fits[0])
    assert "2 cases begin with the end itself" in fit_delay(log, end="Paid").notes[0]


def test_a_stray_late_row_does_not_lengthen_the_watch(make_log, rng):
    log = make_log(rng.exponential(48, 1000), 0.7)
    last, options = log.time.max(), {"end": "Done", "family": "exponential"}
    stray = pd.concat([log, log[:1].assign(activity="Due", time=last + 200 * HOUR)])
    with pytest.raises(ValueError, match=f'until="{last:%Y-%m-%dT%H:%M}'):
        fit_delay(stray, **options)
    fit = fit_delay(stray, until=last, **options)
    assert (fit.chance, fit.until) == (fit_delay(log, **options).chance, last)
    assert f"until {last:%Y-%m-%d %H:%M} UTC" in repr(fit)
    assert "after the log's last event" in fit_delay(log, until=last + 2000 * HOUR, **options).notes[0]
