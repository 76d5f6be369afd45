"""Channels, costs and reject through the real estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from pslearn import (
    GraphLabeler,
    GridSegmenter,
    MultiLabelClassifier,
    SequenceTagger,
    StructuredModel,
    WeakLabelClassifier,
    load,
)
from pslearn.annotation import (
    Complementary,
    Crowd,
    Independent,
    MixingMatrix,
    Noisy,
    QuasiIndependent,
    Sources,
    Specialist,
    Superclasses,
    Unmarked,
)
from pslearn.structures import Chain

# The class probabilities of three kinds of input, which a linear model of one-hot rows can match.
PROBABILITIES = np.array([[0.7, 0.2, 0.1], [0.3, 0.55, 0.15], [0.25, 0.15, 0.6]])
KINDS = np.eye(3)
SKEWED = np.array([[0.9, 0.55, 0.05], [0.05, 0.4, 0.3], [0.05, 0.05, 0.65]])


def exact_sample(channel, probabilities=PROBABILITIES, n=300):
    """Rows and weak labels that follow the channel's distribution with no noise."""
    labels = channel.weak_labels(3)
    seen = probabilities @ channel.mixing_matrix(3).T
    kind, z = np.nonzero(np.round(n * seen))
    repeats = np.round(n * seen[kind, z]).astype(int)
    order = np.random.default_rng(0).permutation(repeats.sum())
    kind, z = np.repeat(kind, repeats)[order], np.repeat(z, repeats)[order]
    return np.eye(len(probabilities))[kind], [labels[i] for i in z]


def chains(X, y, length=3):
    cuts = range(0, len(y), length)
    return [X[i : i + length] for i in cuts], [y[i : i + length] for i in cuts]


RECOVERABLE = [
    Noisy(0.4),
    MixingMatrix(SKEWED),
    Unmarked(0.4, background=0),
    QuasiIndependent([[0.1, 0.9], [1, 0], [0.5, 0.5]]),
    Independent(0.4),
    Complementary(),
]


@pytest.mark.parametrize("channel", RECOVERABLE, ids=lambda c: type(c).__name__)
@pytest.mark.parametrize(
    "loss", [{"loss": "likelihood"}, {"loss": "additive", "surrogate": "square"}]
)
def test_proper_losses_recover_the_true_probabilities(channel, loss):
    X, y = exact_sample(channel, n=1000)
    model = WeakLabelClassifier(**loss, solver="lbfgs", alpha=1e-6, tol=1e-9, annotation=channel)
    assert_allclose(model.fit(X, y).predict_proba(KINDS), PROBABILITIES, atol=0.02)
    # Sets whose noise is the same for every class need no channel under the likelihood.
    if loss["loss"] == "additive" or not isinstance(channel, Independent | Complementary):
        naive = model.set_params(annotation=None).fit(X, y)
        assert np.abs(naive.predict_proba(KINDS) - PROBABILITIES).max() > 0.07


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "bmrm"},
        {"loss": "likelihood"},
        {"loss": "additive"},
        {"loss": "additive", "surrogate": "square"},
        {"loss": "additive", "surrogate": "hinge", "solver": "bmrm"},
    ],
    ids=str,
)
def test_a_tagger_finds_the_best_labels_through_a_channel_that_hides_them(options):
    channel = MixingMatrix(SKEWED)
    X, y = chains(*exact_sample(channel))
    tagger = SequenceTagger(**options, alpha=1e-3)
    assert tagger.fit(X, y).predict([KINDS])[0][1] == 0
    assert tagger.set_params(annotation=channel).fit(X, y).predict([KINDS]) == [[0, 1, 2]]


