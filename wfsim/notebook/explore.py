"""`explore`: a comparison that follows its controls."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ipywidgets as widgets

from wfsim.engine.errors import BadValue
from wfsim.engine.workflow import Workflow, is_workflow
from wfsim.experiments.compare import report_of
from wfsim.experiments.metric import Metrics, checked_metrics
from wfsim.experiments.replications import ReplicationRequest, Request
from wfsim.experiments.report import Report
from wfsim.experiments.statistics import checked_confidence
from wfsim.experiments.study import Study, replication_range
from wfsim.notebook.charts.intervals import differences
from wfsim.notebook.display import report_html
from wfsim.notebook.knobs import BASELINE, Controls, arms, knobs
from wfsim.notebook.markup import card, line, quiet, tag
from wfsim.notebook.panels import Panel, paint, picture, row
from wfsim.sim.scenario import Scenario

_FIRST_ANSWER = 0.5  # seconds of simulating
_REDRAW = 2.0
_PAUSE = 0.02  # between replications, so that the kernel hears of the next change


def explore(
    workflow: type[Workflow],
    scenario: Scenario,
    metrics: Metrics | None = None,
    controls: Controls | None = None,
    replications: int = 30,
    seed: int = 0,
    confidence: float = 0.95,
) -> "Explorer":
    """A widget that compares a workflow with what its controls make of it. The arguments are those of `compare`.

    `controls` names fields and assumptions, or maps each to a `(low, high)` pair or a list of values. By default they
    are the workflow's settings and the scenario's numbers. A rough answer comes first, and sharpens as you watch.
    """
    if not (is_workflow(workflow) and isinstance(scenario, Scenario)):
        raise BadValue("explore takes a workflow's class and a wf.Scenario, like wf.explore(Onboarding, scenario).")
    return Explorer(workflow, scenario, metrics, controls, replications, seed, confidence)


@dataclass(frozen=True)
class _GrowingStudy(Study):
    """A study that simulates each replication once, however often it is asked for."""

    readings: dict[Request, Any] = field(default_factory=dict)

    def execute(self, request: Request) -> Any:
        if request not in self.readings:
            self.readings[request] = super().execute(request)
        return self.readings[request]


class Explorer(Panel):
    """The widget behind `wf.explore`. `controls` holds its controls by name, and `report` is the one on show."""

    def __init__(
        self,
        workflow: type[Workflow],
        scenario: Scenario,
        metrics: Metrics | None,
        controls: Controls | None,
        replications: int,
        seed: int,
        confidence: float,
    ) -> None:
        super().__init__()
        self.workflow, self.scenario = workflow, scenario
        self._metrics, self._seed = None if metrics is None else checked_metrics(metrics), seed
        self._wanted, self._confidence = len(replication_range(replications)), checked_confidence(confidence)
        self._knobs = knobs(workflow, scenario, controls)
        self.controls = {name: knob.widget for name, knob in self._knobs.items()}
        self.report: Report | None = None
        self.status, self.table, self.chart = widgets.HTML(), widgets.HTML(), picture()
        self._next: asyncio.TimerHandle | None = None
        self._study = _GrowingStudy({}, self._metrics, seed)
        self._ground: object = None
        self._resetting = False
        for each in self.controls.values():
            each.observe(self._changed, "value")
        self.reset_button, self.stop_button = self.button("Reset", self._reset), self.button("Stop", self._settle)
        panels = self._group("Decisions", ("field", "staff")) + self._group("Assumptions", ("world",))
        self.children = [
            row(*panels),
            row(self.reset_button, self.stop_button),
            self.status,
            self.alert,
            self.chart,
            self.table,
        ]
        self._restart()  # outside `showing_errors`, since a cell is running and can raise

    def finish(self) -> Report:
        """Simulate the replications that are left, and give the report. It equals that of `wf.compare`."""
        if self.report is None:
            self._restart()
        self._stop()
        self._done = self._wanted
        return self._show()

    def close(self) -> None:
        """Stop simulating, and take the widget down."""
        if hasattr(self, "_next"):
            self._stop()
        super().close()

    def __repr__(self) -> str:
        return f"<Explorer of {self.workflow.__name__}>"

    def _group(self, title: str, kinds: tuple[str, ...]) -> list[widgets.Widget]:
        members = [knob.widget for knob in self._knobs.values() if knob.kind in kinds]
        return [widgets.VBox([widgets.HTML(tag("b", title)), *members])] if members else []

    def _changed(self, _: object) -> None:
        if not self._resetting:
            with self.showing_errors():
                self._restart()

    def _reset(self) -> None:
        self._resetting = True
        for knob in self._knobs.values():
            knob.widget.value = knob.original
        self._resetting = False
        self._restart()

    def _restart(self) -> None:
        self._stop()
        self._guarded(self._first_answer)

    def _guarded(self, work: Callable[[], None]) -> None:
        """Do some work, and book the next piece. If it fails, no answer to another question stays on show."""
        try:
            work()
        except BaseException:
            self.report, self.status.value, self.table.value, self.chart.layout.display = None, "", "", "none"
            self.stop_button.disabled = True
            raise
        if self._done < self._wanted:
            with suppress(RuntimeError):  # outside a notebook there is no loop, and `finish` does the rest
                self._next = asyncio.get_running_loop().call_later(_PAUSE, self._go_on)

    def _first_answer(self) -> None:
        self.status.value = card(line(quiet("Simulating…")))
        turned = [knob for knob in self._knobs.values() if knob.changed]
        variants, self._question = arms(self.workflow, self.scenario, turned)
        # The baseline's readings hold while its world does. The default metrics also depend on which fields are set.
        world = {knob.name: knob.widget.value for knob in turned if knob.kind == "world"}
        fields = [knob.name for knob in turned if knob.kind == "field" and self._metrics is None]
        ground = world if variants[BASELINE].scenario is not self.scenario else {}, fields
        kept = self._study.readings.items() if ground == self._ground else ()
        readings = {item: reading for item, reading in kept if item.label == BASELINE}
        self._study, self._ground = _GrowingStudy(variants, self._metrics, self._seed, readings), ground
        self._done, began = 0, time.monotonic()
        # Another replication is begun only if it is likely to end in time.
        while not self._done or (
            self._done < self._wanted and (time.monotonic() - began) * (1 + 1 / self._done) < _FIRST_ANSWER
        ):
            self._replicate()
        self._show()

    def _go_on(self) -> None:
        def sharpen() -> None:
            self._replicate()
            if self._done == self._wanted or time.monotonic() - self._shown_at > _REDRAW:
                self._show()

        with self.showing_errors():
            self._guarded(sharpen)

    def _replicate(self) -> None:
        auto_warmup, _ = self._study.choose_auto_warmup(partial(map, self._study.execute))
        for label in self._study.arms:
            self._study.execute(ReplicationRequest(label, self._done, auto_warmup))
        self._done += 1

    def _settle(self) -> None:
        self._stop()
        self._show()
        self.stop_button.disabled = True

    def _stop(self) -> None:
        if self._next is not None:
            self._next.cancel()

    def _show(self) -> Report:
        evidence = self._study.run(range(self._done), 1, None, False, "Exploring")
        report = self.report = report_of(evidence, self._confidence)
        self.table.value = report_html(report)
        if len(report.variants) > 1:
            paint(self.chart, lambda: differences(report))
        else:
            self.chart.layout.display = "none"
        progress = f"Rough: {self._done} of" if self._done < self._wanted else "All"
        self.status.value = card(line(self._question, quiet(f" {progress} {self._wanted} replications.")))
        self.stop_button.disabled = self._done == self._wanted
        self._shown_at = time.monotonic()
        return report
