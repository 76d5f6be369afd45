"""Labels that speak of a whole sequence, and give no positions."""

import re
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import product
from numbers import Integral, Real
from typing import Any

import numpy as np

from pslearn._common import is_a
from pslearn.annotation._labels import LabelError, in_order, is_blank, plain, show
from pslearn.annotation._layout import is_container

ISO_DATE = re.compile(r"([1-9]\d{3}-\d\d-\d\d)(?:[ T]00:00:00)?")  # as CSV and JSON hold one


class Constraint:
    """One sequence's y. ``&`` joins it with another, or with a list of labels."""

    __array_ufunc__ = None  # so that `array & constraint` comes here
    __pandas_priority__ = 5000

    def __and__(self, other: Any) -> "Joined":
        if not (isinstance(other, Constraint) or is_container(type(other))):
            return NotImplemented
        constraints, labels = self._parts()
        more, more_labels = other._parts() if isinstance(other, Constraint) else ((), other)
        if labels is not None and more_labels is not None:
            raise ValueError("A sequence has one list of labels, but & was given two.")
        labels = more_labels if labels is None else labels
        if labels is not None:
            labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)
        return Joined((*constraints, *more), labels)

    __rand__ = __and__

    def _parts(self) -> tuple[tuple["Constraint", ...], list[Any] | None]:
        return (self,), None


@dataclass(frozen=True, repr=False)
class Joined(Constraint):
    constraints: tuple[Constraint, ...]
    labels: list[Any] | None

    def _parts(self) -> tuple[tuple[Constraint, ...], list[Any] | None]:
        return self.constraints, self.labels

    def __repr__(self) -> str:
        labels = [] if self.labels is None else [show(self.labels)]
        return " & ".join([*map(repr, self.constraints), *labels])


@dataclass(init=False)
class Order(Constraint):
    """The labels of a sequence's segments in order, without their places.

    Parameters
    ----------
    labels : list of labels
        Equal neighbours are two segments with background between them, if there is a
        ``background``, and else one.
    background : label, optional
        It may come before, between and after the segments.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn import SequenceTagger
    >>> from pslearn.annotation import Order
    >>> low, high = [[0.0]] * 2, [[1.0]] * 3
    >>> X = [np.array(low + high), np.array(high + low + high)]
    >>> y = [Order(["sit", "run"]), Order(["run", "sit", "run"])]
    >>> SequenceTagger().fit(X * 5, y * 5).predict(X[:1])
    [['sit', 'sit', 'run', 'run', 'run']]
    """

    labels: tuple[Any, ...]
    background: Any

    def __init__(self, labels: Iterable[Any], background: Any = None) -> None:
        if not is_container(type(labels)):
            advice = " For a label from each character, write Order(list(text))."
            raise ValueError(
                f"Order takes a list of labels, got {show(labels)}."
                + advice * isinstance(labels, str)
            )
        listed = labels.tolist() if hasattr(labels, "tolist") else labels
        self.labels = tuple(_label(f"In Order, label {i}", x) for i, x in enumerate(listed))
        self.background = None if background is None else _label("background", background)
        if self.background in self.labels:
            raise ValueError(
                f"In Order, label {self.labels.index(self.background)} is the background, "
                f"{show(background)}, which may come anywhere. Leave it out of the list."
            )
        if not self.labels and background is None:
            raise ValueError("An Order needs a label or a background. Write None for no label.")

    def _n_segments(self) -> int:
        """At the most, with those of the background."""
        return len(self.labels) if self.background is None else 2 * len(self.labels) + 1


@dataclass(init=False)
class Contains(Constraint):
    """At least one item of a sequence, or of a stretch of it, has the label.

    The model learns from the contrast, so y also needs items that are known to lack the label:
    lists of ordinary labels, or of :class:`Not`.

    Parameters
    ----------
    label : label or set of labels
        Where the labels are span tags, it may be a type, such as ``"PER"``.
    start, end : int, optional
        The stretch, as in a slice.

    Examples
    --------
    >>> from pslearn import SequenceTagger
    >>> from pslearn.annotation import Contains
    >>> X = [["it", "is", "teh", "end"], ["it", "is", "the", "end"], ["teh", "end"], ["the", "end"]]
    >>> y = [Contains("typo"), ["ok"] * 4, Contains("typo"), ["ok"] * 2]
    >>> SequenceTagger().fit(X * 5, y * 5).predict([["is", "it", "teh", "end"]])
    [['ok', 'ok', 'typo', 'ok']]
    """

    label: Any
    start: int
    end: int | None

    def __init__(self, label: Any, start: int = 0, end: int | None = None) -> None:
        if isinstance(label, Set) and label:
            self.label = frozenset(_label("In Contains, a label", member) for member in label)
        else:
            self.label = _label("In Contains, the label", label)
        if not (is_a(Integral, start) and start >= 0) or not (
            end is None or (is_a(Integral, end) and end > start)
        ):
            raise ValueError(
                f"Contains needs whole numbers with 0 <= start < end, got {show(start)} and "
                f"{show(end)}."
            )
        self.start, self.end = int(start), None if end is None else int(end)

    def _labels(self) -> list[Any]:
        return in_order(self.label) if isinstance(self.label, frozenset) else [self.label]


