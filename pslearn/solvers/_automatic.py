"""The solvers behind ``solver="auto"``: stochastic steps, and L-BFGS where those stop short."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pslearn._common import total_memory
from pslearn.solvers._monitor import Monitor
from pslearn.solvers._penalty import Penalty
from pslearn.solvers._result import Result
from pslearn.solvers._solver import Limits, Solver, Task, TrainingRisk
from pslearn.solvers._solver_table import BMRM, LBFGS, SGD

FEW_STEPS = 32  # in an epoch: L-BFGS then needs fewer passes than SGD does
_WARM_UP = 3  # epochs before L-BFGS. They spare it ten iterations, and set the ramp's step sizes.
_LBFGS_TOL = 0.01  # a finer one changed no accuracy in the robustness suite
_ROUGH_TOL = 0.05  # of a trial, and of a smoothed ramp
_PROBE_ITERATIONS, _PROBE_GAIN = 20, 0.1
_TRIAL_SHARE = 0.35  # of the planned epochs: enough to rank penalties
_RAMP_SHARE = 0.25  # the ramp only has to move its start a little


@dataclass(frozen=True, eq=False)
class Automatic(Solver):
    """Given ``epochs``, SGD on its own stops after so many. L-BFGS may begin at ``guess``."""

    epochs: int | None = None
    guess: NDArray | None = None
    rough: bool = False

    name, stochastic = "auto", True
    takes_l1 = takes_any_penalty = True

    def search(self, task: Task) -> Result:
        risk, limits = task.risk, task.limits
        state = task.state or risk.sgd_state(task.start)
        task, tol = replace(task, state=state), Limits(tol=_ROUGH_TOL if self.rough else _LBFGS_TOL)
        if not SGD().takes(task.penalty):
            batch = LBFGS() if risk.smooth else BMRM()
            return batch.minimise(replace(task, start=state.average(), limits=tol | limits))
        has_room = LBFGS().memory(risk.n_weights) <= total_memory() / 2
        if not (risk.smooth and risk.suits_quasi_newton and has_room):
            if self.epochs is None or "tol" in limits:
                return SGD().minimise(task)
            return _after(task, min(self.epochs, limits.get("max_iter", self.epochs)))
        most = limits.get("max_iter", _WARM_UP + 1)
        given = state.weights.flatten()
        result = _after(task, min(_WARM_UP, most))
        if result.reason != "max_iter" or most <= _WARM_UP:
            return result
        # Steps that suit a start from zero shake a good one.
        starts = [w for w in (result.weights, given, self.guess) if w is not None]
        start = min(starts, key=lambda w: risk.value(w) + task.penalty.value(w))
        rest = Limits(max_iter=most - _WARM_UP) if "max_iter" in limits else Limits()
        return LBFGS().minimise(replace(task, start=start, limits=tol | limits | rest))


class Polish(LBFGS):
    """L-BFGS for a smoothed ramp, which only has to move the start a little."""

    name = "auto"

    def search(self, task: Task) -> Result:
        return super().search(replace(task, limits=Limits(tol=_ROUGH_TOL) | task.limits))


@dataclass(frozen=True)
class Planned(SGD):
    """SGD for a share of ``epochs``, or of ``max_iter`` if that is given. It claims no minimum."""

    epochs: int
    is_trial: bool
    goes_on: bool  # with the steps of an earlier stage

    def search(self, task: Task) -> Result:
        share = (_TRIAL_SHARE if self.is_trial else 1) * (_RAMP_SHARE if self.goes_on else 1)
        result = _after(task, math.ceil(share * task.limits.get("max_iter", self.epochs)))
        return replace(result, reason="planned") if result.reason == "max_iter" else result


def checked_by_lbfgs(risk: TrainingRisk, penalty: Penalty, result: Result) -> Result:
    """``result`` of SGD, called ill-conditioned if a few iterations of L-BFGS get much further.

    On correlated features SGD creeps so slowly that it cannot tell that from arriving.
    """
    limits = Limits(tol=_LBFGS_TOL, max_iter=_PROBE_ITERATIONS)
    task = Task(risk, penalty, result.weights, Monitor(), np.random.default_rng(0), limits)
    lower = LBFGS().minimise(task).objective
    if result.objective - lower <= _PROBE_GAIN * abs(lower):
        return result
    return replace(result, converged=False, reason="ill_conditioned")


def _after(task: Task, epochs: int) -> Result:
    return SGD().minimise(replace(task, limits=Limits(tol=0, max_iter=epochs)))
