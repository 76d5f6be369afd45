"""``solver="auto"``: stochastic steps, and then L-BFGS wherever those would stop short."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._scorers import MOST_WHITENED
from pslearn._training.memory import total_memory
from pslearn._training.problem import Problem
from pslearn.solvers import LARGE_PASS, SOLVERS, Monitor, Penalty, Result, Solver, Task

_FEW_STEPS = 32  # in an epoch: L-BFGS then needs fewer passes than SGD does
_WARM_UP = 3  # epochs before L-BFGS. They spare it ten iterations, and set the ramp's step sizes.
_LBFGS_TOL = 0.01  # a finer one changed no accuracy in the gauntlet
_ROUGH_TOL = 0.05  # of a trial, and of a smoothed ramp
_PROBE_ITERATIONS, _PROBE_GAIN = 20, 0.1
_BRIEF_EPOCHS = 4  # of a start on a large pass; further ones did not change accuracy on text
_BRIEF_STEPS = 1000


def has_few_features(problem: Problem) -> bool:
    """Whether all the features can be whitened.

    So few are as a rule dense and correlated, and SGD would need thousands of epochs. Among many
    sparse features most are nearly independent, and a few epochs are enough.
    """
    structure = problem.structure
    return structure.convex and getattr(structure, "n_features", np.inf) <= MOST_WHITENED


def brief_epochs(problem: Problem, share: float = 1.0) -> int:
    """The epochs of a start: more where they are cheap or have few steps."""
    by_work = share * _BRIEF_EPOCHS * (LARGE_PASS / problem.work) ** 0.5
    by_work = np.clip(by_work, 2, 4 * _BRIEF_EPOCHS)
    return int(max(round(by_work), _BRIEF_STEPS // max(problem.n_steps, _FEW_STEPS)))


class Automatic(Solver):
    """Given ``epochs``, SGD on its own stops after so many. L-BFGS may begin at ``guess``."""

    name, stochastic = "auto", True

    def __init__(self, epochs: int | None, guess: NDArray | None, rough: bool) -> None:
        self._epochs, self._guess = epochs, guess
        self._tol = _ROUGH_TOL if rough else _LBFGS_TOL

    def minimise(self, task: Task) -> Result:
        sgd, lbfgs, limits = SOLVERS["sgd"], SOLVERS["lbfgs"], task.limits
        if not _suits_lbfgs(task):
            if self._epochs is None or "tol" in limits:
                return sgd.minimise(task)
            return _after(task, min(self._epochs, limits.get("max_iter", self._epochs)))
        most = limits.get("max_iter", np.inf)
        given = task.start.weights.flatten()
        result = _after(task, min(_WARM_UP, most))
        if result.reason != "max_iter" or most <= _WARM_UP:
            return result
        # Steps that suit a start from zero shake a good one.
        starts = [w for w in (result.weights, given, self._guess) if w is not None]
        start = min(starts, key=lambda w: task.risk.value(w) + task.penalty.value(w))
        rest = {"max_iter": most - _WARM_UP} if "max_iter" in limits else {}
        polish = replace(task, start=start, limits={"tol": self._tol} | limits | rest)
        return lbfgs.minimise(polish)


class Polish(Solver):
    """L-BFGS for a smoothed ramp, which only has to move the start a little."""

    name = "auto"

    def minimise(self, task: Task) -> Result:
        return SOLVERS["lbfgs"].minimise(replace(task, limits={"tol": _ROUGH_TOL} | task.limits))


def checked_by_lbfgs(risk: Any, penalty: Penalty, result: Result) -> Result:
    """``result`` of SGD, called ill-conditioned if a few iterations of L-BFGS get much further.

    On correlated features SGD creeps so slowly that it cannot tell that from arriving.
    """
    if not (risk.smooth and has_few_features(risk.problem)):
        return result
    limits = {"tol": _LBFGS_TOL, "max_iter": _PROBE_ITERATIONS}
    task = Task(risk, penalty, result.weights, Monitor(), np.random.default_rng(0), limits)
    lower = SOLVERS["lbfgs"].minimise(task).objective
    if result.objective - lower <= _PROBE_GAIN * abs(lower):
        return result
    return replace(result, converged=False, reason="ill_conditioned")


def _after(task: Task, epochs: int) -> Result:
    return SOLVERS["sgd"].minimise(replace(task, limits={"tol": 0, "max_iter": epochs}))


def _suits_lbfgs(task: Task) -> bool:
    problem, lbfgs = task.risk.problem, SOLVERS["lbfgs"]
    if not (task.risk.smooth and problem.structure.convex):
        return False
    if lbfgs.memory(task.risk.n_weights) > total_memory() / 2:
        return False
    if lbfgs.needs_quadratic_penalty and not task.penalty.quadratic:
        return False
    return has_few_features(problem) or problem.n_steps < _FEW_STEPS
