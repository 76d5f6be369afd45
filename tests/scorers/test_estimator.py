import pickle
import warnings

import numpy as np
import pytest
from bent_data import fresh_score, rows, task, weak_labels
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import pslearn
from pslearn import SequenceTagger, WeakLabelClassifier

pytestmark = pytest.mark.filterwarnings("error")


def forest():
    return ExtraTreesClassifier(4, min_samples_leaf=2)


@pytest.mark.parametrize("name", ["rows", "chain", "graph", "grid"])
def test_every_estimator_takes_a_classifier_and_keeps_it(name, tmp_path):
    kind, X, y = task(name)
    model = kind(estimator=forest()).fit(X, y)
    assert fresh_score(model, name) > 0.93
    assert not hasattr(model.estimator, "classes_") and model.estimator_.n_features_in_ == 2
    np.testing.assert_array_equal(clone(model).fit(X, y)._model.weights, model._model.weights)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    pytest.importorskip("skops")
    model.save(tmp_path / "model.psl")
    loaded = pslearn.load(tmp_path / "model.psl")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert repr(loaded) == repr(model)


@pytest.mark.parametrize("kind", ["missing", "candidates", "noisy", "unmarked", "crowd"])
@pytest.mark.parametrize(
    "classifier",
    [KNeighborsClassifier(25), make_pipeline(PolynomialFeatures(), LogisticRegression())],
    ids=["without weights", "with weights"],
)
def test_every_kind_of_label_trains_it(classifier, kind):
    X, y = rows(500)
    labels, channel = weak_labels(y, kind)
    model = WeakLabelClassifier(estimator=classifier, annotation=channel).fit(X, labels)
    X, y = rows(300, seed=1)
    assert np.mean(model.predict(X) == y) > 0.9


def test_it_beats_the_same_classifier_on_the_wrong_labels_themselves():
    (X, y), (X_new, y_new) = rows(600), rows(1000, seed=1)
    labels, channel = weak_labels(y, "noisy")
    trees = ExtraTreesClassifier(15, random_state=0)
    model = WeakLabelClassifier(estimator=trees, annotation=channel).fit(X, labels)
    assert np.mean(model.predict(X_new) == y_new) > trees.fit(X, labels).score(X_new, y_new) + 0.03


def runs(n, seed):
    """Long runs of a label, of which one item tells little."""
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.random((n, 60)) < 0.04, axis=1) % 2
    return list(y[..., None] + rng.normal(0, 0.8, (n, 60, 2))), y.tolist()


@pytest.mark.parametrize("n", [1, 20])
def test_transitions_are_learned_though_the_classifier_memorises(n):
    X, y = runs(20, 0)
    X, y = ([np.vstack(X)], [np.hstack(y)]) if n == 1 else (X, y)
    tagger = SequenceTagger(estimator=ExtraTreesClassifier(10)).fit(X, y)
    X, y = runs(30, 1)
    assert tagger.score(X, y) > tagger.estimator_.score(np.vstack(X), np.hstack(y)) + 0.1


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "hinge"},
        {"loss": "ramp", "solver": "bmrm"},
        {"loss": "additive", "surrogate": "square"},
        {"loss": "ramp", "reject_cost": 0.4, "reject_label": -1},
        {"class_weight": {0: 2}},
    ],
    ids=str,
)
def test_every_loss_goes_on_top(options):
    X, y = rows(200)
    model = WeakLabelClassifier(estimator=KNeighborsClassifier(), **options)
    assert fresh_score(model.fit(X, y, validation=rows(60, 2)), "rows") > 0.93


def test_the_classifier_sees_the_users_units():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = rng.poisson(np.where(y[:, None], [900, 1, 3], [900, 3, 1])) * [1, 1, 1e-3]
    model = WeakLabelClassifier(estimator=MultinomialNB()).fit(X, y)
    own = MultinomialNB().fit(X, y)
    np.testing.assert_allclose(model.estimator_.feature_count_, own.feature_count_, rtol=1e-5)


