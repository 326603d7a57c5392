"""A scenario's assumptions by name, so that a sweep or a widget can change one at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from wfsim.engine.errors import BadValue, NotFound, suggestion
from wfsim.engine.task import Calls
from wfsim.sim import arrivals, dist, families, people, sources
from wfsim.sim.model import Inject, Pool, TaskKey, task_name
from wfsim.sim.processes import ByHour, Poisson
from wfsim.sim.scenario import AUTO_WARMUP, Scenario
from wfsim.timing.duration import is_number, to_timedelta

type _Change = Callable[[Scenario, Any], Scenario]

_SPANS = ("duration", "warmup", "follow", "takes", "patience", "after", "every")
_WITH_A_MEAN = (families.Exponential, families.Lognormal, families.Gamma)


class _Assumption(NamedTuple):
    name: str
    value: Any
    change: _Change


def assumptions(scenario: Scenario) -> dict[str, Any]:
    """Each assumption's name and value, such as "arrivals.per_day", "send_email.fails" or "agents.size".

    A fixed duration is given as a timedelta, and a chance or a cost as a float. One that is not set is None.
    """
    return {each.name: each.value for each in _all(scenario)}


def with_assumptions(scenario: Scenario, changes: Mapping[str, Any]) -> Scenario:
    """A copy of a scenario with other values for some assumptions. It meets the same people as the original."""
    for pool in scenario.get_pools():
        if changes.get(f"{pool}.size") is not None and changes.get(f"{pool}.shifts") is not None:
            raise BadValue(f"{pool}.shifts would replace {pool}.size. Give one of them.")
    # A whole goes before its part: "arrivals" before "arrivals.per_day", and "agents.shifts" before "agents.shift1".
    for name in sorted(changes, key=lambda name: (len(name), name[-1:].isdigit())):
        found = {each.name: each.change for each in _all(scenario)}
        if name not in found:
            raise NotFound(f"The scenario has no assumption {name!r}. {suggestion(name, found)}")
        try:
            scenario = found[name](scenario, changes[name])
        except ValueError as error:
            raise BadValue(f"{name} cannot be {changes[name]!r}. {error}") from None
    return scenario


def _all(scenario: Scenario) -> Iterator[_Assumption]:
    yield from _parts("", scenario, ("arrivals", "duration", "warmup", "follow"), lambda _, changed: changed)
    if isinstance(process := scenario.arrivals, Poisson | ByHour):
        daily = 24 * process.per_hour if isinstance(process, Poisson) else sum(map(sum, process.rates)) / 7
        yield _Assumption("arrivals.per_day", float(f"{daily:.12g}"), partial(_with_rate, daily))
    if isinstance(scenario.inputs, Mapping):
        for field, value in scenario.inputs.items():
            yield _Assumption(f"inputs.{field}", value, partial(_with_input, field))
    for key, stub in scenario.tasks.items():
        fields = ("takes", "fails", "cost", "returns", "outages", *["patience"] * (stub.pool is not None))
        yield from _parts(f"{_task_label(key)}.", stub, fields, partial(_with_stub, key))
    seen = Counter[str]()
    for at, inject in enumerate(scenario.events):
        label = _inject_label(inject)
        seen[label] += 1
        label += f"#{seen[label]}" * (seen[label] > 1)
        yield from _parts(f"{label}.", inject, ("chance", "after", "every", "times"), partial(_with_inject, at))
    for pool in scenario.get_pools().values():
        yield _Assumption(f"{pool.name}.size", pool.size, partial(_with_staff, pool, "size"))
        yield _Assumption(f"{pool.name}.shifts", pool.shifts, partial(_with_staff, pool, "shifts"))
        for number, (hours, count) in enumerate((pool.shifts or {}).items(), 1):
            yield _Assumption(f"{pool.name}.shift{number}", count, partial(_with_shift, pool, hours))
        yield from _parts(f"{pool.name}.", pool, ("hourly_cost", "overtime_multiplier"), _with_pool)


def _parts(prefix: str, setting: Any, fields: tuple[str, ...], put: _Change) -> Iterator[_Assumption]:
    """Some fields of a setting, and the mean of each distribution that has one as a parameter."""

    def change(field: str, make: Callable[[Any], Any]) -> _Change:
        return lambda scenario, value: put(scenario, setting.replace(**{field: make(value)}))

    for field in fields:
        value = getattr(setting, field)
        if isinstance(value, str | int | float) and field in _SPANS and value != AUTO_WARMUP:
            value = to_timedelta(value)
        elif isinstance(value, int) and field in ("chance", "fails", "cost", "hourly_cost", "overtime_multiplier"):
            value = float(value)
        yield _Assumption(prefix + field, value, change(field, partial(_in_place_of, prefix + field, value)))
        if isinstance(value, _WITH_A_MEAN):
            yield _Assumption(f"{prefix}{field}.mean", value.mean, change(field, partial(_rescaled, value)))


def _in_place_of(name: str, old: Any, new: Any) -> Any:
    """A new value, unless it is one figure that would silently end the differences between cases."""
    drawn = dist.as_dist(old)
    varies = sources.is_function(old) if drawn is None else not isinstance(drawn, families.Constant)
    if varies and new and (isinstance(new, str | timedelta) or is_number(new)) and not name.endswith(".returns"):
        fix = f"Change {name}.mean" if isinstance(old, _WITH_A_MEAN) else "Give a distribution or a function"
        raise ValueError(
            f"It varies from case to case, and one value would end that. {fix}, or write wf.dist.constant({new!r})."
        )
    return new


def _rescaled(shape: Any, mean: Any) -> dist.Dist:
    """The same shape around another mean: the spread changes in proportion."""
    average = to_timedelta(mean).total_seconds() if shape.is_duration else sources.amount(mean)
    if average <= 0:
        return dist.exponential(timedelta(0) if shape.is_duration else average)
    spread = {"sd": shape.sd * average / shape.average} if hasattr(shape, "sd") else {}
    scaled: dist.Dist = replace(shape, average=average, **spread)
    return scaled


def _task_label(key: TaskKey) -> str:
    return key.label if isinstance(key, Calls) else task_name(key, "A task")


def _inject_label(inject: Inject) -> str:
    name = people.label(inject).replace("<lambda>", "event")
    return inject.key or (name if inject.on is None else f"{name}@{_task_label(inject.on)}")


def _with_rate(daily: float, scenario: Scenario, wanted: Any) -> Scenario:
    if wanted == float(f"{daily:.12g}"):
        return scenario
    steady, process = arrivals.poisson(wanted, per="1d"), scenario.arrivals
    if not isinstance(process, ByHour):
        return scenario.replace(arrivals=steady)
    if not daily:
        raise ValueError("These hourly rates are all zero, so they have no shape to keep. Change arrivals itself.")
    rates = [[rate * wanted / daily for rate in day] for day in process.rates]
    return scenario.replace(arrivals=arrivals.by_hour(rates, tz=process.tz))


def _with_input(field: str, scenario: Any, value: Any) -> Any:
    return scenario.replace(inputs={**scenario.inputs, field: value})


def _with_stub(key: TaskKey, scenario: Scenario, stub: Any) -> Scenario:
    return scenario.replace(tasks={**scenario.tasks, key: stub})


def _with_inject(at: int, scenario: Scenario, inject: Any) -> Scenario:
    return scenario.replace(events=[*scenario.events[:at], inject, *scenario.events[at + 1 :]])


def _with_pool(scenario: Scenario, pool: Any) -> Scenario:
    return scenario.replace(pools=list(({each.name: each for each in scenario.pools} | {pool.name: pool}).values()))


def _with_staff(pool: Pool, field: str, scenario: Scenario, value: Any) -> Scenario:
    if value is None and getattr(pool, field) is None:
        return scenario
    if field == "size" and pool.shifts is not None:
        raise ValueError(
            f"The pool works in shifts, and a size would staff it around the clock. Change {pool.name}.shift1, the "
            f"first shift's head count, or {pool.name}.shifts."
        )
    return _with_pool(scenario, pool.replace(**{"size": None, "shifts": None, field: value}))


def _with_shift(pool: Any, hours: object, scenario: Scenario, count: Any) -> Scenario:
    return _with_pool(scenario, pool.replace(shifts={**pool.shifts, hours: count}))
