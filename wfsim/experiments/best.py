"""Picks a sweep's best option under limits, and confirms it on people whom the sweep never met."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wfsim.engine.errors import BadValue, NotFound
from wfsim.engine.workflow import Workflow
from wfsim.experiments import wording
from wfsim.experiments.evidence import Evidence
from wfsim.experiments.grid import ESTIMATES, Option
from wfsim.experiments.metric import Metric
from wfsim.experiments.report import known
from wfsim.experiments.samples import estimate_difference
from wfsim.experiments.statistics import verdict
from wfsim.experiments.study import Study, replication_range
from wfsim.experiments.units import SHARE, format_value
from wfsim.sim.scenario import Scenario

_GROWTH_FACTOR = 4  # from one round of a confirmation to the next
_MIN_FINAL_REPLICATION_COUNT = 400


class Limit(NamedTuple):
    """A bound on a metric's mean."""

    metric: str
    bound: float
    at_least: bool

    def allows(self, value: float) -> bool:
        """Whether a value is on the right side. NaN is not."""
        return value >= self.bound if self.at_least else value <= self.bound

    def text(self, unit: str | None) -> str:
        """The limit in words."""
        return f"{self.metric} at or {'over' if self.at_least else 'under'} {format_value(self.bound, unit)}"


class Goal(NamedTuple):
    """What makes an option the best."""

    metric: str
    better: str
    limits: list[Limit]
    confidence: float


class Setup(NamedTuple):
    """How to run more of a sweep."""

    study: Study
    replications: int
    jobs: int
    executor: Executor | None
    progress: bool | None

    def fresh(self, label: str, metrics: Mapping[str, Metric], first: int, count: int) -> Evidence:
        """Further replications of one option, each with draws of its own."""
        study = Study({label: self.study.arms[label]}, metrics, self.study.seed)
        return study.run(replication_range(count, first), self.jobs, self.executor, self.progress, "Confirming")


@dataclass(frozen=True, repr=False, eq=False)
class Best:
    """A sweep's best option: its `parameters`, the `workflow` and `scenario` that have them, and fresh estimates."""

    parameters: dict[str, Any]
    workflow: type[Workflow]
    scenario: Scenario
    table: pd.DataFrame
    metrics: Mapping[str, Metric]
    finding: str
    notes: list[str]

    def __repr__(self) -> str:
        lines = [["metric", "mean"]]
        for name, mean, low, high in self.table.to_numpy():
            lines.append([name, wording.with_interval(mean, low, high, self.metrics[name].unit)])
        return wording.page(self.finding, lines, (), self.notes)


def limits(metrics: Mapping[str, Metric], at_least: Any, at_most: Any) -> list[Limit]:
    """Users' limits, in their metrics' units."""
    found = []
    for where, bounds in (("at_least=", at_least), ("at_most=", at_most)):
        if not isinstance(bounds, Mapping | None):
            raise BadValue(f'{where} maps metrics to limits, like {{"service level": 0.8}}, but got {bounds!r}.')
        for name, bound in (bounds or {}).items():
            amount = metrics[known(name, metrics, "metric")].amount(bound, where)
            if where == "at_most=" and amount == 1 and metrics[name].unit == SHARE:
                raise BadValue(f"at_most= is for a share from 0 to 1, so any {name} would do. For 1%, write 0.01.")
            found.append(Limit(name, amount, where == "at_least="))
    return found


def choose(points: Mapping[str, Option], seen: Evidence, goal: Goal, setup: Setup, replications: int | None) -> Best:
    """Try the options that the sweep did not rule out, best first, until fresh replications confirm one."""
    count = setup.replications if replications is None else replications
    if min(setup.replications, len(replication_range(count))) < 2:
        raise BadValue("Confirming an option takes intervals, so at least 2 replications. Give replications=30.")
    plausible_labels = [label for label in points if _meets(seen, label, goal, goal.confidence, surely=False)]
    candidates = _ranked(plausible_labels, seen, goal)
    unproven: list[str] = []
    for attempt, label in enumerate(candidates, 1):
        # The chances of a false pass add up to 1 - confidence over all attempts.
        error_rate = (1 - goal.confidence) / (attempt * (attempt + 1))
        fresh, is_confirmed = _confirm(label, seen, goal, setup, count, error_rate)
        if is_confirmed:
            rows = [(name, *fresh.compute_interval(name, label, goal.confidence)) for name in seen.metrics]
            extreme = "lowest" if goal.better == "lower" else "highest"
            among = f" of the options shown to keep {_wanted(goal, seen)}" if goal.limits else ""
            finding = (
                f"{label} has the {extreme} {goal.metric}{among}. "
                f"These figures are from {len(fresh.summaries[label]):,} fresh replications."
            )
            notes = [*_doubts(unproven), *_ties(seen, label, candidates[attempt:], goal), *seen.notes]
            table, option = pd.DataFrame(rows, columns=ESTIMATES), points[label]
            return Best(option.parameters, *option.arm, table, seen.metrics, finding, [*notes, wording.SAMPLING_NOISE])
        if _meets(fresh, label, goal, goal.confidence, surely=False):
            unproven.append(label)
    wanted = f"keep {_wanted(goal, seen)}" if goal.limits else f"have a trustworthy {goal.metric}"
    advice = _doubts(unproven) or ["Widen the grid, or ease the limits."]
    raise NotFound(" ".join([f"No option is shown to {wanted}.", *advice, *seen.notes]))


