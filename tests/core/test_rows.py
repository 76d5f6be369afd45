"""Scoring feature rows, and scattering a residual back to their weights."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from slow_chain import DTYPES, tolerance

from pslearn._core import passes
from pslearn._data import padded

pytestmark = [
    pytest.mark.usefixtures("vector_path"),
    pytest.mark.parametrize("dtype", DTYPES),
    pytest.mark.parametrize(("n_dense", "ones"), [(0, True), (0, False), (5, False)]),
]

WIDTHS = [1, *range(7, 145, 8)]
N_SPARSE = 800  # the wider tables are then large enough to be prefetched
OFFSETS = np.array([0, 3, 3, 9, 11], np.int64)
EXAMPLES = np.array([2, 3, 1, 0], np.int64)
PARTS = np.r_[3:11, 0:3]


def random_rows(rng, n_dense, ones):
    """Compiled features, and the same as a matrix whose first column is the bias."""
    indptr = np.cumsum([0, 0, 70, 1, *rng.integers(6, size=8)], dtype=np.int64)
    indices = rng.integers(40, size=indptr[-1]).astype(np.int32)
    values = np.ones(len(indices), "f4") if ones else rng.normal(size=len(indices)).astype("f4")
    dense = rng.normal(size=(11, n_dense)).astype(np.float32)
    sparse = csr_array((values.astype(float), indices, indptr), shape=(11, N_SPARSE)).toarray()
    features = passes.Features(indptr, indices, None if ones else values, dense, N_SPARSE)
    return features, np.column_stack([np.ones(11), dense, sparse])[PARTS]


def test_scores_are_features_times_weights(dtype, n_dense, ones):
    rng = np.random.default_rng(0)
    features, matrix = random_rows(rng, n_dense, ones)
    for k in WIDTHS:
        weights = padded(rng.normal(size=(matrix.shape[1], k)), dtype)
        out = np.empty((11, weights.shape[1]), dtype)
        passes.score(features, passes.Batch(OFFSETS), EXAMPLES, weights, k, out)
        np.testing.assert_allclose(out[:, :k], matrix @ weights[:, :k], atol=tolerance(dtype))
        assert np.isneginf(out[:, k:]).all()


@pytest.mark.parametrize("n_nonzero", [0, 1, 2, 3, None])
def test_scattering_is_the_transpose_however_many_owners_share_it(dtype, n_dense, ones, n_nonzero):
    rng = np.random.default_rng(1)
    features, matrix = random_rows(rng, n_dense, ones)
    norms = (np.arange(11) % 5 > 0).astype(np.float32)
    for k in WIDTHS:
        residual = padded(rng.normal(size=(11, k)), dtype)
        for row in residual[::2] if n_nonzero is not None else []:
            row[rng.permutation(k)[n_nonzero:]] = 0
        alone, shared = np.zeros((2, matrix.shape[1], residual.shape[1]), dtype)
        arguments = features, passes.Batch(OFFSETS), EXAMPLES, residual, norms
        passes.scatter(*arguments, alone)
        for owner in range(3):
            passes.scatter(*arguments, shared, owner, 3)
        expected = matrix.T @ (norms[:, None] * residual)
        np.testing.assert_allclose(alone, expected, atol=tolerance(dtype))
        np.testing.assert_array_equal(shared, alone)
