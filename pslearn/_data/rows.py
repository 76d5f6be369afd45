"""Feature rows: one per part, with a sparse block and a dense block."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray


def offsets_of(lengths: ArrayLike) -> NDArray[np.int64]:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])


def sums_of(values: NDArray, offsets: NDArray[np.int64]) -> NDArray:
    """The sum of the values in each range."""
    return np.diff(np.append(0, np.cumsum(values))[offsets])


def ranges_of(offsets: NDArray[np.int64], picked: NDArray[np.int64]) -> tuple[NDArray, NDArray]:
    """The positions inside the picked ranges, and the ranges' offsets among them."""
    starts = offsets[picked]
    lengths = offsets[picked + 1] - starts
    stacked = offsets_of(lengths)
    return np.arange(stacked[-1]) + np.repeat(starts - stacked[:-1], lengths), stacked


@dataclass(frozen=True)
class Rows:
    """The features of ``n`` parts. The kernels add the bias; it is not stored.

    All arrays are C-contiguous and may be read-only. A row's indices need not be sorted, and
    repeats add up.
    """

    indptr: NDArray[np.int64]  # (n + 1,)
    indices: NDArray[np.int32]  # each in [0, n_sparse)
    values: NDArray[np.float32] | None  # None when every value is 1
    dense: NDArray[np.float32]  # (n, n_dense); n_dense may be 0
    n_sparse: int

    @classmethod
    def from_dense(cls, dense: NDArray) -> "Rows":
        dense = np.ascontiguousarray(dense, dtype=np.float32)
        return cls(np.zeros(len(dense) + 1, np.int64), np.empty(0, np.int32), None, dense, 0)

    @property
    def n_dense(self) -> int:
        return self.dense.shape[1]

    @property
    def mean_width(self) -> int:
        """The values in a row, rounded down."""
        return self.n_dense + len(self.indices) // max(len(self), 1)

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, parts: NDArray[np.int64]) -> "Rows":
        entries, indptr = ranges_of(self.indptr, parts)
        values = None if self.values is None else self.values[entries]
        return Rows(indptr, self.indices[entries], values, self.dense[parts], self.n_sparse)

    def with_features(self, kept: NDArray[np.bool_]) -> "Rows":
        """The rows with only these sparse features, numbered anew."""
        numbers = np.where(kept, np.cumsum(kept, dtype=np.int32) - np.int32(1), np.int32(-1))
        indptr, indices, values = self.indptr, numbers[self.indices], self.values
        if not (present := indices >= 0).all():
            indptr, indices = offsets_of(present)[indptr], indices[present]
            values = None if values is None else values[present]
        return Rows(indptr, indices, values, self.dense, int(kept.sum()))

    def with_indicators(self, columns: NDArray[np.integer]) -> "Rows":
        """The rows with a value of 1 in these (parts, slots) sparse columns too; -1 is none."""
        given = columns >= 0
        places = np.repeat(self.indptr[1:], given.sum(axis=1))
        counts = offsets_of(given.sum(axis=1))
        indices = np.insert(self.indices, places, columns[given])
        values = None if self.values is None else np.insert(self.values, places, 1)
        return Rows(self.indptr + counts, indices, values, self.dense, self.n_sparse)

    @cached_property
    def mean_squared_norm(self) -> float:
        """The mean of |row|^2, estimated from at most about a million values of each block."""
        total = len(self.indices) / max(len(self), 1)
        if self.values is not None and len(self.values):
            some = self.values[:: 1 + 2 * (len(self.values) >> 21)]
            total *= np.square(some, dtype=np.float64).mean()
        if self.dense.size:
            some = self.dense[:: 1 + (self.dense.size >> 20)]
            total += np.square(some, dtype=np.float64).sum() / len(some)
        return float(total)
