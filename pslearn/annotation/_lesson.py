"""What a channel is handed to learn with, and what it hands back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from pslearn.annotation._unique_labels import LabelRows, UniqueLabels

if TYPE_CHECKING:
    from pslearn.annotation._channel import Channel

_STEPS = 20  # to which chances are rounded, between 0 and a part's largest


class PartLabels(NamedTuple):
    """New labels for the parts, so that two parts with one statement can be told apart.

    Attributes
    ----------
    codes : ndarray of shape (parts,)
        0 for no label, and ``i + 1`` for row ``i``.
    rows : LabelRows
    """

    codes: np.ndarray
    rows: LabelRows

    @classmethod
    def of_classes(cls, classes: np.ndarray, n_classes: int) -> "PartLabels":
        """From a class index for each part, or -1 for no label."""
        return cls((classes + 1).astype(np.int32), LabelRows(np.eye(n_classes), np.eye(n_classes)))

    @classmethod
    def of_chances(cls, probabilities: np.ndarray, labelled: np.ndarray) -> "PartLabels":
        """From (parts, classes) chances. They are rounded, so that most parts share a row."""
        shares = probabilities[labelled] / probabilities[labelled].max(axis=1, keepdims=True)
        steps = np.ascontiguousarray(np.rint(_STEPS * shares), np.uint8)
        rows = steps.view(f"V{steps.shape[1]}").ravel()
        _, first, which = np.unique(rows, return_index=True, return_inverse=True)
        codes = np.zeros(len(probabilities), np.int32)
        codes[labelled] = which + 1
        table = steps[first] / steps[first].sum(axis=1, keepdims=True)
        return cls(codes, LabelRows(table, table))


@dataclass(frozen=True, eq=False)
class Lesson:
    """How to train.

    Attributes
    ----------
    channel : Channel
        With what it learned. It becomes the estimator's ``annotation_``.
    labels : PartLabels, optional
        To train on, in place of the channel's own reading of y.
    weights : ndarray of shape (examples,), optional
        Factors on the sample weights.
    penalty : float, optional
        Under ``alpha="auto"``, this multiple of the default penalty is used without trials. It
        is for labels that would mislead the choice.
    resumes : bool, default False
        Begin at the last model of `Trainer.probabilities`. It is for labels whose likelihood has
        poor local optima.
    """

    channel: "Channel"
    labels: PartLabels | None = None
    weights: np.ndarray | None = None
    penalty: float | None = None
    resumes: bool = False


class Trainer(Protocol):
    """The labelled examples of a fit, and trial models on them. See `Channel.learn_from_model`.

    Attributes
    ----------
    said : UniqueLabels
    counts : ndarray of shape (statements,)
        How often each was said.
    """

    unique: UniqueLabels
    counts: np.ndarray

    @property
    def n_examples(self) -> int:
        """How many examples have a label and a weight. The others are left out everywhere."""

    @property
    def expired(self) -> bool:
        """Whether the fit's time is up. Trials then mean nothing."""

    @property
    def has_validation(self) -> bool:
        """Whether `score` can be called."""

    @property
    def has_parts(self) -> bool:
        """Whether each part is at hand, as `codes` and the probabilities need. A corpus on disk
        lacks them; its `sample` has them."""

    @property
    def codes(self) -> np.ndarray:
        """For each part, 0 if it has no label, and ``i + 1`` if it has statement ``i``."""

    @property
    def offsets(self) -> np.ndarray:
        """Example ``i`` has the parts ``offsets[i]:offsets[i + 1]``."""

    @property
    def word_ids(self) -> np.ndarray | None:
        """For each part, a number that all with the same word share; None if parts are no words."""

    def sample(self) -> "Trainer":
        """The same for a random sample of bounded size."""

    def probabilities(
        self, lesson: Lesson, *, given_labels: bool = False, per_part: bool = False
    ) -> np.ndarray:
        """The (parts, classes) probabilities of a quick model trained on the lesson.

        With `given_labels` they take the lesson's evidence into account too. With `per_part` the
        model learns from the lesson's virtual labels, and has no scores between parts.
        """

    def cross_fit(self, lesson: Lesson, *, common_features: bool = False) -> np.ndarray:
        """The (parts, classes) probabilities, each by a model that did not see its example.

        With `common_features` the models lack the sparse features that few parts have. They then
        go by a word's shape and context, and cannot remember a name.
        """

    def validation_counts(self) -> np.ndarray:
        """How many of the validation labels each class has."""

    def score(self, lesson: Lesson, background: int) -> float:
        """Make a whole fit, and score it on the validation data, which then stops no fit early.

        The score is the F1 of whole spans if every part has a true span tag, and else that of the
        parts whose class index is not `background`; or, with costs, one less the mean cost.
        """
