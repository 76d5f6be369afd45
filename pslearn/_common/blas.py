"""Keep BLAS on the calling thread while many small products run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


class _Limit:
    """The limit is the process's, so the first thread in sets it and the last one out lifts it."""

    lock = threading.Lock()
    n_inside = 0
    active: Any = None


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threads cost a product of a hundred rows more than they save, and ``n_jobs`` has its own."""
    with _Limit.lock:
        if not _Limit.n_inside:
            _Limit.active = _controller().limit(limits=1)
        _Limit.n_inside += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.n_inside -= 1
            if not _Limit.n_inside:
                _Limit.active.restore_original_limits()
