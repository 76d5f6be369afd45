"""Channels whose weak labels are sets of classes. Training never lists the 2^c sets."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations
from math import comb
from typing import Any, ClassVar

import numpy as np

from pslearn.annotation._channel import EMPTY_SET, Channel, check_probability, draw_rows
from pslearn.annotation._labels import LABEL, NOT, SET, Key, LabelError, Not, set_key, show
from pslearn.annotation._matrices import MatrixChannel
from pslearn.annotation._theory import as_matrix
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels

MAX_LISTED_ENTRIES = 1 << 22  # sets x classes


class _SetChannel(Channel):
    kinds: ClassVar = (LABEL, SET, NOT)
    expects: ClassVar = "a set of classes"

    def _listed(self, classes: list[Any], sizes: Iterable[int]) -> UniqueLabels:
        """Every set of these sizes."""
        sizes = list(sizes)
        if sum(comb(len(classes), size) for size in sizes) * len(classes) > MAX_LISTED_ENTRIES:
            raise ValueError(
                f"With {len(classes)} classes, {type(self).__name__} has too many weak labels to "
                "list. Training needs no list, and nor does virtual_labels(classes, labels)."
            )
        return UniqueLabels([set_key(s) for n in sizes for s in combinations(classes, n)], classes)


class QuasiIndependent(_SetChannel):
    """Candidate sets that hold the true class, with any other class as likely as the next.

    A set never holds all the classes, so there must be three or more. How many wrong candidates
    come with it may depend on the true class, and need not be known.

    Parameters
    ----------
    sizes : array of shape (s,) or (classes, s), optional
        The probabilities that a set has 1, 2, ..., s members, for all classes or for each. They
        serve `mixing_matrix` and `sample`, where the default is (0.5, 0.5). Given for each class,
        they also make the likelihood exact.

    Examples
    --------
    >>> QuasiIndependent().virtual_labels(["a", "b", "c", "d"], [{"a", "b"}]).ravel().tolist()
    [1.0, 1.0, -0.5, -0.5]
    """

    def __init__(self, sizes: Any = None) -> None:
        self.sizes = sizes
        self.validate()

    def validate(self) -> None:
        sizes = (0.5, 0.5) if self.sizes is None else self.sizes
        self._sizes = as_matrix("sizes", sizes if np.ndim(sizes) == 2 else [sizes])
        if self._sizes.min() < 0 or not np.allclose(self._sizes.sum(axis=1), 1):
            raise ValueError(f"sizes must be probabilities that sum to 1, not {show(self.sizes)}.")

    def _ready(self, classes: Any) -> list[Any]:
        classes = super()._ready(classes)
        if len(classes) < 3:
            raise ValueError(f"QuasiIndependent needs at least 3 classes, not {len(classes)}.")
        return classes

    def _size_probabilities(self, c: int) -> np.ndarray:
        """[s, y] = P(a set has s members | y), for s from 0 to c."""
        if len(self._sizes) not in (1, c) or self._sizes[:, c - 1 :].any():
            raise ValueError(
                f"sizes is {show(self.sizes)}. With {c} classes it needs 1 or {c} rows, and a set "
                f"has at most {c - 1} members."
            )
        probabilities = np.zeros((c + 1, c))
        given = self._sizes[:, :c].T
        probabilities[1 : len(given) + 1] = given
        return probabilities

    def _classes_in(self, key: Key) -> Iterable[Any]:
        if key[0] == SET and not key[1]:
            raise LabelError(EMPTY_SET)
        return super()._classes_in(key)

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        c = len(classes)
        probabilities = self._size_probabilities(c)
        unique = self._listed(classes, np.flatnonzero(probabilities.any(axis=1)).tolist())
        mask = unique.mask()
        size = mask.sum(axis=1)
        ways = np.array([comb(c - 1, s - 1) for s in size.tolist()])
        return unique.labels, mask * probabilities[size] / ways[:, None]

    def rows(self, unique: UniqueLabels) -> LabelRows:
        mask, c = unique.mask(), len(unique.classes)
        size = mask.sum(axis=1)
        unique.refuse(size == 0, "rules out every class.")
        unique.refuse(
            (size == c) & (c > 1),
            f"holds all {c} classes, which QuasiIndependent cannot produce"
            + (" (it needs at least 3 classes)" if c < 3 else "")
            + ". Write None for no label, or use Independent.",
        )
        outside = -(size - 1) / np.maximum(c - size, 1)
        likelihood = mask.astype(np.float64)
        if len(self._sizes) > 1:
            likelihood *= self._size_probabilities(c)[size]
            unique.refuse(~likelihood.any(axis=1), "has a size that `sizes` gives no probability.")
        return LabelRows(np.where(mask, 1.0, outside[:, None]), likelihood)

    def draw(
        self, truth: np.ndarray, starts: np.ndarray, classes: list[Any], rng: np.random.Generator
    ) -> list[Any]:
        sizes = draw_rows(self._size_probabilities(len(classes)), truth, rng)
        return [
            {classes[y], *_others(y, size - 1, classes, rng)}
            for y, size in zip(truth.tolist(), sizes.tolist(), strict=True)
        ]


class Independent(_SetChannel):
    """Sets to which each class belongs independently of the others.

    Parameters
    ----------
    false_rate : float
        The probability that each wrong class is in the set.
    true_rate : float
        The probability that the true class is in it. Below 1, a set may be empty.

    Examples
    --------
    >>> Independent(0.5).virtual_labels(3, [{0, 2}]).ravel().tolist()
    [1.0, -1.0, 1.0]
    """

    _produces_all_classes: ClassVar = True

    def __init__(self, false_rate: float, true_rate: float = 1) -> None:
        self.false_rate, self.true_rate = false_rate, true_rate
        self.validate()

    def validate(self) -> None:
        check_probability("false_rate", self.false_rate)
        check_probability("true_rate", self.true_rate)
        if self.true_rate - self.false_rate < 1e-6:
            raise ValueError(
                f"true_rate ({self.true_rate}) must be above false_rate ({self.false_rate}). "
                "Where they are equal the channel is singular: a set says nothing of the class."
            )

    def _classes_in(self, key: Key) -> Iterable[Any]:
        if key[0] == SET and not key[1] and self.true_rate == 1:
            raise LabelError(
                "is an empty set, which Independent cannot produce with true_rate=1. Lower that, "
                "or write None for no label."
            )
        return super()._classes_in(key)

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        c, s, q = len(classes), float(self.true_rate), float(self.false_rate)
        unique = self._listed(classes, range(int(s == 1), (c if q else 1) + 1))
        mask = unique.mask()
        wrong = mask.sum(axis=1, keepdims=True) - mask
        return unique.labels, np.where(mask, s, 1 - s) * q**wrong * (1 - q) ** (c - 1 - wrong)

    def rows(self, unique: UniqueLabels) -> LabelRows:
        mask, s, q = unique.mask(), self.true_rate, self.false_rate
        size = mask.sum(axis=1)
        unique.refuse((size == 0) & (s == 1), "rules out every class.")
        unique.refuse((size > 1) & (q == 0), "has several classes, which false_rate=0 rules out.")
        likelihood = np.where(mask, s * (1 - q), (1 - s) * q).astype(np.float64)
        likelihood[size == 0] = 1
        return LabelRows((mask - q) / (s - q), likelihood)

    def _virtual(self, unique: UniqueLabels, proper: bool) -> np.ndarray:
        virtual = self.rows(unique).virtual
        return virtual if proper else unique.mask().astype(np.float64)

    def draw(
        self, truth: np.ndarray, starts: np.ndarray, classes: list[Any], rng: np.random.Generator
    ) -> list[Any]:
        wrong = rng.binomial(len(classes) - 1, self.false_rate, len(truth)).tolist()
        kept = (rng.random(len(truth)) < self.true_rate).tolist()
        return [
            {*[classes[y]] * keep, *_others(y, n, classes, rng)}
            for y, n, keep in zip(truth.tolist(), wrong, kept, strict=True)
        ]


def _others(y: int, n: int, classes: list[Any], rng: np.random.Generator) -> list[Any]:
    """`n` classes other than y, drawn without replacement."""
    picks = rng.choice(len(classes) - 1, n, replace=False).tolist() if n else []
    return [classes[k + (k >= y)] for k in picks]


class Complementary(MatrixChannel):
    """Each label is `Not` one class, drawn evenly from the wrong ones.

    `Not` with several classes is read as that many drawn without replacement.

    Examples
    --------
    >>> from pslearn.annotation import Not
    >>> Complementary().virtual_labels(3, [Not(0)]).ravel().tolist()
    [-1.0, 1.0, 1.0]
    """

    kinds: ClassVar = (NOT,)
    expects: ClassVar = "labels such as Not('cat')"

    def __init__(self) -> None:
        pass

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        if len(classes) < 2:
            raise ValueError(f"Complementary needs at least 2 classes, not {show(classes)}.")
        return [Not(value) for value in classes], (1 - np.eye(len(classes))) / (len(classes) - 1)

    def _select(self, unique: UniqueLabels) -> tuple[np.ndarray, np.ndarray]:
        single = np.array([len(excluded) == 1 for _, excluded in unique.keys], dtype=bool)
        unique.refuse(~single, "excludes several classes, so it has no row in a stack of sources.")
        return super()._select(unique)

    def learn_from_counts(self, unique: UniqueLabels, counts: np.ndarray) -> None:
        pass

    def rows(self, unique: UniqueLabels) -> LabelRows:
        mask, c = unique.mask(), len(unique.classes)
        size = mask.sum(axis=1, keepdims=True)
        unique.refuse(size[:, 0] == 0, f"rules out every class; they are {show(unique.classes)}.")
        return LabelRows(np.where(mask, 1.0, -(size - 1) / (c - size)), mask.astype(np.float64))

    def _virtual(self, unique: UniqueLabels, proper: bool) -> np.ndarray:
        rows = self.rows(unique)
        return rows.virtual if proper else rows.likelihood
