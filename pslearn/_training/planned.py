"""Training for a number of epochs that the scorer plans, where the objective is no guide.

A network's objective goes on falling long after its predictions have stopped improving.
"""

import math
from dataclasses import dataclass, replace

from pslearn._losses import Formula
from pslearn._training.problem import Problem
from pslearn.solvers import SOLVERS, Result, Solver, Task

_TRIAL_SHARE = 0.35  # of the planned epochs: enough to rank penalties
_RAMP_SHARE = 0.25  # the ramp only has to move its start a little


def planned_epochs(problem: Problem, formula: Formula) -> int | None:
    """None if the scorer leaves it to the solver."""
    structure = problem.structure
    if not structure.has_part_codes:
        return structure.scorer.epochs(problem.n_examples, problem.n_examples)
    if formula.surrogate is not None and structure.scorer.steps_by_parts:
        return structure.scorer.epochs(problem.n_labelled, problem.n_labelled)
    return structure.scorer.epochs(int(problem.counts.sum()), problem.n_steps)


@dataclass(frozen=True)
class Planned(Solver):
    """SGD for a share of ``epochs``, or of ``max_iter`` if that is given. It claims no minimum."""

    epochs: int
    is_trial: bool
    goes_on: bool  # with the steps of an earlier stage

    name, stochastic = "sgd", True

    def minimise(self, task: Task) -> Result:
        share = (_TRIAL_SHARE if self.is_trial else 1) * (_RAMP_SHARE if self.goes_on else 1)
        epochs = math.ceil(share * task.limits.get("max_iter", self.epochs))
        result = SOLVERS["sgd"].minimise(replace(task, limits={"tol": 0, "max_iter": epochs}))
        return replace(result, reason="planned") if result.reason == "max_iter" else result
