"""A sweep's grid: every combination of some settings and assumptions."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Set
from datetime import timedelta
from decimal import Decimal
from itertools import islice, product
from numbers import Real
from typing import Any, NamedTuple

from pydantic import BaseModel

from wfsim.engine.errors import BadValue, NotFound, suggestion
from wfsim.engine.workflow import Workflow
from wfsim.experiments.assumptions import assumptions, with_assumptions
from wfsim.experiments.replications import Arm
from wfsim.sim.scenario import Scenario
from wfsim.timing.duration import format_duration, to_timedelta

type Grid = Mapping[str, Iterable[Any] | Mapping[Any, Any]]

MOST_OPTIONS = 10_000
ESTIMATES = ["metric", "mean", "mean_low", "mean_high"]

_EXAMPLE = '{"remind_after": ["24h", "72h"], "agents.size": range(10, 16)}'


class Option(NamedTuple):
    """One point of a grid: each parameter's value as the table shows it, and what to simulate."""

    parameters: dict[str, Any]
    arm: Arm


def options(workflow: type[Workflow], scenario: Scenario, grid: Grid) -> dict[str, Option]:
    """Every combination by its label, all checked before anything is simulated."""
    if not isinstance(grid, Mapping) or not grid or not all(isinstance(name, str) for name in grid):
        raise BadValue(f"A grid maps names to their values, like {_EXAMPLE}, but got {reprlib.repr(grid)}.")
    targets = {name: _target(name, workflow, scenario) for name in grid}
    if len(set(targets.values())) < len(targets):
        raise BadValue(f"The grid names one parameter twice, among {', '.join(grid)}. Give each once.")
    axes = {name: _axis(name, values) for name, values in grid.items()}
    if (count := math.prod(map(len, axes.values()))) > MOST_OPTIONS:
        raise BadValue(f"The grid has {count:,} combinations, over the limit of {MOST_OPTIONS:,}. Make it coarser.")
    found = {}
    for point in product(*axes.values()):
        changes: dict[str, dict[str, Any]] = {"workflow": {}, "scenario": {}}
        for (owner, name), (_, value) in zip(targets.values(), point, strict=True):
            changes[owner][name] = value
        parameters = {name: cell for name, (cell, _) in zip(axes, point, strict=True)}
        variant = workflow.variant(**changes["workflow"]) if changes["workflow"] else workflow
        arm = Arm(variant, with_assumptions(scenario, changes["scenario"]))
        found[", ".join(f"{name}={text(cell)}" for name, cell in parameters.items())] = Option(parameters, arm)
    return found


def text(cell: Any) -> str:
    """A parameter's value as text. Different values read differently."""
    if isinstance(cell, timedelta):
        short = format_duration(cell)
        return short if to_timedelta(short) == cell else str(cell)
    return f"{cell:.12g}" if isinstance(cell, float) else str(cell)


def _target(name: str, workflow: type[Workflow], scenario: Scenario) -> tuple[str, str]:
    """Whether a name belongs to the workflow or to the scenario, and its name there."""
    owners = {"workflow": list(workflow.model_fields), "scenario": list(assumptions(scenario))}
    found = [(owner, each) for owner, names in owners.items() for each in names if name in (each, f"{owner}.{each}")]
    if not found:
        known = [each for names in owners.values() for each in names]
        raise NotFound(
            f"{name!r} is neither a field of {workflow.__name__} nor an assumption of the scenario. "
            f"{suggestion(name, known)}"
        )
    if len(found) > 1:
        raise BadValue(
            f"Both the workflow and the scenario have {name!r}. Write 'workflow.{name}' or 'scenario.{name}'."
        )
    if name in ESTIMATES:
        raise BadValue(f"A sweep's table has a column {name!r} of its own. Write 'workflow.{name}' in the grid.")
    return found[0]


def _axis(name: str, values: Any) -> list[tuple[Any, Any]]:
    """Each value, after what stands for it in the table."""
    if isinstance(values, Mapping):
        axis = [(_cell(label), value) for label, value in values.items()]
    elif isinstance(values, Iterable) and not isinstance(values, str | BaseModel):
        given = values.tolist() if hasattr(values, "tolist") else list(islice(values, MOST_OPTIONS + 1))
        axis = [(_cell(value), value) for value in given]
        if isinstance(values, Set):
            axis.sort(key=lambda each: each[0] if isinstance(each[0], Real) else text(each[0]))
    else:
        raise BadValue(f"The grid needs a list of values for {name}, like [{reprlib.repr(values)}, ...].")
    if not axis:
        raise BadValue(f"The grid has no values for {name}. Give at least one.")
    if len({text(cell) for cell, _ in axis}) < len(axis):
        raise BadValue(
            f'Two values for {name} read the same. Give each once, or label them: {{"low": ..., "high": ...}}.'
        )
    return axis


def _cell(value: Any) -> Any:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {each}" for key, each in value.items())
    if isinstance(value, str | Real | Decimal | timedelta):
        return value
    return str(getattr(value, "__name__", value))
