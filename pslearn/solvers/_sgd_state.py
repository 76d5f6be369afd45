"""All that stochastic descent needs in order to go on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._core.shrink import Shrinker
from pslearn._storage import check_types
from pslearn.solvers._penalty import ElasticNet

# What model files and checkpoints call each field.
_STORED_AS = {
    "weights": "weights",
    "accumulators": "rows",
    "learning_rate": "rate",
    "initial_accumulator": "least_squares",
    "update_sum": "lag",
    "average_mass": "clock",
    "n_steps": "n_steps",
    "n_averaged": "n_averaged",
    "may_fork": "may_fork",
}


@dataclass(eq=False)
class CumulativeL1:
    """The shrinkage that an L1 term has applied to each weight, and the most that it may have."""

    applied: NDArray
    allowance: float

    def plus(self, other: "CumulativeL1", times: float = 1.0) -> "CumulativeL1":
        applied = self.applied + times * other.applied
        return CumulativeL1(applied, self.allowance + times * other.allowance)


@dataclass(eq=False)
class SGDState:
    """AdaGrad with one accumulator for each row of weights, and an average of the iterates.

    A row's step is ``1 / (sqrt(accumulator) / learning_rate + alpha * n_steps / 2)``. Iterate t of
    those that are averaged has weight t. The average is ``weights - update_sum / average_mass``,
    so a step writes only to the rows that it changes.
    """

    weights: NDArray  # (n_rows, width): the last iterate
    accumulators: NDArray[np.float32]  # (n_rows, 2): the sum of squared gradients, and scratch
    learning_rate: float
    initial_accumulator: float
    # Like weights: the sum of each update times the mass before it. None until averaging begins.
    update_sum: NDArray | None = None
    average_mass: float = 0.0  # the sum of the averaged iterates' weights
    n_steps: int = 0
    n_averaged: int = 0
    may_fork: bool = True  # whether threads may share the steps, which changes the result a little

    def __post_init__(self) -> None:
        self.cumulative_l1: CumulativeL1 | None = None  # of the epoch under way; it is not kept
        self.spare_forks: dict[int, SGDState] = {}  # by worker, while a descent runs

    @classmethod
    def at(
        cls, weights: NDArray, learning_rate: float, initial_accumulator: float, n_rows: int = 0
    ) -> Self:
        accumulators = np.zeros((n_rows or len(weights), 2), np.float32)
        accumulators[:, 0] = initial_accumulator
        return cls(weights, accumulators, learning_rate, initial_accumulator)

    def _state(self) -> dict[str, Any]:
        return {stored: getattr(self, name) for name, stored in _STORED_AS.items()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        names = {stored: name for name, stored in _STORED_AS.items()}
        values = {names.get(stored, stored): value for stored, value in state.items()}
        check_types(cls, values)
        return cls(**values)

    def average(self) -> NDArray:
        """The averaged weights, as a new flat array."""
        if self.update_sum is None or self.average_mass == 0:
            return self.weights.flatten()
        out = self.update_sum * self.update_sum.dtype.type(-1 / self.average_mass)
        out += self.weights
        return out.ravel()

    def settle(self) -> NDArray:
        """Move to the average, in place, and forget the iterates. Returns a flat view."""
        if self.update_sum is not None and self.average_mass > 0:
            self.update_sum *= self.update_sum.dtype.type(1 / self.average_mass)
            self.weights -= self.update_sum
        self.update_sum, self.average_mass, self.n_averaged = None, 0.0, 0
        return self.weights.ravel()

    def shrinker(self, penalty: ElasticNet) -> Shrinker | None:
        """What applies the penalty's L1 term, if it has one, from the present step on."""
        if not penalty.l1:
            return None
        if self.cumulative_l1 is None:
            self.cumulative_l1 = CumulativeL1(np.zeros(self.weights.shape, self.weights.dtype), 0.0)
        return Shrinker(self, penalty.alpha, penalty.l1)
