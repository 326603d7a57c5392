"""The simulation host: it keeps runs live, gives them their inputs on time, and carries out their commands."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import heappush
from typing import TYPE_CHECKING, Any, NoReturn

from wfsim.engine import records
from wfsim.engine.calls import QUEUED
from wfsim.engine.definition import Definition
from wfsim.engine.errors import BadValue, describe
from wfsim.engine.execution import Execution
from wfsim.engine.records import OFFER, Command, Record, Status
from wfsim.engine.registry import Registry
from wfsim.runtime import rules
from wfsim.runtime.backend import SCHEDULE
from wfsim.sim import people, work
from wfsim.sim.clock import INPUT, VirtualClock, withdraw
from wfsim.sim.draws import Draws
from wfsim.sim.independence import CaseInteraction, ExecutionMode
from wfsim.sim.model import Inject, Pool, Stub, TaskKey
from wfsim.sim.runs import SimRun, kept
from wfsim.sim.stubs import Stubs
from wfsim.timing.instant import format_instant

if TYPE_CHECKING:
    from wfsim.runtime.backend import Books
    from wfsim.sim.population import Population

_RUNNING, _PAUSED = Status.RUNNING, Status.PAUSED


class World:
    """All of a simulation's state."""

    books: Books

    def __init__(
        self,
        clock: VirtualClock,
        draws: Draws,
        tasks: Mapping[TaskKey, Stub],
        events: Iterable[Inject],
        pools: Sequence[Pool],
    ) -> None:
        self.clock, self.draws, clock.owner = clock, draws, self
        self.stubs = Stubs(tasks, pools, draws, clock.origin)
        self.people = people.People(events, self.stubs, draws)
        self.workflows = Registry[tuple[str, int]]("workflow")
        self.population: Population | None = None
        self.runs: list[SimRun | Status] = []  # by key; of a run that has been let go, just how it ended
        self.newest: dict[str, int] = {}
        self.numbered = 0  # how many of the first runs are "case:<key>", and so need no place in `newest`
        self.strays: list[tuple[int, Record]] = []  # events for nobody, by their senders' keys
        self.cases = 0
        self.mode = ExecutionMode.INTERACTING
        self.close_when_collected()

    def close_when_collected(self) -> None:
        """Unload the runs before the collector can run their `finally` blocks on another run's time."""
        self.close = weakref.finalize(self, _close_all, self.runs)

    def dismantle(self) -> None:
        """Free everything now, without waiting for the collector."""
        self.close()
        self.runs.clear()
        self.newest.clear()
        self.clock._queue.clear()
        self.population = None

    def let_go(self, run: SimRun) -> None:
        """Forget an open run that nothing can reach any more."""
        if run.execution is not None:
            run.execution.close()
        run.alarm, self.runs[run.key] = None, run.status
        run.jobs.clear()

    def begin(self, run: SimRun, fields: str, options: str | None, workflow: Any = None) -> None:
        """Take a new run's first turn."""
        execution = run.execution = Execution(run.definition, run.id, run.run_id, self.clock._now)
        run.history = execution.history
        if workflow is None and (self.population is None or run.index < 100) and not run.definition.codec.is_flat:
            run.check_at = 0
        try:
            execution.start(fields, options, workflow)
        except BaseException as error:
            run.opening = fields, options, execution.now
            self._block(run, error)
        if self.people.at_start and run.root is None and self._is_case(run):
            if run.started > execution.now:
                self.clock.book(run.started, INPUT, people.arm_all, run)
            else:
                people.arm_all(self, run)
        self.follow_up(run, execution)

    def deliver(self, run: SimRun, record: Record) -> None:
        """Give a run an input now."""
        execution = run.execution
        if execution is None:
            return self._set_aside(run, record)
        try:
            execution.apply(record)
        except BaseException as error:
            run.inbox = [record]
            self._block(run, error)
        return self.follow_up(run, execution)

    def wake(self, run: SimRun, _: None = None) -> None:
        """Fire a run's timers that are due."""
        run.alarm = None
        self.follow_up(run, run.execution)  # type: ignore[arg-type]

    def follow_up(self, run: SimRun, execution: Execution) -> None:
        """Do what a run's turn calls for."""
        timers, commands = execution.timers, execution.commands
        if (timers and timers[0][0] <= self.clock._now) or execution.held:
            try:
                execution.advance(self.clock._now)
            except BaseException as error:
                self._block(run, error)
        if run.check_at is not None:
            try:
                run.check_fields(execution)
            except BadValue as error:
                execution.close()
                self._block(run, error)
        if commands:
            if len(commands) == 1 and commands[0][0] is OFFER:
                queue = self.clock._queue
                try:
                    work.offer(self, run, commands.pop()[2], queue[0][0] == self.clock._now if queue else False, True)
                except Exception as error:
                    self.trip(run, error)
            else:
                execution.commands = []
                self._carry_out(run, commands)
        status = execution.status
        if status is not _RUNNING and status is not _PAUSED:
            self.end(run, status)
        elif timers or run.alarm is not None:
            self.set_alarm(run, execution.wake_at())

    def set_alarm(self, run: SimRun, time: int | None) -> None:
        """Wake the run at that time, and at no other."""
        alarm = run.alarm
        if alarm is not None:
            if alarm[0] == time:
                return
            withdraw(alarm)
            run.alarm = None
        if time is not None:
            clock = self.clock
            run.alarm = alarm = [time, INPUT, next(clock._eid), World.wake, run, None]
            heappush(clock._queue, alarm)

    def end(self, run: SimRun, status: Status) -> None:
        """A run has ended."""
        execution = run.execution
        if execution is not None:
            run.outcome = execution.outcome
        run.ended = self.clock._now
        run.unload(status)
        if run.alarm is not None:
            self.set_alarm(run, None)
        if (run.parent is not None or run.children is not None) and status is not Status.TERMINATED:
            rules.ended(self.books, run)
        if self.population is not None:
            self.population.ended(run, status, execution)

    def load(self, run: SimRun, definition: Definition, then: Callable[[World, SimRun], None] | None = None) -> None:
        """Bring a run to life from its history, and give it what it has yet to take, each at its own time."""
        if run.ended is not None:
            return
        run.definition = definition
        try:
            if run.history:
                execution = run.execution = run.rebuilt(definition)
            else:
                assert run.opening is not None
                fields, options, created = run.opening
                execution = run.execution = Execution(definition, run.id, run.run_id, created)
                execution.start(fields, options)
            run.history, taken = execution.history, 0
            try:
                for record in run.inbox or ():
                    execution.apply(record)
                    taken += 1
            finally:
                run.inbox = run.inbox and run.inbox[taken:]
        except BaseException as error:
            self._block(run, error)
        (then or work.offer_again)(self, run)
        self.follow_up(run, execution)

    def find(self, id: str) -> SimRun | None:
        """The newest run with that id."""
        key = self.newest.get(id)
        if key is None:
            if not self.numbered:
                return None
            prefix, _, digits = id.partition(":")
            index = int(digits) if prefix == "case" and digits.isdecimal() and len(digits) < 12 else -1
            if f"case:{index}" != id or not 0 <= index < self.numbered:
                return None
            key = index
        run = self.runs[key]
        return run if isinstance(run, SimRun) else SimRun.gone(key, id, run)

    def trip(self, run: SimRun, error: Exception) -> NoReturn:
        """The scenario's own code has raised on a run's behalf. Block the run, which would otherwise wait for ever."""
        if run.execution is None:
            raise error
        run.execution.close()
        run.execution.commands.clear()
        self._block(run, error)

    def missed(self, run: SimRun, record: Record) -> None:
        """Note an event that was not delivered."""
        if self.population is not None:
            self.population.ledger.missed.append((run.key, record))
        elif run.ended is not None:
            run.history.append(record)
        else:
            self.strays.append((run.key, record))

    def _is_case(self, run: SimRun) -> bool:
        return run.definition.name != SCHEDULE if self.population is None else self.population.is_case(run)

    def _carry_out(self, run: SimRun, commands: list[Command]) -> None:
        if self.mode is not ExecutionMode.INTERACTING and any(map(_addresses_run_by_id, commands)):
            raise CaseInteraction
        crowded = self.clock.next_due() == self.clock.micros()
        try:
            for kind, position, subject in commands:
                if kind is OFFER and subject.id == position and subject.phase is QUEUED:
                    work.offer(self, run, subject, crowded, alone=False)
                elif kind is records.WITHDRAW:
                    work.drop(self, run.jobs.get(subject))
        except Exception as error:
            self.trip(run, error)
        finally:
            rules.carry_out(self.books, run, commands)

    def _set_aside(self, run: SimRun, record: Record) -> None:
        """An input for a run that is not live."""
        if run.ended is None:
            run.inbox = run.inbox or []
            run.inbox.append(record)
        elif record[1] == records.EVENT:
            self.missed(run, (record[0], records.UNDELIVERED, *record[2:]))

    def _block(self, run: SimRun, error: BaseException) -> NoReturn:
        """A bug: keep the run as it last was, so that it can be retried, and raise."""
        broken, run.execution = run.execution, None
        withdraw(run.alarm)
        run.alarm, run.outcome = None, describe(error, trace=True)
        if broken is not None and run.history:
            self._carry_out(run, broken.commands)
            opened = next(record for record in reversed(run.history) if record[1] == records.STARTED)
            if broken.definition.key == (opened[3], opened[2]):
                run.definition = broken.definition
        run.fields = None  # the failed turn may have changed them, so they come from a replay when asked for
        run.unload(Status.BLOCKED)
        error.add_note(f"In run {run.id!r} of {run.workflow}, at {format_instant(self.clock._now)} simulated time.")
        raise error


def _addresses_run_by_id(command: Command) -> bool:
    kind, _, subject = command
    return kind is records.SEND or (kind is records.START_CHILD and subject.named)


def _close_all(runs: list[SimRun | Status]) -> None:
    for run in kept(runs):
        if run.execution is not None:
            run.execution.close()
