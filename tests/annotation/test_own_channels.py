"""Channels written outside the package, and the suite that checks them."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from pslearn import MultiLabelClassifier, SequenceTagger, WeakLabelClassifier, annotation
from pslearn.annotation import Channel, LabelRows, MatrixChannel, Noisy, Relabeller, Targets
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
        return Targets(moved, self.rows(unique))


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

    def relabellers(self, unique, counts, true_counts):
        return [Dropping(self, unique)]


@dataclass(frozen=True, eq=False)
class Dropping(Relabeller):
    helper: object = None

    def fit(self, batch, trainer):
        return replace(self, helper=trainer.cross_fit(batch, self.reference(batch)))

    def transform(self, batch):
        given = self.reference(batch)
        probabilities = self.helper.predict_proba(batch)[np.arange(len(batch.codes)), given.classes]
        return given._replace(codes=given.codes * (probabilities > 0.5))


def test_a_relabeller_runs_in_memory_and_on_a_corpus(tmp_path):
    y = np.arange(200) % 2
    X = np.eye(2)[y]
    y[[3, 50, 121]] ^= 1
    rows, labels = list(X[:, None]), y[:, None].tolist()
    corpus = SequenceTagger().encode(zip(rows, labels, strict=True), tmp_path / "corpus")

    def sureness(annotation, *data):
        tagger = SequenceTagger("likelihood", annotation=annotation, alpha=1e-4).fit(*data)
        return np.max(tagger.predict_marginals(rows), axis=2).min()

    assert min(sureness(Judged(), rows, labels), sureness(Judged(), corpus)) > 0.995
    assert sureness(None, rows, labels) < 0.99


def test_a_relabeller_is_refused_where_parts_have_no_labels_of_their_own():
    with pytest.raises(ValueError, match="multiple labels"):
        MultiLabelClassifier(annotation=Judged()).fit(np.eye(4), np.eye(4))
