"""The solvers by their public names, with their default limits."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.solvers._bmrm import bmrm
from pslearn.solvers._cccp import cccp
from pslearn.solvers._lbfgs import penalised_lbfgs
from pslearn.solvers._penalty import ElasticNet
from pslearn.solvers._result import Result
from pslearn.solvers._sgd import sgd
from pslearn.solvers._solver import LARGE_PASS, Limits, Solver, Task

# Stochastic epochs before a large model's batch solver. More save less than they cost.
_BMRM_EPOCHS, _LBFGS_EPOCHS = 3, 15
# A small model's batch iterations are cheap, and few examples make too few stochastic steps.
_FEWEST_WEIGHTS, _FEWEST_EXAMPLES = 1 << 16, 32

# Of SGD. On text, going on from either changed no accuracy: what is left is in the penalty.
_FINEST_TOL, _LOOSEST_TOL = 0.05, 0.25


class SGD(Solver):
    name, stochastic, takes_l1, bytes_per_weight = "sgd", True, True, 16

    def search(self, task: Task) -> Result:
        risk = task.risk
        state = task.state or risk.sgd_state(task.start)
        limits: dict[str, Any] = {**_sgd_limits(risk.work, risk.n_steps), **task.limits}
        return sgd(risk, task.penalty, state, rng=task.rng, monitor=task.monitor, **limits)


class BMRM(Solver):
    """Inside CCCP where the risk is not convex."""

    name, needs_convex_scorer, takes_any_penalty, bytes_per_weight = "bmrm", True, True, 64

    def search(self, task: Task) -> Result:
        limits = task.limits
        if not task.risk.convex or task.risk.work > 0.1 * LARGE_PASS:
            limits = Limits(tol=0.01) | limits  # ten times finer takes three times the passes
        risk, penalty = task.penalty.split(task.risk)
        run = bmrm if task.risk.convex else cccp
        start = _head_start(task, penalty, _BMRM_EPOCHS)
        return run(risk, penalty.alpha, start, monitor=task.monitor, warn=False, **limits)


class LBFGS(Solver):
    name, needs_smooth_loss, bytes_per_weight = "lbfgs", True, 160
    takes_l1 = takes_any_penalty = True

    def search(self, task: Task) -> Result:
        penalty = task.penalty.split(task.risk)[1]
        risk = task.penalty.split(task.risk.preconditioned(penalty.alpha + penalty.l1))[0]
        start = _head_start(task, penalty, _LBFGS_EPOCHS)
        return penalised_lbfgs(risk, penalty, start, task.monitor, **task.limits)


SOLVERS: dict[str, Solver] = {"sgd": SGD(), "bmrm": BMRM(), "lbfgs": LBFGS()}


def _sgd_limits(work: float, n_steps: int) -> dict[str, Any]:
    """When to stop by default. Epochs that take longer must gain more."""
    tol = float(np.clip(_LOOSEST_TOL * work / LARGE_PASS, _FINEST_TOL, _LOOSEST_TOL))
    max_iter = int(np.clip(40 * LARGE_PASS / work, 50, 1000))
    # The first steps are erratic, and on a single large example an epoch is one step.
    min_iter = max(
        2, min(math.ceil(500 / n_steps), 10), int(min(50 / n_steps, 10 * LARGE_PASS / work))
    )
    return {"tol": tol, "max_iter": max_iter, "min_iter": min_iter}


def _head_start(task: Task, penalty: ElasticNet, n_epochs: int) -> NDArray | None:
    """The task's own start, or where these epochs lead from zero. They leave no history.

    A batch solver's result depends on neither the seed nor the threads, so this does not either.
    """
    risk = task.risk
    large = risk.n_weights >= _FEWEST_WEIGHTS and risk.n_examples >= _FEWEST_EXAMPLES
    if task.start is not None or not large:
        return task.start
    state = risk.sgd_state(None)
    state.may_fork = False
    rng, monitor = np.random.default_rng(0), task.monitor._for_trials()
    return sgd(risk, penalty, state, rng=rng, tol=0, max_iter=n_epochs, monitor=monitor).weights