@pytest.mark.parametrize(
    "channel",
    [
        Superclasses({"either": {1, 2}}, rate=0.7),
        Sources({"ones": Specialist([1], 0), "twos": Specialist([2], 0)}),
        Sources({"clean": None, "lists": Unmarked(0.3, background=0)}),
    ],
    ids=["superclasses", "specialists", "clean and distant"],
)
def test_sources_that_each_miss_something_give_the_true_probabilities_together(channel):
    X, y = exact_sample(channel, n=1000)
    model = WeakLabelClassifier("additive", surrogate="square", solver="lbfgs", alpha=1e-6)
    model.set_params(annotation=channel).fit(X, y)
    assert_allclose(model.predict_proba(KINDS), PROBABILITIES, atol=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "ramp"},
        {"loss": "additive"},
        {"loss": "additive", "surrogate": "square"},
        {"loss": "additive", "surrogate": "hinge", "solver": "bmrm"},
        {"loss": "likelihood"},
    ],
    ids=str,
)
def test_costs_and_reject_are_corrected_for_the_channel(options):
    probabilities = np.array([[0.8, 0.1, 0.1], [0.4, 0.35, 0.25], [0.05, 0.1, 0.85]])
    X, y = chains(*exact_sample(Noisy(0.3), probabilities))
    tagger = SequenceTagger(**options, alpha=1e-4, reject_cost=0.3)
    assert tagger.fit(X, y).predict([KINDS]) == [[None] * 3]
    assert tagger.set_params(annotation=Noisy(0.3)).fit(X, y).predict([KINDS]) == [[0, None, 2]]
    assert tagger.score(X, y) == pytest.approx(1 - (0.2 + 0.3 + 0.15) / 3, abs=0.01)

    cost = {0: {"ask": 0.4, 1: 0.1}, 1: {"ask": 0.1, 0: 3}, 2: {"ask": 0.4, 1: 1.5}}
    best = np.argmin(probabilities @ [[0, 0.1, 1, 0.4], [3, 0, 1, 0.1], [1, 1.5, 0, 0.4]], axis=1)
    tagger.set_params(reject_cost=None, cost=cost).fit(X, y)
    assert best.tolist() == [1, 3, 2]
    assert tagger.predict([KINDS]) == [[1, "ask", 2]]


def test_a_reject_may_be_named_by_any_missing_value():
    X, y = chains(*exact_sample(Noisy(0), n=20))
    tagger = SequenceTagger("additive", reject_cost=0.01, reject_label=pd.NA).fit(X, y)
    assert tagger.predict([KINDS])[0][0] is pd.NA


def blobs(n, seed, noise=0.35):
    rng = np.random.default_rng(100 + seed)  # apart from the seeds of the samplers
    truth = rng.choice(3, n, p=[0.6, 0.2, 0.2])
    return KINDS[truth] + noise * rng.normal(size=(n, 3)), truth


def accuracy(predicted, truth):
    return np.mean(np.concatenate([np.ravel(labels) for labels in predicted]) == truth)


@pytest.mark.parametrize("structure", ["grid", "loops", "own chain"])
@pytest.mark.parametrize("crowd", [False, True], ids=["unmarked", "crowd"])
def test_channels_work_on_every_structure(structure, crowd):
    X, truth = blobs(24 * 36, 0)
    channel = Unmarked(0.3, background=0)
    simulated = Crowd({"p": SKEWED, "q": Noisy(0.3).mixing_matrix(3), "r": SKEWED})
    y = (simulated if crowd else channel).sample(truth, random_state=0)
    X, y = chains(X, y, 36)
    if structure == "grid":
        X = [rows.reshape(6, 6, 3) for rows in X]
        y, model = [np.array(labels).reshape(6, 6) for labels in y], GridSegmenter()
    elif structure == "loops":
        ring = [(i, (i + 1) % 36) for i in range(36)]
        X, model = [(rows, ring) for rows in X], GraphLabeler()
    else:
        model = StructuredModel(Chain(3, 3))
    model.set_params(annotation=Crowd(rounds=1) if crowd else channel, alpha=0.01)
    assert accuracy(model.fit(X, y).predict(X), truth) > 0.85


