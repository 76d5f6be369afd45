"""Averaged stochastic subgradient descent with a step size per weight row."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pslearn.solvers._monitor import Monitor, best_validated
from pslearn.solvers._penalty import ElasticNet, Penalty
from pslearn.solvers._result import Result
from pslearn.solvers._risk import check_settings
from pslearn.solvers._sgd_state import SGDState


class StochasticRisk(Protocol):
    def sgd_state(self, start: NDArray | None) -> SGDState:
        """A new state at a copy of ``start``, or the initial weights, whose steps suit the data."""

    def epoch(
        self,
        state: SGDState,
        penalty: ElasticNet,
        rng: np.random.Generator,
        expired: Callable[[], bool],
    ) -> float:
        """One pass in random order. Returns the objective, from the losses met on the way."""


def sgd(
    risk: StochasticRisk,
    penalty: Penalty,
    state: SGDState,
    *,
    rng: np.random.Generator,
    tol: float,
    max_iter: int,
    min_iter: int = 2,
    settle: bool = True,
    monitor: Monitor | None = None,
) -> Result:
    """Go on with ``state`` until the last half of the epochs gained less than ``tol`` of the
    objective. If its excess falls as 1 / epochs, as much again is left. One noisy epoch that gains
    nothing cannot pass for that.

    With ``settle`` the state ends at its average, and the result's weights are a view of it.
    Without, averaging can go on, and they are the last iterate. Validation may choose earlier ones.
    """
    if not isinstance(penalty, ElasticNet):
        raise ValueError(
            f"SGD takes only L1 and L2 penalties, not {penalty!r}. Use a batch solver."
        )
    check_settings(penalty.alpha + penalty.l1, tol, max_iter)
    watch = monitor or Monitor()
    objectives, reason = [], "max_iter"
    with watch.stage("sgd", max_iter):
        for epoch in range(1, max_iter + 1):
            # The first pass from zero is far off, and averaging would slow it down.
            if state.update_sum is None and (state.n_steps > 0 or max_iter == 1):
                state.update_sum = np.zeros(state.weights.shape, state.weights.dtype)
            objective = risk.epoch(state, penalty, rng, lambda: watch.expired)
            state.cumulative_l1 = None
            if not math.isfinite(objective):
                raise ValueError(f"the objective is {objective}: check the scale of the data")
            if watch.record(state.average, objective):
                reason = watch.reason or reason
                break
            objectives.append(objective)
            gain = objectives[epoch // 2 - 1] - min(objectives[-2:])
            if epoch >= max(min_iter, 2) and tol > 0 and gain <= tol * abs(objective):
                reason = "converged"
                break
        state.spare_forks.clear()
        weights = state.settle() if settle else state.weights.ravel()
        result = Result(weights, objective, None, reason == "converged", epoch, reason)
        return best_validated(watch, result)
