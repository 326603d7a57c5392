"""How a report is put into words."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wfsim.experiments.units import format_value

if TYPE_CHECKING:
    from wfsim.experiments.report import Report
    from wfsim.experiments.samples import Sample

SAMPLING_NOISE = "Intervals cover sampling noise under the scenario's assumptions, not error in those assumptions."

_WIDTH = 100
_VERDICTS = ("better", "worse", "higher", "lower", "equivalent", "undecided")


def listing(items: Iterable[str], most: int = 4) -> str:
    """Items as "a, b and c", cut short past `most`. Semicolons separate items that contain commas."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} others"]
    if len(words) > 1 and any(", " in word for word in words):
        return f"{'; '.join(words[:-1])}; and {words[-1]}"
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def finding(report: Report) -> str:
    """The outcome, in a sentence for each variant."""
    baseline, *others = report.variants
    rows: dict[str, list[Any]] = {label: [] for label in report.variants}
    for row in report.table.to_dict("records"):
        rows[row["variant"]].append(row)
    if not others:
        means = (f"{_spoken(report, row)} is {_format_mean(report, row)}" for row in rows[baseline])
        return f"Under {baseline}, {listing(means)}."
    return " ".join(f"Compared with {baseline}, {_standing(report, label, rows[label])}." for label in others)


def format_sentence(clause: str) -> str:
    """Return `clause` as a sentence. A parameter name at its start keeps its case."""
    if "=" not in clause.partition(" ")[0]:
        clause = clause[0].upper() + clause[1:]
    return f"{clause}."


def describe_withheld(samples: Mapping[str, Mapping[str, Sample]]) -> list[str]:
    """Return a note for each reason to withhold some of `samples[label][metric]`."""
    labels_by_group: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for label, arm_samples in samples.items():
        for reason in dict.fromkeys(sample.withheld_reason for sample in arm_samples.values()):
            names = tuple(name for name, sample in arm_samples.items() if sample.withheld_reason == reason)
            if reason:
                labels_by_group.setdefault((reason, names), []).append(label)
    notes = []
    for (reason, names), labels in labels_by_group.items():
        subject = "any metric" if 1 < len(names) == len(samples[labels[0]]) else listing(map(repr, names))
        notes.append(f"No interval or verdict for {subject} under {listing(labels, 6)}: {reason}.")
    return notes


def describe_ties(report: Report) -> list[str]:
    """Return a note on the ties that are not shown to be equivalent, if there are any."""
    rows = [row for row in report.table.to_dict("records") if _is_undecided_tie(report, row)]
    if not rows:
        return []
    names = list(dict.fromkeys(row["metric"] for row in rows))
    remedy = "To show equivalence, give the metric a margin."
    if any(report.metrics[name].margin for name in names):
        remedy = "Equivalence needs a margin, and enough cases in which the variant's change takes effect."
    return [f"A tie on {listing(map(repr, names))} does not rule out a difference in rare cases. {remedy}"]


def describe_constant_differences(report: Report) -> list[str]:
    """Return a note on the differences whose intervals have no width, if there are any."""
    table = report.table
    is_constant = (table["diff"] != 0) & (table["high"] - table["low"] <= 1e-9 * table["diff"].abs())
    names = listing(map(repr, table["metric"][is_constant].unique()))
    if not names:
        return []
    return [f"The difference in {names} never varied, so its interval cannot cover an event that never occurred."]


def format_mean_interval(report: Report, row: Mapping[Any, Any]) -> str:
    """Return the interval of a row's mean, or nothing if it has none or has no width."""
    if not row["mean_low"] < row["mean_high"]:
        return ""
    return " to ".join(report.format(row["metric"], row[column]) for column in ("mean_low", "mean_high"))


def undecided(report: Report) -> list[str]:
    """A note on what more replications would decide, if anything."""
    table, several = report.table, len(report.variants) > 2
    if len(report.replications) == len(table):
        return [f"An interval needs at least two {report.counted}."]
    sizes = [
        f"{f'about {size:,}' if size <= 1_000_000 else 'over a million'} for {name}{f' under {label}' * several}"
        for (name, label), size in sorted(report.needed.items(), key=lambda item: item[1])
    ]
    if not sizes:
        return []
    no_margin = any(report.metrics[name].margin is None for name, _ in report.needed)
    hint = " To show that a difference is too small to matter, give its metric a margin." * no_margin
    return [
        f"{report.counted.capitalize()} needed for a verdict, if the differences are as seen: {listing(sizes)}.{hint}"
    ]


def correction(tested: int, confidence: float) -> list[str]:
    """A note on the correction for several comparisons, if there are several."""
    text = f"The {tested} intervals are widened so that they all hold together with {confidence * 100:g}% confidence."
    return [text] * (tested > 1)


