"""Which features a hidden layer sees, and on what scale."""

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Rows

# Sparse features that feed the layer: the commonest. A rare one has too few examples to set a
# whole row of weights, and keeps its linear weights alone.
MOST_SLOTS = 8192
# A sparse feature that this share of the parts has is standardised like a dense one. The layer then
# learns better, and a matrix product takes it no more slowly.
COMMON_SHARE, _MOST_COMMON = 1 / 32, 1024
NORM = 4.0  # of a part's standardised inputs: about that of a word's 0/1 features
_SAMPLED_VALUES = 1 << 21
# A column that is mostly zero has a tiny spread. Its other values are let out to this many spreads.
_FURTHEST = 4.0


def moments(rows: Rows) -> NDArray[np.float64]:
    """For each dense and then each sparse feature: the count of values, of non-zeros, their sum
    and squares. Those of dense features are estimated from a sample."""
    step = 1 + rows.dense.size // _SAMPLED_VALUES
    sample = rows.dense[::step].astype(np.float64)
    dense = [np.full(rows.n_dense, len(sample)), np.count_nonzero(sample, axis=0)]
    dense += [sample.sum(axis=0), np.square(sample).sum(axis=0)]
    counts = np.bincount(rows.indices, minlength=rows.n_sparse)
    sparse = [np.full(rows.n_sparse, len(rows)), counts, counts, counts]
    if rows.values is not None:
        sparse[2:] = (np.bincount(rows.indices, rows.values**k, rows.n_sparse) for k in (1, 2))
    return np.hstack([step * np.array(dense), np.array(sparse)])


def standardised(totals: NDArray[np.float64], slots: NDArray[np.int32]) -> NDArray[np.intp]:
    """The features to standardise, in the order of the inputs: the dense and the common ones."""
    n_dense = totals.shape[1] - len(slots)
    is_common = totals[1, n_dense:] >= COMMON_SHARE * totals[0, n_dense:]
    common = np.flatnonzero(is_common & (slots >= 0) & (slots < _MOST_COMMON))
    return np.concatenate([np.arange(n_dense), n_dense + common[np.argsort(slots[common])]])


def standardiser(totals: NDArray[np.float64]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The centre and scale that give the columns one spread, from their summed `moments`."""
    count, n_nonzero, total, squares = totals
    mean = total / np.maximum(count, 1)
    spread = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    typical = np.sqrt(squares / np.maximum(n_nonzero, 1))
    spread = np.where(2 * n_nonzero < count, np.maximum(spread, typical / _FURTHEST), spread)
    # Features come in on a scale of about 1, which stands in for the spread of a constant.
    spread = np.where(spread > 1e-6 * typical, spread, np.maximum(typical, 1))
    scale = NORM / np.sqrt(max(len(mean), 1)) / spread
    return mean.astype(np.float32), np.minimum(scale, 1e15).astype(np.float32)


def grown_slots(slots: NDArray[np.int32], counts: NDArray) -> NDArray[np.int32]:
    """A slot or -1 for each counted feature. Those that have one keep it, and the commonest of
    the others get what room is left."""
    grown = np.full(len(counts), -1, np.int32)
    grown[: len(slots)] = slots
    n_taken = np.count_nonzero(grown >= 0)
    waiting = np.flatnonzero((grown < 0) & (counts > 0))
    chosen = waiting[np.argsort(-counts[waiting], kind="stable")[: max(MOST_SLOTS - n_taken, 0)]]
    grown[chosen] = n_taken + np.arange(len(chosen))
    return grown
