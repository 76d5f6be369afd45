import itertools
import pickle

import numpy as np
import pytest
from scipy.special import logsumexp

from pslearn._core.graph import GraphOracle, Graphs, distinct_rows

PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def forest(rng, n):
    names = rng.permutation(n)
    pairs = [rng.permutation([v, rng.integers(v)]) for v in range(1, n) if rng.random() < 0.85]
    return names[np.array(pairs, int).reshape(-1, 2)]


def loopy(rng, n):
    pairs = [p for p in itertools.combinations(range(n), 2) if p[1] < 3 or rng.random() < 0.5]
    return rng.permuted(np.array(pairs), axis=1)


def lattice(side):
    index = np.arange(side * side).reshape(side, side)
    across = np.c_[index[:, :-1].ravel(), index[:, 1:].ravel()]
    return np.r_[across, np.c_[index[:-1].ravel(), index[1:].ravel()]]


class Case:
    """A random problem that sits second in its batch, and its slow twin."""

    def __init__(self, rng, n, edges, k, dtype, coupling=1.0, symmetric=False, forbid=0.2):
        self.n, self.k, self.edges, self.symmetric = n, k, edges, symmetric
        features = rng.integers(-1, 2, (len(edges) + 1, 2)).astype(np.float32) * 0.75
        self.features = features[1:].astype(float)
        packed = distinct_rows(features) if rng.random() < 0.5 else (features,)
        graphs = Graphs([0, 2, 2 + n], [0, 1, 1 + len(edges)], np.r_[[[1, 0]], edges], *packed)
        self.oracle = GraphOracle(graphs, k, dtype, symmetric)
        self.unary = rng.normal(size=(n, k)).astype(dtype)
        banned = rng.random((n, k)) < forbid
        banned[np.arange(n), rng.integers(k, size=n)] = False
        self.unary[banned] = -np.inf
        self.weights = (coupling * rng.normal(size=(2, k, k))).astype(dtype)

    def padded(self):
        pad = ((0, 0), (0, self.oracle.stride - self.k))
        unary = np.pad(self.unary, pad, constant_values=-np.inf)
        return 1, unary, np.pad(self.weights.reshape(-1, self.k), pad)

    def score(self, labels):
        tables = np.einsum("ef,fab->eab", self.features, self.weights.astype(float))
        if self.symmetric:
            tables = (tables + tables.transpose(0, 2, 1)) / 2
        u, v = self.edges.T
        pairs = tables[np.arange(len(u)), labels[..., u], labels[..., v]]
        return self.unary.astype(float)[np.arange(self.n), labels].sum(-1) + pairs.sum(-1)

    def everything(self):
        labellings = np.indices((self.k,) * self.n).reshape(self.n, -1).T
        return labellings, self.score(labellings)

    def posterior(self, tau):
        labellings, scores = self.everything()
        probabilities = np.exp(scores / tau - logsumexp(scores / tau))
        hot = np.eye(self.k)[labellings]
        gradient = np.zeros((2, self.k, self.k))
        for (u, v), features in zip(self.edges, self.features, strict=True):
            gradient += features[:, None, None] * (hot[:, u].T * probabilities @ hot[:, v])
        if self.symmetric:
            gradient = (gradient + gradient.transpose(0, 2, 1)) / 2
        return np.tensordot(probabilities, hot, 1), tau * logsumexp(scores / tau), gradient


SIZES = [(1, 3), (4, 1), (8, 2), (6, 3), (4, 5), (3, 8), (3, 11), (3, 16), (3, 21), (2, 45)]


@PRECISIONS
@pytest.mark.parametrize(("n", "k"), SIZES)
def test_forest_argmax_is_exact(n, k, dtype):
    rng = np.random.default_rng([n, k])
    for trial in range(8):
        case = Case(rng, n, forest(rng, n), k, dtype, symmetric=trial % 2)
        labels, bound = case.oracle.solve(*case.padded())
        best = case.everything()[1].max()
        assert case.oracle.exact
        assert case.score(labels) == pytest.approx(best, abs=1e-5)
        assert best <= bound <= best + 1e-3


