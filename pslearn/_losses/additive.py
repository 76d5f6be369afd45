"""The additive losses: a calibrated surrogate for each part."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Tables
from pslearn._losses.formula import Formula, Term, cost_unit
from pslearn._losses.loss import Loss


class Additive(Loss):
    """The softmax surrogate. Its subclasses are the others."""

    name = "additive"
    per_part = smooth = True
    link: ClassVar[str | None] = "softmax"

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        targets = tables.cost.max(axis=1, keepdims=True) - tables.cost
        return Formula(Term(targets), surrogate="softmax", gradient_scale=cost_unit(tables))


class CrossEntropy(Additive):
    """The same with a higher ceiling, so that it learns a soft label's probabilities.

    `Additive` learns only their order, since it takes the least of them from all.
    """

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        ceiling = tables.virtual @ tables.task_cost.max(axis=1) - tables.cost_offset
        ceiling = np.maximum(ceiling * (tables.cost_offset > 0), tables.cost.max(axis=1))
        return replace(super().terms(tables, scale, tau), plus=Term(ceiling[:, None] - tables.cost))


class AdditiveSquare(Additive):
    models_classes = True
    link = "projection"

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        return Formula(Term(tables.virtual), surrogate="square", margin=0.1)


class AdditiveHinge(Additive):
    smooth = False
    link = None

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        return Formula(
            Term(tables.cost), surrogate="hinge", margin=0.5, gradient_scale=cost_unit(tables)
        )


def surrogate_loss(surrogate: str, unary: NDArray, targets: NDArray) -> tuple[float, NDArray]:
    """A surrogate's value and its gradient in the scores, over the states that each part has."""
    exists = unary > -np.inf
    scores, targets = np.where(exists, unary, 0.0), np.where(exists, targets, 0.0)
    mass = targets.sum(axis=1, keepdims=True)
    if surrogate == "square":
        value = np.sum(scores * (mass * scores - 2 * targets)) + mass.sum()
        return value, 2 * (mass * scores - targets)
    if surrogate == "softmax":
        top = unary.max(axis=1, keepdims=True)
        odds = np.exp(unary - top)
        total = odds.sum(axis=1, keepdims=True)
        return np.sum(targets * (top + np.log(total) - scores)), mass / total * odds - targets
    n_states = exists.sum(axis=1, keepdims=True)
    margins = 1 + scores - scores.sum(axis=1, keepdims=True) / n_states
    active = np.where(margins > 0, targets, 0.0)
    return np.sum(active * margins), active - exists * active.sum(axis=1, keepdims=True) / n_states
