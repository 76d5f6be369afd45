"""Two files with one sentence a line, of words and of tags, as the ATIS and SNIPS data have."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import PurePath
from typing import Any

from pslearn.io._labels import LabelParser
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table.cells import split_blanks

# What differs between the name of the words' file and that of the tags' file.
_NAMES = (
    ("seq.in", "seq.out"),
    ("words", "tags"),
    ("words", "labels"),
    ("sentences", "labels"),
    ("sentences", "tags"),
    ("text", "labels"),
)


def evidence(source: Source, options: ReadOptions) -> Evidence:
    paths = pair(source)
    if paths is None:
        return Evidence.NONE
    if "seq." in PurePath(source.name).name:
        return Evidence.SIGNATURE
    with Source(paths[0], source.encoding) as words, Source(paths[1], source.encoding) as tags:
        pairs = zip(words.sample[:50], tags.sample, strict=False)
        counts = [(len(split_blanks(a)), len(split_blanks(b))) for a, b in pairs if a.strip()]
    # Two files of columns have equal counts too, but the same on every line.
    matched = [a for a, b in counts if a == b]
    fits = len(matched) > 0.8 * len(counts) and len(set(matched)) > 1
    return Evidence.SYNTAX if fits else Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    paths = pair(source)
    if paths is None:
        raise source.error(None, "put the words in seq.in and their tags in seq.out, in one folder")
    labels = LabelParser(source, options)
    with Source(paths[0], source.encoding) as texts, Source(paths[1], source.encoding) as answers:
        for text, answer in zip_longest(texts.lines(), answers.lines(), fillvalue=(0, "")):
            number = text[0] or answer[0]
            words = split_blanks(text[1])
            tags = split_blanks(answer[1])
            if len(words) != len(tags):
                raise texts.error(
                    number, f"there are {len(words)} words, and {len(tags)} tags in {answers.name}"
                )
            if words:
                yield Record(
                    words, labels(tags, number) if options.labelled else [None] * len(words), number
                )
    labels.finish()


def is_tags(source: Source) -> bool:
    paths = pair(source)
    return paths is not None and paths[1].name == PurePath(source.name).name


def pair(source: Source) -> tuple[Any, Any] | None:
    """The two files, of which this is either."""
    name = PurePath(source.name).name
    for words, tags in _NAMES:
        if words in name and (other := source.beside(name.replace(words, tags))):
            return source.path, other
        if tags in name and (other := source.beside(name.replace(tags, words))):
            return other, source.path
    return None
