"""The chance that a case gets from one activity to another, and how long that takes."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from wfsim.eventlog.fit_cure import FAMILIES, Binned, Model, fit_family
from wfsim.eventlog.fit_spans import Spans, measure
from wfsim.eventlog.fit_text import LEVEL, describe
from wfsim.eventlog.observed import to_log
from wfsim.sim import dist
from wfsim.sim.families import Dist, Floats
from wfsim.timing.duration import LONGEST, format_duration
from wfsim.timing.instant import InstantLike, from_instant, to_instant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MATTERS = 0.05  # a share of the cases that finish
_FEW = 30
_QUANTILES = 2000


class DelayFit:
    """What `fit_delay` found.

    Attributes:
        chance: The share of cases that ever finish.
        dist: The delay of those that do.
        family: The name of its family.
        cases, unfinished: How many cases were counted, and how many of them had not finished.
        left_out: How many were not counted, since they had not started by `until`.
        until: When observation ended; for the last case, if that differs between them.
        curve: The Kaplan-Meier estimate: the `share` finished by each delay, between `low` and `high`.
        longest: The longest that any case took or has waited.
        label: The activities that the delay lies between.
    """

    def __init__(self, spans: Spans, label: str, families: Iterable[str]) -> None:
        self._spans = spans
        self.label = label
        self.cases, self.unfinished = len(spans.watched), len(spans.waiting)
        self.left_out, self.until = spans.left_out, from_instant(spans.until)
        self.curve = spans.kaplan_meier()
        self.longest = timedelta(seconds=max(spans.finished.max(), spans.waiting.max(initial=0)) * spans.tick)
        self._models: list[Model] = []
        if len(self.curve) > 1 and (names := list(families)):
            data = Binned(spans)
            self._models = sorted((fit_family(data, name) for name in names), key=lambda model: model.aic)
            best = self._models[0]
            self.family, self.chance, self.dist = best.name, best.value("chance"), best.dist()
        else:
            self.chance = float(self.curve["share"].iloc[-1])
            self.family, self.dist = _as_seen(self.curve)

    @property
    def families(self) -> pd.DataFrame:
        """Each family that was tried, best first, with its `aic`, `delta_aic`, `chance` and `dist`."""
        best = self._models[0].aic if self._models else 0
        rows = [(each.name, each.aic, each.aic - best, each.value("chance"), each.dist()) for each in self._models]
        return pd.DataFrame(rows, columns=["family", "aic", "delta_aic", "chance", "dist"]).set_index("family")

    @cached_property
    def table(self) -> pd.DataFrame:
        """The `estimate`, `low` and `high` of the `chance`, and of the `median` and `mean` delay.

        If some cases finish at once, `instant` is their share, and the median and mean are those of the others.
        """
        rows: dict[str, list[Any]] = {"chance": self.curve[["share", "low", "high"]].iloc[-1].tolist()}
        if self._models:
            best = self._models[0]
            for name in ["chance", *["instant"] * ("instant" in best.values), "median", "mean"]:
                ends = [model.value(name) for side in (-1, 1) for model in self._bounds(name, side)]
                row = [best.value(name), min(ends), max(ends)]
                timed = name in ("median", "mean")
                rows[name] = [timedelta(seconds=min(x, LONGEST.total_seconds())) for x in row] if timed else row
        return pd.DataFrame(list(rows.values()), list(rows), ["estimate", "low", "high"], dtype=object)

    @cached_property
    def identified(self) -> bool:
        """Whether cases were watched long enough to tell "never" from "not yet"."""
        if not self.unfinished:
            return True
        if self._models:
            late = max(1 - model.dist().cdf(self._watched) for model in self._bounds("chance", 1))
        else:  # the curve must have been flat for the later half of the watch
            late = 1 - self.dist.cdf(self._watched / 2)
        return late <= _MATTERS

    @property
    def notes(self) -> list[str]:
        """Reasons to doubt the fit."""
        notes = list(self._spans.remarks)
        if not self.identified:
            watched = format_duration(timedelta(seconds=self._watched))
            notes.append(
                f"The log cannot tell a case that never finishes from a slow one, since few were watched for over "
                f"{watched}. Up to that age the curve rests on data; the chance, and the delays beyond it, rest on "
                "the assumed shape. Watch for longer to settle them."
            )
        if self._models:
            fitted = self.share_by(self.curve.index.to_numpy() / np.timedelta64(1, "s"))
            outside = np.maximum(self.curve["low"] - fitted, fitted - self.curve["high"]).max()
            if outside > _MATTERS * self.curve["share"].iloc[-1]:
                gap = np.abs(fitted - self.curve["share"]).max()
                notes.append(
                    f"The fit misses the observed share by up to {100 * gap:.2g} percentage points, so its intervals "
                    'are too narrow. Look at .plot(), and consider family="empirical".'
                )
        if self.cases - self.unfinished < _FEW:
            notes.append(f"Fewer than {_FEW} cases finished, so the family and the intervals are rough.")
        return notes

    def share_by(self, seconds: Floats) -> Floats:
        """The fitted share of all cases that the log would show as finished within each number of seconds."""
        places = (np.arange(8) + 0.5) / 8 if self._models else np.zeros(1)  # of the start, within its tick
        return np.asarray(self.chance * self.dist.cdf(np.add.outer(seconds, places * self._spans.tick)).mean(axis=-1))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Chart the fitted share finished by each delay against the Kaplan-Meier curve."""
        from wfsim.notebook.fit_charts import plot_delay

        return plot_delay(self, ax)

    def __repr__(self) -> str:
        facts = {}
        for name, row in self.table.iterrows():
            estimate, low, high = map(_show, row)
            facts[str(name)] = f"{estimate} ({LEVEL:.0%} interval {low} to {high})"
        facts["dist"] = repr(self.dist)
        if len(self._models) > 1:
            facts["AIC"] = ", ".join(f"{name} +{delta:,.1f}" for name, delta in self.families["delta_aic"].items())
        facts["watched"] = f"until {self.until:%Y-%m-%d %H:%M} UTC"
        if self.left_out:
            facts["left out"] = f"{self.left_out:,} cases with no start by then"
        return describe(f"{self.label}: {self.cases:,} cases, {self.unfinished:,} unfinished", facts, self.notes)

    @property
    def _watched(self) -> float:
        """The age, in seconds, that one case in twenty was watched to."""
        return float(np.quantile(self._spans.watched, 0.95)) * self._spans.tick

    def _bounds(self, quantity: str, side: int) -> list[Model]:
        # Every family that fits about as well has a say, since they differ most where the data says least.
        worst = self._models[0].aic + float(special.chdtri(1, 1 - LEVEL))
        return [model.bound(quantity, side, worst) for model in self._models if model.aic < worst]


