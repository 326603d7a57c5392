"""`Results`: what happened, as tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from wfsim.engine.errors import BadValue, NotFound
from wfsim.results.history import history_frame
from wfsim.results.ledger import Ledger
from wfsim.timing.duration import MICROSECOND, DurationLike, to_micros
from wfsim.timing.instant import from_instant

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from wfsim.results.tables import Tables

_MAX_PERIODS = 5_000_000


class ShiftLog(NamedTuple):
    """The head count of one shift, and the spans in which it was on duty."""

    size: int
    spans: list[tuple[int, int]]
    paid_until: int | None = None  # in merged results, the end of its own replication's measured span


class PoolLog(NamedTuple):
    """What one pool did up to `until`."""

    name: str
    hourly_cost: float
    overtime_hourly_cost: float
    jobs: bytes  # five 64-bit integers for each: queued, started, left, its crew's index and its run's key
    crews: list[ShiftLog]
    until: int


class Results:
    """The tables `runs`, `children`, `steps`, `events`, `states` and `pools`, each built on first use.

    `start` and `end` bound the measured span, `until` is when the reading was taken, and `follow` is the age at which
    each case was read, if there is one. `cases_interact` is True if the cases of a scenario could affect each other.
    """

    cases_interact = False

    def __init__(
        self,
        ledger: Ledger,
        window: tuple[int, int],
        until: int,
        follow: int | None = None,
        pools: Sequence[PoolLog] = (),
    ) -> None:
        self._ledger, self._window, self._until, self._follow, self._pools = ledger, window, until, follow, pools
        self._keys: Any = None  # of the runs that are shown, if not all
        self.start, self.end, self.until = from_instant(window[0]), from_instant(window[1]), from_instant(until)
        self.follow: timedelta | None = None if follow is None else follow * MICROSECOND

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each measured case, finished or not, with every field."""
        return self._tables.runs(children=False)

    @cached_property
    def children(self) -> pd.DataFrame:
        """One row for each child run, like `runs`. `case` is the id of the case that it belongs to."""
        return self._tables.runs(children=True)

    @cached_property
    def steps(self) -> pd.DataFrame:
        """One row for each task attempt, timer, wait, child and update."""
        return self._tables.steps()

    @cached_property
    def events(self) -> pd.DataFrame:
        """One row for each event that was sent, delivered or not, with its fields."""
        return self._tables.events(self._ledger.missed, self._ledger.event_types)

    @cached_property
    def log(self) -> pd.DataFrame:
        """One row for each record of each history, in order: `run_id`, `time`, `kind`, `name`, `step` and `case`."""
        return self._tables.log()

    @cached_property
    def states(self) -> pd.DataFrame:
        """One row for each case and sample, with every field. It needs `Scenario(sample=...)`."""
        from wfsim.results.tables import states

        samples = self._ledger.samples
        if self._keys is not None:
            keys = set(self._keys.tolist())
            samples = [sample for sample in samples if sample[3] in keys]
        return states(
            samples, dict.fromkeys(name for sample in samples for name in sample[2]) or self._ledger.field_names
        )

    @cached_property
    def pools(self) -> pd.DataFrame:
        """One row for each pool: its utilisation on duty, waits and cost over the measured span."""
        from wfsim.results import usage

        return usage.summary(self._pools, *self._window, self._keys)

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row for each job that joined a pool's queue, also during the warm-up and after the measured span."""
        from wfsim.results import usage

        return usage.jobs(self._pools, self._keys)

    @cached_property
    def background_cost(self) -> float:
        """The cost of the task attempts that started in the measured span, in runs that belong to no case.

        After `where`, it is the selected cases' share, in proportion to their number.
        """
        start, end = self._window
        total = sum(
            cost for time, cost in self._ledger.background_costs if start <= time < end or time == end == self._until
        )
        if self._keys is None or not total:
            return float(total)
        case_count = (self._tables.root == range(len(self._tables.root))).sum()
        return float(total * len(self._tables.rows()) / max(case_count, 1))

    def pool_timeline(self, every: DurationLike = "1h") -> pd.DataFrame:
        """For each pool and period of the measured span: the mean number on duty, busy and waiting."""
        from wfsim.results import usage

        start, end = self._window
        if (end - start) > _MAX_PERIODS * to_micros(every) or not to_micros(every):
            raise BadValue(f"every={every!r} makes over {_MAX_PERIODS:,} periods. Give a longer one.")
        return usage.timeline(self._pools, start, end, to_micros(every), self._keys)

    def history(self, id: str | int) -> pd.DataFrame:
        """The whole history of the newest run with that id, or of the case in that row of `runs`."""
        return history_frame(self.records(id))

    def records(self, id: str | int) -> list[Any]:
        """The same history as raw `(time, kind, step, name, data)` tuples."""
        runs = self._tables.columns.runs
        column, wanted = ("id", id) if isinstance(id, str) else ("run_id", self.runs["run_id"].iloc[id])
        rows = (runs[column] == wanted).nonzero()[0]
        if not len(rows):
            raise NotFound(f"These results have no run {id!r}. See the id column of .runs.")
        row = rows[runs["key"][rows].argmax()]
        own, until = int(runs["key"][row]), int(self._tables.observed_until[row])
        late = [record for key, record in self._ledger.missed if key == own and record[0] <= until]
        return self._tables.history(row) + late

    def histories(self) -> Iterator[list[Any]]:
        """The raw records of every case, in the order of `runs`."""
        late: dict[int, list[Any]] = {}
        for key, record in self._ledger.missed:
            late.setdefault(key, []).append(record)
        tables = self._tables
        for row in tables.rows():
            until, key = tables.observed_until[row], int(tables.columns.runs["key"][row])
            yield tables.history(row) + [record for record in late.get(key, ()) if record[0] <= until]

    def compute_history_digest(self) -> tuple[int, int]:
        """Return a checksum that differs between two simulations if their runs took different steps or times."""
        record_times = self._tables.columns.records["time"]
        return len(record_times), int(record_times.sum())

    def where(self, cases: Iterable[bool]) -> Results:
        """The results of just those cases for which a mask over `runs` is true."""
        import numpy as np

        return self._with(self._tables.only(np.asarray(cases, bool)))

    def event_log(self) -> pd.DataFrame:
        """One row for each case's start, event, finished task and ending, as `case`, `activity` and `time`."""
        import pandas as pd

        source = self if self.runs["id"].is_unique else self._with(self._tables.told_apart())
        runs, steps, events = source.runs, source.steps, source.events
        done, ended = steps[(steps["kind"] == "task") & (steps["outcome"] == "completed")], runs[runs["ended"].notna()]
        parts = [
            (runs["id"], "started", runs["started"], "start"),
            (done["case"], done["name"], done["ended"], "task"),  # at one instant, before the event that it causes
            (events["case"], events["name"], events["time"], "event"),
            (ended["id"], ended["status"], ended["ended"], "end"),
        ]
        frames = (pd.DataFrame(dict(zip(("case", "activity", "time", "kind"), part, strict=True))) for part in parts)
        log = pd.concat(frames, ignore_index=True)
        order = pd.DataFrame({"case": pd.factorize(log["case"])[0], "time": log["time"]})
        log = log.iloc[order.sort_values(["case", "time"], kind="stable").index].reset_index(drop=True)
        log.attrs["observed_until"] = runs.groupby("id", sort=False)["observed_until"].max()
        return log

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the share of each outcome."""
        from wfsim.notebook.charts import outcomes

        return outcomes(self, ax=ax)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.runs["status"].value_counts().items())
        return f"<Results of {len(self.runs):,} cases{': ' * bool(counts)}{counts}>"

    def _repr_html_(self) -> str:
        from wfsim.notebook.display import results_html

        return results_html(self)

    def _with(self, tables: Tables) -> Results:
        part = Results(self._ledger, self._window, self._until, self._follow, self._pools)
        part.cases_interact = self.cases_interact
        part._tables = tables
        part._keys = None if tables.kept is None else tables.columns.runs["key"][tables.kept]
        return part

    @cached_property
    def _tables(self) -> Tables:
        from wfsim.results.tables import Tables

        return Tables(self._ledger.columns(), self._until, self._follow)