@PRECISIONS
@pytest.mark.parametrize(("tau", "coupling"), [(1, 1), (0.3, 1), (1, 100), (1e-3, 1), (1, 3000)])
def test_forest_marginals_are_exact_even_where_probabilities_underflow(tau, coupling, dtype):
    rng = np.random.default_rng(0)
    close = {"atol": 2e-3 if dtype == np.float32 else 1e-9}
    for trial, (n, k) in enumerate(SIZES * 2):
        case = Case(rng, n, forest(rng, n), k, dtype, coupling, symmetric=trial % 3 == 0)
        marginals, value, gradient = case.oracle.posterior(*case.padded(), tau)
        expected = case.posterior(tau)
        np.testing.assert_allclose(marginals[:, :k], expected[0], **close)
        np.testing.assert_allclose(value, expected[1], **close)
        np.testing.assert_allclose(gradient[:, :k].reshape(2, k, k), expected[2], **close)
        assert not marginals[:, k:].any()
        assert not gradient[:, k:].any()


@PRECISIONS
def test_trws_bound_is_never_below_the_optimum_which_it_mostly_finds(dtype):
    rng = np.random.default_rng(1)
    found = []
    for trial in range(300):
        n, k = [(8, 2), (6, 3), (4, 5), (3, 11), (3, 18)][trial % 5]
        coupling = [0.3, 1, 1e4][trial % 3]
        case = Case(rng, n, loopy(rng, n), k, dtype, coupling, symmetric=trial % 2)
        labels, bound = case.oracle.solve(*case.padded())
        best = case.everything()[1].max()
        assert not case.oracle.exact
        assert -np.inf < case.score(labels) <= best + 1e-9 * coupling
        assert best <= bound
        found.append(case.score(labels) >= best - 1e-5 * coupling)
    assert np.mean(found) > 0.85


def test_trws_closes_the_gap_on_an_attractive_binary_lattice():
    rng = np.random.default_rng(2)
    case = Case(rng, 400, lattice(20), 2, np.float64, forbid=0.05)
    case.features[:] = 1
    graphs = Graphs([0, 0, 400], [0, 0, 760], case.edges, case.features)
    case.weights = np.stack([np.eye(2), np.eye(2)]) * 0.3
    labels, bound = GraphOracle(graphs, 2, np.float64, max_sweeps=500).solve(*case.padded())
    assert 0 < labels.mean() < 1
    assert bound == pytest.approx(case.score(labels), abs=1e-6)


@PRECISIONS
def test_loopy_confidence_is_near_the_marginals_under_mild_coupling(dtype):
    rng = np.random.default_rng(3)
    for _ in range(10):
        case = Case(rng, 6, loopy(rng, 6), 3, dtype, coupling=0.4)
        marginals, value, gradient = case.oracle.posterior(*case.padded(), 0.8)
        np.testing.assert_allclose(marginals[:, :3], case.posterior(0.8)[0], atol=0.03)
        assert np.isnan(value)
        assert gradient is None


@pytest.mark.parametrize("make", [forest, loopy])
def test_ties_go_to_the_lowest_label(make):
    rng = np.random.default_rng(4)
    case = Case(rng, 7, make(rng, 7), 5, np.float32, coupling=0)
    case.unary[:] = [-np.inf, 0, 1, 1, 1]
    assert case.oracle.solve(*case.padded())[0].tolist() == [2] * 7


@pytest.mark.parametrize("make", [forest, loopy])
@pytest.mark.parametrize("method", ["solve", "posterior"])
def test_a_node_with_no_allowed_label_is_an_error(make, method):
    rng = np.random.default_rng(5)
    case = Case(rng, 5, make(rng, 5), 3, np.float32)
    case.unary[3] = -np.inf
    with pytest.raises(ValueError, match="every label"):
        getattr(case.oracle, method)(*case.padded())


