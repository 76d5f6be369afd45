"""The likelihood of a conditional random field."""

from pslearn._data import Tables
from pslearn._losses.formula import Formula, Term, widened
from pslearn._losses.loss import Loss


class Likelihood(Loss):
    """F(0) - F(evidence) at tau = 1, over the classes alone."""

    name = "likelihood"
    smooth = needs_marginals = models_classes = True
    link = "softmax"

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        return Formula(Term(None, 1.0), Term(tables.evidence, 1.0))


class LikelihoodOverDecisions(Likelihood):
    """The same where the other decisions have scores too. No label allows those."""

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        evidence = widened(tables.evidence, tables.cost.shape[1])
        return Formula(Term(None, 1.0), Term(evidence, 1.0))
