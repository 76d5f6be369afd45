"""What a structure asks of the function that gives its unary scores."""

from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed
from pslearn.solvers import Descent, Penalty


class Stepper(Protocol):
    """Takes stochastic steps on the arrays of a `Descent`."""

    def run(self, evaluator: Any, data: Packed, examples: Examples, negligible: float) -> float:
        """Step through ``examples``, and return the sum of their losses before each step.

        A part whose residual is smaller than ``negligible`` may be skipped.
        """

    def finish(self) -> float:
        """Bring the descent up to date, and return the penalty of its weights."""


class Scorer(Protocol):
    """Its weights are rows as wide as a score table. The first is the bias."""

    convex: ClassVar[bool]  # whether a loss that is convex in the scores is so in these weights

    def n_rows(self, n_features: int, stride: int) -> int: ...

    def score(
        self, data: Packed, examples: Examples, rows: NDArray, n_states: int, labelled_only: bool
    ) -> NDArray:
        """The stacked scores of these examples' parts, with -inf in the padding."""

    def add_gradient(
        self,
        data: Packed,
        examples: Examples,
        rows: NDArray,
        residual: NDArray,
        norms: NDArray[np.float32],
        gradient: NDArray,
        share: tuple[int, int],
    ) -> None:
        """Add the gradient of ``sum(residual * scores)`` at ``rows``. Parts of norm 0 have none.

        With ``share=(k, n)``, n threads do this at once, and each writes its own rows.
        """

    def stepper(
        self, descent: Descent, penalty: Penalty, nonnegative: NDArray[np.int64]
    ) -> Stepper: ...
