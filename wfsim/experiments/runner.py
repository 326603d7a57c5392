"""Runs one function on many items: here, in local processes, or on any executor."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from numbers import Integral
from typing import Any

from wfsim.engine.errors import BadValue
from wfsim.experiments import shipping
from wfsim.experiments.module_state import find_assignments
from wfsim.experiments.processes import Processes
from wfsim.sim.progress import progress_bar
from wfsim.sim.user_state import StateSnapshot

type MapFunction = Callable[[Sequence[Any]], Iterator[Any]]

MOST_JOBS = 256
_MOST_IN_FLIGHT = 1024  # on an executor, whose size is unknown


@contextmanager
def open_runner(
    work: Callable[[Any], Any],
    item_count: int,
    jobs: int,
    executor: Executor | None,
    progress: bool | None,
    label: str,
    capture_state: Callable[[], StateSnapshot] | None = None,
) -> Iterator[MapFunction]:
    """Yield a function like `map(work, items)` that runs in `jobs` processes or on an `executor`.

    It can be called several times, and reuses the processes. `item_count` is the size of the main call. `work` goes by
    cloudpickle, so it may hold lambdas and a notebook's classes. Other processes also receive the module state that
    `capture_state` returns. An error or an interrupt stops the remaining items.
    """
    jobs = min(_checked_jobs(jobs, executor), item_count)
    with ExitStack() as stack:
        parcel = None
        perform, window = shipping.perform, _MOST_IN_FLIGHT
        if executor is not None or jobs > 1:
            assignments = [] if capture_state is None else find_assignments(capture_state())
            parcel = stack.enter_context(shipping.packed(work, assignments))
        if executor is None and jobs > 1:
            executor = stack.enter_context(ThreadPoolExecutor(jobs))  # each only waits for a process
            perform, window = stack.enter_context(closing(Processes(jobs))).perform, 4 * jobs
        bar = stack.enter_context(closing(progress_bar(item_count, label, progress)))
        futures: deque[Future[bytes]] = deque()
        stack.callback(lambda: [future.cancel() for future in futures])

        def map_in_parallel(parcel: shipping.Parcel, items: Iterator[Any]) -> Iterator[Any]:
            pool = _as_executor(executor)
            while True:
                futures.extend(pool.submit(perform, parcel, item) for item in islice(items, window - len(futures)))
                if not futures:
                    return
                yield shipping.answer(futures.popleft().result())

        submitted_count = 0

        def map_items(items: Sequence[Any]) -> Iterator[Any]:
            nonlocal submitted_count
            submitted_count += len(items)
            bar.total = max(item_count, submitted_count)
            for value in map(work, items) if parcel is None else map_in_parallel(parcel, iter(items)):
                bar.update()
                yield value

        yield map_items


def run_all[T, R](
    work: Callable[[T], R],
    items: Sequence[T],
    *,
    jobs: int = 1,
    executor: Executor | None = None,
    progress: bool | None = None,
    label: str = "Simulating",
    capture_state: Callable[[], StateSnapshot] | None = None,
) -> list[R]:
    """Return `[work(item) for item in items]`, computed as `open_runner` describes."""
    with open_runner(work, len(items), jobs, executor, progress, label, capture_state) as map_items:
        return list(map_items(items))


def _checked_jobs(jobs: Any, executor: object) -> int:
    if not isinstance(jobs, Integral) or not (int(jobs) == -1 or 1 <= int(jobs) <= MOST_JOBS):
        raise BadValue(f"jobs= takes a number of processes from 1 to {MOST_JOBS}, or -1 for all cores, not {jobs!r}.")
    if executor is not None and jobs != 1:
        raise BadValue("An executor has its own number of workers. Give either jobs= or executor=.")
    return (os.process_cpu_count() or 1) if jobs == -1 else int(jobs)


def _as_executor(given: Any) -> Executor:
    executor = given.get_executor() if hasattr(given, "get_executor") else given
    if not isinstance(executor, Executor):
        raise BadValue(f"executor= takes a concurrent.futures executor or a Dask client, but got {given!r}.")
    return executor
