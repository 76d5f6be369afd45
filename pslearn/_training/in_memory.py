"""The backend for examples in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, MemoryShard, Packed, with_unit_mean
from pslearn._training.backend import Expired, Piece
from pslearn._training.lanes import descend
from pslearn.solvers import Descent, Penalty


@dataclass(frozen=True, eq=False)
class InMemory:
    """See `Backend`."""

    data: Packed
    examples: Examples

    @classmethod
    def of(cls, data: Packed) -> "InMemory":
        """The examples that have a label and a weight, with weights scaled to a mean of 1."""
        examples = data.labelled()
        if data.sample_weight is not None and len(examples):
            data = replace(data, sample_weight=with_unit_mean(data.sample_weight, examples))
        return cls(data, examples)

    @property
    def n_examples(self) -> int:
        return len(self.examples)

    def pieces(self) -> Iterator[Piece]:
        if self.n_examples:
            yield Piece(self.data, self.examples)

    def split(self, held: NDArray[np.int64], n_parts: float) -> tuple["InMemory", "InMemory"]:
        rest = np.delete(self.examples, held)
        return InMemory(self.data, rest), InMemory(self.data, self.examples[held])

    def whole(self) -> Piece | None:
        return Piece(self.data, self.examples)

    def gather(self, positions: NDArray[np.int64]) -> Piece:
        return Piece(self.data, self.examples[positions])

    def fingerprint(self) -> list[Any]:
        return MemoryShard(self.data).fingerprint()

    def anchor(self, risk: Any, w: NDArray) -> NDArray:
        return risk.subtracted_argmax(Piece(self.data, self.examples), w)

    def add_gradient(self, risk: Any, w: NDArray, gradient: NDArray | None) -> float:
        return risk.add_piece(Piece(self.data, self.examples), w, gradient, risk.anchor)

    def epoch(
        self,
        risk: Any,
        descent: Descent,
        penalty: Penalty,
        rng: np.random.Generator,
        expired: Expired,
    ) -> float:
        run = Piece(self.data, rng.permutation(self.examples))
        return descend(risk, descent, penalty, [run], expired).objective
