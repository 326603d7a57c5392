"""`Scenario`: a population and the world that it meets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from wfsim.engine.errors import BadValue
from wfsim.sim import sources
from wfsim.sim.arrivals import Arrivals
from wfsim.sim.case import Case
from wfsim.sim.model import Inject, Pool, Setting, Stub, TaskKey, task_name
from wfsim.timing.duration import DurationLike
from wfsim.timing.instant import InstantLike, to_instant

if TYPE_CHECKING:
    from wfsim.sim.simulation import Simulation

AUTO_WARMUP = "auto"


@dataclass(frozen=True, repr=False, eq=False)
class Scenario(Setting):
    """Who arrives, and what tasks and people do.

    Cases that arrive in `duration`, after `warmup`, are measured. Each is read at the age `follow`, or else followed
    to its end, and its fields are sampled every `sample`. `inputs` gives each case's fields, and `ids` its id.
    `script` gives a case's known events, as (age, event) pairs, and `options` the `event` and `timeout` of its start.
    `pools` replace those of the same name in `tasks`. Each of `processes` is a generator function of the simulation,
    run as a SimPy process.

    `warmup="auto"` chooses the warm-up from pilot replications, and `warmup=0` declares that an empty start is
    intended. Without `warmup`, the start is empty and experiments check for initialization bias.
    """

    arrivals: Arrivals
    _: KW_ONLY
    duration: DurationLike | None = None
    warmup: DurationLike | None = None
    follow: DurationLike | None = None
    sample: DurationLike | None = None
    start: InstantLike | None = None
    inputs: Callable[[Case], Mapping[str, Any]] | Mapping[str, Any] | None = None
    ids: Callable[[Case], str] | None = None
    tasks: Mapping[Any, Stub] = field(default_factory=dict)
    events: Sequence[Inject] = ()
    script: Callable[[Case], Iterable[tuple[DurationLike, Any]]] | None = None
    options: Callable[[Case], Mapping[str, Any]] | None = None
    pools: Sequence[Pool] = ()
    processes: Sequence[Callable[[Simulation], Any]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.arrivals, Arrivals):
            raise BadValue(f'arrivals= takes a process, like wf.arrivals.poisson(50, per="1d"), not {self.arrivals!r}.')
        if self.duration is None and not self.arrivals.finite:
            raise BadValue('These arrivals never stop. Add duration=, such as "30d": the span in which cases count.')
        if self.warmup == AUTO_WARMUP and self.arrivals.finite:
            raise BadValue(
                'warmup="auto" needs arrivals that never stop, such as wf.arrivals.poisson(...) or gaps(...), '
                f"but got {self.arrivals!r}. Set warmup= to a duration, or omit it."
            )
        for name in ("duration", "warmup", "follow", "sample"):
            value = getattr(self, name)
            if value is not None and (name, value) != ("warmup", AUTO_WARMUP):
                micros = sources.checked(value, sources.duration, f"A scenario's {name}")
                if not micros and name in ("duration", "sample"):
                    raise BadValue(f'A scenario\'s {name} must be longer than zero, such as "30d".')
        if self.start is not None:
            to_instant(self.start)
        if not (self.inputs is None or callable(self.inputs) or isinstance(self.inputs, Mapping)):
            raise BadValue('inputs= takes fields by name, or a function like `lambda case: {"email": ...}`.')
        for name, example in (("ids", 'f"user:{case.index}"'), ("script", '[("2h", Paid())]'), ("options", "{...}")):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise BadValue(f"{name}= takes a function of the case, like `lambda case: {example}`.")
        for name in ("inputs", "ids", "script", "options"):
            sources.refuse_other_arguments(getattr(self, name), f"A scenario's {name}")
        object.__setattr__(self, "tasks", checked_stubs(self.tasks))
        object.__setattr__(self, "events", listed(self.events, Inject, "events"))
        object.__setattr__(self, "pools", listed(self.pools, Pool, "pools"))
        object.__setattr__(self, "processes", listed(self.processes, Callable, "processes"))

    @property
    def has_pool(self) -> bool:
        """Whether any stub uses a pool."""
        return any(stub.pool is not None for stub in self.tasks.values())

    @property
    def has_real_stub(self) -> bool:
        """Whether any stub runs the body of its task."""
        return any(stub.real for stub in self.tasks.values())

    def get_pools(self) -> dict[str, Pool]:
        """Return the pools by name, except those that only a stub's function returns."""
        pools = (*(stub.pool for stub in self.tasks.values()), *self.pools)
        return {pool.name: pool for pool in pools if isinstance(pool, Pool)}

    def _repr_html_(self) -> str:
        from wfsim.notebook.display import scenario_html

        return scenario_html(self)


def checked_stubs(tasks: Mapping[TaskKey, Stub]) -> dict[TaskKey, Stub]:
    """A copy of a mapping from tasks to stubs, if that is what it is."""
    if not isinstance(tasks, Mapping):
        raise BadValue("tasks= maps each task to its stub, like {send_email: wf.Stub(takes='2s')}.")
    for key, stub in tasks.items():
        name = task_name(key, "A key of tasks=")
        if not isinstance(stub, Stub):
            raise BadValue(f"tasks= maps {name} to {stub!r}, which is not a stub. Write wf.Stub(returns=...).")
    return dict(tasks)


def listed(values: Any, kind: Any, name: str) -> tuple[Any, ...]:
    """Some values of one kind as a tuple. One on its own will do."""
    given = tuple(values) if isinstance(values, Iterable) and not hasattr(values, "model_fields_set") else (values,)
    for each in given:
        if not isinstance(each, kind):
            wanted = "generator functions" if kind is Callable else f"wf.{kind.__name__}(...)"
            raise BadValue(f"{name}= takes a list of {wanted}, but got {each!r}.")
    return given
