"""What crowds and rules share: a table of who said what, and merging it into one label a part."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np

from pslearn._text import look_like_tags, split_tag
from pslearn.annotation._beside_true import Pooled, beside_true
from pslearn.annotation._channel import Channel
from pslearn.annotation._codebook import Codebook
from pslearn.annotation._label_matrix import as_label_matrix, rows_as_labels
from pslearn.annotation._labels import (
    LABEL,
    SILENCE,
    VOTES,
    Key,
    LabelError,
    in_order,
    show,
    unparse,
)
from pslearn.annotation._layout import Layout, is_container
from pslearn.annotation._relabelling import Relabeller
from pslearn.annotation._unique_labels import TRUE, UniqueLabels, true_side, weak_side


class VoteMatrix:
    """Who said what in each distinct label, as a sparse (labels, voters x classes) matrix."""

    def __init__(self, unique: UniqueLabels) -> None:
        from scipy.sparse import csr_array

        self.n_classes = c = len(unique.classes)
        true = unique.select(true_side)
        # The classes that a true label leaves open, and the one class if it is exact.
        self.allowed = np.vstack([np.ones(c, bool), true.unique.at_face_value().likelihood > 0])
        self.allowed = self.allowed[true.codes[1:]]
        exact = (true.codes[1:] > 0) & (self.allowed.sum(axis=1) == 1)
        self.trusted = np.where(exact, self.allowed.argmax(axis=1), -1)
        cast = [(weak_side(key) or SILENCE)[1] for key in unique.keys]
        self.voters = in_order({name for votes in cast for name, _ in votes})
        first = {name: a * c for a, name in enumerate(self.voters)}
        rows = [row for row, votes in enumerate(cast) for _ in votes]
        columns = [first[name] + unique.column[vote[1]] for votes in cast for name, vote in votes]
        at = np.array(rows, np.intp), np.array(columns, np.intp)
        self.votes = csr_array((np.ones(len(rows)), at), shape=(len(unique), len(first) * c))

    def tally(self, weights: Any = 1.0) -> np.ndarray:
        """The (labels, classes) sums of the votes. `weights` is by voter and class."""
        c, votes = self.n_classes, self.votes.tocoo()
        flat = np.broadcast_to(weights, (len(self.voters), c)).ravel()
        tally = np.zeros((votes.shape[0], c))
        np.add.at(tally, (votes.row, votes.col % c), flat[votes.col])
        return tally

    def usage(self, counts: np.ndarray) -> np.ndarray:
        """How often each voter gave each class: (voters, classes)."""
        return (self.votes.T @ counts).reshape(len(self.voters), self.n_classes)

    def by_part(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The voter, the part and the class of every vote, sorted in that order."""
        voted = np.flatnonzero(np.append(0, np.diff(self.votes.indptr))[codes])
        votes = self.votes[codes[voted] - 1].tocoo()
        voters, classes = np.divmod(votes.col.astype(np.intp), self.n_classes)
        order = np.argsort(voters, kind="stable")
        return voters[order], voted[votes.row[order]], classes[order]

    def trusted_parts(self, codes: np.ndarray) -> np.ndarray:
        """Each part's bare class, or -1."""
        return np.append(-1, self.trusted)[codes]


