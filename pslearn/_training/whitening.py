"""An approximate inverse Hessian for linear scores, from the second moments of the features.

A loss curves about alike in every score, so its Hessian in the weights is near a multiple of the
features' Gram matrix. Undoing that lets L-BFGS take correlated features, and features of unequal
spread, in tens of iterations where it would need thousands.
"""

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Rows

MOST_WHITENED = 1024  # columns; any further ones get only their own second moment
_SAMPLED_ROWS = 4096
# A pairwise row is met as often as one state is, and its errors come in runs. From 5 to 15, L-BFGS
# took the fewest iterations on handwriting and motion.
_PAIRWISE_MOMENT = 8.0


class Moments:
    """The Gram matrix of the bias and the leading columns, and the diagonal of the others."""

    def __init__(self, rows: Rows) -> None:
        width = rows.n_dense + rows.n_sparse
        n_whitened = width if width <= MOST_WHITENED else min(rows.n_dense, MOST_WHITENED)
        picked = np.unique(np.linspace(0, len(rows) - 1, _SAMPLED_ROWS).astype(np.int64))
        sample = np.zeros((len(picked), 1 + n_whitened), np.float64)
        sample[:, 0] = 1
        sample[:, 1 : 1 + rows.n_dense] = rows.dense[picked, :n_whitened]
        if n_whitened > rows.n_dense:
            taken = rows.take(picked)
            owners = np.repeat(np.arange(len(picked)), np.diff(taken.indptr))
            values = 1 if taken.values is None else taken.values
            np.add.at(sample, (owners, 1 + rows.n_dense + taken.indices), values)
        self.gram = sample.T @ sample / len(picked)
        squares = None if rows.values is None else np.square(rows.values, dtype=np.float64)
        sparse = np.bincount(rows.indices, squares, rows.n_sparse) / len(rows)
        dense = np.square(rows.dense[picked], dtype=np.float64).mean(axis=0)
        diagonal = np.concatenate([[1], dense, sparse])
        # A rare column that the sample missed must not look flat.
        own = np.arange(1 + n_whitened)
        self.gram[own, own] = np.maximum(self.gram[own, own], diagonal[own] / 2)
        self.rest = diagonal[1 + n_whitened :]


class Whitening:
    """Multiplies flat weights by the inverse of ``moments + ridge``, in every column."""

    def __init__(self, moments: Moments, ridge: float, n_pairwise: int, n_states: int) -> None:
        gram, pairwise = moments.gram, _PAIRWISE_MOMENT / n_states
        ridge = max(ridge, 1e-10 * gram.diagonal().max())
        self._inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
        self._block = slice(n_pairwise, n_pairwise + len(gram))
        # Sparse features largely repeat one another. Dividing by their whole moments would slow
        # the directions that only the penalty curves, so they get the square root.
        diagonal = [np.full(n_pairwise, pairwise + ridge), np.ones(len(gram))]
        self._factors = 1 / np.concatenate([*diagonal, np.sqrt(moments.rest + ridge)])[:, None]

    def __call__(self, vector: NDArray) -> NDArray:
        matrix = vector.reshape(len(self._factors), -1)
        out = matrix * self._factors.astype(vector.dtype, copy=False)
        out[self._block] = self._inverse @ matrix[self._block]
        return out.ravel()
