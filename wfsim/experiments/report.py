"""`Report`: variants against a baseline, with intervals and verdicts."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from wfsim.engine.errors import BadValue, NotFound, suggestion
from wfsim.experiments import wording
from wfsim.experiments.metric import Metric
from wfsim.experiments.samples import Sample, compute_mean_interval, estimate_difference
from wfsim.experiments.statistics import Estimate, checked_confidence, size_needed, verdict
from wfsim.experiments.units import difference_decimals, format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from wfsim.results.results import Results

COLUMNS = ["metric", "variant", "mean", "mean_low", "mean_high", "diff", "low", "high", "p", "verdict", "reason"]

_SINGLE_REPLICATION_REASON = "an interval needs at least two {counted}"
_NEVER_OBSERVED_REASON = "it is zero in every replication, which does not bound what a rare case could add"
_NO_SPREAD_REASON = "no case differs from the others of its variant, so there is no standard error"
_TIE_REASON = "it is the same as the baseline's in every replication, but a rare case could still differ"


class Report:
    """The outcome of a comparison.

    `table` has a row for each metric and variant, and `finding` says it in words. `needed` maps each undecided
    (metric, variant) to the number of replications that would likely decide it. Read `notes` before acting.
    """

    def __init__(
        self,
        values: Mapping[str, Mapping[str, Any]],
        metrics: Mapping[str, Metric],
        confidence: float = 0.95,
        *,
        paired: bool = True,
        counted: str = "replications",
        each_counts: Mapping[str, float] | None = None,
        basis: str = wording.SAMPLING_NOISE,
        notes: Iterable[str] = (),
        identical: Collection[str] = (),
        diverged_case_counts: Mapping[str, int] | None = None,
        rerun: Callable[[str, int], Results] | None = None,
    ) -> None:
        """Judge `values[variant][metric]`: a `Sample`, or a number for each replication or whatever else is `counted`.

        The first variant is the baseline. Unless they are `paired`, variants may have different counts. `basis` says
        what the intervals cover. `identical` lists the variants that equal the baseline by construction, and
        `diverged_case_counts` has the number of cases of those whose histories differed from the baseline's. `rerun`
        gives the results of a variant's replication. Where a value stands for several of what is counted,
        `each_counts` says how many, by variant.
        """
        self.variants, self.metrics = list(values), dict(metrics)
        self.confidence, self.counted = checked_confidence(confidence), counted
        self.needed: dict[tuple[str, str], int] = {}
        self._samples = {(name, label): _to_sample(values[label][name]) for name in metrics for label in values}
        self.withheld = {
            (name, affected)
            for (name, label), sample in self._samples.items()
            if sample.withheld_reason
            for affected in self._affected_by(label)
        }
        self.ties: set[tuple[str, str]] = set()
        self._identical, self._diverged_case_counts = identical, diverged_case_counts or {}
        self._rerun, self._each_counts = rerun, each_counts or {}
        self._latest: dict[tuple[str, int], Results] = {}
        self.table, tested = self._judge(paired)
        self.finding = wording.finding(self)
        self.notes = [
            *notes,
            *wording.describe_ties(self),
            *wording.describe_constant_differences(self),
            *wording.undecided(self),
            *wording.correction(tested, self.confidence),
            basis,
        ]

    @cached_property
    def replications(self) -> pd.DataFrame:
        """One row for each replication, variant and metric, with its value."""
        frames = (
            pd.DataFrame(
                {"replication": np.arange(len(sample.values)), "variant": label, "metric": name, "value": sample.values}
            )
            for (name, label), sample in self._samples.items()
        )
        return pd.concat(frames).sort_values("replication", kind="stable", ignore_index=True)

    def format(self, metric: str, value: float, signed: bool = False) -> str:
        """One of a metric's values as text. With `signed`, it is a difference."""
        unit = self.metrics[known(metric, self.metrics, "metric")].unit
        rows = self.table[self.table["metric"] == metric]
        if not signed:
            return format_value(value, unit, beside=rows["mean"])
        gaps = rows[["diff", "low", "high"]].abs()
        reaches = gaps.max(axis=1)
        decimals = difference_decimals(reaches[reaches > 0].min(), rows["mean"].abs().max(), unit)
        return format_value(value, unit, signed, decimals, gaps.to_numpy().ravel())

    def results(self, variant: str, replication: int = 0) -> Results:
        """The full results of one replication, by running it again."""
        key = known(str(variant), self.variants, "variant"), replication
        count = len(self._samples[next(iter(self.metrics)), key[0]].values)
        if self._rerun is None:
            raise NotFound("This report was made from values alone, so it has no results to show.")
        if not isinstance(replication, int | np.integer) or not 0 <= replication < count:
            raise BadValue(f"replication= takes a whole number from 0 to {count - 1}, but got {replication!r}.")
        if key not in self._latest:
            # One for each variant is kept, so that following several cases under A and B runs nothing twice.
            self._latest = {other: kept for other, kept in self._latest.items() if other[0] != key[0]}
            self._latest[key] = self._rerun(key[0], int(replication))
        return self._latest[key]

    def history(self, case: str | int, variant: str, replication: int = 0) -> pd.DataFrame:
        """The history of one case, by its id or its row in `runs`. It is the same person under every variant."""
        return self.results(variant, replication).history(case)

    def plot(self, ax: Axes | None = None) -> Any:
        """Draw the differences with their intervals."""
        from wfsim.notebook.charts import differences

        return differences(self, ax=ax)

    def __repr__(self) -> str:
        return wording.report_text(self)

    def _repr_html_(self) -> str:
        from wfsim.notebook.display import report_html

        return report_html(self)

    def _affected_by(self, label: str) -> list[str]:
        return self.variants if label == self.variants[0] else [label]

    def _judge(self, paired: bool) -> tuple[pd.DataFrame, int]:
        baseline = self.variants[0]
        differences = {
            (name, label): estimate_difference(sample, self._samples[name, baseline], self.confidence, paired)
            for (name, label), sample in self._samples.items()
            if label != baseline
        }
        # Bonferroni's correction goes into the intervals too, so that an interval and its verdict always agree.
        tested = max(sum(difference.error > 0 for difference in differences.values()), 1)
        rows = []
        for key, sample in self._samples.items():
            mean_interval = compute_mean_interval(sample, self.metrics[key[0]], self.confidence)
            comparison: tuple[Any, ...] = (0.0, 0.0, 0.0, math.nan, "baseline")
            if key in differences:
                comparison = self._compare(key, differences[key], tested)
            reason = self._get_reason(key, comparison[-1], has_interval=not math.isnan(comparison[1]))
            rows.append((*key, sample.mean, *mean_interval, *comparison, reason))
        return pd.DataFrame(rows, columns=COLUMNS), tested

    def _compare(
        self, key: tuple[str, str], difference: Estimate, tested: int
    ) -> tuple[float, float, float, float, str]:
        """Return the columns from `diff` to `verdict`."""
        name, label = key
        metric, sample = self.metrics[name], self._samples[key]
        margin = None if metric.margin is None else metric.amount(metric.margin, "margin=")
        difference = difference._replace(confidence=1 - (1 - self.confidence) / tested)
        if label in self._identical and difference.mean == 0 and len(sample.values) > 1:
            return 0.0, 0.0, 0.0, 1.0, "equivalent"
        if difference.is_zero:
            self.ties.add(key)
            difference = self._bound_tie(key, difference, margin)
        minimum, maximum = metric.get_range(np.append(sample.values, self._samples[name, self.variants[0]].values))
        low, high = np.clip([difference.low, difference.high], minimum - maximum, maximum - minimum)
        outcome = verdict(difference, metric.better, margin)
        if outcome == "undecided" and (size := size_needed(difference, len(sample.values), margin)):
            self.needed[key] = math.ceil(size * self._each_counts.get(label, 1))
        return difference.mean, low, high, min(difference.p * tested, 1.0), outcome

    def _bound_tie(self, key: tuple[str, str], difference: Estimate, margin: float | None) -> Estimate:
        """Return the interval of a tie. In n cases it shows that at most about 3 / n of all cases differ.

        For a proportion that bounds the difference. For another metric, a case that differs is assumed to do so by
        about its usual value. That needs a margin, and evidence that the variant's change took effect at all.
        """
        sample = self._samples[key]
        if difference.resolution:
            return difference
        case_count = self._diverged_case_counts.get(key[1])
        if margin and case_count and sample.mean:
            return difference._replace(resolution=abs(sample.mean) / case_count)
        return difference._replace(error=math.nan)

    def _get_reason(self, key: tuple[str, str], outcome: str, *, has_interval: bool) -> str:
        """Return why the row has no verdict or no interval, or nothing if it has both."""
        sample, baseline = self._samples[key], self._samples[key[0], self.variants[0]]
        if sample.withheld_reason:
            reason = sample.withheld_reason
        elif baseline.withheld_reason:
            reason = f"under the baseline, {baseline.withheld_reason}"
        elif len(sample.values) < 2:
            reason = _SINGLE_REPLICATION_REASON.format(counted=self.counted)
        elif key in self.ties and outcome == "undecided":
            reason = _TIE_REASON
        elif not has_interval:
            reason = _NO_SPREAD_REASON
        elif sample.is_never_observed:
            reason = _NEVER_OBSERVED_REASON
        else:
            return ""
        return wording.format_sentence(reason)


def _to_sample(values: Any) -> Sample:
    return values if isinstance(values, Sample) else Sample.from_values(values)


def known(name: str, names: Collection[str], what: str) -> str:
    """A name, if it is one of those."""
    if name not in names:
        raise NotFound(f"There is no {what} {name!r}. {suggestion(str(name), list(names))}")
    return name
