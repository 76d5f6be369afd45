"""The things that an annotator can say about one part, and their canonical form."""

import math
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np

from pslearn._common import param, wording

# A key is a hashable (kind, payload) pair. Two labels that mean the same have equal keys.
Key = tuple[str, Any]
NOTHING = "nothing"  # None
LABEL = "label"  # one value
SET = "set"  # a frozenset of values, of any size but one
NOT = "not"  # a frozenset of excluded values
SOFT = "soft"  # sorted (value, probability) pairs
VOTES = "votes"  # sorted (annotator or source, key) pairs
BLANK: Key = (NOTHING, None)
SILENCE: Key = (VOTES, ())  # every voter abstained, for a channel to which that says something

CROWD = param("annotation", "crowd", python="annotation=Crowd()")
SUM_TOLERANCE = 0.02  # lets probabilities that were rounded to two digits through


class LabelError(ValueError):
    """A label that cannot be used. The message continues a sentence about that label."""


class Not:
    """The label that says "any class but this one".

    Parameters
    ----------
    label : label or set of labels
        What the part is known not to be.

    Examples
    --------
    >>> Not("O")
    Not('O')
    >>> Not({"cat", "dog"}) == Not({"dog", "cat"})
    True
    """

    __slots__ = ("_excluded",)

    def __init__(self, label: Any) -> None:
        given = list(label) if isinstance(label, Set | list | tuple) else [label]
        if not given or any(is_blank(value) for value in given):
            raise ValueError(f"Not({show(label)}) rules nothing out. Write None for no label.")
        try:
            self._excluded = frozenset(plain(value) for value in given)
        except LabelError as error:
            raise ValueError(f"Not({show(label)}): the label {error}") from None

    @property
    def label(self) -> Any:
        """The excluded label, or a frozenset of them if there are several."""
        return next(iter(self._excluded)) if len(self._excluded) == 1 else self._excluded

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Not) and self._excluded == other._excluded

    def __hash__(self) -> int:
        return hash((NOT, self._excluded))

    def __repr__(self) -> str:
        names = ", ".join(map(repr, in_order(self._excluded)))
        return f"Not({names})" if len(self._excluded) == 1 else f"Not({{{names}}})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Not._from_state, (self._state(),)

    def _state(self) -> list[Any]:
        return in_order(self._excluded)

    @classmethod
    def _from_state(cls, state: Any) -> "Not":
        if state:
            return cls(state)
        label = cls.__new__(cls)
        label._excluded = frozenset()
        return label


# Of an item whose sequence is labelled as a whole. It is not missing, yet it rules nothing out.
ANY_CLASS = Not._from_state([])


def is_exact(label: Any) -> bool:
    """Whether a label that was read names one class."""
    return label is not None and not isinstance(label, Set | Mapping | Not)


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80
_SHORT.maxlist = _SHORT.maxset = _SHORT.maxfrozenset = _SHORT.maxdict = 12


def show(value: Any) -> str:
    """A short, escaped rendering of a user's value for a message."""
    return _SHORT.repr(value.item() if isinstance(value, np.generic) else value)


def rank(value: Any) -> tuple[int, Any]:
    """A sort key that also orders a mix of numbers and text."""
    return (1 if isinstance(value, str) else 2 if isinstance(value, bytes) else 0), value


def in_order(values: Iterable[Any]) -> list[Any]:
    return sorted(values, key=rank)


def is_blank(value: Any) -> bool:
    """Whether this is None, NaN, a masked entry or one of pandas' missing values."""
    if value is None:
        return True
    if isinstance(value, float | np.floating):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return True
    return value is np.ma.masked


