"""Lets Python's signal handlers and a fit's clock reach into a kernel that runs for long."""

from contextlib import contextmanager
from contextvars import ContextVar

from cpython.exc cimport PyErr_CheckSignals

_conditions = ContextVar("conditions", default=())


@contextmanager
def hurry_when(condition):
    """In this block, a long search hands over the best that it has once `condition()` is true.

    If `condition` raises, so does the kernel. Short searches never ask.
    """
    token = _conditions.set((*_conditions.get(), condition))
    try:
        yield
    finally:
        _conditions.reset(token)


cdef int ask() except -1 with gil:
    PyErr_CheckSignals()
    # All are asked, since a later one may raise.
    return PS_HURRY if any([condition() for condition in _conditions.get()]) else PS_GO_ON


cdef ps_watch python_watch() noexcept nogil:
    cdef ps_watch watch
    watch.ask, watch.work, watch.verdict = ask, 0, PS_GO_ON
    return watch
