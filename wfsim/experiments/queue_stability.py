"""Whether a pool is overloaded, so that its queue has no steady state."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wfsim.experiments.statistics import Values, estimate
from wfsim.results.usage import compute_mean_overrun
from wfsim.sim.model import Pool
from wfsim.sim.processes import ByHour, Given
from wfsim.timing.duration import SECOND, to_micros
from wfsim.timing.instant import to_instant

if TYPE_CHECKING:
    from wfsim.results.results import PoolLog, Results
    from wfsim.sim.scenario import Scenario

_FULL_LOAD = 0.99
_DAY_SECONDS = 86_400
_WEEK_SECONDS = 7 * _DAY_SECONDS
_MAX_BATCH_SERVICE_TIMES = 10  # arrivals that end sooner than this are a batch, and not a stream


class QueueLoad(NamedTuple):
    """One pool in one replication."""

    load: float = 0.0  # offered work / capacity
    queue_growth: float = 0.0
    mean_queue_length: float = 0.0  # zero if the arrival rate is not steady, since a burst then explains a long queue
    has_reneging: bool = False


class _Queue:
    """One pool's jobs, in seconds since the start of the measured span."""

    def __init__(self, results: Results, pool_name: str, length: float) -> None:
        jobs = results.jobs[results.jobs["pool"] == pool_name]
        origin = np.datetime64(results.start.replace(tzinfo=None))
        times = (jobs[name].to_numpy("M8[us]") for name in ("queued", "started", "ended"))
        queued, started, ended = ((column - origin) / np.timedelta64(1, "s") for column in times)
        self.length = length
        self._queued: Values = queued
        self._dequeued: Values = np.nan_to_num(np.fmin(started, ended), nan=np.inf)
        self._stayed = ~(np.isnan(started) & np.isfinite(ended))
        self.has_reneging = not self._stayed.all()
        # Of the jobs that arrive after the measured span, only the short ones finish before the simulation does.
        is_finished = np.isfinite(ended - started)
        service_times = (ended - started)[is_finished & (queued <= length)]
        self.mean_service_time = float(service_times.mean()) if len(service_times) else math.inf

    def count_arrivals(self, since: float, until: float) -> int:
        """Return the number of jobs that arrived in that time, less those that reneged."""
        return int(((self._queued >= since) & (self._queued < until) & self._stayed).sum())

    def compute_mean_length(self, since: float, until: float) -> float:
        """Return the mean number of waiting jobs in that time."""
        return float((self._dequeued.clip(since, until) - self._queued.clip(since, until)).sum() / (until - since))

    def compute_growth(self) -> float:
        """Return the change in mean length, from the second quarter of the measured span to the last."""
        quarter = self.length / 4
        return self.compute_mean_length(3 * quarter, self.length) - self.compute_mean_length(quarter, 2 * quarter)

    def compute_load(self, job_count: float, capacity: float) -> float:
        """Return the work of `job_count` jobs divided by `capacity`, which is in seconds."""
        if not job_count:
            return 0.0
        return job_count * self.mean_service_time / capacity if capacity else math.inf


def measure_queue_loads(results: Results, scenario: Scenario) -> dict[str, QueueLoad]:
    """Return the load of each pool by name. `scenario.warmup` must not be "auto".

    With shifts or hourly arrivals, part of a week misleads, so a whole week is judged. A simulation of a day or less
    is taken to be about that day alone. Finite arrivals are judged until the last one, unless they are a batch.
    """
    pools, arrivals = scenario.get_pools(), scenario.arrivals
    length = (results.end - results.start).total_seconds()
    if arrivals.finite:
        length = (results.runs["started"].max() - results.start).total_seconds() if len(results.runs) else 0
    warmup = to_micros(scenario.warmup or 0) / SECOND
    is_short_stream = arrivals.span <= _DAY_SECONDS * SECOND
    if not length or (is_short_stream and scenario.warmup is not None and not warmup):
        return {}
    simulated = warmup + length
    is_weekly = isinstance(arrivals, ByHour) or any(pool.shifts for pool in pools.values())
    # What the rest of the week would bring is known only for endless arrivals.
    is_weekly &= simulated >= _WEEK_SECONDS if arrivals.finite else simulated > _DAY_SECONDS
    start = to_instant(results.start)
    loads = {}
    for log in results._pools:
        queue = _Queue(results, log.name, length)
        on_duty, capacity = _compute_capacity(log, start, start + round(length * SECOND))
        if is_short_stream and on_duty < _MAX_BATCH_SERVICE_TIMES * queue.mean_service_time:
            continue
        if is_weekly and log.name in pools:
            load, growth = _measure_week(queue, log, pools[log.name], results, scenario, simulated)
        else:
            load, growth = queue.compute_load(queue.count_arrivals(0, length), capacity), queue.compute_growth()
        mean_length = 0.0 if isinstance(arrivals, Given) else queue.compute_mean_length(0, length)
        loads[log.name] = QueueLoad(load, growth, mean_length, queue.has_reneging)
    return loads


