"""The predictor of many yes-or-no labels, which it reads from a `LabelTable` a chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pslearn._core.oracle import Oracle
from pslearn._data import MISSING, Examples, Packed, Tables
from pslearn._predictors.compiled import CompiledPredictor
from pslearn._predictors.predictor import LEAST_PROBABILITY
from pslearn.structures import MultiLabel


@dataclass(frozen=True)
class MultiLabelPredictor(CompiledPredictor):
    structure: MultiLabel

    def shift_scores(self, w: NDArray, offsets: NDArray[np.float64]) -> None:
        self.split(w)[1][0, self.structure.yes] += offsets[1] - offsets[0]

    def take(self, data: Packed, examples: Examples) -> Packed:
        return replace(data.take(examples), geometry=data.geometry.take(examples))

    def count_codes(self, data: Packed, examples: Examples, n_codes: int) -> NDArray[np.int64]:
        return data.geometry.take(examples).counts(n_codes)

    def errors(
        self, data: Packed, examples: Examples, w: NDArray, cost: NDArray, n_threads: int
    ) -> NDArray[np.float64]:
        decide = self.structure.decide
        return self.totals(data, examples, w, lambda codes, u: cost[codes, decide(u)], n_threads)

    def log_losses(
        self, data: Packed, examples: Examples, w: NDArray, tables: Tables, temperature: float
    ) -> NDArray[np.float64]:
        no, yes = np.exp(tables.evidence.T).astype(w.dtype)

        def losses(codes: NDArray, unary: NDArray) -> NDArray:
            seen = no[codes] + (yes - no)[codes] * self.structure.probabilities(unary, temperature)
            return -np.log(seen + LEAST_PROBABILITY) * (codes != MISSING)

        return self.totals(data, examples, w, losses, 1)

    def totals(
        self,
        data: Packed,
        examples: Examples,
        w: NDArray,
        losses: Callable[[NDArray, NDArray], NDArray],
        n_threads: int,
    ) -> NDArray[np.float64]:
        """Each example's sum of ``losses(codes, unary)``, taken a chunk at a time."""

        def total(oracle: Oracle, chunk: Examples, unary: NDArray) -> NDArray:
            return losses(data.geometry.take(chunk).dense(), unary).sum(axis=1, dtype=np.float64)

        return np.concatenate(self.map_scores(total, data, w, examples, n_threads=n_threads))
