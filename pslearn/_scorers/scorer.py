"""What the engine asks of the function from feature rows to unary scores."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed, Rows


class Scorer:
    """Its weights are rows as wide as a score table. The first is the bias.

    A subclass supplies the methods that raise here.
    """

    convex: ClassVar[bool] = True  # whether a convex loss of the scores is so in the weights too
    linear: ClassVar[bool] = False  # whether the rows are the bias and then one for each feature
    strength: ClassVar[float | None] = None  # a good alpha times the number of examples, if known

    def n_rows(self, n_features: int, stride: int) -> int:
        raise NotImplementedError

    def score(
        self, data: Packed, examples: Examples, rows: NDArray, n_states: int, labelled_only: bool
    ) -> NDArray:
        """The stacked scores of these examples' parts, with -inf in the padding.

        With ``labelled_only``, those of the parts that have no label will not be read.
        """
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

    def initialise(self, rows: NDArray) -> None:
        """Turn rows of zeros into the weights that training starts from."""

    def rescale(self, scaled: NDArray, rows: NDArray, factor: float) -> None:
        """``scaled`` is ``factor * rows``. Correct it, so that the scores are so many times too."""

    def n_state_rows(self, n_features: int) -> int:
        """The first rows, which have a column for each state."""
        return self.n_rows(n_features, 1)

    def inner_weights(self, rows: NDArray) -> NDArray:
        """A view of the weights that lie in the other rows, as a matrix without padding."""
        return rows[:0, :0]

    def work(self, rows: Rows, stride: int) -> int:
        """The multiply-adds of one part, beyond those of linear scores."""
        return 0

    def restricted(self, used: NDArray[np.bool_]) -> tuple[Self, NDArray[np.bool_]] | None:
        """The scorer of fewer sparse features, and which: at least the ``used`` ones.

        Only a scorer whose rows begin as linear ones do can offer it. It loses the others' rows.
        """
        return None

    def fits(self, n_dense: int, n_sparse: int, n_classes: int) -> bool:
        """Whether a scorer from a file suits the rest of its model."""
        return True
