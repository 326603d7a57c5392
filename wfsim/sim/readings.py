"""Which runs are measured, and when each is read into the ledger: at its end, or at the age `follow`."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable
from typing import Any

from wfsim.engine.definition import Definition
from wfsim.engine.execution import Execution
from wfsim.engine.records import Status
from wfsim.results.ledger import NEVER, Ledger
from wfsim.runtime.backend import SCHEDULE
from wfsim.sim import people
from wfsim.sim.clock import READING, Appointment, fire_event
from wfsim.sim.independence import ExecutionMode
from wfsim.sim.runs import SimRun, kept
from wfsim.sim.scenario import Scenario
from wfsim.sim.world import World
from wfsim.timing.duration import DAY, SECOND, to_micros

FOREVER = 2**62

_LAST = READING + 1
# How long to wait, at least, for another run to end a measured case that has no timer of its own.
_MIN_IDLE_ARRIVAL_COUNT = 2000
_MIN_IDLE_TIME = 90 * DAY
_FAILED = Status.FAILED
_TEXT = {status: status.value for status in Status}


class Finished(BaseException):
    """Stops the clock once the last measured case has been read."""


class Readings:
    """The measuring side of a scenario. With `horizon`, every case is read at the end of the measured span."""

    # Python's quick attributes stop at thirty for each class, unless they are slots.
    __slots__ = (
        *("world", "scenario", "horizon", "follow", "sample", "opens", "closes", "ledger", "measured", "unread"),
        *("closed", "last_start", "last_read", "any_ended", "unfinished", "reads_in_line", "_lets_go"),
        *("_to_read", "_to_sample", "definition", "cases_interact", "_progress"),
    )

    def __init__(self, world: World, definition: Definition, scenario: Scenario, horizon: bool) -> None:
        self.definition = definition
        self.world, self.scenario, self.horizon = world, scenario, horizon
        self.follow = None if scenario.follow is None or horizon else to_micros(scenario.follow)
        self.sample = None if scenario.sample is None else to_micros(scenario.sample)
        self.opens = world.clock.origin + (0 if horizon else to_micros(scenario.warmup or 0))
        self.closes = FOREVER if scenario.duration is None else self.opens + to_micros(scenario.duration)
        self.cases_interact = scenario.has_pool or world.mode is ExecutionMode.INTERACTING
        self._progress = (-1, 0)  # `unread` and the case count, at the last check that found `unread` changed
        self.ledger = Ledger()
        self.ledger.event_types = world.people.event_types
        self.measured = self.unread = 0
        self.closed = False  # no more measured cases will come
        self.last_start = self.last_read = self.opens
        self.any_ended = False
        self.unfinished: str | None = None  # the first case that was read while open, in words
        self.reads_in_line = self.follow is not None
        self._lets_go = not scenario.processes  # which may look at any run later
        # Every case waits equally long for these, so only the first in line needs an appointment.
        self._to_read: deque[SimRun] = deque()
        self._to_sample: deque[tuple[int, SimRun]] = deque()

    def admit(self, run: SimRun) -> None:
        """Measure a run that did not arrive by the scenario, if its case or its time says so."""
        root = run.root
        if root is None:
            in_time = self.horizon or (self.opens <= run.started < self.closes and not self.closed)
            if in_time and (run.workflow != SCHEDULE if self.horizon else self.is_case(run)):
                self.measure(run)
        elif root.counted and (self.follow is None or self.world.clock.micros() <= root.started + self.follow):
            run.measured = run.counted = True
            self.unread += 1
            root.counts.setdefault("family", []).append(run)

    def is_case(self, run: SimRun) -> bool:
        """Whether a run is of the scenario's workflow. Others that a process starts are part of the scenery."""
        return run.definition.name == self.definition.name

    def measure(self, run: SimRun) -> None:
        """Count a case in."""
        run.measured = run.counted = True
        self.measured += 1
        self.unread += 1
        if run.started > self.last_start:
            self.last_start = run.started
        if self.reads_in_line:
            self._line_up(run)
        if self.sample is not None:
            self._book(max(run.started, self.world.clock.micros()), self._first_sample, run)

    def ended(self, run: SimRun, status: Status, execution: Execution | None) -> None:
        """A run has ended."""
        if run.measured:
            self.any_ended = True
            if execution is None:
                self._enter(run, status, None, vars(run.copy_of_state()), run.history, None)
            else:
                note = run.outcome if status is _FAILED else None
                self._enter(run, status, execution.result, execution.workflow.__dict__, run.history, note)
        elif status is _FAILED and run.root is None and not self.is_case(run) and not self.ledger.background_failure:
            message = json.loads(run.outcome or "{}").get("message")
            self.ledger.background_failure = f"{run.id!r} of {run.workflow}: {message}"
        if self._lets_go:
            self.world.runs[run.key] = status

    def read_open(self, run: SimRun) -> None:
        """Take a measured run that is still open, as it stands."""
        note = run.outcome or run.waiting_for
        self.unfinished = self.unfinished or f"{run.id!r} is waiting for {run.waiting_for}"
        self._enter(run, run.status, None, vars(run.copy_of_state()), run.history[:], note)

    def open_runs(self) -> list[SimRun]:
        """The measured runs that have yet to be read, oldest first."""
        return [run for run in kept(self.world.runs) if run.measured] if self.unread else []

    def window(self) -> tuple[int, int]:
        """The measured span. Without a duration, it ends with the last case."""
        return self.opens, self.last_read if self.closes == FOREVER else self.closes

    def close(self, _: None = None) -> None:
        """The last measured case has come, so work out when to stop."""
        if self.closed:
            return
        now, self.closed = self.world.clock.micros(), True
        if self.horizon or self.follow is not None:
            end = now if self.horizon else max(now, self.last_start + (self.follow or 0))
            self._book(end, self._finish, rank=_LAST)
        else:
            self._check(max((now - self.opens) // 8, 60 * SECOND))

    def _enter(self, run: SimRun, status: Status, result: Any, fields: Any, history: Any, note: str | None) -> None:
        run.measured = False
        definition = (run.execution or run).definition
        # fmt: off
        self.ledger.add((
            run.key, (run.root or run).key, run.id, run.run_id, definition.name, definition.version, run.variant,
            _TEXT[status], result, run.started, NEVER if run.ended is None else run.ended, run.cost, note, fields,
        ), history)
        # fmt: on
        now = self.world.clock._now
        if now > self.last_read:
            self.last_read = now
        self.unread -= 1
        if self.closed and not self.unread and self.follow is None and not self.horizon:
            self._book(now, self._finish_if_done)

    def _line_up(self, run: SimRun) -> None:
        due = run.started + (self.follow or 0)
        if run.started != self.world.clock.micros():  # it starts later, so it would be out of order
            self._book(due, self._read_family, run)
            return
        self._to_read.append(run)
        if len(self._to_read) == 1:
            self._book(due, self._read)

    def _read(self, _: None) -> None:
        line, follow, now = self._to_read, self.follow or 0, self.world.clock.micros()
        while line and (line[0].started + follow <= now or not (line[0].measured or "family" in line[0].counts)):
            self._read_family(line.popleft())
        if line:
            self._book(line[0].started + follow, self._read)

    def _read_family(self, run: SimRun) -> None:
        for member in (run, *run.counts.get("family", ())):
            if member.measured:
                self.read_open(member)

    def _first_sample(self, run: SimRun) -> None:
        idle = not self._to_sample
        self._take_sample(run)
        if idle and self._to_sample:
            self._book(self._to_sample[0][0], self._sample)

    def _sample(self, _: None) -> None:
        line, now = self._to_sample, self.world.clock.micros()
        while line and line[0][0] <= now:
            self._take_sample(line.popleft()[1])
        if line:
            self._book(line[0][0], self._sample)

    def _take_sample(self, run: SimRun) -> None:
        now = self.world.clock.micros()
        # With `follow`, a case that has ended stays in the samples, or means would cover only the survivors.
        if self.follow is not None or self.horizon or run.ended is None or run.ended == now:
            self.ledger.samples.append((run.id, now - run.started, vars(run.copy_of_state()), run.key))
            if self.follow is None or now + (self.sample or 0) <= run.started + self.follow:
                self._to_sample.append((now + (self.sample or 0), run))

    def _check(self, again_after: int) -> None:
        """Finish if the cases that are left can only wait for ever, since other things may keep the clock going."""
        world = self.world
        helped = any(each[3] is fire_event or _is_for_measured(each) for each in world.clock.pending())
        queued = (job.desk for run in self.open_runs() for job in run.jobs.values())
        if not self.unread or not (helped or any(desk and desk.is_staffed for desk in queued) or self._awaits_others()):
            self._finish_after_people()
        elif self.cases_interact or self.sample:
            self._book(world.clock.micros() + again_after, self._check, 2 * again_after, _LAST)

    def _awaits_others(self) -> bool:
        """Return True while a later arrival or a background run may still end a measured case.

        That cannot be known, so the wait ends once no case has ended for longer than the simulation had run before.
        """
        world = self.world
        if world.mode is not ExecutionMode.INTERACTING:
            return False
        if self._progress[0] != self.unread:
            self._progress = (self.unread, world.cases)
        subjects = [call[4] for call in world.clock.pending() if call[3] is not _call]
        if any(subject is self for subject in subjects):  # the next arrival
            case_count = self._progress[1]
            return world.cases - case_count < max(case_count, _MIN_IDLE_ARRIVAL_COUNT)
        last_activity = max(self.last_read, self.last_start)
        idle_time = world.clock.micros() - last_activity
        return bool(subjects) and idle_time < max(last_activity - world.clock.origin, _MIN_IDLE_TIME)

    def _finish_if_done(self, _: None) -> None:
        if not self.unread:
            self._finish_after_people()

    def _finish_after_people(self) -> None:
        """No measured run will do anything more, so only what people still do to them is left."""
        clock = self.world.clock
        owed = [each[0] for each in clock.pending() if people.is_one_off(each) and each[4].counted]
        self._book(max([clock.micros(), *owed]), self._finish, rank=_LAST)

    def _finish(self, _: None) -> None:
        raise Finished

    def _book(self, time: int, method: Callable[[Any], None], detail: Any = None, rank: int = READING) -> None:
        self.world.clock.book(time, rank, _call, method, detail)


def _call(world: World, method: Callable[[Any], None], detail: Any) -> None:
    method(detail)


def _is_for_measured(appointment: Appointment) -> bool:
    run = getattr(appointment[4], "run", appointment[4])
    return isinstance(run, SimRun) and run.measured
