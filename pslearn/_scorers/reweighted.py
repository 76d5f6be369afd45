"""Scores that another model gave, with a learned gain and bias."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pslearn._core import passes
from pslearn._data import Examples, Packed
from pslearn._scorers.scorer import Scorer
from pslearn.solvers import Descent, Penalty

BIAS, GAIN = 0, 1
_BATCH_PARTS = 256  # so that the cost of a step in Python is small beside the oracle's
_FEWEST_BATCHES = 8
_RATE = 0.5


@dataclass(frozen=True, eq=False)
class Reweighted(Scorer):
    """A part's dense features are its classes' scores, and become ``bias + (1 + gain) * score``.

    The rows are the bias, and the gain in the first column. At zero weights the scores are kept,
    and the penalty draws towards that. A decision that is no class has its bias alone.
    """

    strength: ClassVar[float | None] = 1.0  # bias and gain may each move by about 1

    def n_rows(self, n_features: int, stride: int) -> int:
        return 2

    def adapt(self, descent: Descent, n_pairwise: int, margin: float) -> Descent:
        descent.rate, descent.may_fork = _RATE * margin, False
        return descent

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

    def stepper(
        self, descent: Descent, penalty: Penalty, nonnegative: NDArray[np.int64]
    ) -> "_BatchStepper":
        return _BatchStepper(self, descent, penalty, nonnegative)


@dataclass(frozen=True, eq=False)
class _BatchStepper:
    """The steps of a `Descent` on batches of examples. The weights are few, so NumPy will do."""

    scorer: Reweighted
    descent: Descent
    penalty: Penalty
    nonnegative: NDArray[np.int64]

    def run(self, evaluator: Any, data: Packed, examples: Examples, negligible: float) -> float:
        weights, n_pairwise, total = self.descent.weights, evaluator.n_pairwise_rows, 0.0
        pairwise, rows = weights[:n_pairwise], weights[n_pairwise:]
        size = min(_BATCH_PARTS, int(data.lengths[examples].sum()) // _FEWEST_BATCHES)
        for batch in data.chunks(examples, size):
            unary = self.scorer.score(data, batch, rows, evaluator.n_states, False)
            residual, norms = np.empty_like(unary), np.empty(len(unary), np.float32)
            gradient = np.zeros(weights.shape)
            total += passes.evaluate(
                evaluator,
                data.batch,
                batch,
                unary,
                pairwise,
                residual,
                norms,
                gradient[:n_pairwise],
            ).sum()
            self.scorer.add_gradient(
                data, batch, rows, residual, norms, gradient[n_pairwise:], (0, 1)
            )
            self._step(gradient, len(batch))
        return total

    def _step(self, gradient: NDArray[np.float64], n_examples: int) -> None:
        descent, alpha = self.descent, self.penalty.alpha
        descent.rows[:, 0] += np.square(gradient).sum(axis=1)
        slowness = np.sqrt(descent.rows[:, :1]) / descent.rate + alpha * descent.n_steps / 2
        moved = (slowness * descent.weights - gradient) / (slowness + alpha * n_examples)
        moved.flat[self.nonnegative] = np.maximum(moved.flat[self.nonnegative], 0)
        if descent.lag is not None:
            descent.lag += descent.clock * (moved - descent.weights)
            descent.n_averaged += 1
            descent.clock += descent.n_averaged
        descent.weights[:] = moved
        descent.n_steps += n_examples

    def finish(self) -> float:
        return self.penalty.value(self.descent.weights.ravel())
