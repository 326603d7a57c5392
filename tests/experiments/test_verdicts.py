"""Intervals and verdicts claim no more than the replications show."""

import math

import pytest

import wfsim as wf
from tests.experiments.models import Nap, Signup, Visit, calls, naps, row, send_welcome, serve, signups


class Outcome(wf.Workflow):
    success_count: int = 0
    index: int = 0

    async def run(self) -> bool:
        return self.index < self.success_count


class Parent(wf.Workflow):
    async def run(self) -> None:
        await wf.start_child(Visit())


HUNDRED_CASES = wf.Scenario(wf.arrivals.fixed(100), inputs=lambda case: {"index": case.index})


def build_delays(takes, case_count=50, **options):
    return wf.Scenario(wf.arrivals.fixed(case_count), tasks={serve: wf.Stub(takes=takes)}, **options)


@pytest.mark.parametrize("metric", [wf.metrics.rate(True), wf.Metric(lambda r: r.runs.result.mean(), unit="%")])
@pytest.mark.parametrize(("success_count", "expected"), [(0, (0, 0.003682)), (100, (1 - 0.003682, 1))])
def test_proportion_at_its_bound_has_the_exact_binomial_interval(metric, success_count, expected):
    table = wf.compare([Outcome.variant(success_count=success_count)], HUNDRED_CASES, {"m": metric}, 10).table
    assert (table.mean_low[0], table.mean_high[0]) == pytest.approx(expected, abs=1e-6)


def test_proportion_without_a_unit_is_recognized():
    variants = {"never": Outcome, "once": Outcome.variant(success_count=1)}
    table = wf.compare(variants, HUNDRED_CASES, {"m": lambda r: r.runs.result.mean()}, 10).table
    assert (table.mean_low[0], table.mean_high[0]) == pytest.approx((0, 0.003682), abs=1e-6)


def test_amount_that_never_occurred_has_no_interval():
    result = wf.compare([Outcome], HUNDRED_CASES, {"m": wf.metrics.mean("cost")}, 3).table.iloc[0]
    assert math.isnan(result.mean_high)
    assert "zero in every replication" in result.reason


def test_split_interval_at_zero_conversions_is_exact():
    simulation = wf.Simulation()
    split = wf.Split("zero", {"a": Outcome, "b": Outcome.variant(success_count=9)})
    for index in range(80):
        split.start(simulation, f"user:{index}", {"index": index})
    simulation.advance("1d")
    report = split.report(simulation, age="1h", metrics={"m": wf.metrics.rate(True)})
    assert report.table.mean_low[0] == 0
    assert report.table.mean_high[0] >= 1 - 0.025 ** (1 / report.cases["a"]) - 1e-9
    assert report.table.mean_low[1] >= 0


@pytest.mark.parametrize("margin", [None, 1])
def test_tie_is_undecided_if_the_change_never_took_effect(margin):
    def build_arm(probability):
        return Visit, build_delays(
            lambda case: "1000h" if case.draw("rare", wf.dist.uniform(0, 1)) < probability else "1h"
        )

    metrics = {"hours": wf.metrics.restricted_mean().replace(unit="h", margin=margin)}
    result = wf.compare({"a": build_arm(0), "b": build_arm(1e-6)}, metrics=metrics, replications=5).table.iloc[1]
    assert (result["diff"], result.verdict) == (0, "undecided")
    assert math.isnan(result.high)
    assert "rare case" in result.reason


@pytest.mark.parametrize(
    ("other", "verdict"),
    [(Nap, "equivalent"), (Nap.variant(hours=1), "equivalent"), (Nap.variant(hours=2), "undecided")],
)
def test_tie_without_a_margin_is_equivalent_only_for_identical_variants(other, verdict):
    variants = {"a": (Nap, wf.Scenario(wf.arrivals.fixed(5))), "b": (other, wf.Scenario(wf.arrivals.fixed(5)))}
    assert wf.compare(variants, metrics={"m": wf.metrics.finished()}, replications=3).table.verdict[1] == verdict


@wf.task
def pay_claim() -> None: ...


