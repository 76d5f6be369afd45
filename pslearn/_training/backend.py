"""Where a problem's examples are kept, and where its passes run."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, Subset
from pslearn._training.batch_loss import BatchLoss
from pslearn.solvers import ElasticNet, SGDState

Expired = Callable[[], bool]
Positions = NDArray[np.int64]  # sorted, among the labelled examples or among the unlabelled ones


class Backend(Protocol):
    """Memory, shards on disk, or a cluster. Passes see only the labelled examples."""

    @property
    def n_examples(self) -> int:
        """The labelled ones."""

    @property
    def n_unlabelled(self) -> int: ...

    def batches(self, with_unlabelled: bool = False) -> Iterator[Subset]:
        """Each batch that has examples, loaded in turn."""

    def select(self, labelled: Positions, unlabelled: Positions) -> Iterator[Subset]:
        """The same with only these examples."""

    def split(self, held: Positions) -> tuple["Backend", "Backend"]:
        """All the other examples, and these labelled ones."""

    def relabelled(self, function: Callable[[Packed], Packed]) -> "Backend":
        """The same examples, in ``function`` of each batch, and with weights whose mean is 1."""

    def whole(self) -> Subset | None:
        """All the labelled examples, if they are kept in memory."""

    def fingerprint(self) -> list[Any]:
        """Values that tell this data from other data."""

    def anchor(self, loss: BatchLoss, w: NDArray) -> NDArray:
        """What a majoriser must keep to know the subtracted term's argmax at ``w``."""

    def add_gradient(self, loss: BatchLoss, w: NDArray, gradient: NDArray | None) -> float:
        """Return the sum of the weighted losses, and add its gradient to ``gradient``, if given."""

    def epoch(
        self,
        loss: BatchLoss,
        state: SGDState,
        penalty: ElasticNet,
        rng: np.random.Generator,
        expired: Expired,
    ) -> float:
        """One step for each example. Returns the objective, from the losses met on the way."""
