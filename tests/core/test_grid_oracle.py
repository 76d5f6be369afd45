import numpy as np
import pytest
from slow_grid import all_labellings, forbid_some, potts_scores, random_grid, scipy_cut

from pslearn._core import passes
from pslearn._core.grid import Potts, PottsOracle
from pslearn._data import padded


def decode_in_turn(grids, order, tables, dtype):
    """One oracle answers for these examples, each time with the next table of scores."""
    shapes = np.array([unary.shape[:2] for unary, _ in grids], np.int64)
    features = np.concatenate([c.ravel() for _, couplings in grids for c in couplings])
    n_labels, diagonals = tables[0].shape[2], len(grids[0][1]) == 4
    oracle = PottsOracle(n_labels, shapes, features[:, None].astype(np.float32), diagonals, dtype)
    batch = passes.Batch(np.r_[0, shapes.prod(axis=1).cumsum()], None, None)
    unary = padded(np.concatenate([t.reshape(-1, n_labels) for t in tables]), dtype, -np.inf)
    found = passes.decode(oracle, batch, np.array(order, np.int64), unary, padded(np.eye(1), dtype))
    return np.split(found, np.cumsum([t[..., 0].size for t in tables])[:-1])


def varied(rng, unary):
    unary = unary + rng.integers(-6, 7, unary.shape) * (rng.random(unary.shape) < 0.3)
    forbid_some(rng, unary, 0.1)
    return unary


ORDER = [0, 0, 0, 1, 1, 0, 0]  # a repeated example starts from the flow that its last cut left


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("diagonals", [False, True])
def test_a_cut_that_resumes_from_an_earlier_flow_is_exact(dtype, diagonals):
    rng = np.random.default_rng(0)
    grids = [random_grid(rng, *shape, 2, diagonals) for shape in [(12, 15), (21, 17)]]
    tables = [varied(rng, grids[example][0]) for example in ORDER]
    found = decode_in_turn(grids, ORDER, tables, dtype)
    for example, unary, labels in zip(ORDER, tables, found, strict=True):
        np.testing.assert_array_equal(labels, scipy_cut(unary, grids[example][1]).ravel())


@pytest.mark.parametrize("diagonals", [False, True])
def test_expansion_that_resumes_ends_where_no_move_helps(diagonals):
    rng = np.random.default_rng(1)
    grids = [random_grid(rng, *shape, 4, diagonals) for shape in [(3, 4), (6, 2)]]
    tables = [varied(rng, grids[example][0]) for example in ORDER]
    found, moves = decode_in_turn(grids, ORDER, tables, np.float32), all_labellings(12, 2) == 1
    for example, unary, labels in zip(ORDER, tables, found, strict=True):
        for alpha in range(4):
            scores = potts_scores(unary, grids[example][1], np.where(moves, alpha, labels))
            assert -np.inf < scores[0] == scores.max()


def test_arrays_that_do_not_fit_never_reach_the_kernels():
    unary, (vertical, horizontal) = random_grid(np.random.default_rng(2), 3, 4, 2, False)
    for couplings in [(horizontal, vertical), (vertical,), (vertical, np.float32(horizontal))]:
        with pytest.raises(ValueError, match="do not fit"):
            Potts(unary, *couplings)
    with pytest.raises(ValueError, match="do not fit"):
        Potts(unary, vertical, horizontal).score(np.full((3, 4), 2, np.int32))
    with pytest.raises(ValueError, match="do not fit"):
        PottsOracle(2, np.array([[3, 4]], np.int64), np.ones((16, 1), np.float32), False, float)
