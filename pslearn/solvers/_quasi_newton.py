"""The iteration of L-BFGS: a direction, a line search, and when to stop."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pslearn._core import orthant
from pslearn._data import aligned_zeros
from pslearn.solvers._curvature import Curvature
from pslearn.solvers._penalty import ElasticNet
from pslearn.solvers._risk import Risk, Vector, evaluate, nonnegative_indices

# Wolfe's conditions, with the usual constants. A step must gain this share of what its slope
# promises, and take at least that share off the slope.
_LEAST_GAIN = 1e-4
_LEAST_BEND = 0.1
_MOST_TRIALS = 25  # of one line search
# Progress is judged over the last third of the iterations. If the error falls at least as fast as
# 1 / n_iter^2, as an optimal first-order method's does, less is left than those gained.
_WINDOW_SHARE = 1 / 3
_LEAST_WINDOW = 10
_SINGLE_WEIGHTS = 1 << 20  # from here on, vectors come from memory and not from the cache
_SINGLE_SLACK = 1e-5  # of the objective, added to a gap from single precision: 100 roundings


@dataclass(frozen=True)
class Point:
    weights: NDArray
    objective: float
    gradient: NDArray  # without the L1 term
    room: float  # how far the objective could fall if the risk were linear


class QuasiNewtonSearch:
    """A weight that a sign constraint or the L1 term holds at zero sits a step out.

    A large model's time goes on moving its vectors through memory. So where the risk allows, the
    search runs in single precision until `widen` is called.
    """

    point: Point
    _spare: list[NDArray]  # vectors to use again, since new memory is slow to touch

    def __init__(self, risk: Risk, penalty: ElasticNet, start: Vector) -> None:
        self._risk = risk
        self._penalty = penalty
        self._signed = nonnegative_indices(risk)
        self._curvature = Curvature(len(start), getattr(risk, "precondition", lambda v: v))
        self._certified = (
            getattr(risk, "convex", True) and getattr(risk, "exact", True) and penalty.alpha > 0
        )
        self._promise = math.inf  # the gain that the last quasi-Newton step expected
        self._objectives: list[float] = []
        narrow = len(start) >= _SINGLE_WEIGHTS and getattr(risk, "takes_float32", False)
        self._begin(start.astype(np.float32) if narrow else start)
        self._objectives.append(self.point.objective)

    @property
    def gap(self) -> float | None:
        return max(self.point.objective - self._lower, 0.0) if self._certified else None

    def verdict(self, tol: float) -> str | None:
        """Why no further step is called for, or None."""
        objective = self.point.objective
        allowed = tol * abs(objective)
        if min(objective - self._lower, self.point.room) <= allowed:
            return "converged"
        if self._stalled:
            return "converged" if self._promise <= allowed else "stalled"
        window = max(_LEAST_WINDOW, int(_WINDOW_SHARE * len(self._objectives)))
        if len(self._objectives) <= window:
            return None
        gain = self._objectives[-1 - window] - objective
        return "converged" if max(gain, self._promise) <= allowed else None

    def widen(self) -> None:
        """Go on in double precision, with the objective and the gap found anew."""
        if self.point.weights.dtype != np.float64:
            self._begin(self.point.weights.astype(np.float64))

    def step(self) -> None:
        """Move to a lower point, with the curvature pairs or else without them."""
        old, signed = self.point, self._signed
        new = self._line_search()
        if new is None and len(self._curvature):
            self._curvature.clear()
            new = self._line_search()
        if new is None:
            self._stalled = True
            return
        # Without the weights that stayed at zero, the pairs describe the Hessian of the others.
        held = signed[old.weights[signed] + new.weights[signed] == 0]
        step, change = old.weights, old.gradient
        orthant.subtract_from(new.weights, new.gradient, step, change, self._penalty.l1 > 0)
        change[held] = 0
        self._curvature.add(step, change)
        self.point, self._spare = new, [step, change]
        self._objectives.append(new.objective)

    def _begin(self, weights: NDArray) -> None:
        self._spare = []
        self._lower, self._stalled = -math.inf, False
        self.point = self._evaluate(weights)

    def _line_search(self) -> Point | None:
        point, signed = self.point, self._signed
        direction, slope = self._direction()
        if not slope < 0:
            return None
        if len(self._curvature):
            length, self._promise = 1.0, -slope / 2
        else:
            # Go as far as would bring the objective to zero, but no further than the weights' size.
            radius = max(1.0, float(np.linalg.norm(point.weights)))
            length = radius / float(np.linalg.norm(direction))
            length = min(length, abs(point.objective) / -slope or math.inf)
        smooth_slope = point.gradient @ direction if self._penalty.l1 else slope
        rounding = 4 * float(np.finfo(direction.dtype).eps) * abs(point.objective)
        found, overshot = None, False
        for _ in range(_MOST_TRIALS):
            weights = self._vector_like(direction)
            orthant.advance(point.weights, direction, length, self._penalty.l1 > 0, weights)
            weights[signed] = np.maximum(weights[signed], 0)
            trial = self._evaluate(weights)
            change, promised = trial.objective - point.objective, length * slope
            if trial.objective < (found or point).objective and change <= _LEAST_GAIN * promised:
                found = trial
                if overshot or trial.gradient @ direction - smooth_slope >= -_LEAST_BEND * slope:
                    break
                length *= 4
            elif found or -promised <= rounding:
                break
            else:  # go to the minimum of the parabola through what is known
                overshot, self._spare = True, [trial.weights, trial.gradient]
                length *= min(max(promised / (2 * (promised - change)), 0.02), 0.5)
        return found

    def _direction(self) -> tuple[NDArray, float]:
        """Where to go, and the objective's slope that way."""
        w, steepest, l1 = self.point.weights, self.point.gradient, self._penalty.l1
        at_zero = self._signed[w[self._signed] == 0]
        if l1 or at_zero.size:
            steepest = self._vector_like(w)
            orthant.steepest(w, self.point.gradient, l1, steepest)
            steepest[at_zero] = np.minimum(steepest[at_zero], 0)
        direction = self._curvature.direction(steepest)
        if l1:
            orthant.align(w, steepest, direction)
        direction[at_zero] = np.where(steepest[at_zero] < 0, np.maximum(direction[at_zero], 0), 0)
        slope = float(steepest @ direction)
        if steepest is not self.point.gradient:
            self._spare.append(steepest)
        return direction, slope

    def _evaluate(self, w: NDArray) -> Point:
        l2, l1, signed = self._penalty.alpha, self._penalty.l1, self._signed
        value, slope = evaluate(self._risk, w)
        # The part of a slope that only a negative weight could gain from.
        forbidden = np.maximum(slope[signed] - l1, 0)
        if forbidden.any():
            slope = slope.copy()
            slope[signed] = np.minimum(slope[signed], l1)
        gradient = self._vector_like(w)
        penalty, squares, rest = orthant.assess(w, slope, l2, l1, gradient)
        gradient[signed] += forbidden
        rest += float(forbidden @ w[signed])
        if not math.isfinite(squares + rest):
            raise ValueError(
                "the risk's gradient is not finite, or is huge: check the data's scale"
            )
        # A convex risk lies above its tangent, under which the objective's minimum is known.
        room = rest
        if squares:
            room += squares / (2 * l2) if l2 else math.inf
        if w.dtype != np.float64:
            room += _SINGLE_SLACK * abs(value + penalty)
        if self._certified:
            self._lower = max(self._lower, value + penalty - room)
        return Point(w, value + penalty, gradient, room)

    def _vector_like(self, w: NDArray) -> NDArray:
        return self._spare.pop() if self._spare else aligned_zeros(w.shape, w.dtype)
