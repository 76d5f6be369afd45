"""Sequences that come whole: a `Page`, a text, or a string of letters such as a protein.

The model reads each as a list of items, and a page in reading order.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._text import Offsets, cut_for_values
from pslearn.layout import Page

Cut = Callable[[str], Offsets]

# How a model cuts a string into items. Stored models name them.
CUTS: dict[str, Cut] = {
    "text": cut_for_values,
    "letters": lambda text: [(i, i + 1) for i in range(len(text))],
}
# A letter says little by itself, so it gets a much wider window than a word does.
LETTER_TEMPLATES = ("word[-32..32]",)
MOST_LETTERS = 32  # of an alphabet. Characters of a larger one are more like words.


def first_of(X: Any) -> Any:
    """The first sequence, if X is a plain collection of them."""
    is_listed = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    return next(iter(X), None) if is_listed else None


def are_letters(X: Any, y: Any) -> bool:
    """Whether these strings plainly have a label for each character."""
    if first_of(y) is None or len(X) != len(y):
        return False
    pairs = [(text, own) for text, own in zip(X, y, strict=True) if hasattr(own, "__len__")]
    if not all(isinstance(text, str) and len(text) == len(own) for text, own in pairs):
        return False
    # A sentence with its tags, "X=['Ada'], y=['PER']", can agree by chance.
    return sum(len(text) for text, _ in pairs) >= 20 and max(len(text) for text, _ in pairs) > 5


def as_items(X: Any, strings: str | None, with_layout: bool) -> list[Any]:
    def items(sequence: Any) -> Any:
        if isinstance(sequence, Page) and with_layout:
            return sequence._items
        if isinstance(sequence, str) and strings == "letters":
            return list(sequence)
        if isinstance(sequence, Page) or (isinstance(sequence, str) and strings):
            return Document.of(sequence, cut_for_values).words
        return sequence

    return [items(sequence) for sequence in X]


def reading_order(X: Any) -> NDArray[np.intp] | None:
    """For each item that the model reads, stacked, its place as given. None if they agree."""
    if not isinstance(first_of(X), Page):
        return None
    orders = [own.order if isinstance(own, Page) else np.arange(len(own)) for own in X]
    starts = np.cumsum([0, *map(len, orders)])
    return np.concatenate([order + start for order, start in zip(orders, starts, strict=False)])


class Document(NamedTuple):
    """One sequence's words as the model reads them, and the way back to what was given."""

    given: Any
    words: Sequence[str]
    offsets: Offsets | None = None  # of a text's words

    @classmethod
    def of(cls, sequence: Any, cut: Cut, column: int = 0) -> "Document":
        if isinstance(sequence, str):
            offsets = cut(sequence)
            return cls(sequence, [sequence[start:end] for start, end in offsets], offsets)
        if isinstance(sequence, Page):
            return cls(sequence, [sequence[i] for i in sequence.order.tolist()])
        items = np.asarray(sequence).tolist() if hasattr(sequence, "columns") else sequence
        return cls(sequence, [item if isinstance(item, str) else item[column] for item in items])

    def text(self, start: int, end: int) -> str:
        if self.offsets is not None:
            return str(self.given[slice(*self.places(start, end)[0])])
        if isinstance(self.given, Page):
            return self.given.text(self.given.order[start:end].tolist())
        return " ".join(self.words[start:end])

    def places(self, start: int, end: int) -> Offsets:
        """The ranges that these words have in what was given."""
        if self.offsets is not None:
            return [(self.offsets[start][0], self.offsets[end - 1][1])]
        if not isinstance(self.given, Page):
            return [(start, end)]
        indices = self.given.order[start:end]
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
        return [(int(run[0]), int(run[-1]) + 1) for run in runs]
