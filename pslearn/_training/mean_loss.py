"""The one `Risk`: the mean loss of a problem's examples, wherever they are kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pslearn._data import aligned_zeros
from pslearn._losses import Formula
from pslearn._predictors import CompiledPredictor
from pslearn._training.backend import Backend, Expired
from pslearn._training.batch_loss import BatchLoss
from pslearn._training.example_planes import example_planes
from pslearn._training.summary import Summary
from pslearn._training.whitening import Moments, Whitening
from pslearn.solvers import FEW_STEPS, ElasticNet, Planes, Risk, SGDState, Vector

_CURVATURE = 0.02  # of a labelled part's loss in one score, typically, near a solution


@dataclass(frozen=True, eq=False)
class MeanLoss:
    """A `TrainingRisk` with majorisers. `Problem.risk` makes it, and describes its fields."""

    loss: BatchLoss
    backend: Backend
    summary: Summary
    work: float
    n_steps: int
    squared_norm: float
    has_few_features: bool
    moments: Callable[[], Moments]
    precondition: Callable[[Vector], Vector] = np.copy

    affine_majorizers = True

    @property
    def formula(self) -> Formula:
        return self.loss.formula

    @property
    def n_weights(self) -> int:
        return self.loss.predictor.n_weights

    @property
    def n_examples(self) -> int:
        return self.backend.n_examples

    @property
    def convex(self) -> bool:
        is_linear = self.loss.anchor is not None or self.formula.is_convex(self.summary.is_exact)
        return is_linear and self.loss.predictor.scorer.convex

    @property
    def exact(self) -> bool:
        return self.loss.predictor.structure.exact or self.formula.surrogate is not None

    @property
    def smooth(self) -> bool:
        return self.formula.smooth

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        return self.loss.nonnegative

    @property
    def takes_float32(self) -> bool:
        return self.loss.predictor.structure.takes_float32

    @property
    def suits_quasi_newton(self) -> bool:
        is_short = self.loss.predictor.scorer.convex and self.n_steps < FEW_STEPS
        return self.has_few_features or is_short

    @property
    def planned_epochs(self) -> int | None:
        """How long SGD should run, where the objective is no guide to that."""
        rule, summary = self.loss.step_rule, self.summary
        if not self.loss.predictor.structure.has_part_codes:
            return rule.epochs(self.n_examples, self.n_examples)
        if self.loss.steps_by_parts:
            return rule.epochs(summary.n_labelled, summary.n_labelled)
        return rule.epochs(summary.n_parts, self.n_steps)

    def value_and_grad(self, w: NDArray) -> tuple[float, NDArray]:
        narrow = self.takes_float32 and w.dtype == np.float32
        w = np.ascontiguousarray(w, np.float32 if narrow else np.float64)
        gradient = aligned_zeros((self.n_weights,), w.dtype)
        total = self.backend.add_gradient(self.loss, w, gradient)
        # Scaled last, so that counts which cancel give exact zeros and planes stay sparse.
        gradient *= 1 / self.n_examples
        return total / self.n_examples, gradient

    def value(self, w: NDArray) -> float:
        """The same value in the precision of ``w``, and quicker."""
        return self.backend.add_gradient(self.loss, w, None) / self.n_examples

    def preconditioned(self, alpha: float) -> "MeanLoss":
        """This risk with a `precondition` that suits a penalty of this strength."""
        predictor = self.loss.predictor
        if not (isinstance(predictor, CompiledPredictor) and predictor.scorer.linear):
            return self
        structure, scale = predictor.structure, _CURVATURE * self.formula.gradient_scale
        ridge = alpha / (scale * self.summary.n_labelled / self.n_examples)
        whitening = Whitening(self.moments(), ridge, structure.n_pairwise_rows, structure.n_states)
        return replace(self, precondition=whitening)

    def majorize(self, w: Vector) -> Risk:
        """The convex risk in which the subtracted term gives way to its tangent at ``w``."""
        loss, minus = self.loss, self.formula.minus
        if self.convex or minus is None:
            return self
        if minus.tau == 0 and loss.predictor.structure.has_part_codes:
            return replace(self, loss=replace(loss, anchor=self.backend.anchor(loss, w)))
        added = replace(loss, formula=replace(self.formula, minus=None))
        return _LessTangent(replace(self, loss=added), self, w)

    def example_planes(self, alpha: float, max_bytes: int) -> Planes | None:
        """For BMRM and CCCP. They visit the examples in any order, so those must be in memory."""
        loss, whole = self.loss, self.backend.whole()
        if whole is None or not isinstance(loss.predictor, CompiledPredictor):
            return None
        formula = loss.formula_for(whole.data)
        return example_planes(
            loss.predictor, *whole, formula, loss.anchor, alpha, max_bytes, loss.n_threads
        )

    def sgd_state(self, start: NDArray | None) -> SGDState:
        predictor, formula = self.loss.predictor, self.formula
        weights = predictor.initial_weights()
        if start is not None:
            weights.ravel()[:] = start
        scales = formula.margin, formula.gradient_scale, self.squared_norm
        return self.loss.step_rule.new_state(weights, *scales)

    def epoch(
        self, state: SGDState, penalty: ElasticNet, rng: np.random.Generator, expired: Expired
    ) -> float:
        return self.backend.epoch(self.loss, state, penalty, rng, expired)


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
