"""Stubs made ready for one simulation, and matched to the tasks that workflows call."""

from __future__ import annotations

import inspect
import secrets
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from wfsim.engine import records
from wfsim.engine.attempt import Attempt, Outcome, TaskInfo, failure
from wfsim.engine.errors import BadValue, NotFound, suggestion
from wfsim.engine.registry import TASKS, Registry
from wfsim.engine.task import Calls, Task, refuse_namesakes
from wfsim.sim import sources
from wfsim.sim.case import Case
from wfsim.sim.dist import as_dist
from wfsim.sim.draws import Draws
from wfsim.sim.model import Pool, Stub, TaskKey, task_name
from wfsim.sim.pools import Desk
from wfsim.sim.sources import Source

if TYPE_CHECKING:
    from wfsim.sim.work import Job

_ANY = "*"  # the key of the stub for every task that has none of its own


class SimulatedError(Exception):
    """What a stub fails with unless it is given an `error`."""


class Outage(ConnectionError):
    """What a stub fails with during an outage unless it is given an `error`."""


class StandIn:
    """One stub, bound to its task and to the simulation's draws."""

    def __init__(self, stub: Stub, task: Task[..., Any], label: str, draws: Draws, origin: int) -> None:
        def source(name: str, setting: Any, convert: sources.Convert) -> Source:
            return Source(setting, convert, f"The stub of {label}, {name}=", draws, f"task:{label}:{name}")

        self.stub, self.label = stub, label
        self.takes = source("takes", stub.takes or 0, sources.duration)
        self.fails = source("fails", stub.fails or 0, sources.chance)
        self.cost = source("cost", stub.cost or 0, sources.amount)
        self.error = source("error", stub.error, _as_error)
        self.patience = None if stub.patience is None else source("patience", stub.patience, sources.duration)
        self.returns = None if stub.real else source("returns", stub.returns, task.signature.result.encode)
        self.luck = draws.uniforms(f"task:{label}:luck")
        self.outages = stub.outage_spans(origin)
        self.desk: Desk | None = None
        # A real service must not take a second simulation's calls for resends of the first one's.
        self._nonce = secrets.token_hex(4) if stub.real else ""
        # The usual stub, whose every attempt succeeds with one result at no cost, needs no look at the case.
        self.usual: Outcome | None = None
        varies = sources.is_function(stub.returns) or as_dist(stub.returns) or self.takes.needs_case
        if self.returns and not (varies or stub.fails or stub.cost or self.outages):
            self.usual = records.TASK_COMPLETED, self.returns.at(0, 0)

    def attempt(self, case: Case, job: Job) -> Outcome:
        """How an attempt that starts now will end."""
        stub, number = self.stub, job.number
        down = any(start <= job.started < end for start, end in self.outages)
        if down or (stub.fails and self.luck.at(case.index, number) < self.fails.of(case, number)):
            usual = Outage("the service is down") if down else SimulatedError(f"the stub of {self.label} failed")
            return failure(self.error.of(case, number) or usual, final=job.task.manual)  # as by `fail`
        if self.returns is not None:
            return records.TASK_COMPLETED, self.returns.of(case, number)
        info = TaskInfo(job.task.name, job.run.id, job.attempt, f"{self._nonce}:{job.key}", job.task.timeout)
        return _run_for_real(Attempt(job.task, job.arguments, info))


