import math

import pytest

import wfsim as wf
from tests.experiments.models import Signup, Visit, calls, row, serve

METRICS = {"level": wf.metrics.service_level("1h"), "cost": wf.metrics.total_cost()}
STEADY_STATE_LEVEL = 0.699  # Erlang C for 22 servers at an offered load of 19


def build_slow_queue(size=22, **options):
    stub = wf.Stub(takes=wf.dist.exponential("10h"), pool=wf.Pool("agents", size=size, hourly_cost=1))
    return wf.Scenario(wf.arrivals.poisson(1.9, per="1h"), duration="2d", tasks={serve: stub}, **options)


def test_material_initialization_bias_is_withheld():
    report = wf.compare({"22": (Visit, build_slow_queue()), "25": (Visit, build_slow_queue(25))}, metrics=METRICS)
    assert math.isnan(row(report, "level", "22").mean_low)
    assert row(report, "level", "25").verdict == "undecided"
    assert 'warmup="auto"' in row(report, "level", "25").reason
    assert tuple(row(report, "cost", "25")[["verdict", "reason"]]) == ("worse", "")


def test_explicit_zero_warmup_reports_the_empty_start():
    result = wf.compare([Visit], build_slow_queue(warmup=0), METRICS).table.iloc[0]
    assert STEADY_STATE_LEVEL < result.mean_low < result["mean"] < result.mean_high


def test_small_initialization_bias_widens_the_interval():
    metrics = {"utilisation": wf.metrics.utilisation()}
    unstated, empty = (
        wf.compare([Visit], calls(20, "1h", warmup=warmup), metrics).table.iloc[0] for warmup in (None, 0)
    )
    assert unstated["mean"] == empty["mean"]
    assert empty.mean_high < 0.5 < unstated.mean_high


def test_auto_warmup_reaches_the_steady_state():
    report = wf.compare([Visit], build_slow_queue(warmup="auto"), METRICS)
    result = report.table.iloc[0]
    assert result.mean_low < STEADY_STATE_LEVEL < result.mean_high < 0.9
    assert report.notes[0].startswith('warmup="auto" chose a warm-up of')
    assert wf.simulate(Visit, build_slow_queue(warmup="auto"), variant="Visit").runs.equals(
        report.results("Visit").runs
    )


def test_auto_warmup_is_shared_by_variants_and_withholds_an_overloaded_one():
    variants = {size: (Visit, calls(size, "1h", warmup="auto")) for size in (13, 20, 6)}
    report = wf.compare(variants, metrics={"wait": wf.metrics.mean_wait()}, replications=8)
    assert list(report.table.verdict) == ["baseline", "better", "undecided"]
    assert report.results("13").runs.started.equals(report.results("20").runs.started)
    with pytest.raises(wf.BadValue, match="no steady state"):
        wf.simulate(*variants[6])


def test_auto_warmup_is_zero_for_independent_cases():
    results = wf.simulate(Signup, wf.Scenario(wf.arrivals.poisson(10), duration="1d", warmup="auto"))
    assert results.runs.id[0] == "case:0"


def test_auto_warmup_keeps_the_weekday():
    stub = wf.Stub(takes="30m", pool=wf.Pool("agents", shifts={"mon-fri 09:00-17:00": 3}))
    scenario = wf.Scenario(wf.arrivals.poisson(20), duration="1d", warmup="auto", tasks={serve: stub})
    start = wf.simulate(Visit, scenario).start
    assert start.strftime("%A %H:%M") == "Monday 00:00"
    assert start.isoformat() > "2025-01-12"


def test_auto_warmup_is_an_assumption_and_needs_endless_arrivals():
    scenario = wf.with_assumptions(build_slow_queue(), {"warmup": "auto"})
    assert wf.assumptions(scenario)["warmup"] == "auto"
    assert "auto" in scenario._repr_html_()
    with pytest.raises(wf.BadValue, match="needs arrivals that never stop"):
        wf.Scenario(wf.arrivals.fixed(5), warmup="auto")


def test_failed_pilot_withholds_with_its_error():
    def get_duration(case):
        if case.now.day > 6:
            raise LookupError("no data for that day")
        return "1m"

    stub = wf.Stub(takes=get_duration, pool=wf.Pool("agents", shifts={"mon-sun 00:00-23:00": 1}))
    scenario = wf.Scenario(wf.arrivals.poisson(5, per="1h"), duration="5h", tasks={serve: stub})
    reason = wf.compare([Visit], scenario, METRICS, replications=3).table.reason[0]
    assert "LookupError: no data for that day" in reason
    assert "warmup=0" in reason
