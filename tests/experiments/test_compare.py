from datetime import timedelta
from enum import Enum

import pandas as pd
import pytest

import wfsim as wf
from tests.experiments.models import REMINDERS, Nap, Signup, Visit, calls, naps, row, send_welcome, signups

METRICS = {
    "activated": wf.Metric(lambda r: (r.runs.result == "activated").mean(), better="higher", margin=0.01),
    "reminders": lambda r: r.runs.reminded.mean(),
}


@pytest.fixture(scope="module")
def report():
    return wf.compare(REMINDERS, signups(1000), METRICS, replications=12, seed=1)


@pytest.mark.parametrize(
    ("metric", "variant", "known"),
    [
        ("activated", "24h", 0.479732),
        ("activated", "72h", 0.479702),
        ("reminders", "24h", 0.842612),
        ("reminders", "72h", 0.689252),
    ],
)
def test_the_reminder_model_gives_its_known_answers(report, metric, variant, known):
    values = report.replications.query("metric == @metric and variant == @variant")["value"]
    assert row(report, metric, variant)["mean"] == pytest.approx(values.mean())
    assert abs(values.mean() - known) < 3.5 * values.sem()


def test_the_report_finds_the_same_conversion_with_fewer_reminders(report):
    assert " ".join(report.table.columns) == "metric variant mean mean_low mean_high diff low high p verdict reason"
    assert list(report.table.verdict) == ["baseline", "equivalent", "baseline", "lower"]
    assert report.finding.startswith("Compared with 24h, 72h is lower on reminders (0.6")
    assert report.finding.endswith("and equivalent on activated.")
    assert "sampling noise under the scenario's assumptions" in str(report)


def test_one_person_can_be_followed_under_both_variants(report):
    early, late = (report.results(variant, 3).runs for variant in report.variants)
    stored = report.replications.query("replication == 3 and metric == 'reminders'")["value"]
    assert list(stored) == [early.reminded.mean(), late.reminded.mean()]
    case = early.id[early.reminded & ~late.reminded].iloc[0]
    assert ["send_reminder" in set(report.history(case, each, 3)["name"]) for each in REMINDERS] == [True, False]
    with pytest.raises(wf.NotFound, match="Did you mean '24h'"):
        report.results("24")
    with pytest.raises(wf.BadValue, match="from 0 to 11"):
        report.results("24h", 12)


def test_a_variant_differs_from_itself_by_exactly_zero():
    report = wf.compare({"a": Visit, "b": Visit}, calls(12, "1h"), replications=3)
    table = report.table.query("variant == 'b'")
    assert (table[["diff", "low", "high"]] == 0).all(axis=None)
    assert set(table.verdict) == {"equivalent"}
    assert "makes no difference" in report.finding


def test_an_extra_draw_and_task_change_nobody():
    class Busier(Signup):
        async def run(self) -> str:
            wf.random()
            await send_welcome()
            return await super().run()

    report = wf.compare({"plain": Signup, "busier": Busier}, signups(), METRICS, replications=3)
    values = report.replications.set_index(["metric", "replication"]).groupby("variant")["value"]
    assert values.get_group("plain").equals(values.get_group("busier"))


def test_inputs_that_clash_with_a_variant_are_refused():
    with pytest.raises(wf.BadValue, match="inputs= and the variant set remind_after"):
        wf.compare(REMINDERS, signups(inputs={"remind_after": "2d"}))


def test_a_discount_with_no_effect_shows_none():
    class Bought(wf.Event):
        pass

    class Offer(wf.Workflow):
        window: wf.Duration = timedelta(days=1)

        async def run(self) -> bool:
            return bool(await wf.wait_for(Bought, timeout=self.window))

    buying = wf.Inject(Bought(), after=wf.dist.exponential("3d"), chance=0.5)
    scenario = wf.Scenario(wf.arrivals.fixed(100), follow="14d", events=[buying])
    metrics = {
        "events": wf.Metric(lambda r: len(r.events), margin=1),
        "bought": wf.metrics.event_rate(Bought).replace(margin=0.01),
        "seen": wf.metrics.rate(True),
    }
    report = wf.compare({"1d": Offer, "7d": Offer.variant(window="7d")}, scenario, metrics, replications=5)
    assert list(report.table.query("variant == '7d'").verdict) == ["equivalent", "equivalent", "higher"]
    assert any("differ in their share of undelivered events" in note for note in report.notes)


