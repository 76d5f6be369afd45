import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from pslearn import GraphLabeler
from pslearn.annotation import Noisy, Not

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def signed_graphs(n_graphs, loops, seed=0, shown=0.5, n=12):
    """Nodes show their label faintly, and an edge's feature says whether its ends agree."""
    rng = np.random.default_rng(seed)
    X, truth = [], rng.integers(2, size=(n_graphs, n))
    for labels in truth:
        pairs = {(int(rng.integers(v)), v) for v in range(1, n) for _ in range(1 + loops)}
        edges = np.array(sorted(pairs))
        agree = labels[edges[:, :1]] == labels[edges[:, 1:]]
        X.append((2.0 * labels[:, None] - 1 + rng.normal(0, 1.5, (n, 2)), edges, agree * 1.0))
    return X, np.where(rng.random(truth.shape) < shown, truth, None).tolist(), truth


@pytest.mark.parametrize(
    ("loops", "options"),
    [
        (loops, options)
        for loops in (False, True)
        for options in ({}, {"solver": "bmrm"}, {"loss": "hinge"}, {"directed": False})
    ]
    + [(False, {"loss": "likelihood"}), (False, {"solver": "lbfgs"})],
    ids=str,
)
def test_edge_features_are_learned_from_half_the_labels(loops, options):
    (X, y, _), (X_test, _, truth) = signed_graphs(60, loops), signed_graphs(60, loops, seed=1)
    alone = GraphLabeler("additive").fit(X, y).score(X_test, truth)
    model = GraphLabeler(**options).fit(X, y)
    assert model.exact_ != loops
    assert alone < 0.86
    assert model.score(X_test, truth) > 0.94


@pytest.mark.parametrize("loops", [False, True])
def test_a_gap_is_claimed_only_for_an_exact_oracle(loops):
    X, _, truth = signed_graphs(10, loops)
    model = GraphLabeler("hinge", solver="bmrm", alpha=0.1).fit(X, truth)
    assert all((record["gap"] is None) == loops for record in model.history_)


def test_the_likelihood_is_refused_on_loops():
    with pytest.raises(ValueError, match="graphs with loops"):
        GraphLabeler("likelihood").fit(*signed_graphs(3, True)[:2])


@pytest.mark.parametrize("trained_on_loops", [False, True])
def test_one_model_serves_trees_and_loops_with_confidence_and_pins(trained_on_loops):
    model = GraphLabeler().fit(*signed_graphs(40, trained_on_loops)[:2])
    X = signed_graphs(10, False, seed=1)[0] + signed_graphs(10, True, seed=2)[0]
    probabilities, labels = np.array(model.predict_marginals(X)), np.array(model.predict(X))
    np.testing.assert_allclose(probabilities.sum(axis=2), 1)
    assert np.mean(probabilities.argmax(axis=2) == labels) > 0.97
    pinned = [[Not(int(first))] + [None] * 11 for first in labels[:, 0]]
    assert (np.array(model.predict(X, pinned=pinned))[:, 0] != labels[:, 0]).all()
    assert not np.array(model.predict_marginals(X, pinned=pinned))[range(20), 0, labels[:, 0]].any()


def test_undirected_predictions_ignore_the_order_of_an_edges_nodes():
    X, y, _ = signed_graphs(20, False)
    turned = [(nodes, edges[:, ::-1], features) for nodes, edges, features in X]
    model = GraphLabeler(directed=False).fit(X, y)
    np.testing.assert_allclose(
        model.predict_marginals(X), model.predict_marginals(turned), atol=1e-6
    )


def test_direction_alone_can_carry_the_labels():
    path = (np.zeros((3, 1)), [(0, 1), (1, 2)])
    model = GraphLabeler().fit([path] * 3, [["top", "middle", "leaf"]] * 3)
    assert model.predict([(np.zeros((3, 1)), [(2, 0), (0, 1)])]) == [["middle", "leaf", "top"]]


def test_weights_are_reported_in_the_units_of_features_on_any_scale():
    X, y, truth = signed_graphs(30, False)
    X = [(nodes * 1e-4, edges, 2024 + 50 * features) for nodes, edges, features in X]
    model = GraphLabeler("likelihood", alpha=0.1).fit(X, y)
    assert model.score(X, truth) > 0.9
    nodes, features = X[0][0][:2], X[0][2][:1]
    unary = nodes @ model.coef_.T + model.intercept_
    table = model.pairwise_[0] + np.tensordot(features[0], model.pairwise_[1:], 1)
    odds = np.exp((unary[0][:, None] + unary[1] + table) / model.temperature_)
    (probabilities,) = model.predict_marginals([(nodes, [(0, 1)], features)])
    np.testing.assert_allclose(probabilities[0], odds.sum(axis=1) / odds.sum(), atol=1e-4)


def test_a_noisy_channel_works_on_loops():
    X, _, truth = signed_graphs(80, True)
    noisy = truth ^ (np.random.default_rng(1).random(truth.shape) < 0.2)
    model = GraphLabeler(annotation=Noisy(0.2)).fit(X, noisy)
    assert np.mean(model.predict(X) == truth) > 0.92


