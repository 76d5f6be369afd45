"""What the built-in structures share: the layout of their weights, and passes over packed data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._common import thread_map
from pslearn._core import passes
from pslearn._core.chain import IndependentOracle
from pslearn._core.evaluator import Evaluator
from pslearn._core.oracle import Oracle, padded_width
from pslearn._data import Examples, Packed, aligned_zeros, padded
from pslearn._losses import Formula, evaluators
from pslearn._scorers import Linear, Moments, Scorer, Stepper, Whitening
from pslearn.solvers import Descent, Penalty, Planes
from pslearn.structures._batch import BatchStructure
from pslearn.structures._batch_pass import batch_pass
from pslearn.structures._example_planes import example_planes

T = TypeVar("T")

_TABLE_ENTRIES = 1 << 16  # scores per chunk of a pass: its tables stay in the cache
# The step of a row that has seen no gradient is _RATE / sqrt(_CAUTION * |features|^2). Both were
# chosen on development splits of chunking, entity, part-of-speech and handwriting data.
_RATE = 5.0
_CAUTION = 6.0
# A pairwise row is met as often as one state is, and its errors come in runs. From 5 to 15, L-BFGS
# took the fewest iterations on handwriting and motion.
_PAIRWISE_MOMENT = 8.0


@dataclass(frozen=True)
class CompiledStructure(BatchStructure):
    """A structure whose oracle runs in ``_core``.

    Its weights are one (n_rows, stride) matrix: the oracle's pairwise rows, then the scorer's.
    Columns from ``n_states`` on are padding and stay zero.
    """

    n_states: int
    n_features: int
    scorer: Scorer = field(default_factory=Linear, kw_only=True)

    exact = has_marginals = takes_float32 = True

    def oracle(self, data: Packed, dtype: DTypeLike) -> Oracle:
        """A new oracle for ``data``, for one thread."""
        raise NotImplementedError

    @property
    def n_pairwise_rows(self) -> int:
        return 0

    @property
    def has_pairwise(self) -> bool:
        return self.n_pairwise_rows > 0

    @property
    def convex(self) -> bool:
        return self.scorer.convex

    @property
    def n_pairwise_blocks(self) -> int:
        """How many from-to tables of ``n_states`` rows the pairwise rows begin with."""
        return 0

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        return np.empty(0, np.int64)

    def evaluators(self, data: Packed, loss: Formula, dtype: DTypeLike, n: int) -> list[Evaluator]:
        if loss.independent:
            rows = self.n_pairwise_rows
            return evaluators(
                loss, [IndependentOracle(self.n_states, dtype, rows) for _ in range(n)]
            )
        return evaluators(loss, [self.oracle(data, dtype) for _ in range(n)])

    def work_per_part(self, data: Packed) -> int:
        width = data.rows.n_dense + len(data.rows.indices) // max(len(data.rows), 1)
        linear = self.stride * (64 + width + self.n_pairwise_rows)
        return linear + self.scorer.work(data.rows, self.stride)

    def moments(self, data: Packed) -> Moments | None:
        return Moments(data.rows) if self.scorer.linear else None

    def whitening(self, moments: Moments, ridge: float) -> Whitening:
        return Whitening(moments, ridge, self.n_pairwise_rows, _PAIRWISE_MOMENT / self.n_states)

    def scaled(self, w: NDArray, factor: float) -> NDArray:
        scaled = w * factor
        self.scorer.rescale(self.split(scaled)[1], self.split(w)[1], factor)
        return scaled

    def shift_scores(self, w: NDArray, offsets: NDArray[np.float64]) -> None:
        self.split(w)[1][0, : len(offsets)] += offsets

    def compact(self, data: Packed, examples: Examples) -> tuple[Self, Packed] | None:
        if data.geometry is not None or not data.rows.n_sparse:
            return None
        data = data.compact(examples)
        n_features = data.rows.n_dense + data.rows.n_sparse
        scorer = self.scorer.for_sample(data.rows)
        return replace(self, n_features=n_features, scorer=scorer), data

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
        return batch_pass(self, data, examples, formula, w, gradient, frozen, n_threads)

    def descent(self, formula: Formula, squared_norm: float, start: NDArray | None) -> Descent:
        weights = aligned_zeros(self.shape, np.float32)
        if start is None:
            self.scorer.initialise(self.split(weights)[1])
        else:
            weights.ravel()[:] = start
        rate = _RATE * formula.margin / np.sqrt(squared_norm)
        descent = Descent.at(weights, float(rate), _CAUTION * formula.pull**2)
        return self.scorer.adapt(descent, self.n_pairwise_rows, formula.margin)

    def example_planes(
        self,
        data: Packed,
        examples: Examples,
        formula: Formula,
        frozen: NDArray[np.int32] | None,
        alpha: float,
        max_bytes: int,
        n_threads: int,
    ) -> Planes | None:
        return example_planes(self, data, examples, formula, frozen, alpha, max_bytes, n_threads)

    def stepper(self, descent: Descent, penalty: Penalty) -> Stepper:
        return self.scorer.stepper(descent, penalty, self.nonnegative)

    def evaluator(self, data: Packed, formula: Formula) -> Evaluator:
        return self.evaluators(data, formula, np.float32, 1)[0]

    def carry(self, old: NDArray, n_old_pairwise: int, states: NDArray, new: NDArray) -> None:
        """Copy an earlier model's weight matrix, whose state k is now ``states[k]``, to ``new``.

        Pairwise rows are taken to come in blocks of one row per state, then single rows.
        """
        k, n_pairwise = len(states), self.n_pairwise_rows
        n_blocks = self.n_pairwise_blocks
        places = np.concatenate(
            [
                (np.arange(n_blocks)[:, None] * self.n_states + states).ravel(),
                np.arange(n_blocks * self.n_states, n_pairwise),
            ]
        )
        places = places[:n_old_pairwise]  # either model may have single rows that the other lacks
        new[np.ix_(places, states)] = old[: len(places), :k]
        columns = slice(k) if np.array_equal(states, np.arange(k)) else states
        new[n_pairwise : n_pairwise + len(old) - n_old_pairwise, columns] = old[n_old_pairwise:, :k]

    @property
    def stride(self) -> int:
        return padded_width(self.n_states)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_pairwise_rows + self.scorer.n_rows(self.n_features, self.stride), self.stride

    @property
    def n_state_rows(self) -> int:
        """The first rows of the weights, which have a column for each state."""
        return self.n_pairwise_rows + self.scorer.n_state_rows(self.n_features)

    @property
    def n_weights(self) -> int:
        return self.shape[0] * self.shape[1]

    def split(self, w: NDArray) -> tuple[NDArray, NDArray]:
        """Views of the pairwise rows, and of the scorer's."""
        matrix = w.reshape(self.shape)
        return matrix[: self.n_pairwise_rows], matrix[self.n_pairwise_rows :]

    def chunks(self, data: Packed, examples: Examples) -> list[Examples]:
        return data.chunks(examples, _TABLE_ENTRIES // self.stride)

    def unary(
        self, data: Packed, examples: Examples, w: NDArray, labelled_only: bool = False
    ) -> NDArray:
        """The stacked, padded unary scores."""
        return self.scorer.score(data, examples, self.split(w)[1], self.n_states, labelled_only)

    def scores(self, data: Packed, w: NDArray, n_threads: int = 1) -> NDArray:
        found = self.map_scores(
            lambda oracle, chunk, unary: unary[:, : self.n_states], data, w, n_threads=n_threads
        )
        return np.concatenate([np.empty((0, self.n_states), w.dtype), *found])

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
                oracle = self.oracle(data, w.dtype)
            unary = self.unary(data, chunk, w)
            if table is not None:
                passes.augment(data.batch, chunk, table, unary)
            result = function(oracle, chunk, unary)
            idle.append(oracle)
            return result

        chunks = self.chunks(data, data.everything if examples is None else examples)
        with thread_map(min(n_threads, len(chunks))) as each:
            return each(run, chunks)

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
            return passes.decode(oracle, data.batch, chunk, unary, scores)

        found = self.map_scores(best, data, w, examples, table, n_threads)
        return np.concatenate([np.empty(0, np.int32), *found])

    def posterior(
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
        scores = self.split(w)[0] if pairwise is None else pairwise

        def marginals(oracle: Oracle, chunk: Examples, unary: NDArray) -> NDArray:
            out = np.empty_like(unary)
            passes.marginalize(oracle, data.batch, chunk, unary, scores, temperature, out)
            return out[:, : self.n_states]

        found = self.map_scores(marginals, data, w, examples, table, n_threads)
        return np.concatenate([np.empty((0, self.n_states), w.dtype), *found])
