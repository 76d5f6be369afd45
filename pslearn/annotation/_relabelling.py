"""The one relabelling step: learn on a bounded sample, and then give each batch new targets.

Rules, crowds, stamps, missed names, noise of unknown size and weak labels beside true ones are all
a `Relabeller`. Its `transform` is a function of one batch, so it runs on shards as in memory.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from pslearn._automata import Constraints
from pslearn._data import Packed
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels


class Targets(NamedTuple):
    """What a model is trained on, or scored against, in one batch.

    Attributes
    ----------
    codes : ndarray of shape (parts,)
        0 for no label, and ``i + 1`` for row ``i``.
    rows : LabelRows
    weights : ndarray of shape (examples,), optional
        Factors on the sample weights.
    constraints : optional
        Automata over whole sequences. Pass on those of the batch, if it has any.
    """

    codes: np.ndarray
    rows: LabelRows
    weights: np.ndarray | None = None
    constraints: Constraints | None = None

    @classmethod
    def from_classes(cls, classes: np.ndarray, n_classes: int) -> "Targets":
        """From a class index for each part, or -1 for no label."""
        return cls((classes + 1).astype(np.int32), LabelRows(np.eye(n_classes), np.eye(n_classes)))

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray, labelled: np.ndarray) -> "Targets":
        """From (parts, classes) probabilities, of which the `labelled` rows count."""
        rows = probabilities[labelled]
        return cls((np.cumsum(labelled) * labelled).astype(np.int32), LabelRows(rows, rows))

    @property
    def classes(self) -> np.ndarray:
        """The index of the class that each part's label favours, or -1."""
        return np.append(-1, self.rows.virtual.argmax(axis=1))[self.codes]


class IndicatorFeatures(NamedTuple):
    """Indicator features that a model gets beside those of X."""

    ids: np.ndarray  # (parts, slots): each from 0 to below `n_features`, or -1 for none
    n_features: int


class Helper(Protocol):
    """A quick model of the classes, which a `Trainer` has fitted."""

    def predict_proba(
        self, batch: Packed, given: Targets | None = None, features: IndicatorFeatures | None = None
    ) -> np.ndarray:
        """The (parts, classes) probabilities, with the evidence of `given` taken into account."""


class Trainer(Protocol):
    """Fits helper models for `Relabeller.fit`. `regularization` multiplies the default penalty."""

    @property
    def expired(self) -> bool:
        """Whether the fit's time is up. Helpers then mean nothing."""

    @property
    def takes_features(self) -> bool:
        """Whether a helper can take `IndicatorFeatures`. One of a user's structure cannot."""

    def fit(
        self,
        batch: Packed,
        targets: Targets,
        *,
        regularization: float = 1.0,
        per_part: bool = False,
        features: IndicatorFeatures | None = None,
        log_prior: np.ndarray | None = None,
    ) -> Helper:
        """With `per_part` it has no scores between parts. A `log_prior`, (parts, classes), is added
        to its scores while it learns, so that it learns only where the prior is wrong."""

    def cross_fit(
        self,
        batch: Packed,
        targets: Targets,
        *,
        regularization: float = 1.0,
        common_features: bool = False,
    ) -> Helper:
        """A helper that answers for each example by a model that saw neither it nor a copy.

        With `common_features` it lacks the sparse features that few parts have. It then goes by a
        word's shape and context, and cannot remember a name.
        """


class LabelReader(Protocol):
    """What a relabeller asks of a channel."""

    def rows(self, unique: UniqueLabels) -> LabelRows: ...

    def read_examples(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> Targets | None: ...


@dataclass(frozen=True, eq=False)
class Relabeller:
    """One way to turn what the user said into targets. This one takes the channel's own reading.

    A subclass is a frozen dataclass too. A batch has ``codes``, which are 0 for a part with no
    label and ``i + 1`` for label ``i`` of `unique`, and ``offsets``: example ``i`` has the parts
    ``offsets[i]:offsets[i + 1]``.

    Attributes
    ----------
    channel : Channel
        With what it has learned. It becomes the estimator's ``annotation_``.
    unique : UniqueLabels
    name : str
        What ``trials_`` calls it.
    regularization : float
        The multiple of the default penalty that ``alpha="auto"`` begins at.
    needs_validation : bool
        Whether the validation data judges it, and not held-out folds of `reference`.
    """

    channel: LabelReader
    unique: UniqueLabels

    leaves_out: ClassVar[str] = ""  # what the user gave, and it does without
    per_part: ClassVar[bool] = False  # whether scores between parts would only mislead

    @property
    def name(self) -> str:
        return "the labels as given"

    @property
    def regularization(self) -> float:
        return 1.0

    @property
    def needs_validation(self) -> bool:
        return False

    @property
    def background(self) -> int | None:
        """The index of a class that is the absence of an entity, so that F1 judges."""
        return None

    @property
    def is_true(self) -> np.ndarray | None:
        """For each code, whether it has a true label; if only some do. Samples favour those."""
        return None

    def prefit(self, batch: Packed, trainer: Trainer) -> Self:
        """As `fit`, which follows, but once for all folds. It must not learn from `reference`."""
        return self

    def fit(self, batch: Packed, trainer: Trainer) -> Self:
        """A copy that has learned from a sample."""
        return self

    def continued(self, model: Helper) -> Self:
        """In place of `fit`, for a batch of `partial_fit`: a copy that asks the model so far."""
        return self

    def transform(self, batch: Packed) -> Targets | None:
        """The batch's targets. None keeps its codes, with the channel's rows."""
        return self.channel.read_examples(self.unique, batch.codes, batch.offsets)

    def targets(self, batch: Packed) -> Targets:
        """`transform`, with None spelled out."""
        return self.transform(batch) or Targets(batch.codes, self.channel.rows(self.unique))

    def reference(self, batch: Packed) -> Targets:
        """What the user said, to score held-out predictions on. No helper model has a say in it."""
        return Relabeller(self.channel, self.unique).targets(batch)

    def can_judge(self, batch: Packed) -> bool:
        """Whether `reference` shows which model is better. A rule's votes do not, since they reward
        a model that copies the rule. The first of each choice is then taken."""
        return True

    def features(self, batch: Packed) -> IndicatorFeatures | None:
        """What the model is given beside X, in training and prediction alike."""
        return None

    def evidence(self, batch: Packed) -> Targets | None:
        """What the model's predictions will be pinned to."""
        return None

    def learned(self, scores: dict["Relabeller", float]) -> LabelReader | None:
        """The fitted channel, given the held-out score of each relabeller that was tried."""
        return self.channel
