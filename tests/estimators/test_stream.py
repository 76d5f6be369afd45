"""Labels with a bounded delay."""

import re

import numpy as np
import pytest

from pslearn import SequenceTagger
from pslearn._text import schemes


def signal(n, seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(n) % 2, rng.integers(5, 9, n))
    return rng.normal(y[:, None] * [1, -1], 1.0), y.tolist()


def streamed(tagger, items, delay, size):
    stream, labels = tagger.stream(delay), []
    for start in range(0, len(items), size):
        labels += stream.push(items[start : start + size])
        assert len(labels) == max(min(start + size, len(items)) - delay, 0)
    return labels + stream.finish()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hidden": 4},
        {"durations": True},
        {"loss": "additive"},
        {"loss": "likelihood", "reject_cost": 0.2},
        {"grammar": "(0{5,} 1{5,})+"},
    ],
    ids=str,
)
def test_a_long_delay_gives_what_predict_does(options):
    X, y = zip(*(signal(10, seed) for seed in range(6)), strict=True)
    tagger, items = SequenceTagger(**options).fit(X, y), signal(30, 9)[0]
    for delay, size in (len(items), 7), (40, 1), (40, 50):
        assert streamed(tagger, items, delay, size) == tagger.predict([items])[0]


@pytest.fixture(scope="module")
def names():
    X = [["Ada", "King", "sang", "here"], ["we", "met", "Bo"], ["King", "Bo", "Ray", "left"]]
    y = [["B-P", "E-P", "O", "O"], ["O", "O", "S-P"], ["B-P", "I-P", "E-P", "O"]]
    return SequenceTagger().fit(X * 3, y * 3)


def test_words_keep_their_context_and_their_scheme(names):
    words = np.random.default_rng(0).choice(["Ada", "King", "sang", "we", "Bo", "Ray"], 60).tolist()
    words += ["sang", "here"]
    assert (
        streamed(names, words, 20, 1) == streamed(names, words, 99, 3) == names.predict([words])[0]
    )
    for delay in 0, 1:
        tags = streamed(names, words, delay, 1)
        assert schemes.from_spans(schemes.to_spans(tags), len(tags), "BIOES") == tags


def test_final_labels_can_always_be_continued_and_an_early_end_is_refused():
    X, y = zip(*(signal(2, seed) for seed in range(20)), strict=True)
    tagger = SequenceTagger(grammar="0+ 1{5,} | 0 0 1").fit(X, y)
    stream = tagger.stream(0)
    labels = [label for x in [-3, -3, 3, 3] for label in stream.push(np.array([x, -x]))]
    with pytest.raises(ValueError, match="cannot end after 4 items"):
        stream.finish()
    labels += stream.push(np.empty((0, 2))) + stream.push([[-3, 3]] * 5) + stream.finish()
    assert re.fullmatch("001{7}", "".join(map(str, labels)))
    with pytest.raises(ValueError, match="has finished"):
        stream.push([[0, 0]])


def test_a_label_that_was_given_too_soon_is_not_kept_for_ever():
    y = np.repeat([0, 1, 0, 1], 100)
    X = [np.random.default_rng(seed).normal(0.6 * y)[:, None] for seed in range(5)]
    tagger = SequenceTagger("likelihood").fit(X[1:], [y] * 4)
    assert np.mean(streamed(tagger, X[0], 0, 1) == y) > 0.65  # one label throughout gets 0.5


def test_a_bad_push_leaves_the_stream_as_it_was(names):
    stream = names.stream(2)
    stream.push(["we", "met"])
    for bad in "Bo", [3.5]:
        with pytest.raises(ValueError):
            stream.push(bad)
    assert stream.push(["Bo"]) + stream.finish() == ["O", "O", "S-P"]
    with pytest.raises(ValueError, match="delay must be"):
        names.stream(-1)
