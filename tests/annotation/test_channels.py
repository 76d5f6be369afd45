import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from pslearn import _storage
from pslearn.annotation import (
    Channel,
    Complementary,
    Crowd,
    Independent,
    MissingAtRandom,
    MixingMatrix,
    Noisy,
    Not,
    QuasiIndependent,
    Sources,
    Specialist,
    Superclasses,
    Unmarked,
)
from pslearn.annotation._codebook import Codebook
from pslearn.annotation._labels import parse

CLASSES = ["O", "a", "b", "c"]
SKEWED = 0.6 * np.eye(4) + 0.4 * np.random.default_rng(0).dirichlet(np.ones(4), 4).T
CHANNELS = [
    MissingAtRandom(0.3),
    Noisy(0.3),
    Noisy(1),
    QuasiIndependent(),
    QuasiIndependent([[1, 0, 0], [0.2, 0.8, 0], [0.3, 0.3, 0.4], [0, 0, 1]]),
    Independent(0.3),
    Independent(0.2, 0.8),
    Independent(0, 0.5),
    Complementary(),
    Unmarked(0.4),
    Unmarked({"a": 0.3, "b": 0.8}),
    MixingMatrix(SKEWED),
    MixingMatrix(
        np.vstack([SKEWED * [0.5, 0.9, 0.9, 0.7], [0, 0.1, 0.1, 0], [0.5, 0, 0, 0.3]]),
        classes=["c", "O", "b", "a"],
        labels=["w", "x", 3, Not("a"), {"O", "b"}, None],
    ),
    Superclasses({"ab": {"a", "b"}}, rate=0.6),
    Sources({"clean": None, "lists": Unmarked(0.5), "captions": Independent(0.3)}),
    Sources({"p": Specialist(["a"]), "q": Specialist(["b", "c"])}),
    Sources({"coarse": Superclasses({"x": ["a", "b", "c"]}, 1), "fine": Noisy(0.2)}),
]
each_channel = pytest.mark.parametrize("channel", CHANNELS, ids=lambda c: type(c).__name__)


def tables_of(y, channel, classes=None):
    book = Codebook(annotation=channel, classes=classes)
    codes = book.encode(y)
    return book, codes, book.tables(np.bincount(codes))


@each_channel
def test_virtual_labels_undo_the_matrix(channel):
    matrix = channel.mixing_matrix(CLASSES)
    assert matrix.min() >= 0
    assert_allclose(matrix.sum(axis=0), 1)
    assert_allclose(channel.virtual_labels(CLASSES) @ matrix, np.eye(4), atol=1e-12)


@each_channel
def test_the_sampler_follows_the_matrix(channel):
    n, votes = 1500, isinstance(channel, Sources)
    keys = [parse(label, votes=votes) for label in channel.weak_labels(CLASSES)]
    for y, column in zip(CLASSES, channel.mixing_matrix(CLASSES).T, strict=True):
        seen = Counter(parse(z, votes=votes) for z in channel.sample([y] * n, CLASSES, 0))
        assert seen.keys() <= set(keys)
        shares = np.array([seen[key] for key in keys]) / n
        assert (np.abs(shares - column) <= 4 * np.sqrt(column * (1 - column) / n) + 1e-12).all()


@each_channel
def test_expected_costs_are_the_true_costs_and_evidence_is_the_likelihood(channel):
    matrix, labels = channel.mixing_matrix(CLASSES), channel.weak_labels(CLASSES)
    possible = matrix.any(axis=1)
    book, matrix = Codebook(annotation=channel, classes=CLASSES), matrix[possible]
    codes = book.encode([z for z, occurs in zip(labels, possible, strict=True) if occurs])
    cost = np.random.default_rng(1).random((4, 5))
    tables = book.tables(np.bincount(codes, 1000 * matrix @ [0.4, 0.3, 0.2, 0.1]), cost)
    labelled = matrix[codes != 0].sum(axis=0)[:, None]
    expected = matrix.T @ (tables.cost + tables.cost_offset[:, None])[codes] / labelled
    assert_allclose(expected, cost, atol=1e-9)
    assert_allclose(np.exp(tables.evidence[codes]), matrix / matrix.max(axis=1, keepdims=True))


