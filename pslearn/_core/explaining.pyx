"""The loops of `explain`: the best path through every state, and each row's largest entries."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

import numpy as np


def best_prefixes(
    const double[:, ::1] unary, const double[:, ::1] steps, const double[::1] starts
):
    """The score of the best path from the start to each state of each item, with its own."""
    cdef Py_ssize_t at, before, state, k = unary.shape[1]
    if not steps.shape[0] == steps.shape[1] == starts.shape[0] == k:
        raise ValueError("expected a step for each pair of states, and a start for each")
    found = np.full((unary.shape[0], k), -INFINITY)
    cdef double[:, ::1] best = found
    with nogil:
        for at in range(unary.shape[0]):
            for before in range(k if at else 0):
                for state in range(k):
                    best[at, state] = max(
                        best[at, state], best[at - 1, before] + steps[before, state]
                    )
            for state in range(k):
                best[at, state] = (best[at, state] if at else starts[state]) + unary[at, state]
    return found


def largest_in_rows(const int64_t[::1] indptr, const double[::1] values, Py_ssize_t n):
    """Each row's ``n`` entries of the largest size, largest first and ties in their order.

    Returns where each row starts among them, and their places in ``values``.
    """
    sizes = np.diff(indptr)
    if indptr[0] or (sizes < 0).any() or indptr[len(sizes)] != values.shape[0] or n < 1:
        raise ValueError("the rows must cover the values, and n be positive")
    starts = np.concatenate([[0], np.minimum(sizes, n).cumsum()]).astype(np.int64)
    places = np.empty(starts[len(sizes)], np.int64)
    cdef int64_t[::1] first = starts, top = places
    cdef Py_ssize_t row, entry, at
    with nogil:
        for row in range(indptr.shape[0] - 1):
            for entry in range(indptr[row], indptr[row + 1]):
                at = min(first[row] + entry - indptr[row], first[row + 1])
                while at > first[row] and fabs(values[top[at - 1]]) < fabs(values[entry]):
                    if at < first[row + 1]:
                        top[at] = top[at - 1]
                    at -= 1
                if at < first[row + 1]:
                    top[at] = entry
    return starts, places
