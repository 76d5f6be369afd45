"""Channels that are undone by inverting their mixing matrix."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, ClassVar

import numpy as np

from pslearn.annotation._channel import Channel, check_probability, class_list
from pslearn.annotation._labels import (
    BLANK,
    LABEL,
    NOT,
    SET,
    Key,
    LabelError,
    in_order,
    named,
    parse,
    show,
    unparse,
)
from pslearn.annotation._layout import Layout, is_container
from pslearn.annotation._theory import check_rank, least_variance, stochastic
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels, class_prior, label_error

ADD_A_SOURCE = "Merge those classes, or use Sources to add labels that separate them."
_STANDARD_ERROR = 0.5  # the largest of a share, times the root of its count


def label_keys(values: Iterable[Any]) -> list[Key]:
    return [(LABEL, value) for value in values]


class MatrixChannel(Channel):
    """The base of channels with few enough weak labels to list. A subclass defines `mixing`.

    The rows follow from the matrix's left inverse of least variance. Such a channel can be one of
    several `Sources` even if it cannot tell all classes apart alone.

    Examples
    --------
    >>> class Timid(MatrixChannel):
    ...     def mixing(self, classes):
    ...         return classes, [[1.0, 0.5], [0.0, 0.5]]
    >>> Timid().virtual_labels(["no", "yes"]).round(2).tolist()[1]
    [0.0, 2.0]
    """

    prior_: np.ndarray

    def _select(self, unique: UniqueLabels) -> tuple[np.ndarray, np.ndarray]:
        """The mixing matrix, and the row of it for each statement."""
        keys, matrix = self._matrix(unique.classes)
        row = {key: z for z, key in enumerate(keys) if matrix[z].any()}
        which = np.array([row.get(key, -1) for key in unique.keys], dtype=np.intp)
        unique.refuse(which < 0, f"cannot occur under {self!r}. Check the label and the channel.")
        return matrix, which

    def learn_from_counts(self, unique: UniqueLabels, counts: np.ndarray) -> None:
        matrix, which = self._select(unique)
        self.prior_ = class_prior(matrix[which], counts)

    def rows(self, unique: UniqueLabels) -> LabelRows:
        matrix, which = self._select(unique)
        check_rank(matrix, unique.classes, type(self).__name__, ADD_A_SOURCE)
        return LabelRows(least_variance(matrix, prior_of(self, unique))[:, which].T, matrix[which])


def prior_of(channel: Channel, unique: UniqueLabels) -> np.ndarray:
    """The class prior that the channel learned, or else equal shares."""
    n_classes = len(unique.classes)
    prior = np.asarray(getattr(channel, "prior_", ()), dtype=np.float64)
    usable = prior.shape == (n_classes,) and (prior > 0).all()
    return prior if usable else np.full(n_classes, 1 / n_classes)


class MixingMatrix(MatrixChannel):
    """Any channel, given by its matrix.

    Parameters
    ----------
    matrix : array of shape (d, c)
        ``matrix[z, y] = P(weak label z | class y)``, so each column sums to 1. A DataFrame's
        columns name the classes and its index the weak labels.
    classes : list of c labels, optional
        The classes of the columns. By default they are the sorted classes of the data if the
        matrix is square and `labels` is not given, and otherwise 0 to c - 1.
    labels : list of d weak labels, optional
        The weak labels of the rows: any values, sets or `Not`; and None, if the probability of
        having no label depends on the class. By default the classes if the matrix is square, and
        otherwise 0 to d - 1.

    Examples
    --------
    >>> channel = MixingMatrix(
    ...     [[0.2, 0.0], [0.0, 0.8], [0.8, 0.2]], classes=["a", "b"], labels=["a", "b", None]
    ... )
    >>> (channel.virtual_labels(["a", "b"]) @ channel.mixing_matrix(["a", "b"])).trace().round(9)
    np.float64(2.0)
    """

    kinds: ClassVar = (LABEL, SET, NOT)
    expects: ClassVar = "the weak labels of its rows"
    _produces_all_classes: ClassVar = True

    def __init__(self, matrix: Any, classes: Any = None, labels: Any = None) -> None:
        if hasattr(matrix, "columns") and hasattr(matrix, "index"):
            classes = list(matrix.columns) if classes is None else classes
            labels = list(matrix.index) if labels is None else labels
            matrix = np.asarray(matrix)
        self.matrix, self.classes, self.labels = matrix, classes, labels
        self.validate()

    @classmethod
    def estimate(
        cls, y_true: Any, y_weak: Any, classes: Any = None, smoothing: float = 0.5
    ) -> "MixingMatrix":
        """Estimate the matrix from parts whose true and weak labels are both known.

        Where the sample is too small to tell some classes apart, the estimate leans towards labels
        that are right, so that it can be inverted. That needs weak labels that are classes, and
        some `smoothing`. No matrix undoes errors that depend on the input, as a model's do: for
        those, use ``fit(X, y, weak=...)``.

        Parameters
        ----------
        y_true, y_weak : lists of labels, or lists of lists of labels, nested alike
            Parts where either is missing are skipped.
        classes : list of labels, optional
            By default those of `y_true`. One that it lacks is taken to be labelled rightly.
        smoothing : float
            Pseudo-count per class, shared among the weak labels, so that a confusion that the
            trusted set happens to lack stays possible.

        Examples
        --------
        >>> MixingMatrix.estimate(list("aaaabb"), list("aaabbb"), smoothing=0).matrix.tolist()
        [[0.75, 0.0], [0.25, 1.0]]
        """
        if not 0 <= smoothing < np.inf:
            raise ValueError(f"smoothing must be a finite number >= 0, not {show(smoothing)}.")
        pairs = _paired(y_true, y_weak)
        found = {true for true, _ in pairs}
        classes = in_order(found) if classes is None else class_list(classes)
        keys = list(dict.fromkeys(weak for _, weak in pairs))
        plain = {weak[1] for weak in keys if weak[0] == LABEL}
        values = in_order(plain.union(classes) if plain & found else plain)
        keys = label_keys(values) + [weak for weak in keys if weak[0] != LABEL]
        leans = bool(smoothing and plain & found)
        if odd := found.difference(classes) if leans else found.symmetric_difference(classes):
            value = in_order(odd)[0]
            where = "is not in classes" if value in found else "has no example in y_true"
            raise ValueError(f"The class {show(value)} {where}. Each class needs an example.")
        row, column = ({item: i for i, item in enumerate(items)} for items in (keys, classes))
        counts = np.full((len(keys), len(classes)), smoothing / len(keys))
        np.add.at(counts, tuple(np.array([(row[z], column[y]) for y, z in pairs]).T), 1)
        if leans:
            counts = _leaning(counts, [row[key] for key in label_keys(classes)])
        return cls(counts / counts.sum(axis=0), classes, [unparse(key) for key in keys])

    def validate(self) -> None:
        self._array = stochastic(self.matrix)
        d, c = self._array.shape
        self._columns: list[Any] | None = None
        self._keys: dict[Key, int] | None = None
        if self.classes is not None or self.labels is not None or d != c:
            self._columns = class_list(c if self.classes is None else self.classes)
            labels = self.labels
            if labels is None:
                labels = self._columns if d == c else range(d)
            try:
                keys = [parse(label) for label in labels]
            except (LabelError, TypeError):
                raise ValueError(f"labels must be a list of weak labels: {show(labels)}.") from None
            self._keys = {key: z for z, key in enumerate(keys)}
            if (len(keys), len(self._keys), len(self._columns)) != (d, d, c):
                raise ValueError(
                    f"The mixing matrix has {d} rows and {c} columns, but there are "
                    f"{len(self._keys)} distinct labels and {len(self._columns)} classes."
                )

    def _own_classes(self) -> Sequence[Any]:
        return self._columns or ()

    def _reads_blanks(self) -> bool:
        return self._keys is not None and BLANK in self._keys

    def _classes_in(self, key: Key) -> Iterable[Any]:
        if self._keys is None and key[0] == LABEL:
            return named(key)
        if self._keys is None or key not in self._keys:
            rows = "the classes" if self._keys is None else show([*map(unparse, self._keys)])
            raise LabelError(
                f"has no row in the mixing matrix, so the channel cannot produce it. The rows are "
                f"{rows}; name them with MixingMatrix(..., labels=)."
            )
        return ()

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        columns = classes if self._columns is None else self._columns
        if len(classes) != self._array.shape[1] or set(classes) != set(columns):
            raise ValueError(
                f"The mixing matrix has {self._array.shape[1]} columns"
                + (f", for {show(columns)}," if self._columns else ",")
                + f" but the classes are {show(classes)}. Name them with "
                "MixingMatrix(..., classes=)."
            )
        position = {value: y for y, value in enumerate(columns)}
        labels = classes if self._keys is None else [unparse(key) for key in self._keys]
        return labels, self._array[:, [position[value] for value in classes]]


def _leaning(counts: np.ndarray, right: list[int]) -> np.ndarray:
    """`counts` with right labels added, until no mix of classes is within sampling error of
    another. Each class has its right label in the row ``right[class]``."""
    counts = counts.copy()
    while True:
        sizes = counts.sum(axis=0)
        _, values, mixes = np.linalg.svd(counts / np.sqrt(sizes), full_matrices=False)
        if not (unclear := values < _STANDARD_ERROR).any():
            return counts
        counts[right, range(len(right))] += (mixes[unclear] ** 2).sum(axis=0) * np.sqrt(sizes) / 4


def _paired(y_true: Any, y_weak: Any) -> list[tuple[Any, Key]]:
    """(true class, key of the weak label) for the parts that have both."""
    y_true = [list(np.ravel(e)) if isinstance(e, np.ndarray) else e for e in y_true]
    nested = any(is_container(type(example)) for example in y_true)
    if nested:
        if not all(is_container(type(example)) for example in y_true):
            raise ValueError("y_true must hold a list of labels for every example, or only labels.")
        y_true = [list(example) for example in y_true]
    layout = Layout([len(example) for example in y_true] if nested else None, "sequence")
    try:
        true, weak = layout.flatten(y_true), layout.flatten(y_weak)
    except ValueError as error:
        raise ValueError(f"y_true (as X) and y_weak (as y) do not match: {error}") from None
    if len(true) != len(weak):
        raise ValueError(f"y_true has {len(true)} labels, but y_weak has {len(weak)}.")
    pairs = []
    for part, labels in enumerate(zip(true, weak, strict=True)):
        keys = []
        for label, kinds in zip(labels, [(LABEL,), (LABEL, SET, NOT)], strict=True):
            try:
                keys.append(key := parse(label))
                if key is not BLANK and key[0] not in kinds:
                    raise LabelError("cannot be counted: true labels must be classes, none soft.")
            except LabelError as error:
                raise label_error(layout.place(part), label, error) from None
        if BLANK not in keys:
            pairs.append((keys[0][1], keys[1]))
    if not pairs:
        raise ValueError("No part has both a true and a weak label.")
    return pairs


class Superclasses(MatrixChannel):
    """Some parts are labelled only with a group of classes, such as "animal" for cat or dog.

    The other parts have their class. Whether a part gets the coarse label may depend on its
    group, but not on its class within the group.

    Parameters
    ----------
    groups : dict
        Each coarse label with its set of classes. A class is in one group at most.
    rate : float, optional
        The probability of the coarse label. By default it is learned for each group, and simulated
        as 1.

    Attributes
    ----------
    rates_ : dict
        The learned probability for each coarse label.

    Examples
    --------
    >>> Superclasses({"animal": {"cat", "dog"}}).sample(["cat", "car", "dog"])
    ['animal', 'car', 'animal']
    """

    rates_: dict[Any, float]

    def __init__(self, groups: Mapping[Any, Iterable[Any]], rate: float | None = None) -> None:
        self.groups, self.rate = groups, rate
        self.validate()

    def validate(self) -> None:
        if self.rate is not None:
            check_probability("The rate of Superclasses", self.rate)
        if not isinstance(self.groups, Mapping) or not self.groups:
            raise ValueError(f"groups must be a dict of sets of classes, not {show(self.groups)}.")
        self._group_of: dict[Any, Any] = {}
        for name, members in zip(class_list(list(self.groups)), self.groups.values(), strict=True):
            for value in class_list(set(members) if isinstance(members, Set) else members):
                if value in self._group_of or value in self.groups:
                    raise ValueError(
                        f"{show(value)} occurs twice in groups. For groups that overlap or nest, "
                        "use Sources with one Superclasses for each level."
                    )
                self._group_of[value] = name

    def has_unknowns(self) -> bool:
        return self.rate is None and not hasattr(self, "rates_")

    def _own_classes(self) -> Sequence[Any]:
        return list(self._group_of)

    def _classes_in(self, key: Key) -> Iterable[Any]:
        return [value for value in super()._classes_in(key) if value not in self.groups]

    def learn_from_counts(self, unique: UniqueLabels, counts: np.ndarray) -> None:
        coarse, total = dict.fromkeys(self.groups, 0.0), dict.fromkeys(self.groups, 0.0)
        for (_, value), count in zip(unique.keys, counts.tolist(), strict=True):
            if value in coarse:
                coarse[value] += count
            if (name := self._group_of.get(value, value)) in total:
                total[name] += count
        # A coarse label that training lacks must stay possible in held-back data.
        self.rates_ = {
            name: max(coarse[name], 0.5) / max(total[name], 1) if self.rate is None else self.rate
            for name in self.groups
        }
        keys, matrix = self._matrix(unique.classes)
        count_of = dict(zip(unique.keys, counts, strict=True))
        self.prior_ = class_prior(matrix, np.array([count_of.get(key, 0) for key in keys]))

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        if both := self.groups.keys() & classes:
            value = in_order(both)[0]
            raise ValueError(f"{show(value)} is both a class and a coarse label. Rename one.")
        names = class_list(list(self.groups))
        rates = getattr(self, "rates_", dict.fromkeys(names, 1 if self.rate is None else self.rate))
        matrix = np.eye(len(classes) + len(names), len(classes))
        for y, value in enumerate(classes):
            if value in self._group_of:
                name = self._group_of[value]
                matrix[y, y] = 1 - rates[name]
                matrix[len(classes) + names.index(name), y] = rates[name]
        return classes + names, matrix


class MissingAtRandom(MatrixChannel):
    """Parts lack a label for reasons that have nothing to do with their class.

    Training assumes this when there is no channel, and needs no rate. The class serves to
    simulate it and to study it.

    Parameters
    ----------
    labelled : float
        The probability that a part has a label.

    Examples
    --------
    >>> MissingAtRandom(0.5).virtual_labels(2).tolist()
    [[2.0, 0.0, 0.0], [0.0, 2.0, 0.0]]
    """

    def __init__(self, labelled: float) -> None:
        self.labelled = labelled
        self.validate()

    def validate(self) -> None:
        check_probability("labelled", self.labelled, zero=False)

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        hidden = np.full(len(classes), 1.0 - self.labelled)
        matrix = np.vstack([self.labelled * np.eye(len(classes)), hidden])
        return [*classes, None], matrix

    def rows(self, unique: UniqueLabels) -> LabelRows:
        # Losses and scores are averaged over the labelled parts, which supplies the 1 / labelled.
        return unique.at_face_value()

    def _virtual(self, unique: UniqueLabels, proper: bool) -> np.ndarray:
        return self.rows(unique).virtual / (self.labelled if proper else 1)
