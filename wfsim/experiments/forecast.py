"""`forecast`: the next weeks, from a store's open runs and a scenario's new arrivals."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from wfsim.engine.errors import BadValue, Refused
from wfsim.engine.records import Status
from wfsim.engine.workflow import Workflow, is_workflow, variant_label
from wfsim.experiments import wording
from wfsim.experiments.compare import Variant, arms_of, find_identical_variants
from wfsim.experiments.forecast_counts import OPEN, Outlook, Tally, gather
from wfsim.experiments.metric import Metric, Metrics, checked_metrics
from wfsim.experiments.replications import Arm
from wfsim.experiments.report import Report
from wfsim.experiments.runner import run_all
from wfsim.experiments.samples import Sample
from wfsim.experiments.statistics import Values, checked_confidence
from wfsim.experiments.study import MOST_SIMULATIONS, replication_range
from wfsim.experiments.units import format_value
from wfsim.runtime.backend import SCHEDULE
from wfsim.runtime.reading import lag_notes
from wfsim.runtime.snapshot import Snapshot
from wfsim.sim.adoption import REAL_STUB
from wfsim.sim.isolation import capture_model_state, find_unrestorable_state, validate_repetition
from wfsim.sim.scenario import Scenario
from wfsim.timing.duration import DAY, DurationLike, format_duration, to_micros
from wfsim.timing.instant import from_instant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from wfsim.results.results import Results

MOST_PERIODS = 10_000

BASIS = "Intervals say where the real figure should fall if the scenario's assumptions hold, and leave out their error."


def forecast(
    variants: type[Workflow] | Mapping[str, Variant] | Sequence[type[Workflow]],
    store: Any,
    scenario: Scenario | None = None,
    metrics: Metrics | None = None,
    *,
    every: DurationLike | None = None,
    others: bool = True,
    replications: int = 40,
    seed: int = 0,
    jobs: int = 1,
    executor: Executor | None = None,
    confidence: float = 0.95,
    progress: bool | None = None,
) -> Forecast:
    """Simulate the scenario's `duration` ahead from a client or its snapshot. The store is only read.

    Open runs go on with the settings that they have, and new ones get the workflow's, or each variant's in turn. Counts
    are for `every` period: by default a day, or a week past 28 days. `others=False` drops other workflows' runs.
    """
    if is_workflow(variants):
        variants = {variant_label(variants) or variants.__name__: variants}
    arms, confidence = arms_of(variants, scenario), checked_confidence(confidence)
    chosen, numbers = {} if metrics is None else checked_metrics(metrics), replication_range(replications)
    if len(numbers) * len(arms) > MOST_SIMULATIONS:
        raise BadValue(f"That is over the limit of {MOST_SIMULATIONS:,} simulations. Give fewer replications=.")
    workflow, span = _common(arms)
    step = (DAY if span <= 28 * DAY else 7 * DAY) if every is None else to_micros(every)
    if span > step * MOST_PERIODS:
        raise BadValue(f"every={every!r} makes over {MOST_PERIODS:,} periods. Give a longer one.")
    if not isinstance(store, Snapshot) and not hasattr(store, "snapshot"):
        raise BadValue(f"forecast takes a client from wf.connect(), or its snapshot(), not a {type(store).__name__}.")
    snapshot = store if isinstance(store, Snapshot) else store.snapshot()
    own = {run.key for run in snapshot.runs if run.workflow == workflow and run.case == run.key}
    if not others:
        snapshot = snapshot._replace(runs=[run for run in snapshot.runs if run.case in own])
    edges = tuple(snapshot.now + ahead for ahead in (*range(0, span, step), span))
    outlook = Outlook(arms, snapshot, frozenset(run.run_id for run in snapshot.runs if run.key in own), edges, seed)
    items = [(label, number) for number in numbers for label in arms]
    variables = {label: find_unrestorable_state(*arm, chosen) for label, arm in arms.items()}
    repeated = [(label, 0) for label in arms if variables[label]]
    tallies = run_all(
        lambda item: outlook.tally(*item, chosen),
        items + repeated,
        jobs=jobs,
        executor=executor,
        progress=progress,
        label="Forecasting",
        capture_state=lambda: capture_model_state(arms.values(), chosen),
    )
    by_label = {label: tallies[index : len(items) : len(arms)] for index, label in enumerate(arms)}
    for (label, _), tally in zip(repeated, tallies[len(items) :], strict=True):
        validate_repetition(by_label[label][0].get_values(), tally.get_values(), label, variables[label])
    for name, metric in chosen.items():
        if all(math.isnan(tally.readings[name][0]) for tally in tallies):
            metric.read(outlook.results(*items[0]), name)  # raises the metric's own error
    return Forecast(outlook, by_label, chosen, confidence)


class Forecast:
    """What is likely to happen between `start` and `end`.

    `table` has each count by period, and `totals` each count and metric over the whole span. In both, `low` and `high`
    bound what will really happen. `report` compares the variants' totals, as `wf.compare` does.
    """

    def __init__(
        self, outlook: Outlook, tallies: Mapping[str, Sequence[Tally]], metrics: Mapping[str, Metric], confidence: float
    ) -> None:
        self.variants, self.confidence = list(tallies), confidence
        self.start, self.end = from_instant(outlook.edges[0]), from_instant(outlook.edges[-1])
        self.open_runs = len(outlook.cases)
        counts, totals, self.metrics = gather(tallies, metrics)
        self.counts = list(counts[self.variants[0]])
        edges = pd.to_datetime(outlook.edges, unit="us", utc=True)
        frames = (
            pd.DataFrame(
                {"metric": name, "variant": label, "start": edges[:-1], "end": edges[1:]}
                | _prediction(counts[label][name], confidence, is_count=True)
            )
            for name in self.counts
            for label in self.variants
        )
        self.table = pd.concat(frames, ignore_index=True)
        self.totals = pd.DataFrame(
            {"metric": name, "variant": label} | _prediction(totals[label][name], confidence, name in self.counts)
            for name in self.metrics
            for label in self.variants
        ).astype(dict.fromkeys(("mean", "low", "high"), float))
        samples = {label: {name: Sample.from_values(totals[label][name]) for name in self.metrics} for label in totals}
        for label, arm_samples in samples.items():
            for name in metrics:
                sample = arm_samples[name]
                sample.apply_censoring([tally.censoring_shifts[name] for tally in tallies[label]])
                row = (self.totals["metric"] == name) & (self.totals["variant"] == label)
                self.totals.loc[row, "mean"] = sample.mean
                self.totals.loc[row, ["low", "high"]] += math.nan if sample.withheld_reason else sample.censoring_shift
        withheld_notes = wording.describe_withheld(samples)
        self.notes = [*withheld_notes, *_about_the_store(outlook), BASIS]
        identical = find_identical_variants(outlook.arms)
        self.report = Report(
            samples, self.metrics, confidence, notes=withheld_notes, identical=identical, rerun=outlook.results
        )

    def results(self, variant: str | None = None, replication: int = 0) -> Results:
        """One replication's tables, by running it again. Their steps and events are those after `start`."""
        return self.report.results(self.variants[0] if variant is None else variant, replication)

    def plot(self, metric: str = OPEN, ax: Axes | None = None) -> Axes:
        """Draw one count by period, with its interval."""
        from wfsim.notebook.forecast_charts import plot_forecast

        return plot_forecast(self, metric, ax)

    def __repr__(self) -> str:
        return wording.page(*self._page())

    def _repr_html_(self) -> str:
        from wfsim.notebook.forecast_charts import page_html

        return page_html(*self._page())

    def _page(self) -> tuple[str, list[list[str]], range, list[str]]:
        cells: dict[str, list[str]] = {name: [] for name in self.metrics}
        for name, _, mean, low, high in self.totals.itertuples(index=False):
            unit = self.metrics[name].unit
            if name in self.counts:
                mean, low, high = round(mean, 1 if mean < 10 else None), float(np.floor(low)), float(np.ceil(high))
            cells[name].append(wording.with_interval(mean, low, high, unit))
        lines = [["", *self.variants], *(["open at the end" if name == OPEN else name, *cells[name]] for name in cells)]
        opening = (
            f"The {format_duration(self.end - self.start)} from {self.start:%Y-%m-%d %H:%M} UTC, starting with "
            f"{self.open_runs:,} open runs: means, with {format_value(self.confidence * 100, None)}% intervals."
        )
        return opening, lines, range(1, len(lines[0])), self.notes


