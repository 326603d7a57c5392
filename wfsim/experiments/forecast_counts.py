"""One replication of a forecast, cut to what lies ahead and counted by period."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wfsim.engine.errors import BadValue
from wfsim.experiments import defaults, guards
from wfsim.experiments.metric import Metric
from wfsim.experiments.metrics import compute_total_cost
from wfsim.experiments.replications import Arm
from wfsim.experiments.statistics import Values
from wfsim.results.results import Results
from wfsim.runtime.snapshot import Snapshot
from wfsim.sim.isolation import isolate_replication
from wfsim.sim.simulate import simulate
from wfsim.timing.duration import MICROSECOND
from wfsim.timing.instant import from_instant

OPEN = "open"

_ALWAYS = (OPEN, "started", "ended")
_KINDS = (*_ALWAYS, "result", "failed", "cancelled", "terminated", "task", "event")


class Tally(NamedTuple):
    """All that is kept of one replication."""

    counts: dict[str, Values]  # by period
    has_outcomes: bool  # its results are a few words, not data
    cost: float
    readings: dict[str, tuple[float, bool]]  # each metric's value, and whether that was a timedelta
    censoring_shifts: dict[str, guards.Shift]

    def get_values(self) -> dict[str, float]:
        """Return each total and each metric's value by name."""
        totals = {name: float(counts.sum()) for name, counts in self.counts.items()}
        return totals | {"cost": self.cost} | {name: value for name, (value, _) in self.readings.items()}


class Ahead(Results):
    """Results without the steps, events and records that were over by some moment."""

    def __init__(self, whole: Results, since: datetime) -> None:
        vars(self).update(vars(whole))
        self._whole, self._since = whole, since

    @cached_property
    def steps(self) -> pd.DataFrame:
        """The steps that were under way at the start, or came later."""
        return self._after(self._whole.steps, "ended")

    @cached_property
    def events(self) -> pd.DataFrame:
        """The events that were sent after the start."""
        return self._after(self._whole.events, "time")

    @cached_property
    def log(self) -> pd.DataFrame:
        """The records that were made after the start."""
        return self._after(self._whole.log, "time")

    def where(self, cases: Iterable[bool]) -> Results:
        """The results of just those cases for which a mask over `runs` is true."""
        selection = Ahead(self._whole.where(cases), self._since)
        selection.background_cost = self.background_cost * len(selection.runs) / max(len(self.runs), 1)
        return selection

    def _after(self, table: pd.DataFrame, column: str) -> pd.DataFrame:
        return table[~(table[column] <= self._since)].reset_index(drop=True)


