"""Training and prediction through SequenceTagger."""

import pickle
from itertools import product
from unittest.mock import ANY

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from toy_text import corpus, hidden, noisy_chain

from pslearn import SequenceTagger
from pslearn._text.schemes import allowed_transitions, convert
from pslearn.annotation import Not

X, Y = corpus()
X_NEW, Y_NEW = corpus(60, seed=1)
LOSSES = [
    {"loss": "ramp"},
    {"loss": "hinge"},
    {"loss": "likelihood"},
    {"loss": "additive"},
    {"loss": "additive", "surrogate": "square"},
    {"loss": "additive", "surrogate": "hinge"},
]


@pytest.fixture(scope="module")
def tagger():
    return SequenceTagger().fit(X, hidden(Y, 0.5))


@pytest.fixture(scope="module")
def blurred():
    sequences, labels = noisy_chain(400)
    return SequenceTagger().fit(sequences, labels)


def paths_and_scores(model, sequence):
    """Every path's score, from the public weights alone."""
    unary = sequence @ model.coef_.T + model.intercept_
    paths = np.array(list(product(range(len(model.classes_)), repeat=len(sequence))))
    scores = unary[np.arange(len(sequence)), paths].sum(axis=1)
    scores += model.transitions_[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, scores + model.boundaries_[0, paths[:, 0]] + model.boundaries_[1, paths[:, -1]]


@pytest.mark.parametrize("solver", ["auto", "sgd", "bmrm", "lbfgs"])
@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: "-".join(loss.values()))
def test_every_loss_and_solver_learns_from_partial_labels_or_is_refused(loss, solver):
    model = SequenceTagger(**loss, solver=solver, alpha=0.01, tol=0.01)
    if solver == "lbfgs" and "hinge" in loss.values():
        with pytest.raises(ValueError, match="needs a smooth loss"):
            model.fit(X, Y)
        return
    model.fit(X, hidden(Y, 0.5))
    assert model.score(X_NEW, Y_NEW) > 0.97
    assert model.history_[-1]["stage"] == model.stage_
    for marginals in model.predict_marginals(X_NEW[:3]):
        assert marginals.min() >= 0
        np.testing.assert_allclose(marginals.sum(axis=1), 1)


def test_the_default_learns_on_every_vector_path(vector_path):
    assert SequenceTagger().fit(X, hidden(Y, 0.3)).score(X_NEW, Y_NEW) > 0.97


def test_candidate_sets_and_negations_are_enough():
    rng = np.random.default_rng(0)
    tags = ["O", "B-PER", "I-PER", "B-LOC"]

    def other(tag):
        return str(rng.choice([t for t in tags if t != tag]))

    sets = [[{tag, other(tag)} for tag in row] for row in Y]
    assert SequenceTagger().fit(X, sets).score(X_NEW, Y_NEW) > 0.97
    negations = [[Not(other(tag)) for tag in row] for row in Y * 3]
    assert SequenceTagger().fit(X * 3, negations).score(X_NEW, Y_NEW) > 0.95


def test_predictions_marginals_and_nbest_equal_enumeration(blurred):
    for sequence in noisy_chain(5, length=4, seed=3)[0]:
        paths, scores = paths_and_scores(blurred, sequence)
        probabilities = np.exp((scores - scores.max()) / blurred.temperature_)
        probabilities /= probabilities.sum()
        order = np.argsort(-scores)
        marginals = np.einsum("p,ptk->tk", probabilities, np.eye(3)[paths])
        assert blurred.predict([sequence]) == [paths[order[0]].tolist()]
        np.testing.assert_allclose(blurred.predict_marginals([sequence])[0], marginals, atol=1e-4)
        assert blurred.predict([sequence], decoding="posterior") == [marginals.argmax(1).tolist()]
        (best,) = blurred.predict_nbest([sequence], 6)
        assert [labels for labels, _ in best] == paths[order[:6]].tolist()
        np.testing.assert_allclose([p for _, p in best], probabilities[order[:6]], atol=1e-4)


def test_pins_condition_predictions_and_marginals(blurred):
    (sequence,) = noisy_chain(1, length=4, seed=4)[0]
    pins = [[None, 2, Not(0), {0, 1}]]
    paths, scores = paths_and_scores(blurred, sequence)
    scores[(paths[:, 1] != 2) | (paths[:, 2] == 0) | (paths[:, 3] == 2)] = -np.inf
    probabilities = np.exp((scores - scores.max()) / blurred.temperature_)
    marginals = np.einsum("p,ptk->tk", probabilities / probabilities.sum(), np.eye(3)[paths])
    assert blurred.predict([sequence], pinned=pins) == [paths[scores.argmax()].tolist()]
    found = blurred.predict_marginals([sequence], pinned=pins)[0]
    np.testing.assert_allclose(found, marginals, atol=1e-4)
    assert len(blurred.predict_nbest([sequence], 100, pinned=pins)[0]) == 3 * 2 * 2
    assert blurred.predict([sequence], pinned=pins, decoding="posterior")[0][1] == 2


