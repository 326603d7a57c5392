"""Finding what to simulate in the user's module: its workflow, scenario, variants and metrics."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from wfsim.cli.failures import invalid
from wfsim.cli.options import read_json
from wfsim.engine.errors import BadValue, NotFound, suggestion
from wfsim.engine.settings import load_settings
from wfsim.engine.workflow import Workflow, is_workflow
from wfsim.runtime.by_name import refuse_non_finite
from wfsim.runtime.json_errors import describe_json_error

if TYPE_CHECKING:
    from wfsim.sim.scenario import Scenario


def workflow_in(module: ModuleType, name: str | None, version: int | None) -> type[Workflow]:
    """The workflow of that name, or else the only one. As for `wfsim start`, a name means its highest version."""
    found: dict[str, Any] = {key: each for key, each in vars(module).items() if is_workflow(each)}
    if version is not None:
        found = {key: each for key, each in found.items() if each.__definition__.version == version}
        if not found:
            raise NotFound(f"{module.__name__} has no workflow with version {version}.")
    ranked = sorted(found.values(), key=lambda each: each.__definition__.version)
    if name is None:
        found = {each.__definition__.name: each for each in ranked if not each.__overrides__} or found
    else:
        variants = {key: each for key, each in found.items() if each.__overrides__}
        found |= {each.__definition__.name: each.__definition__.cls for each in ranked} | variants
    chosen: type[Workflow] = _choose(module, found, name, "workflow")
    return chosen


def scenario_in(module: ModuleType, name: str | None, **changes: str | None) -> Scenario:
    """The scenario of that name, or else the one called `scenario` or the only one, with the changes that are given."""
    from wfsim.sim.scenario import Scenario

    found = {key: each for key, each in vars(module).items() if isinstance(each, Scenario)}
    chosen: Scenario = _choose(module, found, "scenario" if name is None and "scenario" in found else name, "scenario")
    return chosen.replace(**{key: each for key, each in changes.items() if each is not None})


def mapping_in(module: ModuleType, name: str) -> Mapping[str, Any] | None:
    """The module's `variants` or `metrics`, if it has them."""
    found = getattr(module, name, None)
    return found if isinstance(found, Mapping) else None


def variant_of(workflow: type[Workflow], text: str) -> type[Workflow]:
    """The variant that `field=value`, a JSON object or a settings file describes."""
    try:
        if text.lstrip().startswith("{"):
            variant = workflow.variant(**read_json(text, "The variant"))
        elif "=" in text:
            name, _, value = text.partition("=")
            variant = _with_setting(workflow, name.strip(), value)
        else:
            variant = workflow.variant(**_settings(text))
    except ValidationError as report:
        raise invalid(report) from None
    changes = {name: each for name, each in variant.__overrides__.items() if each != workflow.__overrides__.get(name)}
    refuse_non_finite(changes, workflow.__definition__.name)
    return variant


def _with_setting(workflow: type[Workflow], name: str, text: str) -> type[Workflow]:
    """A shell has no types, so a value is JSON if its field takes that, and otherwise text."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        variant = workflow.variant(**{name: value})
        if isinstance(value, str) or not isinstance(variant.__overrides__[name], timedelta):  # 24 is seldom 24 s
            return variant
    try:
        return workflow.variant(**{name: text})
    except ValidationError:
        if text.lstrip().startswith(("[", "{")):
            try:
                json.loads(text)
            except json.JSONDecodeError as error:
                raise BadValue(f"The value of {name} is not valid JSON. {describe_json_error(error)}") from None
        raise


def _settings(path: str) -> dict[str, Any]:
    try:
        return load_settings(path)
    except OSError as error:
        raise BadValue(f"The settings in {path!r} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise BadValue(f"A variant is field=value, a JSON object or a settings file. {error}") from None


def _choose(module: ModuleType, found: dict[str, Any], name: str | None, what: str) -> Any:
    if not found:
        raise NotFound(f"{module.__name__} has no {what}. Define or import a wf.{what.title()} at its top level.")
    if name is not None:
        if name not in found:
            raise NotFound(f"{module.__name__} has no {what} {name!r}. {suggestion(name, found)}")
        return found[name]
    if len(set(found.values())) > 1:
        raise BadValue(f"{module.__name__} has several {what}s. Pick one with --{what}: {', '.join(found)}.")
    return next(iter(found.values()))
