"""Estimates are population values, however few cases a replication has."""

import math
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import wfsim as wf
from tests.experiments.models import Visit, calls, row, serve
from wfsim.results.merge import merge_results

HOUR = timedelta(hours=1)
REPLICATION_COUNT = 20


@wf.task
def get_price() -> float: ...


class Purchase(wf.Workflow):
    flat_fee: float = 10
    amount: float = 0
    fee: float = 0

    async def run(self) -> bool:
        self.amount = await get_price()
        self.fee = self.flat_fee
        return self.amount > 60


def build_purchases(mean_count):
    stub = wf.Stub(takes=wf.dist.exponential("1h"), returns=wf.dist.lognormal(50, 100), cost=1)
    return wf.Scenario(wf.arrivals.poisson(mean_count), duration="1d", tasks={get_price: stub})


def simulate_all(workflow, scenario):
    return [wf.simulate(workflow, scenario, replication=index) for index in range(REPLICATION_COUNT)]


def estimate(metric, scenario, workflow=Purchase, **options):
    report = wf.compare([workflow], scenario, {"metric": metric}, replications=REPLICATION_COUNT, **options)
    return report.table.iloc[0]


def compute_fee_ratio(runs):
    return runs.fee.sum() / runs.amount.sum()


POPULATION_METRICS = {
    "ratio": (wf.metrics.ratio("fee", "amount"), compute_fee_ratio),
    "ratio of functions": (
        wf.metrics.ratio(wf.metrics.total_cost(), lambda r: r.runs.amount.sum()),
        lambda runs: len(runs) / runs.amount.sum(),
    ),
    "mean": (wf.metrics.mean("amount"), lambda runs: runs.amount.mean()),
    "rate": (wf.metrics.rate(True), lambda runs: runs.result.mean()),
    "duration": (wf.metrics.restricted_mean(), lambda runs: runs.duration.mean().total_seconds()),
    "quantile": (
        wf.metrics.duration_quantile(0.6),
        lambda runs: np.quantile(runs.duration.dt.total_seconds(), 0.6, method="inverted_cdf"),
    ),
    "user ratio": (lambda r: compute_fee_ratio(r.runs), compute_fee_ratio),
    "user division": (
        lambda r: float(r.runs.fee.sum()) / int(r.runs.result.sum()),
        lambda runs: runs.fee.sum() / runs.result.sum(),
    ),
    "user fixed cost": (
        lambda r: (r.runs.fee.sum() + 5) / r.runs.result.sum(),
        lambda runs: (runs.fee.sum() + 5 * REPLICATION_COUNT) / runs.result.sum(),
    ),
    "user return on cost": (
        lambda r: (r.runs.amount.sum() - 300) / (r.runs.fee.sum() + 300),
        lambda runs: (runs.amount.sum() - 300 * REPLICATION_COUNT) / (runs.fee.sum() + 300 * REPLICATION_COUNT),
    ),
    "user deviation": (lambda r: r.runs.amount.std(), lambda runs: runs.amount.std()),
    "user quantile": (lambda r: r.runs.amount.quantile(0.9), lambda runs: runs.amount.quantile(0.9)),
    "user median": (lambda r: r.runs.amount.median(), lambda runs: runs.amount.median()),
    "user selection": (
        lambda r: wf.metrics.mean("amount")(r.where(r.runs.result)),
        lambda runs: runs.amount[runs.result].mean(),
    ),
    "user grouping": (
        lambda r: r.steps.groupby("case").duration.sum().mean(),
        lambda runs: runs.duration.mean().total_seconds(),
    ),
}


@pytest.mark.parametrize("mean_count", [2, 8])
@pytest.mark.parametrize("name", POPULATION_METRICS)
def test_estimate_equals_the_value_for_all_cases_together(name, mean_count):
    metric, compute_expected = POPULATION_METRICS[name]
    scenario = build_purchases(mean_count)
    tables = [results.runs for results in simulate_all(Purchase, scenario)]
    assert any(table.empty for table in tables) == (mean_count == 2)
    result = estimate(metric, scenario)
    all_runs = pd.concat([table for table in tables if len(table)], ignore_index=True)
    assert result["mean"] == pytest.approx(compute_expected(all_runs))
    assert result.mean_low < result["mean"] < result.mean_high


@pytest.mark.parametrize(
    "function",
    [
        lambda r: r.runs.amount.sum(),
        lambda r: r.runs.amount.sum() - 400,
        lambda r: r.runs.amount.max(),
        lambda r: r.runs.amount.iloc[0],
        lambda r: min(r.runs.amount.sum(), 400),
        lambda r: float(r.runs.amount.max() > 150),
        lambda r: r.runs.id.nunique(),
    ],
)
def test_quantity_of_one_replication_is_averaged(function):
    scenario = build_purchases(8)
    expected = np.mean([function(results) for results in simulate_all(Purchase, scenario)])
    assert estimate(function, scenario)["mean"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["ratio", "quantile", "user median"])
