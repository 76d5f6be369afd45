"""Running text: where a record's tokens lie in it."""

from typing import Any

from pslearn._core.standoff import are_strings, joined
from pslearn._text import Offsets, are_offsets, locate, tokenize
from pslearn.io._diagnostics import show
from pslearn.io._record import ReadOptions, Record


def offsets_of(text: str, options: ReadOptions) -> Offsets:
    """Tokenize with the user's tokenizer, if there is one."""
    if options.tokenizer is None:
        return tokenize(text)
    offsets = list(options.tokenizer(text))
    if not are_offsets(offsets, len(text)):
        raise ValueError(
            f"tokenizer must return (start, end) pairs in order, but for {show(text)} it returned "
            f"{show(offsets)}"
        )
    return [(int(start), int(end)) for start, end in offsets]


def word_of(item: Any) -> str:
    """The word of an item. One that is made of columns or features goes by its first."""
    return item if isinstance(item, str) else str(next(iter(item), ""))


def text_of(record: Record) -> tuple[str, Offsets]:
    """The record's own text and where its words lie in it, or else the words joined."""
    if record.text is not None and record.offsets is not None:
        return record.text, record.offsets
    are_words = are_strings(record.items)
    words = record.items if are_words else list(map(word_of, record.items))
    if record.text is not None and (offsets := locate(words, record.text)) is not None:
        return record.text, offsets
    return joined(words)