@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), GaussianNB()], ids=["sparse", "dense"]
)
def test_words_are_features_for_it(classifier):
    X, y = [["Ada", "sings"], ["birds", "sing", "too"]] * 8, [["N", "V"], ["N", "V", "X"]] * 8
    assert SequenceTagger(estimator=classifier).fit(X, y).predict([*X[:2], []]) == [*y[:2], []]


@pytest.mark.parametrize("y", [[0, 1, 2, 3], [0, 0, 0, 1], [5, 5, 5, 5], [5, None, 6, 5]])
def test_a_handful_of_rows_is_learned_by_heart(y):
    warnings.filterwarnings("ignore", ".*no better")  # true of rows that a copy has not seen
    X = np.eye(4)
    model = WeakLabelClassifier(estimator=DecisionTreeClassifier()).fit(X, y)
    assert model.score(X, y) == 1


def test_weights_reach_the_classifier():
    X, y = np.zeros((40, 1)), np.arange(40) % 2
    model = WeakLabelClassifier(estimator=DecisionTreeClassifier()).fit(X, y, 1 + 8 * y)
    np.testing.assert_allclose(model.estimator_.predict_proba(X[:1]), [[0.1, 0.9]])
    with pytest.raises(ValueError, match="takes no sample_weight"):
        WeakLabelClassifier(estimator=KNeighborsClassifier()).fit(X, y, 1 + y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "forest"}, "must be a scikit-learn classifier"),
        ({"estimator": ExtraTreesClassifier}, "must be a scikit-learn classifier"),
        ({"estimator": LinearRegression()}, "must be a scikit-learn classifier"),
        ({"estimator": LinearSVC()}, "CalibratedClassifierCV"),
        ({"estimator": GaussianNB(), "hidden": 4}, "Set one of them"),
    ],
)
def test_what_is_no_classifier_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        WeakLabelClassifier(**options).fit(*rows(20))


def test_it_needs_all_the_data_at_once(tmp_path):
    _, X, y = task("chain")
    tagger = SequenceTagger(estimator=GaussianNB())
    with pytest.raises(ValueError, match="all the data at once"):
        tagger.partial_fit(X, y)
    with pytest.raises(ValueError, match="not in a Corpus"):
        tagger.fit(tagger.encode(zip(X, y, strict=True), tmp_path / "corpus"))
    with pytest.raises(ValueError, match="checkpoint"):
        tagger.fit(X, y, checkpoint=tmp_path / "checkpoint")
    with pytest.raises(ValueError, match="warm_start=False"):
        tagger.fit(X, y).set_params(warm_start=True).fit(X, y)


def own_function(X):
    return X


def test_a_classifier_that_holds_code_is_not_saved(tmp_path):
    pytest.importorskip("skops")
    classifier = make_pipeline(FunctionTransformer(own_function), DecisionTreeClassifier())
    model = WeakLabelClassifier(estimator=classifier).fit(*rows(30))
    with pytest.raises(ValueError, match=r"own_function.*Use pickle"):
        model.save(tmp_path / "model.psl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("boosted", [False, True])
@pytest.mark.parametrize(("field", "value"), [(0, 0), (0, 10**6), (1, 2)])
def test_a_stored_tree_cannot_point_outside_itself(boosted, field, value, tmp_path):
    pytest.importorskip("skops")
    X, y = rows(100)
    classifier = HistGradientBoostingClassifier(max_iter=2) if boosted else DecisionTreeClassifier()
    model = WeakLabelClassifier(estimator=classifier, alpha=0.01).fit(X, y)
    model.save(tmp_path / "sound.psl")
    loaded = pslearn.load(tmp_path / "sound.psl")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    if boosted:
        model.estimator_._predictors[0][0].nodes[("left", "feature_idx")[field]][0] = value
    else:
        getattr(model.estimator_.tree_, ("children_left", "feature")[field])[0] = value
    model.save(tmp_path / "wrong.psl")
    with pytest.raises(ValueError, match="points outside itself"):
        pslearn.load(tmp_path / "wrong.psl")