class Repair(wf.Workflow):
    price: float = 20
    claim_probability: float = 0.001
    loss: float = 0

    async def run(self) -> None:
        await serve()
        self.loss = self.price
        if wf.random() < self.claim_probability:
            self.loss += 2000
            await pay_claim()


def test_rare_costly_task_prevents_a_verdict_for_a_small_saving():
    """The cheap part saves 2 and adds an expected 6 in claims."""
    tasks = {serve: wf.Stub(cost=lambda case: case.state.price), pay_claim: wf.Stub(cost=2000)}
    variants = {"good": Repair, "cheap": Repair.variant(price=18, claim_probability=0.004)}
    metrics = {"cost": wf.metrics.cost_per_case(), "loss": wf.metrics.mean("loss")}
    reports = [
        wf.compare(variants, wf.Scenario(wf.arrivals.fixed(20), tasks=tasks), metrics, seed=seed) for seed in range(12)
    ]
    costs = [row(report, "cost", "cheap") for report in reports]
    assert any(result["diff"] == pytest.approx(-2) for result in costs)
    assert all(result.low < 4 < result.high for result in costs)
    for report in reports:
        if row(report, "loss", "good")["mean"] > 20:  # a claim was seen, even if under both variants
            assert row(report, "loss", "cheap").verdict != "lower"
        elif row(report, "loss", "cheap").verdict == "lower":
            assert any("'loss' never varied" in note for note in report.notes)


def test_censored_children_withhold_a_mean_duration():
    variants = {
        "fast": (Parent, build_delays("1d", follow="3d")),
        "slow": (Parent, build_delays(wf.dist.choice(["2h", "30d"]), follow="3d")),
    }
    result = wf.compare(variants, metrics={"m": lambda r: r.children.duration.mean()}, replications=3).table.iloc[1]
    assert result.verdict == "undecided"
    assert "leaves out unfinished cases" in result.reason


@pytest.mark.parametrize(
    "metric", [lambda r: r.jobs.wait.mean(), lambda r: r.pools.mean_wait[0], wf.metrics.mean_wait()]
)
def test_jobs_still_queued_withhold_a_mean_wait(metric):
    scenario = calls(1).replace(arrivals=wf.arrivals.fixed(40), duration=None, follow="30m")
    assert "unfinished" in wf.compare([Visit], scenario, {"m": metric}, replications=3).table.reason[0]


def test_censoring_withholds_a_mean_if_each_replication_has_one_case():
    scenario = build_delays(wf.dist.choice(["2h", "30d"]), case_count=1, follow="3d")
    assert "unfinished" in wf.compare([Visit], scenario, {"m": lambda r: r.runs.duration.mean()}).table.reason[0]


def test_slight_censoring_widens_a_median_and_withholds_a_mean():
    metrics = {"median": lambda r: r.runs.duration.median(), "mean": lambda r: r.runs.duration.mean()}
    variants = {mean: (Visit, build_delays(wf.dist.exponential(mean), follow="5h")) for mean in ("1h", "30m")}
    report = wf.compare(variants, metrics=metrics, replications=20)
    assert list(report.table.verdict[1::2]) == ["lower", "undecided"]
    assert row(report, "median", "1h").mean_low < 3600 * math.log(2) < row(report, "median", "1h").mean_high


def get_overload_reason(scenario, replications=10):
    return wf.compare([Visit], scenario, {"wait": wf.metrics.mean_wait()}, replications).table.reason[0]


@pytest.mark.parametrize(("warmup", "is_withheld"), [(None, True), (0, False)])
def test_overloaded_stream_within_a_day_is_withheld_unless_declared_a_batch(warmup, is_withheld):
    stub = wf.Stub(takes="90s", pool=wf.Pool("agents", size=1))
    scenario = wf.Scenario(wf.arrivals.fixed(200, every="1m"), warmup=warmup, tasks={serve: stub})
    assert ("keeps growing" in get_overload_reason(scenario)) == is_withheld


@pytest.mark.parametrize("warmup", [0, "10h"])
def test_load_of_exactly_one_is_withheld(warmup):
    assert "keeps growing" in get_overload_reason(calls(10, "1h", warmup=warmup))


