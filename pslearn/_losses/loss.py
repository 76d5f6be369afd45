"""What training asks of a loss."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Tables
from pslearn._losses.formula import Formula, is_hamming


class Loss:
    """A way to turn tables of cost and evidence into a `Formula`, and what that needs."""

    name: ClassVar[str]
    smooth: ClassVar[bool] = False  # its gradient is continuous
    annealed: ClassVar[bool] = False  # it is reached through cost scales and temperatures
    needs_marginals: ClassVar[bool] = False
    per_part: ClassVar[bool] = False  # it leaves the pairwise weights at zero
    # Its scores model the classes, and decisions follow from their probabilities and the costs.
    models_classes: ClassVar[bool] = False
    # SGD's few steps hold a margin back as a penalty would. For a solver that reaches the minimum,
    # the default penalty is so many times stronger.
    strength_at_minimum: ClassVar[float] = 1.0
    follows_prices: ClassVar[bool] = True  # class weights move its decisions
    # How scores give probabilities: as logarithms of them ("softmax"), by a "projection" onto the
    # simplex, or only through a fitted temperature (None).
    link: ClassVar[str | None] = None

    def terms(self, tables: Tables, scale: float, tau: float) -> Formula:
        """Only an annealed loss has a use for the ``scale`` of the cost and for ``tau``."""
        raise NotImplementedError

    def formula(self, tables: Tables, scale: float = 1.0, tau: float = 0.0) -> Formula:
        """The `terms`, in a formula that can be moved to other tables."""
        source = partial(self.terms, scale=scale, tau=tau)
        return replace(source(tables), source=source)

    def start(self, tables: Tables, exact: bool, has_marginals: bool) -> "Loss":
        """The loss to minimise first: this one, if it can learn from weights of zero.

        ``exact`` says that the labels leave each part one class.
        """
        return self

    def n_states(self, tables: Tables) -> int:
        """The columns of the score tables."""
        return int(tables.task_cost.shape[0 if self.models_classes else 1])

    def decision_rule(self, task_cost: NDArray[np.float64]) -> str:
        """How a model of this loss turns scores into decisions; see ``Model.rule``."""
        if self.link == "projection":
            return "projection"
        return "marginals" if self.models_classes and not is_hamming(task_cost) else "argmax"
