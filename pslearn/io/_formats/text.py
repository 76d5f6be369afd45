"""Plain text without labels, one sequence a line."""

from collections.abc import Iterator

from pslearn._core.standoff import words_at
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._text import offsets_of


def evidence(source: Source, options: ReadOptions) -> Evidence:
    """Nothing shows that a file is plain text, so it is only read when asked for."""
    return Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    for number, line in source.lines():
        offsets = offsets_of(line, options)
        if offsets:
            words = words_at(line, offsets)
            yield Record(words, [None] * len(words), number, line, offsets)