@pytest.mark.parametrize("channel", [*CHANNELS, Crowd({"p": SKEWED, 7: np.eye(4)})], ids=repr)
def test_a_channel_is_a_value_that_fitting_leaves_alone(channel, tmp_path):
    twin = clone(channel)
    y = channel.sample(CLASSES * 50, random_state=0)
    book, _, tables = tables_of(y, channel)
    assert channel == twin == pickle.loads(pickle.dumps(channel))
    assert [channel == other for other in CHANNELS].count(True) == (channel in CHANNELS)
    assert not [name for name in vars(channel) if name.endswith("_")]

    _storage.write(tmp_path / "book", book, kind="book")
    stored = _storage.read(tmp_path / "book", kind="book")
    assert stored.annotation == channel
    codes, again = stored.for_scoring(y)
    assert_allclose(again.cost[codes], tables.cost[book.encode(y)], atol=1e-12)


def test_reprs_and_parameters():
    assert repr(Unmarked(share=0.2, background=0)) == "Unmarked(background=0, share=0.2)"
    assert repr(Sources({"s": Complementary()})) == "Sources(channels={'s': Complementary()})"
    assert len(repr(MixingMatrix(np.eye(300)))) < 2000
    assert Noisy(0.1).set_params(rate=0.2) == Noisy(0.2)
    assert MixingMatrix([[1, 0], [0, 1]]) == MixingMatrix(np.eye(2))
    with pytest.raises(ValueError, match="no parameter 'recall'"):
        Noisy(0.1).set_params(recall=0.2)
    with pytest.raises(ValueError, match="unsound"):
        Noisy._from_state(Noisy(0.1)._state() | {"learned": {"__class__": 1}})


@pytest.mark.parametrize("channel", [QuasiIndependent(), Independent(0.01, 0.9), Complementary()])
def test_set_channels_work_with_a_thousand_classes(channel):
    y = channel.sample([0, 999] * 100, 1000, random_state=0)
    _, codes, tables = tables_of(y, channel, 1000)
    assert_allclose(tables.virtual[codes].T, channel.virtual_labels(1000, y))
    assert tables.virtual[codes[::2], 0].mean() == pytest.approx(1, abs=0.1)


def test_listing_the_sets_of_many_classes_is_refused():
    with pytest.raises(ValueError, match="too many weak labels"):
        Independent(0.1).mixing_matrix(1000)


def test_a_not_of_several_classes_is_unbiased_too():
    labels = [Not({1, 2}), Not({1, 3}), Not({2, 3})]
    assert_allclose(Complementary().virtual_labels(4, labels).mean(axis=1), [1, 0, 0, 0])


def test_unmarked_drops_whole_entities_and_stops_at_the_end_of_a_sequence():
    y = [["B-X", "I-X", "B-X", "I-X", None, "O", "I-Y"], ["I-Y"]] * 500
    weak = Unmarked(0.5).sample(y, random_state=0)
    kept = np.array([[z != "O" for z in a + b] for a, b in zip(weak[::2], weak[1::2], strict=True)])
    assert_array_equal(kept[:, [0, 2]], kept[:, [1, 3]])
    assert_allclose(np.corrcoef(kept[:, [0, 2, 6, 7]].T), np.eye(4), atol=0.15)
    assert_allclose(kept[:, [0, 2, 6, 7]].mean(axis=0), 0.5, atol=0.08)
    assert {labels[4] for labels in weak[::2]} == {None}


def test_the_recall_follows_from_the_share_of_entities():
    y = ["O"] * 95 + ["X"] * 5 + [None] * 50
    assert tables_of(y, Unmarked(share=0.2))[0].fitted_annotation.recall_ == pytest.approx(0.25)
    with pytest.warns(UserWarning, match="taken as complete"):
        assert tables_of(y, Unmarked(share=0.01))[0].fitted_annotation.recall_ == 1


