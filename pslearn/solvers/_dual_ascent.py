"""The cutting-plane iteration for a risk that can keep planes for each of its examples.

A plane below the whole risk ties every example to its labelling at one point. With planes of their
own, examples combine their labellings freely, so far fewer passes make as good a model. That model
is too large for an exact QP, so its dual is raised one example at a time.
"""

from typing import Any, Protocol

import numpy as np

from pslearn._core.bundle import blend
from pslearn._data import aligned_zeros
from pslearn.solvers._level import PATIENCE, LevelSearch, check_bytes, is_within
from pslearn.solvers._risk import Risk, Vector

# The dual's weights jump about, and their running average has a far lower objective. On chunking
# any share from a quarter to a half does about as well, and so do one to three sweeps.
_SHARE = 0.35
_SWEEPS = 2  # over the kept planes, after the one that takes in new planes


class Planes(Protocol):
    """Planes below each example's loss, and a mixture of them: a point of the dual."""

    weights: Vector  # minimise the penalty plus that mixture; changed in place

    def cut(self, w: Vector) -> float:
        """Return the risk at ``w``. Each example gains its plane there, and improves its mix."""

    def ascend(self) -> None:
        """Improve each example's mix once more."""

    def offset(self) -> float:
        """The mixture's value at zero weights."""

    def follow(self, majorizer: Any) -> None:
        """Become planes of this majoriser of the same risk."""


class DualAscent:
    """Has the members of `LevelSearch`. Any mixture of planes gives a true lower bound."""

    objective: float  # at `weights`
    _lower: float
    _n_still: int

    def __init__(self, planes: Planes, alpha: float, start: Vector) -> None:
        self._planes = planes
        self._alpha = alpha
        self.weights = self._point = aligned_zeros(start.shape, np.float64)  # the best so far
        self.weights[:] = start
        self._spare = aligned_zeros(start.shape, np.float64)
        self._begin()
        self._first_size = abs(self.objective)

    @property
    def gap(self) -> float:
        return max(self.objective - self._lower, 0.0)

    @property
    def spread(self) -> float:
        return self.gap

    def verdict(self, tol: float) -> str | None:
        if is_within(tol, self.gap, self.objective, self._first_size):
            return "converged"
        return "stalled" if self._n_still >= PATIENCE else None

    def shift(self, risk: Any) -> None:
        self._planes.follow(risk.majorizer)
        self._begin()

    restart = shift  # planes that are labellings suit any majoriser

    def step(self) -> bool:
        planes, last, lower = self._planes, self._point, self._lower
        for _ in range(_SWEEPS):
            planes.ascend()
        if last is self.weights:
            self._point = self._spare
        squares, dual_squares = blend(last, planes.weights, _SHARE, self._point)
        self._lower = max(lower, planes.offset() - self._alpha / 2 * dual_squares)
        objective = self._objective(self._point, squares)
        if improved := objective < self.objective:
            self.weights, self._spare, self.objective = self._point, self.weights, objective
        self._n_still = 0 if improved or self._lower > lower else self._n_still + 1
        return improved

    def _begin(self) -> None:
        dual = self._planes.weights
        self.objective = self._objective(self.weights, float(self.weights @ self.weights))
        self._lower = self._planes.offset() - self._alpha / 2 * float(dual @ dual)
        self._n_still = 0

    def _objective(self, w: Vector, squares: float) -> float:
        objective = self._planes.cut(w) + self._alpha / 2 * squares
        if not np.isfinite(objective):
            raise ValueError(f"the objective is {objective}: check the data and its scale")
        return objective


def cutting_search(
    risk: Risk, alpha: float, start: Vector, max_bytes: int
) -> DualAscent | LevelSearch:
    """The search with planes for each example if the risk offers them, and else for their mean."""
    check_bytes(max_bytes)
    offer = getattr(risk, "example_planes", None)
    if planes := offer and offer(alpha, max_bytes):
        return DualAscent(planes, alpha, start)
    return LevelSearch(risk, alpha, start, max_bytes)
