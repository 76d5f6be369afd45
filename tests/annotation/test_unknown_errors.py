"""Channels that judge labels by a model: missed names, unknown noise, span errors, a clean set."""

import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_score

from pslearn import SequenceTagger, WeakLabelClassifier, load
from pslearn._text.schemes import from_spans, to_spans
from pslearn.annotation import (
    Codebook,
    Crowd,
    MixingMatrix,
    Noisy,
    Rules,
    Sources,
    Unmarked,
)
from pslearn.annotation._span_crowd import SpanVotes
from pslearn.metrics import span_f1
from tests.named_text import NAMES, named_text


@pytest.fixture(scope="module")
def text():
    return named_text(400, 0), named_text(150, 1)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=1500)
    return 2.5 * np.eye(3)[y] + rng.normal(size=(1500, 3)), y


def listed(X, y, every):
    """The tags that a list of every so-manyth name gives."""
    known = {name for names in NAMES.values() for name in names[::every]}
    kept = [[s for s in to_spans(t) if x[s[0]] in known] for x, t in zip(X, y, strict=True)]
    return [from_spans(spans, len(x)) for spans, x in zip(kept, X, strict=True)]


@pytest.mark.parametrize(
    "channel", [Unmarked(0.5, by="name"), Unmarked("auto", by="name")], ids=repr
)
def test_names_that_are_always_missed_are_found(text, channel):
    (X, y), (X_test, y_test) = text
    validation = (X_test[:40], y_test[:40]) if channel.recall == "auto" else None
    face = SequenceTagger().fit(X, listed(X, y, 2))
    ours = SequenceTagger(annotation=channel).fit(X, listed(X, y, 2), validation=validation)
    assert span_f1(y_test, face.predict(X_test)) < 0.75
    assert span_f1(y_test, ours.predict(X_test)) > 0.9


def test_auto_reaches_the_recall_of_very_sparse_marks(text):
    (X, y), held = text
    weak = Unmarked(0.03).sample(y, random_state=0)
    tagger = SequenceTagger("likelihood", annotation=Unmarked("auto")).fit(X, weak, validation=held)
    assert tagger.annotation_.recall_ < 0.08


def test_one_sided_noise_is_estimated_and_undone(rows, tmp_path):
    X, y = rows
    matrix = np.array([[1, 0.4, 0], [0, 0.6, 0], [0, 0, 1]])
    weak = MixingMatrix(matrix).sample(y, random_state=0)
    model = WeakLabelClassifier(annotation=Noisy("auto")).fit(X, weak)
    np.testing.assert_allclose(model.annotation_.matrix_, matrix, atol=0.1)
    assert model.annotation_.rate_ == pytest.approx(0.4 / 3, abs=0.04)
    assert np.mean(model.predict(X) == y) > 0.92 > WeakLabelClassifier().fit(X, weak).score(X, y)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").score(X, weak) == model.score(X, weak)
    assert len(model.partial_fit(X[:3], [0, 1, 7]).annotation_.mixing_matrix([0, 1, 2, 7])) == 4


def test_clean_labels_are_not_taken_for_noisy(rows):
    assert WeakLabelClassifier(annotation=Noisy("auto")).fit(*rows).annotation_.rate_ < 0.02


@pytest.mark.parametrize(
    "channel", [Sources({"w": None}), Sources({"w": Noisy(0.1)}), Crowd(), Rules()], ids=repr
)
def test_misleading_labels_beside_a_clean_set_do_no_harm(rows, channel):
    X, y = rows
    weak = [{"w": int(k)} for k in np.where(y == 2, 0, 1 - y)[100:]]
    model = WeakLabelClassifier(annotation=channel).fit(X, y[:100].tolist() + weak)
    alone = WeakLabelClassifier().fit(X[:100], y[:100])
    assert np.mean(model.predict(X) == y) > alone.score(X, y) - 0.02


def test_useful_labels_beside_a_clean_set_help(text):
    (X, y), (X_test, y_test) = text
    sources = Sources({"list": None})
    both = SequenceTagger(annotation=sources).fit(X, y[:12] + sources.wrap("list", y[12:]))
    alone = SequenceTagger().fit(X[:12], y[:12])
    assert span_f1(y_test, both.predict(X_test)) > span_f1(y_test, alone.predict(X_test)) + 0.02


