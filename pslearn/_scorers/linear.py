"""Scores that are linear in the features."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._core import passes
from pslearn._data import Examples, Packed
from pslearn._scorers.scorer import Scorer


@dataclass(frozen=True)
class Linear(Scorer):
    """A `Scorer` with a row for the bias, then for each dense and each sparse feature."""

    linear: ClassVar[bool] = True

    def n_rows(self, n_features: int, stride: int) -> int:
        return 1 + n_features

    def score(
        self, data: Packed, examples: Examples, rows: NDArray, n_states: int, labelled_only: bool
    ) -> NDArray:
        out = np.empty((int(data.lengths[examples].sum()), rows.shape[1]), rows.dtype)
        passes.score(data.features, data.batch, examples, rows, n_states, out, labelled_only)
        return out

    def add_gradient(
        self,
        data: Packed,
        examples: Examples,
        rows: NDArray,
        residual: NDArray,
        norms: NDArray[np.float32],
        gradient: NDArray,
        share: tuple[int, int],
    ) -> None:
        owner, n_owners = share
        passes.scatter(
            data.features, data.batch, examples, residual, norms, gradient, owner, n_owners
        )

    def restricted(self, used: NDArray[np.bool_]) -> tuple[Self, NDArray[np.bool_]]:
        return self, used
