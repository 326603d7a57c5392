"""Simulated results in a terminal, and charts in files."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from wfsim.cli import output
from wfsim.cli.text import versioned
from wfsim.engine.errors import Error
from wfsim.engine.workflow import Workflow, variant_label
from wfsim.notebook.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from wfsim.experiments.report import Report
    from wfsim.results.results import Results


def print_results(results: Results, workflow: type[Workflow], metrics: Mapping[str, Any] | None) -> None:
    """Print one replication's metrics, or else the default ones."""
    from wfsim.experiments.metric import checked_metrics
    from wfsim.experiments.units import format_value

    values, rows = {}, []
    for name, metric in checked_metrics(_default_metrics(results, workflow) if metrics is None else metrics).items():
        values[name], is_duration = metric.read(results, name)
        rows.append((name, format_value(values[name], metric.unit or ("s" if is_duration else None))))
    statuses = {str(status): int(count) for status, count in results.runs["status"].value_counts().items() if count}
    (name, version), label, cases = workflow.__definition__.key, variant_label(workflow), len(results.runs)
    summary = {
        "workflow": name,
        "version": version,
        "variant": label,
        "cases": cases,
        "statuses": statuses,
        "metrics": values,
    }
    if not output.answered_as_json(summary):
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
        title = versioned(name, version) + f" ({label})" * bool(label)
        output.say(f"{counted(cases, 'case')} of {title}: {counts}.\n")
        output.table(("metric", "value"), rows, numeric=("value",))


def print_report(report: Report) -> None:
    """Print a comparison's table, its finding and its notes."""
    table = report.table.astype(object).where(report.table.notna(), None).to_dict("records")
    output.answer({"finding": report.finding, "table": table, "notes": report.notes}, repr(report))


def chart_path(path: Path | None) -> Path | None:
    """Refuse a chart's file now, rather than after the simulation."""
    if path is None:
        return None
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter(f"{path} must end in .png, .svg or .pdf.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise typer.BadParameter(f"{path.absolute()} cannot be written. Name a file in a folder that you may write to.")
    return path


def save_chart(path: Path, draw: Callable[[], Axes]) -> None:
    """Draw a chart without a window, and save it."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = draw().get_figure(root=True)
    assert figure is not None
    try:
        figure.savefig(path, dpi=150, bbox_inches="tight")
    except OSError as error:
        raise Error(f"The chart could not be saved as {path}: {error.strerror}.") from None
    finally:
        plt.close(figure)
    output.aside(f"\nSaved the chart as {path}.")


def _default_metrics(results: Results, workflow: type[Workflow]) -> dict[str, Any]:
    """Those of a comparison. A field is worth reporting here if it differs between cases."""
    from wfsim.experiments import defaults

    runs = results.runs
    columns = {name: runs[f"state.{name}" if f"state.{name}" in runs else name] for name in workflow.model_fields}
    varying = [name for name, column in columns.items() if column.dtype.kind in "bif" and column.nunique() > 1]
    reading = {
        each: each.named()[1].read_or_nan(results, each.kind)[0] for each in defaults.candidates(results, varying)
    }
    chosen = {name: metric for name, (_, metric) in defaults.chosen([reading]).items()}
    fields = (each.named() for each in reading if each.kind in ("flag", "field"))
    return chosen | {f"state.{name}" if name in chosen else name: metric for name, metric in fields}
