"""What training asks of a solver."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from pslearn.solvers._monitor import Monitor
from pslearn.solvers._penalty import Penalty
from pslearn.solvers._result import Result

if TYPE_CHECKING:  # Prediction imports this file, and should not wait for numpy.random.
    from numpy.random import Generator

LARGE_PASS = 5e8  # the work of a pass that takes about a tenth of a second


@dataclass(frozen=True, eq=False)
class Task:
    """One risk to minimise."""

    risk: Any  # a `Risk` and a `StochasticRisk`, with `work` and `n_steps`
    penalty: Penalty
    start: Any  # weights or None; for a stochastic solver, a `Descent`
    monitor: Monitor
    rng: Generator
    limits: dict[str, Any] = field(default_factory=dict)  # `tol` and `max_iter`, where given


class Solver:
    """A way to minimise a risk, and what it needs."""

    name: ClassVar[str]
    stochastic: ClassVar[bool] = (
        False  # it goes on from a `Descent`, and so can learn from a stream
    )
    needs_smooth_loss: ClassVar[bool] = False
    needs_convex_scorer: ClassVar[bool] = False
    needs_quadratic_penalty: ClassVar[bool] = True
    bytes_per_weight: ClassVar[int]  # at its peak, with the start's weights

    def minimise(self, task: Task) -> Result:
        raise NotImplementedError

    def memory(self, n_weights: int) -> int:
        """The bytes that it takes at its peak."""
        return n_weights * self.bytes_per_weight
