"""Channels in which an entity can be labelled as background."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from pslearn._common import check_choice, warn, wording
from pslearn._data import Packed
from pslearn._text import split_tag
from pslearn.annotation._channel import check_probability, class_list
from pslearn.annotation._labels import show
from pslearn.annotation._matrices import MatrixChannel
from pslearn.annotation._missed import Doubts
from pslearn.annotation._relabelling import Helper, Relabeller, Targets, Trainer
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels

# The recalls that "auto" tries, the preferred first: these multiples of the one at which the
# training and validation data would have the same share of entities.
_RECALL_FACTORS = (1.0, 0.7, 1.4, 0.5, 2.0, 0.35)
# Where the recall is a guess or the misses are not by chance, the labels are fitted less closely.
_REGULARIZATION = 3.0


def _background_index(background: Any, classes: list[Any]) -> int:
    if background not in classes:
        raise ValueError(
            f"The background label {show(background)} is not among the classes {show(classes)}. "
            "Give it to every part that was left unmarked (None means that nobody looked), name "
            "yours with background=, or list it in classes= if these labels happen to lack it."
        )
    return classes.index(background)


def _names(value: Any) -> tuple[Any, ...]:
    """The names by which a parameter may refer to a class: itself, then its entity type."""
    if isinstance(value, str) and value[1:2] in ("-", "_") and value[0].upper() in "BIESLU":
        return value, value[2:]
    return (value,)


def _hiding_matrix(recalls: np.ndarray, background: int) -> np.ndarray:
    matrix = np.diag(recalls)
    matrix[background] += 1 - recalls
    return matrix


class Unmarked(MatrixChannel):
    """Only some entities were marked. The rest were left as background, like true background.

    Give either `recall` or `share`. For sequences, `sample` drops whole entities.

    Parameters
    ----------
    recall : float, dict or "auto"
        The chance that an entity is marked. A dict gives one for each class or entity type
        (``"PER"`` covers ``"B-PER"`` and ``"I-PER"``); those left out have recall 1. With
        ``"auto"``, the estimator fits with several and keeps the best on its ``validation`` data,
        which must then have true labels. They also choose ``alpha``, and do not stop the fit early.
    background : label
        The label that unmarked parts have.
    share : float, optional
        The share of all parts that truly are entities. The recall is the marked share over this.
    by : {"chance", "name"}, default "chance"
        What decides that an entity is missed. With ``"name"`` the same names are missed every
        time, as by a name list, and no correction of the loss can undo that. A model of shape and
        context then ranks the background parts, and those most like entities lose their label.
        This is a heuristic.

    Attributes
    ----------
    recall_ : float or dict
        The recall that was used.
    trials_ : dict
        With ``"auto"``, each recall tried and its score on the validation data: nearly the F1 of
        the parts that are not background; or with costs, one less the mean cost.

    Examples
    --------
    >>> Unmarked(0.5).virtual_labels(["O", "PER"]).tolist()
    [[1.0, -1.0], [0.0, 2.0]]
    """

    by: str
    recall_: Any
    trials_: dict[float, float]

    def __init__(
        self,
        recall: Any = None,
        background: Any = "O",
        *,
        share: float | None = None,
        by: str = "chance",
    ) -> None:
        self.recall, self.background, self.share, self.by = recall, background, share, by
        self.validate()

    def validate(self) -> None:
        class_list([self.background])
        check_choice("by", self.by, ("chance", "name"))
        if (self.recall is None) == (self.share is None):
            raise ValueError(
                "Unmarked needs either recall (a number, or 'auto' to choose it on validation "
                "data) or share, the expected share of entity parts; not both."
            )
        if self.share is not None:
            check_probability("share", self.share, zero=False, one=False)
        elif not self._is_auto():
            given = self.recall.values() if isinstance(self.recall, Mapping) else [self.recall]
            for recall in given:
                if recall == 0:
                    raise ValueError("recall=0 is singular: no entity would ever be marked.")
                check_probability("recall", recall, zero=False)

    def has_unknowns(self) -> bool:
        return self.share is not None and not hasattr(self, "recall_")

    def _is_auto(self) -> bool:
        return isinstance(self.recall, str) and self.recall == "auto"

    def _with_recall(self, recall: float, trials: dict[float, float] | None = None) -> Self:
        fitted = copy.copy(self)
        fitted.recall_, fitted.trials_ = recall, trials or {}
        return fitted

    def learn_from_counts(self, unique: UniqueLabels, counts: np.ndarray) -> None:
        if self.share is not None:
            entity = np.array([key[1] != self.background for key in unique.keys], dtype=bool)
            marked = float(counts[entity].sum() / max(counts.sum(), 1))
            if marked > self.share:
                warn(
                    f"{marked:.1%} of the parts are marked as entities, more than share="
                    f"{self.share}. The labels are taken as complete.",
                )
            self.recall_ = min(marked / self.share, 1.0) or 1.0
        elif not self._is_auto():
            self.recall_ = self.recall

    def stand_in(self) -> Self | None:
        return self._with_recall(1.0) if self._is_auto() else None

    def relabellers(
        self, unique: UniqueLabels, counts: np.ndarray, true_counts: np.ndarray | None
    ) -> list[Relabeller]:
        if not self._is_auto():
            return [Relabeller(self, unique) if self.by == "chance" else _AtRecall(self, unique)]
        if true_counts is None and getattr(self, "trials_", None):  # a stream goes on from a fit
            return [Relabeller(self, unique)]
        if true_counts is None:
            raise ValueError(
                "Unmarked(recall='auto') chooses the recall on examples with true labels: pass "
                "them as "
                + wording("fit(X, y, validation=(X_dev, y_dev))", "--validation FILE")
                + ". Without any, give a recall or share."
            )
        background = unique.column[self.background]
        marked = 1 - counts @ unique.mask()[:, background] / counts.sum()
        matching = marked / max(1 - true_counts[background] / true_counts.sum(), 1e-9) or 1.0
        recalls = [min(float(f"{matching * factor:.2g}"), 1.0) for factor in _RECALL_FACTORS]
        return [_AtRecall(self._with_recall(r), unique) for r in dict.fromkeys([*recalls, 1.0])]

    def _recalls(self, classes: list[Any]) -> np.ndarray:
        recall = getattr(self, "recall_", self.recall)
        if recall is None or isinstance(recall, str):
            raise ValueError(
                f"{self!r} has no recall yet. "
                + (
                    "It is chosen in an estimator's fit, on validation data with true labels, and "
                    "not inside Sources. Pass such data, or give recall a number."
                    if self._is_auto()
                    else "It follows from the data: use annotation_ of a fitted estimator."
                )
            )
        if isinstance(recall, Mapping):
            if recall and not any(name in recall for value in classes for name in _names(value)):
                raise ValueError(f"recall names none of the classes {show(classes)}.")
            found = [[recall[n] for n in _names(value) if n in recall] for value in classes]
            recalls = np.array([given[0] if given else 1 for given in found], dtype=np.float64)
        else:
            recalls = np.full(len(classes), recall, dtype=np.float64)
        recalls[_background_index(self.background, classes)] = 1
        return recalls

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        recalls = self._recalls(classes)
        return classes, _hiding_matrix(recalls, classes.index(self.background))

    def rows(self, unique: UniqueLabels) -> LabelRows:
        recalls, mask = self._recalls(unique.classes), unique.mask()
        background = unique.column[self.background]
        virtual = mask / recalls
        virtual[:, background] += 1 - virtual.sum(axis=1)
        return LabelRows(virtual, mask @ _hiding_matrix(recalls, background))

    def draw(
        self, truth: np.ndarray, starts: np.ndarray, classes: list[Any], rng: np.random.Generator
    ) -> list[Any]:
        tags = [split_tag(v) if len(_names(v)) == 2 else ("S", None) for v in classes]
        role = np.array([role for role, _ in tags])[truth]
        kind = np.unique([str(kind) for _, kind in tags], return_inverse=True)[1][truth]
        continues = np.isin(role, ["I", "E"]) & ~starts
        continues[1:] &= np.isin(role[:-1], ["B", "I"]) & (kind[1:] == kind[:-1])
        entity = np.cumsum(~continues) - 1
        kept = rng.random(len(truth))[entity] < self._recalls(classes)[truth]
        return [classes[y] if k else self.background for y, k in zip(truth, kept, strict=True)]


@dataclass(frozen=True, eq=False)
class _AtRecall(Relabeller):
    """The labels at one recall. By name, the background that looks like entities has none."""

    channel: Unmarked
    doubts: Doubts | None = None

    @property
    def name(self) -> str:
        return f"a recall of {self.channel.recall_}"

    @property
    def regularization(self) -> float:
        return _REGULARIZATION

    @property
    def needs_validation(self) -> bool:
        return self.channel._is_auto()

    @property
    def background(self) -> int:
        return self.unique.column[self.channel.background]

    def fit(self, batch: Packed, trainer: Trainer) -> Self:
        if self.channel.by == "chance":
            return self
        marks, background = self._marks(batch), self.background
        recalls = self.channel._recalls(self.unique.classes)
        n_missed = np.bincount(marks.codes, minlength=len(recalls) + 1)[1:] @ (1 / recalls - 1)
        unmarked = marks.classes == background
        doubts = Doubts.learn(batch, trainer, marks, background, unmarked, n_missed)
        return replace(self, doubts=doubts)

    def continued(self, model: Helper) -> Self:
        by_chance = self.channel.by == "chance"
        return self if by_chance else replace(self, doubts=Doubts((model,), self.background))

    def transform(self, batch: Packed) -> Targets | None:
        if self.doubts is None:
            return None
        marks = self._marks(batch)
        doubted = self.doubts.of(batch, marks.classes == self.doubts.background)
        return marks._replace(codes=marks.codes * ~doubted)

    def can_judge(self, batch: Packed) -> bool:
        return self.needs_validation  # names that are always missed are missed in every fold

    def learned(self, scores: dict[Relabeller, float]) -> Unmarked:
        if not self.channel._is_auto():
            return self.channel
        trials = {cast(_AtRecall, tried).channel.recall_: score for tried, score in scores.items()}
        return self.channel._with_recall(self.channel.recall_, trials)

    def _marks(self, batch: Packed) -> Targets:
        classes = np.append(-1, self.unique.mask().argmax(axis=1))[batch.codes]
        return Targets.from_classes(classes, len(self.unique.classes))


class Specialist(MatrixChannel):
    """An annotator, or a corpus, that marks only some classes and leaves the rest as background.

    Alone it cannot tell the other classes apart, so it is one of several `Sources`.

    Parameters
    ----------
    marks : list of labels
        The classes or entity types that it marks; ``"PER"`` covers ``"B-PER"`` and ``"I-PER"``.
    background : label
        The class that it gives to everything else.

    Examples
    --------
    >>> Specialist(["PER"]).sample(["B-PER", "O", "B-LOC"])
    ['B-PER', 'O', 'O']
    """

    def __init__(self, marks: Any, background: Any = "O") -> None:
        self.marks, self.background = marks, background
        self.validate()

    def validate(self) -> None:
        class_list([self.background])
        single = isinstance(self.marks, str | int | np.generic)
        self._marks = set(class_list([self.marks] if single else self.marks))

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        marked = [v for v in classes if self._marks.intersection(_names(v))]
        marked = [value for value in marked if value != self.background]
        matrix = np.array([[v == w for v in classes] for w in marked], dtype=np.float64)
        matrix = matrix.reshape(len(marked), len(classes))
        return [*marked, self.background], np.vstack([matrix, 1 - matrix.sum(axis=0)])
