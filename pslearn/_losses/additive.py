"""The additive losses: a calibrated surrogate for each part."""

from typing import ClassVar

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
