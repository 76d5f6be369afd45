"""A compiled structure over a scorer: the layout of their weights, and passes over packed data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from pslearn._common import thread_map
from pslearn._core import passes
from pslearn._core.oracle import Oracle
from pslearn._data import Examples, Packed, aligned_zeros, padded
from pslearn._losses import Formula
from pslearn._predictors.predictor import Predictor
from pslearn._scorers import Linear, Scorer
from pslearn.structures import CompiledStructure

T = TypeVar("T")

_TABLE_ENTRIES = 1 << 16  # scores per chunk of a pass: its tables stay in the cache
_CACHED_WEIGHTS = 1 << 16  # so few are read from the cache, where alignment decides the speed
_WAVE_ENTRIES = 1 << 20  # of the residuals that one thread makes before they are added up


class _Evaluated(NamedTuple):
    chunk: Examples
    values: NDArray
    residual: NDArray
    norms: NDArray[np.float32]
    pairwise: NDArray


@dataclass(frozen=True)
class CompiledPredictor(Predictor):
    """Its weights are one (n_rows, stride) matrix: the pairwise rows, then the scorer's.

    Columns from ``n_states`` on are padding and stay zero.
    """

    structure: CompiledStructure
    n_features: int
    scorer: Scorer = field(default_factory=Linear, kw_only=True)

    @cached_property
    def shape(self) -> tuple[int, int]:
        stride = self.structure.stride
        return self.structure.n_pairwise_rows + self.scorer.n_rows(self.n_features, stride), stride

    @property
    def n_weights(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def n_state_rows(self) -> int:
        """The first rows of the weights, which have a column for each state."""
        return self.structure.n_pairwise_rows + self.scorer.n_state_rows(self.n_features)

    def split(self, w: NDArray) -> tuple[NDArray, NDArray]:
        """Views of the pairwise rows, and of the scorer's."""
        matrix, n_pairwise = w.reshape(self.shape), self.structure.n_pairwise_rows
        return matrix[:n_pairwise], matrix[n_pairwise:]

    def initial_weights(self) -> NDArray[np.float32]:
        weights = aligned_zeros(self.shape, np.float32)
        self.scorer.initialise(self.split(weights)[1])
        return weights

    def scaled(self, w: NDArray, factor: float) -> NDArray:
        scaled = w * factor
        self.scorer.rescale(self.split(scaled)[1], self.split(w)[1], factor)
        return scaled

    def shift_scores(self, w: NDArray, offsets: NDArray[np.float64]) -> None:
        self.split(w)[1][0, : len(offsets)] += offsets

    def restricted(self, used: NDArray[np.bool_]) -> tuple[Self, NDArray[np.bool_]] | None:
        """A predictor of fewer sparse features, and which: at least the ``used`` ones."""
        if (found := self.scorer.restricted(used)) is None:
            return None
        scorer, kept = found
        return replace(self, n_features=self.n_features - int((~kept).sum()), scorer=scorer), kept

    def rows_of(self, kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which rows of the weights remain when the predictor is `restricted` to ``kept``."""
        rows = np.ones(self.shape[0], bool)
        end = self.structure.n_pairwise_rows + 1 + self.n_features
        rows[end - len(kept) : end] = kept
        return rows

    def work_per_part(self, data: Packed) -> int:
        rows, stride = data.rows, self.structure.stride
        scoring = stride * rows.mean_width + self.scorer.work(rows, stride)
        return scoring + self.structure.work_per_part(data)

    def chunks(self, data: Packed, examples: Examples) -> list[Examples]:
        return data.chunks(examples, _TABLE_ENTRIES // self.structure.stride)

    def unary(
        self, data: Packed, examples: Examples, w: NDArray, labelled_only: bool = False
    ) -> NDArray:
        """The stacked, padded unary scores."""
        rows = self.split(w)[1]
        return self.scorer.score(data, examples, rows, self.structure.n_states, labelled_only)

    def map_scores(
        self,
        function: Callable[[Oracle, Examples, NDArray], T],
        data: Packed,
        w: NDArray,
        examples: Examples | None = None,
        table: NDArray | None = None,
        n_threads: int = 1,
    ) -> list[T]:
        """``function(oracle, chunk, unary)`` for each chunk; ``table[code]`` is added to unary."""
        idle: list[Oracle] = []
        table = None if table is None else padded(table, w.dtype)

        def run(chunk: Examples) -> T:
            try:
                oracle = idle.pop()
            except IndexError:
                oracle = self.structure.oracle(data, w.dtype)
            unary = self.unary(data, chunk, w)
            if table is not None:
                passes.augment(data.batch, chunk, table, unary)
            result = function(oracle, chunk, unary)
            idle.append(oracle)
            return result

        chunks = self.chunks(data, data.everything if examples is None else examples)
        with thread_map(min(n_threads, len(chunks))) as each:
            return each(run, chunks)

    def scores(self, data: Packed, w: NDArray, n_threads: int = 1) -> NDArray:
        k = self.structure.n_states
        found = self.map_scores(
            lambda oracle, chunk, unary: unary[:, :k], data, w, n_threads=n_threads
        )
        return np.concatenate([np.empty((0, k), w.dtype), *found])

    def decode(
        self,
        data: Packed,
        w: NDArray,
        examples: Examples | None = None,
        *,
        table: NDArray | None = None,
        pairwise: NDArray | None = None,
        n_threads: int = 1,
    ) -> NDArray[np.int32]:
        scores = self.split(w)[0] if pairwise is None else pairwise

        def best(oracle: Oracle, chunk: Examples, unary: NDArray) -> NDArray:
            return self.structure.argmax(oracle, data, chunk, unary, scores)

        found = self.map_scores(best, data, w, examples, table, n_threads)
        return np.concatenate([np.empty(0, np.int32), *found])

    def marginals(
        self,
        data: Packed,
        w: NDArray,
        examples: Examples | None = None,
        *,
        temperature: float = 1.0,
        table: NDArray | None = None,
        pairwise: NDArray | None = None,
        n_threads: int = 1,
    ) -> NDArray:
        scores, k = self.split(w)[0] if pairwise is None else pairwise, self.structure.n_states

        def marginals(oracle: Oracle, chunk: Examples, unary: NDArray) -> NDArray:
            out = np.empty_like(unary)
            passes.marginalize(oracle, data.batch, chunk, unary, scores, temperature, out)
            return out[:, :k]

        found = self.map_scores(marginals, data, w, examples, table, n_threads)
        return np.concatenate([np.empty((0, k), w.dtype), *found])

    def soft_maxima(
        self,
        data: Packed,
        w: NDArray,
        examples: Examples,
        temperature: float,
        table: NDArray | None = None,
    ) -> NDArray[np.float64]:
        """Each example's log Z, times the temperature."""

        def values(oracle: Oracle, chunk: Examples, unary: NDArray) -> NDArray:
            arguments = oracle, data.batch, chunk, unary, self.split(w)[0], temperature
            return passes.marginalize(*arguments, np.empty_like(unary))

        return np.concatenate([np.empty(0), *self.map_scores(values, data, w, examples, table)])

    def add_gradient(
        self,
        data: Packed,
        examples: Examples,
        formula: Formula,
        w: NDArray,
        gradient: NDArray | None,
        frozen: NDArray[np.int32] | None,
        n_threads: int,
    ) -> float:
        """Threads share out a wave of chunks. Meanwhile up to half of them add the last wave's
        residuals, each to its own rows of the gradient. Every sum is thus taken in one order, and
        the result is the same for any number of threads.
        """
        if w.ctypes.data % 32 and w.size <= _CACHED_WEIGHTS:
            w, given = aligned_zeros(w.shape, w.dtype), w
            w[:] = given
        chunks = self.chunks(data, examples)
        n_threads = max(1, min(n_threads, len(chunks)))
        idle = self.structure.evaluators(data, formula, w.dtype, n_threads)
        wave = 1
        if n_threads > 1:  # a chunk can be a whole image, so they are counted by their size
            entries = int(data.lengths[examples].sum()) * self.structure.stride
            wave = n_threads * max(1, _WAVE_ENTRIES * len(chunks) // max(entries, 1))
        n_owners = max(1, n_threads // 2)  # few, since each must look at every feature
        pairwise, rows = self.split(w)
        if gradient is None:
            n_owners, pairwise_gradient = 0, np.zeros(pairwise.shape)
        else:
            pairwise_gradient, row_gradient = self.split(gradient)

        def evaluate(chunk: Examples) -> _Evaluated:
            evaluator = idle.pop()
            unary = self.unary(data, chunk, w, evaluator.skips_missing)
            residual, norms = np.empty_like(unary), np.empty(len(unary), np.float32)
            counts = np.zeros(pairwise.shape)
            try:
                values = passes.evaluate(
                    evaluator, data.batch, chunk, unary, pairwise, residual, norms, counts, frozen
                )
            finally:
                idle.append(evaluator)
            return _Evaluated(chunk, values, residual, norms, counts)

        def scatter(done: list[_Evaluated], owner: int) -> None:
            for one in done:
                self.scorer.add_gradient(
                    data, one.chunk, rows, one.residual, one.norms, row_gradient, (owner, n_owners)
                )

        values, done = [np.empty(0)], list[_Evaluated]()
        with thread_map(n_threads) as each:
            for first in range(0, len(chunks) + wave, wave):
                jobs: list[Callable] = [partial(scatter, done, owner) for owner in range(n_owners)]
                jobs += [partial(evaluate, chunk) for chunk in chunks[first : first + wave]]
                done = each(lambda job: job(), jobs)[n_owners:]
                for one in done:
                    values.append(one.values)
                    pairwise_gradient += one.pairwise
        return float(np.concatenate(values).sum())