def plain(value: Any) -> Any:
    """One class label as a built-in str, bytes, bool, int or float."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return bytes(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating):
        if not math.isfinite(value):
            raise LabelError("is not finite. Write None or NaN for no label.")
        return float(value)
    if isinstance(value, list | tuple | np.ndarray):
        raise LabelError(
            "is a sequence where one label should be. Write candidates as a set, such as "
            "{'a', 'b'}, and probabilities as a dict."
        )
    raise LabelError(f"has type {type(value).__name__}. Classes must be strings or numbers.")


def parse(label: Any, missing: Set[Any] = frozenset(), votes: bool = False) -> Key:
    """The key of a label. A dict holds one label per annotator if `votes`, else probabilities."""
    if type(label) is str or type(label) is int:
        return BLANK if label in missing else (LABEL, label)
    if is_blank(label):
        return BLANK
    if isinstance(label, Not):
        return NOT, _members(label._excluded, missing)
    if isinstance(label, Mapping):
        return _parse_votes(label, missing) if votes else _parse_soft(label, missing)
    if isinstance(label, Set):
        return set_key(_members(label, missing))
    value = plain(label)
    return BLANK if value in missing else (LABEL, value)


def set_key(members: Iterable[Any]) -> Key:
    values = frozenset(members)
    return (LABEL, next(iter(values))) if len(values) == 1 else (SET, values)


def _member(value: Any, missing: Set[Any]) -> Any:
    try:
        if not is_blank(value) and (member := plain(value)) not in missing:
            return member
    except LabelError as error:
        raise LabelError(f"holds {show(value)}, which {error}") from None
    raise LabelError(f"holds {show(value)}, which means no label. Give that alone, or drop it.")


def _members(values: Iterable[Any], missing: Set[Any]) -> frozenset[Any]:
    return frozenset([_member(value, missing) for value in values])


def _parse_soft(label: Mapping[Any, Any], missing: Set[Any]) -> Key:
    probabilities = list(label.values())
    advice = "If it holds one label per annotator or source, pass " + CROWD
    advice += wording(" or Sources()") + "."
    if not all(type(p) is float or isinstance(p, Real) for p in probabilities):
        raise LabelError("is a dict, but not of probabilities. " + advice)
    if not all(0 <= p <= 1 + SUM_TOLERANCE for p in probabilities):
        raise LabelError("has a probability that is not between 0 and 1. " + advice)
    total = math.fsum(probabilities)
    if abs(total - 1) > SUM_TOLERANCE:
        raise LabelError(f"has probabilities that sum to {total:.4g}, not 1. " + advice)
    scale = total if abs(total - 1) > 1e-12 else 1.0  # so that parsing twice changes nothing
    pairs = {_member(value, missing): float(p) / scale for value, p in label.items()}
    return SOFT, tuple((value, pairs[value]) for value in in_order(pairs))


def _parse_votes(label: Mapping[Any, Any], missing: Set[Any]) -> Key:
    votes = {}
    for name, said in label.items():
        try:
            key = parse(said, missing)
        except LabelError as error:
            raise LabelError(f"has {show(said)} from {show(name)}, which {error}") from None
        if key is not BLANK:
            votes[_member(name, frozenset())] = key
    return (VOTES, tuple((name, votes[name]) for name in in_order(votes))) if votes else BLANK


def unparse(key: Key) -> Any:
    """A label, as a user would write it, that has this key."""
    kind, payload = key
    if kind == NOT:
        return Not._from_state(payload)
    if kind == SET:
        return set(payload)
    if kind == SOFT:
        return dict(payload)
    if kind == VOTES:
        return {name: unparse(said) for name, said in payload}
    return payload


def respelled(key: Key, spell: Callable[[Any], Any]) -> Key:
    """The key with each label value that it mentions put through `spell`."""
    kind, payload = key
    if kind == VOTES:
        return kind, tuple((name, respelled(vote, spell)) for name, vote in payload)
    if kind == SOFT:
        merged: dict[Any, float] = {}
        for value, p in payload:
            merged[spell(value)] = merged.get(spell(value), 0) + p
        return parse(merged)
    if kind in (SET, NOT):
        return (
            set_key(map(spell, payload)) if kind == SET else (kind, frozenset(map(spell, payload)))
        )
    return kind, spell(payload)


def named(key: Key) -> Iterator[Any]:
    """Every label value that the key mentions."""
    kind, payload = key
    if kind == LABEL:
        yield payload
    elif kind in (SET, NOT):
        yield from payload
    elif kind == SOFT:
        yield from (value for value, _ in payload)
    elif kind == VOTES:
        for _, said in payload:
            yield from named(said)


def as_array(values: list[Any], dtype: Any = None) -> np.ndarray:
    """A 1-D array that gives these values back unchanged: of objects, if nothing narrower does."""
    kinds = set(map(type, values))
    if kinds in ({str}, {bytes}) or (kinds and kinds <= {bool, int, float}):
        array = np.array(values, dtype=dtype if kinds <= {bool, int, float} else None)
        if array.tolist() == values:
            return array
    return np.fromiter(values, dtype=object, count=len(values))
