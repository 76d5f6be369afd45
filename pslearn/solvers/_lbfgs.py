"""Limited-memory BFGS, for smooth risks."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pslearn.solvers._curvature import Curvature
from pslearn.solvers._monitor import Monitor, best_validated
from pslearn.solvers._result import Result, warn_if_short
from pslearn.solvers._risk import (
    Risk,
    Vector,
    check_settings,
    evaluate,
    feasible_start,
    nonnegative_indices,
)

# Wolfe's conditions, with the usual constants. A step must gain this share of what its slope
# promises, and leave no more than that share of the slope.
_LEAST_GAIN = 1e-4
_MOST_SLOPE = 0.9
_MOST_TRIALS = 25  # of one line search
_ROUNDING = 4 * float(np.finfo(np.float64).eps)  # of an objective, relative to its size
# Progress is judged over the last third of the iterations. If the error falls at least as fast as
# 1 / n_iter^2, as an optimal first-order method's does, less is left than those gained.
_WINDOW_SHARE = 1 / 3
_LEAST_WINDOW = 10


@dataclass(frozen=True)
class _Point:
    weights: Vector
    objective: float
    gradient: Vector
    room: float  # how far the objective could fall if the risk were linear


class _Search:
    """The iteration. A weight that its sign constraint holds at zero sits a step out."""

    def __init__(self, risk: Risk, alpha: float, start: Vector) -> None:
        self._risk = risk
        self._alpha = alpha
        self._signed = nonnegative_indices(risk)
        self._curvature = Curvature(len(start), getattr(risk, "precondition", lambda v: v))
        self._certified = getattr(risk, "convex", True) and getattr(risk, "exact", True)
        self._lower = -math.inf
        self._promise = math.inf  # the gain that the last quasi-Newton step expected
        self._stalled = False
        self.point = self._evaluate(start)
        self._objectives = [self.point.objective]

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

    def step(self) -> None:
        """Move to a lower point, with the curvature pairs or else without them."""
        old = self.point
        new = self._line_search()
        if new is None and len(self._curvature):
            self._curvature.clear()
            new = self._line_search()
        if new is None:
            self._stalled = True
            return
        change = new.gradient - old.gradient
        # Without the weights that stayed at zero, the pairs describe the Hessian of the others.
        change[self._signed[old.weights[self._signed] + new.weights[self._signed] == 0]] = 0
        self._curvature.add(new.weights - old.weights, change)
        self.point = new
        self._objectives.append(new.objective)

    def _line_search(self) -> _Point | None:
        point = self.point
        direction = self._direction()
        slope = float(point.gradient @ direction)
        if not slope < 0:
            return None
        if len(self._curvature):
            length, self._promise = 1.0, -slope / 2
        else:
            # Go as far as would bring the objective to zero, but no further than the weights' size.
            reach = max(1.0, np.linalg.norm(point.weights)) / np.linalg.norm(direction)
            length = min(float(reach), abs(point.objective) / -slope or math.inf)
        found, overshot = None, False
        for _ in range(_MOST_TRIALS):
            weights = length * direction
            weights += point.weights
            weights[self._signed] = np.maximum(weights[self._signed], 0)
            trial = self._evaluate(weights)
            change = trial.objective - (found or point).objective
            if change < 0 and trial.objective - point.objective <= _LEAST_GAIN * length * slope:
                found = trial
                if overshot or trial.gradient @ direction >= _MOST_SLOPE * slope:
                    break
                length *= 4
            elif found or -length * slope <= _ROUNDING * abs(point.objective):
                break
            else:  # go to the minimum of the parabola through what is known
                overshot = True
                length *= np.clip(-length * slope / (2 * (change - length * slope)), 0.02, 0.5)
        return found

    def _direction(self) -> Vector:
        gradient = self.point.gradient
        at_zero = self._signed[self.point.weights[self._signed] == 0]
        held = at_zero[gradient[at_zero] >= 0]
        if held.size:
            gradient = gradient.copy()
            gradient[held] = 0
        direction = self._curvature.direction(gradient)
        direction[at_zero] = np.maximum(direction[at_zero], 0)
        direction[held] = 0
        return direction

    def _evaluate(self, w: Vector) -> _Point:
        alpha, signed = self._alpha, self._signed
        value, slope = evaluate(self._risk, w)
        value += alpha / 2 * float(w @ w)
        gradient = alpha * w
        gradient += slope
        # A convex risk makes the objective alpha-strongly convex, so it can fall by at most
        # |gradient|^2 / (2 alpha), less what the sign constraints forbid.
        forbidden = np.maximum(slope[signed], 0)
        whole, gradient[signed] = gradient[signed], gradient[signed] - forbidden
        room = float(gradient @ gradient / (2 * alpha) + forbidden @ w[signed])
        gradient[signed] = whole
        if not math.isfinite(room):
            raise ValueError(
                "the risk's gradient is not finite, or is huge: check the data's scale"
            )
        if self._certified:
            self._lower = max(self._lower, value - room)
        return _Point(w, value, gradient, room)


def lbfgs(
    risk: Risk,
    alpha: float,
    start: ArrayLike | None = None,
    *,
    tol: float = 1e-3,
    max_iter: int = 1000,
    monitor: Monitor | None = None,
    warn: bool = True,
) -> Result:
    """Minimise ``alpha / 2 * |w|^2 + risk(w)`` for a smooth risk, with limited-memory BFGS.

    Parameters
    ----------
    risk : Risk
        With a continuous gradient. If it is not convex, the result is a local solution. Its
        ``precondition``, if it has one, is the first guess at the inverse Hessian.
    alpha, start, monitor, warn
        As in :func:`bmrm`.
    tol : float
        Stop when the gap is at most ``tol * |objective|``. The gap comes from
        ``|gradient|^2 / (2 * alpha)``, which is far too wide at a small ``alpha``. So also stop
        when the last third of the iterations, and at least ten, gained no more than that.
    max_iter : int
        The most iterations. One may evaluate the risk more than once.

    Returns
    -------
    Result
        Its ``gap`` is None unless the risk is convex and exact.

    Examples
    --------
    >>> from pslearn.solvers import lbfgs
    >>> class Square:
    ...     n_weights, smooth = 2, True
    ...     def value_and_grad(self, w):
    ...         return ((w - [2, 4]) ** 2).sum() / 2, w - [2, 4]
    >>> lbfgs(Square(), alpha=1.0, tol=1e-9).weights.round(2)
    array([1., 2.])
    """
    check_settings(alpha, tol, max_iter)
    monitor = monitor or Monitor()
    with monitor.stage("lbfgs", max_iter):
        search = _Search(risk, alpha, feasible_start(risk, start))
        for n_iter in range(1, max_iter + 1):
            if n_iter > 1 or search.verdict(tol) is None:
                search.step()
            monitor.record(search.point.weights, search.point.objective, search.gap)
            if reason := search.verdict(tol) or monitor.reason:
                break
        reason = reason or "max_iter"
        point = search.point
        result = Result(
            point.weights, point.objective, search.gap, reason == "converged", n_iter, reason
        )
        result = best_validated(monitor, result)
    if warn:
        warn_if_short(result, "L-BFGS")
    return result