def is_unstable(replications: Sequence[QueueLoad]) -> bool:
    """Return True unless the load is shown to be under 99%, or the queue is shown not to depend on it.

    At a load of exactly 100% the queue is a random walk, so it need not grow in any one span. Where jobs renege, the
    load of those that stay is at most 100% and shows nothing, so the growth must then be significant.
    """
    loads, growths, mean_lengths, has_reneging = np.array(replications).T
    standard_error = 0.0
    if len(loads) > 1 and np.isfinite(loads).all():
        standard_error = estimate(loads, 0.95).error
    if loads.mean() + 2 * standard_error < _FULL_LOAD:
        return False
    growth = estimate(growths, 0.999)
    if has_reneging.any():
        return growth.mean >= 1 and growth.low > 0
    return bool(growth.mean >= 1 or (standard_error > 1e-9 and mean_lengths.mean() >= 1))


def _compute_capacity(log: PoolLog, start: int, end: int) -> tuple[float, float]:
    """Return the seconds for which the longest shift is on duty, and the seconds of work that the pool can do."""
    overrun = compute_mean_overrun(log)
    longest_shift = 0
    capacity = 0.0
    for shift in log.crews:
        on_duty, shift_end_count = _measure_spans(shift.spans, start, end)
        longest_shift = max(longest_shift, on_duty)
        capacity += shift.size * (on_duty + shift_end_count * overrun)
    return longest_shift / SECOND, capacity / SECOND


def _compute_weekly_capacity(pool: Pool, start: int, overrun: float) -> float:
    """Return the seconds of work in a week without holidays, if every member is busy at the end of every shift."""
    end = start + _WEEK_SECONDS * SECOND
    capacity = 0.0
    for hours, size in pool.crews():
        if hours is None:
            capacity += size * (end - start)
            continue
        spans = takewhile(lambda span: span[0] < end, hours.model_copy(update={"holidays": ()}).spans(start))
        on_duty, shift_end_count = _measure_spans(list(spans), start, end)
        capacity += size * (on_duty + shift_end_count * overrun)
    return capacity / SECOND


def _measure_spans(spans: Sequence[tuple[int, int]], start: int, end: int) -> tuple[int, int]:
    """Return the microseconds of `spans` between `start` and `end`, and how many of them end there."""
    on_duty = sum(max(min(span_end, end) - max(span_start, start), 0) for span_start, span_end in spans)
    return on_duty, sum(start < span_end <= end for _, span_end in spans)


def _measure_week(
    queue: _Queue, log: PoolLog, pool: Pool, results: Results, scenario: Scenario, simulated: float
) -> tuple[float, float]:
    """Return the load and the queue growth over whole weeks."""
    capacity = _compute_weekly_capacity(pool, to_instant(results.start), compute_mean_overrun(log))
    if capacity and queue.mean_service_time == math.inf:  # nobody has been on duty yet
        return 0, 0
    end = queue.length
    if simulated >= _WEEK_SECONDS:
        week_count = max(end // _WEEK_SECONDS, 1)
        earlier = end - max(week_count // 2, 1) * _WEEK_SECONDS  # the same moment of the week
        growth = queue.compute_mean_length(end - 1, end) - queue.compute_mean_length(earlier - 1, earlier)
        job_count = queue.count_arrivals(end - week_count * _WEEK_SECONDS, end) / week_count
        return queue.compute_load(job_count, capacity), growth
    # Less than a week was simulated, so scale the measured cases' jobs to a week's cases.
    case_count, arrivals = len(results.runs), scenario.arrivals
    scale = sum(map(sum, arrivals.rates)) / max(case_count, 1) if isinstance(arrivals, ByHour) else _WEEK_SECONDS / end
    job_count = scale * _Queue(results.where(np.ones(case_count, bool)), pool.name, end).count_arrivals(0, math.inf)
    excess = job_count - capacity / queue.mean_service_time if queue.mean_service_time else 0.0
    return queue.compute_load(job_count, capacity), queue.compute_growth() if queue.has_reneging else excess
