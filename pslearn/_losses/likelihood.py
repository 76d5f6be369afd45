"""The likelihood of a conditional random field."""

from pslearn._data import Tables
from pslearn._losses.formula import Formula, Term
from pslearn._losses.loss import Loss


class Likelihood(Loss):
    """F(0) - F(evidence) at tau = 1, over the classes alone."""

    name = "likelihood"
    smooth = needs_marginals = models_classes = True
    link = "softmax"

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        return Formula(Term(None, 1.0), Term(tables.evidence, 1.0, tables.onsets))
