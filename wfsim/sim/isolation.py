"""Makes every replication start from the same closure and global state."""

import math
import random
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from wfsim.engine.errors import BadValue
from wfsim.engine.registry import TASKS
from wfsim.engine.workflow import Workflow
from wfsim.sim.draws import Draws
from wfsim.sim.scenario import Scenario
from wfsim.sim.user_state import RandomGenerator, StateSnapshot

# The threads of an executor share that state. The GIL would serialize their simulations anyway.
_REPLICATION_LOCK = threading.RLock()


type Model = tuple[type[Workflow], Scenario]


def capture_scenario_state(models: Collection[Model]) -> StateSnapshot:
    """Return a snapshot of the state that the functions of the models' scenarios can reach."""
    packages = {package for model in models for package in _find_packages(*model)}
    snapshot = StateSnapshot(packages, follows_tasks=any(scenario.has_real_stub for _, scenario in models))
    for _, scenario in models:
        snapshot.add(scenario, "scenario")
        for key, stub in scenario.tasks.items():
            task = TASKS.find(key) if stub.real and isinstance(key, str) and key in TASKS else key
            snapshot.add(task, "tasks")
    return snapshot


def capture_model_state(models: Collection[Model], metrics: object = None) -> StateSnapshot:
    """Return a snapshot of the state that the models' workflows and scenarios, and `metrics`, can reach."""
    snapshot = capture_scenario_state(models)
    for workflow, _ in models:
        snapshot.add(workflow, workflow.__name__)
    snapshot.add(metrics, "metrics")
    return snapshot


def _find_packages(workflow: type[Workflow], scenario: Scenario) -> set[str]:
    settings = [scenario, *scenario.tasks.values(), *scenario.events]
    values = [*scenario.processes, *(value for setting in settings for value in vars(setting).values())]
    modules = [workflow.__definition__.module, *(value.__module__ for value in values if type(value) is FunctionType)]
    return {str(module).partition(".")[0] for module in modules}


@contextmanager
def isolate_replication(
    workflow: type[Workflow], scenario: Scenario, seed: int, replication: int, metrics: object = None
) -> Iterator[None]:
    """Restore the model's closure and global state on exit.

    Random generators are seeded from `seed` and `replication`. Restoring them alone would give every replication the
    same samples, and so an interval of zero width.

    Raises:
        BadValue: The model can reach an iterator, which cannot be restored.
    """
    with _REPLICATION_LOCK, ExitStack() as cleanup:
        snapshot = capture_model_state([(workflow, scenario)], metrics)
        if snapshot.iterators:
            raise BadValue(
                f"The model uses the iterator {snapshot.iterators[0]!r}, whose position would carry over from one "
                "replication to the next. Use case.index, for example to index a list, or case.draw for random values."
            )
        cleanup.callback(snapshot.restore)
        seeds = Draws(seed, replication).generator("user generators")
        cleanup.callback(random.setstate, random.getstate())
        cleanup.callback(np.random.set_state, np.random.get_state())
        random.seed(int(seeds.integers(2**63)))
        np.random.seed(seeds.integers(2**32, size=4))
        for generator in snapshot.generators:
            _seed_generator(generator, seeds.integers(2**32, size=4), cleanup)
        yield


def find_unrestorable_state(workflow: type[Workflow], scenario: Scenario, metrics: object = None) -> list[str]:
    """Return the variables that hold library objects whose state `isolate_replication` cannot restore.

    A real task may rightly depend on the outside world, so a scenario that has one is exempt.
    """
    if scenario.has_real_stub:
        return []
    with _REPLICATION_LOCK:
        return list(dict.fromkeys(capture_model_state([(workflow, scenario)], metrics).opaque_objects))


def validate_repetition(
    first: Mapping[Any, float], second: Mapping[Any, float], label: str, variables: Sequence[str]
) -> None:
    """Raise BadValue unless two simulations of one replication gave the same values."""
    if first.keys() == second.keys() and all(
        math.isclose(value, second[key]) or (math.isnan(value) and math.isnan(second[key]))
        for key, value in first.items()
    ):
        return
    raise BadValue(
        f"Under {label!r}, the same replication gave different results the second time, so state carries over between "
        f"replications. wfsim cannot reset the objects in {', '.join(map(repr, variables[:5]))}. Keep shared state in "
        "dicts, lists or your own classes, or create it anew at the start of one of the scenario's processes."
    )


def _seed_generator(generator: RandomGenerator, entropy: np.typing.NDArray[np.int64], cleanup: ExitStack) -> None:
    if isinstance(generator, random.Random):
        cleanup.callback(generator.setstate, generator.getstate())
        generator.seed(entropy.tobytes())
    elif isinstance(generator, np.random.RandomState):
        cleanup.callback(generator.set_state, generator.get_state())
        generator.seed(entropy)
    else:
        bit_generator = generator.bit_generator
        cleanup.callback(setattr, bit_generator, "state", bit_generator.state)
        bit_generator.state = type(bit_generator)(entropy).state
