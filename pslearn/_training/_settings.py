"""The training parameters that all estimators share, and which of them go together."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from pslearn._data import Tables

LOSSES = ("ramp", "additive", "hinge", "likelihood")
SURROGATES = ("softmax", "square", "hinge")
SOLVERS = ("auto", "sgd", "bmrm", "lbfgs")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def _is_a(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


@dataclass(frozen=True)
class Settings:
    loss: str = "ramp"
    surrogate: str = "softmax"
    solver: str = "auto"
    alpha: Any = "auto"
    max_iter: Any = None
    tol: Any = None
    early_stopping: bool = False
    n_iter_no_change: int = 5

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, LOSSES)
        check_choice("surrogate", self.surrogate, SURROGATES)
        check_choice("solver", self.solver, SOLVERS)
        if not (self.tunes_alpha or (_is_a(Real, self.alpha) and 0 < self.alpha < math.inf)):
            raise ValueError(f"alpha must be 'auto' or a positive number, got {self.alpha!r}")
        if not (self.max_iter is None or (_is_a(Integral, self.max_iter) and self.max_iter >= 1)):
            raise ValueError(f"max_iter must be None or a positive integer, got {self.max_iter!r}")
        if not (self.tol is None or (_is_a(Real, self.tol) and 0 <= self.tol < math.inf)):
            raise ValueError(f"tol must be None or a number, zero or more, got {self.tol!r}")
        if self.early_stopping not in (True, False):
            raise ValueError(f"early_stopping must be True or False, got {self.early_stopping!r}")
        if not (_is_a(Integral, self.n_iter_no_change) and self.n_iter_no_change >= 1):
            raise ValueError(
                f"n_iter_no_change must be a positive integer, got {self.n_iter_no_change!r}"
            )
        if self.solver == "lbfgs" and "hinge" in (self.loss, self.per_part):
            raise ValueError(
                "solver='lbfgs' needs a smooth loss, and the hinge has kinks. "
                "Use solver='bmrm' or 'sgd'."
            )

    @property
    def tunes_alpha(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha == "auto"

    @property
    def per_part(self) -> str | None:
        """The surrogate, if it is in use."""
        return self.surrogate if self.loss == "additive" else None

    @property
    def decides_by_probability(self) -> bool:
        """Whether scores model the classes, and decisions follow from them and the costs."""
        return self.loss == "likelihood" or self.per_part == "square"

    def n_states(self, tables: Tables) -> int:
        """The columns of the score tables."""
        return int(tables.task_cost.shape[0 if self.decides_by_probability else 1])

    def check_structure(self, has_marginals: bool) -> None:
        """Refuse what needs exact marginals on a structure that has none."""
        if has_marginals:
            return
        if self.loss == "likelihood":
            raise ValueError(
                "loss='likelihood' needs exact marginals, which grids, graphs with loops and "
                "structures without a marginals method lack. Use 'ramp', 'hinge' or 'additive'."
            )
        if self.loss == "ramp" and self.solver == "lbfgs":
            raise ValueError(
                "solver='lbfgs' minimises the smoothed ramp, which needs exact marginals, and "
                "this structure has none. Use solver='sgd' or 'bmrm'."
            )
