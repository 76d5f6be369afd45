"""Distinct labels set against a list of classes: what a channel turns into table rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pslearn.annotation._labels import LABEL, NOT, SET, SOFT, VOTES, Key, named, show, unparse

TRUE = "true label"  # the voter under which a part has a true label beside its votes


class LabelRows(NamedTuple):
    """What a channel makes of some labels: a row for each, and a column for each class.

    Attributes
    ----------
    virtual : ndarray of shape (labels, classes)
        The weight of each class in the cost. Given the true class, its mean should be that
        class's indicator, so weights may be negative. Or a posterior over the classes.
    likelihood : ndarray of shape (labels, classes)
        P(label | class), up to a factor for each row.
    candidates : boolean ndarray of shape (labels,), optional
        Marks the rows that cost as little as their best possible class does.
    """

    virtual: np.ndarray
    likelihood: np.ndarray
    candidates: np.ndarray | None = None


class Votes(NamedTuple):
    """What one annotator or source said."""

    rows: np.ndarray  # the labels that it took part in
    unique: "UniqueLabels"  # the distinct things that it said
    which: np.ndarray  # for each of `rows`, an index into `said`


class Selection(NamedTuple):
    """One side of each label, such as its true part or its votes."""

    unique: "UniqueLabels"
    codes: np.ndarray  # for each code of the whole labels, its code among these, or 0


class UniqueLabels:
    """The distinct labels of a data set, as a channel's hooks are given them.

    Attributes
    ----------
    classes : list
    labels : list
        As the user wrote them. Missing labels are left out.
    """

    def __init__(
        self,
        keys: Sequence[Key],
        classes: Sequence[Any],
        place: Callable[[int], str] = lambda row: "",
    ) -> None:
        self.keys, self.classes, self.place = keys, list(classes), place
        self.column = {value: k for k, value in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def labels(self) -> list[Any]:
        return [unparse(key) for key in self.keys]

    def refuse(self, bad: Any, reason: str) -> None:
        """If `bad` marks a label, raise "The label ... at <its place> <reason>"."""
        if np.any(bad):
            row = int(np.argmax(bad))
            raise label_error(self.place(row), unparse(self.keys[row]), reason)

    def are(self, *kinds: str) -> np.ndarray:
        return np.fromiter((kind in kinds for kind, _ in self.keys), bool, len(self))

    def mask(self) -> np.ndarray:
        """(labels, classes): which classes each label, set or `Not` leaves open."""
        mask = np.zeros((len(self), len(self.classes)), dtype=bool)
        for row, key in enumerate(self.keys):
            if key[0] in (LABEL, SET, NOT):
                mask[row, [self.column[value] for value in named(key)]] = True
        mask[self.are(NOT)] ^= True
        return mask

    def at_face_value(self) -> LabelRows:
        """The rows when there is no channel."""
        weights = self.mask().astype(np.float64)
        for row in np.flatnonzero(self.are(SOFT)).tolist():
            pairs = self.keys[row][1]
            weights[row, [self.column[value] for value, _ in pairs]] = [p for _, p in pairs]
        total = weights.sum(axis=1, keepdims=True)
        self.refuse(total[:, 0] == 0, f"rules out every class; they are {show(self.classes)}.")
        return LabelRows(weights / total, weights, self.are(SET, NOT))

    def select(self, side: Callable[[Key], Key | None], *more: Key) -> Selection:
        """What `side` keeps of each label. The keys `more` are there even if none comes to them."""
        index = {key: i + 1 for i, key in enumerate(more)}
        first = dict.fromkeys(range(len(more)), 0)
        codes = np.zeros(len(self) + 1, np.int32)
        for row, key in enumerate(map(side, self.keys)):
            if key is not None:
                codes[row + 1] = code = index.setdefault(key, len(index) + 1)
                first.setdefault(code - 1, row)
        return Selection(
            UniqueLabels(list(index), self.classes, lambda i: self.place(first[i])), codes
        )

    def by_source(self) -> dict[Any, Votes]:
        """Split dicts of votes by who gave them. Labels given bare come under None."""
        found: dict[Any, tuple[list[int], dict[Key, int], list[int]]] = {}
        for row, key in enumerate(self.keys):
            for name, vote in key[1] if key[0] == VOTES else [(None, key)]:
                if name not in found:
                    found[name] = [], {}, []
                rows, index, which = found[name]
                rows.append(row)
                which.append(index.setdefault(vote, len(index)))
        return {name: self._votes(*parts) for name, parts in found.items()}

    def _votes(self, rows: list[int], index: dict[Key, int], which: list[int]) -> Votes:
        unique = UniqueLabels(list(index), self.classes, lambda i: self.place(rows[which.index(i)]))
        return Votes(np.array(rows), unique, np.array(which))


def true_side(key: Key) -> Key | None:
    """A label that is given bare is true, and so is the vote of `TRUE`."""
    return dict(key[1]).get(TRUE) if key[0] == VOTES else key


def weak_side(key: Key) -> Key | None:
    return (VOTES, tuple(vote for vote in key[1] if vote[0] != TRUE)) if key[0] == VOTES else None


def label_error(place: str, label: Any, reason: object) -> ValueError:
    return ValueError(f"The label {show(label)}{f' at {place}' if place else ''} {reason}")


def class_prior(likelihood: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The class shares that best explain these counts, by EM. One pseudo-count keeps them > 0."""
    n_classes = likelihood.shape[1]
    seen = (counts > 0) & likelihood.any(axis=1)
    likelihood, counts = likelihood[seen], counts[seen]
    prior = np.full(n_classes, 1 / n_classes)
    for _ in range(200):
        mass = prior * ((counts / (likelihood @ prior)) @ likelihood) + 1 / n_classes
        previous, prior = prior, mass / mass.sum()
        if np.abs(prior - previous).max() < 1e-6:
            break
    return prior
