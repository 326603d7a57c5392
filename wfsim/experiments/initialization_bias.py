"""Measures how much an empty start changes each metric, where a scenario does not say whether one is intended."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from wfsim.experiments.estimators import estimate_metric
from wfsim.experiments.evidence import Evidence
from wfsim.experiments.replications import Observations, PilotRequest, ReplicationSummary
from wfsim.experiments.runner import MapFunction
from wfsim.experiments.statistics import Values, estimate
from wfsim.experiments.wording import listing
from wfsim.sim.warmup import get_initial_warmup, get_pilot_replication

_MIN_PILOT_COUNT = 5
_MIN_PILOT_CASE_COUNT = 2000  # in all pilots together, since the bias of a small replication varies widely

_REMEDY = 'Set warmup="auto" for the steady state, or warmup=0 if an empty start is intended'
_BIAS_REASON = (
    f"the simulation starts empty, and a warm-up changes the value materially (initialization bias). {_REMEDY}"
)


def check_initialization_bias(evidence: Evidence, map_requests: MapFunction) -> None:
    """Withhold the samples that a warm-up changes materially, and widen the intervals of the others to cover it."""
    labels = [label for label in evidence.arms if _needs_check(evidence, label)]
    if not labels:
        return
    pilot_count = _choose_pilot_count(evidence.summaries[labels[0]])
    # One warm-up for all arms keeps their pilots paired. It ignores later replications, so pilots can be cached.
    lifetime = max(summary.longest_lifetime for label in labels for summary in evidence.summaries[label][:2])
    max_warmup = max(get_initial_warmup(evidence.arms[label].scenario, lifetime) for label in labels)
    requests = [
        PilotRequest(label, get_pilot_replication(index), warmup, max_warmup)
        for label in labels
        for warmup in (0, max_warmup)
        for index in range(pilot_count)
    ]
    replies = map_requests(requests)
    widened_names: dict[str, None] = {}
    for label in labels:
        pilots = list(islice(replies, 2 * pilot_count))
        error = next((pilot for pilot in pilots if isinstance(pilot, str)), None)
        for name, sample in evidence.samples[label].items():
            if error is not None:
                sample.withhold(f"the pilot replication that checks the empty start failed ({error}). {_REMEDY}")
                continue
            shifts = _compute_shifts(evidence, name, pilots[:pilot_count], pilots[pilot_count:])
            shift = estimate(shifts, 0.9)
            if not np.isfinite(shifts).all() or (sample.is_material(shift.mean) and not shift.low <= 0 <= shift.high):
                sample.withhold(_BIAS_REASON)
            elif not sample.withheld_reason:
                sample.warmup_shifts = shifts
                if abs(shift.mean) > estimate(sample.pseudo_values, 0.9).error:
                    widened_names[name] = None
    if widened_names:
        evidence.notes.append(
            f"The empty start may bias {listing(map(repr, widened_names))}, so the intervals are widened to cover the "
            f"value after a warm-up too. {_REMEDY}."
        )


def _choose_pilot_count(summaries: Sequence[ReplicationSummary]) -> int:
    """Return a third of the replications, or up to all of them if they are small."""
    replication_count = len(summaries)
    small_model_count = min(_MIN_PILOT_CASE_COUNT // max(summaries[0].case_count, 1), replication_count)
    return max(replication_count // 3, small_model_count, _MIN_PILOT_COUNT)


def _needs_check(evidence: Evidence, label: str) -> bool:
    """Finite arrivals are the whole population, so nothing came before them."""
    scenario, summaries = evidence.arms[label].scenario, evidence.summaries[label]
    if scenario.warmup is not None or scenario.arrivals.finite or len(summaries) < 2:
        return False
    has_interval = any(not sample.withheld_reason for sample in evidence.samples[label].values())
    return has_interval and any(summary.cases_interact for summary in summaries)


def _compute_shifts(
    evidence: Evidence, name: str, cold: Sequence[Observations], warm: Sequence[Observations]
) -> Values:
    """Return the change in each pilot. It is not finite if the metric is defined only after an empty start."""
    metric = evidence.metrics[name]
    before, after = (
        estimate_metric(metric, [evidence.get_observation(name, pilot) for pilot in pilots]) for pilots in (cold, warm)
    )
    if np.isnan(after.mean) and not np.isnan(before.mean):
        return after.pseudo_values
    if before.withheld_reason or after.withheld_reason:  # so few pilots may not suffice for pseudo-values
        return np.nan_to_num(after.values - before.values)
    return after.pseudo_values - before.pseudo_values
