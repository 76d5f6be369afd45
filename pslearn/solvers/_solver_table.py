"""The solvers by their public names, with their default limits."""

import math
from typing import Any

import numpy as np

from pslearn.solvers._bmrm import bmrm
from pslearn.solvers._cccp import cccp
from pslearn.solvers._head_start import head_start
from pslearn.solvers._lbfgs import penalised_lbfgs
from pslearn.solvers._result import Result
from pslearn.solvers._sgd import sgd
from pslearn.solvers._solver import LARGE_PASS, Solver, Task

# Stochastic epochs before a large model's batch solver. More save less than they cost.
_BMRM_EPOCHS, _LBFGS_EPOCHS = 3, 15

# Of SGD. On text, going on from either changed no accuracy: what is left is in the penalty.
_FINEST_TOL, _LOOSEST_TOL = 0.05, 0.25


class SGD(Solver):
    name, stochastic, bytes_per_weight = "sgd", True, 16
    needs_quadratic_penalty = False

    def minimise(self, task: Task) -> Result:
        limits = _sgd_limits(task.risk.work, task.risk.n_steps) | task.limits
        return sgd(
            task.risk, task.penalty, task.start, rng=task.rng, monitor=task.monitor, **limits
        )


class BMRM(Solver):
    """Inside CCCP where the risk is not convex."""

    name, needs_convex_scorer, bytes_per_weight = "bmrm", True, 64

    def minimise(self, task: Task) -> Result:
        risk, limits = task.risk, task.limits
        if not risk.convex or risk.work > 0.1 * LARGE_PASS:
            limits = {"tol": 0.01} | limits  # ten times finer takes about three times the passes
        run = bmrm if risk.convex else cccp
        start = head_start(task, _BMRM_EPOCHS)
        return run(risk, task.penalty.alpha, start, monitor=task.monitor, warn=False, **limits)


class LBFGS(Solver):
    name, needs_smooth_loss, bytes_per_weight = "lbfgs", True, 160
    needs_quadratic_penalty = False

    def minimise(self, task: Task) -> Result:
        risk = task.risk.preconditioned(task.penalty.alpha + task.penalty.l1)
        start = head_start(task, _LBFGS_EPOCHS)
        return penalised_lbfgs(risk, task.penalty, start, task.monitor, **task.limits)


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