@dataclass(init=False)
class Fields(Constraint):
    """A record: the values that a sequence of words holds, without their places.

    Each value is marked at one or more of its places, as ``B-field`` and ``I-field``. Other words
    are ``O``. Values are found despite spaces, case and small errors of OCR. One that is not found
    is counted in a warning, and its field stays allowed on every word.

    Parameters
    ----------
    values : dict
        From each field to its text, number or date, or to a list of them. A field that is left
        out, or is ``""`` or ``[]``, is not in the sequence. None or NaN says that it is not known.

    Examples
    --------
    >>> from pslearn import SequenceTagger
    >>> from pslearn.annotation import Fields
    >>> X = ["Total 9.00, paid 10.00", "Total 4.50, paid 4.50", "paid 5.00, total 3.20"]
    >>> y = [Fields({"total": total}) for total in ("9.00", "4.50", "3.20")]
    >>> SequenceTagger().fit(X, y).predict_fields(["Total 7.25, paid 8.00"])
    [{'total': '7.25'}]
    """

    values: dict[str, Any]

    def __init__(self, values: Mapping[str, Any]) -> None:
        if not hasattr(values, "items"):
            raise ValueError(f"Fields takes a dict from fields to values, got {show(values)}.")
        self.values = dict(values.items())
        for field in self.values:
            if not isinstance(field, str) or not field:
                raise ValueError(f"In Fields, a field is named {show(field)}. Give a string.")
            self._spellings(field)

    def _spellings(self, field: str) -> list[tuple[str, ...]]:
        """The ways to write each of a field's values; none for one that is not known."""
        given = self.values[field]
        if isinstance(given, Set):
            given = sorted(given, key=str)
        values = given if is_container(type(given)) else [given]
        return [
            _spelled(field, value)
            for value in values
            if not isinstance(value, str) or value.strip()
        ]


def _spelled(field: str, value: Any) -> tuple[str, ...]:
    if is_blank(value):
        return ()
    if isinstance(value, str):
        if day := ISO_DATE.fullmatch(value):
            with suppress(ValueError):
                return _spelled_date(date.fromisoformat(day[1]))
        return (value,)
    if isinstance(value, np.datetime64):
        return _spelled(field, value.astype("datetime64[D]").item())
    if isinstance(value, date):
        return _spelled_date(value)
    if not (is_a(Real, value) or isinstance(value, Decimal)):
        raise ValueError(
            f"In Fields, {show(field)} has the value {show(value)}. Give the text as it is "
            "written, a number, a date, or a list of them."
        )
    number = Decimal(str(value)).normalize()
    forms = [f"{number:f}", f"{number:,f}"]
    if number.is_finite() and int(number.as_tuple().exponent) >= -2:
        forms += [f"{number:.2f}", f"{number:,.2f}"]
    swapped = [form.translate(str.maketrans(".,", ",.")) for form in forms]
    return tuple(dict.fromkeys(forms + swapped))


def _spelled_date(value: date) -> tuple[str, ...]:
    """The ISO form, then others with the year, the day or the month first. No time of day."""
    days = f"{value.day:02}", f"{value.day}"
    numbers = list(zip(days, (f"{value.month:02}", f"{value.month}"), strict=True))
    named = list(product(days, (value.strftime("%b"), value.strftime("%B"))))
    forms = []
    for (day, month), year in product(numbers + named, (f"{value.year}", f"{value.year % 100:02}")):
        orders = [(day, month, year), (month, day, year)]
        orders = [(year, month, day), *orders] if len(year) > 2 else orders
        forms += [sign.join(order) for order, sign in product(orders, "-/.")]
        if month.isalpha():
            forms += [f"{day} {month} {year}", f"{month} {day} {year}", f"{month} {day}, {year}"]
    return tuple(dict.fromkeys(forms))


def _label(name: str, value: Any) -> Any:
    try:
        if is_blank(value):
            raise LabelError("names no class.")
        return plain(value)
    except LabelError as error:
        raise ValueError(f"{name} is {show(value)}, which {error}") from None