def test_deterministic_load_of_exactly_one_is_stable():
    stub = wf.Stub(takes="1m", pool=wf.Pool("agents", size=1))
    scenario = wf.Scenario(wf.arrivals.gaps("1m"), duration="2h", tasks={serve: stub})
    assert "keeps growing" not in get_overload_reason(scenario)


@pytest.mark.parametrize(("size", "is_overloaded"), [(2, True), (4, False)])
def test_capacity_includes_overtime(size, is_overloaded):
    """Each member starts one four-hour job in each 15-minute shift, and 14 jobs arrive in a week."""
    pool = wf.Pool("agents", shifts={"mon-fri 09:00-09:15": size})
    scenario = wf.Scenario(
        wf.arrivals.poisson(2), warmup="7d", duration="28d", tasks={serve: wf.Stub(takes="4h", pool=pool)}
    )
    assert ("keeps growing" in get_overload_reason(scenario)) == is_overloaded


def test_unused_pool_withholds_a_staffing_sweep_and_is_named_otherwise():
    scenario = naps(1, 2, tasks={serve: wf.Stub(pool=wf.Pool("agents", size=1, hourly_cost=1))})
    metrics = {"cost": wf.metrics.total_cost()}
    assert "pool 'agents' got no job" in wf.compare([Nap], scenario, metrics, 2).notes[0]
    with pytest.raises(wf.NotFound, match="pool 'agents' got no job"):
        wf.sweep(Nap, scenario, {"agents.size": [1, 2]}, metrics, 2).best("cost")


def test_pool_that_one_variant_does_not_need_is_judged():
    scenario = signups(5, tasks={send_welcome: wf.Stub(takes="1m", pool=wf.Pool("agents", size=1))})
    report = wf.compare({"manual": Signup, "automatic": Nap}, scenario, {"m": wf.metrics.utilisation()}, 5)
    assert report.table.verdict[1] == "lower"


def test_failed_background_run_is_reported():
    class Broken(wf.Workflow):
        async def run(self) -> None:
            raise wf.Failure("out of stock")

    def start_broken(simulation):
        simulation.start(Broken(), id="broken")
        yield simulation.env.timeout(0)

    report = wf.compare([Nap], wf.Scenario(wf.arrivals.fixed(1), processes=[start_broken]), replications=2)
    assert "failed in 2 of 2 simulations, for example 'broken' of Broken: out of stock" in report.notes[0]


def test_best_adds_replications_until_it_can_confirm():
    class Lottery(wf.Workflow):
        probability: float = 0

        async def run(self) -> bool:
            return wf.random() < self.probability

    metrics = {"cost": wf.metrics.mean("probability").replace(better="lower"), "won": wf.metrics.rate(True)}
    sweep = wf.sweep(Lottery, wf.Scenario(wf.arrivals.fixed(10)), {"probability": [0.6, 0.87, 0.99]}, metrics, 5)
    best = sweep.best("cost", at_least={"won": 0.8})
    assert best.parameters == {"probability": 0.87}
    assert "from 5 fresh" not in best.finding


def test_single_replication_claims_no_difference():
    report = wf.compare({"a": Nap, "b": Nap.variant(hours=2)}, wf.Scenario(wf.arrivals.fixed(5)), replications=1)
    assert not any("differ in" in note for note in report.notes)
    assert set(report.table.reason) == {"An interval needs at least two replications."}


def test_single_variant_shows_the_interval_of_its_mean():
    report = wf.compare([Visit], build_delays(wf.dist.exponential("1h")), {"m": wf.metrics.restricted_mean()}, 5)
    interval = " to ".join(report.format("m", report.table[column][0]) for column in ("mean_low", "mean_high"))
    assert interval in report.finding
    assert str(report).count(interval) == report._repr_html_().count(interval) == 2


def test_sweep_notes_separate_options_with_semicolons():
    grid = {"agents.size": [2, 3], "agents.hourly_cost": [1]}
    note = wf.sweep(Visit, calls(1, "30m"), grid, {"wait": wf.metrics.mean_wait()}, 2).notes[0]
    assert "agents.size=2, agents.hourly_cost=1; and agents.size=3, agents.hourly_cost=1" in note
