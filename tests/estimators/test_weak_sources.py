"""fit(X, y, weak=...)."""

import numpy as np
import pytest
from named_text import named_text

from pslearn import SequenceTagger, WeakLabelClassifier, load
from pslearn.annotation import Noisy
from pslearn.metrics import span_f1

X, Y = named_text(400, 0)
X_TEST, Y_TEST = named_text(200, 1)
# A source that takes everyone who is thanked for a place, and misses the places that were left.
WEAK = [
    [
        tag.replace("PER", "LOC") if "thanked" in words else "O" if before == "left" else tag
        for before, tag in zip([None, *words], tags, strict=False)
    ]
    for words, tags in zip(X, Y, strict=True)
]


def f1(tagger):
    return span_f1(Y_TEST, tagger.predict(X_TEST))


@pytest.mark.parametrize("first", [0, 80], ids=["overlapping", "apart"])
def test_true_labels_correct_the_weak_ones(first):
    both = f1(SequenceTagger().fit(X[:80], Y[:80], weak=(X[first:], WEAK[first:])))
    assert both > f1(SequenceTagger().fit(X, Y[:80] + WEAK[80:])) + 0.05
    assert both > f1(SequenceTagger().fit(X[:80], Y[:80])) - 0.04


def test_copies_of_one_correction_do_not_overturn_good_weak_labels():
    words, right, wrong = ["left", "Acme"], ["O", "B-LOC"], ["O", "B-PER"]
    weak = X + [words] * 5, Y + [wrong] * 5
    corrected = SequenceTagger().fit([words] * 5, [right] * 5, weak=weak)
    assert f1(corrected) > f1(SequenceTagger().fit(X, Y)) - 0.02


def test_the_weak_labels_are_scored_by_type_and_the_scores_are_saved(tmp_path):
    tagger = SequenceTagger().fit(X[:100], Y[:100], weak={"model": (X, WEAK), "good": (X, Y)})
    tagger.save(tmp_path / "model.psl")
    scores = load(tmp_path / "model.psl").annotation_.scores_
    assert scores["good"]["PER"]["precision"] == scores["good"]["PER"]["recall"] == 1
    assert scores["model"]["PER"]["precision"] == 1 > 0.9 > scores["model"]["PER"]["recall"]
    assert scores["model"]["LOC"]["support"] == sum(tags.count("B-LOC") for tags in Y[:100])
    assert tagger.score(X_TEST, Y_TEST) > 0.99


def test_without_true_labels_the_weak_ones_are_learned_and_more_are_asked_for():
    with pytest.warns(UserWarning, match="a hundred"):
        tagger = SequenceTagger().fit([], [], weak=(X, WEAK))
    assert f1(tagger) == pytest.approx(f1(SequenceTagger().fit(X, WEAK)), abs=0.02)


def test_weak_labels_that_say_nothing_do_no_harm_on_rows():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1600, 5))
    y, noise = rows[:, :3].argmax(axis=1), rng.integers(3, size=1000)
    alone = WeakLabelClassifier().fit(rows[:100], y[:100]).score(rows[1000:], y[1000:])
    both = WeakLabelClassifier().fit(rows[:100], y[:100], weak=(rows[:1000], noise))
    assert both.score(rows[1000:], y[1000:]) > alone - 0.02
    assert both.annotation_.scores_["weak"][0]["precision"] < 0.6


@pytest.mark.parametrize(
    ("options", "weak", "message"),
    [
        ({}, X, "must be a pair"),
        ({}, (X, WEAK[1:]), "In weak: "),
        ({"annotation": Noisy(0.1)}, (X, WEAK), "does not go with annotation"),
    ],
)
def test_wrong_arguments_are_named(options, weak, message):
    with pytest.raises(ValueError, match=message):
        SequenceTagger(**options).fit(X[:5], Y[:5], weak=weak)
