"""The rule that matches a regular expression."""

import re
from functools import cached_property
from typing import Any, Self
from unicodedata import normalize

from pslearn._storage import require
from pslearn._text import Span
from pslearn.annotation import show
from pslearn.rules._running import BuiltInRule, check_type, disjoint

_LEADING_FLAGS = re.compile(r"\A(?:\(\?[aimsux]+\))+")  # which may not stand inside a group
_SETS = re.compile(r"((?<!\\)\[\^?\]?(?:\\.|[^\]\\])*+\])")


class Pattern(BuiltInRule):
    r"""A rule that marks the matches of a regular expression. It is saved with the model.

    The expression sees the sentence's words joined by single spaces, so it may cover several. A
    match must start and end with a word. ``\S+`` is any one word, ``.`` also matches a space, and
    ``^`` and ``$`` are the ends of the sentence. An accent is one character with its letter,
    however it was typed.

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
            self.regex, self._flags = alone.pattern, alone.flags | re.IGNORECASE * bool(ignore_case)
            self._whole_words = self._between_words(alone.pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{show(regex)} is not a regular expression: {error}.") from None
        self.type, self.ignore_case = type, bool(ignore_case)
        self._normalizes = True

    def _between_words(self, regex: str) -> re.Pattern[str]:
        body = _LEADING_FLAGS.sub("", regex) + "\n" * bool(self._flags & re.VERBOSE)
        return re.compile(f"(?<![^ ])(?:{body})(?![^ ])", self._flags)

    @cached_property
    def _composed(self) -> re.Pattern[str]:
        """The expression with its accents composed, but not its sets and ranges of characters."""
        parts = _SETS.split(self.regex)
        parts[::2] = [normalize("NFC", part) for part in parts[::2]]
        return self._between_words("".join(parts))

    def _find(self, sentences: list[list[str]]) -> list[list[Span]]:
        expression = self._composed if self._normalizes else self._whole_words
        group = expression.groupindex.get("span", 0)
        found: list[list[Span]] = []
        for words in sentences:
            text = " ".join(words)
            if text.count(" ") >= len(words):  # a space inside a word is no border
                text = " ".join(word.replace(" ", "\xa0") for word in words)
            if self._normalizes and not text.isascii():
                text = normalize("NFC", text)
            spans: list[Span] = []
            at = word = 0
            for match in expression.finditer(text):
                start, end = match.span(group)
                if text[start:end].strip(" "):
                    # A group that takes in a space, or part of a word, marks the words it touches.
                    word += text.count(" ", at, start + 1) - text.count(" ", start + 1, at)
                    at = start + 1
                    spans.append(Span(word, word + text.count(" ", at, end - 1) + 1, self.type))
            found.append(disjoint(spans) if group else spans)
        return found

    def __repr__(self) -> str:
        case = ", ignore_case=True" if self.ignore_case else ""
        return f"Pattern({self.regex!r}, {self.type!r}{case})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and self._state() == other._state()

    def __hash__(self) -> int:
        return hash((self.regex, self.type))

    def _state(self) -> dict[str, Any]:
        flags = int(self._flags & ~re.DEBUG)
        state = {"regex": self.regex, "flags": flags, "type": self.type, "case": self.ignore_case}
        return state | {"normalizes": self._normalizes}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        require(isinstance(state["regex"], str) and 0 <= state["flags"] < 2 * re.ASCII, "a pattern")
        try:
            regex = re.compile(state["regex"], state["flags"] & ~re.DEBUG)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"a stored pattern is malformed: {error}") from None
        return cls(regex, "X", ignore_case=state["case"])._as_stored(state)