def test_the_recall_is_chosen_on_true_labels_and_kept(tmp_path):
    (X, truth), validation = blobs(1500, 0), blobs(500, 1)
    y = Unmarked(0.25, background=0).sample(truth, random_state=0)
    channel = Unmarked("auto", background=0)
    model = WeakLabelClassifier(annotation=channel, alpha=1e-3, warm_start=True)
    found = model.fit(X, y, validation=validation).annotation_
    assert found.recall_ <= 0.35
    assert found.trials_[found.recall_] > found.trials_[1] + 0.3
    predicted, true = model.predict(validation[0]), validation[1]
    hits = ((predicted == true) & (true > 0)).sum()
    f1 = 2 * hits / ((predicted > 0).sum() + (true > 0).sum())
    assert f1 == pytest.approx(found.trials_[found.recall_], abs=0.03)
    assert not hasattr(channel, "recall_")

    assert model.fit(X, y, validation=validation).annotation_.trials_ == found.trials_
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").partial_fit(X, y).annotation_.recall_ == found.recall_


def test_the_recall_of_positives_only_is_chosen_too():
    (X, truth), (X_dev, truth_dev) = blobs(1000, 0), blobs(300, 1)
    marked = KINDS[truth] * (np.random.default_rng(2).random((1000, 3)) < 0.25)
    model = MultiLabelClassifier(annotation=Unmarked("auto"), alpha=1e-3)
    model.fit(X, marked, validation=(X_dev, KINDS[truth_dev]))
    trials = model.annotation_.trials_
    assert trials[model.annotation_.recall_] > 0.85 > 0.5 > trials[1]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_recall_cannot_be_chosen_without_validation_data(method):
    tagger = SequenceTagger(annotation=Unmarked("auto"))
    with pytest.raises(ValueError, match=r"recall or share|a number in place"):
        getattr(tagger, method)([["a", "b"]], [["O", "B-X"]])


def test_the_model_compares_annotators_who_never_overlap(tmp_path):
    X, truth = blobs(1500, 0, noise=0.25)
    matrices = {"good": Noisy(0.02).mixing_matrix(3), "fair": Noisy(0.05).mixing_matrix(3)}
    matrices["lazy"] = Unmarked(0.3, background=0).mixing_matrix(3)
    votes = Crowd(matrices).sample(truth, random_state=0)
    y = [dict([list(part.items())[i % 3]]) for i, part in enumerate(votes)]
    errors = []
    for rounds in (0, 2):
        model = WeakLabelClassifier(annotation=Crowd(rounds=rounds)).fit(X, y)
        errors.append(np.abs(model.annotation_.matrices_["lazy"] - matrices["lazy"]).max())
    assert errors[0] > 0.4 > 0.15 > errors[1]
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").annotation_.merge(y)[0] == model.annotation_.merge(y)[0]


def test_a_crowd_may_grow_between_batches():
    tagger = SequenceTagger(annotation=Crowd())
    tagger.partial_fit([["a", "b"]] * 9, [[{"p": "x"}, {"p": "y", "q": "y"}]] * 9)
    tagger.partial_fit([["c"]] * 9, [[{"r": "w", "q": "w"}]] * 9)
    assert tagger.annotation_.matrices_["p"].shape == (3, 3)
    assert tagger.predict([["a", "b"], ["c"]]) == [["x", "y"], ["w"]]


def test_cross_validation_under_a_channel_estimates_the_true_accuracy():
    X, truth = blobs(3000, 0)
    channel = Unmarked(0.4, background=0)
    y = channel.sample(truth, random_state=0)
    model = WeakLabelClassifier(annotation=channel)
    search = GridSearchCV(model, {"alpha": [1e-3, 1e3]}, cv=2).fit(X, y)
    assert search.best_params_ == {"alpha": 1e-3}
    assert search.best_score_ == pytest.approx(np.mean(search.predict(X) == truth), abs=0.05)


def test_entity_tags_with_no_background_are_refused():
    with pytest.raises(ValueError, match="Unmarked"):
        SequenceTagger().fit([["Ada", "Stone", "runs"]], [["B-PER", "I-PER", None]])


@pytest.mark.parametrize("channel", [Crowd(), Sources({"s": None})])
def test_votes_are_refused_where_y_cannot_hold_them(channel):
    with pytest.raises(ValueError, match="dict of votes"):
        MultiLabelClassifier(annotation=channel).fit(KINDS, KINDS)
