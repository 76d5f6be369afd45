"""A tagger that learns from orders and stretches, and one with a grammar."""

import pickle
import re
from itertools import groupby

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import pslearn
from pslearn import SequenceTagger
from pslearn.annotation import Contains, Not, Order, Timestamps

MEANS = {"a": [2, 0, 0], "b": [0, 2, 0], "c": [0, 0, 2], "o": [0, 0, 0]}


def recordings(n, seed=0, n_segments=4, length=(4, 10), noise=0.5):
    rng, X, y = np.random.default_rng(seed), [], []
    for _ in range(n):
        order = np.array(list("abc"))[np.cumsum(rng.integers(1, 3, n_segments + 1))[1:] % 3]
        y.append(np.repeat(order, rng.integers(*length, n_segments)).tolist())
        X.append(rng.normal([MEANS[label] for label in y[-1]], noise))
    return X, y


def order_of(labels):
    return Order([label for label, _ in groupby(labels)])


def accuracy(tagger, X, y):
    return np.mean(np.concatenate(tagger.predict(X)) == np.concatenate(y))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "likelihood"},
        {"loss": "hinge", "solver": "sgd"},
        {"loss": "additive"},
        {"hidden": 8},
        {"durations": True},
        {"grammar": "(a{3,}|b{3,}|c{3,})+"},
        {"estimator": LogisticRegression()},
    ],
    ids=str,
)
def test_orders_teach_where_the_segments_are(options):
    X, y = recordings(30)
    tagger = SequenceTagger(**options).fit(X, list(map(order_of, y)))
    assert accuracy(tagger, *recordings(20, 1)) > 0.93


def test_activities_in_nearly_the_same_order_are_told_apart(data_dir):
    with np.load(data_dir / "hapt" / "hapt.npz") as arrays:
        X, y = (np.split(arrays[name], np.cumsum(arrays["lengths"]))[:16] for name in "Xy")
    X, y = ([own[labels > 0] for own, labels in zip(part, y, strict=True)] for part in (X, y))
    assert accuracy(SequenceTagger().fit(X, list(map(order_of, y))), X, y) > 0.8


@pytest.mark.parametrize("X", [np.ones((9, 3)), np.eye(9, 200), ["a", "b", "c"] * 3])
def test_orders_are_read_on_constant_wide_and_sparse_features(X):
    tagger = SequenceTagger().fit([X] * 2, [Order(["x", "y", "z"])] * 2)
    assert np.isfinite(tagger.predict_marginals([X])[0]).all()


def test_one_long_order_is_enough_and_is_never_cut_apart():
    X, y = recordings(1, n_segments=40, length=(8, 14))
    tagger = SequenceTagger().fit(X, [order_of(y[0])])
    assert accuracy(tagger, *recordings(20, 1)) > 0.93


def test_a_corpus_learns_what_memory_does_though_its_classes_come_late(tmp_path):
    X, y = recordings(30)
    early = [np.full((40_000, 3), MEANS["c"], np.float32)], [Contains("c")]
    examples = [*zip(*early, strict=True), *zip(X, map(order_of, y), strict=True)]
    corpus = SequenceTagger().encode(examples, tmp_path)
    weights = [1e-3] + [1] * 30
    tagger = SequenceTagger("likelihood", alpha=0.01).fit(
        pslearn.Corpus(corpus.folder), None, weights
    )
    assert tagger.classes_.tolist() == list("abc")
    assert accuracy(tagger, *recordings(20, 1)) > 0.9


def sentences(n, seed):
    rng = np.random.default_rng(seed)
    X = [rng.choice([*"abcdefghij", "teh"], rng.integers(3, 9)).tolist() for _ in range(n)]
    return X, [["bad" if word == "teh" else "ok" for word in words] for words in X]


@pytest.mark.parametrize("loss", ["ramp", "likelihood", "additive"])
def test_the_label_of_a_sentence_finds_its_word(loss):
    X, y = sentences(150, 0)
    weak = [Contains("bad") if "bad" in own else own for own in y]
    tagger = SequenceTagger(loss).fit(X, weak)
    assert accuracy(tagger, *sentences(50, 1)) > 0.99
    assert tagger.score(X, weak) > 0.99


def test_a_stretch_may_name_a_type_of_span_and_mix_with_other_labels():
    X, y = sentences(120, 0)
    y = [[{"bad": "B-X", "ok": "O"}[label] for label in own] for own in y]
    weak = [
        own if k % 10 == 0 else Contains("X") if "B-X" in own else [Not("B-X")] * len(own)
        for k, own in enumerate(y)
    ]
    assert SequenceTagger().fit(X, weak).predict([["a", "teh"]]) == [["O", "B-X"]]


def test_score_and_cross_validation_count_what_was_said():
    X, y = recordings(24, noise=0.1)
    orders = list(map(order_of, y))
    assert cross_val_score(SequenceTagger("likelihood"), X, orders, cv=2).min() > 0.95
    tagger = SequenceTagger().fit(X, y)
    wrong = Order([*orders[0].labels, "o"])
    assert tagger.score(X[:1], [wrong]) == pytest.approx(4 / 5)
    assert tagger.score(X[:2], [wrong, Contains("o")]) == pytest.approx(4 / 6)
    assert tagger.score(X[:2], [wrong & [y[0][0], *[None] * (len(y[0]) - 1)], None]) == 5 / 6


def test_partial_fit_takes_constraints():
    X, y = recordings(30)
    tagger = SequenceTagger("likelihood").fit(X[:2], y[:2])
    tagger.partial_fit(X, list(map(order_of, y)))
    assert accuracy(tagger, *recordings(20, 1)) > 0.9