@dataclass(frozen=True)
class Outlook:
    """What to simulate. `cases` are the run ids of the open runs that count, and `edges` bound the periods."""

    arms: Mapping[str, Arm]
    snapshot: Snapshot
    cases: frozenset[str]
    edges: tuple[int, ...]
    seed: int

    def results(self, label: str, replication: int) -> Results:
        """Simulate one replication of one variant."""
        with isolate_replication(*self.arms[label], self.seed, replication):
            return self._simulate(label, replication)

    def _simulate(self, label: str, replication: int) -> Results:
        (workflow, scenario), now = self.arms[label], self.snapshot.now
        # It starts a microsecond on, so that time alone tells the store's last records from its own first ones.
        whole = simulate(
            workflow,
            scenario.replace(duration=(self.edges[-1] - now - 1) * MICROSECOND),
            self.seed,
            replication=replication,
            variant=label,
            start_from=self.snapshot._replace(now=now + 1),
            progress=False,
        )
        runs = whole.runs
        is_new = ~runs["run_id"].isin([run.run_id for run in self.snapshot.runs])
        is_ours = (runs["workflow"] == workflow.__definition__.name) | (runs["variant"] == label)
        results = Ahead(whole.where(runs["run_id"].isin(self.cases) | (is_new & is_ours)), from_instant(now))
        if scenario.processes:
            results.background_cost = float(runs["cost"][is_new & ~is_ours].sum())
        return results

    def tally(self, label: str, replication: int, metrics: Mapping[str, Metric]) -> Tally:
        """Simulate one replication of one variant, and count it."""
        try:
            with isolate_replication(*self.arms[label], self.seed, replication, metrics):
                results = self._simulate(label, replication)
                readings = {name: metric.read_or_nan(results, name) for name, metric in metrics.items()}
                shifts = {
                    name: guards.compute_censoring_shift(metric, results, readings[name][0])
                    for name, metric in metrics.items()
                }
        except Exception as error:
            error.add_note(f"This happened in a forecast under {label!r}, in replication {replication}.")
            if any(run.case == run.key and run.run_id not in self.cases for run in self.snapshot.runs):
                error.add_note("The store has other workflows' runs too. To leave them out, give others=False.")
            raise
        runs, steps = results.runs, results.steps
        outcomes = [each for each in defaults.candidates(results, ()) if each.kind == "outcome"]
        completed, done = runs[runs["status"] == "completed"], steps[steps["outcome"] == "completed"]
        times = {
            "started": runs["started"],
            "ended": runs["ended"],
            **{each.named()[0]: completed["ended"][completed["result"] == each.subject] for each in outcomes},
            **{str(name): each for name, each in runs[runs["status"] != "completed"].groupby("status")["ended"]},
            **{f"task: {name}": each for name, each in done[done["kind"] == "task"].groupby("name")["ended"]},
            **{f"event: {name}": each for name, each in results.events.groupby("name")["time"]},
        }
        counts = {name: np.diff(self._by_each_edge(each)) for name, each in times.items()}
        counts[OPEN] = (self._by_each_edge(runs["started"]) - self._by_each_edge(runs["ended"]))[1:]
        cost = compute_total_cost(results)
        return Tally(counts, bool(outcomes or completed["result"].isna().all()), cost, readings, shifts)

    def _by_each_edge(self, times: Any) -> Values:
        micros = np.sort(times.dropna().to_numpy("M8[us]").view("i8"))
        return np.asarray(micros.searchsorted(self.edges, side="right"), float)


type ByLabel = dict[str, dict[str, Values]]


def gather(
    tallies: Mapping[str, Sequence[Tally]], metrics: Mapping[str, Metric]
) -> tuple[ByLabel, ByLabel, dict[str, Metric]]:
    """Each count by replication and period, each total by replication, and their metrics."""
    everything = [tally for each in tallies.values() for tally in each]
    found = {name for tally in everything for name, each in tally.counts.items() if name in _ALWAYS or each.any()}
    outcomes = {name for name in found if name.startswith("result: ")}
    if len(outcomes) > defaults.MOST_OUTCOMES or not all(tally.has_outcomes for tally in everything):
        found -= outcomes
    names = sorted(found, key=lambda name: (_KINDS.index(name.partition(":")[0]), name))
    for name in found & metrics.keys():
        raise BadValue(f"A forecast has its own count named {name!r}. Give your metric another name.")
    nothing = np.zeros_like(everything[0].counts[OPEN])
    counts = {
        label: {name: np.array([tally.counts.get(name, nothing) for tally in each]) for name in names}
        for label, each in tallies.items()
    }
    totals: ByLabel = {}
    for label, each in tallies.items():
        own = totals[label] = {name: by[:, -1] if name == OPEN else by.sum(1) for name, by in counts[label].items()}
        if any(tally.cost for tally in everything):
            own["cost"] = np.array([tally.cost for tally in each])
        own |= {name: np.array([tally.readings[name][0] for tally in each]) for name in metrics}
    described = {name: metrics.get(name) or Metric(_counted) for name in next(iter(totals.values()))}
    for name, metric in metrics.items():
        if any(tally.readings[name][1] for tally in everything):
            described[name] = metric.replace(unit=metric.unit or "s")
    return counts, totals, described


def _counted(results: Results) -> float:
    raise BadValue("A forecast's own counts are not metrics of results. Use those in wf.metrics.")
