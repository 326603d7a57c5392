"""What users write to describe the world: `Stub`, `Pool` and `Inject`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

from wfsim.engine.codec import check_name
from wfsim.engine.errors import BadValue
from wfsim.engine.model import Event
from wfsim.engine.task import Calls, Task
from wfsim.sim import sources
from wfsim.sim.case import Case
from wfsim.sim.dist import as_dist
from wfsim.timing.calendar import hours
from wfsim.timing.hours import Hours
from wfsim.timing.instant import to_instant

type TaskKey = Task[..., Any] | Calls | str


class Setting:
    """A frozen description, which forks share."""

    def replace(self, **changes: Any) -> Self:
        """A copy with those changes."""
        return replace(self, **changes)  # type: ignore[type-var]

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        values = ((each, getattr(self, each.name)) for each in fields(self))  # type: ignore[arg-type]
        given = (
            f"{each.name}={getattr(value, '__name__', None) or repr(value)}"
            for each, value in values
            if value is not each.default and not (isinstance(value, dict | tuple) and not value)
        )
        return f"{type(self).__name__}({', '.join(given)})"


@dataclass(frozen=True, repr=False)
class Pool(Setting):
    """Shared capacity, of people or workers: `size` around the clock, or a count for each of some `shifts`.

    Overlapping shifts add up, and work in hand at a shift's end is finished as overtime. `hourly_cost` is per person on
    duty, and an hour of overtime costs `hourly_cost * overtime_multiplier`.
    """

    name: str
    size: int | None = None
    shifts: Mapping[Hours | str, int] | None = None
    hourly_cost: float = 0.0
    overtime_multiplier: float = 1.0

    def __post_init__(self) -> None:
        check_name(self.name, "A pool's name")
        if (self.size is None) == (self.shifts is None):
            raise BadValue(f"The pool {self.name!r} needs either size=3 or shifts={{wf.calendar.hours(...): 3}}.")
        self.crews()
        sources.checked(self.hourly_cost, sources.amount, f"The pool {self.name!r}")
        multiplier = self.overtime_multiplier
        if sources.checked(multiplier, sources.amount, f"overtime_multiplier of the pool {self.name!r}") < 0:
            raise BadValue(f"overtime_multiplier of the pool {self.name!r} must be zero or more, got {multiplier!r}.")

    def crews(self) -> list[tuple[Hours | None, int]]:
        """Each shift's hours and head count. No hours means always."""
        if self.shifts is None:
            return [(None, sources.checked(self.size, sources.count, f"The size of the pool {self.name!r}"))]
        if not isinstance(self.shifts, Mapping) or not all(isinstance(each, Hours | str) for each in self.shifts):
            raise BadValue('shifts= maps working hours to a count, like {wf.calendar.hours("mon-fri 9:00-17:00"): 3}.')
        return [
            (hours(when) if isinstance(when, str) else when, sources.checked(size, sources.count, f"The shift {when}"))
            for when, size in self.shifts.items()
        ]


@dataclass(frozen=True, repr=False, kw_only=True)
class Stub(Setting):
    """Stands in for a task. Its body runs only with `real=True`.

    `takes` is how long an attempt lasts, `fails` its chance to raise `error`, and `cost` its price. Attempts that
    start within one of the `outages` fail. `patience` is how long a job waits for its `pool` before it gives up.
    """

    takes: Any = 0
    returns: Any = None
    fails: Any = 0.0
    error: Any = None
    cost: Any = 0.0
    pool: Pool | str | None = None
    patience: Any = None
    outages: Iterable[tuple[Any, Any]] = ()
    real: bool = False

    def __post_init__(self) -> None:
        checks = {"takes": sources.duration, "patience": sources.duration}
        for name, convert in (checks | {"fails": sources.chance, "cost": sources.amount}).items():
            sources.validate(getattr(self, name), convert, f"A stub's {name}")
        for name in ("returns", "error", "pool"):
            sources.refuse_other_arguments(getattr(self, name), f"A stub's {name}")
        if not isinstance(self.outages, Iterable):
            raise BadValue("Outages are the same for all cases: give (start, end) pairs, or use fails=lambda case: ...")
        object.__setattr__(self, "outages", tuple(self.outages))
        self.outage_spans(0)
        if self.real and self.returns is not None:
            raise BadValue("A stub with real=True gets its result from the task's body. Leave out returns=.")
        if self.error is not None and not self.outages and self.fails is Stub.fails:
            raise BadValue("error= is what a stub fails with, but this one never fails. Add fails= or outages=.")
        if self.patience is not None and self.pool is None:
            raise BadValue("patience= limits the wait for a pool, but this stub has none. Add pool=.")
        if not (isinstance(self.pool, Pool | str | None) or sources.is_function(self.pool)):
            raise BadValue(f'pool= takes a wf.Pool or its name, like wf.Pool("agents", size=3), not {self.pool!r}.')

    def outage_spans(self, origin: int) -> list[tuple[int, int]]:
        """The outages as instants. An end may be a time, or a duration after the simulation's start."""

        def instant(value: Any) -> int:
            is_time = hasattr(value, "tzinfo") or (isinstance(value, str) and value.count("-") >= 2)
            return to_instant(value) if is_time else origin + sources.duration(value)

        spans = []
        for outage in self.outages:
            if not isinstance(outage, tuple | list) or len(outage) != 2:
                raise BadValue(f'outages= takes (start, end) pairs, like [("2d", "2d4h")], but got {outage!r}.')
            spans.append((instant(outage[0]), instant(outage[1])))
            if origin and spans[-1][0] >= spans[-1][1]:
                raise BadValue(f"The outage {outage!r} does not end after it starts. Give (start, end).")
        return spans