def test_a_pinned_order_is_a_forced_alignment():
    X, y = recordings(10)
    tagger, order = SequenceTagger().fit(X, y), Order(list("cbacba"))
    assert order_of(tagger.predict(X[:1], pinned=[order])[0]) == order
    marginals = tagger.predict_marginals(X[:1], pinned=[order])[0]
    assert marginals[0].tolist() == marginals[-1, ::-1].tolist() == [0, 0, 1]


@pytest.mark.parametrize("grammar", ["a+ b+ c+", "(a{4,} b{4,} c{4,})+"])
@pytest.mark.parametrize("loss", ["ramp", "likelihood", "hinge", "additive"])
def test_every_prediction_matches_the_grammar_after_loading(grammar, loss, tmp_path):
    rng = np.random.default_rng(0)
    y = [np.repeat(list("abc"), rng.integers(4, 8, 3)).tolist() for _ in range(12)]
    X = [rng.normal([MEANS[label] for label in own], 0.5) for own in y]
    y[3][0] = y[7][-1] = "b"
    with pytest.warns(UserWarning, match="2 of 12 sequences break the grammar, first .* 3"):
        tagger = SequenceTagger(loss, grammar=grammar).fit(X, y)
    tagger.save(tmp_path / "model")
    others, pattern = recordings(10, 1)[0], re.compile(grammar.replace(" ", ""))
    for model in pslearn.load(tmp_path / "model"), pickle.loads(pickle.dumps(tagger)):
        for decoding in "auto", "posterior":
            found = model.predict(others, decoding=decoding)
            assert all(pattern.fullmatch("".join(labels)) for labels in found)
    with pytest.raises(ValueError, match="Sequence 1 has 2 items, and no labelling"):
        tagger.predict([others[0], others[0][:2]])


def test_a_grammar_fills_in_missing_labels_in_training():
    rng = np.random.default_rng(0)
    X = [rng.normal([MEANS[label] for label in "aaabbb"], 0.3) for _ in range(20)]
    y = [["a", None, None, None, None, None]] * 19 + [[None] * 5 + ["b"]]
    assert accuracy(SequenceTagger(grammar="a{3} b+").fit(X, y), X, [list("aaabbb")] * 20) == 1


def test_a_grammar_over_words_joins_the_scheme():
    X, y = [["Ada", "King", "sang"], ["Bo", "sang"]] * 3, [["B-P", "I-P", "O"], ["B-P", "O"]] * 3
    tagger = SequenceTagger(grammar="(B-P|I-P)+ O+").fit(X, y)
    assert tagger.predict([["sang", "Ada"]]) == [["B-P", "O"]]
    assert {tuple(path) for path, _ in tagger.predict_nbest([["a", "b"]])[0]} == {("B-P", "O")}
    with pytest.raises(ValueError, match="Sequence 1 has 0 items"):
        tagger.predict([["a", "b"], []])
    with pytest.raises(ValueError, match="both the grammar and the IOB2 scheme"):
        SequenceTagger(grammar="I-P+ O").fit(X, y)


def test_stamps_go_with_a_grammar():
    X, y = recordings(20)
    stamps = [
        [x if own[max(t - 3, 0)] != x or t == 1 else None for t, x in enumerate(own)] for own in y
    ]
    tagger = SequenceTagger(annotation=Timestamps(), grammar="(a{3,}|b{3,}|c{3,})+").fit(X, stamps)
    assert accuracy(tagger, *recordings(20, 1)) > 0.93


@pytest.mark.parametrize(
    "options, message",
    [
        ({"grammar": "a+ (b"}, "character 4: this bracket is never closed"),
        ({"grammar": "a+ d"}, "character 4: 'd' is not a label"),
        ({"grammar": ["a"]}, "grammar must be a string"),
        ({"grammar": "(a{2,}|b|c)+", "durations": True}, "which label may follow which"),
        ({"grammar": "(a|b|c)+", "reject_cost": 0.2}, "such as a reject"),
        ({"annotation": Timestamps()}, "do not go with annotation="),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    X, y = recordings(3)
    with pytest.raises(ValueError, match=message):
        SequenceTagger(**options).fit(X, list(map(order_of, y)))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Order("abc"), r"Order\(list\(text\)\)"),
        (lambda: Order([]), "needs a label or a background"),
        (lambda: Order(["a", None]), "label 1 is None"),
        (lambda: Order(["a", "o"], "o"), "label 1 is the background"),
        (lambda: Contains("a", 3, 3), "0 <= start < end"),
        (lambda: ["a"] & Contains("a") & ["b"], "one list of labels"),
    ],
)
def test_a_bad_constraint_is_refused_where_it_is_made(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_strings_with_a_label_for_each_letter_are_read_as_letters(tmp_path):
    rng = np.random.default_rng(0)
    X = ["".join(rng.choice(list("ACGT"), 30)) for _ in range(20)]
    y = [text.translate(str.maketrans("ACGT", "wssw")) for text in X]
    SequenceTagger().fit(X, y).save(tmp_path / "model")
    assert pslearn.load(tmp_path / "model").predict(["GATTACA"]) == [list("swwwwsw")]
    with pytest.raises(ValueError, match=r"list\(text\)"):
        SequenceTagger().fit(X, [Contains("w")] * 20)


def test_stretches_with_nothing_to_contrast_are_refused():
    with pytest.raises(ValueError, match="give sequences that lack it"):
        SequenceTagger().fit(recordings(3)[0], [Contains("a")] * 3)
