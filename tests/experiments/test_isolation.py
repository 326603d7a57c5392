"""Every replication starts from the same closure and global state, or the scenario is rejected."""

import functools
import importlib
import itertools
import queue
import random
import sqlite3
import sys
import types
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pydantic
import pytest

import wfsim as wf

UNIT_COUNT = 6
global_stock = UNIT_COUNT


@wf.task
def reserve_unit() -> float: ...


class Sale(wf.Workflow):
    sold: float = 0

    async def run(self) -> None:
        self.sold = await reserve_unit()


def take_global(case):
    global global_stock
    global_stock -= 1
    return global_stock >= 0


@dataclass(slots=True)
class Warehouse:
    stock: int = UNIT_COUNT

    def take(self, case):
        self.stock -= 1
        return self.stock >= 0


class Store(pydantic.BaseModel):
    stock: int = UNIT_COUNT
    take = Warehouse.take
    model_config = {"ignored_types": (types.FunctionType,)}


class Depot:
    stock = UNIT_COUNT
    take = classmethod(Warehouse.take)


def take_item(container, key, case):
    container[key] -= 1
    return container[key] >= 0


def build_from_closure():
    stock = UNIT_COUNT

    def take(case):
        nonlocal stock
        stock -= 1
        return stock >= 0

    return take


def build_from_frame():
    frame = pd.DataFrame({"stock": [UNIT_COUNT]})

    def take(case):
        frame.loc[0, "stock"] -= 1
        return frame.stock[0] >= 0

    return take


def build_from_default():
    def take(case, buyers=set()):  # noqa: B006
        buyers.add(len(buyers))
        return len(buyers) <= UNIT_COUNT

    return take


def build_from_deque():
    shelves = {"a": [deque(range(1, UNIT_COUNT + 1))]}
    return lambda case: bool(shelves["a"][0] and shelves["a"][0].popleft())


@dataclass
class Shelf:
    stock: int = UNIT_COUNT


def build_from_rows(build_row, take):
    rows = [build_row() for _ in range(100)]
    return lambda case: take(rows[70], case)


RESTORABLE = {
    "object rows": lambda: build_from_rows(Shelf, Warehouse.take),
    "model rows": lambda: build_from_rows(Store, Warehouse.take),
    "nested rows": lambda: build_from_rows(
        lambda: ("a", {"b": [UNIT_COUNT]}), lambda row, case: take_item(row[1]["b"], 0, case)
    ),
    "global": lambda: take_global,
    "closure": build_from_closure,
    "slots": lambda: Warehouse().take,
    "pydantic": lambda: Store().take,
    "class": lambda: Depot.take,
    "namespace": lambda: functools.partial(Warehouse.take, types.SimpleNamespace(stock=UNIT_COUNT)),
    "counter": lambda: functools.partial(take_item, Counter(a=UNIT_COUNT), "a"),
    "array": lambda: functools.partial(take_item, np.array([UNIT_COUNT]), 0),
    "frame": build_from_frame,
    "default": build_from_default,
    "nested": build_from_deque,
}


def build_scenario(take):
    return wf.Scenario(wf.arrivals.fixed(10), tasks={reserve_unit: wf.Stub(returns=lambda case: float(take(case)))})


def compare_sales(take, metrics=None, **options):
    metrics = metrics or {"sold": wf.metrics.mean("sold")}
    return wf.compare({"a": Sale, "b": Sale}, build_scenario(take), metrics, replications=3, **options)


@pytest.mark.parametrize("kind", RESTORABLE)
def test_state_is_restored_before_each_replication(kind):
    report = compare_sales(RESTORABLE[kind]())
    assert set(report.replications.value) == {0.6}
    assert report.results("b", 2).runs.sold.sum() == UNIT_COUNT
    assert report.results("a", 1).runs.sold.sum() == UNIT_COUNT


def test_state_is_isolated_in_processes_and_threads():
    with ThreadPoolExecutor(3) as threads:
        for options in ({"jobs": 2}, {"executor": threads}):
            assert set(compare_sales(take_global, **options).replications.value) == {0.6}
    assert global_stock == UNIT_COUNT