def fit_delay(
    source: object,
    *,
    start: str | type | None = None,
    end: str | type | Iterable[str | type],
    until: InstantLike | None = None,
    family: str | Iterable[str] | None = None,
    early_end: Literal["instant", "unfinished"] | None = None,
    exact_times: bool = False,
) -> DelayFit:
    """Fit the chance that a case ever gets from `start` to `end`, and the delay if it does.

    A case that has not got there counts as censored: it may do so later, or never. In a log with
    `lifecycle:transition`, an activity occurs when it completes.

    Args:
        source: An event log, results, a simulation or a client.
        start: The activity whose first occurrence starts the clock; by default, the case's first event.
            Cases without it are left out.
        end: The activity, or several, whose first occurrence from then on stops it. An event class will do.
        until: When observation ended. By default, when the source says so, or else at the log's last event.
        family: "exponential", "lognormal", "gamma" or "weibull", or several to choose among by AIC, by default all.
            "empirical" takes the delays as they were seen.
        early_end: What a case counts as if its only end is stamped before its start. Needed if a log has many such.
        exact_times: Whether times at midnight are exact. By default they are dates, known only to the day.
    """
    if early_end not in (None, "instant", "unfinished"):
        raise ValueError(f"early_end must be 'instant' or 'unfinished', not {early_end!r}.")
    if early_end is None and not isinstance(source, pd.DataFrame):  # one clock stamped it all, so the order is true
        early_end = "unfinished"
    families = list(FAMILIES) if family is None else [family] if isinstance(family, str) else list(family)
    if families == ["empirical"]:
        families = []
    elif not families or not all(name in FAMILIES for name in families):
        raise ValueError(f"family must be 'empirical', or any of {', '.join(map(repr, FAMILIES))}, not {family!r}.")
    first = None if start is None else _activity(start, "start")
    ends = [
        _activity(each, "end") for each in ([end] if isinstance(end, str) or not isinstance(end, Iterable) else end)
    ]
    if not ends:
        raise ValueError('end= names no activity. Give one or several, like end=["Resolved", "Closed"].')
    until_micros = None if until is None else to_instant(until)
    exact_times = exact_times or not isinstance(source, pd.DataFrame)
    spans = measure(to_log(source), first, ends, until_micros, early_end, exact_times=exact_times)
    return DelayFit(spans, f"{first or 'First event'} to {' or '.join(ends)}", dict.fromkeys(families))


def _activity(given: object, option: str) -> str:
    name = getattr(given, "__name__", given)
    if not isinstance(name, str):
        raise TypeError(f"{option}= takes the name of an activity, or an event class, not {given!r}.")
    return name


def _as_seen(curve: pd.DataFrame) -> tuple[str, Dist]:
    """The Kaplan-Meier curve as a distribution."""
    if len(curve) == 1:
        return "constant", dist.constant(curve.index[0].to_pytimedelta())
    shares = curve["share"].to_numpy()
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * shares[-1]
    return "empirical", dist.empirical(curve.index[shares.searchsorted(levels)])


def _show(value: timedelta | float) -> str:
    if not isinstance(value, timedelta):
        return f"{value:.1%}" if value >= 0.01 else f"{100 * value:.2g}%"
    if value > 0.999 * LONGEST:
        return "unbounded"
    return f"{value.days / 365.25:,.0f} years" if value.days > 1000 else format_duration(value)