def report_text(report: Report) -> str:
    """The finding, the table and the notes."""
    interval_heading = f"{report.confidence * 100:g}% interval"
    if len(report.variants) == 1:
        lines = [["metric", "variant", "mean", interval_heading]]
        for row in report.table.to_dict("records"):
            mean = report.format(row["metric"], row["mean"])
            lines.append([row["metric"], row["variant"], mean, format_mean_interval(report, row)])
        return page(report.finding, lines, (2,), report.notes)
    lines = [["metric", "variant", "mean", "difference", interval_heading, "verdict"]]
    for row in report.table.to_dict("records"):
        name, first = row["metric"], row["verdict"] == "baseline"
        gap, low, high = (report.format(name, row[column], signed=True) for column in ("diff", "low", "high"))
        interval = "" if first or low == "n/a" else f"{low} to {high}"
        mean = report.format(name, row["mean"])
        lines.append([name if first else "", row["variant"], mean, "" if first else gap, interval, row["verdict"]])
    return page(report.finding, lines, (2, 3), report.notes)


def with_interval(mean: float, low: float, high: float, unit: str | None) -> str:
    """A mean with its interval, such as "80.1% (78.9% to 81.0%)"."""
    middle, *ends = (format_value(each, unit, beside=(mean, low, high)) for each in (mean, low, high))
    return middle + f" ({'no interval' if math.isnan(low) else ' to '.join(ends)})" * (low != high)


def page(opening: str, lines: Sequence[Sequence[str]], numeric: Sequence[int], notes: Iterable[str]) -> str:
    """A paragraph, a table whose `numeric` columns align to the right, and notes."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = "\n".join(
        "  ".join(f"{cell:{'>' if at in numeric else '<'}{widths[at]}}" for at, cell in enumerate(line)).rstrip()
        for line in lines
    )
    remarks = "\n".join(textwrap.fill(f"- {note}", _WIDTH, subsequent_indent="  ") for note in notes)
    return "\n\n".join(filter(None, (textwrap.fill(opening, _WIDTH), table, remarks)))


def _standing(report: Report, label: str, rows: list[Any]) -> str:
    # A remark at the end of a list would seem to cover all of it, so the metrics that have one go first.
    rows = sorted(rows, key=lambda row: not _is_zero(row))
    if all(row["low"] == row["high"] == 0 for row in rows):
        return f"{label} makes no difference to {listing(_without_figures(report, row) for row in rows)}"
    clauses = []
    tied = [row for row in rows if _is_undecided_tie(report, row)]
    unjudged = [row for row in rows if row["verdict"] == "undecided" and (row["metric"], label) in report.withheld]
    for verdict in _VERDICTS:
        names = [
            _without_figures(report, row) if verdict in _VERDICTS[-2:] else _with_figures(report, row)
            for row in rows
            if row["verdict"] == verdict and row not in unjudged and row not in tied
        ]
        if names:
            clauses.append(f"{verdict} on {listing(names, 3)}")
    if tied:
        clauses.append(f"tied on {listing((_without_figures(report, row) for row in tied), 3)}")
    if unjudged:
        clauses.append(f"not judged on {listing((_spoken(report, row) for row in unjudged), 3)} (see the notes)")
    return f"{label} is {', '.join(clauses[:-1]) + ', and ' if clauses[1:] else ''}{clauses[-1]}"


def _without_figures(report: Report, row: Any) -> str:
    return _spoken(report, row) + " (zero under both)" * _is_zero(row)


def _is_zero(row: Any) -> bool:
    return bool(row["mean"] == row["diff"] == 0)


def _is_undecided_tie(report: Report, row: Any) -> bool:
    return row["verdict"] == "undecided" and (row["metric"], row["variant"]) in report.ties


def _format_mean(report: Report, row: Any) -> str:
    mean, interval = report.format(row["metric"], row["mean"]), format_mean_interval(report, row)
    return f"{mean} ({interval})" if interval else mean


def _with_figures(report: Report, row: Any) -> str:
    name, table = row["metric"], report.table
    own, other = (report.format(name, each) for each in (row["mean"], table["mean"][table["metric"] == name].iloc[0]))
    figures = report.format(name, row["diff"], signed=True) if own == other else f"{own} against {other}"
    return f"{_spoken(report, row)} ({figures})"


def _spoken(report: Report, row: Any) -> str:
    """A metric's name within a sentence, where the colon of a default one would read badly."""
    name: str = row["metric"]
    owner, _, rest = name.partition(": ")
    if owner == "result" and rest:
        return f"the result {rest}" if rest in ("True", "False", *report.metrics) else rest
    return f"{rest} for {owner}" if rest in ("mean wait", "abandoned", "utilisation") else name
