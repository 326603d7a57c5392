from datetime import timedelta

import pytest

import wfsim as wf
from tests.experiments.models import Activated, Nap, Signup, Visit, calls, naps, row, serve, signups
from wfsim.experiments.report import Report

HOUR = timedelta(hours=1)
# The slower variant looks quicker if its unfinished cases are left out.
NAPS = {"quick": (Nap, naps(4, 5, 6, 7, follow="10h")), "slow": (Nap, naps(2, 3, 11, 30, follow="10h"))}


@pytest.mark.parametrize(
    "metric",
    [
        lambda r: r.runs.duration.mean(),
        lambda r: r.runs.duration.dt.total_seconds().median() / 3600,
        lambda r: (r.runs.ended - r.runs.started).quantile(0.9),
        lambda r: r.runs[r.runs.status == "completed"].duration.mean(),
        lambda r: r.where(r.runs.status == "completed").runs.duration.mean(),
        lambda r: round(r.runs.duration.mean() / HOUR),
        lambda r: r.runs.duration.sum(),
        lambda r: (r.runs.duration.dropna() < 4.5 * HOUR).mean(),
        lambda r: r.runs.dropna(subset="ended").hours.mean(),
        lambda r: r.steps.duration.mean(),
    ],
)
def test_a_duration_over_finished_cases_gets_no_verdict(metric):
    report = wf.compare(NAPS, metrics={"time": metric, "safe": wf.metrics.restricted_mean()}, replications=2)
    assert list(report.table.verdict[1::2]) == ["undecided", "higher"]
    assert row(report, "time", "slow")[["mean_low", "low", "high", "p"]].isna().all()
    assert "leaves out unfinished cases" in report.notes[0]
    assert "not judged on time" in report.finding
    assert not report.needed


@pytest.mark.parametrize(
    "metric",
    [
        lambda r: (r.runs.duration <= 8 * HOUR).mean(),
        lambda r: (r.runs.duration <= 8 * HOUR).sum(),
        lambda r: r.runs.duration.fillna(r.follow).mean(),
        lambda r: r.runs.duration.isna().mean(),
        wf.metrics.duration_quantile(0.5),
        lambda r: (r.runs.result == "rested").sum(),
        lambda r: round((r.runs.result == "rested").mean(), 1),
        lambda r: r.runs.hours.min(),
        lambda r: r.runs[r.runs.hours < 10].duration.mean(),
    ],
)
def test_a_metric_that_counts_unfinished_cases_is_judged(metric):
    assert wf.compare(NAPS, metrics={"m": metric}, replications=2).table.verdict[1] in ("higher", "lower")


def test_a_mean_wait_without_those_still_waiting_gets_no_verdict():
    batch = calls(1).replace(arrivals=wf.arrivals.fixed(40), duration=None)
    variants = {age: (Visit, batch.replace(follow=age)) for age in ("30m", "1d")}
    report = wf.compare(variants, metrics={"wait": lambda r: r.steps.wait.mean()}, replications=3)
    assert report.withheld == {("wait", "30m"), ("wait", "1d")}
    assert any("differ in follow=" in note for note in report.notes)


def staffing(agents, **options):
    variants = {"enough": (Visit, calls(14, **options)), "other": (Visit, calls(agents, **options))}
    return wf.compare(variants, metrics={"wait": wf.metrics.mean_wait()}, replications=5)


@pytest.mark.parametrize(("agents", "options"), [(8, {}), (9, {"follow": "10m"}), (0, {"follow": "10m"})])
def test_a_queue_that_grows_without_end_gets_no_verdict(agents, options):
    report = staffing(agents, **options)
    assert row(report, "wait", "other").verdict == "undecided"
    assert "under other: the queue for agents keeps growing" in report.notes[0]


@pytest.mark.parametrize(("agents", "options"), [(12, {}), (7, {"patience": wf.dist.exponential("5m")})])
def test_a_queue_that_settles_is_judged(agents, options):
    assert row(staffing(agents, **options), "wait", "other").verdict == "worse"


STREAM = wf.arrivals.fixed(720, every="6m")  # three days of five agents' work


@pytest.mark.parametrize(
    ("arrivals", "options", "agents", "grows"),
    [
        (STREAM, {}, 4, True),
        (STREAM, {"duration": "30d"}, 4, True),
        (STREAM, {"warmup": "1h", "duration": "12h"}, 4, True),
        (wf.arrivals.at([f"{6 * number}m" for number in range(720)]), {}, 4, True),
        (STREAM, {}, 6, False),
        (wf.arrivals.fixed(200), {}, 2, False),
        (wf.arrivals.fixed(200, every="1m"), {}, 2, False),
        (wf.arrivals.at(["0m"] * 200 + ["2d"]), {}, 2, False),
    ],
)
def test_arrivals_that_end_are_judged_unless_they_are_a_batch(arrivals, options, agents, grows):
    def desk(size):
        stub = wf.Stub(takes=wf.dist.exponential("30m"), pool=wf.Pool("agents", size=size))
        return Visit, wf.Scenario(arrivals, tasks={serve: stub}, **options)

    report = wf.compare({"many": desk(9), "few": desk(agents)}, metrics={"w": wf.metrics.mean_wait()}, replications=4)
    assert report.withheld == ({("w", "few")} if grows else set())


@pytest.mark.parametrize(
    ("other", "replications", "verdict"),
    [(Nap.variant(hours=2), 2, "undecided"), (Nap.variant(hours=2), 3, "equivalent"), (Nap, 2, "equivalent")],
)
def test_a_tie_shows_equivalence_only_in_enough_cases(other, replications, verdict):
    metrics = {"rested": wf.metrics.rate("rested").replace(margin=0.01)}
    report = wf.compare({"a": Nap, "b": other}, wf.Scenario(wf.arrivals.fixed(100)), metrics, replications)
    assert row(report, "rested", "b").verdict == verdict
    assert ("does not rule out a difference in rare cases" in report.notes[0]) == (verdict == "undecided")


