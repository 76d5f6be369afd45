"""A start for a batch solver, from a few stochastic passes."""

from typing import Any

import numpy as np

from pslearn.solvers._sgd import sgd
from pslearn.solvers._solver import Task

# A small model's batch iterations are cheap, and few examples make too few stochastic steps.
_FEWEST_WEIGHTS = 1 << 16
_FEWEST_EXAMPLES = 32


def head_start(task: Task, n_epochs: int) -> Any:
    """The task's own start, or where these epochs lead from zero. They leave no history.

    A batch solver's result depends on neither the seed nor the threads, so this does not either.
    """
    risk = task.risk
    large = risk.n_weights >= _FEWEST_WEIGHTS and risk.n_examples >= _FEWEST_EXAMPLES
    if task.start is not None or not large:
        return task.start
    descent = risk.descent(None)
    descent.may_fork = False
    rng, monitor = np.random.default_rng(0), task.monitor._for_trials()
    return sgd(
        risk, task.penalty, descent, rng=rng, tol=0, max_iter=n_epochs, monitor=monitor
    ).weights
