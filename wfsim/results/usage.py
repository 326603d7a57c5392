"""How busy each pool was, from its log of jobs and its roster."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wfsim.results.ledger import NEVER
from wfsim.results.results import PoolLog
from wfsim.results.tables import spans, times
from wfsim.timing.duration import HOUR

type Array = np.typing.NDArray[Any]

_SUMMARY = {
    "name": "O",
    "utilisation": "f8",
    "jobs": "i8",
    "mean_wait": "m8[us]",
    "p95_wait": "m8[us]",
    "max_wait": "m8[us]",
    "abandoned": "i8",
    "still_waiting": "i8",
    "mean_queue": "f8",
    "paid_hours": "f8",
    "overtime_hours": "f8",
    "cost": "f8",
}


def summary(logs: Sequence[PoolLog], start: int, end: int, keys: Array | None) -> pd.DataFrame:
    """One row for each pool, over the jobs that joined its queue and the time from `start` to `end`.

    With the `keys` of some runs, it covers their jobs, and their share of the paid hours by the work that they took.
    Overtime belongs to the span in which its job started, so none is lost when the span ends with a shift.
    """
    rows = []
    for log in logs:
        chosen, span = _jobs(log, keys), np.array([start, end])
        queued, started, left = chosen[:3]
        on_duty, busy, working, waiting = (total[0] for total in _totals(log, chosen, span))
        all_work = working if keys is None else _totals(log, _jobs(log, None), span)[2][0]
        paid = on_duty if keys is None else on_duty * working / (all_work or 1)
        inside = (queued >= start) & ((queued < end) | (end == log.until))
        overtime = _compute_overtime(log, chosen)[(started >= start) & ((started < end) | (end == log.until))].sum()
        waits = (started - queued)[inside & (started != NEVER)]
        unserved = inside & (started == NEVER)
        rows.append(
            (
                log.name,
                busy / on_duty if on_duty else np.nan,
                inside.sum(),
                *np.array([waits.mean(), *np.percentile(waits, [95, 100])] if len(waits) else [NEVER] * 3)
                .astype("i8")
                .view("m8[us]"),
                (unserved & (left != NEVER)).sum(),
                (unserved & (left == NEVER)).sum(),
                waiting / (end - start) if end > start else np.nan,
                paid / HOUR,
                overtime / HOUR,
                paid / HOUR * log.hourly_cost + overtime / HOUR * log.overtime_hourly_cost,
            )
        )
    return pd.DataFrame(np.array(rows, list(_SUMMARY.items())))


def timeline(logs: Sequence[PoolLog], start: int, end: int, every: int, keys: Array | None) -> pd.DataFrame:
    """One row for each pool and period, with means over that period."""
    edges = np.append(np.arange(start, end, every), end)
    length, frames = np.diff(edges), []
    for log in logs:
        chosen = _jobs(log, keys)
        on_duty, busy, working, waiting = _totals(log, chosen, edges)
        frames.append(
            pd.DataFrame(
                {
                    "pool": log.name,
                    "time": times(edges[:-1]),
                    "on_duty": on_duty / length,
                    "busy": working / length,
                    "waiting": waiting / length,
                    "utilisation": np.divide(busy, on_duty, out=np.full(len(length), np.nan), where=on_duty > 0),
                    "arrived": np.histogram(chosen[0], edges)[0],
                }
            )
        )
    columns = ["pool", "time", "on_duty", "busy", "waiting", "utilisation", "arrived"]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)


def jobs(logs: Sequence[PoolLog], keys: Array | None) -> pd.DataFrame:
    """One row for each job, measured or not, in the order in which they joined the queue."""
    parts = [_jobs(log, keys)[:3] for log in logs]
    queued, started, left = np.concatenate([np.empty((3, 0), "i8"), *parts], axis=1)
    names = np.repeat(np.array([log.name for log in logs], object), [part.shape[1] for part in parts])
    table = {"pool": names, "queued": times(queued), "started": times(started), "ended": times(left)}
    return pd.DataFrame(table | {"wait": spans(queued, started)}).sort_values(["pool", "queued"], ignore_index=True)


def compute_mean_overrun(log: PoolLog) -> float:
    """Return the mean microseconds of overtime of a member who is busy at the end of a shift."""
    jobs = _jobs(log, None)
    _, started, left, shift_index = jobs
    is_finished = (started != NEVER) & (left != NEVER)
    overrun_count = 0
    for index, shift in enumerate(log.crews):
        shift_ends = np.array([end for _, end in shift.spans], "i8")
        selected = is_finished & (shift_index == index)
        overrun_count += (shift_ends.searchsorted(left[selected]) - shift_ends.searchsorted(started[selected])).sum()
    return float(_compute_overtime(log, jobs)[is_finished].sum() / max(overrun_count, 1))


def _compute_overtime(log: PoolLog, jobs: Array) -> Array:
    """Return the microseconds for which each job was worked on outside its member's shift."""
    _, started, left, shift_index = jobs
    left = np.where(left == NEVER, log.until, left)
    overtime = np.zeros(len(started))
    for index, shift in enumerate(log.crews):
        selected = (started != NEVER) & (shift_index == index)
        if not shift.spans or not selected.any():
            continue
        origin = shift.spans[0][0]
        on_duty = _to_duty_time(shift.spans, left[selected], origin) - _to_duty_time(
            shift.spans, started[selected], origin
        )
        overtime[selected] = np.maximum((left[selected] - started[selected] - on_duty).round(), 0)
    return overtime


