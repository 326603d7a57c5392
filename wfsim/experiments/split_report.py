"""The outcome of a live split, read from the store and set beside what a simulation predicted."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy import special

from wfsim.engine import records
from wfsim.engine.errors import BadValue, NotFound
from wfsim.experiments import wording
from wfsim.experiments.metric import Metric, Metrics, checked_metrics
from wfsim.experiments.report import Report
from wfsim.experiments.split import Split
from wfsim.experiments.split_cases import CaseReport
from wfsim.experiments.statistics import checked_confidence
from wfsim.experiments.units import SHARE, format_value, time_unit
from wfsim.results.results import Results
from wfsim.results.tables import decode_fields
from wfsim.runtime.host import Host
from wfsim.runtime.reading import lag_notes
from wfsim.timing.duration import DurationLike, format_duration, to_timedelta

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MISMATCH = 0.001  # the p-value below which the counts are not chance

BASIS = (
    "Intervals rest on independent cases, so they are too narrow if cases share a queue or affect each other. They "
    "hold for one reading: fix its date beforehand, and do not stop at the first verdict."
)


class SplitReport(CaseReport):
    """A `Report` on a live split. `cases` counts each variant's, and `mismatch` says if they defy the weights.

    With a prediction, `table` also has `predicted`, `predicted_diff` and `as_predicted`.
    """

    def __init__(
        self,
        split: Split,
        results: Mapping[str, Results],
        metrics: Mapping[str, Metric] | None,
        predicted: Report | None,
        confidence: float,
        notes: Iterable[str],
    ) -> None:
        counts = {label: len(each.runs) for label, each in results.items()}
        self.ratio_p = _ratio_p(counts, split.shares)
        self.mismatch, self.predicted = self.ratio_p < MISMATCH, predicted
        super().__init__(
            results,
            split.variants.values(),
            metrics,
            confidence,
            paired=False,
            basis=BASIS,
            notes=[self._ratio_note(counts, split.shares), *notes],
            withheld_reason="the variants' counts do not fit their weights" if self.mismatch else "",
        )
        if self.mismatch:
            self.finding = "The variants' counts do not fit their weights, so nothing is judged (see the notes)."
        if predicted is not None:
            self.table = _beside(self, predicted)
            self.notes[1:1] = self._surprises()

    def lines(self) -> list[list[str]]:
        """The table as text, under a header."""
        interval = f"{self.confidence * 100:g}% interval"
        lines = [["metric", "variant", "mean", "difference", interval, "verdict", "predicted", "predicted difference"]]
        for row in self.table.to_dict("records"):
            name, first = row["metric"], row["verdict"] == "baseline"
            gaps = (row.get(column, math.nan) for column in ("diff", "low", "high", "predicted_diff"))
            gap, low, high, foreseen = ("" if first else self.format(name, each, signed=True) for each in gaps)
            mean, expected = (self.format(name, row.get(column, math.nan)) for column in ("mean", "predicted"))
            span = "" if low in ("", "n/a") else f"{low} to {high}"
            lines.append([name * first, row["variant"], mean, gap, span, row["verdict"], expected, foreseen])
        return [line[:6] for line in lines] if self.predicted is None else lines

    def plot(self, ax: Axes | None = None) -> Any:
        """Draw the differences with their intervals, and those that were predicted."""
        from wfsim.notebook.forecast_charts import plot_split

        return plot_split(self, ax)

    def __repr__(self) -> str:
        return wording.page(self.finding, self.lines(), (2, 3, 6, 7), self.notes)

    def _repr_html_(self) -> str:
        from wfsim.notebook.forecast_charts import page_html

        return page_html(self.finding, self.lines(), (2, 3, 4, 6, 7), self.notes)

    def _ratio_note(self, counts: Mapping[str, int], shares: Mapping[str, float]) -> str:
        seen = wording.listing((f"{count:,} under {label}" for label, count in counts.items()), 8)
        weights = wording.listing((format_value(share, SHARE) for share in shares.values()), 8)
        if not self.mismatch:
            return f"The cases, {seen}, fit the weights of {weights} (p = {self.ratio_p:.2g})."
        return (
            f"Sample-ratio mismatch: the cases, {seen}, do not fit the weights of {weights} (p = {self.ratio_p:.1g}). "
            "Some were lost or added, so the rest may not be alike. Look for starts that fail under one variant, "
            "runs that were pruned, and ids that were chosen by their variant."
        )

    def _surprises(self) -> list[str]:
        off = [
            f"{row['metric']} under {row['variant']} ({self.format(row['metric'], row['diff'], signed=True)}, "
            f"not {self.format(row['metric'], row['predicted_diff'], signed=True)})"
            for row in self.table.to_dict("records")
            if row["as_predicted"] is False
        ]
        text = f"The difference is not as predicted for {wording.listing(off)}. Fit the scenario to the store again."
        return [text] * bool(off)


def read_split(
    split: Split, client: Host, age: DurationLike, metrics: Metrics | None, predicted: Report | None, confidence: float
) -> SplitReport:
    """The report that `Split.report` gives."""
    confidence, span = checked_confidence(confidence), to_timedelta(age)
    if predicted is not None:
        _check_prediction(split, predicted, span)
    chosen = checked_metrics(metrics) if metrics is not None else predicted.metrics if predicted else None
    now = client.now
    everything = client.results(tag=split.tag, age=span)
    runs = everything.runs
    ours = runs["variant"].isin(split.recorded.values())
    first = ours & ~runs["id"].where(ours).duplicated()
    results = {label: everything.where(first & (runs["variant"] == each)) for label, each in split.recorded.items()}
    lag = lag_notes(everything.until, now)
    notes = [*lag, *_left_out(int((~ours).sum()), int((ours & ~first).sum()))]
    if empty := [label for label, each in results.items() if each.runs.empty]:
        raise NotFound(_why_empty(split, client, empty, span, int(first.sum()), lag))
    notes.insert(0, f"Each case is read at the age of {format_duration(span)}. Younger ones are left out.")
    if blocked := (first & (runs["status"] == "blocked")).sum():
        notes.append(f"{blocked:,} runs are blocked by a bug, and count as unfinished.")
    try:
        return SplitReport(split, results, chosen, predicted, confidence, notes)
    except BadValue as error:
        # Metrics word their advice for a simulation, whose follow= is the age here.
        error.args = (re.sub(r"the scenario (a longer )?follow=", r"the report \1age=", str(error)),)
        raise


def _why_empty(split: Split, client: Host, empty: list[str], age: timedelta, others: int, lag: list[str]) -> str:
    variants = client.results(tag=split.tag).runs["variant"]
    if variants.empty:
        return f"No run here was started by a split named {split.name!r}. Check its spelling, and the store's URL."
    if not variants.isin(split.recorded.values()).any():
        return (
            f"All {len(variants):,} runs of {split.name!r} began before the split or with other weights or variants. "
            "Make the Split with the ones that production uses."
        )
    return (
        f"No case of {split.name!r} under {wording.listing(empty)} has reached the age of {format_duration(age)}; "
        f"{others:,} have under the others. {' '.join(lag) or 'Read it later, or at a lower age.'}"
    )


def _left_out(foreign: int, repeats: int) -> Iterator[str]:
    if foreign:
        yield f"{foreign:,} runs are left out, since they began before the split or with other weights or variants."
    if repeats:
        yield f"{repeats:,} runs are left out, since only an id's first run is an independent case."


def _ratio_p(counts: Mapping[str, int], shares: Mapping[str, float]) -> float:
    """Each variant's exact binomial test, with Bonferroni's correction. Two variants make just one test."""
    total = sum(counts.values())
    tails = (
        float(tail)
        for label, count in counts.items()
        for tail in (special.bdtr(count, total, shares[label]), special.bdtrc(count - 1, total, shares[label]))
    )
    return min(2 * min(tails) * (len(counts) if len(counts) > 2 else 1), 1.0)


def _check_prediction(split: Split, predicted: Report, age: timedelta) -> None:
    labels = list(split.variants)
    if not isinstance(predicted, Report):
        raise BadValue(f"predicted= takes the report of wf.compare, but got a {type(predicted).__name__}.")
    if predicted.variants[0] != labels[0] or not set(labels) <= set(predicted.variants):
        raise BadValue(
            f"The prediction is for {wording.listing(predicted.variants)}, but the split has {wording.listing(labels)}."
            " Make it with wf.compare(split.variants, ...)."
        )
    if predicted.results(labels[0]).follow != age:
        raise BadValue(
            f"The prediction did not read its cases at the age of {format_duration(age)}, so it would differ for that "
            f'reason alone. Give its scenario follow="{format_duration(age)}", or give age= what the scenario has.'
        )
    if fault := next(_other_settings(split, predicted), None):
        raise BadValue(f"The prediction is for other variants: {fault}. Make it with wf.compare(split.variants, ...).")


def _other_settings(split: Split, predicted: Report) -> Iterator[str]:
    """The ways in which the first simulated case, the same person under each variant, began unlike a live one."""
    began = {}
    for label, workflow in split.variants.items():
        history = next(predicted.results(label).histories(), [])
        if (opened := next((record for record in history if record[1] == records.STARTED), None)) is None:
            return
        if opened[3] != workflow.__definition__.name:
            yield f"{label} is {opened[3]} there, and {workflow.__definition__.name} in the split"
        began[label] = decode_fields(workflow.__definition__.cls, opened[4])
    first = next(iter(began.values()))
    settings = {name for workflow in split.variants.values() for name in workflow.__overrides__}
    settings |= {name for fields in began.values() for name in fields if fields[name] != first.get(name, fields[name])}
    for label, workflow in split.variants.items():
        for name in sorted(settings & began[label].keys() & workflow.model_fields.keys()):
            field = workflow.model_fields[name]
            if name in workflow.__overrides__ or not (field.is_required() or field.default_factory):
                there, live = began[label][name], workflow.__overrides__.get(name, field.default)
                if there != (to_timedelta(live) if isinstance(there, timedelta) and live is not None else live):
                    yield f"under {label}, {name} is {_shown(there)} there, and {_shown(live)} in the split"


def _shown(value: object) -> str:
    return format_duration(value) if isinstance(value, timedelta) else repr(value)


def _beside(live: Report, predicted: Report) -> pd.DataFrame:
    """The live table, with the prediction for each row that has one."""
    foreseen = {(row["metric"], row["variant"]): row for row in predicted.table.to_dict("records")}
    added: list[tuple[float, float, bool | None]] = []
    for row in live.table.to_dict("records"):
        if (other := foreseen.get((row["metric"], row["variant"]))) is None:
            added.append((math.nan, math.nan, None))
            continue
        theirs, ours = (time_unit(each.metrics[row["metric"]].unit) for each in (predicted, live))
        scale = theirs / ours if theirs and ours else 1.0
        mean, gap, low, high = (scale * other[column] for column in ("mean", "diff", "low", "high"))
        # Each interval's reach towards the other. Their errors are independent, so they add as squares.
        above = row["diff"] > gap
        reach = math.hypot(row["diff"] - row["low" if above else "high"], (high if above else low) - gap)
        unknown = row["verdict"] == "baseline" or math.isnan(reach)
        added.append((mean, gap, None if unknown else bool(abs(row["diff"] - gap) <= reach)))
    return live.table.join(pd.DataFrame(added, columns=["predicted", "predicted_diff", "as_predicted"]))
