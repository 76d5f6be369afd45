import pickle

import numpy as np
import pytest
from bent_data import fresh_score, rows, task, weak_labels
from scipy import sparse
from sklearn.base import clone

import pslearn
from pslearn import MultiLabelClassifier, SequenceTagger, WeakLabelClassifier

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"hidden": 12, "alpha": 0.003}


@pytest.mark.parametrize("name", ["rows", "multi-label", "chain", "graph", "grid"])
def test_every_estimator_learns_what_linear_scores_cannot_and_keeps_it(name, tmp_path):
    kind, X, y = task(name)
    model = kind(hidden=12).fit(X, y)
    assert fresh_score(model, name) > 0.93
    model.save(tmp_path / "model.psl")
    for twin in (pslearn.load(tmp_path / "model.psl"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin._model.weights, model._model.weights)
        np.testing.assert_array_equal(twin.predict(X), model.predict(X))
        assert clone(twin).hidden == 12
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "likelihood", "solver": "lbfgs"},
        {"loss": "likelihood", "solver": "sgd"},
        {"loss": "hinge"},
        {"loss": "additive", "surrogate": "square"},
        {"loss": "additive", "surrogate": "hinge"},
        {"reject_cost": 0.4, "reject_label": -1},
        {"durations": True},
        {"early_stopping": True, "n_iter_no_change": 30},
    ],
    ids=str,
)
def test_every_loss_trains_it(options):
    _, X, y = task("chain")
    assert fresh_score(SequenceTagger(**QUICK | options).fit(X, y), "chain") > 0.9


@pytest.mark.parametrize("kind", ["missing", "candidates", "noisy", "unmarked", "crowd"])
def test_every_kind_of_label_trains_it(kind):
    X, y = rows(600)
    labels, channel = weak_labels(y, kind)
    model = WeakLabelClassifier(hidden=12, annotation=channel).fit(X, labels)
    X, y = rows(300, seed=1)
    assert np.mean(model.predict(X) == y) > 0.9


def words(n, seed=0, letters="abcd"):
    """The label is whether two sparse features agree."""
    pairs = np.random.default_rng(seed).choice(list(letters), (n, 5, 2)).tolist()
    X = [[[f"left={a}", f"right={b}"] for a, b in sentence] for sentence in pairs]
    return X, [["same" if a == b else "other" for a, b in sentence] for sentence in pairs]


def test_sparse_features_reach_it_from_lists_and_from_a_corpus(tmp_path):
    X, y = words(80)
    tagger = SequenceTagger(hidden=24)
    assert tagger.fit(X, y).score(*words(30, 1)) == 1
    assert tagger.fit(tagger.encode(zip(X, y, strict=True), tmp_path)).score(*words(30, 1)) == 1
    X, y = rows(300)
    assert fresh_score(WeakLabelClassifier(**QUICK).fit(sparse.csr_array(X), y), "rows") > 0.93


@pytest.mark.parametrize("way", ["partial_fit", "warm_start"])
def test_new_classes_and_features_leave_what_was_learned(way):
    X, y = words(80)
    tagger = SequenceTagger("likelihood", hidden=24, alpha=0.003, warm_start=True).fit(X, y)
    many = [[[f"new={k}"]] for k in range(8)], [[f"class {k}"] for k in range(8)]
    if way == "partial_fit":
        tagger.partial_fit(*many)
    else:
        tagger.set_params(max_iter=1, tol=0)
        with pytest.warns(Warning):
            tagger.fit(*many)
    assert len(tagger.classes_) == 10 and tagger.score(X, y) > 0.97


@pytest.mark.parametrize("name", ["rows", "multi-label", "chain"])
def test_a_stream_trains_it(name):
    model = task(name)[0](hidden=12)
    for seed in range(2, 42):
        model.partial_fit(*task(name, 120, seed)[1:])
    assert fresh_score(model, name) > 0.93


def test_a_stream_of_sparse_features_grows_the_layer():
    tagger = SequenceTagger(hidden=24)
    for seed in range(120):
        tagger.partial_fit(*words(20, seed + 2, "ab" if seed < 10 else "abcd"))
    assert tagger.score(*words(30, 1)) == 1


def test_the_seed_alone_decides_the_weights():
    _, X, y = task("chain")
    first, threaded, other = (
        SequenceTagger("likelihood", **QUICK, **options).fit(X, y)._model.weights
        for options in ({}, {"n_jobs": 2}, {"random_state": 1})
    )
    np.testing.assert_array_equal(first, threaded)
    assert not np.array_equal(first, other)


def test_the_units_of_the_features_do_not_matter():
    (X, y), (X_new, y_new) = rows(300), rows(300, 1)

    def changed(X):
        return np.column_stack([X * [0.06, 3] + [0.2, -5], np.ones(len(X)), np.zeros(len(X))])

    assert WeakLabelClassifier(**QUICK).fit(changed(X), y).score(changed(X_new), y_new) > 0.95


def test_probabilities_are_calibrated_where_the_layer_could_memorise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 12))
    y = (X[:, 0] + rng.normal(size=2400) > 0).astype(int)
    model = WeakLabelClassifier(hidden=64).fit(X[:400], y[:400])
    confidence = model.predict_proba(X[400:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[400:], y[400:]), abs=0.06)
    assert model.score(X[400:], y[400:]) > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": 0}, "hidden must be"),
        ({"hidden": (8, 8)}, "number of hidden units"),
        ({"hidden": True}, "hidden must be"),
        ({"hidden": 8, "solver": "bmrm"}, "convex.*hidden layer"),
        ({"hidden": 8, "l1_ratio": 0.5}, "l1_ratio"),
        ({"hidden": 10**12}, "hidden=1000000000000.*GiB"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        MultiLabelClassifier(**options).fit(*task("multi-label")[1:])


def test_the_width_cannot_change_and_nothing_is_pruned():
    X, y = rows(60)
    model = WeakLabelClassifier(hidden=4).partial_fit(X, y)
    with pytest.raises(ValueError, match="Only linear scores"):
        model.prune()
    with pytest.raises(ValueError, match=r"has hidden=4.*with hidden=None"):
        model.set_params(hidden=None).partial_fit(X, y)