def test_bad_pins_are_named(tagger):
    with pytest.raises(ValueError, match=r"Sequence 1 .* break the IOB2 scheme"):
        tagger.predict([["met"], ["met", "Ada"]], pinned=[[None], ["O", "I-PER"]])
    with pytest.raises(ValueError, match=r"pinned.*B-FOO"):
        tagger.predict([["met"]], pinned=[["B-FOO"]])


@pytest.mark.parametrize("solver", ["auto", "bmrm"])
@pytest.mark.parametrize("loss", ["ramp", "hinge", "likelihood"])
def test_marginals_are_calibrated(loss, solver):
    model = SequenceTagger(loss, solver=solver).fit(*noisy_chain(1500))
    sequences, labels = noisy_chain(3000, seed=1)
    probabilities = np.vstack(model.predict_marginals(sequences))
    surplus = probabilities.max(axis=1) - (probabilities.argmax(axis=1) == np.ravel(labels))
    error = np.abs(np.bincount((probabilities.max(axis=1) * 10).astype(int), surplus)).sum()
    # The scale at which CCCP ends varies with the sample, and the temperature comes from a smaller.
    assert error / len(probabilities) < (0.06 if (loss, solver) == ("ramp", "bmrm") else 0.03)


@pytest.mark.parametrize("scheme", ["IOB2", "BIOES", "BILOU"])
@pytest.mark.parametrize("loss", [LOSSES[0], LOSSES[3], LOSSES[4]], ids=str)
def test_output_follows_the_scheme_of_the_labels(scheme, loss):
    labels = hidden([convert(tags, scheme) for tags in Y], 0.7)
    model = SequenceTagger(**loss).fit(X, labels)
    free = SequenceTagger(**loss, scheme=None).fit(X, labels)
    assert model.scheme_ == scheme
    steps, starts, ends = allowed_transitions(model.classes_.tolist(), scheme)
    rng = np.random.default_rng(0)
    salad = [rng.permutation(words).tolist() for words in X_NEW]

    def valid(tags):
        at = np.searchsorted(model.classes_, tags)
        return starts[at[0]] and ends[at[-1]] and steps[at[:-1], at[1:]].all()

    assert not all(map(valid, free.predict(salad)))
    assert all(map(valid, model.predict(salad) + model.predict(salad, decoding="posterior")))


def test_training_data_may_break_the_scheme():
    model = SequenceTagger().fit([*X, ["met", "Stone"]], [*Y, ["O", "I-PER"]])
    assert model.scheme_ == "IOB2"


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_sample_and_class_weights_turn_a_close_decision(loss):
    sequences, labels = [[["x"]]] * 200, [["a"]] * 120 + [["b"]] * 80

    def decided(sample_weight=None, **parameters):
        model = SequenceTagger(**loss, **parameters).fit(sequences, labels, sample_weight)
        return model.predict(sequences[:1])[0][0]

    assert decided() == "a"
    assert decided([1] * 120 + [4] * 80) == "b"
    assert decided(class_weight={"b": 4}) == "b"


def test_sample_weights_equal_repeats_and_zero_leaves_out():
    sequences, labels = noisy_chain(20)
    repeats = np.arange(20) % 3
    model = SequenceTagger("likelihood", solver="lbfgs", alpha=0.1, tol=1e-10)
    picked = np.repeat(np.arange(20), repeats)
    repeated = clone(model).fit([sequences[i] for i in picked], [labels[i] for i in picked])
    np.testing.assert_allclose(
        model.fit(sequences, labels, 1000 * repeats).coef_, repeated.coef_, atol=1e-3
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 2], "shape"), ([-1] * 120, "sequence 0"), ([np.nan] * 120, "nan"), ([0] * 120, "zero")],
)
def test_bad_sample_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        SequenceTagger().fit(X, Y, weights)


def test_strongest_features_and_transitions_match_the_weights(tagger):
    names, column = tagger.feature_names_, tagger.classes_.tolist().index("B-LOC")
    top = tagger.top_features(3)["B-LOC"]
    assert [weight for _, weight in top] == pytest.approx(np.sort(tagger.coef_[column])[:-4:-1])
    assert all(tagger.coef_[column, names.index(name)] == weight for name, weight in top)
    assert ("B-PER", "I-PER") in [(a, b) for a, b, _ in tagger.top_transitions(5)]
    assert tagger.top_transitions(1)[0][2] == tagger.transitions_.max()


def test_clone_pickle_and_grid_search_work_on_partial_labels(tagger):
    assert pickle.loads(pickle.dumps(tagger)).predict(X_NEW) == tagger.predict(X_NEW)
    with pytest.raises(NotFittedError):
        clone(tagger).predict(X_NEW)
    search = GridSearchCV(SequenceTagger("likelihood"), {"alpha": [1e4, 0.01]}, cv=2)
    assert search.fit(X, hidden(Y, 0.4)).best_params_ == {"alpha": 0.01}


