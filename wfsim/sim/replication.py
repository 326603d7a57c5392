"""Executes one replication of a scenario whose warm-up is known."""

import inspect
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from wfsim.engine.errors import BadValue, Stuck
from wfsim.engine.workflow import Workflow
from wfsim.results.results import Results
from wfsim.runtime.snapshot import Snapshot
from wfsim.sim.adoption import adopt
from wfsim.sim.books import SimBooks
from wfsim.sim.clock import DEFAULT_START
from wfsim.sim.independence import CaseInteraction, ExecutionMode, choose_execution_mode
from wfsim.sim.isolation import capture_scenario_state
from wfsim.sim.people import HORIZON, label
from wfsim.sim.population import ArrivalFilter, Population
from wfsim.sim.progress import progress_bar
from wfsim.sim.readings import FOREVER, Finished
from wfsim.sim.runs import SimRun
from wfsim.sim.scenario import Scenario
from wfsim.sim.simulation import Simulation
from wfsim.timing.instant import format_instant, from_instant

_CHUNKS_FOR_ONE_CASE = 10
_FOLLOW = 'Give the scenario follow=, such as "90d", to read each case at that age.'

type _Prepare = Callable[[Scenario], tuple[Simulation, Population]]


def run_replication(
    workflow: type[Workflow],
    scenario: Scenario,
    seed: int,
    replication: int,
    *,
    variant: str | None = None,
    start_from: Snapshot | None = None,
    progress: bool | None = False,
    arrival_filter: ArrivalFilter | None = None,
) -> Results:
    """Simulate in the fastest execution mode that applies, and start again if its assumptions turn out false."""
    definition = workflow.__definition__
    definition.check()
    state = capture_scenario_state([(workflow, scenario)])
    unrestorable = [*state.iterators, *state.opaque_objects]
    mode = ExecutionMode.INTERACTING
    if start_from is None:
        mode = choose_execution_mode(
            definition, scenario, has_visible_write=state.has_visible_write, can_restart=not unrestorable
        )
    if mode is ExecutionMode.SEQUENTIAL and arrival_filter is not None:
        mode = ExecutionMode.INTERLEAVED

    def prepare(scenario: Scenario) -> tuple[Simulation, Population]:
        first = start_from.now if start_from else scenario.arrivals.first if scenario.start is None else None
        start = (scenario.start or DEFAULT_START) if first is None else from_instant(first)
        simulation = Simulation(
            start, scenario.tasks, seed, events=scenario.events, pools=scenario.pools, replication=replication
        )
        simulation._books.adopt(definition)
        world = simulation._books.world
        world.mode = mode
        population = Population(world, workflow, scenario, start_from is not None, arrival_filter)
        population.variant = population.variant if variant is None else variant
        return simulation, population

    if mode is not ExecutionMode.INTERACTING and unrestorable:
        try:
            return _replicate(prepare, scenario, None, progress)
        except CaseInteraction:
            raise BadValue(
                f"A run of {definition.name} addresses another run, so the simulation must start again, but "
                f"{unrestorable[0]!r} cannot be reset. Call wf.send in a method of the workflow, where wfsim sees it "
                "before it starts."
            ) from None
    if mode is not ExecutionMode.INTERACTING:
        state.add(workflow, workflow.__name__)
        try:
            results = _replicate(prepare, scenario, None, progress)
            if not state.has_changed():
                return results
        except CaseInteraction:
            pass
        except Exception:
            if not state.has_changed():  # otherwise the wrong mode may have caused the error
                raise
        state.restore()
        mode = ExecutionMode.INTERACTING
    return _replicate(prepare, scenario, start_from, progress)


def _replicate(prepare: _Prepare, scenario: Scenario, start_from: Snapshot | None, progress: bool | None) -> Results:
    simulation, population = prepare(scenario)
    one_by_one = population.world.mode is ExecutionMode.SEQUENTIAL
    books, world = simulation._books, population.world
    span = 0 if population.closes == FOREVER else population.closes - world.clock.origin
    span += 0 if one_by_one or not span else population.follow or 0
    try:
        with closing(progress_bar(span, "Simulating", progress if span else False)) as bar:
            if one_by_one:
                _one_by_one(books, population, bar)
            else:
                if start_from is not None:
                    adopt(books, start_from)
                population.begin()
                for process in scenario.processes:
                    if not inspect.isgenerator(generator := process(simulation)):
                        raise BadValue(f"The process {process!r} never yields. Have it `yield sim.env.timeout(...)`.")
                    world.clock.process(generator)
                _all_together(books, population, bar, prepare)
        _refuse_empty_answers(population)
        results = Results(population.ledger, population.window(), books.now(), population.follow, books.pool_logs())
        results.cases_interact = population.cases_interact
        return results
    finally:
        world.dismantle()


def _one_by_one(books: SimBooks, population: Population, bar: Any) -> None:
    """Run each case to its end before the next, turning the clock back in between."""
    world, follow, closes = books.world, population.follow, population.closes
    clock, latest = world.clock, population.opens if closes == FOREVER else closes
    population.reads_in_line = False
    with books.pace:
        for time in population.times:
            if time >= closes:
                break
            clock._now, end = time, time + (HORIZON if follow is None else follow)
            run = population.arrive()
            if run.counted and not clock.keep(end, 1000):
                _keep_long(books, run, end, follow is None)
            if follow is not None and run.counted:
                clock._now = end
            if run.measured:
                if follow is None and clock.next_due() is not None:
                    raise _never_ends(run, "after 200 years")
                population.read_open(run)
            if run.ended is None:
                world.let_go(run)
            if clock._now > latest:
                latest = clock._now
            clock._queue.clear()
            if not run.index & 255:
                bar.update(min(time - clock.origin, bar.total) - bar.n)
    clock._now = latest


