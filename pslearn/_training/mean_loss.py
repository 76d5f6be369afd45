"""The one `Risk`: the mean loss of a problem's examples, wherever they are kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pslearn._data import aligned_zeros
from pslearn._losses import Formula
from pslearn._training.backend import Expired, Piece
from pslearn.solvers import Descent, Penalty, Planes, Risk, Vector

if TYPE_CHECKING:
    from pslearn._training.problem import Problem

_CURVATURE = 0.02  # of a labelled part's loss in one score, typically, near a solution


@dataclass(frozen=True, eq=False)
class MeanLoss:
    """A `Risk` with majorisers and stochastic epochs."""

    problem: "Problem"
    formula: Formula
    convex: bool
    anchor: NDArray | None = None  # of a majoriser; see `Backend.anchor`
    precondition: Callable[[Vector], Vector] = np.copy

    affine_majorizers = True

    @property
    def n_weights(self) -> int:
        return self.problem.structure.n_weights

    @property
    def n_examples(self) -> int:
        return self.problem.n_examples

    @property
    def n_steps(self) -> int:
        return self.problem.n_steps

    @property
    def work(self) -> float:
        return self.problem.work

    @property
    def exact(self) -> bool:
        return self.problem.structure.exact or self.formula.surrogate is not None

    @property
    def smooth(self) -> bool:
        return self.formula.smooth

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        return self.problem.structure.nonnegative

    @property
    def takes_float32(self) -> bool:
        return self.problem.structure.takes_float32

    def value_and_grad(self, w: NDArray) -> tuple[float, NDArray]:
        narrow = self.takes_float32 and w.dtype == np.float32
        w = np.ascontiguousarray(w, np.float32 if narrow else np.float64)
        gradient = aligned_zeros((self.n_weights,), w.dtype)
        total = self.problem.backend.add_gradient(self, w, gradient)
        # Scaled last, so that counts which cancel give exact zeros and planes stay sparse.
        gradient *= 1 / self.n_examples
        return total / self.n_examples, gradient

    def value(self, w: NDArray) -> float:
        """The same value in the precision of ``w``, and quicker."""
        return self.problem.backend.add_gradient(self, w, None) / self.n_examples

    def preconditioned(self, alpha: float) -> "MeanLoss":
        """This risk with a `precondition` that suits a penalty of this strength."""
        problem = self.problem
        if problem.moments is None:
            return self
        curvature = _CURVATURE * self.formula.pull * problem.n_labelled / problem.n_examples
        whitening = problem.structure.whitening(problem.moments, alpha / curvature)
        return replace(self, precondition=whitening)

    def majorize(self, w: Vector) -> Risk:
        """The convex risk in which the subtracted term gives way to its tangent at ``w``."""
        plus, minus = self.formula.plus, self.formula.minus
        if self.convex or minus is None:
            return self
        if minus.tau == 0 and self.problem.structure.can_freeze:
            return replace(self, convex=True, anchor=self.problem.backend.anchor(self, w))
        return _LessTangent(replace(self, formula=Formula(plus), convex=True), self, w)

    def example_planes(self, alpha: float, max_bytes: int) -> Planes | None:
        """For BMRM and CCCP. They visit the examples in any order, so those must be in memory."""
        problem = self.problem
        if (piece := problem.backend.whole()) is None:
            return None
        return problem.structure.example_planes(
            piece.data, piece.examples, self.formula, self.anchor, alpha, max_bytes,
            problem.n_threads,
        )  # fmt: skip

    def descent(self, start: NDArray | None) -> Descent:
        return self.problem.structure.descent(self.formula, self.problem.squared_norm, start)

    def epoch(
        self, descent: Descent, penalty: Penalty, rng: np.random.Generator, expired: Expired
    ) -> float:
        return self.problem.backend.epoch(self, descent, penalty, rng, expired)

    def add_piece(
        self, piece: Piece, w: NDArray, gradient: NDArray | None, frozen: NDArray | None
    ) -> float:
        """A backend's pass over one piece; see `BatchStructure.add_gradient`."""
        return self.problem.structure.add_gradient(
            piece.data, piece.examples, self.formula, w, gradient, frozen, self.problem.n_threads
        )

    def subtracted_argmax(self, piece: Piece, w: NDArray) -> NDArray[np.int32]:
        """The best states at ``w`` under the subtracted term, for every part of the data."""
        assert self.formula.minus is not None
        (data, examples), problem = piece, self.problem
        frozen = np.zeros(data.offsets[-1], np.int32)
        structure = problem.structure.with_onsets(self.formula.minus.onsets)
        frozen[data.parts(examples)] = structure.decode(
            data, w, examples, table=self.formula.minus.table, n_threads=problem.n_threads
        )
        return frozen


class _LessTangent:
    """The added term of a risk, less the tangent of its subtracted term at one point."""

    def __init__(self, kept: MeanLoss, whole: MeanLoss, w: Vector) -> None:
        self._kept = kept
        value, self._slope = kept.value_and_grad(w)
        loss, gradient = whole.value_and_grad(w)
        self._slope -= gradient
        self._intercept = value - loss - float(self._slope @ w)
        self.n_weights, self.nonnegative = kept.n_weights, kept.nonnegative
        self.exact, self.smooth = kept.exact, kept.smooth

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        value, gradient = self._kept.value_and_grad(w)
        gradient -= self._slope
        return value - self._intercept - float(self._slope @ w), gradient
