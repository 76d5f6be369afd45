"""The losses that compare two best labellings: the ramp and the latent hinge."""

from pslearn._data import Tables
from pslearn._losses.additive import Additive
from pslearn._losses.formula import Formula, Term, cost_unit, widened
from pslearn._losses.likelihood import Likelihood
from pslearn._losses.loss import Loss


class Ramp(Loss):
    """F(scale * cost) - F(0); smoothed when tau > 0.

    A wrongly predicted part has no gradient, so from zero it learns nothing.
    """

    name = "ramp"
    annealed = True
    strength_at_minimum = 5.0

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        return Formula(Term(scale * tables.cost, tau), Term(None, tau))

    def start(self, tables: Tables, exact: bool, has_marginals: bool) -> Loss:
        return _smooth_start(tables, has_marginals)


class Hinge(Loss):
    """F(cost) - F(evidence) at tau = 0: the latent structured SVM."""

    name = "hinge"
    follows_prices = False
    strength_at_minimum = 25.0

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        evidence = widened(tables.evidence, tables.cost.shape[1])
        return Formula(Term(tables.cost), Term(evidence), margin=0.3 * cost_unit(tables))

    def start(self, tables: Tables, exact: bool, has_marginals: bool) -> Loss:
        return self if exact else _smooth_start(tables, has_marginals)


def _smooth_start(tables: Tables, has_marginals: bool) -> Loss:
    n_classes, n_decisions = tables.task_cost.shape
    return Likelihood() if has_marginals and n_classes == n_decisions else Additive()
