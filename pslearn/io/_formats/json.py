"""The records of a JSON file, one at a time, whether it is JSON Lines or one long list."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pslearn._core.delimited import unique_keys
from pslearn.io._diagnostics import show
from pslearn.io._record import Evidence, ReadOptions
from pslearn.io._source import MAX_LINE, Source

MAX_NESTING = 100

_BLANKS = re.compile(r"[ \t\n\ufeff]*+")
_STRINGS = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_ROUND = bytes.maketrans(b"[{]}", b"(())")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_OPENING = re.compile(
    r'\s*+(?:\{\s*+["}]|\[{9}|\[\s*+(?:\{\s*+["}]|\[\s*+"|"(?:[^"\\]|\\.)*+"\s*+,\s*+\{))'
)
_RECORD = re.compile(r'\[?\{"\w+": ?["\[{0-9].*\}[],]?$')
_decode = json.JSONDecoder(object_pairs_hook=unique_keys).raw_decode


def evidence(source: Source, options: ReadOptions) -> Evidence:
    text = "\n".join(source.sample[:10]).lstrip() or "".join(source.sample)
    if _OPENING.match(text):
        return Evidence.SIGNATURE
    # Records below a line that is no JSON get this format's error, and not another reading.
    has_records = any(map(_RECORD.match, source.sample[:10]))
    is_named = source.suffix in (".json", ".jsonl", ".ndjson") and text.lstrip()[:1] in "[{"
    return (
        Evidence.SYNTAX if has_records or (is_named and "\t" not in text[:100]) else Evidence.NONE
    )


def values(source: Source) -> Iterator[tuple[int, Any]]:
    """Yield the line and value of each record. A list of records at the top is unpacked."""
    text = _Window(source)
    while first := text.peek():
        if first != "[" or text.peek(1) not in ("{", "[", "]"):
            yield text.line, text.value()
            continue
        text.at += 1
        while (mark := text.peek()) != "]":
            if not mark:
                raise source.error(text.line, "the JSON list has no closing ]; export it again")
            yield text.line, text.value()
            if text.peek() == ",":
                text.at += 1
        text.at += 1


class _Window:
    """A part of the source's text, which grows until it holds one whole value."""

    def __init__(self, source: Source) -> None:
        self._source, self._chunks = source, source.chunks()
        self._text, self.at, self.line = "", 0, 1

    def peek(self, skip: int = 0) -> str:
        """The next character that is not blank, or "" at the end. Without `skip`, go there."""
        while True:
            at = _BLANKS.match(self._text, self.at + skip).end()  # type: ignore[union-attr]
            if not skip:
                self.line += self._text.count("\n", self.at, at)
                self.at = at
            if at < len(self._text) or not self._grow():
                return self._text[at : at + 1]

    def value(self) -> Any:
        while True:
            text, start = self._text, self.at
            try:
                value, end = _decode(text, start)
                break
            except json.JSONDecodeError as error:
                # A string cannot span lines, so an error with a line end after it is final.
                if text.find("\n", error.pos) < 0 and self._grow():
                    continue
                line = self.line + text.count("\n", start, error.pos)
                near = text[max(start, error.pos - 20) : error.pos + 20]
                begun = f" in the record from line {self.line}" * (line != self.line)
                raise self._source.error(
                    line, f"this is not valid JSON{begun} ({error.msg}) near {show(near)}"
                ) from None
            except RecursionError:
                raise self._too_deep() from None
            except ValueError as error:
                raise self._source.error(self.line, f"this is not valid JSON: {error}") from None
        if end - start > 2 * MAX_NESTING and _is_too_deep(text[start:end]):
            raise self._too_deep()
        self.line += text.count("\n", start, end)
        self.at = end
        return value

    def _too_deep(self) -> Exception:
        return self._source.error(
            self.line, f"the record is nested over the limit of {MAX_NESTING} levels"
        )

    def _grow(self) -> bool:
        """Double the window, so that a long value is parsed only a few times over."""
        pieces = [self._text[self.at :]]
        held, added = len(pieces[0]), 0
        if held > MAX_LINE:
            raise self._source.error(
                self.line,
                f"the record is over the limit of {MAX_LINE:,} characters; split its text",
            )
        for chunk in self._chunks:
            pieces.append(chunk)
            added += len(chunk)
            if added > min(held, MAX_LINE - held) * (held > 1 << 16):
                break
        if added:
            self._text, self.at = "".join(pieces), 0
        return added > 0


def _is_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") - text.count("}, {") - text.count("},{") <= MAX_NESTING:
        return False
    brackets = _STRINGS.sub("", text).encode().translate(_ROUND, _NOT_BRACKETS)
    for _ in range(MAX_NESTING):  # Each pass takes away the innermost level.
        brackets = brackets.replace(b"()", b"")
    return bool(brackets)
