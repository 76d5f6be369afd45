"""Scores that are linear in the features."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pslearn._core import epoch, passes
from pslearn._core.evaluator import Evaluator
from pslearn._data import Examples, Packed
from pslearn._scorers.scorer import Scorer
from pslearn.solvers import Descent, Penalty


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

    def stepper(
        self, descent: Descent, penalty: Penalty, nonnegative: NDArray[np.int64]
    ) -> "_LinearStepper":
        return _LinearStepper(descent, penalty, nonnegative)


class _LinearStepper:
    def __init__(self, descent: Descent, penalty: Penalty, nonnegative: NDArray[np.int64]) -> None:
        self._kernel = epoch.Stepper(descent, penalty.alpha, nonnegative, penalty.shrinker(descent))

    def run(
        self, evaluator: Evaluator, data: Packed, examples: Examples, negligible: float
    ) -> float:
        return self._kernel.run(evaluator, data.features, data.batch, examples, negligible)

    def finish(self) -> float:
        return self._kernel.finish()
