"""Number the distinct things that annotators said, and build the tables for those codes."""

import copy
import unicodedata
from collections.abc import Iterable, Mapping, Set
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._common import param, warn
from pslearn._data import MISSING, Probabilities, Tables
from pslearn._storage import require
from pslearn.annotation import _likely_mistakes, _no_label, _probabilities
from pslearn.annotation._channel import Channel, class_list, classes_in
from pslearn.annotation._costs import build_tables, class_weights, task_cost
from pslearn.annotation._held_out import held_out_tables
from pslearn.annotation._label_lookup import Place, look_up
from pslearn.annotation._labels import (
    BLANK,
    LABEL,
    NOT,
    SILENCE,
    VOTES,
    Key,
    LabelError,
    as_array,
    in_order,
    is_blank,
    named,
    parse,
    plain,
    respelled,
    show,
    unparse,
)
from pslearn.annotation._layout import Flat, Layout, distinct, is_container
from pslearn.annotation._no_label import Meaning
from pslearn.annotation._unique_labels import UniqueLabels

MAX_TABLE_ENTRIES = 1 << 27  # codes x classes; each of the three tables is then 1 GiB
Codes = NDArray[np.int32]


class Codebook:
    """Labels to codes, and codes to `Tables`.

    Parameters
    ----------
    missing_label : label or list of labels, optional
        Values that mean "no label", beside None, NaN, ``pandas.NA`` and masked entries. By
        default, those of other tools' spellings that can be no class: see `_no_label`.
    annotation : Channel, optional
    classes : int or list of labels, optional
        If given, any other class is an error.

    Attributes
    ----------
    fitted_annotation : Channel or None
        The channel with what the last call of `tables` learned.
    """

    def __init__(self, missing_label: Any = None, annotation: Any = None, classes: Any = None):
        if type(annotation) is Channel or not isinstance(annotation, Channel | None):
            raise ValueError(
                "annotation must be None or a channel from pslearn.annotation, such as "
                f"Noisy(0.2) or Crowd(). It is {show(annotation)}."
            )
        if annotation is not None:
            annotation.validate()
        self.annotation: Channel | None = copy.deepcopy(annotation)
        self.fitted_annotation: Channel | None = None
        self._missing = missing_values(missing_label)
        self._inferred: frozenset[Any] = frozenset()  # to be missing, where `_missing` is None
        self._declared: frozenset[Any] = frozenset()  # classes that are not in doubt
        self.columns: list[Any] = []  # the classes as they were declared, in that order
        self._keys: list[Key] = [BLANK]
        self._places: list[str] = [""]  # where each code was first seen, for later errors
        self._code: dict[Key, int] = {}
        self._dtypes: dict[Any, str] = {}  # class -> the NumPy type it came in, if numeric
        self._closed = False
        if classes is not None:
            self.add_classes(classes)
        if annotation is not None:
            for value in annotation._own_classes():
                if classes is not None and value not in self._dtypes:
                    raise ValueError(f"{annotation!r} has {show(value)}, which is not a class.")
                self._dtypes.setdefault(value, _dtype_of(value))
            self._declared = frozenset(self._dtypes)
        self._closed = classes is not None

    @property
    def missing(self) -> frozenset[Any]:
        """The values of `missing_label`, or those that were found to mean "no label"."""
        return self._inferred if self._missing is None else self._missing

    @property
    def n_codes(self) -> int:
        return len(self._keys)

    @property
    def classes(self) -> np.ndarray:
        """The classes so far, sorted. A new class can move the index of an old one."""
        dtypes = set(self._dtypes.values())
        dtype = np.result_type(*dtypes) if dtypes and "" not in dtypes else None
        return as_array(in_order(self._dtypes), dtype)

    def add_classes(self, classes: Any) -> None:
        """Declare classes that no label has named yet."""
        self.columns = class_list(classes)
        self._declared |= set(self.columns)
        for value in self.columns:
            given = classes.dtype.type(value) if isinstance(classes, np.ndarray) else value
            self._dtypes.setdefault(value, _dtype_of(given))

    def label(self, code: int) -> Any:
        """What was said, as a user would write it."""
        return unparse(self._keys[code])

    def copy(self, codes: bool = True) -> "Codebook":
        """An independent book. Without `codes` it keeps only the classes and the channel."""
        book = copy.copy(self)
        book._dtypes = dict(self._dtypes)
        n_codes = self.n_codes if codes else 1
        book._keys, book._places = self._keys[:n_codes], self._places[:n_codes]
        book._code = dict(self._code) if codes else {}
        return book

    def encode(
        self, y: Any, lengths: ArrayLike | None = None, unit: str = "sequence", first: int = 0
    ) -> Codes:
        """One code per part. The book grows, keeps its old codes, and is unchanged on error.

        `lengths` holds each example's number of parts, or its shape. Errors count the examples
        from `first`.
        """
        layout = Layout(lengths, unit, first)
        if self._has_votes() or lengths is None:
            return self._grow(layout.flatten(y), layout.place)
        labels = _probabilities.with_dicts(y, layout, self._names, self.missing)
        return self._grow(labels, layout.place)

    def encode_targets(
        self, y: Any, lengths: ArrayLike | None = None, unit: str = "sequence", first: int = 0
    ) -> tuple[Codes, Probabilities | None]:
        """As `encode`, but probabilities stay a dense row each, and out of the book."""
        if self.annotation is not None:
            return self.encode(y, lengths, unit, first), None
        layout = Layout(lengths, unit, first)
        split = _probabilities.split(y, layout, self._names, self.missing)
        codes, probabilities = split.joined(self._grow(split.labels, layout.place))
        if (
            probabilities
            and 0 in self._dtypes
            and not self._declared
            and self.classes.dtype == object
        ):
            raise ValueError(
                f"y has probabilities in numbered columns beside named labels: "
                f"{show(self._class_list())}. Name the columns with classes=."
            )
        return codes, probabilities

    def _names(self, width: int) -> list[Any]:
        """The classes of so many columns: as declared, or their numbers, or else as sorted."""
        if len(self.columns) != width and self._dtypes.keys() <= set(range(width)):
            return list(range(width))
        is_sorted = len(self.columns) != width and (len(self._dtypes) == width or not self.columns)
        return self._class_list() if is_sorted else self.columns

    def read(self, y: Any, lengths: list[int]) -> list[list[Any]]:
        """Each sequence's labels, checked, with None for every way to write a missing one."""
        codes = self.encode(y, lengths)
        labels = np.fromiter(map(self.label, range(self.n_codes)), object)[codes].tolist()
        return [labels[a:b] for a, b in pairwise([0, *accumulate(lengths)])]

    def _grow(self, labels: Flat, place: Place, unseen: bool = False) -> Codes:
        if isinstance(labels, np.ndarray):
            values, index = distinct(labels)
            blanks = [None] if self._reads_blanks() and not index.all() else []
            offset = 1 - len(blanks)

            def first_place(i: int) -> str:
                return place(int(np.argmax(index == i + offset)))

            found = self._grow([*blanks, *values], first_place, unseen)
            return np.concatenate([np.zeros(offset, np.int32), found])[index]
        n_codes, n_classes, inferred = self.n_codes, len(self._dtypes), self._inferred
        try:
            codes = self._look_up(labels, place, unseen)
            # Only now are the other classes known, which say what a spelling means.
            if self._infer_missing(list(self._dtypes)[n_classes:]):
                self._shrink(n_codes, n_classes)
                codes = self._look_up(labels, place, unseen)
        except BaseException:
            self._shrink(n_codes, n_classes)
            self._inferred = inferred
            raise
        # Codes are issued in order, so each first appears where the running maximum reaches it.
        starts = np.searchsorted(np.maximum.accumulate(codes), np.arange(n_codes, self.n_codes))
        # Without a channel only a `Not` can prove wrong later, and finding a place takes time.
        self._places += [
            place(i) if self.annotation is not None or key[0] == NOT else ""
            for i, key in zip(starts, self._keys[n_codes:], strict=True)
        ]
        return codes

    def _shrink(self, n_codes: int, n_classes: int) -> None:
        for key in self._keys[n_codes:]:
            self._code.pop(key, None)
        del self._keys[n_codes:]
        self._dtypes = dict(list(self._dtypes.items())[:n_classes])

    def _meanings(self, values: Iterable[Any]) -> dict[Any, Meaning]:
        """Of those of the values that other tools write for "no label"."""
        if self._missing is not None:
            return {}
        return {
            value: _no_label.meaning(value, self._dtypes, self._has_votes(), self._reads_silence())
            for value in values
            if _no_label.is_spelling(value) and value not in self._declared
        }

    def _infer_missing(self, values: Iterable[Any]) -> bool:
        found = {v for v, meaning in self._meanings(values).items() if meaning is Meaning.MISSING}
        self._inferred |= found
        return bool(found)

    def _look_up(self, labels: list[Any], place: Place, unseen: bool) -> Codes:
        spellings: dict[str, str] = {}
        return look_up(labels, lambda label: self._register(label, unseen, spellings), place)

    def _reads_blanks(self) -> bool:
        return self.annotation is not None and self.annotation._reads_blanks()

    def _reads_silence(self) -> bool:
        return self.annotation is not None and self.annotation._reads_silence

    def _has_votes(self) -> bool:
        return self.annotation is not None and VOTES in self.annotation.kinds

    def _as_first_seen(self, value: Any, spellings: dict[str, str]) -> Any:
        """The class that is this text in another Unicode form, or else the value."""
        if not isinstance(value, str) or value.isascii() or value in self._dtypes:
            return value
        if not spellings:
            texts = [known for known in self._dtypes if isinstance(known, str)]
            spellings.update({unicodedata.normalize("NFC", text): text for text in texts})
        return spellings.setdefault(unicodedata.normalize("NFC", value), value)

    def _register(self, label: Any, unseen: bool, spellings: dict[str, str]) -> int:
        votes = self._has_votes()
        key = parse(label, self.missing, votes)
        if new := [value for value in named(key) if value not in self._dtypes]:
            if (unseen or self._closed) and self._infer_missing(
                set(new) & set(classes_in(self.annotation, key))
            ):
                key = parse(label, self.missing, votes)
            if any(self._as_first_seen(value, spellings) != value for value in new):
                key = respelled(key, lambda value: self._as_first_seen(value, spellings))
        if key is BLANK and votes and isinstance(label, Mapping) and self._reads_silence():
            key = SILENCE
        if key is BLANK and not self._reads_blanks():
            return MISSING
        if key in self._code:
            return self._code[key]
        for value in classes_in(self.annotation, key):
            if value not in self._dtypes and not unseen:
                if self._closed:
                    which = "is" if key[0] == LABEL else f"names {show(value)}, which is"
                    raise LabelError(f"{which} not among the classes {show(self._class_list())}.")
                self._dtypes[value] = _dtype_of(label if key[0] == LABEL else value)
        self._code[key] = len(self._keys)
        self._keys.append(key)
        return self._code[key]

    def _class_list(self) -> list[Any]:
        return self.classes.tolist()

    def check(self, counts: ArrayLike) -> None:
        """Refuse training data with no label, or with a class that looks like a gap."""
        counts, classes = self._counts(counts), self._class_list()
        if not counts[1:].any() or not classes:
            raise ValueError(
                "y has no label anywhere: every one is missing. Label some parts, or check "
                + param("missing_label", python="missing_label")
                + "."
            )
        self.check_spellings(counts)
        for message in _likely_mistakes.look_alikes(classes):
            warn(message)

    def check_spellings(self, counts: ArrayLike) -> None:
        """Refuse a class that looks like another tool's way to write "no label"."""
        counts, classes = self._counts(counts), self._class_list()
        for value, meaning in self._meanings(classes).items():
            if meaning is Meaning.CLASS:
                continue
            others = show([each for each in classes if each != value])
            reason = f"is how other tools write a missing label, and stands beside {others}"
            uses = np.array(
                [[sum(v == value for v in named(k)), len([*named(k)])] for k in self._keys]
            )
            own, total = counts @ uses
            if meaning is not Meaning.DOUBTFUL or 2 * own > total:
                raise self.gap_error(value, reason)
            warn(_no_label.question(value, f"is taken as a class, but it {reason}"))

    def refuse_outlier(self) -> None:
        """For numbered classes that are no scale, as in a mask: -1 and 255 are then gaps."""
        for value in self._dtypes:
            if _no_label.stands_apart(value, others := self._dtypes.keys() - {value}):
                raise self.gap_error(value, f"stands apart from {show(in_order(others))}")

    def gap_error(self, value: Any, reason: str) -> ValueError:
        return ValueError(_no_label.question(value, reason, self.missing))

    def check_whole(self, counts: ArrayLike) -> None:
        """Refuse what a batch of a stream may be, but not all the training data."""
        is_one_mark = len(self._dtypes) == 1 and "O" not in self._dtypes
        if self.annotation is None and is_one_mark and self._counts(counts)[MISSING]:
            raise ValueError(
                f"Every label is {show(self._class_list()[0])} or missing, so that class would "
                "always be predicted. If only it was marked, give the rest another class and pass "
                + param(
                    "annotation",
                    "unmarked:RECALL",
                    python="annotation=Unmarked(recall, background)",
                )
                + "."
            )

    def check_neighbours(self, counts: ArrayLike, neighbours: NDArray[np.integer]) -> None:
        """Refuse sequences whose labels were plainly chosen by their class.

        ``neighbours`` counts the adjacent pairs of exact labels, then the first and the last ones.
        """
        if self.annotation is None and (counts := self._counts(counts))[MISSING]:
            _likely_mistakes.refuse_entities_only(self.unique_labels(), counts[1:], neighbours)

    def _counts(self, counts: ArrayLike | None) -> np.ndarray:
        if counts is None:
            return np.ones(self.n_codes)
        given = np.asarray(counts, dtype=np.float64)
        return np.pad(given, (0, self.n_codes - len(given)))

    def unique_labels(self) -> UniqueLabels:
        """Everything that was said: row i is code i + 1."""
        n_classes = len(self._dtypes)
        if not n_classes:
            raise ValueError("y has no label anywhere: every one is missing.")
        if max(self.n_codes, n_classes) * n_classes > MAX_TABLE_ENTRIES:
            size = 24 * max(self.n_codes, n_classes) * n_classes / 2**30
            raise ValueError(
                f"y has {n_classes} classes and {self.n_codes - 1} distinct labels, whose tables "
                f"would take {size:.1f} GiB; the limit is 3 GiB. Check that y holds classes and "
                "not measurements, or merge rare classes."
            )
        return UniqueLabels(self._keys[1:], self._class_list(), self._places[1:].__getitem__)

    def tables(
        self,
        counts: ArrayLike | None = None,
        cost: Any = None,
        reject_cost: float | None = None,
        class_weight: Any = None,
        reject_label: Any = None,
        fitted: Channel | None = None,
    ) -> Tables:
        """Tables for training, given ``counts = np.bincount(codes)``.

        The channel learns its unknown parameters from the counts, unless `fitted` is given to
        stand in for it.
        """
        unique, counts = self.unique_labels(), self._counts(counts)[1:]
        matrix, _ = task_cost(unique.classes, cost, reject_cost, reject_label)
        if fitted is None and self.annotation is not None:
            fitted = self.annotation._fitted(unique, counts)
        rows = unique.at_face_value() if fitted is None else fitted.rows(unique)
        matrix *= class_weights(class_weight, unique.classes, rows, counts)[:, None]
        self.fitted_annotation = fitted
        return build_tables(rows, matrix)

    def stand_in(self) -> Channel | None:
        """What to build the first tables with, if the channel cannot learn from counts alone."""
        fresh = self.annotation and self.annotation.stand_in()
        return fresh and (self.fitted_annotation or fresh)

    def forget_learned(self) -> None:
        """Before such a channel learns anew, so that validation labels are not read through it."""
        if self.annotation is not None and (fresh := self.annotation.stand_in()) is not None:
            self.fitted_annotation = fresh

    def decisions(
        self, cost: Any = None, reject_cost: float | None = None, reject_label: Any = None
    ) -> np.ndarray:
        """What each column of the cost table stands for: the classes, then the other decisions."""
        classes = self._class_list()
        _, extra = task_cost(classes, cost, reject_cost, reject_label)
        return as_array(classes + extra) if extra else self.classes

    def for_pins(
        self, y: Any, lengths: ArrayLike | None = None, unit: str = "sequence"
    ) -> tuple[Codes, Tables]:
        """Codes and tables for labels that a prediction must respect. No channel applies."""
        book = self.for_pinning()
        return book.encode(y, lengths, unit), book.tables()

    def for_pinning(self) -> "Codebook":
        book = self.copy(codes=False)
        book.annotation, book._closed = None, True
        return book

    def for_scoring(
        self,
        y: Any,
        lengths: ArrayLike | None = None,
        unit: str = "sequence",
        task_cost: np.ndarray | None = None,
    ) -> tuple[Codes, Tables]:
        """Codes and tables for held-out labels, under the fitted channel.

        `task_cost` is a (K, T) matrix, by default the Hamming loss. A class that training never
        saw is wrong whatever the decision. Plain classes that the channel could not have
        produced are true labels.
        """
        layout = Layout(lengths, unit)
        if self.annotation is not None:
            return self._for_scoring(layout.flatten(y), layout, task_cost)
        split = _probabilities.split(y, layout, self._names, self.missing)
        codes, tables = self._for_scoring(split.labels, layout, task_cost)
        codes, probabilities = split.joined(codes)
        return probabilities.tables(codes, tables) if probabilities else (codes, tables)

    def _for_scoring(
        self, labels: Flat, layout: Layout, task_cost: np.ndarray | None
    ) -> tuple[Codes, Tables]:
        book = self.copy(codes=False)
        channel = book.annotation = self.fitted_annotation or self.annotation
        try:
            codes = book._grow(labels, layout.place, unseen=True)
        except ValueError as error:
            book.annotation = channel = None
            try:
                codes = book._grow(labels, layout.place, unseen=True)
            except ValueError:
                raise error from None
            if not book._all_plain() or not self._dtypes.keys() & {k[1] for k in book._keys}:
                raise
        if channel is not None and VOTES in channel.kinds and book._all_plain():
            channel = None
        return held_out_tables(book.unique_labels(), codes, layout, channel, task_cost)

    def _all_plain(self) -> bool:
        return all(kind == LABEL for kind, _ in self._keys[1:])

    def _state(self) -> dict[str, Any]:
        return {
            "missing": self._missing,
            "annotation": self.annotation,
            "fitted_annotation": self.fitted_annotation,
            "classes": dict(self._dtypes),
            "closed": self._closed,
            "columns": self.columns,
            "labels": [unparse(key) for key in self._keys[1:]],
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Codebook":
        book, fitted = cls(state["missing"], state["annotation"]), state["fitted_annotation"]
        book._dtypes = {plain(value): dtype for value, dtype in state["classes"].items()}
        types = book._dtypes.values()
        require(all(d == "" or np.dtype(d).kind in "biuf" for d in types), "a class's type")
        book.columns = [plain(value) for value in state.get("columns", ())]
        require(book._dtypes.keys() >= set(book.columns), "the declared classes")
        book._closed, book._declared = True, frozenset(book._dtypes)
        codes = book.encode(state["labels"])
        require(np.array_equal(codes, np.arange(1, len(codes) + 1)), "the labels")
        require(fitted is None or type(fitted) is type(book.annotation), "the fitted channel")
        book._places = [""] * book.n_codes
        book._closed, book.fitted_annotation = bool(state["closed"]), fitted
        book._class_list()
        return book


def _dtype_of(value: Any) -> str:
    if isinstance(value, np.bool_ | np.number):
        return value.dtype.name
    if isinstance(value, int) and not isinstance(value, bool):
        return "int64" if -(2**63) <= value < 2**63 else ""
    return "bool" if isinstance(value, bool) else "float64" if isinstance(value, float) else ""


def missing_values(missing_label: Any) -> frozenset[Any] | None:
    if missing_label is None:
        return None
    several = is_container(type(missing_label)) or isinstance(missing_label, Set)
    values: Iterable[Any] = missing_label if several else [missing_label]
    try:
        return frozenset(plain(value) for value in values if not is_blank(value))
    except LabelError:
        raise ValueError(
            f"missing_label must be a string, a number or a list of them: {show(missing_label)}."
        ) from None
