"""Tasks in a simulation: each attempt is a job that may queue for a pool, takes time, and ends."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

from wfsim.engine import records
from wfsim.engine.attempt import Outcome
from wfsim.engine.calls import QUEUED, WORKING, TaskCall
from wfsim.engine.records import TASK_COMPLETED
from wfsim.engine.task import Task
from wfsim.results.ledger import NEVER
from wfsim.sim.case import Case
from wfsim.sim.clock import INPUT, READING, RESULT, START, Appointment, withdraw
from wfsim.sim.pools import Crew, Desk, log_entry
from wfsim.sim.runs import SimRun
from wfsim.sim.stubs import StandIn

if TYPE_CHECKING:
    from wfsim.sim.world import World


class Job:
    """One attempt of a task, as plain data."""

    key = ""
    expires: int | None = None  # the engine's own limit on the wait

    def __init__(self, run: SimRun, call: TaskCall, stand_in: Any, now: int) -> None:
        self.run = run
        self.step = call.id
        self.task = call.task
        self.arguments = call.arguments
        self.attempt = call.attempt
        self.stand_in: StandIn = stand_in
        self.queued = now
        self.started = NEVER
        self.number = 0  # how many of this task's attempts the case made before, which keys its draws
        self.desk: Desk | None = None
        self.crew: Crew | None = None
        self.appointment: Appointment | None = None
        self.outcome: Outcome | None = None


def offer(world: World, run: SimRun, call: TaskCall, crowded: bool, alone: bool) -> None:
    """A run wants an attempt made. `alone` says that it asked for no other in this turn.

    If the instant is `crowded`, whatever else is due comes first: it may cancel the job, or bring a more urgent one.
    """
    clock, task = world.clock, call.task
    now = clock._now
    stand_in = world.stubs.by_task.get(task.original)
    if stand_in is None:
        stand_in = world.stubs.find(task.original, call.arguments, world.population is None)
    job = run.jobs[call.id] = Job(run, call, stand_in, now)
    if stand_in is None or stand_in.usual is None:
        job.key = call.key(run.run_id)
        if stand_in is None:
            return
    job.number = number = run.count(stand_in.label)
    if call.deadline is not None:
        job.expires = call.deadline
    desk = stand_in.desk
    if desk is None and stand_in.stub.pool is not None:
        desk = _chosen_desk(world, job)
    if desk is None:
        if crowded:
            job.appointment = clock.book(now, START, start, job)
        else:
            start(world, job, None)
        return
    job.desk = desk
    if not crowded and not desk.waiting and alone:
        crew = desk.free_crew(now)
        if crew is not None:
            crew.free -= 1
            job.crew = crew
            start(world, job, None)
            return
    heappush(desk.waiting, (task.priority, next(clock._eid), job))
    if stand_in.patience is not None:
        patience = stand_in.patience.of(Case(world, run, job), number)
        job.appointment = clock.book(now + patience, INPUT if patience else READING, _give_up, job)
    if desk.has_shifts or desk.crews[0].free:
        _look_again(world, desk)


def start(world: World, job: Job, elapsed: int | None) -> None:
    """Start an attempt and book its end. `elapsed` is for one that was already under way."""
    clock, run, stand_in = world.clock, job.run, job.stand_in
    now = job.started = clock._now
    if elapsed is None:
        execution = run.execution
        if execution is None:
            world.deliver(run, (now, records.TASK_STARTED, job.step, job.task.name, None))
        else:
            execution.start_task(job.step, now)
            if job.task.limited:
                world.set_alarm(run, execution.wake_at())
    if stand_in.usual is not None and elapsed is None:
        takes, job.outcome = stand_in.takes.at(run.index, job.number), stand_in.usual
    else:
        try:
            takes = _play(world, job, elapsed)
        except Exception as error:
            drop(world, job)
            world.trip(run, error)
    # One that takes no time still ends after the others that start at this instant, as it would on a worker.
    job.appointment = appointment = [now + takes, RESULT if takes else START, next(clock._eid), _end, job, None]
    heappush(clock._queue, appointment)


def _play(world: World, job: Job, elapsed: int | None) -> int:
    """Work out an attempt's outcome and cost, and give how long it has to go."""
    run, stand_in, case = job.run, job.stand_in, Case(world, job.run, job)
    job.outcome = stand_in.attempt(case, job)
    if elapsed is not None:
        return stand_in.takes.beyond(case, job.number, elapsed)[0] - elapsed
    if cost := stand_in.cost.of(case, job.number):
        run.cost += cost
        if world.population is None:
            run.charges = run.charges or []
            run.charges.append((job.started, cost))
        elif not run.counted and not world.population.is_case(run.root or run):
            world.population.ledger.background_costs.append((job.started, cost))
    return int(stand_in.takes.of(case, job.number))