class Update:
    """For `wf.Inject`: a call of one of the workflow's updates."""

    def __init__(self, name: str | Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.name, self.args, self.kwargs = name if isinstance(name, str) else name.__name__, args, kwargs

    def __repr__(self) -> str:
        given = [*map(repr, (self.name, *self.args)), *(f"{name}={value!r}" for name, value in self.kwargs.items())]
        return f"Update({', '.join(given)})"


class Cancel:
    """For `wf.Inject`: a cancel of the run."""

    def __repr__(self) -> str:
        return "Cancel()"


@dataclass(frozen=True, repr=False)
class Inject(Setting):
    """What the outside world does: an event, a `wf.Update` or a `wf.Cancel`.

    It is armed when the case starts or, with `on`, each time that task succeeds. With `chance` it then fires `after`
    a delay, if `when` holds by then, and again `every` so often, at most `times` times. Of one `group` only the
    earliest fires. `key` keys its draws. `to` gives the id of another run to send it to.
    """

    event: Any
    _: KW_ONLY
    after: Any = None
    chance: Any = 1.0
    on: TaskKey | None = None
    when: Callable[[Case], object] | None = None
    every: Any = None
    times: Any = None
    group: str | None = None
    key: str | None = None
    to: str | Callable[[Case], str] | None = None

    def __post_init__(self) -> None:
        if not (as_dist(self.event) or sources.is_function(self.event)):
            action(self.event)
        checks = {"after": sources.duration, "every": sources.duration}
        for name, convert in (checks | {"chance": sources.chance, "times": sources.count}).items():
            sources.validate(getattr(self, name), convert, f"An injection's {name}")
        for name in ("event", "when", "to"):
            sources.refuse_other_arguments(getattr(self, name), f"An injection's {name}")
        steady = self.every is not None and not as_dist(self.every) and not sources.is_function(self.every)
        if steady and self.times is None and not sources.duration(self.every):
            raise BadValue("With every=0 time would never pass. Give a longer one, or limit it with times=.")
        if self.times is not None and self.every is None and self.on is None and self.times != 1:
            raise BadValue('times= limits repeats, but nothing repeats this injection. Add every=, such as "1d".')
        if self.when is not None and not callable(self.when) and as_dist(self.when) is None:
            raise BadValue(f"when= takes a function, like `lambda case: case.state.reminded`, not {self.when!r}.")
        if self.on is not None:
            task_name(self.on, "on=")


def action(value: Any) -> Event | Update | Cancel | None:
    """What an injection does. A class stands for its instance without arguments, and None for nothing."""
    value = value() if isinstance(value, type) and issubclass(value, Event | Cancel) else value
    if not isinstance(value, Event | Update | Cancel | None):
        raise BadValue(f"{value!r} cannot be injected. Give an event, a wf.Update(...) or a wf.Cancel().")
    return value


def task_name(key: object, where: str) -> str:
    """The name of the task that a key stands for."""
    if isinstance(key, Calls):
        return key.task.name
    if not isinstance(key, Task | str):
        is_method = hasattr(key, "matching")  # of a connector
        fix = f"Write {key!r}.matching() for all its calls" if is_method else "Mark the function with @wf.task"
        raise BadValue(f"{where} takes a task or its name, but got {key!r}. {fix}.")
    return key if isinstance(key, str) else key.name
