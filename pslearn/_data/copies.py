"""Tell copies of an example by their features."""

import numpy as np
from numpy.typing import NDArray

from pslearn._data.packed import Packed

_ODD = np.uint64(0x9E3779B97F4A7C15)
_CHUNK = 1 << 10  # rows


def part_hashes(data: Packed) -> NDArray[np.uint64]:
    """A number for each part, which parts with the same features share."""
    rows = data.rows
    hashes = np.zeros(len(rows), np.uint64)
    factors = _mixed(np.arange(1, rows.n_dense + rows.n_sparse + 1, dtype=np.uint64)) | np.uint64(1)
    for first in range(0, len(rows) if len(rows.indices) else 0, _CHUNK):
        edges = rows.indptr[first : first + _CHUNK + 1]
        entries = factors[rows.n_dense :].take(rows.indices[edges[0] : edges[-1]])
        if rows.values is not None:
            entries *= rows.values[edges[0] : edges[-1]].view(np.uint32)
        filled = np.flatnonzero(np.diff(edges))
        hashes[first + filled] = np.add.reduceat(entries, edges[filled] - edges[0])
    for first in range(0, len(rows) if rows.n_dense else 0, _CHUNK):
        bits = rows.dense[first : first + _CHUNK].view(np.uint32).astype(np.uint64)
        # A float's last bits are often zero, so its first ones are folded down.
        hashes[first : first + _CHUNK] += (bits ^ (bits >> np.uint64(20))) @ factors[: rows.n_dense]
    return _mixed(hashes + _ODD)


def example_hashes(data: Packed) -> NDArray[np.uint64]:
    """A number for each example, which its copies share."""
    totals = np.append(np.uint64(0), np.cumsum(part_hashes(data)))
    return _mixed(np.diff(totals[data.offsets]))


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = values * _ODD
    return (values ^ (values >> np.uint64(32))) * _ODD