@pytest.mark.parametrize("make", [forest, loopy])
def test_new_weights_replace_cached_tables(make):
    rng = np.random.default_rng(6)
    case = Case(rng, 6, make(rng, 6), 3, np.float64, coupling=0.2)
    for _ in range(4):
        case.weights *= -1.2
        marginals = case.oracle.posterior(*case.padded())[0]
        np.testing.assert_allclose(marginals[:, :3], case.posterior(1)[0], atol=0.02)
        assert case.score(case.oracle.solve(*case.padded())[0]) == pytest.approx(
            case.everything()[1].max()
        )


def test_more_tables_than_the_cache_holds_give_the_same_answer():
    rng = np.random.default_rng(7)
    n, k = 600, 64
    edges = np.c_[np.arange(1, n), rng.integers(np.arange(1, n))]
    features = rng.integers(1, 4, (n - 1, 1)).astype(np.float32)
    tables = 0, rng.normal(size=(n, k)), rng.normal(size=(k, k))
    rebuilt, cached = (
        GraphOracle(Graphs([0, n], [0, n - 1], edges, *packed), k, np.float64)
        for packed in [(features,), distinct_rows(features)]
    )
    np.testing.assert_array_equal(rebuilt.solve(*tables)[0], cached.solve(*tables)[0])
    np.testing.assert_array_equal(rebuilt.posterior(*tables)[0], cached.posterior(*tables)[0])


def test_float32_stays_right_along_a_deep_tree():
    rng = np.random.default_rng(8)
    n = 100_000
    graphs = Graphs([0, n], [0, n - 1], np.c_[: n - 1, 1:n], [[1]], np.zeros(n - 1, int))
    tables = 0, np.float32(rng.normal(size=(n, 8)) + 50), np.float32(rng.normal(size=(8, 8)))
    narrow, wide = (GraphOracle(graphs, 8, t).solve(*tables)[0] for t in (np.float32, np.float64))
    assert np.mean(narrow != wide) < 1e-4


@pytest.mark.parametrize(
    ("edge", "message"),
    [
        ((0, 3), r"graph 1, edge 1: \(0, 3\) is out of range"),
        ((-1, 0), "out of range"),
        ((2**32, 1), "out of range"),
        ((2, 2), "to itself"),
    ],
)
def test_bad_edges_are_named(edge, message):
    with pytest.raises(ValueError, match=message):
        Graphs([0, 5, 8], [0, 1, 3], [(0, 4), (0, 1), edge], np.ones((3, 1)))


@pytest.mark.parametrize(
    "change",
    [
        {"part_offsets": [1, 3]},
        {"edge_offsets": [0, 2]},
        {"edge_offsets": [0, 1, 1]},
        {"edges": [(0.5, 1)]},
        {"features": np.ones((2, 1))},
        {"features": [[np.nan]]},
        {"kinds": [1]},
    ],
)
def test_geometry_that_does_not_add_up_is_refused(change):
    good = {"part_offsets": [0, 3], "edge_offsets": [0, 1], "edges": [(0, 1)], "features": [[1]]}
    with pytest.raises(ValueError, match=r"must|feature rows"):
        Graphs(**good | change)


def test_empty_graphs_and_repeated_edges_survive_pickling():
    graphs = Graphs([0, 0, 2, 4], [0, 0, 0, 2], [(0, 1), (1, 0)], np.ones((2, 1)))
    copy = pickle.loads(pickle.dumps(graphs))
    assert copy.is_forest.tolist() == [True, True, False]
    labels, bound = GraphOracle(copy, 8, np.float32).solve(0, np.empty((0, 8)), np.eye(8))
    assert (len(labels), bound) == (0, 0)


def test_distinct_rows_rebuild_the_features():
    features = np.random.default_rng(9).integers(3, size=(500, 3)).astype(np.float32)
    rows, kinds = distinct_rows(features)
    assert len(rows) == len(np.unique(features, axis=0))
    np.testing.assert_array_equal(rows[kinds], features)