def _common(arms: Mapping[str, Arm]) -> tuple[str, int]:
    """The name of the workflow and the span ahead, which all variants must share."""
    if any(arm.scenario.has_real_stub for arm in arms.values()):
        raise Refused(REAL_STUB)
    names = sorted({arm.workflow.__definition__.name for arm in arms.values()})
    if len(names) > 1:
        raise BadValue(
            f"A forecast is for one workflow's open runs, but got {wording.listing(names)}. "
            "Use its variants, or classes with one name= and their own version=."
        )
    spans = {to_micros(arm.scenario.duration or 0) for arm in arms.values()}
    if len(spans) > 1 or min(spans) < 2:
        raise BadValue('Give every scenario of a forecast the same duration=, such as "4w": how far to look ahead.')
    return names[0], spans.pop()


def _prediction(values: Values, confidence: float, is_count: bool) -> dict[str, Any]:
    """The mean over replications, and the interval in which one more would fall."""
    count, tail, mean = len(values), (1 - confidence) / 2, values.mean(axis=0)
    if (count + 1) * tail > 1 - 1e-9:
        # The next value is equally likely to take each place among these, whatever their distribution.
        low, high = np.quantile(values, [tail, 1 - tail], axis=0, method="weibull")
    elif count > 1:
        reach = special.stdtrit(count - 1, 1 - tail) * values.std(axis=0, ddof=1) * math.sqrt(1 + 1 / count)
        low, high = np.minimum(mean - reach, values.min(axis=0)), np.maximum(mean + reach, values.max(axis=0))
    else:
        low = high = mean * math.nan
    return {"mean": mean, "low": np.maximum(low, 0) if is_count else low, "high": high}


def _about_the_store(outlook: Outlook) -> list[str]:
    snapshot, runs = outlook.snapshot, outlook.snapshot.runs
    notes = lag_notes(from_instant(snapshot.now), from_instant(snapshot.now + snapshot.behind))
    if snapshot.is_empty:
        notes.append("The store has no runs at all, open or ended, so this is the scenario alone. Check its URL.")
    stalled = sum(run.status is not Status.RUNNING for run in runs if run.run_id in outlook.cases)
    if stalled:
        notes.append(f"{stalled:,} of the open runs are paused or blocked, and stay so.")
    rest = {run.workflow for run in runs if run.case == run.key and run.run_id not in outlook.cases} - {SCHEDULE}
    if rest:
        notes.append(f"Open runs of {wording.listing(sorted(rest))} go on too, and share pools, but are not counted.")
    return notes
