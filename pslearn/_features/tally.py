"""Counts of features that are not yet frequent enough, kept in fixed memory along a stream."""

import numpy as np
from numpy.typing import NDArray

_N_CELLS = 1 << 22
_COUNT_BITS = np.uint64(20)
MAX_COUNT = 2**20 - 1


class Tally:
    """One cell per hash of the key. A newcomer takes over its cell, so counts are never too high.

    A feature that recurs before about as many other rare ones as cells is counted rightly.
    """

    def __init__(self) -> None:
        self._cells = np.zeros(_N_CELLS, np.uint64)  # the key's high bits, then the count

    def add(self, keys: NDArray[np.uint64], counts: NDArray) -> NDArray[np.int64]:
        """Add to the counts of distinct keys, and return their totals."""
        where = keys & np.uint64(_N_CELLS - 1)
        cells, tags = self._cells[where], keys >> _COUNT_BITS
        earlier = np.where(cells >> _COUNT_BITS == tags, cells & np.uint64(MAX_COUNT), 0)
        totals = np.minimum(earlier.astype(np.int64) + counts, MAX_COUNT)
        self._cells[where] = tags << _COUNT_BITS | totals.astype(np.uint64)
        return totals
