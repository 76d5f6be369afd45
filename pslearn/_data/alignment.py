"""Arrays in the layout that the kernels read."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core.oracle import padded_width


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """Zeros that start on a cache line, so that a row touches as few lines as it can."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    block = np.zeros(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size].view(dtype).reshape(shape)


def padded(table: NDArray, dtype: DTypeLike, fill: float = 0.0) -> NDArray:
    """A copy of a (rows, states) table whose rows are a whole number of vectors."""
    out = np.full((len(table), padded_width(table.shape[1])), fill, dtype)
    out[:, : table.shape[1]] = table
    return out


def read_only(array: NDArray) -> NDArray:
    """A view that refuses edits, for an array whose edits would be lost or do harm."""
    view = array.view()
    view.flags.writeable = False
    return view


def nonnegative_indices(risk: Any) -> NDArray[np.int64]:
    """The sign-constrained weights of a user's risk or structure, sorted and without repeats."""
    given = getattr(risk, "nonnegative", None)
    indices = np.asarray([] if given is None else given)
    if indices.size == 0:
        return np.empty(0, np.int64)
    if indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= risk.n_weights:
        raise ValueError(
            f"risk.nonnegative must hold integer indices from 0 to {risk.n_weights - 1}, "
            f"got {indices!r}"
        )
    return np.unique(indices).astype(np.int64)
