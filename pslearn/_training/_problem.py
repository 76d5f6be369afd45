"""All that the training recipe may ask of a structure and its data."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Tables
from pslearn._losses import Formula


class Problem(Protocol):
    """Labelled examples of one structure. Examples with no label or no weight are left out."""

    @property
    def tables(self) -> Tables: ...

    @property
    def counts(self) -> NDArray[np.int64]:
        """How often each code occurs."""

    @property
    def n_examples(self) -> int: ...

    @property
    def n_weights(self) -> int: ...

    @property
    def work(self) -> float:
        """Roughly the multiply-adds of one pass."""

    @property
    def squared_norm(self) -> float:
        """The mean squared norm of a part's features, bias included."""

    @property
    def has_marginals(self) -> bool:
        """Whether exact marginals, and so the smooth structured losses, are at hand."""

    @property
    def has_pairwise(self) -> bool: ...

    def risk(self, loss: Formula) -> Any:
        """A ``Risk`` that is also a ``StochasticRisk``."""

    def errors(self, w: NDArray) -> NDArray[np.float64]:
        """Each example's weighted partial loss, by the cost table, for the argmax at ``w``."""

    def log_loss(self, w: NDArray, temperature: float) -> float:
        """-log P(code), summed over labelled parts, by their marginals. 0 if there are none."""

    def adjust_start(self, w: NDArray, offsets: NDArray[np.float64] | None) -> None:
        """Make a start fit for the ramp, in place.

        After the likelihood, add ``offsets`` to the classes' scores, if there is a bias to take
        them. After the additive loss they are None, and pairwise weights may be filled in.
        """

    def split(self, held: NDArray[np.int64]) -> tuple[Self, "Problem"]:
        """The other examples, and those at the sorted positions ``held``. Weights fit both."""

    def sample(self, positions: NDArray[np.int64]) -> "Problem":
        """The examples at these sorted positions, in memory. Its weights may be fewer."""
