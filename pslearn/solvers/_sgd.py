"""Averaged stochastic subgradient descent with a step size per weight row."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pslearn.solvers._monitor import Monitor, best_validated
from pslearn.solvers._penalty import Account, Penalty
from pslearn.solvers._result import Result
from pslearn.solvers._risk import check_settings


@dataclass(eq=False)
class Descent:
    """All that a stochastic descent needs in order to go on.

    A row's step is ``1 / (sqrt(squares) / rate + alpha * n_steps / 2)``. Iterate t of those that
    are averaged has weight t, and ``clock`` is the sum of those weights.
    """

    weights: NDArray  # (n_rows, width): the last iterate
    rows: NDArray[np.float32]  # (n_rows, 2): `squares`, the sum of squared gradients; scratch
    rate: float
    least_squares: float  # where `squares` started
    lag: NDArray | None = None  # like weights: the sum of clock * change; None until averaging
    clock: float = 0.0
    n_steps: int = 0
    n_averaged: int = 0
    may_fork: bool = True  # whether threads may share the steps, which changes the result a little

    def __post_init__(self) -> None:
        # What an L1 penalty has taken in the epoch under way. It is no field, since it is not kept.
        self.account: Account | None = None

    @classmethod
    def at(cls, weights: NDArray, rate: float, least_squares: float) -> Descent:
        rows = np.zeros((len(weights), 2), np.float32)
        rows[:, 0] = least_squares
        return cls(weights, rows, rate, least_squares)

    def average(self) -> NDArray:
        """The averaged weights, as a new flat array."""
        if self.lag is None or self.clock == 0:
            return self.weights.flatten()
        out = self.lag * self.lag.dtype.type(-1 / self.clock)
        out += self.weights
        return out.ravel()

    def settle(self) -> NDArray:
        """Move to the average, in place, and forget the iterates. Returns a flat view."""
        if self.lag is not None and self.clock > 0:
            self.lag *= self.lag.dtype.type(1 / self.clock)
            self.weights -= self.lag
        self.lag, self.clock, self.n_averaged = None, 0.0, 0
        return self.weights.ravel()


class StochasticRisk(Protocol):
    def descent(self, start: NDArray | None) -> Descent:
        """A new descent from a copy of ``start``, or zero, with a step taken from the data."""

    def epoch(
        self,
        descent: Descent,
        penalty: Penalty,
        rng: np.random.Generator,
        expired: Callable[[], bool],
    ) -> float:
        """One pass in random order. Returns the objective, from the losses met on the way."""


def sgd(
    risk: StochasticRisk,
    penalty: Penalty,
    descent: Descent,
    *,
    rng: np.random.Generator,
    tol: float,
    max_iter: int,
    min_iter: int = 2,
    settle: bool = True,
    monitor: Monitor | None = None,
) -> Result:
    """Go on with ``descent`` until the last half of the epochs gained less than ``tol`` of the
    objective. If its excess falls as 1 / epochs, as much again is left. One noisy epoch that gains
    nothing cannot pass for that.

    With ``settle`` the descent ends at its average, and the result's weights are a view of it.
    Without, averaging can go on, and they are the last iterate. Validation may choose earlier ones.
    """
    check_settings(penalty.alpha + penalty.l1, tol, max_iter)
    watch = monitor or Monitor()
    objectives, reason = [], "max_iter"
    with watch.stage("sgd", max_iter):
        for epoch in range(1, max_iter + 1):
            # The first pass from zero is far off, and averaging would slow it down.
            if descent.lag is None and (descent.n_steps > 0 or max_iter == 1):
                descent.lag = np.zeros(descent.weights.shape, descent.weights.dtype)
            objective = risk.epoch(descent, penalty, rng, lambda: watch.expired)
            descent.account = None
            if not math.isfinite(objective):
                raise ValueError(f"the objective is {objective}: check the scale of the data")
            if watch.record(descent.average, objective):
                reason = watch.reason or reason
                break
            objectives.append(objective)
            gain = objectives[epoch // 2 - 1] - min(objectives[-2:])
            if epoch >= max(min_iter, 2) and tol > 0 and gain <= tol * abs(objective):
                reason = "converged"
                break
        weights = descent.settle() if settle else descent.weights.ravel()
        result = Result(weights, objective, None, reason == "converged", epoch, reason)
        return best_validated(watch, result)