STOCK_MODEL = """
import sqlite3
import wfsim as wf

database = sqlite3.connect(":memory:")
stock = {"units": 0}
bonus = 0

class Settings:
    reserve = 0

@wf.task
def take_part() -> bool: ...

class Order(wf.Workflow):
    async def run(self) -> bool:
        return await take_part()

def take(case, stock=stock):
    stock["units"] -= database.execute("select 1").fetchone()[0]
    return stock["units"] + bonus >= Settings.reserve

def build_scenario(quantity):
    def restock(simulation):
        stock["units"] += quantity
        yield simulation.env.timeout(0)

    return wf.Scenario(wf.arrivals.fixed(10), processes=[restock], tasks={take_part: wf.Stub(returns=take)})
"""


def test_workers_share_the_current_state_of_an_imported_module(tmp_path, monkeypatch):
    (tmp_path / "stock_model.py").write_text(STOCK_MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    model = importlib.import_module("stock_model")
    model.stock["units"] = 1
    model.bonus = 4
    model.Settings.reserve = 2
    stock = model.stock
    metrics = {"sold": wf.metrics.rate(True), "units": lambda results: stock["units"]}
    for jobs in (1, 2):
        report = wf.compare([model.Order], model.build_scenario(3), metrics, replications=2, jobs=jobs)
        assert list(report.table["mean"]) == [0.6, -6]
    model.database.close()
    del sys.modules["stock_model"]


def test_metric_reads_the_state_of_its_own_replication():
    warehouse = Warehouse(stock=5)

    def take_or_return(case):
        warehouse.stock += case.draw("change", wf.dist.choice([-1, 1]))
        return warehouse.stock

    metrics = {"state": lambda results: warehouse.stock, "table": lambda results: results.runs.sold.iloc[-1]}
    report = wf.compare([Sale], build_scenario(take_or_return), metrics)
    values = report.replications.pivot(index="replication", columns="metric", values="value")
    assert values.state.equals(values.table)
    assert list(report.table["mean"]) == pytest.approx([values.state.mean()] * 2)


def test_state_is_restored_in_forecasts_and_backtests(tmp_path):
    scenario = build_scenario(Warehouse().take).replace(duration="1d")
    metrics = {"sold": wf.metrics.mean("sold")}
    client = wf.connect(f"sqlite:///{tmp_path}/store.db", clock=wf.VirtualClock())
    forecast = wf.forecast(Sale, client, scenario, metrics, replications=3)
    client.close()
    assert set(forecast.report.replications.query("metric == 'sold'").value) == {0.6}
    source = wf.simulate(Sale, build_scenario(lambda case: 1).replace(follow="1h"))
    backtest = wf.backtest({"a": Sale, "b": Sale}, source, metrics, tasks=scenario.tasks)
    assert list(backtest.table["mean"]) == [0.6, 0.6]


@pytest.mark.parametrize(
    "draw",
    [random.random, np.random.rand, random.Random(1).random, np.random.default_rng(1).random],
    ids=["random", "numpy", "Random", "Generator"],
)
def test_random_generators_are_seeded_for_each_replication(draw):
    first, second = (compare_sales(lambda case: draw()).replications for _ in range(2))
    assert first.equals(second)
    assert first.value.nunique() == 3


def test_iterator_is_rejected_by_name():
    tickets = itertools.count()
    with pytest.raises(wf.BadValue, match=r"iterator 'tickets'.*case\.index"):
        compare_sales(lambda case: next(tickets) < UNIT_COUNT)


def test_unrestorable_state_that_changes_results_is_rejected():
    units = queue.Queue()
    for _ in range(25):
        units.put(1)
    with pytest.raises(wf.BadValue, match=r"state carries over.*'units'"):
        compare_sales(lambda case: not units.empty() and units.get())


def test_unrestorable_state_that_is_only_read_is_accepted():
    database = sqlite3.connect(":memory:")

    @functools.cache
    def get_limit():
        return database.execute("select ?", [UNIT_COUNT]).fetchone()[0]

    assert set(compare_sales(lambda case: case.index < get_limit()).replications.value) == {0.6}
    database.close()
