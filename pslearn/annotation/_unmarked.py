"""Channels in which an entity can be labelled as background."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from pslearn._caller import warn
from pslearn._schemes import split_tag
from pslearn.annotation._channel import check_chance, class_list
from pslearn.annotation._labels import show
from pslearn.annotation._lesson import Lesson, Trainer
from pslearn.annotation._matrices import MatrixChannel
from pslearn.annotation._statements import LabelRows, Statements

_RECALLS = (1.0, 0.7, 0.5, 0.35, 0.2, 0.1)
_PENALTIES = (1.0, 5.0, 25.0)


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

    Attributes
    ----------
    recall_ : float or dict
        The recall that was used.
    trials_ : dict
        With ``"auto"``, each recall tried and its score on the validation data: the F1 of the
        parts that are not background, or one less the mean cost if the estimator has costs.

    Examples
    --------
    >>> Unmarked(0.5).virtual_labels(["O", "PER"]).tolist()
    [[1.0, -1.0], [0.0, 2.0]]
    """

    recall_: Any
    trials_: dict[float, float]

    def __init__(
        self, recall: Any = None, background: Any = "O", *, share: float | None = None
    ) -> None:
        self.recall, self.background, self.share = recall, background, share
        self.validate()

    def validate(self) -> None:
        class_list([self.background])
        if (self.recall is None) == (self.share is None):
            raise ValueError(
                "Unmarked needs either recall (a number, or 'auto' to choose it on validation "
                "data) or share, the expected share of entity parts; not both."
            )
        if self.share is not None:
            check_chance("share", self.share, zero=False, one=False)
        elif not self._is_auto():
            given = self.recall.values() if isinstance(self.recall, Mapping) else [self.recall]
            for recall in given:
                if recall == 0:
                    raise ValueError("recall=0 is singular: no entity would ever be marked.")
                check_chance("recall", recall, zero=False)

    def has_unknowns(self) -> bool:
        return self.share is not None and not hasattr(self, "recall_")

    def _is_auto(self) -> bool:
        return isinstance(self.recall, str) and self.recall == "auto"

    def _with_recall(self, recall: float, trials: dict[float, float] | None = None) -> Self:
        fitted = copy.copy(self)
        fitted.recall_, fitted.trials_ = recall, trials or {}
        return fitted

    def learn_from_counts(self, said: Statements, counts: np.ndarray) -> None:
        if self.share is not None:
            entity = np.array([key[1] != self.background for key in said.keys], dtype=bool)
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
            return Lesson(self)
        if not trainer.has_validation:
            raise ValueError(
                "Unmarked(recall='auto') chooses the recall on examples with true labels: pass "
                "them as fit(X, y, validation=(X_dev, y_dev)). Without any, give a recall or share."
            )
        # The penalty is chosen here too. Where the recall is unknown the channel is seldom exact,
        # so held-back weak labels are a poor guide to it.
        background, rows = trainer.said.column[self.background], []
        for recall in _RECALLS:
            lessons = [Lesson(self._with_recall(recall), penalty=p) for p in _PENALTIES]
            rows.append([trainer.score(lesson, background) for lesson in lessons])
            if trainer.expired:
                break
        # True labels are few, so a fit is judged together with its neighbours in the grid.
        scores = np.array(rows)
        edged = np.pad(scores, [(1, 1), (0, 0)], mode="edge")
        steady = 2 * scores + (edged[:-2] + edged[2:]) / 2 + np.median(scores, axis=1)[:, None]
        best, which = divmod(int(steady.argmax()), len(_PENALTIES))
        trials = dict(zip(_RECALLS, scores[:, which].tolist(), strict=False))
        return Lesson(self._with_recall(_RECALLS[best], trials), penalty=_PENALTIES[which])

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

    def rows(self, said: Statements) -> LabelRows:
        recalls, mask = self._recalls(said.classes), said.mask()
        background = said.column[self.background]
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
