"""The rule that looks names up in a list."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from pslearn._core.phrases import Matcher
from pslearn._legacy import names1
from pslearn._storage import require
from pslearn._text import Span, normalize, normalized_pieces, tokenize
from pslearn.annotation import show
from pslearn.rules._phrases import matcher_of
from pslearn.rules._running import BuiltInRule, check_type


class Names(BuiltInRule):
    """A rule that marks the names of a list. Where they overlap, the first and longest wins.

    A name matches whole words, in any script and however they were cut: at punctuation or not, or
    into characters. The forms of accents, quotes, dashes and wide letters do not matter. Its time
    is linear in the text. It is saved with the model.

    Parameters
    ----------
    names : iterable of str, or of lists of words; or a data frame of one column
        Blank names are skipped.
    type : str
        The type of the spans, such as ``"PER"``.
    ignore_case : bool, default False

    Examples
    --------
    >>> from pslearn.rules import Names
    >>> places = Names(["New York", "York"], "LOC")
    >>> places(["From", "York", "to", "New", "York"])
    [(1, 2, 'LOC'), (3, 5, 'LOC')]
    """

    def __init__(self, names: Iterable[Any], type: str, *, ignore_case: bool = False) -> None:
        check_type(type)
        self.names = _listed(names)
        self.type, self.ignore_case = type, bool(ignore_case)
        self._normalizes = True

    def _find(self, sentences: list[list[str]]) -> list[list[Span]]:
        found = self._by_pieces.find(sentences, self._pieces, Span, self.type)
        if spelled := [i for i, words in enumerate(sentences) if self._is_spelled_out(words)]:
            again = [sentences[i] for i in spelled]
            again_found = self._by_characters.find(again, self._characters, Span, self.type)
            for i, spans in zip(spelled, again_found, strict=True):
                found[i] = spans
        return found

    def _is_spelled_out(self, words: Sequence[str]) -> bool:
        """Whether a sentence was cut into characters, even inside runs of letters or digits."""
        if len(words) < 2 or len(words[0]) > 1 or len(words[1]) > 1 or max(map(len, words)) > 1:
            return False
        text = "".join(words)
        if text.isascii() and text == text.upper():  # initials, or the row of a table
            return False
        return self._normalizes and len(self._pieces(text)) < len(self._characters(text))

    def _pieces(self, text: str) -> list[str]:
        return (normalized_pieces if self._normalizes else names1.pieces)(text, self.ignore_case)

    def _characters(self, text: str) -> list[str]:
        return list("".join(normalize(text, self.ignore_case).split()))

    @cached_property
    def _by_pieces(self) -> Matcher:
        if not self._normalizes:
            return matcher_of(names1.phrases(self.names, self.ignore_case, tokenize))
        return matcher_of(map(self._pieces, map(_as_text, self.names)))

    @cached_property
    def _by_characters(self) -> Matcher:
        return matcher_of(map(self._characters, map(_as_text, self.names)))

    def __repr__(self) -> str:
        case = ", ignore_case=True" if self.ignore_case else ""
        return f"Names(<{len(self.names):,} names>, {self.type!r}{case})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Names) and self._state() == other._state()

    def __hash__(self) -> int:
        return hash((self.type, len(self.names)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it never changes, and every clone of a tagger would index it again

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, Matcher)}

    def _state(self) -> dict[str, Any]:
        state = {"names": list(self.names), "type": self.type, "ignore_case": self.ignore_case}
        return state | {"normalizes": self._normalizes}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        require(isinstance(state["names"], list), "a list of names")
        return cls(state["names"], "X", ignore_case=state["ignore_case"])._as_stored(state)


def _as_text(name: str | tuple[str, ...]) -> str:
    return name if isinstance(name, str) else " ".join(name)


def _listed(names: Any) -> tuple[str | tuple[str, ...], ...]:
    shape: tuple[int, ...] = getattr(names, "shape", ())
    if len(shape) == 2:  # iterating a frame gives its headings
        if shape[1] != 1:
            raise ValueError(
                f"names is a table of {shape[1]} columns. Give the column that holds the names."
            )
        names = np.asarray(names, object)[:, 0]
    if isinstance(names, str | bytes | os.PathLike) or not isinstance(names, Iterable):
        raise ValueError(
            f"names must be a list of names, not {show(names)}. For a file with a name on each "
            "line, pass Path(file).read_text('utf-8-sig').splitlines()."
        )
    if isinstance(names, Mapping) and any(map(_holds_names, names.values())):
        raise ValueError(
            f"names is a dict of columns, {show(list(names))}. Give the one that holds the names; "
            "or list(names), if its keys are the names."
        )
    return tuple(n if n.__class__ is str else _checked(n, i) for i, n in enumerate(names))


def _holds_names(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _checked(name: Any, index: int) -> str | tuple[str, ...]:
    if isinstance(name, str):
        return str(name)
    if isinstance(name, list | tuple) and all(isinstance(word, str) for word in name):
        return tuple(map(str, name))
    raise ValueError(f"names[{index}] is {show(name)}. A name is a string, or a list of words.")
