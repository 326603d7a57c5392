import pytest

import wfsim as wf


@wf.task
def handle_claim() -> None: ...


@wf.task
def order_stock() -> None: ...


class Claim(wf.Workflow):
    async def run(self) -> None:
        await handle_claim()


class Restock(wf.Workflow):
    async def run(self) -> None:
        while True:
            await wf.run_child(Purchase())
            await wf.sleep("1d")


class Purchase(wf.Workflow):
    async def run(self) -> None:
        await order_stock()


def start_restock(simulation):
    simulation.start(Restock())
    yield simulation.env.timeout(0)


def build_long_job(**options):
    pool = wf.Pool("clerks", shifts={"mon-fri 09:00-17:00": 1}, hourly_cost=30, overtime_multiplier=1.5)
    tasks = {handle_claim: wf.Stub(takes="16h", pool=pool)}
    return wf.Scenario(wf.arrivals.fixed(1), start="2025-01-06T09:00Z", tasks=tasks, **options)


@pytest.mark.parametrize("duration", [None, "8h", "1d"])
def test_overtime_is_paid_even_after_the_measured_span(duration):
    results = wf.simulate(Claim, build_long_job(duration=duration))
    pool = results.pools.iloc[0]
    assert results.runs.ended[0].isoformat() == "2025-01-07T01:00:00+00:00"
    assert (pool.paid_hours, pool.overtime_hours, pool.cost) == (8, 8, 8 * 30 + 360)
    assert wf.metrics.total_cost()(results) == 600


def test_overtime_multiplier_is_an_assumption_with_default_one():
    scenario = wf.with_assumptions(build_long_job(), {"clerks.overtime_multiplier": 1})
    assert wf.simulate(Claim, scenario).pools.cost[0] == 16 * 30
    assert wf.Pool("clerks", size=1).overtime_multiplier == 1


@pytest.mark.parametrize("multiplier", [-1, "150%", float("nan")])
def test_invalid_overtime_multiplier_is_rejected(multiplier):
    with pytest.raises(wf.BadValue, match="overtime_multiplier of the pool 'clerks'"):
        wf.Pool("clerks", size=1, overtime_multiplier=multiplier)


def test_background_runs_cost_what_they_spend_in_the_measured_span():
    tasks = {handle_claim: wf.Stub(cost=1), order_stock: wf.Stub(cost=200)}
    options = {"warmup": "2d", "duration": "5d", "follow": "10d", "processes": [start_restock]}
    results = wf.simulate(Claim, wf.Scenario(wf.arrivals.gaps("12h"), tasks=tasks, **options))
    assert results.background_cost == 5 * 200
    assert wf.metrics.total_cost()(results) == 1010
    assert wf.metrics.cost_per_case()(results) == 101
    assert wf.metrics.total_cost()(results.where(results.runs.index < 4)) == 404


def test_forecast_cost_includes_background_runs(tmp_path):
    client = wf.connect(f"sqlite:///{tmp_path}/store.db", clock=wf.VirtualClock())
    tasks = {handle_claim: wf.Stub(cost=1), order_stock: wf.Stub(cost=200)}
    scenario = wf.Scenario(wf.arrivals.fixed(3), duration="60h", tasks=tasks, processes=[start_restock])
    totals = wf.forecast(Claim, client, scenario, replications=2).totals.set_index("metric")
    client.close()
    assert totals["mean"]["cost"] == 3 + 3 * 200
