"""The inverse Hessian of L-BFGS, in the compact form of Byrd, Nocedal and Schnabel (1994)."""

from collections.abc import Callable

import numpy as np

from pslearn._core import orthant
from pslearn.solvers._risk import Vector

_PAIR_BYTES = 256 * 2**20  # a large model keeps fewer pairs, in single precision
_MOST_PAIRS = 40  # on correlated features, passes fall until about here
_FEWEST_PAIRS = 3
_CACHED_BYTES = 2**23  # pairs beyond this cost memory traffic, which soon outweighs their gain
_USUAL_PAIRS = 10


def pair_layout(n_weights: int) -> tuple[int, type[np.floating]]:
    """How many pairs a model of this size keeps, and in which precision."""
    if (n_cached := _CACHED_BYTES // (16 * n_weights)) >= _USUAL_PAIRS:
        return min(n_cached, _MOST_PAIRS), np.float64
    return int(np.clip(_PAIR_BYTES // (8 * n_weights), _FEWEST_PAIRS, _USUAL_PAIRS)), np.float32


class Curvature:
    """The last few steps ``s``, each with the change ``y`` that it made to the gradient.

    With ``P`` the preconditioner, a pair is stored as ``s`` and ``P y``. The two-loop recursion
    then runs on small tables of inner products, between two matrix-vector products.
    """

    def __init__(self, n_weights: int, precondition: Callable[[Vector], Vector]) -> None:
        size, dtype = pair_layout(n_weights)
        self._precondition = precondition
        self._pairs = np.empty((size, 2, n_weights), dtype)
        self._inverse = np.zeros((size, size))  # of the table s_i . y_j, for i no later than j
        self._sy = np.zeros(size)
        self._ypy = np.zeros((size, size))
        self._n_added = 0

    def __len__(self) -> int:
        return min(self._n_added, len(self._pairs))

    def clear(self) -> None:
        self._n_added = 0

    def add(self, step: Vector, change: Vector) -> None:
        """Replace the oldest pair, unless the objective curves downwards along this step."""
        sy = float(step @ change)
        if not sy > 0:
            return
        new = self._n_added % len(self._pairs)
        self._n_added += 1
        self._pairs[new, 0] = step
        self._pairs[new, 1] = self._precondition(change)
        with_steps, with_changes = self._products(change)
        n = len(self)
        self._sy[new] = sy
        self._ypy[new, :n] = self._ypy[:n, new] = with_changes
        # A triangular matrix loses its first row and column, and gains last ones. So does its
        # inverse, of which nothing else changes.
        inverse = self._inverse[:n, :n]
        inverse[new] = inverse[:, new] = 0
        inverse[:, new] = inverse @ with_steps / -sy
        inverse[new, new] = 1 / sy

    def direction(self, gradient: Vector) -> Vector:
        """Minus the inverse Hessian times the gradient, as a new vector."""
        n = len(self)
        if n == 0:
            return np.negative(self._precondition(gradient), dtype=gradient.dtype)
        last = (self._n_added - 1) % len(self._pairs)
        scale = self._sy[last] / self._ypy[last, last]
        with_steps, with_changes = self._products(gradient)
        inverse = self._inverse[:n, :n]
        first = inverse @ with_steps
        second = (
            self._sy[:n] * first + scale * (self._ypy[:n, :n] @ first - with_changes)
        ) @ inverse
        factors = np.column_stack([-second, scale * first]).astype(self._pairs.dtype)
        direction = (factors.ravel() @ self._table).astype(gradient.dtype, copy=False)
        guess = np.ascontiguousarray(self._precondition(gradient), gradient.dtype)
        orthant.advance(direction, guess, -scale, False, direction)
        return direction

    @property
    def _table(self) -> np.ndarray:
        return self._pairs[: len(self)].reshape(2 * len(self), -1)

    def _products(self, vector: Vector) -> tuple[Vector, Vector]:
        products = (self._table @ vector.astype(self._pairs.dtype, copy=False)).astype(np.float64)
        return products[::2], products[1::2]
