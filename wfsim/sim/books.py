"""The primitives that the shared interface needs, on a simulation's world."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice

from wfsim.engine import records
from wfsim.engine.definition import Definition, Opening
from wfsim.engine.errors import Error, Refused
from wfsim.engine.execution import Execution
from wfsim.engine.lone import find_workflow
from wfsim.engine.records import Record, Status
from wfsim.results.results import PoolLog, Results
from wfsim.runtime.backend import KEY_LIFETIME, SCHEDULE, Books, Entry, Family, Filter, Offer
from wfsim.runtime.reading import read_runs
from wfsim.sim import work
from wfsim.sim.clock import INPUT, RESULT
from wfsim.sim.independence import CaseInteraction, ExecutionMode
from wfsim.sim.pace import Pace
from wfsim.sim.runs import SimRun, kept
from wfsim.sim.world import World
from wfsim.timing.instant import format_instant


class SimBooks:
    """Both the backend and the books of a simulation: nothing else can change it, so it needs no transactions."""

    is_virtual = True

    def __init__(self, world: World) -> None:
        self.world, world.books = world, self
        self.pace = Pace(world)
        self._keys: dict[tuple[str, str], tuple[str, int]] = {}
        self._tagged: dict[str, list[int]] = {}

    # The backend.

    def write[T](self, change: Callable[[Books], T]) -> T:
        result = change(self)
        self.pace.settle()
        return result

    def wait[T](self, key: int, ready: Callable[[], T | None], timeout: int | None) -> T | None:
        return self.pace.wait(self.entry(key), ready, timeout)

    def adopt(self, definition: Definition) -> None:
        if self.world.workflows.newest(definition.key) is not definition:
            self.world.workflows.add_alone(definition.key, definition.module, definition)

    def definition(self, entry: Entry) -> Definition:
        run = self.entry(entry.key)
        return (run.execution or run).definition

    def entry(self, key: int) -> SimRun:
        run = self.world.runs[key]
        return run if isinstance(run, SimRun) else SimRun.gone(key, "", run)

    def find(self, wanted: Filter) -> list[SimRun]:
        world = self.world
        keys: Sequence[int] = range(len(world.runs))
        if wanted.tag is not None:
            keys = self._tagged.get(wanted.tag, ())
        elif wanted.id is not None and wanted.run_id is None:
            keys = [run.key] if (run := world.find(wanted.id)) else []
        found = (
            run
            for run in map(self.entry, reversed(keys))
            if wanted.id in (None, run.id)
            and wanted.run_id in (None, run.run_id)
            and wanted.workflow in (None, run.workflow)
            and wanted.version in (None, run.version)
            and (wanted.statuses is None or run.status in wanted.statuses)
            and (wanted.before is None or run.key < wanted.before)
            and not (wanted.hides_schedules and run.workflow == SCHEDULE)
        )
        return list(islice(found, wanted.limit))

    def tags(self, entry: Entry) -> list[str]:
        return sorted(self.entry(entry.key).tags)

    def upcoming(self, key: int) -> list[Record]:
        run = self.entry(key)
        return [each[5] for each in sorted(e for e in self.world.clock.pending() if e[3:5] == [World.deliver, run])]

    def history(self, key: int, whole: bool) -> tuple[int, list[Record]]:
        history = self.entry(key).history
        start = 0 if whole else records.generation_start(history)
        return start, history[start:]

    @contextmanager
    def view(self, key: int) -> Iterator[tuple[Entry, Execution | None, int]]:
        run = self.entry(key)
        yield run, run.execution, self.now()

    def answer(self, id: str, key: str) -> str | None:
        return self.recall(id, key)

    def results(self, wanted: Filter, age: int | None) -> Results:
        cases = {run.key for run in self.find(wanted) if run.root is None}
        runs = (run for run in map(self.entry, range(len(self.world.runs))) if (run.root or run).key in cases)
        stored = ((run, (run.root or run).key, run.history, run.cost_by(age)) for run in runs)
        ledger = read_runs(self, stored, self.now(), age)
        ledger.missed = list(self.world.strays)
        ledger.columns()  # which copies the histories, since these go on growing
        origin, now = self.world.clock.origin, self.now()
        return Results(ledger, (origin, now), now, age, self.pool_logs())

    def pool_logs(self) -> list[PoolLog]:
        """What each pool has done so far."""
        world = self.world
        if not world.stubs.desks:
            return []
        jobs = [job for run in kept(world.runs) for job in run.jobs.values()]
        return [
            desk.report(world.clock.origin, self.now(), [job for job in jobs if job.desk is desk])
            for desk in world.stubs.desks.values()
        ]

    # The books.

    def now(self) -> int:
        return self.world.clock.micros()

    def newest(self, id: str) -> SimRun | None:
        if self.world.mode is ExecutionMode.SEQUENTIAL:
            raise CaseInteraction
        return self.world.find(id)

    def create(self, opening: Opening, id: str | None, at: int | None, family: Family | None) -> SimRun | None:
        world, now = self.world, self.now()
        if at is not None and at < world.clock.origin:
            raise Refused(
                f"at={format_instant(at)} is before this simulation's start, {format_instant(world.clock.origin)}. "
                "Make it with an earlier wf.Simulation(start=...)."
            )
        if id is None:
            made_up = (f"{opening.workflow}:{number}" for number in count(world.cases))
            id = next(each for each in made_up if world.find(each) is None)
        last = self.newest(id)
        if last is not None and last.ended is None:
            return None
        definition = opening.definition or self._named(opening)
        self.adopt(definition)
        uses = 1 if last is None else last.uses + 1
        run_id = f"{world.draws.key}:{id}" + f":{uses}" * (uses > 1)
        run = SimRun(definition, len(world.runs), id, run_id, world.cases, max(now, at or now), opening.variant)
        run.uses, run.opening = uses, (opening.fields, opening.options, now)
        if family is None or family.own_case:
            world.cases += 1
        self.pace.started_by_hand += family is None
        if family is not None:
            self.join(run, self.entry(family.parent.key), family.step, family.policy, family.own_case)
        if world.population is not None:
            world.population.admit(run)
        world.newest[id] = run.key
        world.runs.append(run)
        world.clock.book(now, INPUT, _begin, run, opening)
        return run

    def join(self, run: SimRun, parent: SimRun, step: int, policy: str, own_case: bool) -> None:
        """Make a run the child of another."""
        run.parent, run.parent_step, run.policy = parent.key, step, policy
        parent.children = parent.children or {}
        parent.children[step] = run
        if not own_case:
            run.root, run.index, run.counts = parent.root or parent, parent.index, parent.counts

    def post(self, entry: Entry, record: Record) -> None:
        run = entry if isinstance(entry, SimRun) else self.entry(entry.key)
        self.world.clock.book(max(record[0], self.now()), INPUT, World.deliver, run, record)

    def tag(self, entry: Entry, tag: str) -> None:
        run = self.entry(entry.key)
        if tag not in run.tags:
            run.tags += (tag,)
            keys = self._tagged.setdefault(tag, [])
            keys.append(run.key)
            if len(keys) > 1 and keys[-2] > run.key:
                keys.sort()

    def recall(self, id: str, key: str) -> str | None:
        value, expires = self._keys.get((id, key), ("", -math.inf))
        return value if expires > self.now() else None

    def remember(self, id: str, key: str, value: str) -> None:
        self._keys[id, key] = value, self.now() + KEY_LIFETIME

    def children(self, entry: Entry, step: int | None = None) -> list[SimRun]:
        children = self.entry(entry.key).children or {}
        return list(children.values()) if step is None else [children[step]] if step in children else []

    def generation(self, entry: Entry) -> tuple[int, list[Record]]:
        return self.history(entry.key, whole=False)

    def terminate(self, entry: Entry) -> SimRun:
        run = self.entry(entry.key)
        for job in list(run.jobs.values()):
            work.drop(self.world, job)
        if run.execution is not None:
            fields = run.copy_of_state()  # before any `finally` block can change them
            run.execution.close()
            run.execution.workflow = fields
        late = [(time, records.UNDELIVERED, *rest) for time, kind, *rest in run.inbox or () if kind == records.EVENT]
        if not run.history:
            run.fields = run.copy_of_state()
        run.history += [(self.now(), records.TERMINATED, 0, "", None), *late]
        run.outcome = run.inbox = None
        self.world.end(run, Status.TERMINATED)
        return run

    def reopen(self, entry: Entry, marker: Record | None) -> bool:
        run = self.entry(entry.key)
        if marker is not None:
            run.history.append(marker)
        # Today's class, so that a fix in a notebook cell applies.
        opening = Opening(run.workflow, run.version, run.definition.module, "", "", None, None)
        definition = self._named(opening, otherwise=run.definition)
        run.ended = run.outcome = None
        run.unload(Status.RUNNING)
        self.world.clock.book(self.now(), RESULT, World.load, run, definition)
        return True

    def offers(self, key: str | None = None) -> list[Offer]:
        run_id, _, _ = (key or "").rpartition(":")
        runs = (run for run in kept(self.world.runs) if run.jobs)
        found = [
            Offer(run.key, run.id, job.step, job.key, job.task.name, job.task.module, job.arguments, job.queued)
            for run in runs
            if key is None or run.run_id == run_id
            for job in run.jobs.values()
            if job.task.manual and key in (None, job.key) and job.stand_in is None
        ]
        return sorted(found, key=lambda offer: offer.queued)

    def finish(self, offer: Offer, kind: str, data: str) -> bool:
        run = self.entry(offer.run)
        work.drop(self.world, run.jobs[offer.step])
        self.post(run, (self.now(), kind, offer.step, offer.name, data))
        return True

    def _named(self, opening: Opening, otherwise: Definition | None = None) -> Definition:
        try:
            return find_workflow(opening.workflow, opening.version, opening.module)
        except Error:
            known: Definition | None = otherwise or self.world.workflows.newest((opening.workflow, opening.version))
            if known is None:
                raise
            return known


def _begin(world: World, run: SimRun, opening: Opening) -> None:
    if run.ended is None:
        world.begin(run, opening.fields, opening.options)
