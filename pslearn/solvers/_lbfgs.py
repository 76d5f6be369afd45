"""SciPy's L-BFGS-B, for smooth risks."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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

_PAIR_BYTES = 400 * 2**20  # for the curvature pairs, of which a large model keeps fewer


class _Objective:
    """The function that SciPy calls. It remembers the best point and how close that is."""

    def __init__(self, risk: Risk, alpha: float, start: Vector) -> None:
        self.signed = nonnegative_indices(risk)
        self.weights = start
        self.value = self.room = math.inf
        self._risk = risk
        self._alpha = alpha
        self._certified = getattr(risk, "convex", True) and getattr(risk, "exact", True)

    @property
    def gap(self) -> float | None:
        return self.room if self._certified else None

    def __call__(self, w: Vector) -> tuple[float, Vector]:
        alpha = self._alpha
        value, slope = evaluate(self._risk, w)
        value += alpha / 2 * float(w @ w)
        gradient = alpha * w
        gradient += slope
        # A convex risk makes the objective alpha-strongly convex, so it can fall by at most
        # |gradient|^2 / (2 alpha), less what the sign constraints forbid.
        forbidden = np.maximum(slope[self.signed], 0)
        allowed = np.minimum(slope[self.signed], 0) + alpha * w[self.signed]
        signed, gradient[self.signed] = gradient[self.signed], allowed
        room = float(gradient @ gradient / (2 * alpha) + forbidden @ w[self.signed])
        gradient[self.signed] = signed
        if not math.isfinite(room):
            raise ValueError(
                "the risk's gradient is not finite, or is huge: check the data's scale"
            )
        if value <= self.value:
            np.copyto(self.weights, w)
            self.value, self.room = value, room
        return value, gradient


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
    """Minimise ``alpha / 2 * |w|^2 + risk(w)`` for a smooth risk, with SciPy's L-BFGS-B.

    Parameters
    ----------
    risk : Risk
        With a continuous gradient. If it is not convex, the result is a local solution.
    alpha, start, monitor, warn
        As in :func:`bmrm`.
    tol : float
        Stop when ``|gradient|^2 / (2 * alpha)`` is at most ``tol * |objective|``. For a convex
        risk that quantity is a certified gap.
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
    from scipy.optimize import Bounds, minimize

    check_settings(alpha, tol, max_iter)
    watcher = monitor or Monitor()
    objective = _Objective(risk, alpha, feasible_start(risk, start))
    bounds = None
    if objective.signed.size:
        lowest = np.full(risk.n_weights, -np.inf)
        lowest[objective.signed] = 0
        bounds = Bounds(lowest, np.inf)
    n_iter, reason = 0, None

    def verdict() -> str | None:
        if objective.room <= tol * abs(objective.value):
            return "converged"
        return watcher.reason or ("max_iter" if n_iter == max_iter else None)

    def after_iteration(intermediate_result: Any) -> None:  # SciPy goes by this argument's name
        nonlocal n_iter, reason
        n_iter += 1
        watcher.record(objective.weights, objective.value, objective.gap)
        if reason := verdict():
            raise StopIteration

    options = {
        "maxcor": int(np.clip(_PAIR_BYTES // (16 * risk.n_weights), 3, 10)),
        "maxiter": max_iter + 1,
        "maxfun": np.inf,
        "maxls": 40,
        "ftol": 0,
        "gtol": 0,
    }
    with watcher.stage("lbfgs", max_iter):
        minimize(
            objective,
            objective.weights.copy(),
            method="L-BFGS-B",
            jac=True,
            bounds=bounds,
            callback=after_iteration,
            options=options,
        )
        if n_iter == 0:
            n_iter = 1
            watcher.record(objective.weights, objective.value, objective.gap)
        reason = reason or verdict() or "stalled"
        result = Result(
            objective.weights, objective.value, objective.gap, reason == "converged", n_iter, reason
        )
        result = best_validated(watcher, result)
    if warn:
        warn_if_short(result, "L-BFGS")
    return result