class VotingChannel(Channel):
    """A channel whose labels are dicts from voter to class. A class given bare is true."""

    kinds: ClassVar[tuple[str, ...]] = (VOTES, LABEL)
    _voter: ClassVar[str]  # what errors call one

    classes_: list[Any]

    def fit(self, y: Any, missing_label: Any = None) -> Self:
        """A copy with what it learned from these votes alone, with no model. See `merge` for y."""
        book = Codebook(missing_label, self)
        codes, offsets, _ = _encoded(y, book)
        fitted = self._fitted(book.unique_labels(), np.bincount(codes, minlength=book.n_codes)[1:])
        return fitted._with_examples(book.unique_labels(), codes, offsets)

    def merge(self, y: Any, missing_label: Any = None) -> tuple[list[Any], Any]:
        """The best label for each part given the votes, and the confidence in it.

        What the channel has learned is used; if it is not fitted, it learns from `y`.

        Parameters
        ----------
        y : list of dicts, list of lists of dicts, or array of shape (rows, voters)
        missing_label : label or list of labels, optional
            The vote that abstains, such as -1 in Snorkel's matrix.

        Returns
        -------
        labels : list
            Nested as `y` is, with None where nothing is known.
        confidence : ndarray, or one for each sequence
            From 0 to 1, and NaN where the label is None.
        """
        learned = not self.has_unknowns()
        book = Codebook(missing_label, self, self.classes_ if learned else None)
        codes, offsets, nested = _encoded(y, book)
        unique, counts = book.unique_labels(), np.bincount(codes, minlength=book.n_codes)[1:]
        fitted = self if learned else self._fitted(unique, counts)
        best, confidence = fitted._merged(unique, codes, offsets)
        labels = np.array([*unique.classes, None], dtype=object)[best]
        confidence = np.where(best < 0, np.nan, confidence)
        if not nested:
            return labels.tolist(), confidence
        cuts = offsets[1:-1]
        return [part.tolist() for part in np.split(labels, cuts)], np.split(confidence, cuts)

    def has_unknowns(self) -> bool:
        return not hasattr(self, "classes_")

    def relabellers(
        self, unique: UniqueLabels, counts: np.ndarray, true_counts: np.ndarray | None
    ) -> list[Relabeller]:
        return beside_true(self._pooled(unique, counts), counts)

    def _pooled(self, unique: UniqueLabels, counts: np.ndarray) -> Pooled:
        weak = unique.select(weak_side, *[SILENCE] * self._reads_silence)
        weak_counts = np.bincount(weak.codes[1:], counts, len(weak.unique) + 1)[1:]
        relabeller = self._relabeller(weak.unique, weak_counts)
        return Pooled(self, unique, relabeller, unique.select(true_side), weak)

    def _relabeller(self, unique: UniqueLabels, counts: np.ndarray) -> Relabeller:
        """Of votes with no true label among them."""
        raise NotImplementedError

    def _merged(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each part's class index, or -1, and the confidence in it."""
        raise NotImplementedError

    def _with_examples(self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray) -> Self:
        """With what can be learned from whole examples."""
        return self

    def _classes_in(self, key: Key) -> Iterable[Any]:
        values = super()._classes_in(key)
        for name, vote in key[1] if key[0] == VOTES else ():
            if vote[0] != LABEL and name != TRUE:
                raise LabelError(
                    f"has {show(unparse(vote))} from {show(name)}, but {type(self).__name__} "
                    f"expects one class from each {self._voter}. To mix kinds of annotation, use "
                    "Sources."
                )
        return values


def is_span_tag(value: Any) -> bool:
    """Whether this is a tag with a type, such as ``B-PER``."""
    return split_tag(value)[1] != ""


def are_span_tags(classes: list[Any]) -> bool:
    return "O" in classes and len(classes) > 1 and look_like_tags(classes)


def _encoded(y: Any, book: Codebook) -> tuple[np.ndarray, np.ndarray, bool]:
    """The codes, the examples' offsets, and whether `y` holds sequences."""
    if (matrix := as_label_matrix(y, lists=False)) is not None:
        y = rows_as_labels(matrix, book.annotation, book.missing)
    y = [list(example) if is_container(type(example)) else example for example in y]
    nested = any(isinstance(example, list) for example in y)
    if nested and _is_table_of_numbers(y):
        return _encoded(np.array(y), book)
    lengths = [len(e) if isinstance(e, list) else 0 for e in y] if nested else None
    codes = book.encode(y, lengths)
    book.check_spellings(np.bincount(codes))
    return codes, Layout(lengths, "sequence").offsets(len(codes)), nested


def _is_table_of_numbers(y: list[Any]) -> bool:
    """Sequences of bare labels leave nothing to merge, so these are rows of votes."""
    same = all(isinstance(row, list) and len(row) == len(y[0]) > 1 for row in y)
    return same and all(type(v) is int for row in y for v in row)
