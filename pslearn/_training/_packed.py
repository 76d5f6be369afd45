"""The problem of a built-in structure on examples in memory."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MISSING, Examples, Packed, Tables, offsets_of
from pslearn._losses import Formula
from pslearn._training._decisions import class_marginals
from pslearn._training._risk import PackedRisk
from pslearn.structures._compiled import CompiledStructure


def _sum_by_example(values: NDArray, lengths: NDArray[np.int64]) -> NDArray:
    return np.diff(np.concatenate([[0], np.cumsum(values)])[offsets_of(lengths)])


def labelled_examples(data: Packed) -> Examples:
    """The examples that have a label and a weight."""
    assert data.codes is not None
    filled = np.flatnonzero(data.lengths).astype(np.int64)
    examples = filled[np.maximum.reduceat(data.codes, data.offsets[filled]) != MISSING]
    return examples if data.sample_weight is None else examples[data.sample_weight[examples] > 0]


def with_unit_mean(weights: NDArray[np.float64], examples: Examples) -> NDArray[np.float64]:
    weights = weights / weights[examples].max()
    return weights / weights[examples].mean()


@dataclass(frozen=True, eq=False)
class PackedProblem:
    """See ``Problem``."""

    structure: CompiledStructure
    data: Packed
    tables: Tables
    examples: Examples
    n_threads: int = 1

    @classmethod
    def of(
        cls, structure: CompiledStructure, data: Packed, tables: Tables, n_threads: int = 1
    ) -> Self:
        """The problem of the examples that count, with their weights scaled to a mean of 1."""
        examples = labelled_examples(data)
        if data.sample_weight is not None and len(examples):
            data = replace(data, sample_weight=with_unit_mean(data.sample_weight, examples))
        return cls(structure, data, tables, examples, n_threads)

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        """The codes of these examples' parts, stacked."""
        assert self.data.codes is not None
        if len(self.examples) == len(self.data):
            return self.data.codes
        chosen = np.zeros(len(self.data), bool)
        chosen[self.examples] = True
        return self.data.codes[np.repeat(chosen, self.data.lengths)]

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.codes, minlength=len(self.tables.cost))

    @property
    def n_examples(self) -> int:
        return len(self.examples)

    @property
    def n_weights(self) -> int:
        return self.structure.n_weights

    @property
    def work(self) -> float:
        return float(len(self.codes) * self.structure.work_per_part(self.data))

    @property
    def squared_norm(self) -> float:
        return 1 + self.data.rows.mean_squared_norm

    @property
    def has_marginals(self) -> bool:
        return self.structure.has_marginals

    @property
    def has_pairwise(self) -> bool:
        return self.structure.n_pairwise_rows > 0

    def risk(self, loss: Formula) -> PackedRisk:
        convex = loss.is_convex(self.counts)
        return PackedRisk(self.structure, self.data, self.examples, loss, convex, self.n_threads)

    def errors(self, w: NDArray) -> NDArray[np.float64]:
        states = self.structure.decode(self.data, w, self.examples, n_threads=self.n_threads)
        lengths = self.data.lengths[self.examples]
        return _sum_by_example(self.tables.cost[self.codes, states], lengths) * self._weights

    def chances(self, w: NDArray, temperature: float) -> tuple[NDArray[np.int32], NDArray]:
        """The labelled parts' codes, and their class marginals."""
        known, n_classes = np.flatnonzero(self.codes), len(self.tables.task_cost)
        marginals = class_marginals(
            self.structure, self.data, w, n_classes, temperature, self.examples
        )
        return self.codes[known], marginals[known]

    def log_loss(self, w: NDArray, temperature: float) -> float:
        known = np.flatnonzero(self.codes)
        chances = np.exp(self.tables.evidence).astype(w.dtype)
        marginals = class_marginals(
            self.structure, self.data, w, chances.shape[1], temperature, self.examples
        )
        seen = np.einsum("vk,vk->v", marginals[known], chances[self.codes[known]])
        weights = np.repeat(self._weights, self.data.lengths[self.examples])[known]
        # The floor keeps one impossible label from deciding the temperature.
        return float(-np.log(seen + 1e-6) @ weights)

    @property
    def _weights(self) -> NDArray[np.float64]:
        given = self.data.sample_weight
        return np.ones(self.n_examples) if given is None else given[self.examples]

    def adjust_start(self, w: NDArray, offsets: NDArray[np.float64] | None) -> None:
        if offsets is None:
            seen = np.maximum(self.counts @ self.tables.virtual, 1)
            self.structure.complete_start(w, seen / seen.sum(), self.errors)
        else:
            self.structure.split(w)[1][0, : len(offsets)] += offsets

    def split(self, held: NDArray[np.int64]) -> tuple[Self, Self]:
        rest = replace(self, examples=np.delete(self.examples, held))
        return rest, replace(self, examples=self.examples[held])

    def sample(self, positions: NDArray[np.int64]) -> Self:
        chosen = replace(self, examples=self.examples[positions], n_threads=1)
        return chosen if len(positions) == len(self.data) else chosen.compact()

    def compact(self) -> Self:
        """The same on one thread, with weights only for the features that its examples use."""
        rows = self.data.rows
        if self.data.geometry is not None or not rows.n_sparse:
            return replace(self, n_threads=1)
        data = self.data.compact(self.examples)
        structure = replace(self.structure, n_features=rows.n_dense + data.rows.n_sparse)
        return replace(self, structure=structure, data=data, examples=data.everything, n_threads=1)