def test_changing_parameters_does_not_change_a_fitted_model(tagger):
    changed = pickle.loads(pickle.dumps(tagger)).set_params(loss="additive", reject_cost=0.01)
    assert changed.predict(X_NEW) == tagger.predict(X_NEW)


def test_score_counts_known_labels_only(blurred):
    sequences, labels = noisy_chain(50, seed=5)
    partial = hidden(labels, 0.5)
    pairs = zip(np.ravel(blurred.predict(sequences)), np.ravel(partial), strict=True)
    expected = np.mean([a == b for a, b in pairs if b is not None])
    assert blurred.score(sequences, partial) == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["ramp", "likelihood", "hinge", "additive"])
def test_partial_fit_takes_new_labels_and_features(loss):
    model = SequenceTagger(loss)
    first = [i for i, tags in enumerate(Y) if "B-LOC" not in tags]
    model.partial_fit([X[i] for i in first], [Y[i] for i in first])
    assert "B-LOC" not in model.classes_
    before = model.predict_marginals([X[first[0]]])[0].argmax(axis=1)
    assert model.classes_[before].tolist() == Y[first[0]]
    for at in list(range(0, 120, 20)) * 2:
        model.partial_fit(X[at : at + 20], hidden(Y[at : at + 20], 0.7, at))
    model.partial_fit([["met"]], [[None]]).partial_fit([], [])
    assert model.score(X_NEW, Y_NEW) > 0.97
    assert model.scheme_ == "IOB2"
    assert model.stage_ == ("likelihood start" if loss in ("ramp", "hinge") else loss)


@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_a_new_class_keeps_what_was_learned(tagger, method):
    model = pickle.loads(pickle.dumps(tagger))
    model.set_params(warm_start=True, solver="sgd", alpha=1e-6, callback=lambda record: True)
    getattr(model, method)([["1999"]], [["B-DATE"]])
    assert model.classes_[0] == "B-DATE"
    assert model.coef_[0, len(tagger.feature_names_) :].min() > 0
    np.testing.assert_allclose(model.transitions_[1:, 1:], tagger.transitions_, atol=1e-4)
    assert model.score(X_NEW, Y_NEW) > 0.97


@pytest.mark.parametrize("solver", ["sgd", "bmrm", "lbfgs"])
def test_history_callback_and_limits(solver, capsys):
    sequences, labels = noisy_chain()
    model = SequenceTagger("likelihood", solver=solver, alpha=1e-3)
    seen = []
    model.set_params(callback=lambda record: seen.append(record) or len(seen) == 2, verbose=1)
    assert model.fit(sequences, labels).n_iter_ == 2
    # The last record gets the exact objective in place of an epoch's estimate.
    assert [seen[0], seen[1] | {"objective": ANY, "gap": ANY}] == model.history_
    assert {"stage", "objective", "gap", "time"} <= seen[0].keys()
    assert (seen[1]["gap"] is None) == (solver == "sgd") or solver == "lbfgs"
    output = capsys.readouterr()
    assert "likelihood" in output.err
    assert not output.out
    model.set_params(callback=None, verbose=0)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not model.set_params(max_iter=1).fit(sequences, labels).converged_
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_iter=None, max_time=1e-9).fit(sequences, labels)


def test_a_fit_cut_short_does_not_pass_for_a_ramp():
    model = SequenceTagger(callback=lambda record: True).fit(X, Y)
    assert model.stage_ == model.history_[-1]["stage"] == "likelihood start"


def test_early_stopping_on_partial_validation_labels():
    sequences, labels = noisy_chain()
    others, truth = noisy_chain(seed=1)
    validation = others, hidden(truth, 0.5)
    model = SequenceTagger("likelihood", tol=0, max_iter=500, n_iter_no_change=3, alpha=1e-3)
    model.fit(sequences, labels, validation=validation)
    assert model.n_iter_ < 100
    lowest = min(record["validation_loss"] for record in model.history_)
    assert 1 - model.score(*validation) == pytest.approx(lowest)
    assert model.set_params(early_stopping=True).fit(sequences, labels).n_iter_ < 100
    with pytest.raises(ValueError, match="In validation"):
        model.fit(sequences, labels, validation=(others, truth[1:]))


@pytest.mark.parametrize(
    "parameters",
    [
        {"loss": "crf"}, {"surrogate": None}, {"solver": 3}, {"alpha": 0}, {"alpha": "best"},
        {"alpha": np.nan}, {"max_iter": 0}, {"max_iter": 1.5}, {"tol": -1}, {"n_jobs": 0},
        {"random_state": "x"}, {"max_time": -1}, {"callback": 1}, {"scheme": "IOB3"},
        {"n_iter_no_change": 0}, {"early_stopping": "yes"}, {"reject_cost": -1},
        {"annotation": "noisy"}, {"class_weight": "even"}, {"min_count": 0}, {"cost": [[0]]},
    ],
    ids=str,
)  # fmt: skip
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        SequenceTagger(**parameters).fit(X[:10], Y[:10])
