"""The units of work of a study, which may run in other processes, and the summaries that they return."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from wfsim.engine.workflow import Workflow
from wfsim.experiments import defaults, guards
from wfsim.experiments.metric import Metric
from wfsim.experiments.metrics import results_seen
from wfsim.experiments.observations import Observation, needs_pooled_tables, observe_metric
from wfsim.experiments.pooling import BATCH_CASE_COUNT
from wfsim.experiments.queue_stability import QueueLoad, measure_queue_loads
from wfsim.results.merge import copy_without_tables
from wfsim.results.results import Results
from wfsim.sim.isolation import isolate_replication
from wfsim.sim.scenario import AUTO_WARMUP, Scenario
from wfsim.sim.simulate import simulate
from wfsim.sim.warmup import choose_warmup, get_longest_lifetime, simulate_pilot

type Observations = dict[Any, Observation]  # by a metric's name, or by its `Default`


class Arm(NamedTuple):
    """A workflow and the world that it meets."""

    workflow: type[Workflow]
    scenario: Scenario

    def resolve_warmup(self, auto_warmup: timedelta) -> Arm:
        """Return the arm with `auto_warmup` in place of `warmup="auto"`."""
        if self.scenario.warmup != AUTO_WARMUP:
            return self
        return Arm(self.workflow, self.scenario.replace(warmup=auto_warmup))

    def get_truncated_repeats(self) -> set[str | None]:
        """Return the repeating injections that stop when their run ends."""
        return guards.repeated_events(self.scenario.events) if self.scenario.follow is None else set()


class WarmupRequest(NamedTuple):
    """Choose the warm-up of an arm with `warmup="auto"`."""

    label: str


class ReplicationRequest(NamedTuple):
    """Simulate and summarize one replication."""

    label: str
    replication: int
    auto_warmup: timedelta
    repeated_after: int = 0  # if it is simulated a second time as a check, the number of replications by then
    required_metric: str | None = None  # one whose error is raised if it has no value


class PilotRequest(NamedTuple):
    """Evaluate the metrics on a pilot replication. Warm-ups are in microseconds."""

    label: str
    replication: int
    warmup: int
    max_warmup: int


type Request = WarmupRequest | ReplicationRequest | PilotRequest


@dataclass
class ReplicationSummary:
    """All that is kept of one replication."""

    observations: Observations
    case_count: int
    cases_interact: bool
    longest_lifetime: int
    unfinished_share: float
    undelivered_share: float
    queue_loads: dict[str, QueueLoad]
    used_pools: set[str]
    background_failure: str | None
    history_digest: tuple[int, int]
    total_lifetime: float  # of all runs, in seconds
    censoring_shifts: dict[Any, guards.Shift] = field(default_factory=dict)
    unseen_cost_effects: dict[Any, float] = field(default_factory=dict)
    truncated_metrics: list[Any] = field(default_factory=list)  # those that count repeats which stopped early
    result_samples: list[str] = field(default_factory=list)  # as written in code, if a metric was zero
    results: Results | None = None  # until its batch has been pooled


@contextmanager
def open_replication(arm: Arm, seed: int, replication: int, label: str, metrics: object = None) -> Iterator[None]:
    """Isolate one replication's state, and say in any error which replication it was."""
    try:
        with isolate_replication(arm.workflow, arm.scenario, seed, replication, metrics):
            yield
    except Exception as error:
        error.add_note(f"This happened under {label!r}, in replication {replication} with seed {seed}.")
        raise


def simulate_arm(arm: Arm, seed: int, replication: int, label: str) -> Results:
    """Return the results of one replication, and leave the model's shared state as it was."""
    with open_replication(arm, seed, replication, label):
        return simulate(*arm, seed, replication=replication, variant=label, progress=False)


def execute_request(
    request: Request, arm: Arm, metrics: Mapping[str, Metric] | None, seed: int, varied_fields: Collection[str]
) -> Any:
    """Return a warm-up or None, a `ReplicationSummary`, or a pilot's `Observations` or error text."""
    if isinstance(request, WarmupRequest):
        return choose_warmup(*arm, seed)
    fields = [name for name in arm.workflow.model_fields if name not in varied_fields]
    if isinstance(request, PilotRequest):
        try:
            with open_replication(arm, seed, request.replication, request.label, metrics):
                results = simulate_pilot(*arm, seed, request.replication, request.warmup, request.max_warmup)
                return _observe_metrics(results, metrics, fields)
        except Exception as error:  # a pilot has more cases than the scenario's functions may expect
            return f"{type(error).__name__}: {error}"
    arm = arm.resolve_warmup(request.auto_warmup)
    with open_replication(arm, seed, request.replication, request.label, metrics):
        results = simulate(*arm, seed, replication=request.replication, variant=request.label, progress=False)
        if metrics is not None and request.required_metric is not None:
            metrics[request.required_metric].read(results, request.required_metric)
        return _summarize(results, arm, metrics or {}, _observe_metrics(results, metrics, fields))


def _observe_metrics(results: Results, metrics: Mapping[str, Metric] | None, fields: Collection[str]) -> Observations:
    if metrics is not None:
        return {name: observe_metric(metric, results, name) for name, metric in metrics.items()}
    observations = {}
    for default in defaults.candidates(results, fields):
        name, metric = default.named()
        observations[default] = observe_metric(metric, results, name)
    return observations


def _summarize(
    results: Results, arm: Arm, metrics: Mapping[str, Metric], observations: Observations
) -> ReplicationSummary:
    runs = results.runs
    repeats = arm.get_truncated_repeats()
    summary = ReplicationSummary(
        observations=observations,
        case_count=len(runs),
        cases_interact=results.cases_interact,
        longest_lifetime=get_longest_lifetime(results) if results.cases_interact else 0,
        unfinished_share=runs["ended"].isna().sum() / max(len(runs), 1),
        undelivered_share=(~results.events["delivered"]).sum() / max(len(results.events), 1),
        queue_loads=measure_queue_loads(results, arm.scenario),
        used_pools={log.name for log in results._pools if log.jobs},
        background_failure=results._ledger.background_failure,
        history_digest=results.compute_history_digest(),
        total_lifetime=runs["duration"].dt.total_seconds().sum() if repeats else 0.0,
    )
    unseen_cost = guards.find_unseen_cost(results, arm.scenario)
    # The other default metrics are chosen so that these checks cannot apply.
    checked_defaults = {
        key: key.named()[1]
        for key in observations
        if isinstance(key, defaults.Default) and key.kind in ("mean_wait", "cost_per_case")
    }
    for key, metric in (metrics or checked_defaults).items():
        value = observations[key].value
        lowest, highest = guards.compute_censoring_shift(metric, results, value)
        waiting_lowest, waiting_highest = guards.compute_waiting_shift(metric, results, value)
        summary.censoring_shifts[key] = min(lowest, waiting_lowest), max(highest, waiting_highest)
        summary.unseen_cost_effects[key] = guards.compute_cost_effect(metric, results, value, unseen_cost)
        if repeats and guards.counts_late_repeats(metric, results, value, repeats):
            summary.truncated_metrics.append(key)
        if not value:
            summary.result_samples = list(map(repr, results_seen(results)))
    if len(runs) < BATCH_CASE_COUNT and any(map(needs_pooled_tables, metrics.values())):
        summary.results = copy_without_tables(results)
    return summary
