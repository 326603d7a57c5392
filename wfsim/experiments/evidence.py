"""`Evidence`: what a study found."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np

from wfsim.experiments.defaults import Default
from wfsim.experiments.metric import Metric
from wfsim.experiments.observations import Observation
from wfsim.experiments.replications import Arm, Observations, ReplicationSummary
from wfsim.experiments.samples import Sample, compute_mean_interval
from wfsim.experiments.statistics import Values
from wfsim.experiments.units import SHARE, format_value
from wfsim.experiments.wording import listing


@dataclass
class Evidence:
    """`samples[label][metric]`, and the replications that they come from. No arm has `warmup="auto"` any more."""

    arms: dict[str, Arm]
    seed: int
    summaries: Mapping[str, Sequence[ReplicationSummary]]
    metrics: dict[str, Metric]
    observation_keys: dict[str, Any]  # by metric name
    auto_warmup: timedelta | None = None
    samples: dict[str, dict[str, Sample]] = field(init=False)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.samples = {label: {} for label in self.arms}

    def get_all_summaries(self) -> list[ReplicationSummary]:
        """Return the summaries of all arms together."""
        return [summary for summaries in self.summaries.values() for summary in summaries]

    def get_observation(self, name: str, observations: Observations) -> Observation:
        """Return a metric's observation. A default metric is missing from a replication that had no rows for it."""
        key = self.observation_keys[name]
        if key in observations:
            observation = observations[key]
        elif key.kind == "outcome" and (case_count := observations[Default("finished")].denominator):
            observation = Observation(0.0, denominator=case_count)
        else:
            observation = Observation(math.nan)
        return observation

    def get_observations(self, name: str, label: str) -> list[Observation]:
        """Return a metric's observation in each replication of an arm."""
        return [self.get_observation(name, summary.observations) for summary in self.summaries[label]]

    def compute_interval(self, name: str, label: str, confidence: float) -> tuple[float, float, float]:
        """Return a metric's mean and the ends of its interval, which are NaN if it is withheld."""
        sample = self.samples[label][name]
        return sample.mean, *compute_mean_interval(sample, self.metrics[name], confidence)

    def withhold_arm(self, label: str, reason: str) -> None:
        """Withhold every metric of an arm. The reason replaces others, which it may have caused."""
        for sample in self.samples[label].values():
            sample.withheld_reason = reason

    def get_unfinished_shares(self) -> dict[str, Values]:
        """Return each replication's share of unfinished cases, by arm."""
        return {
            label: np.array([summary.unfinished_share for summary in summaries])
            for label, summaries in self.summaries.items()
        }

    def describe_unfinished(self) -> list[str]:
        """Return a note on unfinished runs, if there are any."""
        shares = {label: values for label, values in self.get_unfinished_shares().items() if values.any()}
        return [f"Some runs were unfinished when read: {format_shares(shares)}."] if shares else []


def format_shares(shares: Mapping[str, Values]) -> str:
    """Return each label's mean share as text."""
    return listing((f"{format_value(values.mean(), SHARE)} under {label}" for label, values in shares.items()), 6)
