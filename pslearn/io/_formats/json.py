"""The records of a JSON file, one at a time, whether it is JSON Lines or one long list."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pslearn.io._diagnostics import show
from pslearn.io._record import Evidence, ReadOptions
from pslearn.io._source import MAX_LINE, Source

MAX_NESTING = 100
_MANY_OBJECTS = 20

_BETWEEN = re.compile(r"(?:[ \t\n\ufeff]++|//[^\n]*+\n|```\w*+(?:\n|\Z))*+")
_ESCAPE = re.compile(r"\\.", re.S)
_ROUND = bytes.maketrans(b"[{]}", b"(())")
_NOT_BRACKETS = bytes(set(range(256)) - set(b'[{]}"'))
_NOT_COLONS = bytes(set(range(256)) - set(b':"'))
_OPENING = re.compile(
    r'\{\s*+["}]|\[{9}|\[\s*+(?:\{\s*+["}]|\[\s*+"|"(?:[^"\\]|\\.)*+"\s*+,\s*+\{)'
)


def evidence(source: Source, options: ReadOptions) -> Evidence:
    text = "\n".join(source.sample[:100])
    start = _BETWEEN.match(text).end()  # type: ignore[union-attr]
    if _OPENING.match(text, start):
        return Evidence.SIGNATURE
    named = source.suffix in (".json", ".jsonl", ".ndjson")
    return Evidence.SYNTAX if named and text[start : start + 1] in "[{" else Evidence.NONE


def values(source: Source) -> Iterator[tuple[int, Any]]:
    """Yield the line and value of each record. A list of records at the top is unpacked."""
    text = _Text(source)
    while first := text.peek():
        if first == "[" and text.peek_inside() in ("{", "[", "]"):
            text.step()
            while (mark := text.peek()) != "]":
                if not mark:
                    raise source.error(text.line, "the JSON list has no closing ]; export it again")
                yield text.line, text.value()
                if text.peek() == ",":
                    text.step()
            text.step()
        elif first == ",":
            text.step()
        else:
            yield text.line, text.value()


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        for key, value in pairs:
            if result[key] != value:
                raise ValueError(f"the key {show(key)} occurs twice in one object")
    return result


def _outside_strings(text: str, unwanted: bytes) -> bytes:
    """The marks of valid JSON that are in no string, with every bracket made round."""
    marks = _ESCAPE.sub("", text).encode(errors="ignore").translate(_ROUND, unwanted)
    return b"".join(marks.replace(b'""', b"").split(b'"')[::2])


def _is_plain(value: Any, text: str) -> bool:
    """Whether a record is shallow, and its text has no more keys than the value has kept."""
    if type(value) is not dict or text.count("[") > MAX_NESTING // 2:
        return False
    keys = len(value)
    for member in value.values():
        if type(member) is dict:
            keys += len(member)
        elif type(member) is list and set(map(type, member)) == {dict}:
            keys += sum(map(len, member))
    colons = text.count(":")
    if colons > keys:  # Some are inside strings, unless a key is lost or lies deeper.
        colons = len(_outside_strings(text, _NOT_COLONS))
    return colons == keys


class _Text:
    """A window on the source that grows until it holds one whole value."""

    def __init__(self, source: Source) -> None:
        self._source, self._chunks = source, source.chunks()
        self._decoder = json.JSONDecoder(object_pairs_hook=_unique)
        self._unchecked = json.JSONDecoder()
        self._is_flat = False  # Whether a record has had many objects, and all near its top.
        self._text, self._at = "", 0
        self.line = 1

    def peek(self) -> str:
        """Skip blanks and comments, and return the next character, or "" at the end."""
        while True:
            self._move(_BETWEEN.match(self._text, self._at).end())  # type: ignore[union-attr]
            mark = self._text[self._at : self._at + 1]
            unfinished = mark in ("/", "`") and self._text.find("\n", self._at) < 0
            if (mark and not unfinished) or not self._grow():
                return mark

    def peek_inside(self) -> str:
        """Return the first character inside the list that opens here."""
        while True:
            at = _BETWEEN.match(self._text, self._at + 1).end()  # type: ignore[union-attr]
            if at < len(self._text) or not self._grow():
                return self._text[at : at + 1]

    def step(self) -> None:
        self._at += 1

    def value(self) -> Any:
        value, end = (self._flat_value() if self._is_flat else None) or self._any_value()
        self._move(end)
        return value

    def _flat_value(self) -> tuple[Any, int] | None:
        """Parse without a call for each object, if counting shows that no key occurs twice."""
        try:
            value, end = self._unchecked.raw_decode(self._text, self._at)
        except (ValueError, RecursionError):
            return None
        return (value, end) if _is_plain(value, self._text[self._at : end]) else None

    def _any_value(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                # A string cannot span lines, so an error with a line end after it is final.
                if self._text.find("\n", error.pos) < 0 and self._grow():
                    continue
                line = self.line + self._text.count("\n", self._at, error.pos)
                near = self._text[max(self._at, error.pos - 20) : error.pos + 20]
                begun = f" in the record from line {self.line}" * (line != self.line)
                raise self._source.error(
                    line, f"this is not valid JSON{begun} ({error.msg}) near {show(near)}"
                ) from None
            except RecursionError:
                raise self._too_deep() from None
            except ValueError as error:
                raise self._source.error(self.line, f"this is not valid JSON: {error}") from None
        text = self._text[self._at : end]
        self._check_nesting(text)
        if not self._is_flat and text.count("{") > _MANY_OBJECTS:
            self._is_flat = _is_plain(value, text)
        return value, end

    def _check_nesting(self, text: str) -> None:
        if text.count("[") + text.count("{") <= MAX_NESTING:
            return
        brackets = _outside_strings(text, _NOT_BRACKETS)
        # Each pass takes away the innermost level.
        for _ in range(MAX_NESTING):
            brackets = brackets.replace(b"()", b"")
            if not brackets:
                return
        raise self._too_deep()

    def _too_deep(self) -> Exception:
        return self._source.error(
            self.line, f"the record is nested over the limit of {MAX_NESTING} levels"
        )

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _grow(self) -> bool:
        """Double the window, so that a long value is parsed only a few times over."""
        pieces = [self._text[self._at :]]
        held, added = len(pieces[0]), 0
        if held > MAX_LINE:
            raise self._source.error(
                self.line,
                f"the record is over the limit of {MAX_LINE:,} characters; split its text",
            )
        for chunk in self._chunks:
            pieces.append(chunk)
            added += len(chunk)
            if added > (min(held, MAX_LINE - held) if held > 1 << 16 else 0):
                break
        if added:
            self._text, self._at = "".join(pieces), 0
        return added > 0
