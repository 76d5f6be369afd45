"""A pool of threads for work that releases the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from numbers import Integral
from typing import Any

from pslearn._core.watch import hurry_when

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]


def thread_count(n_jobs: int | None) -> int:
    """scikit-learn's convention: None is one thread, -1 all cores, -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a non-zero integer or None, got {n_jobs!r}")
    if n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + int(n_jobs))


@contextmanager
def thread_map(n_threads: int) -> Iterator[Map]:
    """Yield an ordered, eager ``map``. One thread means the caller's own."""
    if n_threads <= 1:
        yield lambda function, items: [function(item) for item in items]
        return
    # Here, since with `logging` they take a tenth of the time of a short run.
    from concurrent.futures import CancelledError, ThreadPoolExecutor
    from threading import Event

    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="pslearn")
    abandoned = Event()

    def check_wanted() -> bool:
        if abandoned.is_set():
            raise CancelledError
        return False

    def each(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        # Ctrl-C reaches the main thread only, and the caller's time limit is in its context.
        with hurry_when(check_wanted):
            context = copy_context()
        return list(pool.map(lambda item: context.copy().run(function, item), items))

    try:
        yield each
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
