"""The rule that matches a regular expression."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Self

from pslearn._storage import require
from pslearn.annotation import Span, show
from pslearn.rules._running import check_type, check_words

_LEADING_FLAGS = re.compile(r"\A(?:\(\?[aimsux]+\))+")  # which may not stand inside a group


class Pattern:
    r"""A rule that marks the matches of a regular expression. It is saved with the model.

    The expression sees the sentence's words joined by single spaces, so it may cover several. A
    match must start and end with a word. ``\S+`` is any one word, ``.`` also matches a space, and
    ``^`` and ``$`` are the ends of the sentence.

    Parameters
    ----------
    regex : str or compiled expression
        If it has a group named ``span``, only that is marked, and the rest is its context.
    type : str
        The type of the spans, such as ``"PER"``.
    ignore_case : bool, default False

    Examples
    --------
    >>> from pslearn.rules import Pattern
    >>> doctors = Pattern(r"Dr\.? (?P<span>[A-Z]\w+)", "PER")
    >>> doctors(["Ask", "Dr.", "Okafor", "now"])
    [(2, 3, 'PER')]
    """

    def __init__(
        self, regex: str | re.Pattern[str], type: str, *, ignore_case: bool = False
    ) -> None:
        check_type(type)
        if not isinstance(getattr(regex, "pattern", regex), str):
            raise ValueError(f"regex must be a regular expression as text, not {show(regex)}.")
        try:
            alone = re.compile(regex)
            body = _LEADING_FLAGS.sub("", alone.pattern) + "\n" * bool(alone.flags & re.VERBOSE)
            self._flags = alone.flags | re.IGNORECASE * bool(ignore_case)
            self._whole_words = re.compile(f"(?<![^ ])(?:{body})(?![^ ])", self._flags)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{show(regex)} is not a regular expression: {error}.") from None
        self.regex, self.type, self.ignore_case = alone.pattern, type, bool(ignore_case)

    def __call__(self, words: Sequence[str]) -> list[Span]:
        check_words(words)
        text = " ".join(words)
        if text.count(" ") >= len(words):  # a space inside a word is no border
            text = " ".join(word.replace(" ", "\xa0") for word in words)
        group = self._whole_words.groupindex.get("span", 0)
        found = [match.span(group) for match in self._whole_words.finditer(text)]
        if not found:
            return []
        starts = {at: i for i, at in enumerate(accumulate((len(w) + 1 for w in words), initial=0))}
        # A group that takes in a space, or part of a word, marks the words that it touches.
        return [
            (starts[text.rfind(" ", 0, a + 1) + 1], starts[_end(text, b - 1) + 1], self.type)
            for a, b in found
            if text[a:b].strip(" ")
        ]

    def __repr__(self) -> str:
        case = ", ignore_case=True" if self.ignore_case else ""
        return f"Pattern({self.regex!r}, {self.type!r}{case})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and self._state() == other._state()

    def __hash__(self) -> int:
        return hash((self.regex, self.type))

    def _state(self) -> dict[str, Any]:
        flags = int(self._flags & ~re.DEBUG)
        return {"regex": self.regex, "flags": flags, "type": self.type, "case": self.ignore_case}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        require(isinstance(state["regex"], str) and 0 <= state["flags"] < 2 * re.ASCII, "a pattern")
        try:
            regex = re.compile(state["regex"], state["flags"] & ~re.DEBUG)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"a stored pattern is malformed: {error}") from None
        return cls(regex, state["type"], ignore_case=state["case"])


def _end(text: str, at: int) -> int:
    """Where the word that holds this character ends."""
    space = text.find(" ", at)
    return len(text) if space < 0 else space
