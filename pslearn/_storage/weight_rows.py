"""Read a model's weights straight into the padded rows that the kernels use.

They are most of a model, so the copies of the general way would treble the memory of a load.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pslearn._core.oracle import padded_width
from pslearn._core.sparse_rows import spread

_PIECE = 1 << 14  # values that are expanded together, in the cache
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


def read_weight_rows(
    read: Callable[[int, int], np.ndarray], entry: dict[str, Any], kept: np.ndarray | None = None
) -> WeightRows:
    """``read(offset, count)`` gives some of the bytes that ``entry`` describes.

    With ``kept``, a boolean for each row, only those rows take any memory.
    """
    n_rows, n_columns = entry["shape"]
    if kept is not None and (kept.dtype, kept.shape) != (bool, (n_rows,)):
        raise ValueError("the rows that are used do not fit the weights")
    width, done = padded_width(n_columns), 0
    size = 4 * width * (n_rows if kept is None else int(np.count_nonzero(kept)))
    block = np.zeros(size + _CACHE_LINE, np.uint8)
    whole = block[-block.ctypes.data % _CACHE_LINE :][:size].view(np.float32).reshape(-1, width)
    for first, rows in _pieces(read, entry):
        if kept is not None:
            rows = rows.compress(kept[first : first + len(rows)], axis=0)
        whole[done : done + len(rows), : rows.shape[1]] = rows
        done += len(rows)
    found = whole[:, :n_columns].view(WeightRows)
    found.whole = whole
    return found


def _pieces(
    read: Callable[[int, int], np.ndarray], entry: dict[str, Any]
) -> Iterator[tuple[int, np.ndarray]]:
    """Some rows at a time, perhaps padded, with the number of the first."""
    (n_rows, n_columns), size = entry["shape"], entry["bytes"]
    is_sparse = entry["encoding"] == "sparse"
    at = (n_rows * n_columns + 7) // 8 if is_sparse else 0  # where the values start
    step = 8 * max(_PIECE // (8 * n_columns), 1)  # so that a piece's bits start on a byte
    for first in range(0, n_rows, step):
        count = min(step, n_rows - first) * n_columns
        values = read(at, min(4 * count, size - at))
        if is_sparse:
            rows = np.zeros((count // n_columns, padded_width(n_columns)), np.float32)
            count = spread(read(first * n_columns // 8, (count + 7) // 8), values, rows, n_columns)
        else:
            rows = values.view("<f4").reshape(-1, n_columns)
        if (at := at + 4 * count) > size:
            break
        yield first, rows
    if at != size:
        raise ValueError("a sparse array has the wrong number of values")
