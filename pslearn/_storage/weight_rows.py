"""Read a model's weights straight into the padded rows that the kernels use.

They are most of a model, so the copies of the general way would treble the memory of a load.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pslearn._core.oracle import padded_width
from pslearn._core.sparse_rows import spread

_PIECE = 1 << 16  # values that are expanded together, in the cache
_CACHE_LINE = 64


class WeightRows(np.ndarray):
    """A matrix that is the first columns of ``whole``, whose other columns are zero."""

    whole: np.ndarray


def index_of_weights(contents: Any) -> int | None:
    """Which of a file's arrays is a model's float32 matrix of weights, if it can be read here."""
    match contents["state"]:
        case {"fitted": {"_model": {"value": ["model", {"weights": {"value": int(index)}}]}}}:
            entry = contents["arrays"][index]
            is_matrix = len(entry["shape"]) == 2 and 0 not in entry["shape"]
            if is_matrix and entry["dtype"] == "<f4" and entry["encoding"] != "deflate":
                return index
    return None


def read_weight_rows(read: Callable[[int, int], np.ndarray], entry: dict[str, Any]) -> WeightRows:
    """``read(offset, count)`` gives some of the bytes that ``entry`` describes."""
    n_rows, n_columns = entry["shape"]
    size = 4 * n_rows * padded_width(n_columns)
    block = np.zeros(size + _CACHE_LINE, np.uint8)
    whole = block[-block.ctypes.data % _CACHE_LINE :][:size].view(np.float32).reshape(n_rows, -1)
    if entry["encoding"] == "sparse":
        cut = min((n_rows * n_columns + 7) // 8, entry["bytes"])
        _read_sparse(read(0, cut), lambda at, count: read(cut + at, count), entry, whole)
    else:
        step = max(_PIECE // n_columns, 1)
        for first in range(0, n_rows, step):
            rows = whole[first : first + step, :n_columns]
            rows[:] = read(4 * first * n_columns, 4 * rows.size).view("<f4").reshape(rows.shape)
    found = whole[:, :n_columns].view(WeightRows)
    found.whole = whole
    return found


def _read_sparse(
    bits: np.ndarray,
    read: Callable[[int, int], np.ndarray],
    entry: dict[str, Any],
    whole: np.ndarray,
) -> None:
    n_columns, at, size = entry["shape"][1], 0, entry["bytes"] - len(bits)
    step = 8 * max(_PIECE // (8 * n_columns), 1)  # so that a piece's bits start on a byte
    for first in range(0, len(whole), step):
        rows = whole[first : first + step]
        values = read(at, max(min(4 * len(rows) * n_columns, size - at), 0))
        at += 4 * spread(bits[first * n_columns // 8 :], values, rows, n_columns)
    if at != size:
        raise ValueError("a sparse array has the wrong number of values")
