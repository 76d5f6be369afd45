"""Labelled examples of one structure: all that the recipe of a fit sees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, Tables
from pslearn._losses import Formula
from pslearn._training.backend import Backend
from pslearn._training.in_memory import InMemory
from pslearn._training.mean_loss import MeanLoss
from pslearn.structures import BatchStructure

_FEWEST_THINNED = 500  # examples; the labels of one tend to fail together


@dataclass(frozen=True, eq=False)
class Problem:
    """Examples with no label or no weight are left out."""

    structure: BatchStructure
    tables: Tables
    backend: Backend
    counts: NDArray[np.int64]  # how often each code occurs
    work_per_code: float
    squared_norm: float  # the mean of a part's features, bias included
    n_threads: int = 1

    @classmethod
    def on(
        cls, structure: BatchStructure, tables: Tables, backend: Backend, n_threads: int = 1
    ) -> "Problem":
        """Reads each piece once."""
        counts, n_parts, work, squares = np.zeros(len(tables.cost), np.int64), 0, 0.0, 0.0
        for data, examples in backend.pieces():
            size = int(data.lengths[examples].sum())
            counts += structure.count_codes(data, examples, len(counts))
            n_parts += size
            work += size * structure.work_per_part(data)
            squares += size * structure.squared_norm(data, examples)
        work_per_code, squared_norm = work / max(counts.sum(), 1), squares / max(n_parts, 1)
        return cls(structure, tables, backend, counts, work_per_code, squared_norm or 1, n_threads)

    @classmethod
    def of(
        cls, structure: BatchStructure, data: Packed, tables: Tables, n_threads: int = 1
    ) -> "Problem":
        """The problem of data in memory."""
        return cls.on(structure, tables, InMemory.of(data), n_threads)

    @property
    def n_examples(self) -> int:
        return self.backend.n_examples

    @property
    def n_labelled(self) -> int:
        return int(self.counts[1:].sum())

    @property
    def work(self) -> float:
        """Roughly the multiply-adds of one pass."""
        return float(self.counts.sum() * self.work_per_code)

    @cached_property
    def moments(self) -> Any:
        """Of the features. The first piece stands for all."""
        return self.structure.moments(next(self.backend.pieces()).data)

    @cached_property
    def n_steps(self) -> int:
        """The stochastic steps of an epoch. The first piece stands for all."""
        data, examples = next(self.backend.pieces())
        pieces = self.structure.in_pieces(data, examples)
        return self.n_examples * (len(examples if pieces is None else pieces[1])) // len(examples)

    def in_pieces(self) -> "Problem":
        """The same with long examples cut up, for a problem in memory."""
        pieces = self.structure.in_pieces(*next(self.backend.pieces()))
        return self if pieces is None else self._within(InMemory(*pieces))

    def risk(self, formula: Formula) -> MeanLoss:
        convex = self.structure.convex and formula.is_convex(self.counts)
        return MeanLoss(self, formula, convex)

    def errors(self, w: NDArray) -> NDArray[np.float64]:
        """Each example's weighted partial loss, by the cost table, for the argmax at ``w``."""
        found = [
            self.structure.errors(data, examples, w, self.tables.cost, self.n_threads)
            * data.weights_of(examples)
            for data, examples in self.backend.pieces()
        ]
        return np.concatenate(found)

    def partial_loss(self, w: NDArray) -> float:
        """The mean cost of a labelled part."""
        return float(self.errors(w).sum() + self.counts @ self.tables.cost_offset) / self.n_labelled

    @property
    def constant_loss(self) -> float:
        """The partial loss of the best answer that ignores the features."""
        least = (self.counts @ self.tables.cost).min()
        return float(least + self.counts @ self.tables.cost_offset) / self.n_labelled

    def log_losses(self, w: NDArray, temperature: float) -> NDArray[np.float64]:
        """Each example's weighted sum of -log P(code) over its labelled parts."""
        found = [
            self.structure.log_losses(data, examples, w, self.tables, temperature)
            * data.weights_of(examples)
            for data, examples in self.backend.pieces()
        ]
        return np.concatenate(found)

    def chances(self, w: NDArray, temperature: float) -> tuple[NDArray[np.int32], NDArray]:
        """The labelled parts' codes, and their class marginals."""
        codes, chances, n_classes = [], [], len(self.tables.task_cost)
        for data, examples in self.backend.pieces():
            own = data.codes_of(examples)
            marginals = self.structure.class_chances(data, w, n_classes, temperature, examples)
            codes.append(own[own != 0])
            chances.append(marginals[own != 0])
        return np.concatenate(codes), np.concatenate(chances)

    def split(self, held: NDArray[np.int64]) -> tuple["Problem", "Problem"]:
        """The other examples, and those at the sorted positions ``held``. Weights fit both."""
        rest, apart = self.backend.split(held, self.counts.sum() * len(held) / self.n_examples)
        other = self._within(apart)
        return replace(self, backend=rest, counts=self.counts - other.counts), other

    def thinned(self, n_labels: int) -> "Problem":
        """Evenly spaced examples with about so many labels or more, for the same weights."""
        step = min(self.n_labelled // n_labels, self.n_examples // _FEWEST_THINNED)
        return self if step < 2 else self.split(np.arange(0, self.n_examples, step))[1]

    def sample(self, positions: NDArray[np.int64]) -> "Problem":
        """The examples at these sorted positions, in memory. Its weights may be fewer."""
        data, examples = self.backend.gather(positions)
        if compact := self.structure.compact(data, examples):
            structure, data = compact
            return Problem.on(structure, self.tables, InMemory(data, data.everything))
        return replace(self._within(InMemory(data, examples)), n_threads=1)

    def _within(self, backend: Backend) -> "Problem":
        counts = np.zeros(len(self.counts), np.int64)
        for data, examples in backend.pieces():
            counts += self.structure.count_codes(data, examples, len(counts))
        return replace(self, backend=backend, counts=counts)
