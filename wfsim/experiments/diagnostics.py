"""Checks that widen or withhold an interval where the replications cannot support it."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from wfsim.experiments.evidence import Evidence
from wfsim.experiments.guards import NO_SHIFT
from wfsim.experiments.metrics import ResultShare
from wfsim.experiments.proportions import count_trials
from wfsim.experiments.queue_stability import QueueLoad, is_unstable
from wfsim.experiments.wording import describe_withheld, listing
from wfsim.sim.warmup import NO_STEADY_STATE
from wfsim.timing.duration import DAY, format_duration

# Where cases interact, rare events come in bursts. With too few to measure their size, it is assumed to be this.
_ASSUMED_CLUSTER_SIZE = 10

_TRUNCATION_REASON = (
    "it counts a repeating injection, which stops when its run ends, so the variant that listens longest sees the most "
    'events. Give the scenario follow=, such as "30d"'
)


def run_diagnostics(evidence: Evidence) -> None:
    """Update the samples and notes of `evidence`. A later check's reason replaces an earlier one's."""
    _count_trials(evidence)
    _measure_rare_costs(evidence)
    _check_truncated_repeats(evidence)
    _check_censoring(evidence)
    _check_unused_pools(evidence)
    _check_queue_stability(evidence)
    _describe_zeros(evidence)
    _describe_background_failures(evidence)


def withhold_unconverged(evidence: Evidence, labels: Sequence[str]) -> None:
    """Withhold the arms for which `warmup="auto"` found no steady state, and state the warm-up of the others."""
    for label in labels:
        for sample in evidence.samples[label].values():
            sample.withhold(NO_STEADY_STATE)
    if evidence.auto_warmup is not None and len(labels) < len(evidence.arms):
        chosen = f"a warm-up of {format_duration(evidence.auto_warmup)}" if evidence.auto_warmup else "no warm-up"
        evidence.notes.append(f'warmup="auto" chose {chosen}.')


def explain_withheld_samples(evidence: Evidence) -> None:
    """Put a note for each reason to withhold before the other notes."""
    evidence.notes[:0] = describe_withheld(evidence.samples)


def _count_trials(evidence: Evidence) -> None:
    for name, metric in evidence.metrics.items():
        samples = {label: arm_samples[name] for label, arm_samples in evidence.samples.items()}
        denominators = {
            label: np.array([observation.denominator for observation in evidence.get_observations(name, label)])
            for label in samples
        }
        for label, trial_count in count_trials(metric, samples, denominators).items():
            samples[label].trial_count = trial_count
            if any(summary.cases_interact for summary in evidence.summaries[label]):
                samples[label].cluster_size = _ASSUMED_CLUSTER_SIZE


def _measure_rare_costs(evidence: Evidence) -> None:
    """The median is zero unless most replications lack a task that has a cost."""
    for label, summaries in evidence.summaries.items():
        for name, sample in evidence.samples[label].items():
            key = evidence.observation_keys[name]
            sample.rare_event_size = float(
                np.median([summary.unseen_cost_effects.get(key, 0) for summary in summaries])
            )


def _check_truncated_repeats(evidence: Evidence) -> None:
    lifetimes = {tuple(summary.total_lifetime for summary in summaries) for summaries in evidence.summaries.values()}
    if len(lifetimes) == 1:
        return  # no repeat stops early, or every variant listens equally long
    names = {name for summary in evidence.get_all_summaries() for name in summary.truncated_metrics}
    for samples in evidence.samples.values():
        for name in names:
            samples[name].withhold(_TRUNCATION_REASON)
    if not names:
        evidence.notes.append(
            "Without follow=, a repeating injection stops when its run ends, so the variant that listens longest sees "
            'the most events. Give the scenario follow=, such as "30d", to observe every case equally long.'
        )


def _check_censoring(evidence: Evidence) -> None:
    for label, summaries in evidence.summaries.items():
        for name, sample in evidence.samples[label].items():
            key = evidence.observation_keys[name]
            sample.apply_censoring([summary.censoring_shifts.get(key, NO_SHIFT) for summary in summaries])


def _check_unused_pools(evidence: Evidence) -> None:
    """A pool that gets no job under any variant would make a staffing comparison find no difference."""
    all_summaries = evidence.get_all_summaries()
    used_pools = {name for summary in all_summaries for name in summary.used_pools}
    pools_by_arm = [arm.scenario.get_pools() for arm in evidence.arms.values()]
    for name in dict.fromkeys(name for pools in pools_by_arm for name in pools if name not in used_pools):
        cause = (
            f"pool {name!r} got no job in any replication. Check that the workflow calls the task whose stub uses it"
        )
        if all(pools.get(name) == pools_by_arm[0].get(name) for pools in pools_by_arm):
            evidence.notes.append(f"The {cause}.")
            continue
        for label in evidence.arms:
            evidence.withhold_arm(label, f"the variants differ in a pool that is never used: the {cause}")


def _check_queue_stability(evidence: Evidence) -> None:
    for label, summaries in evidence.summaries.items():
        arrivals = evidence.arms[label].scenario.arrivals
        for pool_name in dict.fromkeys(name for summary in summaries for name in summary.queue_loads):
            loads = [summary.queue_loads.get(pool_name, QueueLoad()) for summary in summaries]
            if not is_unstable(loads):
                continue
            reason = (
                f"the queue for {pool_name} keeps growing: the pool is overloaded, or within sampling error of a load "
                "of 100%, so the figures depend on the simulated duration. Add capacity, or give the stub patience= if "
                "jobs abandon the queue"
            )
            if arrivals.span <= DAY:
                reason += ". If these arrivals are a one-off batch, set warmup=0"
            evidence.withhold_arm(label, reason)


def _describe_background_failures(evidence: Evidence) -> None:
    """A background run is in no table, so its failure would otherwise go unseen."""
    all_summaries = evidence.get_all_summaries()
    failures = [summary.background_failure for summary in all_summaries if summary.background_failure]
    if failures:
        evidence.notes.append(
            f"A run that a process started failed in {len(failures):,} of {len(all_summaries):,} simulations, "
            f"for example {failures[0]}"
        )


def _describe_zeros(evidence: Evidence) -> None:
    all_summaries = evidence.get_all_summaries()
    seen = list(dict.fromkeys(result for summary in all_summaries for result in summary.result_samples))
    for name, metric in evidence.metrics.items():
        if any(samples[name].mean != 0 or samples[name].pseudo_values.any() for samples in evidence.samples.values()):
            continue
        cause = "If that is unexpected, check that the scenario can bring about what it measures."
        if isinstance(metric.fn, ResultShare) and seen and (expected := repr(metric.fn.result)) not in seen:
            guess = "".join(f" Did you mean {match}?" for match in get_close_matches(expected, seen, n=1))
            cause = f"No case had the result {expected}; the results seen are {listing(seen, 8)}.{guess}"
        evidence.notes.append(f"The metric {name!r} is zero in every replication. {cause}")
