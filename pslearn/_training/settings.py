"""The training parameters that all estimators share, and which of them go together."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from pslearn._common import Message, check_choice, is_a, param
from pslearn._losses import Loss, loss_named
from pslearn.solvers import SGD, SOLVERS, Limits, Penalty, Solver, mixed_penalty
from pslearn.structures import BaseStructure

_ALWAYS_IN_IDENTITY = 8  # the parameters that checkpoints have always been told apart by


@dataclass(frozen=True)
class Settings:
    """Each field is a parameter of every estimator, by the same name."""

    loss: str = "ramp"
    surrogate: str = "softmax"
    solver: str = "auto"
    alpha: Any = "auto"
    max_iter: Any = None
    tol: Any = None
    early_stopping: bool = False
    n_iter_no_change: int = 5
    l1_ratio: Any = 0.0

    @classmethod
    def of(cls, estimator: Any) -> Self:
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, ("auto", *SOLVERS))
        if not (self.tunes_alpha or (is_a(Real, self.alpha) and 0 < self.alpha < math.inf)):
            raise ValueError(f"alpha must be 'auto' or a positive number, got {self.alpha!r}")
        if not (self.max_iter is None or (is_a(Integral, self.max_iter) and self.max_iter >= 1)):
            raise ValueError(f"max_iter must be None or a positive integer, got {self.max_iter!r}")
        if not (self.tol is None or (is_a(Real, self.tol) and 0 <= self.tol < math.inf)):
            raise ValueError(f"tol must be None or a number, zero or more, got {self.tol!r}")
        if self.early_stopping not in (True, False):
            raise ValueError(f"early_stopping must be True or False, got {self.early_stopping!r}")
        if not (is_a(Integral, self.n_iter_no_change) and self.n_iter_no_change >= 1):
            raise ValueError(
                f"n_iter_no_change must be a positive integer, got {self.n_iter_no_change!r}"
            )
        loss, solver = self.target, self.first_choice
        if solver.needs_smooth_loss and not (loss.smooth or loss.annealed):
            others = _names(lambda other: not other.needs_smooth_loss)
            raise ValueError(
                param("solver", solver.name)
                + " needs a smooth loss, and the hinge has kinks. Use "
                + others
                + "."
            )
        penalty = self.penalty(1.0)
        if self.asked_solver and not solver.takes(penalty):
            others = _names(lambda other: other.takes(penalty))
            asked = param("solver", solver.name)
            if not self.l1_ratio:
                raise ValueError(asked + " cannot take this penalty. Use " + others + ".")
            raise ValueError(
                asked
                + " needs "
                + param("l1_ratio", 0)
                + ", since it finds its steps and its bound "
                "in the dual of the L2 penalty. Use " + others + "."
            )

    @property
    def target(self) -> Loss:
        """The loss that was asked for."""
        return loss_named(self.loss, self.surrogate)

    @property
    def asked_solver(self) -> Solver | None:
        """None if the choice is left to each stage."""
        return SOLVERS.get(self.solver)

    @property
    def first_choice(self) -> Solver:
        """The solver that must be able to run: the one asked for, or the least demanding."""
        return self.asked_solver or SGD()

    @property
    def tunes_alpha(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha == "auto"

    @property
    def limits(self) -> Limits:
        limits = Limits() if self.tol is None else Limits(tol=self.tol)
        return limits if self.max_iter is None else limits | Limits(max_iter=self.max_iter)

    def penalty(self, alpha: float) -> Penalty:
        return mixed_penalty(alpha, self.l1_ratio)

    def identity(self) -> list[Any]:
        """Values that tell these settings from others. A new parameter at its default adds none."""
        return [
            getattr(self, field.name)
            for k, field in enumerate(fields(self))
            if k < _ALWAYS_IN_IDENTITY or getattr(self, field.name) != field.default
        ]

    def check_scorer(self, convex: bool) -> None:
        if (solver := self.first_choice).needs_convex_scorer and not convex:
            others = _names(lambda other: not other.needs_convex_scorer)
            raise ValueError(
                f"solver={solver.name!r} needs a risk that is convex in the weights, since its "
                f"planes must lie below the risk, and a hidden layer's is not. Use {others}."
            )

    def check_structure(self, structure: BaseStructure) -> None:
        """Refuse a loss or solver that needs what this structure lacks."""
        loss, solver = self.target, self.first_choice
        if loss.needs_marginals and not structure.has_marginals:
            raise ValueError(
                f"loss={loss.name!r} needs exact marginals, which grids, graphs with loops and "
                "structures without a marginals method lack. Use 'ramp', 'hinge' or 'additive'."
            )
        if solver.needs_smooth_loss and loss.annealed and not structure.has_marginals:
            raise ValueError(
                f"solver={solver.name!r} minimises the smoothed {loss.name}, which needs exact "
                "marginals, and this structure has none. Use "
                f"{_names(lambda other: not other.needs_smooth_loss)}."
            )


def _names(fits: Callable[[Solver], bool]) -> Message:
    first, *others = (param("solver", name) for name, other in SOLVERS.items() if fits(other))
    return Message(first, *(" or " + other for other in others))
