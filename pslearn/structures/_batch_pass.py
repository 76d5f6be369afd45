"""The loss and gradient of many examples of a compiled structure, on one thread or several."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._common import thread_map
from pslearn._core import passes
from pslearn._data import Examples, Packed, aligned_zeros
from pslearn._losses import Formula

_CACHED_WEIGHTS = 1 << 16  # so few are read from the cache, where alignment decides the speed
_WAVE_ENTRIES = 1 << 20  # of the residuals that one thread makes before they are added up


class _Evaluated(NamedTuple):
    chunk: Examples
    values: NDArray
    residual: NDArray
    norms: NDArray[np.float32]
    pairwise: NDArray


def batch_pass(
    structure: Any,
    data: Packed,
    examples: Examples,
    formula: Formula,
    w: NDArray,
    gradient: NDArray | None,
    frozen: NDArray[np.int32] | None,
    n_threads: int,
) -> float:
    """See `BatchStructure.add_gradient`.

    Threads share out a wave of chunks. Meanwhile up to half of them add the last wave's residuals,
    each to its own rows of the gradient. Every sum is thus taken in one order, and the result is
    the same for any number of threads.
    """
    if w.ctypes.data % 32 and w.size <= _CACHED_WEIGHTS:
        w, given = aligned_zeros(w.shape, w.dtype), w
        w[:] = given
    chunks = structure.chunks(data, examples)
    n_threads = max(1, min(n_threads, len(chunks)))
    idle = structure.evaluators(data, formula, w.dtype, n_threads)
    wave = 1
    if n_threads > 1:  # a chunk can be a whole image, so they are counted by their size
        entries = int(data.lengths[examples].sum()) * structure.stride
        wave = n_threads * max(1, _WAVE_ENTRIES * len(chunks) // max(entries, 1))
    n_owners = max(1, n_threads // 2)  # few, since each must look at every feature
    pairwise, rows = structure.split(w)
    if gradient is None:
        n_owners, pairwise_gradient = 0, np.zeros(pairwise.shape)
    else:
        pairwise_gradient, row_gradient = structure.split(gradient)

    def evaluate(chunk: Examples) -> _Evaluated:
        evaluator = idle.pop()
        unary = structure.unary(data, chunk, w, evaluator.skips_missing)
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
            structure.scorer.add_gradient(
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
