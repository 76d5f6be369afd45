"""Channels in which an entity can be labelled as background."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pslearn._common import check_choice, warn
from pslearn._text import split_tag
from pslearn.annotation._channel import check_probability, class_list
from pslearn.annotation._labels import show
from pslearn.annotation._lesson import Lesson, PartLabels, Trainer
from pslearn.annotation._matrices import MatrixChannel
from pslearn.annotation._missed import FEWEST_EXAMPLES, without_missed
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels

# The recalls that "auto" tries: these multiples of the one at which the training and validation
# data would have the same share of entities, and 1.
_RECALL_FACTORS = (2.0, 1.4, 1.0, 0.7, 0.5)
# Wrong marks make that recall too high, so the search goes on below for as long as nothing is lost.
_FURTHER_FACTORS = (0.35, 0.25)
_PENALTIES = {"chance": (1.0, 5.0, 25.0), "name": (3.0,)}


def _multiples(recall: float, factors: tuple[float, ...]) -> set[float]:
    return {min(float(f"{recall * factor:.2g}"), 1.0) for factor in factors}


def _steadiest(scores: np.ndarray, error: float) -> tuple[int, int]:
    """The row and column to trust in a grid of scores by recall and penalty.

    True labels are few, so a fit is judged together with its neighbours. Of the recalls that they
    cannot tell from the best, the middle one is the furthest from those that fail.
    """
    edged = np.pad(scores, [(1, 1), (0, 0)], mode="edge")
    neighbours = (edged[:-2] + edged[2:]) / 2
    steady = (2 * scores + neighbours + np.median(scores, axis=1)[:, None]) / 4
    by_recall = steady.max(axis=1)
    near = np.flatnonzero(by_recall >= by_recall.max() - error)
    row = max(near[(len(near) - 1) // 2 : len(near) // 2 + 1], key=by_recall.__getitem__)
    return int(row), int(steady[row].argmax())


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
        This is a heuristic. It needs `fit` on examples in memory.

    Attributes
    ----------
    recall_ : float or dict
        The recall that was used.
    trials_ : dict
        With ``"auto"``, each recall tried and its score on the validation data: the F1 of the
        spans, or else of the parts that are not background; with costs, one less the mean cost.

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
        check_choice("by", self.by, tuple(_PENALTIES))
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

    def learn_from_model(self, trainer: Trainer) -> Lesson:
        if not self._is_auto():
            return self._lesson(trainer)
        if not trainer.has_validation:
            raise ValueError(
                "Unmarked(recall='auto') chooses the recall on examples with true labels: pass "
                "them as fit(X, y, validation=(X_dev, y_dev)). Without any, give a recall or share."
            )
        unique = trainer.unique
        background = unique.column[self.background]
        marked = 1 - trainer.counts @ unique.mask()[:, background] / trainer.counts.sum()
        counts = trainer.validation_counts()
        n_entity_parts = counts.sum() - counts[background]
        matching = marked / max(n_entity_parts / counts.sum(), 1e-9) or 1.0
        error = 0.5 / np.sqrt(max(n_entity_parts, 1))  # of a score near one half
        recalls = {1.0} | _multiples(matching, _RECALL_FACTORS)
        recalls |= {min(recalls) / 2} if len(recalls) < 3 else set()
        # The penalty is chosen here too. Where the recall is unknown the channel is seldom exact,
        # so held-back weak labels are a poor guide to it.
        lessons: dict[float, Lesson] = {}
        rows: list[list[float]] = []
        for recall in sorted(recalls | _multiples(matching, _FURTHER_FACTORS), reverse=True):
            if recall < min(recalls) and max(rows[-1]) < np.max(rows) - error:
                break
            lessons[recall] = lesson = self._with_recall(recall)._lesson(trainer)
            tried = [replace(lesson, penalty=penalty) for penalty in _PENALTIES[self.by]]
            rows.append([trainer.score(lesson, background) for lesson in tried])
            if trainer.expired:
                break
        best, which = _steadiest(np.array(rows), error)
        recall = list(lessons)[best]
        trials = {tried: row[which] for tried, row in zip(lessons, rows, strict=True)}
        channel = self._with_recall(recall, trials)
        return replace(lessons[recall], channel=channel, penalty=_PENALTIES[self.by][which])

    def _lesson(self, trainer: Trainer) -> Lesson:
        """How to train at this recall."""
        if self.by == "chance":
            return Lesson(self)
        unique, background = trainer.unique, trainer.unique.column[self.background]
        labels = np.append(-1, unique.mask().argmax(axis=1))[trainer.codes]
        if trainer.n_examples < FEWEST_EXAMPLES:
            return Lesson(self)
        marked = np.bincount(labels[labels >= 0], minlength=len(unique.classes))
        n_missed = marked @ (1 / self._recalls(unique.classes) - 1)
        labels = without_missed(trainer, self, labels, background, n_missed)
        parts = PartLabels.of_classes(labels, len(unique.classes))
        return Lesson(self, parts, penalty=_PENALTIES[self.by][0])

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
