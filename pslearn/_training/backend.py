"""Where a problem's examples are kept, and where its passes run."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed
from pslearn.solvers import Descent, Penalty

Expired = Callable[[], bool]


class Piece(NamedTuple):
    """Data in memory, and the examples of it that count."""

    data: Packed
    examples: Examples


class Backend(Protocol):
    """Memory, shards on disk, or a cluster. ``risk`` is the `MeanLoss` that asks for a pass."""

    @property
    def n_examples(self) -> int: ...

    def pieces(self) -> Iterator[Piece]:
        """Each piece that has examples, loaded in turn."""

    def split(self, held: NDArray[np.int64], n_parts: float) -> tuple["Backend", "Backend"]:
        """The other examples, and those at the sorted positions ``held``, of about ``n_parts``."""

    def whole(self) -> Piece | None:
        """All the examples, if they are kept in memory."""

    def gather(self, positions: NDArray[np.int64]) -> Piece:
        """The examples at these sorted positions, in memory."""

    def fingerprint(self) -> list[Any]:
        """Values that tell this data from other data."""

    def anchor(self, risk: Any, w: NDArray) -> NDArray:
        """What a majoriser must keep to know the subtracted term's argmax at ``w``."""

    def add_gradient(self, risk: Any, w: NDArray, gradient: NDArray | None) -> float:
        """Return the sum of the weighted losses, and add its gradient to ``gradient``, if given."""

    def epoch(
        self,
        risk: Any,
        descent: Descent,
        penalty: Penalty,
        rng: np.random.Generator,
        expired: Expired,
    ) -> float:
        """One step for each example. Returns the objective, from the losses met on the way."""