def crowd_of(y):
    """Three annotators who drop whole entities, or give them the other type."""
    rng, other = np.random.default_rng(0), {"PER": "LOC", "LOC": "PER"}

    def sheet(tags, recall):
        spans = [s for s in to_spans(tags) if rng.random() < recall]
        spans = [(a, b, other[t] if rng.random() < 0.1 else t) for a, b, t in spans]
        return from_spans(spans, len(tags))

    sheets = [[sheet(tags, recall) for recall in (0.9, 0.5, 0.4)] for tags in y]
    return [[dict(enumerate(column)) for column in zip(*own, strict=True)] for own in sheets]


def test_a_crowd_with_span_errors_is_merged_into_valid_spans(text, tmp_path):
    X, y = text[0]
    votes = crowd_of(y)
    labels = Crowd().merge(votes)[0]
    majority = [[max(v.values(), key=[*v.values()].count) for v in own] for own in votes]
    assert span_f1(y, labels) > span_f1(y, majority) + 0.1
    assert all(from_spans(to_spans(tags), len(tags)) == tags for tags in labels)
    tagger = SequenceTagger(annotation=Crowd()).fit(X, votes)
    tagger.save(tmp_path / "model")
    for again in load(tmp_path / "model"), pickle.loads(pickle.dumps(tagger)):
        assert again.annotation_.merge(votes[:9])[0] == tagger.annotation_.merge(votes[:9])[0]


def test_the_crowds_posterior_agrees_with_enumeration():
    sheets = {"p": ["B-X", "I-X", "O"], "q": ["O", "B-X", "I-X"], "r": ["O", "O", "O"]}
    book = Codebook(annotation=Crowd())
    codes = book.encode([{name: tags[i] for name, tags in sheets.items()} for i in range(3)])
    votes = SpanVotes(book.unique_labels(), codes, np.array([0, 3]))
    matrices, steps = votes.maximise(votes.shares)
    index, expected = book.unique_labels().column, np.zeros((3, 3))
    for path in itertools.product(range(3), repeat=3):
        chance = np.exp(steps[3, path[0]] + steps[path[:-1], path[1:]].sum())
        for name, tags in sheets.items():
            before = [3] * 3 if name == "r" else [index[tag] for tag in ["O", *tags[:-1]]]
            chance *= matrices[name][before, [index[tag] for tag in tags], path].prod()
        expected[range(3), path] += chance
    np.testing.assert_allclose(votes.posterior(matrices, steps), expected / expected[0].sum(), 1e-5)


def test_a_search_over_channels_warns_and_other_scoring_does_not(rows):
    X, y = rows[0][:90], rows[1][:90]
    model = WeakLabelClassifier(annotation=Noisy(0.1), alpha=0.1)
    for grid in {"annotation__rate": [0.4]}, {"annotation": [Noisy(0.4)]}:
        with pytest.warns(UserWarning, match="compares values of annotation"):
            GridSearchCV(model, grid, cv=2).fit(X, y)
    with warnings.catch_warnings(action="error"):
        cross_val_score(model, X, y, cv=2)
        GridSearchCV(model, {"alpha": [1.0]}, cv=2).fit(X, y).score(X, y)
        GridSearchCV(model, {"annotation__rate": [0.4]}, cv=2, scoring="accuracy").fit(X, y)


def test_a_matrix_of_labels_is_the_same_as_its_rows(rows):
    X, y = rows[0][:60], rows[1][:60]
    mask = np.eye(3, dtype=int)[y] | np.eye(3, dtype=int)[np.arange(60) % 3]
    sets = [set(np.flatnonzero(row).tolist()) for row in mask]
    probabilities = mask / mask.sum(axis=1, keepdims=True)
    votes = np.column_stack([y, np.where(np.arange(60) % 2, y, np.nan), np.arange(60) % 3])
    named = pd.DataFrame(votes).replace({0: "a", 1: "b", 2: "c"})
    cases = [
        (None, sets, [mask, mask > 0, mask * 1.0, mask.tolist(), sparse.csr_array(mask)]),
        (None, [{"abc"[k] for k in own} for own in sets], [pd.DataFrame(mask, columns=[*"abc"])]),
        (None, [{k: p for k, p in enumerate(row) if p} for row in probabilities], [probabilities]),
        (Crowd(), [{j: int(v) for j, v in enumerate(r) if v == v} for r in votes], [votes]),
        (Crowd(), named.to_dict("records"), [named]),
    ]
    for channel, labels, matrices in cases:
        expected = WeakLabelClassifier(annotation=channel, alpha=0.1).fit(X, labels)
        for matrix in matrices:
            model = WeakLabelClassifier(annotation=channel, alpha=0.1).fit(X, matrix)
            assert model.classes_.tolist() == expected.classes_.tolist()
            np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5)
            assert model.score(X, matrix) == pytest.approx(expected.score(X, labels))


