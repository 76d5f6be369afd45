import numpy as np
import pytest
from slow_chain import DTYPES, every_path, kernel_arguments, path_scores, random_chain, tolerance

from pslearn._core.chain import ChainOracle
from pslearn._core.nbest import MAX_PATHS, nbest
from pslearn._core.passes import NoPathError, decode


def best(sequences, pairwise, n, dtype=np.float64):
    oracle = ChainOracle(pairwise.shape[1], dtype)
    return nbest(oracle, *kernel_arguments(oracle, sequences, pairwise), n)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("forbid", [0, 0.4])
@pytest.mark.parametrize("rounded", [False, True])
def test_paths_are_the_best_of_all_labellings(vector_path, dtype, forbid, rounded):
    rng = np.random.default_rng(0)
    for length, k in [(1, 1), (4, 1), (1, 5), (7, 2), (5, 3), (3, 9), (2, 33)]:
        unary, pairwise = random_chain(rng, length, k, dtype, forbid=forbid)
        if rounded:
            unary, pairwise = unary.round(), pairwise.round()
        expected = np.sort(every_path(unary, pairwise)[1])[::-1]
        for n in (1, 2, 7, 300):
            paths, (scores,) = best([unary], pairwise, n, dtype)
            found = min(n, np.isfinite(expected).sum())
            assert len(np.unique(paths[:found], axis=0)) == found
            assert (paths[found:] == -1).all() and np.isneginf(scores[found:]).all()
            for claimed in scores[:found], path_scores(unary, pairwise, paths[:found]):
                np.testing.assert_allclose(claimed, expected[:found], atol=tolerance(dtype))


def test_asking_for_more_paths_only_adds_paths_even_among_ties():
    unary, pairwise = (table.round() for table in random_chain(np.random.default_rng(1), 9, 4))
    many = best([unary], pairwise, 200)[0]
    for n in (1, 2, 3, 10, 50):
        np.testing.assert_array_equal(best([unary], pairwise, n)[0], many[:n])
    oracle = ChainOracle(4, np.float64)
    assert (many[0] == decode(oracle, *kernel_arguments(oracle, [unary], pairwise))).all()


def test_a_batch_gives_each_sequence_its_own_paths():
    rng = np.random.default_rng(2)
    first, pairwise = random_chain(rng, 6, 3)
    last = rng.normal(size=(1, 3))
    paths, scores = best([first, np.empty((0, 3)), last], pairwise, 4)
    np.testing.assert_array_equal(paths[:, :6], best([first], pairwise, 4)[0])
    np.testing.assert_array_equal(paths[:, 6:], best([last], pairwise, 4)[0])
    assert scores[1].tolist() == [0, -np.inf, -np.inf, -np.inf]


def test_a_long_chain_changes_its_least_certain_items_first():
    unary = np.tile([5.0, 0.0], (200_000, 1))
    unary[[7, 150_000], 1] = 4.0, 3.5
    paths, (scores,) = best([unary], np.zeros((4, 2)), 4, np.float32)
    assert [np.flatnonzero(path).tolist() for path in paths] == [[], [7], [150_000], [7, 150_000]]
    assert (scores[0] - scores).tolist() == [0, 1, 1.5, 2.5]


def test_a_sequence_with_no_path_is_named():
    with pytest.raises(NoPathError, match="example 1"):
        best([np.zeros((2, 2)), np.full((2, 2), -np.inf)], np.zeros((4, 2)), 3)


@pytest.mark.parametrize("n", [0, -1, 2.0, True, None, MAX_PATHS + 1])
def test_n_must_be_a_count_within_the_limit(n):
    with pytest.raises(ValueError, match="whole number of paths"):
        best([np.zeros((2, 2))], np.zeros((4, 2)), n)


def test_too_many_labels_are_refused_before_they_are_allocated():
    with pytest.raises(ValueError, match="fewer paths"):
        best([np.zeros((10_000, 2))], np.zeros((4, 2)), MAX_PATHS)
