"""A report whose intervals rest on independent cases, for results that exist only once.

A metric is any function of a whole table, so it has no value for one case. Its spread is found by the method of random
groups: the cases are dealt into groups, each group is measured alone, and the groups stand in for replications.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from wfsim.engine.errors import BadValue
from wfsim.engine.workflow import Workflow
from wfsim.experiments import defaults, guards, wording
from wfsim.experiments.metric import Metric
from wfsim.experiments.observations import observe_metric
from wfsim.experiments.proportions import count_trials
from wfsim.experiments.report import Report
from wfsim.experiments.samples import Sample
from wfsim.experiments.statistics import Values
from wfsim.results.results import Results

GROUPS = 50
_FEW = 10  # groups that differ from the usual value, below which a variant's own spread is not to be trusted

_TOTAL_REASON = "it is a total, and the variants have different numbers of cases. Use a mean for each case"
_TOO_FEW_CASES_REASON = "it rests on too few cases for an interval"


class CaseReport(Report):
    """A `Report` on one set of results for each variant. `cases` counts them, and `needed` is in cases too."""

    def __init__(
        self,
        results: Mapping[str, Results],
        workflows: Iterable[type[Workflow]],
        metrics: Mapping[str, Metric] | None,
        confidence: float,
        *,
        paired: bool,
        basis: str,
        notes: Iterable[str] = (),
        identical: Collection[str] = (),
        withheld_reason: str = "",
    ) -> None:
        """If `paired`, every variant has the same cases in the same order. `withheld_reason` applies to all."""
        self.cases = {label: len(each.runs) for label, each in results.items()}
        chosen = default_metrics(results, list(workflows)) if metrics is None else dict(metrics)
        groups = {label: _Groups(each) for label, each in results.items()}
        samples: dict[str, dict[str, Sample]] = {label: {} for label in results}
        for name, metric in chosen.items():
            readings = {label: metric.read_or_nan(each, name) for label, each in results.items()}
            means = {label: value for label, (value, _) in readings.items()}
            if all(map(math.isnan, means.values())):
                metric.read(next(iter(results.values())), name)  # raises the metric's own error
            if any(is_duration for _, is_duration in readings.values()):
                chosen[name] = metric.replace(unit=metric.unit or "s")
            for label, sample in self._build_samples(chosen[name], means, results, groups, paired).items():
                samples[label][name] = sample
        remarks = [*notes, *wording.describe_withheld(samples)]
        for arm_samples in samples.values():
            for sample in arm_samples.values():
                sample.withhold(withheld_reason)
        digests = [each.compute_history_digest() if paired else None for each in results.values()]
        diverged = [label for label, digest in zip(results, digests, strict=True) if digest != digests[0]]
        super().__init__(
            samples,
            chosen,
            confidence,
            paired=paired,
            counted="cases",
            each_counts={label: each.size for label, each in groups.items()},
            basis=basis,
            notes=remarks,
            identical=identical,
            diverged_case_counts={label: self.cases[label] for label in diverged},
            rerun=lambda label, _: results[label],
        )

    def _build_samples(
        self,
        metric: Metric,
        means: Mapping[str, float],
        results: Mapping[str, Results],
        groups: Mapping[str, _Groups],
        paired: bool,
    ) -> dict[str, Sample]:
        found = {label: each.deviations(metric, means[label]) for label, each in groups.items()}
        spreads = {label: spread for label, (spread, _) in found.items()}
        reason = ""
        if not paired and any(is_total for _, is_total in found.values()):
            reason = _TOTAL_REASON
        elif any(np.isnan(spread).any() for spread in spreads.values()) or any(map(math.isnan, means.values())):
            reason = _TOO_FEW_CASES_REASON
        elif not paired:
            spreads = _not_too_narrow(spreads, means, self.cases)
        whole_samples = {label: Sample.from_values([mean]) for label, mean in means.items()}
        denominators = {label: np.array([observe_metric(metric, results[label], "").denominator]) for label in results}
        trial_counts = count_trials(metric, whole_samples, denominators)
        samples = {}
        for label, mean in means.items():
            values = mean + np.nan_to_num(spreads[label])
            samples[label] = Sample(mean, values, values, trial_count=trial_counts.get(label), withheld_reason=reason)
            samples[label].apply_censoring([guards.compute_censoring_shift(metric, results[label], mean)])
        return samples


def default_metrics(results: Mapping[str, Results], workflows: Collection[type[Workflow]]) -> dict[str, Metric]:
    """What `compare` would report on these results."""
    settings = {name for workflow in workflows for name in workflow.__overrides__}
    fields = dict.fromkeys(name for workflow in workflows for name in workflow.model_fields if name not in settings)
    readings = []
    for each in results.values():
        candidates = defaults.candidates(each, [name for name in fields if name in each.runs])
        readings.append({default: default.named()[1].read_or_nan(each, "")[0] for default in candidates})
    return {name: metric for name, (_, metric) in defaults.chosen(readings).items()}


class _Groups:
    """One variant's cases, dealt at random. Variants with equally many are dealt alike."""

    def __init__(self, results: Results) -> None:
        cases = len(results.runs)
        count = min(cases, GROUPS)
        self._results, self._dealt = results, np.random.default_rng(0).permutation(cases) % count
        self._parts = [results.where(self._dealt == group) for group in range(count)]
        self.size = cases / count
        self._weights = np.bincount(self._dealt) / self.size

    def deviations(self, metric: Metric, whole: float) -> tuple[Values, bool]:
        """Values around zero whose mean varies as the metric does, or NaN, and whether the metric is a total."""
        count = len(self._parts)
        if count < 2:
            return np.zeros(1), False
        values = self._measure(metric, self._parts.__getitem__)
        if values is None:  # such as a mean over buyers, of whom some group has none
            values = self._measure(metric, lambda group: self._results.where(self._dealt != group))
            if values is None:
                return np.full(count, np.nan), False
            return _denoised((count - 1) * (values.mean() - values), whole), False
        is_total = bool(whole) and math.isclose(values.sum(), whole, rel_tol=1e-9)
        values = values * count / self._weights if is_total else values
        return _denoised((values - np.average(values, weights=self._weights)) * self._weights, whole), is_total

    def _measure(self, metric: Metric, part: Callable[[int], Results]) -> Values | None:
        try:
            with np.errstate(all="ignore"):
                return np.array([metric.read(part(group), "")[0] for group in range(len(self._parts))])
        except (BadValue, ArithmeticError, LookupError):
            return None