def test_votes_without_their_channel_are_refused(rows):
    with pytest.raises(ValueError, match="Crowd"):
        WeakLabelClassifier().fit(rows[0][:2], np.array([[0, 2, 2], [1, 1, 0]]))


def guessed(y, share, rng):
    return np.where(rng.random(len(y)) < share, rng.integers(3, size=len(y)), y).tolist()


def votes_of(*columns):
    return [dict(enumerate(row)) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("are_lazy", [False, True])
def test_a_crowd_finds_its_one_good_annotator(rows, seed, are_lazy):
    (X, y), rng = (own[:300] for own in rows), np.random.default_rng(seed)
    lazy = [(y * (rng.random(300) < 0.15)).tolist() for _ in range(2)]
    others = lazy if are_lazy else [guessed(y, 1, rng) for _ in range(4)]
    model = WeakLabelClassifier("likelihood", alpha=1e-3, annotation=Crowd())
    model.fit(X, votes_of(guessed(y, 0.1, rng), *others))
    assert np.mean(model.predict(rows[0]) == rows[1]) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_stays_rare_where_the_features_say_little(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(2000, 3)), rng.random(2000) < 0.15
    votes = votes_of(*((y ^ (rng.random(2000) < p)).tolist() for p in (0.1, 0.25, 0.45)))
    model = WeakLabelClassifier(annotation=Crowd(), random_state=0).fit(X, votes)
    assert model.annotation_.prior_[1] < 0.4 and np.mean(model.predict(X) == y) > 0.8


@pytest.mark.parametrize("from_disk", [False, True])
@pytest.mark.parametrize("kind", ["crowd", "rules", "share"])
def test_a_channel_learns_nothing_from_examples_of_weight_zero(rows, kind, from_disk, tmp_path):
    (X, y), rng = (own[:200] for own in rows), np.random.default_rng(0)
    votes = [votes_of(*(guessed(y, p, rng) for p in own)) for own in ([0, 0.5, 0.5], [1, 0, 0])]
    marks = [(y * (rng.random(200) < 0.4)).tolist(), y.tolist()]
    channel, (kept, dropped), learned = {
        "crowd": (Crowd(rounds=0), votes, lambda own: own.matrices_[0]),
        "rules": (Rules(), votes, lambda own: own.weights_[0]),
        "share": (Unmarked(share=0.67, background=0), marks, lambda own: own.recall_),
    }[kind]
    tagger = SequenceTagger("likelihood", alpha=0.1, annotation=channel)
    X, labels = list(X[:, None]) * 2, [[label] for label in kept + dropped]
    expected = learned(tagger.fit(X[:200], labels[:200]).annotation_)
    data = [tagger.encode(zip(X, labels, strict=True), tmp_path)] if from_disk else [X, labels]
    tagger.fit(*data, sample_weight=[1] * 200 + [0] * 200)
    np.testing.assert_allclose(learned(tagger.annotation_), expected, atol=0.01)


def test_unknown_noise_is_estimated_under_the_sample_weights(rows):
    X, y = rows
    is_light = np.arange(len(y)) >= 500
    model = WeakLabelClassifier("likelihood", alpha=1e-3, annotation=Noisy("auto"))
    model.fit(X, (y + is_light) % 3, np.where(is_light, 1e-3, 1))
    assert model.annotation_.rate_ < 0.1 and np.mean(model.predict(X) == y) > 0.85


@pytest.mark.parametrize("channel", [Crowd(), Rules()])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_training_on_votes_goes_on_with_a_batch_that_has_none(channel, method):
    X, y = [["Ada", "left"], ["see", "Bo"]] * 3, [["B-PER", "O"], ["O", "B-PER"]] * 3
    tagger = SequenceTagger("likelihood", alpha=0.01, annotation=channel, warm_start=True)
    tagger.fit(X, [votes_of(tags, tags) for tags in y])
    assert getattr(tagger, method)(X, y).predict(X) == y