def test_per_replication_averages_the_values(name):
    metric = POPULATION_METRICS[name][0]
    metric = (metric if isinstance(metric, wf.Metric) else wf.Metric(metric)).replace(per_replication=True)
    report = wf.compare([Purchase], build_purchases(8), {"metric": metric}, replications=REPLICATION_COUNT)
    assert report.table["mean"][0] == pytest.approx(report.replications.value.mean())


def test_median_of_discrete_values_is_not_mistaken_for_a_minimum():
    metrics = {"median": lambda r: r.runs.result.astype(float).median()}
    report = wf.compare([Purchase], build_purchases(8), metrics, replications=60)
    assert report.replications.value.max() > 0
    assert report.table["mean"][0] == 0


def test_rounded_ratio_with_a_constant_is_withheld():
    assert "wf.metrics.ratio" in estimate(lambda r: round(5000 / r.runs.amount.sum(), 2), build_purchases(8)).reason


def test_missing_row_in_some_replications_does_not_abort():
    scenario = build_purchases(4)
    expected = estimate(wf.metrics.rate(True), scenario)["mean"]
    assert estimate(lambda r: r.runs.result.value_counts(normalize=True)[True], scenario)["mean"] == pytest.approx(
        expected
    )


def test_misspelt_column_stops_a_long_study_early():
    with pytest.raises(KeyError, match="amuont"):
        wf.compare([Purchase], build_purchases(4), {"m": lambda r: r.runs["amuont"].mean()}, replications=100_000)


def test_pooled_estimate_is_the_same_in_other_processes():
    metric = POPULATION_METRICS["user ratio"][0]
    assert estimate(metric, build_purchases(8), jobs=2).equals(estimate(metric, build_purchases(8)))


def test_large_studies_are_pooled_in_batches(monkeypatch):
    for module in ("study", "replications"):
        monkeypatch.setattr(f"wfsim.experiments.{module}.BATCH_CASE_COUNT", 50)
    scenario = wf.Scenario(wf.arrivals.fixed(10), tasks=build_purchases(1).tasks)
    tables = [results.runs for results in simulate_all(Purchase, scenario)]
    expected = np.mean([compute_fee_ratio(pd.concat(tables[start : start + 5])) for start in range(0, 20, 5)])
    assert estimate(POPULATION_METRICS["user ratio"][0], scenario)["mean"] == pytest.approx(expected)


def test_quantile_of_large_replications_uses_an_unbiased_sample(monkeypatch):
    scenario = wf.Scenario(wf.arrivals.fixed(400), tasks=build_purchases(1).tasks)
    exact = estimate(wf.metrics.duration_quantile(0.9), scenario)
    monkeypatch.setattr("wfsim.experiments.observations._MAX_DURATION_COUNT", 50)
    assert exact.mean_low < estimate(wf.metrics.duration_quantile(0.9), scenario)["mean"] < exact.mean_high


def test_quantile_beyond_the_data_is_withheld():
    result = estimate(wf.metrics.duration_quantile(0.999), build_purchases(8))
    assert math.isnan(result.mean_low)
    assert "beyond this quantile" in result.reason


def test_merged_results_add_up_pools_with_different_spans():
    scenario = calls(2).replace(arrivals=wf.arrivals.fixed(6), duration=None, follow="5h")
    replications = simulate_all(Visit, scenario)
    merged = merge_results(replications)
    assert merged.runs.id.is_unique
    for column in ("cost", "jobs"):
        assert merged.pools[column][0] == pytest.approx(sum(results.pools[column][0] for results in replications))
    assert list(merged.history("case:2@3").time) == list(replications[3].history("case:2").time)


def test_default_metrics_survive_empty_replications():
    report = wf.compare([Purchase], build_purchases(2), replications=REPLICATION_COUNT)
    assert {"result: True", "amount", "mean duration", "cost per case"} <= set(report.metrics)
    assert row(report, "cost per case", "Purchase")["mean"] == 1


def test_metric_without_a_value_under_one_variant_is_withheld():
    variants = {"some": (Purchase, build_purchases(8)), "none": (Purchase, build_purchases(0))}
    table = wf.compare(variants, metrics={"ratio": wf.metrics.ratio("fee", "amount")}, replications=3).table
    assert table.verdict[1] == "undecided"
    assert "denominator is zero" in table.reason[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, "amount"), "field names or functions"),
        ((wf.metrics.rate(True), "amount"), "must be a total"),
        (("fee", "duration"), "denominator of ratio is a duration"),
        (("fee", "status"), "must hold numbers"),
        (("fee", "amuont"), "Did you mean 'amount'"),
    ],
)
def test_invalid_ratio_is_rejected(arguments, message):
    with pytest.raises(wf.Error, match=message):
        estimate(wf.metrics.ratio(*arguments), build_purchases(8))


def test_ratio_of_durations_has_no_unit():
    scenario = wf.Scenario(wf.arrivals.fixed(2), tasks={serve: wf.Stub(takes="1h", pool=wf.Pool("agents", size=1))})
    results = wf.simulate(Visit, scenario)
    assert wf.metrics.ratio(lambda r: r.steps.wait.sum(), "duration")(results) == pytest.approx(1 / 3)
    assert wf.metrics.ratio("duration", lambda r: len(r.runs))(results) == 1.5 * HOUR
