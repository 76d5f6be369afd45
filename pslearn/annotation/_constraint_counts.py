"""What the labels about whole sequences add up to."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._common import warn
from pslearn._storage import require
from pslearn._text import continues, look_like_tags, split_tag
from pslearn.annotation._labels import show
from pslearn.annotation._records import MAX_OPEN, LocatedFields

_ALWAYS = 0.9  # a field that this share of the sequences had gets its best span, however unlikely
_SCATTERED = 0.1  # if this share of a field's values lay in pieces, its spans are joined


def fields_of(classes: Sequence[Any]) -> list[Any]:
    """The field that each class belongs to, or None."""
    if look_like_tags(classes):
        return [None if role == "O" else kind for role, kind in map(split_tag, classes)]
    return [None if label == "O" else label for label in classes]


@dataclass(frozen=True)
class FieldCounts:
    """Of the training sequences: all, and for each field those that had it in these ways."""

    n_sequences: int = 0
    present: dict[Any, int] = field(default_factory=dict)
    several: dict[Any, int] = field(default_factory=dict)
    scattered: dict[Any, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        counts = [*self.present.values(), *self.several.values(), *self.scattered.values()]
        require(all(type(n) is int for n in counts), "the counts of the fields")

    @classmethod
    def of_labels(cls, labels: NDArray, offsets: NDArray[np.int64], classes: list[Any]) -> Self:
        """``labels`` has stacked class indices, and -1 where one is not known exactly."""
        names, lengths = fields_of(classes), np.diff(offsets)
        distinct = [name for name in dict.fromkeys(names) if name is not None]
        number = {name: k for k, name in enumerate(distinct)}
        kinds = np.array([*(number.get(name, -1) for name in names), -1])
        at = np.flatnonzero(kinds[labels] >= 0)
        goes_on = labels[at] == labels[at - 1]
        if look_like_tags(classes):
            roles = [split_tag(label) for label in classes]
            pairs, index = np.unique(
                labels[at - 1] * len(classes) + labels[at], return_inverse=True
            )
            steps = (divmod(pair, len(classes)) for pair in pairs.tolist())
            goes_on = np.array([a >= 0 and continues(roles[a], roles[b]) for a, b in steps])[index]
        owners = np.repeat(np.arange(len(lengths)), lengths)
        at = at[(goes_on == 0) | (at == offsets[owners[at]])]
        keys, n_spans = np.unique(
            owners[at] * len(distinct) + kinds[labels[at]], return_counts=True
        )

        def counted(keys: NDArray) -> dict[Any, int]:
            counts = np.bincount(keys % max(len(distinct), 1)).tolist()
            return {name: n for name, n in zip(distinct, counts, strict=False) if n}

        n_sequences = int(np.count_nonzero(np.bincount(owners[labels >= 0])))
        return cls(n_sequences, counted(keys), counted(keys[n_spans > 1]))

    @classmethod
    def of_records(cls, records: Sequence[LocatedFields]) -> Self:
        given = [Counter(record.given) for record in records]
        return cls(
            len(records),
            dict(Counter(name for own in given for name in own)),
            dict(Counter(name for own in given for name, n in own.items() if n > 1)),
            dict(Counter(name for own in records for name in dict.fromkeys(own.scattered))),
        )

    def __add__(self, other: Self) -> Self:
        return _added(self, other)

    def is_single(self, name: Any) -> bool:
        return name in self.present and name not in self.several

    def is_scattered(self, name: Any) -> bool:
        return self.scattered.get(name, 0) > _SCATTERED * self.present.get(name, 0)

    def always(self) -> list[Any]:
        return [name for name, n in self.present.items() if n >= _ALWAYS * self.n_sequences]


@dataclass(frozen=True)
class ConstraintCounts:
    """The counts of a y, or of the batches of a stream, that holds constraints."""

    fields: FieldCounts = FieldCounts()
    n_ordered: int = 0  # items, in the sequences that have an order
    n_segments: int = 0
    n_stretches: int = 0  # sequences that have one
    n_located: int = 0  # those whose own labels show what the stretches only contain
    n_values: int = 0
    missed: dict[str, int] = field(default_factory=dict)  # the values not found, by field
    first_missed: str = ""
    n_crowded: int = 0

    def __add__(self, other: Self) -> Self:
        return _added(self, other)

    def report(self, consequence: str = "Their fields stay allowed on every word there") -> None:
        """Say which values could not be used as they were meant."""
        if n_missed := sum(self.missed.values()):
            by_field = ", ".join(f"{show(name)}: {n:,}" for name, n in _most(self.missed))
            found = (
                f"{n_missed:,} of {self.n_values:,} values were not found in their sequences "
                f"({by_field}), such as {self.first_missed}."
            )
            if n_missed == self.n_values:
                raise ValueError(f"{found} Check that X and y are in the same order.")
            warn(f"{found} {consequence}.")
        if self.n_crowded:
            warn(
                f"In {self.n_crowded:,} sequences, over {MAX_OPEN} values have places that "
                "interleave. Those beyond that number are marked at all their places."
            )


def _most(counts: Mapping[str, int]) -> Iterable[tuple[str, int]]:
    return Counter(counts).most_common(10)


def _added(first: Any, second: Any) -> Any:
    def added(a: Any, b: Any) -> Any:
        if isinstance(a, dict):
            return dict(Counter(a) + Counter(b))
        return a or b if isinstance(a, str) else a + b

    pairs = ((getattr(first, own.name), getattr(second, own.name)) for own in fields(first))
    return type(first)(*(added(a, b) for a, b in pairs))
