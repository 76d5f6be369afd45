"""Kernels under pytest-benchmark: ``pytest benchmarks/kernel_cases.py``.

Each case notes the work of one call, so that the ``kernels`` job can hold its time against the
two limits that are measured here too.
"""

import numpy as np
import pytest

from pslearn._core import kernels, passes
from pslearn._data import aligned_zeros
from pslearn._data.packed import Packed
from pslearn._data.rows import Rows
from pslearn._predictors import CompiledPredictor
from pslearn.structures import CompiledChain

N_TOKENS, LENGTH = 20_000, 25
N_FEATURES = 340_000  # as in chunking
OFFSETS = np.arange(0, N_TOKENS + 1, LENGTH)


@pytest.fixture(params=kernels.PATHS)
def path(request, benchmark):
    before = kernels.current_path()
    kernels.use_path(request.param)
    benchmark.extra_info.update(path=request.param, tokens=N_TOKENS)
    yield
    kernels.use_path(before)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def score(benchmark, rows, n_labels):
    data, chain = (
        Packed(rows, OFFSETS),
        CompiledPredictor(CompiledChain(n_labels), rows.n_sparse + rows.n_dense),
    )
    w = aligned_zeros(chain.shape, np.float32)
    w[:, :n_labels] = 0.5
    weights, out = chain.split(w)[1], np.empty((N_TOKENS, chain.shape[1]), np.float32)
    benchmark(passes.score, data.features, data.batch, data.everything, weights, n_labels, out)
    assert out[0, 0] != 0


def chain_arguments(n_labels):
    data, chain = (
        Packed(Rows.from_dense(np.empty((N_TOKENS, 0))), OFFSETS),
        CompiledChain(n_labels),
    )
    unary, pairwise = normal(N_TOKENS, chain.stride), normal(chain.n_pairwise_rows, chain.stride)
    unary[:, n_labels:] = pairwise[:, n_labels:] = 0
    return chain.oracle(data, np.float32), data.batch, data.everything, unary, pairwise


def test_arithmetic_limit(benchmark):
    """BLAS on matrices that fit the cache keeps every multiply-add unit busy."""
    a, out = normal(384, 384), np.empty((384, 384), np.float32)
    benchmark.extra_info.update(limit="pairs", pairs=384**3)
    benchmark(np.matmul, a, a, out=out)


def test_memory_limit(benchmark):
    """BLAS reading, in order, a table as large as the sparse case's weights."""
    table, vector = normal(N_FEATURES * 24 // 1024, 1024), normal(1024)
    benchmark.extra_info.update(limit="bytes", bytes=table.nbytes)
    benchmark(np.matmul, table, vector)


def test_sparse_scores(benchmark, path):
    indices = np.random.default_rng(0).integers(N_FEATURES, size=20 * N_TOKENS, dtype=np.int32)
    indptr, dense = np.arange(0, len(indices) + 1, 20), np.empty((N_TOKENS, 0), np.float32)
    name = "Scores of 20 random sparse features, 23 labels"
    benchmark.extra_info.update(kernel=name, bytes=len(indices) * (23 + 1) * 4)
    score(benchmark, Rows(indptr, indices, None, dense, N_FEATURES), 23)


def test_dense_scores(benchmark, path):
    name = "Scores of 128 dense features, 26 labels"
    benchmark.extra_info.update(kernel=name, pairs=N_TOKENS * 128 * 26)
    score(benchmark, Rows.from_dense(normal(N_TOKENS, 128)), 26)


@pytest.mark.parametrize("n_labels", [9, 23, 45])
def test_viterbi(benchmark, path, n_labels):
    pairs = (N_TOKENS - N_TOKENS // LENGTH) * n_labels**2
    benchmark.extra_info.update(kernel=f"Viterbi, {n_labels} labels", pairs=pairs)
    assert benchmark(passes.decode, *chain_arguments(n_labels)).max() == n_labels - 1


def test_forward_backward(benchmark, path):
    pairs = 2 * (N_TOKENS - N_TOKENS // LENGTH) * 23**2
    benchmark.extra_info.update(kernel="Forward-backward, 23 labels", pairs=pairs)
    arguments = chain_arguments(23)
    out = np.empty_like(arguments[3])
    benchmark(passes.marginalize, *arguments, 1.0, out)
    assert out[0, :23].sum() == pytest.approx(1, abs=1e-4)