def test_default_metrics_cover_outcomes_state_time_and_pools():
    names = list(wf.compare(REMINDERS, signups(follow="8d"), replications=2).metrics)
    assert names[:3] == ["result: activated", "result: lapsed", "reminded"]
    assert names[3:] == ["finished", "mean duration up to 8d", "tasks per case"]
    staffing = wf.compare({n: (Visit, calls(n, "2h")) for n in (12, 16)}, replications=6)
    assert row(staffing, "cost per case", "16").verdict == "worse"
    assert row(staffing, "agents: utilisation", "16").verdict == "lower"


def test_an_outcome_that_one_variant_never_has_counts_as_zero():
    report = wf.compare([Nap, Nap.variant(hours=20)], wf.Scenario(wf.arrivals.fixed(3), follow="10h"), replications=2)
    assert report.variants == ["Nap", "hours=20.0"]
    assert list(report.table.query("metric == 'result: rested'")["mean"]) == [1, 0]
    assert "hours" not in report.metrics
    assert any("differ in their share of unfinished runs" in note for note in report.notes)


def test_default_metrics_name_enum_results_and_fields_whose_name_is_taken():
    outcome = Enum("Outcome", "WON LOST")

    class Bid(wf.Workflow):
        cost: float = 0

        async def run(self) -> outcome:
            self.cost = wf.random()
            return outcome.WON if self.cost > 0.5 else outcome.LOST

    report = wf.compare([Bid], wf.Scenario(wf.arrivals.fixed(20)), replications=2)
    assert list(report.metrics)[:3] == ["result: LOST", "result: WON", "state.cost"]
    assert report.table["mean"][:2].sum() == pytest.approx(1)


def test_durations_are_numbers_of_their_unit():
    metrics = {
        "plain": lambda r: r.runs.duration.mean(),
        "hours": wf.Metric(lambda r: r.runs.duration.to_numpy().mean(), unit="h", margin="31m"),
    }
    report = wf.compare({"a": (Nap, naps(1, 2)), "b": (Nap, naps(1, 3))}, metrics=metrics, replications=2)
    assert list(report.table["mean"]) == [5400, 7200, 1.5, 2]
    assert list(report.table.verdict[1::2]) == ["higher", "equivalent"]
    assert report.format("plain", 5400) == report.format("hours", 1.5) == "1h 30m"


def test_one_replication_gives_no_verdict():
    report = wf.compare(REMINDERS, signups(), METRICS, replications=1)
    assert row(report, "reminders", "72h").verdict == "undecided"
    assert pd.isna(row(report, "reminders", "72h").p)
    assert "at least two replications" in str(report)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variants": {}}, "variants by label"),
        ({"variants": {"a": Signup()}}, "Give a workflow's class"),
        ({"variants": [Signup, Signup]}, "Two variants are labelled 'Signup'"),
        ({"scenario": None}, "needs a wf.Scenario"),
        ({"metrics": [len]}, "maps names to metrics"),
        ({"metrics": {"x": "cost"}}, "A metric is a function"),
        ({"metrics": {"x": wf.metrics.total_cost}}, r"Call it: wf.metrics.total_cost\("),
        ({"metrics": {"x": lambda r: float("nan")}}, "'x' gave NaN"),
        ({"metrics": {"x": lambda r: r.runs.duration[:0].mean()}}, "'x' gave NaN"),
        ({"metrics": {"x": lambda r: float("inf")}}, "'x' gave inf"),
        ({"metrics": {"x": lambda r: r.runs.cost}}, "gave a Series"),
        ({"metrics": {"x": wf.Metric(lambda r: timedelta(1), unit="$")}}, "gives a duration"),
        ({"scenario": signups(0)}, "No case arrived"),
        ({"replications": 0}, "whole number from 1"),
        ({"replications": 10**9}, "over the limit"),
        ({"confidence": 95}, "such as 0.95"),
        ({"jobs": 0}, "from 1 to 256"),
        ({"executor": "dask"}, "concurrent.futures executor"),
    ],
)
def test_bad_input_says_what_to_change(changes, message):
    with pytest.raises(wf.BadValue, match=message):
        wf.compare(**{"variants": REMINDERS, "scenario": signups(5)} | changes)


def test_a_workflow_that_never_ends_asks_for_follow():
    class Forever(wf.Workflow):
        async def run(self) -> None:
            while True:
                await wf.sleep("30d")

    with pytest.raises(wf.Stuck, match="follow="):
        wf.compare({"a": Forever, "b": Forever}, wf.Scenario(wf.arrivals.fixed(1)))
