"""A scenario's cases: each arrives, gets its fields, and starts."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappush
from itertools import chain, dropwhile
from typing import NamedTuple

from wfsim.engine.codec import check_name
from wfsim.engine.errors import AlreadyRunning, BadValue, Stuck
from wfsim.engine.model import Event, encode_event
from wfsim.engine.retry import limit_micros
from wfsim.engine.workflow import Workflow, encode_options, variant_label
from wfsim.sim import people
from wfsim.sim.case import Case
from wfsim.sim.clock import INPUT, READING
from wfsim.sim.fields import FieldMaker
from wfsim.sim.readings import FOREVER, Readings
from wfsim.sim.runs import SimRun
from wfsim.sim.scenario import Scenario
from wfsim.sim.world import World
from wfsim.timing.duration import DurationLike, to_micros

MAX_CASES = 20_000_000


class ArrivalFilter(NamedTuple):
    """Omits the earliest arrivals of a pilot replication. Both offsets are microseconds after the clock's start."""

    count_from: int  # earlier arrivals take no case index
    start_from: int  # earlier arrivals start no run, but keep their index, so later cases keep their samples


class Population(Readings):
    """Drives one scenario in a world."""

    __slots__ = ("_ids", "_maker", "_options", "_prefix", "_script", "_start_from", "times", "variant")

    def __init__(
        self,
        world: World,
        workflow: type[Workflow],
        scenario: Scenario,
        horizon: bool,
        arrival_filter: ArrivalFilter | None,
    ) -> None:
        super().__init__(world, workflow.__definition__, scenario, horizon)
        world.population = self
        self.definition.check()
        world.people.check_updates(self.definition)
        self.variant = variant_label(workflow)
        self.ledger.field_names = dict.fromkeys(workflow.model_fields)
        chunks = scenario.arrivals.times(world.clock.origin, None, world.draws.generator("arrivals"))
        self.times: Iterator[int] = chain.from_iterable(chunks)
        self._start_from = origin = world.clock.origin
        if arrival_filter is not None:
            self.times = dropwhile(lambda time: time < origin + arrival_filter.count_from, self.times)
            self._start_from += arrival_filter.start_from
        self._prefix = f"{world.draws.key}:"
        self._ids, self._script, self._options = scenario.ids, scenario.script, scenario.options
        self._maker = FieldMaker(workflow, scenario.inputs or {})

    def begin(self) -> None:
        """Book the first arrival, and the end of the measured span."""
        if self.closes != FOREVER:
            self._book(self.closes, self.close, rank=READING + 1)
        self._book_late(next(self.times, FOREVER))

    def arrive(self) -> SimRun:
        """Start a case now."""
        world = self.world
        now, index, key = world.clock._now, world.cases, len(world.runs)
        world.cases = index + 1
        id = f"case:{index}"
        run = SimRun(self.definition, key, id, self._prefix + id, index, now, self.variant)
        if self._ids is None and world.numbered == key == index:
            world.numbered = world.cases
        else:
            self._name(run)
        text, workflow = self._maker.make(world, run)
        world.runs.append(run)
        if self.opens <= now < self.closes:
            self.measure(run)
        if not index & 0xFFF:
            self._refuse_too_many(index, now)
        world.begin(run, text, None if self._options is None else _encoded(**self._options(Case(world, run))), workflow)
        if self._script is not None:
            for age, deed in self._script(Case(world, run)):
                world.clock.book(now + to_micros(age), INPUT, people.perform, run, people.prepared(deed))
        return run

    def _name(self, run: SimRun) -> None:
        world = self.world
        if self._ids is not None:
            run.id = check_name(self._ids(Case(world, run)), "An id from ids=")
        if run.id in world.newest and (last := world.books.newest(run.id)) and last.ended is None:
            raise AlreadyRunning(f"Case {run.index} would get the id {run.id!r} of an open run. Make ids= unique.")
        world.newest[run.id] = run.key

    def _book_late(self, time: int) -> None:
        """Schedule an arrival. One after the measured span is needed only if it can affect a measured case."""
        world = self.world
        if time < self._start_from:
            world.clock.book(time, INPUT, _skip_arrival, self)
        elif time < self.closes or (time < FOREVER and self.cases_interact):
            world.clock.book(time, INPUT, _arrive_in_turn, self)
        elif self.closes == FOREVER or not (self.cases_interact or self.follow is None):
            self._book(world.clock.micros(), self.close, rank=READING + 1)

    def _refuse_too_many(self, index: int, now: int) -> None:
        origin = self.world.clock.origin
        if index > 20_000 and not self.scenario.arrivals.finite and now < self.closes:
            expected = index * (self.closes - origin) / max(now - origin, 1)
            if expected > MAX_CASES and (index > 200_000 or expected > 10 * MAX_CASES):
                raise BadValue(
                    f"At this rate, about {expected:,.0f} cases would arrive, over the limit of {MAX_CASES:,} in one "
                    "replication. Check the rate's per=, or shorten duration=."
                )
        if self.closed and self.follow is None and index > 300_000 + 20 * self.measured:
            run = self.open_runs()[0]
            raise Stuck(
                f"{index - self.measured:,} later cases have arrived, and {run.id!r} is still waiting for "
                f'{run.waiting_for}. Give the scenario follow=, such as "14d", to read each case at that age.'
            )


def _encoded(event: Event | None = None, timeout: DurationLike | None = None) -> str | None:
    return encode_options(
        event=None if event is None else encode_event(event), timeout=limit_micros(timeout, "timeout")
    )


def _skip_arrival(world: World, population: Population, _: None) -> None:
    world.cases += 1
    population._book_late(next(population.times, FOREVER))


def _arrive_in_turn(world: World, population: Population, _: None) -> None:
    time = next(population.times, FOREVER)
    if time < population.closes:
        clock = world.clock
        heappush(clock._queue, [time, INPUT, next(clock._eid), _arrive_in_turn, population, None])
    elif population.closed and not population.unread:
        return
    else:
        population._book_late(time)
    population.arrive()
