"""The backend for examples in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, MemoryShard, Packed, Subset, with_unit_mean
from pslearn._training.backend import Expired, Positions
from pslearn._training.batch_loss import BatchLoss
from pslearn._training.workers import descend
from pslearn.solvers import ElasticNet, SGDState


@dataclass(frozen=True, eq=False)
class InMemory:
    """See `Backend`."""

    data: Packed
    examples: Examples
    unlabelled: Examples = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def of(cls, data: Packed, among: Examples | None = None) -> "InMemory":
        """The examples that have a weight, which is scaled to a mean of 1 on the labelled ones."""
        examples, unlabelled = data.labelled(), data.unlabelled()
        if among is not None:
            examples, unlabelled = (
                np.intersect1d(own, among, True) for own in (examples, unlabelled)
            )
        if data.sample_weight is not None and len(examples):
            data = replace(data, sample_weight=with_unit_mean(data.sample_weight, examples))
        return cls(data, examples, unlabelled)

    @property
    def n_examples(self) -> int:
        return len(self.examples)

    @property
    def n_unlabelled(self) -> int:
        return len(self.unlabelled)

    def batches(self, with_unlabelled: bool = False) -> Iterator[Subset]:
        examples = np.union1d(self.examples, self.unlabelled) if with_unlabelled else self.examples
        if len(examples):
            yield Subset(self.data, examples)

    def select(self, labelled: Positions, unlabelled: Positions) -> Iterator[Subset]:
        yield Subset(self.data, np.union1d(self.examples[labelled], self.unlabelled[unlabelled]))

    def split(self, held: Positions) -> tuple["InMemory", "InMemory"]:
        rest = replace(self, examples=np.delete(self.examples, held))
        return rest, InMemory(self.data, self.examples[held])

    def relabelled(self, function: Callable[[Packed], Packed]) -> "InMemory":
        return InMemory.of(function(self.data), np.union1d(self.examples, self.unlabelled))

    def whole(self) -> Subset | None:
        return Subset(self.data, self.examples)

    def fingerprint(self) -> list[Any]:
        return MemoryShard(self.data).fingerprint()

    def anchor(self, loss: BatchLoss, w: NDArray) -> NDArray:
        return loss.subtracted_argmax(self.data, self.examples, w)

    def add_gradient(self, loss: BatchLoss, w: NDArray, gradient: NDArray | None) -> float:
        return loss.add_gradient(self.data, self.examples, w, gradient, loss.anchor)

    def epoch(
        self,
        loss: BatchLoss,
        state: SGDState,
        penalty: ElasticNet,
        rng: np.random.Generator,
        expired: Expired,
    ) -> float:
        run = Subset(self.data, rng.permutation(self.examples))
        return descend(loss, state, penalty, [run], expired).objective
