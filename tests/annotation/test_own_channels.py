"""Channels written outside the package, and the suite that checks them."""

import copy

import numpy as np
import pytest

from pslearn import MultiLabelClassifier, SequenceTagger, WeakLabelClassifier, annotation
from pslearn.annotation import Channel, LabelRows, Lesson, MatrixChannel, Noisy, PartLabels
from pslearn.testing import check_channel

BUILT_IN = [
    Noisy(0.2),
    annotation.Unmarked(0.5),
    annotation.Unmarked(share=0.7),
    annotation.Complementary(),
    annotation.QuasiIndependent(),
    annotation.Independent(0.3, 0.9),
    annotation.MissingAtRandom(0.5),
    annotation.Superclasses({"x": [0, 1], "z": [2, 3]}, 0.5),
    annotation.Crowd(),
    annotation.Sources({"s": Noisy(0.2), "t": None}),
]


@pytest.mark.parametrize("channel", BUILT_IN, ids=repr)
def test_built_in_channels_meet_the_contract(channel):
    check_channel(channel)


class Shifted(MatrixChannel):
    def __init__(self, rate=0.3):
        self.rate = rate

    def mixing(self, classes):
        same = np.eye(len(classes))
        return classes, (1 - self.rate) * same + self.rate * np.roll(same, 1, axis=0)


class Uncorrected(Shifted):
    def rows(self, unique):
        return LabelRows(unique.mask() * 1.0, super().rows(unique).likelihood)


class Misdrawn(Shifted):
    def draw(self, truth, starts, classes, rng):
        return [classes[k] for k in truth]


class Transposed(Shifted):
    def rows(self, unique):
        matrix = self.mixing(unique.classes)[1]
        return LabelRows(super().rows(unique).virtual, unique.mask() @ matrix.T)


class Forgetful(Shifted):
    def __init__(self, chance=0.3):
        self.rate = chance


class Untidy(Shifted):
    def learn_from_counts(self, unique, counts):
        self.total = counts.sum()


def test_a_matrix_is_all_that_a_channel_needs():
    check_channel(Shifted())


@pytest.mark.parametrize(
    ("channel", "message"),
    [
        (Uncorrected(), "must undo"),
        (Misdrawn(), "other rates"),
        (Transposed(), "proportional"),
        (Forgetful(), "its own name"),
        (Untidy(), "'total' must end in an underscore"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_broken_channel_is_told_what_is_wrong(channel, message):
    with pytest.raises(AssertionError, match=message):
        check_channel(channel)


@pytest.mark.parametrize(("base", "method"), [(Channel, "rows"), (MatrixChannel, "mixing")])
def test_a_missing_method_is_named(base, method):
    empty = type("Empty", (base,), {})()
    with pytest.raises(NotImplementedError, match=f"Empty must define {method}"):
        WeakLabelClassifier(annotation=empty).fit([[0], [1]], [0, 1])


class OneLate(Channel):
    """Each label was written one position too late."""

    def rows(self, unique):
        return unique.at_face_value()

    def read_examples(self, unique, codes, offsets):
        moved = np.roll(codes, -1)
        moved[offsets[1:] - 1] = 0
        return PartLabels(moved, self.rows(unique))


def test_labels_read_from_whole_examples_serve_training_streams_and_scores():
    truth = np.random.default_rng(0).integers(3, size=(60, 5))
    X, late = list(np.eye(3)[truth]), np.roll(truth, 1, axis=1).tolist()
    for fit in SequenceTagger.fit, SequenceTagger.partial_fit:
        tagger = fit(SequenceTagger(annotation=OneLate()), X, late)
        assert tagger.predict(X) == truth.tolist()
        assert tagger.score(X, late) == 1


class Judged(Channel):
    """Drops the labels that a model which has not seen them finds unlikely."""

    def rows(self, unique):
        return unique.at_face_value()

    def learn_from_model(self, trainer):
        rows = self.rows(trainer.unique)
        probabilities = trainer.cross_fit(Lesson(self))
        likely = (probabilities * rows.virtual[trainer.codes - 1]).sum(axis=1) > 0.5
        learned = copy.copy(self)
        learned.dropped_ = np.flatnonzero(~likely)
        return Lesson(learned, PartLabels(trainer.codes * likely, rows), penalty=2.0)


def test_cross_fitted_probabilities_line_up_with_the_parts():
    y = np.arange(200) % 2
    X = np.eye(2)[y]
    y[[3, 50, 121]] ^= 1
    model = WeakLabelClassifier(annotation=Judged()).fit(X, y)
    assert model.annotation_.dropped_.tolist() == [3, 50, 121]
    assert model.predict_proba(X).max(axis=1).min() > 0.99


def test_a_channel_that_needs_parts_is_refused_where_there_are_none(tmp_path):
    corpus = SequenceTagger().encode([(["a", "b"], ["X", "Y"])] * 4, tmp_path / "corpus")
    with pytest.raises(ValueError, match="in memory"):
        SequenceTagger(annotation=Judged()).fit(corpus)
    with pytest.raises(ValueError, match="multiple labels"):
        MultiLabelClassifier(annotation=Judged()).fit(np.eye(4), np.eye(4))
