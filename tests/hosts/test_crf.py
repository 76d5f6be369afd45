"""`CRF` beside sklearn-crfsuite itself."""

import inspect
import pickle

import numpy as np
import pytest
from crfsuite_examples import TAGS, flat_marginals, sentences
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import pslearn
from pslearn.crfsuite import CRF

peer = pytest.importorskip("sklearn_crfsuite")
X, Y = sentences(60)
X_TEST, Y_TEST = sentences(30, seed=1)
EXACT = {"delta": 1e-7}
ATTRIBUTES = [name for name in dir(peer.CRF()) if name.endswith("_") and name[0] != "_"]


@pytest.fixture(scope="module")
def pair():
    return [kind(c2=0.3, **EXACT).fit(X, Y, X_TEST, Y_TEST) for kind in (CRF, peer.CRF)]


def test_the_parameters_and_public_names_are_the_same():
    ours, theirs = (inspect.signature(kind).parameters.values() for kind in (CRF, peer.CRF))
    assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]
    assert {name for name in dir(peer.CRF) if name[0] != "_"} <= set(dir(CRF))
    assert all(getattr(CRF(), name) is None for name in ATTRIBUTES)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"c1": 0.3, "c2": 0.05},
        {"c1": 1, "c2": 0},
        {"c2": 0.1, "all_possible_transitions": True},
        {"c1": 0.1, "c2": 0.1, "all_possible_states": True},
        {"min_freq": 3, "all_possible_states": True, "all_possible_transitions": True},
    ],
)
def test_the_optimum_is_that_of_crfsuite(options):
    ours, theirs = (kind(**options, **EXACT).fit(X, Y) for kind in (CRF, peer.CRF))
    log, their_log = ours.training_log_, theirs.training_log_
    assert log.featgen_num_features == their_log.featgen_num_features
    # With an L1 term CRFsuite stops a little short.
    assert 1 - 1e-4 < log.last_iteration["loss"] / their_log.last_iteration["loss"] < 1 + 1e-6
    found, expected = (flat_marginals(crf, X_TEST, TAGS) for crf in (ours, theirs))
    assert np.abs(found - expected).max() < 1e-2


