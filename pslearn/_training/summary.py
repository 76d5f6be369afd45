"""What the labels of some examples add up to."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MISSING, Tables


@dataclass(frozen=True, eq=False)
class Summary:
    """Sums over the parts of the labelled examples, without their sample weights."""

    n_parts: int
    n_labelled: int
    n_inexact: int  # parts whose label, or lack of one, leaves more than one state
    n_corrected: int  # parts with a negative virtual label
    class_mass: NDArray[np.float64]  # (classes,): the sum of the virtual labels
    constant_costs: NDArray[np.float64]  # (decisions,): of giving it everywhere, less `cost_offset`
    cost_offset: float

    @classmethod
    def of(cls, tables: Tables, counts: NDArray[np.int64]) -> Self:
        """``counts`` says how often each code occurs."""
        inexact = np.isfinite(tables.evidence).sum(axis=1) != 1
        inexact[MISSING] = tables.cost.shape[1] > 1
        return cls(
            int(counts.sum()),
            int(counts[1:].sum()),
            int(counts @ inexact),
            int(counts @ (tables.virtual < 0).any(axis=1)),
            counts @ tables.virtual,
            counts @ tables.cost,
            float(counts @ tables.cost_offset),
        )

    @property
    def is_exact(self) -> bool:
        """Whether every part has exactly one class."""
        return not self.n_inexact

    @property
    def corrects(self) -> bool:
        """Whether a channel corrects some labels for being wrong."""
        return self.n_corrected > 0

    def plus(self, other: Self, times: int = 1) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(getattr(self, name) + times * getattr(other, name) for name in names))
