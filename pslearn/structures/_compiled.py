"""What the built-in structures share: the layout of their weights, and passes over packed data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core import passes
from pslearn._core.evaluator import Evaluator
from pslearn._core.oracle import Oracle, padded_width
from pslearn._data import Examples, Packed
from pslearn._losses import Formula, evaluators
from pslearn._threads import thread_map

T = TypeVar("T")

_TABLE_ENTRIES = 1 << 16  # scores per chunk of a pass: its tables stay in the cache


@dataclass(frozen=True)
class CompiledStructure:
    """A structure whose oracle runs in ``_core``.

    Its weights are one (n_rows, stride) matrix: the oracle's pairwise rows, the bias, the dense
    features, then the sparse features. Columns from ``n_states`` on are padding and stay zero.
    """

    n_states: int
    n_features: int

    exact: ClassVar[bool] = True
    has_marginals: ClassVar[bool] = True

    def oracle(self, data: Packed, dtype: DTypeLike) -> Oracle:
        """A new oracle for ``data``, for one thread."""
        raise NotImplementedError

    @property
    def n_pairwise_rows(self) -> int:
        return 0

    @property
    def n_pairwise_blocks(self) -> int:
        """How many from-to tables of ``n_states`` rows the pairwise rows begin with."""
        return 0

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        """Flat indices of the weights that must not be negative."""
        return np.empty(0, np.int64)

    def evaluators(self, data: Packed, loss: Formula, dtype: DTypeLike, n: int) -> list[Evaluator]:
        return evaluators(loss, [self.oracle(data, dtype) for _ in range(n)])

    def work_per_part(self, data: Packed) -> int:
        """Roughly the multiply-adds of training on one part. It sizes calls and budgets."""
        width = data.rows.n_dense + len(data.rows.indices) // max(len(data.rows), 1)
        return self.stride * (64 + width + self.n_pairwise_rows)

    def complete_start(
        self, w: NDArray, shares: NDArray, errors: Callable[[NDArray], NDArray]
    ) -> None:
        """Fill in the pairwise weights of an additive start, which leaves them zero.

        ``shares`` estimates how common each class is, and ``errors`` gives each training
        example's partial loss at some weights.
        """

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
        new[np.ix_(places, states)] = old[:n_old_pairwise, :k]
        columns = slice(k) if np.array_equal(states, np.arange(k)) else states
        new[n_pairwise : n_pairwise + len(old) - n_old_pairwise, columns] = old[n_old_pairwise:, :k]

    @property
    def stride(self) -> int:
        return padded_width(self.n_states)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_pairwise_rows + 1 + self.n_features, self.stride

    @property
    def n_weights(self) -> int:
        return self.shape[0] * self.shape[1]

    def split(self, w: NDArray) -> tuple[NDArray, NDArray]:
        """Views of the pairwise rows, and of the bias and feature rows."""
        matrix = w.reshape(self.shape)
        return matrix[: self.n_pairwise_rows], matrix[self.n_pairwise_rows :]

    def chunks(self, data: Packed, examples: Examples) -> list[Examples]:
        return data.chunks(examples, _TABLE_ENTRIES // self.stride)

    def unary(
        self, data: Packed, examples: Examples, w: NDArray, labelled_only: bool = False
    ) -> NDArray:
        """The stacked, padded unary scores."""
        out = np.empty((int(data.lengths[examples].sum()), self.stride), w.dtype)
        rows = self.split(w)[1]
        passes.score(data.features, data.batch, examples, rows, self.n_states, out, labelled_only)
        return out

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
        """The best states, stacked. ``pairwise`` replaces the pairwise rows of ``w``."""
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
        """The stacked (parts, n_states) marginals; approximate without ``has_marginals``."""
        scores = self.split(w)[0] if pairwise is None else pairwise

        def marginals(oracle: Oracle, chunk: Examples, unary: NDArray) -> NDArray:
            out = np.empty_like(unary)
            passes.marginalize(oracle, data.batch, chunk, unary, scores, temperature, out)
            return out[:, : self.n_states]

        found = self.map_scores(marginals, data, w, examples, table, n_threads)
        return np.concatenate([np.empty((0, self.n_states), w.dtype), *found])
