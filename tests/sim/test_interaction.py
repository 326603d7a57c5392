"""Cases that share state or exchange messages see the same system as they would in production."""

import logging
import re
import sys
from contextlib import suppress
from operator import itemgetter
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import wfsim as wf

arrival_count = 0
observed_indexes = []


@wf.task
def read_value() -> int: ...


class DelayedRead(wf.Workflow):
    async def run(self) -> int:
        await wf.sleep("330m")
        return await read_value()


class Counter:
    value = 0


@pytest.fixture(autouse=True)
def reset_state(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "arrival_count", 0)
    monkeypatch.setattr(Counter, "value", 0)
    observed_indexes.clear()


def build_global_counter():
    def increment(case):
        global arrival_count
        arrival_count += 1
        return {}

    return increment, lambda case: arrival_count


def build_closure_counter():
    count = 0

    def increment(case):
        nonlocal count
        count += 1
        return {}

    return increment, lambda case: count


def build_class_counter():
    return lambda case: setattr(Counter, "value", Counter.value + 1) or {}, lambda case: Counter.value


def build_hidden_counter():
    """No bytecode instruction shows this write."""
    items = []
    store = items.__iadd__
    return lambda case: store([case.index]) and {}, lambda case: len(items)


COUNTERS = [build_global_counter, build_closure_counter, build_class_counter, build_hidden_counter]


@pytest.mark.parametrize("build_counter", COUNTERS)
def test_functions_that_share_state_run_in_time_order(build_counter):
    increment, read = build_counter()
    scenario = wf.Scenario(
        wf.arrivals.fixed(4, every="1h"), inputs=increment, tasks={read_value: wf.Stub(returns=read)}
    )
    assert list(wf.simulate(DelayedRead, scenario).runs.result) == [4, 4, 4, 4]


@pytest.mark.parametrize("follow", [None, "1d"])
@pytest.mark.parametrize("build_counter", COUNTERS)
def test_arrivals_continue_if_functions_share_state(build_counter, follow):
    increment, read = build_counter()
    tasks = {read_value: wf.Stub(returns=read)}
    scenario = wf.Scenario(wf.arrivals.gaps("1h"), duration="3h", follow=follow, inputs=increment, tasks=tasks)
    assert list(wf.simulate(DelayedRead, scenario).runs.result) == [6, 7, 8]


def test_workflow_code_that_reads_scenario_state_runs_in_time_order():
    class GlobalRead(wf.Workflow):
        async def run(self) -> int:
            await wf.sleep("1d")
            return len(observed_indexes)

    scenario = wf.Scenario(
        wf.arrivals.fixed(3, every="1h"), inputs=lambda case: observed_indexes.append(case.index) or {}
    )
    assert list(wf.simulate(GlobalRead, scenario).runs.result) == [3, 3, 3]
    assert observed_indexes == [0, 1, 2]


def test_arrivals_stop_if_functions_only_read_shared_data():
    values = [10, 20, 30]
    tasks = {read_value: wf.Stub(returns=lambda case: values[case.index])}
    results = wf.simulate(DelayedRead, wf.Scenario(wf.arrivals.gaps("1h"), duration="3h", follow="1d", tasks=tasks))
    assert list(results.runs.result) == values
    assert not results.cases_interact


def test_iterator_that_only_inputs_reads_does_not_extend_the_arrivals():
    class Named(wf.Workflow):
        name: str

        async def run(self) -> None:
            await wf.sleep("1d")

    names = iter("abc")
    scenario = wf.Scenario(wf.arrivals.gaps("1h"), duration="3h", inputs=lambda case: {"name": next(names)})
    assert list(wf.simulate(Named, scenario).runs.name) == ["a", "b", "c"]


class Released(wf.Event): ...


def test_library_values_without_state_do_not_make_cases_interact():
    helpers = (
        np.exp,
        np.mean,
        str.lower,
        ZoneInfo("UTC"),
        itemgetter(0),
        re.compile("a"),
        Released,
        logging.getLogger(),
    )
    tasks = {read_value: wf.Stub(returns=lambda case: len(helpers))}
    assert not wf.simulate(DelayedRead, wf.Scenario(wf.arrivals.fixed(1), tasks=tasks)).cases_interact


class Relay(wf.Workflow):
    """Waits without a timeout until the case that arrives `distance` positions later releases it."""

    index: int
    distance: int = 5

    async def run(self) -> str:
        with suppress(wf.Failure):
            await wf.send(f"case:{self.index - self.distance}", Released())
        await wf.wait_for(Released)
        return "released"


@pytest.mark.parametrize("follow", [None, "1d"])
def test_later_arrivals_release_measured_cases(follow):
    scenario = wf.Scenario(
        wf.arrivals.gaps("1h"), duration="3h", follow=follow, inputs=lambda case: {"index": case.index}
    )
    runs = wf.simulate(Relay, scenario).runs
    assert list(runs.duration) == [wf.to_timedelta("5h")] * 3


def test_simulation_ends_if_an_interacting_case_is_never_released():
    def get_inputs(case):
        return {"index": case.index, "distance": 10**6 if case.index == 6 else 5}

    runs = wf.simulate(Relay, wf.Scenario(wf.arrivals.gaps("1h"), duration="3h", inputs=get_inputs)).runs
    assert list(runs.status) == ["completed", "running", "completed"]


def test_arrivals_continue_if_injections_address_other_cases():
    class Waiter(wf.Workflow):
        async def run(self) -> bool:
            return bool(await wf.wait_for(Released, timeout="1d"))

    injection = wf.Inject(Released(), to=lambda case: f"case:{case.index - 5}")
    scenario = wf.Scenario(wf.arrivals.gaps("1h"), duration="3h", events=[injection])
    assert list(wf.simulate(Waiter, scenario).runs.result) == [True] * 3


def test_background_run_releases_cases_after_the_last_arrival():
    class Dispatcher(wf.Workflow):
        async def run(self) -> None:
            await wf.sleep("3d")
            await wf.send("case:1", Released())

    def start_dispatcher(simulation):
        simulation.start(Dispatcher())
        yield simulation.env.timeout(0)

    scenario = wf.Scenario(wf.arrivals.fixed(1), inputs={"index": 0}, processes=[start_dispatcher])
    assert list(wf.simulate(Relay, scenario).runs.duration) == [wf.to_timedelta("3d")]