def offer_again(world: World, run: SimRun) -> None:
    """A run has been retried. Offer its open attempts that an error in their stubs left without a job."""
    execution = run.execution
    assert execution is not None
    known = run.jobs.keys() | {position for _, position, _ in execution.commands}
    for call in list(execution.steps.values()):
        if isinstance(call, TaskCall) and call.phase in (QUEUED, WORKING) and call.id not in known:
            call.phase = QUEUED
            execution.commands.append((records.OFFER, call.id, call))


def resume(world: World, run: SimRun, call: TaskCall, queued: int, started: int | None) -> None:
    """Take over an attempt from a store. One that had started goes on, by whoever is free or else on overtime."""
    if started is None:
        offer(world, run, call, crowded=True, alone=False)
        job, now = run.jobs[call.id], world.clock._now
        job.queued = queued
        if job.desk is not None and (patience := job.stand_in.patience) is not None:
            withdraw(job.appointment)
            lasts = patience.beyond(Case(world, run, job), job.number, now - queued)[0]
            job.appointment = world.clock.book(queued + lasts, INPUT, _give_up, job)
        return
    stand_in = world.stubs.find(call.task.original, call.arguments, by_hand=False)
    job = run.jobs[call.id] = Job(run, call, stand_in, queued)
    job.key, job.number = call.key(run.run_id), run.count(job.stand_in.label)
    desk = job.stand_in.desk or _chosen_desk(world, job)
    if desk is not None and (crew := desk.free_crew(world.clock._now)) is not None:
        crew.free -= 1
        job.desk, job.crew = desk, crew
    start(world, job, world.clock._now - started)


def finished_job(run: SimRun, task: Task[..., Any], arguments: str, result: str) -> Job:
    """A job that a history says succeeded, for `case.args` and `case.result`."""
    job = object.__new__(Job)
    job.run, job.task, job.arguments, job.attempt, job.outcome = run, task, arguments, 1, (TASK_COMPLETED, result)
    return job


def drop(world: World, job: Job | None) -> None:
    """An attempt is no longer wanted, so whoever works on it is free."""
    if job is None:
        return
    withdraw(job.appointment)
    job.appointment = None
    del job.run.jobs[job.step]
    desk, crew = job.desk, job.crew
    if desk is not None:
        desk.log += log_entry(job.queued, job.started, world.clock._now, crew.number if crew else 0, job.run.key)
        job.desk = None
        if crew is not None:
            crew.free += 1
        _look_again(world, desk)


def _chosen_desk(world: World, job: Job) -> Desk | None:
    """The desk that a stub's function picks for a job."""
    choose: Any = job.stand_in.stub.pool
    pool = choose and choose(Case(world, job.run, job))
    return None if pool is None else world.stubs.desk(pool)


def _end(world: World, job: Job, _: None) -> None:
    clock, run, desk = world.clock, job.run, job.desk
    now, queue = clock._now, clock._queue
    kind, data = job.outcome  # type: ignore[misc]
    job.appointment = None
    del run.jobs[job.step]
    if desk is not None:
        crew = job.crew
        assert crew is not None
        crew.free += 1
        desk.log += log_entry(job.queued, job.started, now, crew.number, run.key)
    name = job.task.name
    if name in world.people.reactions and kind is TASK_COMPLETED:
        world.people.react(world, job)
    world.deliver(run, (now, kind, job.step, name, data))
    if desk is not None and desk.waiting:
        if queue and queue[0][0] == now:
            _look_again(world, desk)
        else:
            _serve(world, desk, None)


def _give_up(world: World, job: Job, _: None) -> None:
    job.appointment = None
    drop(world, job)
    world.deliver(job.run, (world.clock._now, records.TASK_EXPIRED, job.step, job.task.name, None))


def _serve(world: World, desk: Desk, _: None) -> None:
    """Start as many waiting jobs as there are people free."""
    now, waiting = world.clock._now, desk.waiting
    if desk.appointment is not None:
        withdraw(desk.appointment)
        desk.appointment = None
    while waiting and (crew := desk.free_crew(now)) is not None:
        job = heappop(waiting)[2]
        # A paused run has yet to learn that its job's wait ran out.
        if job.desk is not None and (job.expires is None or job.expires > now):
            if job.appointment is not None:
                withdraw(job.appointment)
            crew.free -= 1
            job.crew = crew
            start(world, job, None)
    if desk.has_shifts and waiting:
        _look_again(world, desk)


def _look_again(world: World, desk: Desk) -> None:
    """Book the desk's next look at its queue: now if somebody is free, or else when the shifts change."""
    now, waiting = world.clock._now, desk.waiting
    while waiting and waiting[0][2].desk is None:
        heappop(waiting)
    due = None if not waiting else now if desk.free_crew(now) is not None else desk.next_opening()
    if due != (desk.appointment and desk.appointment[0]):
        withdraw(desk.appointment)
        desk.appointment = None if due is None else world.clock.book(due, START, _serve, desk)