def _keep_long(books: SimBooks, run: SimRun, end: int, endless: bool) -> None:
    chunks = still = 0
    before = books.now()
    while not books.pace.keep(end):
        chunks, still, before = chunks + 1, still + 1 if books.now() == before else 0, books.now()
        books.pace.check_standstill(still, 1)
        if endless and chunks - still >= _CHUNKS_FOR_ONE_CASE:
            raise _never_ends(run, "after 200,000 steps")
    books.pace.restore_collector()


def _all_together(books: SimBooks, population: Population, bar: Any, prepare: _Prepare) -> None:
    clock = books.world.clock
    endless = population.follow is None and not population.horizon
    last = clock.origin if population.closes == FOREVER else population.closes
    chunks, still, next_probe, before = 0, 0, 2, clock.origin
    with books.pace, suppress(Finished):
        while not books.pace.keep(last + HORIZON if endless else FOREVER):
            bar.update(min(clock.micros() - clock.origin, bar.total) - bar.n)
            chunks, still, before = chunks + 1, still + 1 if clock.micros() == before else 0, clock.micros()
            books.pace.check_standstill(still, books.world.cases)
            if endless and not still and chunks > next_probe + books.world.cases / 400:
                next_probe = 2 * chunks
                _probe(population, prepare, chunks)
        if clock.next_due() is not None and population.unread:
            raise _never_ends(_busiest(population), "after 200 years")
    for run in population.open_runs():
        population.read_open(run)


def _probe(population: Population, prepare: _Prepare, chunks: int) -> None:
    """The simulation is taking long. Follow its oldest open case alone, which soon shows whether it ever ends."""
    run, scenario, world = _busiest(population), population.scenario, population.world
    if world.mode is ExecutionMode.INTERACTING:  # a case behaves differently on its own
        if chunks > 20 + world.cases / 20:
            cause = ", and your SimPy processes may keep the clock going" * bool(scenario.processes)
            raise _never_ends(run, f"after {chunks * 20:,},000 steps", cause)
    elif run is not None:
        root = run.root or run
        trial, single = prepare(scenario.replace(start=from_instant(world.clock.origin), warmup=0, sample=None))
        single.world.cases, single.closes, trial.env._now = root.index, FOREVER, root.started
        try:
            single.arrive()
            with trial._books.pace:
                ended = any(trial._books.pace.keep(root.started + HORIZON) for _ in range(_CHUNKS_FOR_ONE_CASE))
            if not ended:
                raise _never_ends(_busiest(single), "after 200,000 steps")
            if trial.env.next_due() is not None and single.unread:
                raise _never_ends(_busiest(single), "after 200 years")
        finally:
            single.world.dismantle()


def _refuse_empty_answers(population: Population) -> None:
    scenario, world = population.scenario, population.world
    if world.cases and not population.measured and scenario.arrivals.finite and population.opens > world.clock.origin:
        raise BadValue("Every one of these arrivals falls in the warm-up, so none is measured. Shorten warmup=.")
    for habit, missed in world.people.never_found.items():
        if missed and len(missed) >= 10:  # a few may just have come too early
            raise BadValue(
                f"The injection of {label(habit.inject)} never found a run to go to, such as {missed[0]!r}. Check its "
                'to=: a child\'s id is its parent\'s, "/", its workflow and a number, like "case:0/Seller-1".'
            )
    first, last = world.clock.origin, world.clock.micros()
    for stub in scenario.tasks.values():
        spans = stub.outage_spans(first)
        dated = spans and spans == stub.outage_spans(first + 1)  # those given as durations move with the start
        if dated and world.cases and all(end <= first or start > last for start, end in spans):
            raise BadValue(
                f"The outages {list(stub.outages)} lie outside the simulated time, {format_instant(first)} to "
                f"{format_instant(last)}. Move them, or change the scenario's start= or duration=."
            )
    if population.unfinished and population.follow is None and not population.horizon and not population.any_ended:
        empty = [name for name, desk in world.stubs.desks.items() if desk.waiting and not desk.is_staffed]
        fix = f"Put somebody on duty in the pool {empty[0]!r}" if empty else "Add the wf.Inject that it needs"
        raise Stuck(
            f"No case ever ends: {population.unfinished}, and nothing is left that could end it. "
            f"{fix}. Or {_FOLLOW[0].lower()}{_FOLLOW[1:]}"
        )


def _busiest(population: Population) -> SimRun | None:
    """The first measured run that has work or a timer ahead of it, or else the first that is open."""
    runs = population.open_runs()
    return next((run for run in runs if run.alarm or run.jobs), runs[0] if runs else None)


def _never_ends(run: SimRun | None, when: str, cause: str = "") -> Stuck:
    who = f"{run.workflow} never ends: {when}, {run.id!r} is still waiting for {run.waiting_for}" if run else ""
    return Stuck(f"{who or 'The scenario never ends'}{cause}. {_FOLLOW}")