def test_a_recall_can_be_given_per_entity_type():
    matrix = Unmarked({"PER": 0.5}).mixing_matrix(["B-LOC", "B-PER", "I-PER", "O"])
    assert matrix.diagonal().tolist() == [1, 0.5, 0.5, 1]


def test_superclass_rates_are_learned_per_group():
    y = ["pet"] * 30 + ["cat"] * 4 + ["dog"] * 6 + ["car"] * 60
    book, codes, tables = tables_of(y, Superclasses({"pet": {"cat", "dog"}}))
    assert book.classes.tolist() == ["car", "cat", "dog"]
    assert book.fitted_annotation.rates_ == {"pet": 0.75}
    assert_allclose(tables.virtual[codes].mean(axis=0), [0.6, 0.16, 0.24])


def test_a_data_frame_names_the_rows_and_columns():
    frame = pd.DataFrame([[0.9, 0.3], [0.1, 0.7]], index=["up", "down"], columns=["y", "x"])
    assert_allclose(MixingMatrix(frame).mixing_matrix(["x", "y"]), [[0.3, 0.9], [0.7, 0.1]])


@pytest.mark.parametrize("channel", [MixingMatrix(SKEWED), QuasiIndependent(), Complementary()])
def test_a_matrix_is_estimated_from_a_trusted_set(channel):
    truth = [CLASSES] * 2000
    found = MixingMatrix.estimate(truth, channel.sample(truth, random_state=0))
    rows = [found.weak_labels(CLASSES).index(z) for z in channel.weak_labels(CLASSES)]
    assert_allclose(found.mixing_matrix(CLASSES)[rows], channel.mixing_matrix(CLASSES), atol=0.04)


def test_a_true_label_settles_a_part_and_other_votes_are_combined():
    channel = Sources({"gold": None, "p": Noisy(0.2), "q": Noisy(0.1), "u": Unmarked(0.5, 0)})
    _, codes, tables = tables_of([{"gold": 0, "u": 1}, {"p": 0, "q": 1}, 1, {"p": None}], channel)
    assert_allclose(np.exp(tables.evidence[codes]), [[1, 0], [0.08 / 0.18, 1], [0, 1], [1, 1]])
    mean = (Noisy(0.2).virtual_labels(2)[:, 0] + Noisy(0.1).virtual_labels(2)[:, 1]) / 2
    assert_allclose(tables.virtual[codes], [[1, 0], mean, [0, 1], [0, 0]])


