"""The metrics that a comparison reports when it is given none. They follow from what the results hold."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from wfsim.experiments import metrics
from wfsim.experiments.metric import Metric
from wfsim.experiments.units import SHARE
from wfsim.timing.duration import format_duration

if TYPE_CHECKING:
    from wfsim.results.results import Results

MOST_OUTCOMES = 8  # past that, results are data such as booking numbers


class Default(NamedTuple):
    """A default metric as plain data, which a worker can send back."""

    kind: str
    subject: Any = None

    def named(self) -> tuple[str, Metric]:
        """Its name and its metric."""
        subject = self.subject
        match self.kind:
            case "outcome":
                return f"result: {subject.name if isinstance(subject, Enum) else subject}", metrics.rate(subject)
            case "result":
                return "mean result", metrics.mean_result()
            case "flag":
                return subject, metrics.mean(subject).replace(unit=SHARE)
            case "field":
                return subject, metrics.mean(subject)
            case "duration":
                limit = "" if subject is None else f" up to {format_duration(subject)}"
                return f"mean duration{limit}", metrics.restricted_mean(subject)
        name, metric = self.kind.replace("_", " "), getattr(metrics, self.kind)
        return (name, metric()) if subject is None else (f"{subject}: {name}", metric(subject))


_ORDER = "outcome result flag field finished failed duration tasks_per_case cost_per_case".split()  # noqa: SIM905


def candidates(results: Results, fields: Collection[str]) -> Iterator[Default]:
    """The default metrics that these results can give. `fields` are those that no variant sets."""
    import pandas as pd

    runs = results.runs
    yield from map(Default, ("finished", "failed", "tasks_per_case", "cost_per_case"))
    values = runs["result"][runs["status"] == "completed"].dropna()
    if pd.api.types.infer_dtype(values) in ("string", "boolean") or all(isinstance(each, Enum) for each in values):
        yield from (Default("outcome", each) for each in values.unique()[: MOST_OUTCOMES + 1].tolist())
    elif runs["result"].dtype.kind in "if" and len(values) == len(runs):
        yield Default("result")
    for field in fields:
        column = runs[f"state.{field}" if f"state.{field}" in runs else field]
        if column.dtype.kind in "bif" and column.notna().all():
            yield Default("flag" if column.dtype.kind == "b" else "field", column.name)
    if results.follow is not None or runs["ended"].notna().all():
        yield Default("duration", results.follow)
    for pool in results.pools["name"]:
        yield from (Default(kind, pool) for kind in ("mean_wait", "abandoned", "utilisation"))


def chosen(readings: Sequence[Mapping[Any, float]]) -> dict[str, tuple[Default, Metric]]:
    """Of the candidates from every replication, those worth reporting. An outcome that one lacks has a share of 0."""
    found: list[Default] = list(dict.fromkeys(each for reading in readings for each in reading))
    outcomes = sorted((each for each in found if each.kind == "outcome"), key=lambda each: each.named()[0])
    kept = outcomes if len(outcomes) <= MOST_OUTCOMES else []
    for each in found:
        values = {reading.get(each) for reading in readings}
        values = {value for value in values if value is None or not math.isnan(value)}
        dull = values <= {0} or (len(values) == 1 and each.kind in ("flag", "field"))
        if each.kind != "outcome" and None not in values and (each.kind in ("finished", "duration") or not dull):
            kept.append(each)
    named: dict[str, tuple[Default, Metric]] = {}
    for each in sorted(kept, key=lambda each: _ORDER.index(each.kind) if each.kind in _ORDER else len(_ORDER)):
        name, metric = each.named()
        named[f"state.{name}" if each.kind in ("flag", "field") and name in _ORDER else name] = each, metric
    return named
