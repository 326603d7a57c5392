"""Which of a workflow's fields and a scenario's assumptions `explore` offers, and the variants that they make."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

import ipywidgets as widgets

from wfsim.engine.errors import BadValue, NotFound, suggestion
from wfsim.engine.workflow import Workflow
from wfsim.experiments.assumptions import assumptions, with_assumptions
from wfsim.experiments.replications import Arm
from wfsim.notebook.controls import Bounds, adjustable, bounds_of, control
from wfsim.notebook.inspection import assigned_fields, choices
from wfsim.notebook.words import plain
from wfsim.sim import arrivals
from wfsim.sim.case import Case
from wfsim.sim.isolation import isolate_replication
from wfsim.sim.scenario import Scenario
from wfsim.sim.simulate import simulate

type Controls = Iterable[str] | Mapping[str, tuple[Any, Any] | Iterable[Any] | Mapping[str, Any] | None]

BASELINE = "current"

_OF_THE_STUDY = ("duration", "warmup", "follow")
_CHANCES = (".chance", ".fails")


@dataclass
class Knob:
    """One control. A field or a head count is yours to decide; any other assumption belongs to the world."""

    name: str
    kind: Literal["field", "staff", "world"]
    widget: widgets.Widget
    original: Any

    @property
    def changed(self) -> bool:
        """Whether it stands anywhere but at its original value."""
        return bool(self.widget.value != self.original)

    def __str__(self) -> str:
        return f"{self.name} = {getattr(self.widget, 'label', None) or plain(self.widget.value)}"


def knobs(workflow: type[Workflow], scenario: Scenario, controls: Controls | None) -> dict[str, Knob]:
    """The knobs that were asked for, or else the usual ones."""
    assumed = assumptions(scenario)
    fields = {name: field for name, field in workflow.model_fields.items() if not field.is_required()}
    defaults = {name: _default(workflow, name) for name in fields}
    if controls is None:
        controls = _usual(workflow, scenario, defaults, assumed)
    wanted = (
        controls
        if isinstance(controls, Mapping)
        else dict.fromkeys([controls] if isinstance(controls, str) else controls)
    )
    made = {}
    for name, given in wanted.items():
        kind: Literal["field", "staff", "world"]
        options: Any = ()
        if name in fields:
            kind, value, bounds, options = (
                "field",
                defaults[name],
                bounds_of(fields[name]),
                choices(fields[name].annotation),
            )
        elif name in assumed:
            last = name.rpartition(".")[2]
            kind = (
                "staff"
                if "." in name and (last == "size" or last.startswith("shift")) and not name.startswith("inputs.")
                else "world"
            )
            value, bounds = assumed[name], _assumed_bounds(name, assumed[name])
        else:
            raise NotFound(
                f"{name!r} is neither a field of {workflow.__name__} with a default nor an assumption of the scenario. "
                f"{suggestion(str(name), [*fields, *assumed])}"
            )
        if isinstance(given, tuple) and len(given) == 2:
            bounds, options = Bounds(*given, multiple=bounds.multiple), ()
        elif isinstance(given, Iterable) and not isinstance(given, str):
            options = given if isinstance(given, Mapping) else list(given)
        elif given is not None:
            raise BadValue(f"The control for {name} takes a (low, high) pair or a list of values, not {given!r}.")
        widget = control(name, value, bounds, options)
        made[name] = Knob(name, kind, widget, widget.value)
    return made


def arms(workflow: type[Workflow], scenario: Scenario, turned: list[Knob]) -> tuple[dict[str, Arm], str]:
    """What to compare, and that in words. Where something is decided, both sides meet the same changed world."""

    def values(kind: str) -> dict[str, Any]:
        return {knob.name: knob.widget.value for knob in turned if knob.kind == kind}

    world = with_assumptions(scenario, values("world"))
    decided, assumed = (
        ", ".join(str(knob) for knob in turned if (knob.kind == "world") == each) for each in (False, True)
    )
    if decided:
        changed = Arm(workflow.variant(**values("field")), with_assumptions(world, values("staff")))
        both = f" Both assume {assumed}." * bool(assumed)
        return {BASELINE: Arm(workflow, world), "changed": changed}, f"Changed: {decided}.{both}"
    if assumed:
        return {BASELINE: Arm(workflow, scenario), "changed": Arm(workflow, world)}, f"Changed: {assumed}."
    return {BASELINE: Arm(workflow, scenario)}, "Move a control to compare."


def _default(workflow: type[Workflow], name: str) -> Any:
    """A field's default as the model reads it, since "3d" stands for a timedelta and 0 may be a float."""
    field = workflow.model_fields[name]
    return None if field.default_factory else workflow.variant(**{name: field.default}).__overrides__[name]


def _usual(
    workflow: type[Workflow], scenario: Scenario, defaults: Mapping[str, Any], assumed: Mapping[str, Any]
) -> list[str]:
    inputs, state = _input_names(workflow, scenario), assigned_fields(workflow)
    settings = [
        name
        for name, value in defaults.items()
        if name not in inputs
        and (isinstance(value, timedelta) or name not in state)
        and (adjustable(value) or choices(workflow.model_fields[name].annotation))
    ]
    return settings + [
        name
        for name, value in assumed.items()
        if name not in _OF_THE_STUDY and adjustable(value) and (value or name.endswith((".fails", ".size")))
    ]


def _input_names(workflow: type[Workflow], scenario: Scenario) -> set[str]:
    """The fields that the scenario sets for each case. A function has to be asked."""
    if not callable(give := scenario.inputs):
        return set(give or ())
    names: set[str] = set()

    def watched(case: Case) -> Mapping[str, Any]:
        given = give(case)
        names.update(given if isinstance(given, Mapping) else ())
        return given

    one = scenario.replace(arrivals=arrivals.fixed(1), duration=None, warmup=0, follow=0, inputs=watched, processes=())
    with isolate_replication(workflow, scenario, seed=0, replication=0):
        simulate(workflow, one, progress=False)
    return names


def _assumed_bounds(name: str, value: Any) -> Bounds:
    if name.endswith(_CHANCES):
        return Bounds(0, 1)
    return Bounds(0, strict_low=True) if name == "arrivals.per_day" else Bounds()
