"""`sweep`: one workflow over a grid of settings and assumptions."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from wfsim.engine.errors import BadValue
from wfsim.engine.workflow import Workflow, is_workflow
from wfsim.experiments import best, wording
from wfsim.experiments.evidence import Evidence
from wfsim.experiments.grid import ESTIMATES, Grid, Option, options, text
from wfsim.experiments.metric import Metrics, checked_metrics
from wfsim.experiments.report import known
from wfsim.experiments.statistics import checked_confidence
from wfsim.experiments.study import Study, replication_range
from wfsim.experiments.units import format_value
from wfsim.sim.scenario import Scenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS_SHOWN = 40


def sweep(
    workflow: type[Workflow],
    scenario: Scenario,
    grid: Grid,
    metrics: Metrics | None = None,
    replications: int = 30,
    seed: int = 0,
    jobs: int = 1,
    executor: Executor | None = None,
    confidence: float = 0.95,
    progress: bool | None = None,
) -> Sweep:
    """Simulate every combination in a grid, on the same people.

    The grid maps each of the workflow's fields, or of the scenario's assumptions such as "agents.size", to a list of
    values, or to values by label. The other arguments are those of `compare`.
    """
    if not (is_workflow(workflow) and isinstance(scenario, Scenario)):
        raise BadValue(
            "sweep takes a workflow's class, a wf.Scenario and a grid, "
            f"but got {reprlib.repr(workflow)} and {reprlib.repr(scenario)}."
        )
    confidence, points = checked_confidence(confidence), options(workflow, scenario, grid)
    arms = {label: option.arm for label, option in points.items()}
    study = Study(arms, None if metrics is None else checked_metrics(metrics), seed)
    evidence = study.run(replication_range(replications), jobs, executor, progress, "Sweeping")
    return Sweep(
        points,
        evidence,
        confidence,
        best.Setup(Study(evidence.arms, study.metrics, seed), replications, jobs, None, progress),
    )


class Sweep:
    """The outcome of a sweep.

    `table` has a row for each option and metric: a column for each of the `parameters`, and the mean with its interval.
    An interval is missing where one of the `notes` says that the mean cannot be trusted.
    """

    def __init__(self, points: Mapping[str, Option], evidence: Evidence, confidence: float, setup: best.Setup) -> None:
        self._options, self._evidence, self._setup = points, evidence, setup
        self.parameters = list(next(iter(points.values())).parameters)
        self.metrics, self.confidence = evidence.metrics, confidence
        self.notes = [*evidence.notes, *evidence.describe_unfinished(), wording.SAMPLING_NOISE]
        rows = [
            (*option.parameters.values(), name, *evidence.compute_interval(name, label, confidence))
            for label, option in points.items()
            for name in self.metrics
        ]
        self.table = pd.DataFrame(rows, columns=[*self.parameters, *ESTIMATES])

    def format(self, metric: str, value: float, signed: bool = False) -> str:
        """One of a metric's values as text. With `signed`, it is a difference."""
        unit = self.metrics[known(metric, self.metrics, "metric")].unit
        return format_value(value, unit, signed, beside=self.table["mean"][self.table["metric"] == metric])

    def best(
        self,
        metric: str,
        *,
        better: str | None = None,
        at_least: Mapping[str, Any] | None = None,
        at_most: Mapping[str, Any] | None = None,
        given: Mapping[str, Any] | None = None,
        replications: int | None = None,
        executor: Executor | None = None,
    ) -> best.Best:
        """The option that is best on `metric`, of those that fresh replications show to meet the limits.

        `better` is "higher" or "lower", unless the metric says. `at_least` and `at_most` map other metrics to limits
        on their means. `given` fixes parameters that are not yours to choose. Raises `wf.NotFound` if none will do.
        The fresh replications use the sweep's `jobs`. Its executor may be shut down by now, so give one again.
        """
        direction = self.metrics[known(metric, self.metrics, "metric")].replace(**{"better": better} if better else {})
        if direction.better is None:
            raise BadValue(f'Say which way is best for {metric!r}: add better="lower" or better="higher".')
        goal = best.Goal(metric, direction.better, best.limits(self.metrics, at_least, at_most), self.confidence)
        points = dict(self._options)
        for name, value in (given or {}).items():
            known(name, self.parameters, "parameter")
            known(text(value), {text(each.parameters[name]) for each in self._options.values()}, f"{name} of")
            points = {label: each for label, each in points.items() if text(each.parameters[name]) == text(value)}
        setup = self._setup._replace(jobs=1, executor=executor) if executor else self._setup
        return best.choose(points, self._evidence, goal, setup, replications)

    def plot(
        self, metric: str | None = None, ax: Axes | None = None, *, kind: Literal["lines", "heat"] | None = None
    ) -> Any:
        """Draw one metric over the grid: as up to five lines or else a heat map, unless `kind` says which."""
        from wfsim.notebook import charts

        return charts.sweep(self, metric, ax=ax, kind=kind)

    def __repr__(self) -> str:
        lines = [[*self.parameters, *self.metrics]]
        for label, option in list(self._options.items())[:_MOST_ROWS_SHOWN]:
            means = (
                wording.with_interval(*self._evidence.compute_interval(name, label, self.confidence), metric.unit)
                for name, metric in self.metrics.items()
            )
            lines.append([*map(text, option.parameters.values()), *means])
        count = len(self._options)
        opening = f"Means over {self._setup.replications:,} replications, with {self.confidence * 100:g}% intervals."
        cut = [f"These are the first {_MOST_ROWS_SHOWN} of {count:,} options. See .table."] * (count > _MOST_ROWS_SHOWN)
        return wording.page(opening, lines, (), [*cut, *self.notes])

    def _repr_html_(self) -> str:
        from wfsim.notebook.display import sweep_html

        return sweep_html(self)
