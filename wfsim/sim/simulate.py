"""`simulate`: one replication of a scenario."""

from wfsim.engine.errors import BadValue
from wfsim.engine.workflow import Workflow, is_workflow
from wfsim.results.results import Results
from wfsim.runtime.snapshot import Snapshot
from wfsim.sim.replication import run_replication
from wfsim.sim.scenario import AUTO_WARMUP, Scenario
from wfsim.sim.warmup import NO_STEADY_STATE, choose_warmup


def simulate(
    workflow: type[Workflow],
    scenario: Scenario,
    seed: int = 0,
    *,
    replication: int = 0,
    variant: str | None = None,
    start_from: Snapshot | None = None,
    progress: bool | None = None,
) -> Results:
    """Run a scenario's cases through a workflow or a variant.

    The same `seed` and `replication` meet the same people under every variant. `variant` labels the results.
    With `start_from`, a store's snapshot, its open runs go on beside the new ones, and all are read after `duration`.
    """
    if not is_workflow(workflow):
        raise BadValue(f"simulate takes a workflow's class or variant, not {workflow!r}. Give its fields by inputs=.")
    if not isinstance(scenario, Scenario):
        raise BadValue(f"simulate takes a wf.Scenario after the workflow, but got {scenario!r}.")
    if start_from is not None and scenario.duration is None:
        raise BadValue('To go on from a store, give the scenario duration=, such as "4w": how far to look ahead.')
    if start_from is not None:
        scenario = scenario.replace(warmup=0)
    elif scenario.warmup == AUTO_WARMUP:
        warmup = choose_warmup(workflow, scenario, seed)
        if warmup is None:
            raise BadValue(f"{NO_STEADY_STATE}.")
        scenario = scenario.replace(warmup=warmup)
    return run_replication(
        workflow, scenario, seed, replication, variant=variant, start_from=start_from, progress=progress
    )