def _denoised(spread: Values, whole: float) -> Values:
    """Zeros, where all that varies is rounding."""
    return spread if np.abs(spread).max() > 1e-12 * abs(whole) else np.zeros(len(spread))


def _not_too_narrow(
    spreads: Mapping[str, Values], means: Mapping[str, float], cases: Mapping[str, int]
) -> dict[str, Values]:
    """Give a variant whose cases hardly vary at least the spread for each case that all have together.

    No sale in fifty cases has no spread, yet is no proof of a rate below the other variant's 3%.
    """
    gap = max(means.values()) - min(means.values())
    per_case = {label: each.var() * cases[label] / max(len(each) - 1, 1) for label, each in spreads.items()}
    pooled = sum(per_case[label] * count for label, count in cases.items()) / sum(cases.values())
    widened = dict(spreads)
    for label, own in spreads.items():
        levels = np.unique(np.round(own / (np.abs(own).max() or 1), 1), return_counts=True)[1]
        # Where no variant varies at all, it is as if one case had been like the other variant's.
        least = pooled or gap**2 / cases[label]
        if len(own) > 1 and len(own) - levels.max() < _FEW and per_case[label] < least:
            shape = own if own.any() else np.linspace(-1, 1, len(own))
            widened[label] = shape * math.sqrt(least / cases[label] * (len(own) - 1) / shape.var())
    return widened
