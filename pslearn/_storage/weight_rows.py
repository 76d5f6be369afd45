"""Read a model's weights straight into the padded rows that the kernels use.

They are most of a model, so the copies of the general way would treble the memory of a load.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pslearn._core.oracle import padded_width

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
    is_sparse = entry["encoding"] == "sparse"
    at = (n_rows * n_columns + 7) // 8 if is_sparse else 0  # where the values start
    step = 8 * max(_PIECE // (8 * n_columns), 1)  # so that a piece's bits start on a byte
    for first in range(0, n_rows, step):
        rows = whole[first : first + step, :n_columns]
        count = rows.size
        if is_sparse:
            bits = read(first * n_columns // 8, (count + 7) // 8)
            present = np.flatnonzero(np.unpackbits(bits, count=count).view(bool))
            count = len(present)
        if at + 4 * count > entry["bytes"]:
            raise ValueError("a sparse array has the wrong number of values")
        values = read(at, 4 * count).view("<f4")
        at += 4 * count
        if is_sparse:
            values, stored = np.zeros(rows.size, np.float32), values
            values[present] = stored
        rows[:] = values.reshape(rows.shape)
    if at != entry["bytes"]:
        raise ValueError("a sparse array has the wrong number of values")
    found = whole[:, :n_columns].view(WeightRows)
    found.whole = whole
    return found
