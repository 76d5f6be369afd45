"""What training asks of a solver, and what it offers one."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Protocol, Self, TypedDict

from numpy.typing import NDArray

from pslearn.solvers._monitor import Monitor
from pslearn.solvers._penalty import ElasticNet, Penalty
from pslearn.solvers._result import Result
from pslearn.solvers._risk import Risk
from pslearn.solvers._sgd import StochasticRisk
from pslearn.solvers._sgd_state import SGDState

if TYPE_CHECKING:  # Prediction imports this file, and should not wait for numpy.random.
    from numpy.random import Generator

LARGE_PASS = 5e8  # the work of a pass that takes about a tenth of a second


class TrainingRisk(Risk, StochasticRisk, Protocol):
    """The mean loss of an estimator's examples."""

    @property
    def convex(self) -> bool: ...
    @property
    def smooth(self) -> bool: ...
    @property
    def n_examples(self) -> int: ...

    @property
    def n_steps(self) -> int:
        """The stochastic steps of an epoch."""

    @property
    def work(self) -> float:
        """Roughly the multiply-adds of one pass."""

    @property
    def suits_quasi_newton(self) -> bool:
        """Whether scores are linear in few features, or in any with few steps to an epoch."""

    def value(self, w: NDArray) -> float: ...

    def preconditioned(self, alpha: float) -> Self:
        """This risk with a ``precondition`` that suits a penalty of this strength."""


class Limits(TypedDict, total=False):
    tol: float
    max_iter: int


@dataclass(frozen=True, eq=False)
class Task:
    """One objective to minimise."""

    risk: TrainingRisk
    penalty: Penalty
    start: NDArray | None  # None for the initial weights
    monitor: Monitor
    rng: Generator
    limits: Limits = field(default_factory=Limits)
    state: SGDState | None = None  # a stochastic solver goes on from it in place, and not `start`


class Solver:
    """A way to minimise an objective, and what it needs."""

    name: ClassVar[str]
    stochastic: ClassVar[bool] = False  # it goes on from an `SGDState`, as on a stream
    needs_smooth_loss: ClassVar[bool] = False
    needs_convex_scorer: ClassVar[bool] = False
    takes_l1: ClassVar[bool] = False  # an `ElasticNet` with an L1 term
    takes_any_penalty: ClassVar[bool] = False  # one that gives just its value and gradient
    bytes_per_weight: ClassVar[int]  # at its peak, with the start's weights

    def search(self, task: Task) -> Result:
        """What a subclass supplies. It is given only the penalties that it says it takes."""
        raise NotImplementedError

    def minimise(self, task: Task) -> Result:
        if not self.takes(task.penalty):
            raise ValueError(f"solver={self.name!r} cannot minimise under {task.penalty!r}.")
        return self.search(task)

    def takes(self, penalty: Penalty) -> bool:
        if isinstance(penalty, ElasticNet):
            return self.takes_l1 or not penalty.l1
        return self.takes_any_penalty

    def memory(self, n_weights: int) -> int:
        """The bytes that it takes at its peak."""
        return n_weights * self.bytes_per_weight
