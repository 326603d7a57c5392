"""A pool at work: who is on duty, who is busy, and which jobs wait."""

from __future__ import annotations

import math
from itertools import takewhile
from struct import Struct
from typing import TYPE_CHECKING

from wfsim.results.ledger import INT64, NEVER
from wfsim.results.results import PoolLog, ShiftLog
from wfsim.sim.model import Pool
from wfsim.timing.hours import Hours

if TYPE_CHECKING:
    from wfsim.sim.clock import Appointment
    from wfsim.sim.work import Job

log_entry = Struct(f"5{INT64}").pack  # queued, started, left, the crew's number and the run's key


class Crew:
    """The people of one shift. Their overtime keeps nobody on another shift from starting."""

    def __init__(self, number: int, hours: Hours | None, size: int) -> None:
        self.number, self.hours, self.size = number, hours, size
        self.free = size
        self.opens, self.closes = -math.inf, math.inf if hours is None else -math.inf


class Desk:
    """The state of one pool. Jobs wait by priority, and then in order of arrival."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.crews = [Crew(number, *crew) for number, crew in enumerate(pool.crews())]
        self.waiting: list[tuple[int, int, Job]] = []  # a heap, in which withdrawn jobs stay until they come up
        self.appointment: Appointment | None = None  # when it next looks at its queue
        self.log = bytearray()  # an entry for each job that has left
        self.has_shifts = pool.shifts is not None
        self.is_staffed = any(crew.size for crew in self.crews)
        self._on_duty: list[Crew] = []
        self._next_change = -math.inf if self.has_shifts else math.inf

    def free_crew(self, now: int) -> Crew | None:
        """A crew with somebody free: of several, the one that stays longest."""
        if not self.has_shifts:
            crew = self.crews[0]
            return crew if crew.free else None
        if now >= self._next_change:
            self._change_shifts(now)
        for crew in self._on_duty:
            if crew.free:
                return crew
        return None

    def next_opening(self) -> int | None:
        """When to look at the queue again for the roster's sake, if ever."""
        return None if self._next_change == math.inf else int(self._next_change)

    def report(self, start: int, until: int, open_jobs: list[Job]) -> PoolLog:
        """The log so far, with the jobs that are still here."""
        jobs = self.log[:]
        for job in open_jobs:
            jobs += log_entry(job.queued, job.started, NEVER, job.crew.number if job.crew else 0, job.run.key)
        shifts = []
        for crew in self.crews:
            spans = [(start, until)]
            if crew.hours:
                spans = list(takewhile(lambda span: span[0] < until, crew.hours.spans(start)))
            shifts.append(ShiftLog(crew.size, spans))
        hourly_cost = float(self.pool.hourly_cost)
        overtime_cost = hourly_cost * float(self.pool.overtime_multiplier)
        return PoolLog(self.pool.name, hourly_cost, overtime_cost, bytes(jobs), shifts, until)

    def _change_shifts(self, now: int) -> None:
        staffed = [crew for crew in self.crews if crew.size]
        for crew in staffed:
            if crew.hours is not None and now >= crew.closes:
                crew.opens, crew.closes = next(crew.hours.spans(now))
        self._on_duty = sorted((crew for crew in staffed if crew.opens <= now), key=lambda crew: -crew.closes)
        changes = (crew.closes if crew.opens <= now else crew.opens for crew in staffed)
        self._next_change = min(changes, default=math.inf)
