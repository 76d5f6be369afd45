"""What a structure asks of the function that gives its unary scores."""

from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed, Rows
from pslearn.solvers import Descent, Penalty


class Stepper(Protocol):
    """Takes stochastic steps on the arrays of a `Descent`."""

    def run(self, evaluator: Any, data: Packed, examples: Examples, negligible: float) -> float:
        """Step through ``examples``, and return the sum of their losses before each step.

        A part whose residual is smaller than ``negligible`` may be skipped.
        """

    def finish(self) -> float:
        """Bring the descent up to date, and return the penalty of its weights."""


class Scorer:
    """Its weights are rows as wide as a score table. The first is the bias.

    A subclass supplies the methods that raise here.
    """

    convex: ClassVar[bool] = True  # whether a convex loss of the scores is so in the weights too
    linear: ClassVar[bool] = False  # whether the rows are the bias and then one for each feature
    # Under a loss of independent parts, whether steps should draw parts from many examples.
    steps_by_parts: ClassVar[bool] = False
    strength: ClassVar[float | None] = None  # a good alpha times the number of examples, if known

    def n_rows(self, n_features: int, stride: int) -> int:
        raise NotImplementedError

    def n_state_rows(self, n_features: int) -> int:
        """The first rows, which have a column for each state."""
        return self.n_rows(n_features, 1)

    def inner_weights(self, rows: NDArray) -> NDArray:
        """A view of the weights that lie in the other rows, as a matrix without padding."""
        return rows[:0, :0]

    def work(self, rows: Rows, stride: int) -> int:
        """The multiply-adds of one part, beyond those of linear scores."""
        return 0

    def epochs(self, n_parts: int, n_examples: int) -> int | None:
        """How long to train on so much data, if the objective is no guide to that."""
        return None

    def initialise(self, rows: NDArray) -> None:
        """Turn rows of zeros into the weights that training starts from."""

    def adapt(self, descent: Descent, n_pairwise: int, margin: float) -> Descent:
        """A new descent for linear scores, made to suit this scorer's stepper."""
        return descent

    def rescale(self, scaled: NDArray, rows: NDArray, factor: float) -> None:
        """``scaled`` is ``factor * rows``. Correct it, so that the scores are so many times too."""

    def for_sample(self, rows: Rows) -> Self:
        """A like scorer for a sample of the data, whose sparse features are numbered anew."""
        return self

    def fits(self, n_dense: int, n_sparse: int, n_classes: int) -> bool:
        """Whether a scorer from a file suits the rest of its model."""
        return True

    def score(
        self, data: Packed, examples: Examples, rows: NDArray, n_states: int, labelled_only: bool
    ) -> NDArray:
        """The stacked scores of these examples' parts, with -inf in the padding."""
        raise NotImplementedError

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
        raise NotImplementedError

    def stepper(
        self, descent: Descent, penalty: Penalty, nonnegative: NDArray[np.int64]
    ) -> Stepper:
        raise NotImplementedError