def test_the_attributes_are_the_same(pair):
    ours, theirs = pair
    for name in ("classes_", "size_", "num_attributes_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert sorted(ours.attributes_) == sorted(theirs.attributes_)
    assert ours.state_features_ == pytest.approx(theirs.state_features_, abs=1e-3)
    assert ours.transition_features_ == pytest.approx(theirs.transition_features_, abs=1e-3)
    last, their_last = ours.training_log_.last_iteration, theirs.training_log_.last_iteration
    for key in ("feature_norm", "active_features", "avg_f1", "avg_recall", "item_accuracy_float"):
        assert last[key] == pytest.approx(their_last[key], rel=1e-3)
    assert last["scores"]["B-LOC"].match == their_last["scores"]["B-LOC"].match


@pytest.mark.parametrize("batch", [X_TEST, [X[0], X[0]], [[], X[0]], []])
def test_predictions_have_the_same_form(pair, batch):
    ours, theirs = pair
    assert ours.predict(batch).tolist() == theirs.predict(batch).tolist()
    assert ours.predict(batch).shape == theirs.predict(batch).shape
    assert ours.predict_marginals(batch).shape == theirs.predict_marginals(batch).shape


def test_single_sequences_and_the_tagger_agree(pair):
    from pycrfsuite import ItemSequence

    ours, theirs = pair
    items, tags = X_TEST[1], Y_TEST[1]
    assert ours.score(X_TEST, Y_TEST) == pytest.approx(theirs.score(X_TEST, Y_TEST))
    assert ours.predict_single(ItemSequence(items)) == theirs.predict_single(items)
    found = ours.predict_marginals_single(iter(items))[1]
    expected = theirs.predict_marginals_single(items)[1]
    assert list(found) == list(expected) and found == pytest.approx(expected, abs=1e-3)
    assert ours.tagger_.tag(items) == theirs.tagger_.tag(items)
    assert ours.tagger_.marginal("O", 1) == pytest.approx(theirs.tagger_.marginal("O", 1), abs=1e-3)
    assert ours.tagger_.probability(tags) == pytest.approx(theirs.tagger_.probability(tags), 1e-2)
    assert ours.tagger_.info().labels == theirs.tagger_.info().labels


@pytest.mark.parametrize("algorithm", ["l2sgd", "ap", "passive-aggressive", "AROW"])
def test_the_other_algorithms_tag_at_least_about_as_well(algorithm):
    ours = CRF(algorithm, max_iterations=30).fit(X, Y, X_TEST, Y_TEST)
    theirs = peer.CRF(algorithm, max_iterations=30).fit(X, Y)
    assert ours.score(X_TEST, Y_TEST) > theirs.score(X_TEST, Y_TEST) - 0.03
    last = ours.training_log_.last_iteration
    assert last["item_accuracy_float"] == pytest.approx(ours.score(X_TEST, Y_TEST), abs=0.01)
    assert all(getattr(pickle.loads(pickle.dumps(ours)), name) for name in ATTRIBUTES)


@pytest.mark.parametrize(
    "options", [{"algorithm": "ap", "c2": 1}, {"c": 1}, {"algorithm": "l2sgd", "c1": 1}]
)
def test_a_parameter_of_another_algorithm_is_refused_by_both(options):
    with pytest.raises(ValueError):
        peer.CRF(**options).fit(X, Y)
    with pytest.raises(ValueError, match="is a parameter of algorithm="):
        CRF(**options).fit(X, Y)


def test_mistakes_are_named_and_leave_the_model_as_it_was():
    with pytest.raises(NotFittedError):
        CRF().predict(X)
    crf = CRF().fit(X, Y)
    before = crf.state_features_
    for arguments, message in [
        ((X, Y[1:]), "59"),
        ((X, Y, X), "both"),
        ((X, Y, X, Y[1:]), "y_dev"),
        (([np.eye(2)], [["a", "b"]]), "SequenceTagger"),
    ]:
        with pytest.raises(ValueError, match=message):
            crf.fit(*arguments)
    with pytest.raises(ValueError, match="c2 must be"):
        crf.set_params(c2=-1).fit(X, Y)
    assert crf.state_features_ == before
    with pytest.warns(UserWarning, match="ignores c"):
        CRF("pa", c=0.5).fit(X, Y)


def test_the_limits_stop_training():
    assert len(CRF(max_iterations=3).fit(X, Y).training_log_.iterations) == 3
    rough, loose, usual = (
        len(CRF(**limits).fit(X, Y).training_log_.iterations)
        for limits in ({"delta": 0.1, "period": 2}, {"epsilon": 1.0}, {})
    )
    assert max(rough, loose) < usual
    assert CRF(c2=0).fit([[["a"], ["b"]]], [["A", "B"]]).predict_single([["a"]]) == ["A"]
    assert CRF(min_freq=9).fit([[["a"], ["b"]]], [["B", "A"]]).predict_single([["b"]]) == ["B"]


def test_features_that_crfsuite_fails_on_are_learned():
    dated = [[item | {"year": 2024.0} for item in items] for items in X]
    assert CRF().fit(dated, Y).score(dated, Y) > CRF().fit(X, Y).score(X, Y) - 0.02
    below = [[{"x": -1.0}], [{"z": -1.0}]]
    assert CRF().fit(below, [["A"], ["B"]]).predict(below).tolist() == [["A"], ["B"]]


def test_labels_may_be_partial_or_numbers_and_items_may_be_words():
    hidden = [[None if t % 2 else tag for t, tag in enumerate(tags)] for tags in Y]
    hidden[0][1] = set(TAGS[:2])
    assert CRF().fit(X, hidden).score(X_TEST, Y_TEST) > 0.75
    crf = CRF().fit([["Ada", "sings"], ["runs"]], [[7, 3], [3]])
    assert crf.classes_ == [7, 3] and crf.predict_single(["Ada", "runs"]) == [7, 3]


def test_searches_and_pickles_work(pair):
    from sklearn_crfsuite.scorers import flat_accuracy

    search = GridSearchCV(CRF(max_iterations=20), {"c1": [0, 1000]}, cv=2, scoring=flat_accuracy)
    assert search.fit(X, Y).best_params_ == {"c1": 0}
    ours = pair[0]
    copy = pickle.loads(pickle.dumps(ours))
    assert copy.state_features_ == ours.state_features_ and copy.classes_ == ours.classes_
    assert copy.training_log_ == ours.training_log_ and clone(ours).classes_ is None


def test_model_filename_goes_both_ways(tmp_path):
    for k, (writer, reader) in enumerate([(CRF, peer.CRF), (peer.CRF, CRF)]):
        path = str(tmp_path / f"{k}.crfsuite")
        first = writer(c1=0.1, model_filename=path).fit(X, Y)
        second = reader(model_filename=path)
        assert second.predict(X_TEST).tolist() == first.predict(X_TEST).tolist()
        assert second.state_features_ == pytest.approx(first.state_features_, abs=1e-5)
        assert (second.size_, second.classes_) == (first.size_, first.classes_)
    with pytest.warns(UserWarning, match="CRFsuite cannot open"):
        crf = CRF("ap", model_filename=tmp_path / "ap").fit(X, Y)
    assert pslearn.load(tmp_path / "ap").predict(X) == crf.predict(X).tolist()