def _to_duty_time(spans: list[tuple[int, int]], instants: Array, origin: int) -> Array:
    """Convert `instants` to a clock that runs only during `spans`. Subtracting `origin` keeps the floats exact."""
    boundaries = (np.array(spans) - origin).ravel()
    elapsed = np.repeat(np.append(0, np.diff(boundaries)[::2].cumsum()), 2)[1:-1]
    return np.asarray(np.interp(instants - origin, boundaries, elapsed))


def _jobs(log: PoolLog, keys: Array | None) -> Array:
    entries = np.frombuffer(log.jobs, "i8").reshape(-1, 5)
    return np.ascontiguousarray((entries if keys is None else entries[np.isin(entries[:, 4], keys)])[:, :4].T)


def _totals(log: PoolLog, chosen: Array, edges: Array) -> tuple[Array, Array, Array, Array]:
    """For each period, the microseconds of people on duty, busy on duty, and busy at all, and of jobs waiting."""
    queued, started, left, crew = chosen
    served = started != NEVER
    left = np.where(left == NEVER, log.until, left)
    started = np.where(served, started, left)
    on_duty, busy = np.zeros(len(edges) - 1), np.zeros(len(edges) - 1)
    for index, shift in enumerate(log.crews):
        if not shift.spans:
            continue
        selected = served & (crew == index)
        paid_edges = edges if shift.paid_until is None else np.minimum(edges, shift.paid_until)
        since, until, bounds = (
            _to_duty_time(shift.spans, instants, edges[0])
            for instants in (started[selected], left[selected], paid_edges)
        )
        on_duty += shift.size * np.diff(bounds)
        busy += _overlap(since, until, bounds)
    return on_duty, busy, _overlap(started[served], left[served], edges), _overlap(queued, started, edges)


def _overlap(starts: Array, ends: Array, edges: Array) -> Array:
    """The total length of some intervals within each period."""
    count = len(edges) - 1

    def until_end(moments: Array) -> Array:
        moments = moments.clip(edges[0], edges[-1])
        period = (edges.searchsorted(moments, "right") - 1).clip(0, max(count - 1, 0))
        inside = np.bincount(period, edges[np.minimum(period + 1, count)] - moments, count)[:count]
        counts = np.bincount(period, minlength=count)[:count]
        return np.asarray(inside + (counts.cumsum() - counts) * np.diff(edges).astype("f8"))

    return np.asarray(np.maximum(until_end(starts) - until_end(ends), 0))