class Stubs:
    """Finds the stand-in for each call, by the task's name."""

    def __init__(self, tasks: Mapping[TaskKey, Stub], pools: Sequence[Pool], draws: Draws, origin: int) -> None:
        self._draws, self._origin = draws, origin
        self._given: dict[str, dict[Calls | None, Stub]] = {}
        self._seen = Registry[str]("task")
        self._patterned: dict[tuple[Task[..., Any], Calls | None], StandIn] = {}
        self.by_task: dict[Task[..., Any], StandIn] = {}
        self._replaced = {pool.name for pool in pools}
        self.desks = {pool.name: Desk(pool) for pool in pools}
        refuse_namesakes(key for key in tasks if isinstance(key, Task))
        for key, stub in tasks.items():
            self._given.setdefault(self.name_of(key), {})[key if isinstance(key, Calls) else None] = stub
            if isinstance(stub.pool, Pool):
                self.desk(stub.pool)
        self._refuse_idle_pools(pools, [stub.pool for stub in tasks.values()])
        self.any_real = any(stub.real for stub in tasks.values())

    def _refuse_idle_pools(self, pools: Sequence[Pool], wanted: list[Any]) -> None:
        """A pool that no stub uses would make a staffing comparison find no difference."""
        used = {getattr(each, "name", each) for each in wanted if each is not None}
        for number, pool in enumerate(pools):
            if any(other.name == pool.name for other in pools[:number]):
                raise BadValue(f"pools= has two pools named {pool.name!r}. Keep one.")
            if pool.name not in used and not any(map(sources.is_function, wanted)):
                raise BadValue(f"No stub uses the pool {pool.name!r} of pools=. {suggestion(pool.name, used)}")

    def name_of(self, key: TaskKey) -> str:
        """The name that a key stands for, once it is known to be a task's, and only one module's."""
        name = task_name(key, "A key of tasks=")
        if not isinstance(key, str):
            task = key.task if isinstance(key, Calls) else key
            self._seen.add_alone(name, task.module, task)
        elif name not in TASKS and name != _ANY:
            raise NotFound(f"No task is named {name!r}. {suggestion(name, TASKS.names())}")
        return name

    def task(self, name: str) -> Task[..., Any]:
        """The task of that name."""
        found: Task[..., Any] = self._seen.newest(name) or TASKS.find(name)
        return found

    def desk(self, pool: Pool | str) -> Desk:
        """The one desk for a pool's name."""
        if isinstance(pool, str):
            if pool not in self.desks:
                raise NotFound(f"No pool is named {pool!r}. Add pools=[wf.Pool({pool!r}, size=...)].")
            return self.desks[pool]
        if pool.name not in self.desks:
            self.desks[pool.name] = Desk(pool)
        elif pool.name not in self._replaced and self.desks[pool.name].pool != pool:
            raise BadValue(f"Two different pools are named {pool.name!r}. Use one for both stubs, or rename one.")
        return self.desks[pool.name]

    def find(self, task: Task[..., Any], arguments: str, by_hand: bool) -> StandIn | None:
        """The stand-in for a call. None leaves a manual task to whoever drives the simulation by hand."""
        given = self._given.get(self.name_of(task), {})
        patterns = [each for each in given if each is not None]
        chosen = next((each for each in patterns if matches(each, task, arguments)), None)
        if (task, chosen) in self._patterned:
            return self._patterned[task, chosen]
        stub = given.get(chosen) or (None if task.manual else self._given.get(_ANY, {}).get(None))
        if stub is None and task.manual and by_hand:
            return None
        if stub is None and (task.manual or not task.signature.returns_nothing):
            raise _missing(task, arguments)
        stub = stub or Stub()
        if stub.returns is None and not stub.real and stub.fails != 1:
            try:
                task.signature.result.encode(None)
            except BadValue:
                raise _missing(task, arguments, "Its stub has no returns=") from None
        elif stub.returns is None and not stub.real:
            stub = stub.replace(returns=lambda case: None)  # it always fails, so this is never asked
        made = StandIn(stub, task, (chosen or task).name, self._draws, self._origin)
        if isinstance(stub.pool, Pool | str):
            made.desk = self.desk(stub.pool)
        self._patterned[task, chosen] = made
        if not patterns:
            self.by_task[task] = made
        return made


def matches(calls: Calls, task: Task[..., Any], arguments: str) -> bool:
    """Whether a call is one of those."""
    return calls.test(task.signature.decode(arguments).arguments)


def _missing(task: Task[..., Any], arguments: str, cause: str = "It has no stub") -> BadValue:
    hint = task.signature.hints.get("return")
    returns = "takes='1h'" if task.signature.returns_nothing else "returns=..."
    kind = f", where ... is a {getattr(hint, '__name__', hint)}" if hint and "..." in returns else ""
    other = "" if hint else " If it returns nothing, annotate it `-> None` and it needs no stub."
    return BadValue(
        f"The task {task.name} cannot be simulated. {cause}, and a task's body never runs in a simulation. "
        f"Add tasks={{{task.stub_key(arguments)}: wf.Stub({returns})}}{kind}, or wf.Stub(real=True) to run it.{other}"
    )


def _as_error(value: Any) -> BaseException | None:
    if isinstance(value, type) and issubclass(value, BaseException):
        return value.__new__(value, "simulated")  # whatever arguments its constructor wants
    if isinstance(value, str):
        return SimulatedError(value)
    if not isinstance(value, BaseException | None):
        raise ValueError(f"give an exception, its class or a message, not {value!r}.")
    return value


def _run_for_real(attempt: Attempt) -> Outcome:
    if inspect.iscoroutinefunction(attempt.task.fn):
        import asyncio

        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already has a loop
            thread.submit(lambda: asyncio.run(attempt.run_async())).result()
    else:
        attempt.run()
    if isinstance(attempt.error, BadValue):
        raise attempt.error
    return attempt.outcome
