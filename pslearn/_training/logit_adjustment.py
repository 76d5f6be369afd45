"""Move the decisions of a loss that ignores how dear each class's errors are."""

import numpy as np
from numpy.typing import NDArray

from pslearn._training.problem import Problem

_FACTORS = (0.0, 0.125, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 4.0)  # on the offsets; margins can be wide
_FEWEST_COMPARED = 4  # examples; fewer cannot show a clear gain, however many parts they have


def _offsets(task_cost: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log of each class's price for an error.

    Added to log-probabilities, it gives the best decision for class weights, and for any costs
    between two classes.
    """
    prices = task_cost.mean(axis=1) - task_cost.diagonal()
    if prices.max() <= 0 or np.allclose(prices, prices[0]):
        return np.zeros(len(prices))
    offsets = np.log(np.maximum(prices / prices.max(), 1e-9))
    return offsets - np.median(offsets)


def is_class_weighted(task_cost: NDArray[np.float64]) -> bool:
    """Whether an error's cost depends on the true class alone."""
    square = task_cost[:, : len(task_cost)]
    return np.array_equal(square, square.max(axis=1, keepdims=True) * (1 - np.eye(len(square))))


def adjustment(problem: Problem, w: NDArray, usual: float) -> NDArray[np.float64]:
    """The ``usual`` multiple of the offsets, or one that has clearly less partial loss.

    In a hinge a dear class only asks for a wider margin, which hardly moves the boundary. Along a
    chain the offsets of neighbours add up, so the whole of them can turn every label rare.
    """
    offsets = _offsets(problem.tables.task_cost)
    if not offsets.any():
        return offsets

    errors = {}
    for factor in _FACTORS:
        shifted = w.copy()
        problem.predictor.shift_scores(shifted, factor * offsets)
        errors[factor] = problem.errors(shifted)
    best = min(errors, key=lambda factor: errors[factor].sum())
    gains = errors[usual] - errors[best]
    is_clear = problem.n_examples < _FEWEST_COMPARED or gains.sum() > np.linalg.norm(gains)
    return (best if is_clear else usual) * offsets
