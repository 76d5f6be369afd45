"""Scores that another model gave, with a learned gain and bias."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed
from pslearn._scorers.scorer import Scorer

BIAS, GAIN = 0, 1


@dataclass(frozen=True, eq=False)
class Reweighted(Scorer):
    """A part's dense features are its classes' scores, and become ``bias + (1 + gain) * score``.

    The rows are the bias, and the gain in the first column. At zero weights the scores are kept,
    and the penalty draws towards that. A decision that is no class has its bias alone.
    """

    strength: ClassVar[float | None] = 1.0  # bias and gain may each move by about 1

    def n_rows(self, n_features: int, stride: int) -> int:
        return 2

    def rescale(self, scaled: NDArray, rows: NDArray, factor: float) -> None:
        scaled[GAIN, 0] = factor * (1 + rows[GAIN, 0]) - 1

    def given_scores(self, data: Packed, parts: NDArray[np.int64]) -> NDArray:
        return data.rows.dense[parts]

    def score(
        self, data: Packed, examples: Examples, rows: NDArray, n_states: int, labelled_only: bool
    ) -> NDArray:
        given = self.given_scores(data, data.parts(examples))
        out = np.tile(rows[BIAS], (len(given), 1))
        # As an array the gain keeps its precision. NumPy 1 would round a scalar to that of `given`.
        out[:, : given.shape[1]] += (1 + rows[GAIN, :1]) * given
        out[:, n_states:] = -np.inf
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
        if share[0] == 0:
            active = np.flatnonzero(norms > 0)
            given = self.given_scores(data, data.parts(examples)[active])
            residual = residual[active]
            gradient[BIAS] += residual.sum(axis=0, dtype=np.float64)
            gradient[GAIN, 0] += (residual[:, : given.shape[1]] * given).sum(dtype=np.float64)
