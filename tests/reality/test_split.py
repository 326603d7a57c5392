import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import wfsim as wf
from tests.reality.models import HOUR, Invite, Replied, Till, nudge
from wfsim.experiments.split_cases import CaseReport

VARIANTS = {"72h": Invite, "24h": Invite.variant(nudge_after="24h")}
SPLIT = wf.Split("timing", VARIANTS)
METRICS = {"replied": wf.metrics.rate("replied"), "nudged": wf.metrics.mean("nudged").replace(unit="%")}
PEOPLE = [wf.Inject(Replied(), after=wf.dist.exponential("48h"), chance=0.6)]


def live(count, ids=None, **options):
    world = wf.Simulation(**{"events": PEOPLE} | options)
    for id in ids or (f"user:{n}" for n in range(count)):
        SPLIT.start(world, id)
    world.advance("8d")
    return world


def test_assignment_is_stable_light_and_in_proportion():
    ids = [f"user:{n}" for n in range(4000)]
    even = [SPLIT.assign(id) for id in ids]
    code = (
        "import sys, wfsim as wf; from wfsim.examples.reminder import Reminder as W\n"
        "print(*(wf.Split('timing', {'24h': W, '72h': W}).assign(f'user:{n}') for n in range(40)))\n"
        "assert 'numpy' not in sys.modules"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == even[:40]
    small, other = wf.Split("timing", VARIANTS, {"72h": 9, "24h": 1}), wf.Split("other", VARIANTS)
    few = [small.assign(id) == "24h" for id in ids]
    assert stats.binomtest(sum(few), len(ids), 0.1).pvalue > 0.001
    assert set(np.array(even)[few]) == {"24h"}  # raising a weight moves nobody out
    assert stats.chi2_contingency(pd.crosstab(np.array(even), np.array([*map(other.assign, ids)]))).pvalue > 0.001


def test_cases_are_read_at_one_age_on_every_host(host):
    for n in range(12):
        SPLIT.start(host, f"user:{n}", {"size": n}, tags="new").send(Replied(), after="100h")
        host.advance("10h")
    report = SPLIT.report(host, "48h", METRICS)
    assert sum(report.cases.values()) == 8
    assert list(report.table["mean"]) == [0, 0, 0, 1]
    assert [SPLIT.assign(id) for id in report.results("24h").runs.id] == ["24h"] * report.cases["24h"]
    assert host.get("user:0").tags == ["new", "split:timing"]


def test_runs_from_other_times_and_repeats_are_left_out():
    world = wf.Simulation()
    world.start(Invite(), "before")
    SPLIT.start(world, "before", event=Replied())
    wf.Split("timing", VARIANTS, {"72h": 9, "24h": 1}).start(world, "ramp")
    for _ in range(2):
        for n in range(10):
            SPLIT.start(world, f"user:{n}")
        world.advance("8d")
    report = SPLIT.report(world, "7d")
    assert sum(report.cases.values()) == 10
    assert "2 runs are left out" in repr(report)
    assert "10 runs are left out" in repr(report)


def test_a_sample_ratio_mismatch_withholds_every_verdict():
    ids = [f"user:{n}" for n in range(300) if n % 2 or SPLIT.assign(f"user:{n}") == "72h"]
    report = SPLIT.report(live(0, ids), "7d", METRICS)
    assert report.mismatch
    assert report.ratio_p == pytest.approx(stats.binomtest(report.cases["24h"], len(ids)).pvalue)
    assert set(report.table.verdict) == {"baseline", "undecided"}


def test_the_prediction_stands_beside_the_outcome():
    scenario = wf.Scenario(wf.arrivals.fixed(200), follow="7d", events=PEOPLE)
    predicted = wf.compare(VARIANTS, scenario, METRICS, replications=4)
    agreeing = SPLIT.report(live(600), "7d", predicted=predicted)
    assert list(agreeing.table.predicted) == list(predicted.table["mean"])
    assert list(agreeing.table.as_predicted) == [None, True, None, True]
    assert list(agreeing.table.verdict) == ["baseline", "undecided", "baseline", "higher"]
    assert agreeing.needed["replied", "24h"] > agreeing.cases["24h"]
    assert "predicted" in agreeing._repr_html_()
    assert len(agreeing.plot().get_yticks()) == 2
    pyplot.close("all")

    keen = [wf.Inject(Replied(), on=nudge, when=lambda case: case.age < 30 * HOUR)]
    assert "not as predicted for replied" in SPLIT.report(live(100, events=keen), "7d", predicted=predicted).notes[1]
    with pytest.raises(wf.BadValue, match='follow="6d"'):
        SPLIT.report(live(10), "6d", predicted=predicted)


def test_totals_and_means_of_finished_cases_get_no_verdict():
    metrics = {"total": lambda r: r.runs.nudged.sum(), "took": lambda r: r.runs.duration.mean()}
    report = SPLIT.report(live(300), "4d", metrics)
    assert report.table.low[[1, 3]].isna().all()
    assert "is a total" in repr(report)
    assert "leaves out unfinished" in repr(report)


class Sample:
    """Stands in for results, so that thousands of experiments take a moment."""

    def __init__(self, values):
        self.runs = self.values = values

    def where(self, mask):
        return type(self)(self.values[mask])


@pytest.mark.parametrize(
    ("draw", "statistic", "sizes"),
    [
        (lambda rng, n: rng.random(n) < 0.4, np.mean, (300, 300)),
        (lambda rng, n: rng.random(n) < 0.03, np.mean, (900, 60)),
        (lambda rng, n: rng.lognormal(size=n), np.mean, (900, 100)),
        (lambda rng, n: rng.exponential(size=n), lambda x: np.sort(x)[len(x) // 2], (500, 500)),
        (lambda rng, n: rng.normal(9, size=n) * (rng.random(n) < 0.1), lambda x: x.sum() / (x > 0).sum(), (400, 400)),
    ],
    ids=["rate", "rare and uneven", "skewed", "median", "mean over buyers"],
)
def test_intervals_cover_the_truth(monkeypatch, draw, statistic, sizes, trials=200):
    monkeypatch.setattr("wfsim.experiments.guards.compute_censoring_shift", lambda *_: (0.0, 0.0))
    rng, metrics = np.random.default_rng(1), {"value": wf.Metric(lambda sample: statistic(sample.values))}
    samples = ({label: Sample(draw(rng, n)) for label, n in zip("ab", sizes, strict=True)} for _ in range(trials))
    rows = [CaseReport(each, [], metrics, 0.95, paired=False, basis="").table.iloc[1] for each in samples]
    assert np.mean([row["low"] <= 0 <= row["high"] for row in rows]) > 0.95 - 3 * (0.05 * 0.95 / trials) ** 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wf.Split("x", {"a": Invite}), "two or more"),
        (lambda: wf.Split("x", {"a": Invite, "b": Invite()}), "workflow's class"),
        (lambda: wf.Split("x", VARIANTS, [1, 2]), "for each label"),
        (lambda: wf.Split("x", VARIANTS, {"72h": 1, "24h": 0}), "above 0"),
        (lambda: SPLIT.assign(7), "must be text"),
        (lambda: SPLIT.start(wf.Simulation(), "a", {"nudge_after": "1h"}), "no difference"),
        (lambda: SPLIT.report(live(9), "9d"), "Read it later"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(wf.Error, match=message):
        call()


@pytest.mark.parametrize(
    "other", [Invite.variant(nudge_after="5d"), Invite.variant(nudge_after="24h", open_for="2d"), Invite, Till]
)
def test_a_prediction_for_other_settings_is_refused(other):
    scenario = wf.Scenario(wf.arrivals.fixed(3), follow="7d")
    predicted = wf.compare({"72h": Invite, "24h": other}, scenario, {"done": wf.metrics.finished()}, replications=2)
    with pytest.raises(wf.BadValue, match="for other variants"):
        SPLIT.report(live(10), "7d", predicted=predicted)


def test_mistakes_in_reading_are_named():
    world = live(20)
    with pytest.raises(wf.NotFound, match="split named 'Timing'"):
        wf.Split("Timing", VARIANTS).report(world, "7d")
    with pytest.raises(wf.NotFound, match=r"All 20 runs.*other weights"):
        wf.Split("timing", VARIANTS, {"72h": 3, "24h": 1}).report(world, "7d")
    with pytest.raises(wf.BadValue, match='Give the report age="7d"'):
        SPLIT.report(world, "2d", {"replied": wf.metrics.rate("replied", by="7d")})


def test_a_mean_of_zero_is_exactly_zero():
    assert SPLIT.report(live(200), "2d", {"nudged": wf.metrics.mean("nudged")}).table["mean"][0] == 0
