"""Runs the replications of several variants and estimates their metrics. Comparisons and sweeps both rest on this."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, partial
from itertools import batched
from numbers import Integral
from typing import Any

import numpy as np

from wfsim.engine.errors import BadValue
from wfsim.experiments import defaults, diagnostics
from wfsim.experiments.estimators import estimate_metric
from wfsim.experiments.evidence import Evidence
from wfsim.experiments.initialization_bias import check_initialization_bias
from wfsim.experiments.metric import NO_CASES, Metric, UndefinedValue
from wfsim.experiments.observations import needs_pooled_tables
from wfsim.experiments.pooling import BATCH_CASE_COUNT, estimate_pooled_metrics
from wfsim.experiments.replications import (
    Arm,
    ReplicationRequest,
    ReplicationSummary,
    Request,
    WarmupRequest,
    execute_request,
    open_replication,
)
from wfsim.experiments.runner import MapFunction, open_runner
from wfsim.experiments.samples import Sample
from wfsim.sim.isolation import capture_model_state, find_unrestorable_state, validate_repetition
from wfsim.sim.scenario import AUTO_WARMUP

MOST_SIMULATIONS = 1_000_000

# Arms take turns, so that a fault in any of them shows at once. Each holds a batch of tables, so only this many do.
_CONCURRENT_ARM_COUNT = 4
_EARLY_CHECK_INDEX = 9  # the replication after which a metric that has only raised errors stops the study


@dataclass(frozen=True)
class Study:
    """What to simulate and to measure. No `metrics` means the default set."""

    arms: Mapping[str, Arm]
    metrics: Mapping[str, Metric] | None
    seed: int

    def run(
        self, replications: range, jobs: int, executor: Executor | None, progress: bool | None, doing: str
    ) -> Evidence:
        """Measure those replications of every arm."""
        simulation_count = len(replications) * len(self.arms)
        if simulation_count > MOST_SIMULATIONS:
            raise BadValue(
                f"{len(replications):,} replications of {len(self.arms):,} options is over the limit of "
                f"{MOST_SIMULATIONS:,} simulations. Use fewer, each with a longer duration=."
            )
        capture_state = partial(capture_model_state, self.arms.values(), self.metrics)
        with open_runner(
            self.execute, simulation_count, jobs, executor, progress, doing, capture_state
        ) as map_requests:
            auto_warmup, unconverged_labels = self.choose_auto_warmup(map_requests)
            collectors = {label: _Collector(self, label) for label in self.arms}
            requests = [
                ReplicationRequest(label, replication, auto_warmup)
                for labels in batched(self.arms, _CONCURRENT_ARM_COUNT, strict=False)
                for replication in replications
                for label in labels
            ]
            for request, summary in zip(requests, map_requests(requests), strict=True):
                collectors[request.label].add(summary, is_last=request.replication == replications[-1])
                if request == requests[0]._replace(replication=replications[0] + _EARLY_CHECK_INDEX):
                    self._raise_persistent_error(requests[0], collectors[request.label].summaries)
            self._validate_isolation(map_requests, collectors, replications, auto_warmup)
            evidence = self._build_evidence(collectors, auto_warmup)
            for name in evidence.metrics:
                if all(math.isnan(samples[name].mean) for samples in evidence.samples.values()):
                    # It has no value under any arm, so have it raise its own error, which shows the user's line.
                    list(map_requests([requests[0]._replace(required_metric=name)]))
            diagnostics.run_diagnostics(evidence)
            diagnostics.withhold_unconverged(evidence, unconverged_labels)
            check_initialization_bias(evidence, map_requests)
        diagnostics.explain_withheld_samples(evidence)
        return evidence

    def execute(self, request: Request) -> Any:
        """Do one unit of work, possibly in another process."""
        return execute_request(request, self.arms[request.label], self.metrics, self.seed, self._varied_fields)

    @cached_property
    def _varied_fields(self) -> set[str]:
        return {name for arm in self.arms.values() for name in arm.workflow.__overrides__}

    def choose_auto_warmup(self, map_requests: MapFunction) -> tuple[timedelta, list[str]]:
        """Return the warm-up for "auto", and the arms that have no steady state.

        All arms share the longest, since common random numbers need the same cases to be measured in each.
        """
        labels = [label for label, arm in self.arms.items() if arm.scenario.warmup == AUTO_WARMUP]
        warmups = dict(zip(labels, map_requests([WarmupRequest(label) for label in labels]), strict=True))
        longest = max((warmup for warmup in warmups.values() if warmup is not None), default=timedelta(0))
        return longest, [label for label, warmup in warmups.items() if warmup is None]

    def _raise_persistent_error(self, request: ReplicationRequest, summaries: Sequence[ReplicationSummary]) -> None:
        """A KeyError can mean that a replication lacks some rows, but one in all of them so far is a mistake."""
        for name in self.metrics or ():
            if all(math.isnan(summary.observations[name].value) for summary in summaries):
                with suppress(UndefinedValue, ZeroDivisionError):
                    self.execute(request._replace(required_metric=name))

    def _validate_isolation(
        self, map_requests: MapFunction, collectors: Mapping[str, _Collector], replications: range, warmup: timedelta
    ) -> None:
        """Where state cannot be restored, repeat the first replication to show that it does not matter."""
        variables = {label: find_unrestorable_state(*arm, self.metrics) for label, arm in self.arms.items()}
        labels = [label for label in self.arms if variables[label]]
        requests = [ReplicationRequest(label, replications[0], warmup, len(replications)) for label in labels]
        for label, repeated in zip(labels, map_requests(requests), strict=True):
            first, second = (
                {key: observation.value for key, observation in summary.observations.items()}
                for summary in (collectors[label].summaries[0], repeated)
            )
            validate_repetition(first, second, label, variables[label])

    def _build_evidence(self, collectors: Mapping[str, _Collector], warmup: timedelta) -> Evidence:
        summaries = {label: collector.summaries for label, collector in collectors.items()}
        arms = {label: arm.resolve_warmup(warmup) for label, arm in self.arms.items()}
        evidence = Evidence(arms, self.seed, summaries, *self._choose_metrics(summaries))
        for label, collector in collectors.items():
            for name, metric in evidence.metrics.items():
                if name in collector.pooled_batches:
                    evidence.samples[label][name] = Sample.concatenate(collector.pooled_batches[name])
                else:
                    evidence.samples[label][name] = estimate_metric(metric, evidence.get_observations(name, label))
        if any(arm.scenario.warmup == AUTO_WARMUP for arm in self.arms.values()):
            evidence.auto_warmup = warmup
        return evidence

    def _choose_metrics(
        self, summaries: Mapping[str, Sequence[ReplicationSummary]]
    ) -> tuple[dict[str, Metric], dict[str, Any]]:
        """Return the metrics by name, and the key of each in a summary's observations."""
        all_summaries = [summary for arm_summaries in summaries.values() for summary in arm_summaries]
        if self.metrics is None:
            values = [
                {key: observation.value for key, observation in summary.observations.items()}
                for summary in all_summaries
                if summary.case_count
            ]
            if not values:
                raise BadValue(NO_CASES)
            chosen = defaults.chosen(values)
            keys = {name: key for name, (key, _) in chosen.items()}
            return {name: metric for name, (_, metric) in chosen.items()}, keys
        metrics = dict(self.metrics)
        for name, metric in self.metrics.items():
            if any(summary.observations[name].is_duration for summary in all_summaries):
                metrics[name] = metric.replace(unit=metric.unit or "s")
        return metrics, {name: name for name in metrics}