def test_a_tie_but_for_rounding_is_a_tie():
    metrics = {"share": wf.Metric(lambda r: 0.3 if r.runs.hours[0] == 1 else 0.1 + 0.2, margin=0.01, unit="%")}
    report = wf.compare({"a": Nap, "b": Nap.variant(hours=2)}, wf.Scenario(wf.arrivals.fixed(5)), metrics, 2)
    assert row(report, "share", "b").verdict == "undecided"


def test_a_tie_in_one_replication_decides_nothing():
    report = wf.compare({"a": Nap, "b": Nap.variant(hours=2)}, wf.Scenario(wf.arrivals.fixed(5)), replications=1)
    assert set(report.table.verdict) == {"baseline", "undecided"}


def test_two_shares_differ_by_at_most_the_whole():
    values = {"a": {"share": [0.9, 0.2, 1.0]}, "b": {"share": [0.0, 0.1, 0.1]}}
    assert row(Report(values, {"share": wf.metrics.finished()}), "share", "b").low == -1


def test_a_weekend_backlog_is_not_endless_growth():
    def desk(agents):
        pool = wf.Pool("agents", shifts={"mon-fri 09:00-17:00": agents})
        tasks = {serve: wf.Stub(takes="30m", pool=pool)}
        return wf.Scenario(wf.arrivals.poisson(20), warmup="7d", duration="14d", tasks=tasks)

    variants = {n: (Visit, desk(n)) for n in (2, 4)}
    assert wf.compare(variants, metrics={"wait": wf.metrics.mean_wait()}, replications=4).table.verdict[1] == "better"


def test_a_share_of_finished_cases_gets_no_verdict():
    metrics = {"share": lambda r: r.runs.result.value_counts(normalize=True)["rested"]}
    report = wf.compare(NAPS, metrics=metrics, replications=2)
    assert list(report.table["mean"]) == [1, 1]
    assert report.finding == "Compared with quick, slow is not judged on share (see the notes)."


WEEKDAYS = wf.arrivals.by_hour({"mon-fri": 1})


@pytest.mark.parametrize(
    ("takes", "options", "grows"),
    [
        ("18m", {"duration": "5d"}, True),  # 50 hours a week against 40
        ("18m", {"duration": "5d", "warmup": "7d"}, True),
        ("18m", {"duration": "21d"}, True),
        ("8m", {"duration": "3d", "warmup": "11d"}, False),  # 22 hours, seen from Friday to Sunday
        ("8m", {"duration": "3d", "start": "2025-01-10T00:00Z"}, False),
        ("8m", {"duration": "2d", "start": "2025-01-11T00:00Z", "follow": "1h"}, False),
        ("16m", {"duration": "3d", "arrivals": WEEKDAYS}, False),  # 32 hours
        ("25m", {"duration": "3d", "arrivals": WEEKDAYS}, True),
        ("18m", {"duration": "8h", "start": "2025-01-06T09:00Z"}, False),
    ],
)
def test_a_roster_is_judged_over_a_whole_week(takes, options, grows):
    stub = wf.Stub(takes=takes, pool=wf.Pool("agents", shifts={"mon-fri 09:00-17:00": 1}))
    scenario = wf.Scenario(**{"arrivals": wf.arrivals.poisson(24), "tasks": {serve: stub}} | options)
    report = wf.compare([Visit], scenario, {"wait": wf.metrics.mean_wait()}, replications=4)
    assert ("keeps growing" in report.table.reason[0]) == grows


class Listener(wf.Workflow):
    days: int = 1
    label: str = ""

    async def run(self) -> None:
        await wf.sleep(self.days * 24 * HOUR)

    @wf.on
    def heard(self, event: Activated) -> None: ...


@pytest.mark.parametrize("event", [Activated(), lambda case: Activated()])
def test_repeats_that_stop_with_their_run_ask_for_follow(event):
    scenario = signups(5).replace(events=[wf.Inject(event, every="30h")])
    metrics = {
        "sent": lambda r: len(r.events),
        "heard": lambda r: r.events.delivered.sum(),
        "people": wf.metrics.event_rate(Activated).replace(margin=0.4),
    }

    def compare(scenario, **other):
        return wf.compare({"a": Listener, "b": Listener.variant(**other)}, scenario, metrics, replications=2)

    report = compare(scenario, days=7)
    assert list(report.table.verdict[1::2]) == ["undecided", "higher", "equivalent"]
    assert "verdict for 'sent'" in report.notes[0] and "Give the scenario follow=" in report.notes[0]
    for fair in (compare(scenario.replace(follow="10d"), days=7), compare(scenario, label="as long")):
        assert row(fair, "sent", "b")["diff"] == 0
        assert not fair.withheld
        assert not any("follow=" in note for note in fair.notes)


def test_a_result_that_nobody_had_is_named():
    def compare(metric):
        return wf.compare({"a": Signup, "b": Signup}, signups(20), {"m": metric}, replications=2)

    with pytest.raises(wf.NotFound, match="Did you mean 'activated'"):
        compare(wf.metrics.rate("Activated"))
    report = compare(wf.metrics.rate("activatd"))
    assert report.finding == "Compared with a, b makes no difference to m (zero under both)."
    assert "'lapsed'" in report.notes[0] and report.notes[0].endswith("Did you mean 'activated'?")
    assert "zero in every replication. If that is unexpected" in compare(wf.metrics.failed()).notes[0]