def test_every_form_of_a_graph_gives_the_same_prediction():
    X, y, _ = signed_graphs(12, True)
    model = GraphLabeler().fit(X, y)
    for change in [
        lambda n, e, f: [n.tolist(), e.tolist(), f.tolist()],
        lambda n, e, f: (sparse.csc_matrix(n), e.astype(float), sparse.csr_matrix(f)),
        lambda n, e, f: (np.asfortranarray(n), e.astype(np.uint8), f.astype(bool)),
        lambda n, e, f: (n, e, f[:, 0]),
        lambda n, e, f: (n, e, f[:, 0].tolist()),
        lambda n, e, f: (n, zip(*e.T, strict=True), f),
    ]:
        assert model.predict(change(*graph) for graph in X) == model.predict(X)


def test_empty_and_edgeless_graphs_are_fine():
    X, y, _ = signed_graphs(8, False)
    odd = [([], []), (X[0][0][:2], [], []), (X[0][0][:1], np.empty((0, 2)))]
    model = GraphLabeler().fit(odd + X, [[], [0, None], [1], *y])
    assert list(map(len, model.predict(odd))) == [0, 2, 1]
    assert [m.shape for m in model.predict_marginals(odd)] == [(0, 2), (2, 2), (1, 2)]
    assert model.predict([]) == []


def test_it_works_with_scikit_learn_threads_and_new_classes():
    X, y, truth = signed_graphs(30, True)
    model = GraphLabeler().fit(X, y)
    assert pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)
    assert clone(model).fit(X, y).set_params(n_jobs=2).predict(X) == model.predict(X)
    assert cross_val_score(model, X, y, cv=2).mean() > 0.8
    lone = (np.full((3, 2), [9.0, -9.0]), [], [])
    model.set_params(warm_start=True).fit([*X, lone, lone], [*y, [-7] * 3, [-7] * 3])
    assert model.predict([lone]) == [[-7] * 3]
    assert model.score(X, truth) > 0.9


NODES = np.ones((3, 2))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ((NODES, [(0, 3)], [[1]]), r"graph 1, edge 0: \(0, 3\) is out of range"),
        ((NODES, [(-1, 0)], [[1]]), "out of range"),
        ((NODES, [(1, 1)], [[1]]), "graph 1, edge 0.*to itself"),
        ((NODES, [(0, 1), (1, 2), (0, 1)], np.ones((3, 1))), "graph 1: edges 0 and 2 both join"),
        ((NODES, [(0, 1), (1, 0)], np.ones((2, 1))), "List each pair once"),
        ((NODES, [(0, 1.5)], [[1]]), "not a pair of node numbers"),
        ((NODES, [(0, np.nan)], [[1]]), "not a pair of node numbers"),
        ((NODES, [[0, 1, 0], [1, 2, 2]], np.ones((3, 1))), "transpose"),
        ((NODES, [("a", "b")], [[1]]), "node numbers"),
        ((NODES, [(0, 1), (2,)], [[1]]), "not pairs"),
        ((NODES, None), "not pairs"),
        ((NODES, sparse.eye(3)), "sparse matrix"),
        ((NODES, [(0, 1)], [[1], [2]]), "1 edges but 2 rows"),
        ((NODES, [(0, 1)], [[1, 2]]), "2 edge features, but 1 are expected"),
        ((NODES, [(0, 1)]), "0 edge features, but 1 are expected"),
        ((NODES, [(0, 1)], [[np.inf]]), "graph 1, edge 0, feature 0 is inf"),
        ((NODES * [1, np.nan], [(0, 1)], [[1]]), "graph 1, node 0, feature 1 is NaN"),
        ((np.ones((3, 5)), [(0, 1)], [[1]]), "5 node features, but 2 are expected"),
        ((np.ones(3), [(0, 1)], [[1]]), "graph 1.*must be 2-D"),
        (NODES, "graph 1 must be a tuple"),
    ],
)
def test_a_bad_graph_is_named_in_training_and_in_prediction(graph, message):
    good, labels = (NODES, [(0, 1), (1, 2)], [[0], [1]]), [0, 1, None]
    model = GraphLabeler("additive", alpha=1).fit([good], [labels])
    with pytest.raises(ValueError, match=message):
        model.predict([good, graph])
    with pytest.raises(ValueError, match=message):
        model.fit([good, graph], [labels, labels])
    assert len(model.predict([good])[0]) == 3


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([(NODES, [])], [[0, 1]], "graph 0 has 3 parts in X but 2 labels"),
        ([(NODES, [])], [[None] * 3], "no label anywhere"),
        ([], [], "no label anywhere"),
        ((NODES, [(0, 1), (1, 2)]), [0, 1, 0], "even for one graph"),
        (None, [], "must be a list"),
    ],
)
def test_data_that_does_not_fit_is_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        GraphLabeler().fit(X, y)
