"""A user's structure, with every answer checked before training relies on it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import nonnegative_indices, read_only
from pslearn.structures._base import BaseStructure
from pslearn.structures._protocol import Structure, check_members, has_marginals


class PythonOracle(BaseStructure):
    """The protocol's methods. They return new float64 arrays, whatever the structure reuses."""

    ragged = True

    def __init__(self, given: Structure, n_states: int = 0) -> None:
        check_members(given)
        self.given, self.n_states = given, n_states
        self.n_weights, self.exact = int(given.n_weights), bool(given.exact)
        self.has_marginals = has_marginals(given)
        self._nonnegative = nonnegative_indices(given)

    @property
    def has_pairwise(self) -> bool:
        return True

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        return self._nonnegative

    def _fault(self, method: str, what: str) -> ValueError:
        return ValueError(
            f"{type(self.given).__name__}.{method} returned {what}. Look for NaN or infinity in "
            "X, and test the structure with pslearn.testing.check_structure."
        )

    def _array(self, method: str, result: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
        array = np.array(result, np.float64)
        if array.shape != shape:
            raise self._fault(method, f"an array of shape {array.shape}, not {shape}")
        if not np.isfinite(array).all():
            raise self._fault(method, "NaN or infinity")
        return array

    def scores(self, x: Any, w: NDArray) -> NDArray[np.float64]:
        unary = np.array(self.given.scores(x, read_only(w)), np.float64)
        if unary.ndim != 2:
            raise self._fault("scores", f"shape {unary.shape}, not (n_parts, n_states)")
        if not np.isfinite(unary.max(axis=1, initial=-np.inf)).all():
            raise self._fault("scores", "NaN, +inf, or a part with no state above -inf")
        return unary

    def argmax(self, x: Any, unary: NDArray, w: NDArray) -> NDArray[np.intp]:
        allowed = unary > -np.inf
        if np.count_nonzero(allowed) == len(unary):
            return allowed.nonzero()[1]
        labels = np.array(self.given.argmax(x, read_only(unary), read_only(w)))
        if labels.shape != (len(unary),) or labels.dtype.kind not in "iu":
            raise self._fault(
                "argmax", f"shape {labels.shape} of {labels.dtype}, not {len(unary)} integers"
            )
        in_range = 0 <= labels.min() <= labels.max() < unary.shape[1]
        if not (in_range and allowed[np.arange(len(unary)), labels].all()):
            raise self._fault("argmax", "a state that does not exist or scores -inf")
        return labels.astype(np.intp)

    def unary_gradient(self, x: Any, residual: NDArray) -> NDArray[np.float64]:
        result = self.given.unary_gradient(x, read_only(residual))
        return self._array("unary_gradient", result, (self.n_weights,))

    def pairwise_gradient(self, x: Any, labels: NDArray) -> NDArray[np.float64]:
        result = self.given.pairwise_gradient(x, read_only(labels))
        return self._array("pairwise_gradient", result, (self.n_weights,))

    def marginals(self, x: Any, unary: NDArray, w: NDArray) -> tuple[float, NDArray, NDArray]:
        result = self.given.marginals(x, read_only(unary), read_only(w))  # type: ignore[attr-defined]
        if not isinstance(result, tuple) or len(result) != 3:
            raise self._fault("marginals", "something other than (log_z, marginals, gradient)")
        return (
            float(self._array("marginals", result[0], ())),
            self._array("marginals", result[1], unary.shape),
            self._array("marginals", result[2], (self.n_weights,)),
        )

    def cost(self, x: Any, part: int, label: Any, exists: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The cost of the states that exist. The row may stop after the last of them."""
        row = np.array(self.given.cost(x, part, label), np.float64)  # type: ignore[attr-defined]
        if row.ndim != 1 or len(row) > len(exists) or exists[len(row) :].any():
            raise self._fault("cost", f"shape {row.shape} for a part of {exists.sum()} states")
        costs = row[exists[: len(row)]]
        return self._array("cost", costs, costs.shape)
