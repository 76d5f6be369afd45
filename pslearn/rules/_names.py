"""The rule that looks names up in a list."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

from pslearn._storage import require
from pslearn._text import tokenize
from pslearn.annotation import Span, show
from pslearn.rules._automaton import Automaton
from pslearn.rules._running import check_type, check_words

_PIECES = re.compile(r"\w+|\S")  # the finest way in which a text may have been cut


class Names:
    """A rule that marks the names of a list. Where they overlap, the first and longest wins.

    Its time is linear in the text, whatever the list. It is saved with the model.

    Parameters
    ----------
    names : iterable of str, or of lists of words
        A string is split at white space. If it has punctuation, it also matches a text in which
        that is split off. A list of words matches just those words. Blank names are skipped.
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
        if isinstance(names, str | bytes | os.PathLike) or not isinstance(names, Iterable):
            raise ValueError(
                f"names must be a list of names, not {show(names)}. For a file with a name on each "
                "line, pass Path(file).read_text('utf-8-sig').splitlines()."
            )
        check_type(type)
        self.names = tuple(n if n.__class__ is str else _checked(n, i) for i, n in enumerate(names))
        self.type, self.ignore_case = type, bool(ignore_case)

    def __call__(self, words: Sequence[str]) -> list[Span]:
        check_words(words)
        keys = [self._key(word) for word in words]
        return [(start, end, self.type) for start, end in self._automaton.matches(keys)]

    def _key(self, text: str) -> str:
        if not text.isascii():  # an accent may be a character of its own
            text = unicodedata.normalize("NFC", text.lstrip("\ufeff"))
        return text.casefold() if self.ignore_case else text

    @cached_property
    def _automaton(self) -> Automaton:
        return Automaton(phrase for phrase in self._phrases() if phrase)

    def _phrases(self) -> Iterator[list[str]]:
        for name in self.names:
            if not isinstance(name, str):
                yield [self._key(word) for word in name]
                continue
            text = self._key(name)
            yield (words := text.split())
            if not "".join(words).isalnum():
                yield _PIECES.findall(text)
                yield [self._key(name[start:end]) for start, end in tokenize(name)]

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
        return {name: value for name, value in vars(self).items() if name != "_automaton"}

    def _state(self) -> dict[str, Any]:
        return {"names": list(self.names), "type": self.type, "ignore_case": self.ignore_case}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        require(isinstance(state["names"], list), "a list of names")
        return cls(state["names"], state["type"], ignore_case=state["ignore_case"])


def _checked(name: Any, index: int) -> str | tuple[str, ...]:
    if isinstance(name, str):
        return str(name)
    if isinstance(name, list | tuple) and all(isinstance(word, str) for word in name):
        return tuple(map(str, name))
    raise ValueError(f"names[{index}] is {show(name)}. A name is a string, or a list of words.")
