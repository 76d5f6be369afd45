"""Which features a hidden layer sees, and on what scale."""

import numpy as np
from numpy.typing import NDArray

# Sparse features that feed the layer: the commonest. A rare one has too few examples to set a
# whole row of weights, and keeps its linear weights alone.
MOST_SLOTS = 8192
NORM = 4.0  # of a part's dense inputs: about that of a word's 0/1 features
_SAMPLED_VALUES = 1 << 21
# A column that is mostly zero has a tiny spread. Its other values are let out to this many spreads.
_FURTHEST = 4.0


def moments(dense: NDArray[np.float32]) -> NDArray[np.float64]:
    """For each column of a sample: the count of values, of non-zeros, their sum and squares."""
    step = 1 + dense.size // _SAMPLED_VALUES
    sample = dense[::step].astype(np.float64)
    totals = [np.full(dense.shape[1], len(sample)), np.count_nonzero(sample, axis=0)]
    return step * np.array([*totals, sample.sum(axis=0), np.square(sample).sum(axis=0)])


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


def grown_slots(slots: NDArray[np.int32], counts: NDArray[np.int64]) -> NDArray[np.int32]:
    """A slot or -1 for each counted feature. Those that have one keep it, and the commonest of
    the others get what room is left."""
    grown = np.full(len(counts), -1, np.int32)
    grown[: len(slots)] = slots
    n_taken = np.count_nonzero(grown >= 0)
    waiting = np.flatnonzero((grown < 0) & (counts > 0))
    chosen = waiting[np.argsort(-counts[waiting], kind="stable")[: max(MOST_SLOTS - n_taken, 0)]]
    grown[chosen] = n_taken + np.arange(len(chosen))
    return grown
