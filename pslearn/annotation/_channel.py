"""What every annotation channel offers, to users and to the codebook."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from pslearn._storage import Stored
from pslearn.annotation._labels import (
    LABEL,
    NOT,
    NOTHING,
    SET,
    SOFT,
    VOTES,
    Key,
    LabelError,
    in_order,
    is_blank,
    named,
    parse,
    plain,
    show,
)
from pslearn.annotation._layout import is_container
from pslearn.annotation._relabelling import Relabeller, Targets
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels, label_error

_KIND_NAMES = {
    LABEL: "a plain label",
    SET: "a set",
    NOT: "a Not",
    SOFT: "a dict",
    VOTES: "a dict",
    NOTHING: "no label",
}
EMPTY_SET = "is an empty set, which leaves no class. Write None for no label."


class Channel(Stored):
    """How the labels that you have arose from the true ones.

    A channel holds parameters only, and fitting never changes it: an estimator learns into a
    copy, its ``annotation_``. In every method, `classes` is a list of labels, or a number c for
    the classes 0 to c - 1.

    To write your own, subclass this and define `rows`, or subclass `MatrixChannel` and define
    `mixing`. The other hooks are optional: `validate`, `draw`, `read_examples`,
    `learn_from_counts` and `relabellers`. The constructor keeps each argument under its own
    name, as in scikit-learn. `pslearn.testing.check_channel` tests the result.

    Attributes
    ----------
    kinds : tuple of str
        The kinds of label that it produces: ``"label"``, ``"set"``, ``"not"``, ``"soft"`` (a dict
        of probabilities) or ``"votes"`` (a dict by annotator). Any other is refused with its place.
    expects : str
        How that refusal describes the right kind.
    """

    kinds: ClassVar[tuple[str, ...]] = (LABEL,)
    expects: ClassVar[str] = "one label per part"
    _reads_examples: ClassVar[bool] = False  # whether a label speaks of other parts too
    _reads_silence: ClassVar[bool] = False  # whether an empty dict differs from None
    _produces_all_classes: ClassVar[bool] = False  # whether the set of them all is a weak label

    def weak_labels(self, classes: Any) -> list[Any]:
        """The d labels that the channel can produce, in the order of its matrices."""
        return self.mixing(self._ready(classes))[0]

    def mixing_matrix(self, classes: Any) -> np.ndarray:
        """The (d, c) matrix ``M[z, y] = P(weak label z | class y)``."""
        return self._matrix(self._ready(classes))[1]

    def virtual_labels(
        self, classes: Any, labels: Iterable[Any] | None = None, *, proper: bool = True
    ) -> np.ndarray:
        """Virtual labels, one column per weak label.

        Parameters
        ----------
        classes : int or list of labels
        labels : list of weak labels, optional
            The columns wanted; by default all of `weak_labels`. With it, no matrix is built, so
            set-valued channels work with any number of classes.
        proper : bool
            If false, give virtual labels that need none of the channel's parameters and are only
            classification-calibrated, where there are such.

        Returns
        -------
        ndarray of shape (c, d)
        """
        classes = self._ready(classes)
        keys, matrix = (
            self._matrix(classes) if labels is None else (self._read(labels, classes), None)
        )
        used = np.array([key[0] != NOTHING or self._reads_blanks() for key in keys], dtype=bool)
        if matrix is not None:
            used &= matrix.any(axis=1)
        unique = UniqueLabels([key for key, use in zip(keys, used, strict=True) if use], classes)
        virtual = np.zeros((len(classes), len(keys)))
        virtual[:, used] = self._virtual(unique, proper).T
        return virtual

    def sample(self, y: Any, classes: Any = None, random_state: Any = None) -> list[Any]:
        """Simulate the channel.

        Parameters
        ----------
        y : list of labels, or list of lists of labels
            The true labels. Missing ones stay missing.
        classes : int or list of labels, optional
            By default those of `y`.
        random_state : int or numpy.random.Generator, optional

        Returns
        -------
        list
            Weak labels, nested as `y` is.
        """
        flat: list[Key] = []
        breaks = {0}
        nesting = _collect(y, flat, breaks)
        known = [key[1] for key in flat if key[0] == LABEL]
        if classes is None:
            classes = in_order({*known, *self._own_classes()})
        classes = self._ready(classes)
        column = {value: k for k, value in enumerate(classes)}
        if unseen := set(known) - column.keys():
            value = in_order(unseen)[0]
            raise ValueError(f"y holds {show(value)}, which is not in classes {show(classes)}.")
        truth = np.array([column[value] for value in known], dtype=np.intp)
        starts = [
            i in breaks or flat[i - 1][0] != LABEL for i, key in enumerate(flat) if key[0] == LABEL
        ]
        rng = np.random.default_rng(random_state)
        drawn = iter(self.draw(truth, np.array(starts, dtype=bool), classes, rng))
        return _rebuild(nesting, [next(drawn) if key[0] == LABEL else None for key in flat])

    # The hooks. `classes` is a list in each.

    def validate(self) -> None:
        """Raise ValueError for a wrong parameter. Call this from the constructor too."""

    def rows(self, unique: UniqueLabels) -> LabelRows:
        """What each distinct label says of the class. Every channel must have this."""
        raise self._lacks("rows(unique)", "Or subclass MatrixChannel and write mixing(classes).")

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        """The d weak labels and the (d, c) mixing matrix, if they are few enough to list."""
        raise self._lacks("mixing(classes)", "It returns the weak labels and their matrix.")

    def draw(
        self, truth: np.ndarray, starts: np.ndarray, classes: list[Any], rng: np.random.Generator
    ) -> list[Any]:
        """A weak label for each class index in `truth`, for `sample`.

        `starts` marks the parts that do not follow the one before. By default each label is
        drawn on its own from `mixing`.
        """
        labels, matrix = self.mixing(classes)
        return [copy.copy(labels[z]) for z in draw_rows(matrix, truth, rng)]

    def has_unknowns(self) -> bool:
        """Whether `rows` means little until `learn_from_counts` has seen a whole data set."""
        return False

    def learn_from_counts(self, unique: UniqueLabels, counts: np.ndarray) -> None:
        """Set attributes from how often each label occurs. Their names end in an underscore.

        Each `fit` and `partial_fit` calls this on a copy, before any training.
        """

    def read_examples(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> Targets | None:
        """Labels that depend on a part's neighbours, or None if `rows` says all.

        `codes` and `offsets` are those of a batch; see `Relabeller`. Scoring uses the result too.
        """
        return None

    def relabellers(
        self, unique: UniqueLabels, counts: np.ndarray, true_counts: np.ndarray | None
    ) -> list[Relabeller]:
        """The ways to turn the labels into targets, the preferred first. `fit` compares them.

        It is called after `learn_from_counts`. `true_counts` has the number of each class in the
        validation data, if there is any.
        """
        return [Relabeller(self, unique)]

    def stand_in(self) -> Self | None:
        """A copy to read labels with until a relabeller has learned, if counts cannot do."""
        return None

    def voters(self, n_columns: int) -> list[Any]:
        """The names of the columns of a matrix of votes, for a channel of that kind."""
        return list(range(n_columns))

    def _lacks(self, method: str, advice: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} must define {method}. {advice}")

    def _matrix(self, classes: list[Any]) -> tuple[list[Key], np.ndarray]:
        labels, matrix = self.mixing(classes)
        votes = VOTES in self.kinds
        return [parse(label, votes=votes) for label in labels], np.asarray(matrix, np.float64)

    def _virtual(self, unique: UniqueLabels, proper: bool) -> np.ndarray:
        return self.rows(unique).virtual

    def _own_classes(self) -> Sequence[Any]:
        """Classes that exist even if no label names them."""
        return ()

    def _reads_blanks(self) -> bool:
        """Whether the absence of a label says something about the class."""
        return False

    def _classes_in(self, key: Key) -> Iterable[Any]:
        """The classes that a label names. Raises LabelError if the channel cannot produce it."""
        if key[0] not in self.kinds:
            raise LabelError(
                f"is {_KIND_NAMES[key[0]]}, which {type(self).__name__} cannot produce. It expects "
                f"{self.expects}. To mix kinds of annotation, use Sources."
            )
        return named(key)

    def _fitted(self, unique: UniqueLabels, counts: np.ndarray) -> Self:
        fitted = copy.copy(self)
        fitted.learn_from_counts(unique, counts)
        return fitted

    def _ready(self, classes: Any) -> list[Any]:
        self.validate()
        return class_list(classes)

    def _read(self, labels: Iterable[Any], classes: list[Any]) -> list[Key]:
        keys, known = [], set(classes)
        for row, label in enumerate(labels):
            try:
                keys.append(key := parse(label, votes=VOTES in self.kinds))
                if key[0] != NOTHING and not known.issuperset(self._classes_in(key)):
                    raise LabelError(f"names a class that is not in {show(classes)}.")
            except LabelError as error:
                raise label_error(f"row {row}", label, error) from None
        return keys

    # The conventions of scikit-learn, so that `clone` and "annotation__rate" work.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change arguments of the constructor, and forget anything learned."""
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}.")
        self.__dict__ = vars(type(self)(**{**self.get_params(), **params}))
        return self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Channel) or type(other) is not type(self):
            return False
        return bool(_by_value(self.get_params()) == _by_value(other.get_params()))

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        arguments = []
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value = getattr(self, name)
            if parameter.default is parameter.empty or _by_value(value) != parameter.default:
                value = (
                    value.round(4).tolist()
                    if name == "matrix" and hasattr(value, "round")
                    else value
                )
                arguments.append(f"{name}={show(value)}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _state(self) -> dict[str, Any]:
        return {"parameters": self.get_params(), "learned": self._learned()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls._assembled(state["parameters"], state["learned"])

    def _complete(self) -> None:
        super()._complete()
        self.validate()


def _by_value(parameter: Any) -> Any:
    """The parameter in a form that ``==`` compares, whatever its containers."""
    if hasattr(parameter, "__array__"):
        parameter = np.asarray(parameter).tolist()
    if isinstance(parameter, Mapping):
        return {key: _by_value(item) for key, item in parameter.items()}
    if isinstance(parameter, list | tuple | range):
        return [_by_value(item) for item in parameter]
    return None if is_blank(parameter) else parameter


def classes_in(channel: Channel | None, key: Key) -> Iterable[Any]:
    """`Channel._classes_in`, for labels that may have no channel."""
    if channel is not None:
        return channel._classes_in(key)
    if key[0] == SET and not key[1]:
        raise LabelError(EMPTY_SET)
    return named(key)


def class_list(classes: Any) -> list[Any]:
    """Distinct plain labels, from a count or a collection."""
    if isinstance(classes, Integral):
        classes = range(int(classes))
    if isinstance(classes, set | frozenset):
        classes = in_order(classes)
    try:
        values = [plain(value) for value in classes] if is_container(type(classes)) else []
    except LabelError as error:
        raise ValueError(f"classes is {show(classes)}, and one of them {error}") from None
    if not values or len(set(values)) < len(values):
        raise ValueError(f"classes must be a list of distinct labels, not {show(classes)}.")
    return values


def check_probability(name: str, value: Any, *, zero: bool = True, one: bool = True) -> None:
    """Refuse anything but a probability; `zero` and `one` say whether the ends are allowed."""
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not (number and 0 <= value <= 1 and (zero or value > 0) and (one or value < 1)):
        interval = f"{'[' if zero else '('}0, 1{']' if one else ')'}"
        raise ValueError(f"{name} must be a number in {interval}, not {show(value)}.")


def draw_rows(matrix: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each true class y, a row drawn with the probabilities in column y."""
    uniform = rng.random(len(truth))
    drawn = np.empty(len(truth), dtype=np.intp)
    order = np.argsort(truth, kind="stable")
    for y, parts in enumerate(np.split(order, np.cumsum(np.bincount(truth))[:-1])):
        edges = np.cumsum(matrix[:, y])
        drawn[parts] = np.searchsorted(edges / edges[-1], uniform[parts], side="right")
    return drawn


def _collect(y: Any, flat: list[Key], breaks: set[int]) -> Any:
    """`y` with indices into `flat` for its labels. `breaks` gets the start of each list."""
    if is_container(type(y)):
        breaks.add(len(flat))
        items = y.tolist() if hasattr(y, "tolist") else y
        return [_collect(item, flat, breaks) for item in items]
    try:
        key = parse(y)
        if key[0] not in (LABEL, NOTHING):
            raise LabelError("is already weak. A channel is simulated on true labels.")
    except LabelError as error:
        raise label_error(f"part {len(flat)}", y, error) from None
    flat.append(key)
    return len(flat) - 1


def _rebuild(nesting: Any, flat: list[Any]) -> Any:
    return [_rebuild(i, flat) for i in nesting] if isinstance(nesting, list) else flat[nesting]
