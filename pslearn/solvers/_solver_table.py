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
_BMRM_EPOCHS = 3


class SGD(Solver):
    name, stochastic, bytes_per_weight = "sgd", True, 16
    needs_quadratic_penalty = False

    def minimise(self, task: Task) -> Result:
        limits = sgd_limits(task.risk.work, task.risk.n_examples) | task.limits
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
        return penalised_lbfgs(task.risk, task.penalty, task.start, task.monitor, **task.limits)


SOLVERS: dict[str, Solver] = {"sgd": SGD(), "bmrm": BMRM(), "lbfgs": LBFGS()}


def sgd_limits(work: float, n_examples: int) -> dict[str, Any]:
    """When to stop by default. An epoch that takes longer, or has more steps, must gain more."""
    tol = min(0.15 * (work / LARGE_PASS) ** 2, n_examples / 20_000)
    max_iter = int(np.clip(40 * LARGE_PASS / work, 50, 1000))
    min_iter = int(np.clip(math.ceil(500 / n_examples), 2, 10))
    # On a single large example an epoch is one step, and the first few dozen are erratic.
    min_iter = max(min_iter, int(min(50 / n_examples, 10 * LARGE_PASS / work)))
    return {"tol": float(np.clip(tol, 1e-3, 0.15)), "max_iter": max_iter, "min_iter": min_iter}