def _confirm(
    label: str, seen: Evidence, goal: Goal, setup: Setup, count: int, error_rate: float
) -> tuple[Evidence, bool]:
    """Simulate ever larger rounds of fresh replications, until one shows whether the option meets the limits.

    Returns the last round and whether it does. The chance of a false pass in any round is at most `error_rate`.
    """
    counts = [count, count * _GROWTH_FACTOR]
    while counts[-1] < _MIN_FINAL_REPLICATION_COUNT:
        counts.append(counts[-1] * _GROWTH_FACTOR)
    confidence = 1 - 2 * error_rate / len(counts)  # each limit is one-sided
    first = setup.replications
    for round_count in counts:
        fresh = setup.fresh(label, seen.metrics, first, round_count)
        first += round_count
        if _meets(fresh, label, goal, confidence, surely=True):
            return fresh, True
        if not _meets(fresh, label, goal, goal.confidence, surely=False):
            break
        # An estimate on the wrong side of a limit is unlikely to be reversed, unless it comes from the smallest round.
        samples = fresh.samples[label]
        if round_count > count and not all(limit.allows(samples[limit.metric].mean) for limit in goal.limits):
            break
    return fresh, False


def _ranked(labels: list[str], seen: Evidence, goal: Goal) -> list[str]:
    """Best first. Of options that tie, the first has the most room under its tightest limit."""
    # Room is counted in each metric's usual spread, so that limits in different units can be compared.
    spreads = [
        sum(np.nan_to_num(seen.samples[label][limit.metric].pseudo_values).std() for label in labels) or 1e-12
        for limit in goal.limits
    ]

    def rank(label: str) -> tuple[float, float]:
        means = {name: sample.mean for name, sample in seen.samples[label].items()}
        rooms = (
            (means[limit.metric] - limit.bound) / (spread if limit.at_least else -spread)
            for limit, spread in zip(goal.limits, spreads, strict=True)
        )
        score = float(f"{means[goal.metric]:.10g}")  # sums in another order still tie
        return score if goal.better == "lower" else -score, -min(rooms, default=0)

    return sorted(labels, key=rank)


def _meets(evidence: Evidence, label: str, goal: Goal, confidence: float, surely: bool) -> bool:
    """Whether each interval is within its limit: wholly if `surely`, and otherwise in part."""
    samples = evidence.samples[label]
    if samples[goal.metric].withheld_reason:
        return False
    extent = all if surely else any
    for limit in goal.limits:
        mean, low, high = evidence.compute_interval(limit.metric, label, confidence)
        sample = samples[limit.metric]
        if sample.is_never_observed and not sample.withheld_reason:  # such as a wait that no job had
            low = high = mean
        if not extent(map(limit.allows, (low, high))):
            return False
    return True


def _wanted(goal: Goal, evidence: Evidence) -> str:
    return wording.listing(limit.text(evidence.metrics[limit.metric].unit) for limit in goal.limits)


def _doubts(unproven: list[str]) -> list[str]:
    text = f"Too close to a limit to rule in or out: {wording.listing(unproven)}. More replications= may settle it."
    return [text] * bool(unproven)


def _ties(seen: Evidence, chosen: str, others: list[str], goal: Goal) -> list[str]:
    own, confidence = seen.samples[chosen][goal.metric], 1 - (1 - goal.confidence) / max(len(others), 1)
    gaps = {label: estimate_difference(seen.samples[label][goal.metric], own, confidence) for label in others}
    tied = [label for label, gap in gaps.items() if verdict(gap, goal.better, None) != "worse"]
    return [f"On {goal.metric} the sweep cannot tell it from {wording.listing(tied)}."] * bool(tied)
