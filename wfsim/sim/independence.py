"""How the cases of a scenario can affect each other, which decides how they are executed."""

from enum import Enum, auto

from wfsim.engine.definition import Definition
from wfsim.engine.task import Calls
from wfsim.sim.scenario import Scenario
from wfsim.sim.sources import is_function


class ExecutionMode(Enum):
    """`SEQUENTIAL` and `INTERLEAVED` are optimizations, and give the same results as `INTERACTING` where they apply."""

    # Each case runs to its end before the next arrives, which keeps one run in memory and is about twice as fast.
    SEQUENTIAL = auto()
    # All cases run on one clock. They share nothing but pools, so without a pool arrivals stop at `duration`.
    INTERLEAVED = auto()
    # Cases exchange messages or share state, so arrivals continue until the last measured case has been read.
    INTERACTING = auto()


class CaseInteraction(BaseException):
    """A case addressed another run in an execution mode that assumes that none does."""


def choose_execution_mode(
    definition: Definition, scenario: Scenario, *, has_visible_write: bool, can_restart: bool
) -> ExecutionMode:
    """Return the fastest mode that the structure of `scenario` permits.

    No function is assumed to be pure: any that is called while a case is open rules out `SEQUENTIAL`. `inputs`, `ids`,
    `script` and `options` are called on arrival, and so in the same order in every mode. Unless
    `can_restart`, user code holds state that can be neither observed nor restored.
    """
    if scenario.processes or definition.sends_events or any(injection.to for injection in scenario.events):
        return ExecutionMode.INTERACTING
    if scenario.has_real_stub:
        return ExecutionMode.INTERACTING
    if _calls_functions_after_arrival(scenario):
        return ExecutionMode.INTERLEAVED if can_restart and not has_visible_write else ExecutionMode.INTERACTING
    if not can_restart:  # without a duration there are no later arrivals, so the safe mode costs nothing
        needs_safe_mode = definition.starts_children or scenario.duration is None
        return ExecutionMode.INTERACTING if needs_safe_mode else ExecutionMode.INTERLEAVED
    if scenario.has_pool or definition.starts_children or (scenario.sample and scenario.follow is None):
        return ExecutionMode.INTERLEAVED
    return ExecutionMode.SEQUENTIAL


def _calls_functions_after_arrival(scenario: Scenario) -> bool:
    task_keys = [*scenario.tasks, *(injection.on for injection in scenario.events)]
    if any(isinstance(key, Calls) for key in task_keys):
        return True
    settings = [*scenario.tasks.values(), *scenario.events]
    return any(is_function(value) for setting in settings for name, value in vars(setting).items() if name != "on")
