"""Plain text without labels, one sequence a line."""

from collections.abc import Iterator

from pslearn._core.standoff import words_at
from pslearn.io._record import ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._text import offsets_of


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    for number, line in source.lines():
        offsets = offsets_of(line, options)
        if offsets:
            words = words_at(line, offsets)
            yield Record(words, [None] * len(words), number, line, offsets)