def test_bare_labels_complete_a_source_that_cannot_stand_alone():
    channel = Sources({"coarse": Specialist(["a"], background="c")})
    truth = ["a"] * 5 + ["b"] * 3 + ["c"] * 2
    y = truth + channel.wrap("coarse", channel.channels["coarse"].sample(truth * 9))
    book, codes, tables = tables_of(y, channel)
    assert book.fitted_annotation.shares_ == {None: 0.1, "coarse": 0.9}
    assert_allclose(tables.virtual[codes].mean(axis=0), [0.5, 0.3, 0.2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Noisy(-0.1), r"in \[0, 1\]"),
        (lambda: Noisy("0.1"), "must be a number"),
        (lambda: Noisy(np.nan), "must be a number"),
        (lambda: Independent(0.5, 0.5), "singular"),
        (lambda: Unmarked(0), "singular"),
        (lambda: Unmarked(1.5), "recall"),
        (lambda: Unmarked(), "either recall"),
        (lambda: Unmarked(0.5, share=0.1), "not both"),
        (lambda: QuasiIndependent([0.5, 0.6]), "sum to 1"),
        (lambda: QuasiIndependent().virtual_labels(2), "at least 3 classes"),
        (lambda: MixingMatrix([[0.9, 0.1], [0.3, 0.7]]), "not stochastic"),
        (lambda: MixingMatrix(np.eye(2), classes=["a"]), "2 columns"),
        (lambda: MixingMatrix.estimate(["a"], ["x"], ["a", "b"]), "'b' has no example"),
        (lambda: MixingMatrix.estimate([["a"]], [["a", "b"]]), "do not match"),
        (lambda: Superclasses({"x": {"a", "b"}, "y": {"b"}}), "'b' occurs twice"),
        (lambda: Sources({"s": Crowd()}), "dicts themselves"),
        (lambda: Sources({"s": 0.3}), "not a channel"),
        (lambda: Crowd().sample(["a"]), "give its matrices"),
        (lambda: Noisy(0.1).sample([{"a", "b"}]), "already weak"),
        (lambda: Codebook(annotation="noisy"), "must be None or a channel"),
        (lambda: Codebook(annotation=Channel()), "must be None or a channel"),
        (lambda: MixingMatrix.estimate([["a"], None], [["a"], ["a"]]), "for every example"),
        (lambda: Not(None), "rules nothing out"),
    ],
)
def test_bad_parameters_are_refused_with_their_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("channel", "y", "message"),
    [
        (Noisy(0.5), [0, 1], "singular with 2 classes"),
        (Noisy(0.6666667), [0, 1, 2], "singular with 3 classes"),
        (Noisy(0.1), [0, {0, 1}], "row 1 is a set, which Noisy cannot produce"),
        (Complementary(), [Not(0), 1], "row 1 is a plain label"),
        (QuasiIndependent(), [0, {0, 1, 2}], "row 1 holds all 3 classes"),
        (QuasiIndependent(), [0, set()], "row 1 is an empty set"),
        (Independent(0.1), [0, set()], "row 1 is an empty set.*true_rate=1"),
        (Independent(0), [0, {0, 1}], "row 1 .*false_rate=0"),
        (Unmarked(0.5), [0, 1], "background label 'O' is not among"),
        (Unmarked("auto"), ["O", "X"], "validation data"),
        (MixingMatrix(np.eye(3)), ["a", "b"], "3 columns"),
        (MixingMatrix(np.eye(2), ["a", "c"]), ["c", "z"], "row 1 has no row"),
        (MixingMatrix([[1, 0], [0, 1], [0, 0]]), [0, 2], "row 1 cannot occur"),
        (MixingMatrix(np.full((2, 2), 0.5)), ["a", "b"], r"tell the classes \['a', 'b'\] apart"),
        (Superclasses({"x": ["a", "b"]}), ["x", "c"], r"tell the classes \['a', 'b'\] apart"),
        (Sources({"s": None}), [{"t": 0}], "row 0 names 't'"),
        (Sources({"s": Noisy(0.1)}), [{"s": {0, 1}}], "from 's', which is a set"),
        (Sources({"s": None, "t": None}), [0, {"s": 0, "t": 1}], "row 1 .*contradict"),
        (
            Sources({"s": Superclasses({"x": ["a", "b", "c"]}), "t": Specialist(["a"], "c")}),
            [{"s": "x"}, {"t": "c"}],
            r"Even together, the sources cannot tell the classes \['b', 'c'\] apart",
        ),
        (Crowd(), [{"p": {0, 1}}], "one class from each annotator"),
        (Crowd({"p": np.eye(3)}), [{"p": 0, "q": 1}], "shape"),
    ],
)
def test_what_a_channel_cannot_produce_or_undo_is_refused(channel, y, message):
    with pytest.raises(ValueError, match=message):
        tables_of(y, channel)


@pytest.mark.parametrize("n_classes", [2, 3, 9, 40])
@pytest.mark.parametrize("weak", ["one class", "two classes", "random", "swapped"])
def test_a_matrix_from_a_small_sample_can_be_inverted(n_classes, weak):
    rng, classes = np.random.default_rng(0), list(range(n_classes))
    for size in rng.integers(2, 5 * n_classes, 12):
        truth = np.append(0, rng.integers(n_classes, size=size))
        labels = {
            "one class": 0 * truth,
            "two classes": truth % 2,
            "random": rng.permutation(truth),
            "swapped": np.append(0, (truth[1:] + 1) % n_classes),
        }[weak]
        channel = MixingMatrix.estimate(truth.tolist(), labels.tolist(), classes)
        virtual = channel.virtual_labels(classes)
        assert np.allclose(virtual @ channel.mixing_matrix(classes), np.eye(n_classes))
        assert np.abs(virtual).max() < 20