class _Collector:
    """Receives one arm's summaries in order, and pools their tables a batch at a time."""

    def __init__(self, study: Study, label: str) -> None:
        self.summaries: list[ReplicationSummary] = []
        self._metrics = {name: metric for name, metric in (study.metrics or {}).items() if needs_pooled_tables(metric)}
        self.pooled_batches: dict[str, list[Sample]] = {name: [] for name in self._metrics}
        self._study = study
        self._label = label
        self._batch: list[ReplicationSummary] = []
        self._batch_case_count = 0

    def add(self, summary: ReplicationSummary, *, is_last: bool) -> None:
        self.summaries.append(replace(summary, results=None))
        if not self._metrics:
            return
        if summary.results is None:  # large enough to be a batch of its own
            self._pool_batch()
        self._batch.append(summary)
        self._batch_case_count += summary.case_count
        if is_last or self._batch_case_count >= BATCH_CASE_COUNT:
            self._pool_batch()

    def _pool_batch(self) -> None:
        if not self._batch:
            return
        values = {
            name: np.array([summary.observations[name].value for summary in self._batch]) for name in self._metrics
        }
        replications = [summary.results for summary in self._batch if summary.results is not None]
        with open_replication(self._study.arms[self._label], self._study.seed, 0, self._label, self._metrics):
            samples = estimate_pooled_metrics(self._metrics, values, replications)
        for name, sample in samples.items():
            self.pooled_batches[name].append(sample)
        self._batch = []
        self._batch_case_count = 0


def replication_range(replications: Any, first: int = 0) -> range:
    """The numbers of that many replications."""
    if not isinstance(replications, Integral) or isinstance(replications, bool) or int(replications) < 1:
        raise BadValue(f"replications= takes a whole number from 1, such as 30, but got {replications!r}.")
    return range(first, first + int(replications))
