"""brat's standoff files: the spans in NAME.ann, and their text in NAME.txt."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from pslearn.io._diagnostics import show
from pslearn.io._record import Annotation, Evidence, ReadOptions, Record
from pslearn.io._source import MAX_LINE, Source
from pslearn.io._standoff import Region
from pslearn.io._tools.parser import AnnotatedText, RecordParser
from pslearn.io._tools.prescan import records_of

_RANGE = r"[0-9]{1,15} [0-9]{1,15}"
_SPAN = re.compile(rf"T\S*+\t(\S++) ({_RANGE}(?:;{_RANGE})*+)(?:\t(.*))?")
# Relations, events, attributes, normalisations, equivalences and notes.
_OTHER = re.compile(r"[REAMN*#]\S*+\t")


def evidence(source: Source, options: ReadOptions) -> Evidence:
    lines = [line for line in source.sample[:50] if line.strip()]
    has_spans = any(map(_SPAN.fullmatch, lines))
    if has_spans and 2 * sum(bool(_SPAN.fullmatch(x) or _OTHER.match(x)) for x in lines) > len(
        lines
    ):
        return Evidence.SIGNATURE
    if source.suffix == ".ann" and not lines:
        return Evidence.SIGNATURE
    is_text = source.suffix == ".txt" and options.labelled and source.beside(_named(source, ".ann"))
    # A file of columns may have been made from the pair, and lie beside it.
    return Evidence.SYNTAX if is_text and "\t" not in "".join(lines) else Evidence.NONE


def pair(source: Source) -> list[Any]:
    """The paths of the text and of the spans, with None for one that is not there."""
    return [
        source.path if s == source.suffix else source.beside(_named(source, s))
        for s in (".txt", ".ann")
    ]


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    paths = pair(source)
    if None in paths:
        raise source.error(
            None, "brat keeps a text in NAME.txt and its spans in NAME.ann; put both in one folder"
        )
    with Source(paths[0], source.encoding, keep_line_ends=True) as file:
        task = AnnotatedText(1, file.whole(MAX_LINE), meta={"id": PurePath(source.name).stem})
    if source.suffix == ".txt":
        with Source(paths[1], source.encoding) as spans:
            yield from _records(spans, options, task)
            source.adopt(spans)
    else:
        yield from _records(source, options, task)


def _records(source: Source, options: ReadOptions, task: AnnotatedText) -> Iterator[Record]:
    parser = RecordParser(source, options, ())
    annotation = Annotation[Region]()
    for parser.line, line in source.lines() if options.labelled else ():
        if found := _SPAN.fullmatch(line.strip()):
            ranges = [tuple(map(int, each.split())) for each in found[2].split(";")]
            if len(ranges) > 1:
                parser.note("each piece of a span with gaps is read as a span of its own", found[3])
            for start, end in ranges:
                quote = found[3] if len(ranges) == 1 else None
                annotation.spans += parser.span(start, end, found[1], quote, line)
        elif _OTHER.match(line):
            parser.note("relations, events, attributes and notes are not read", line)
        elif line.strip():
            raise parser.error(f"{show(line)} is no line of brat, such as 'T1<tab>PER 0 3<tab>Ada'")
    if options.labelled:
        task.annotations[None] = annotation
    yield from records_of(iter([task]), parser, lambda file: iter([task]))
    parser.labels.finish()


def _named(source: Source, suffix: str) -> str:
    return PurePath(source.name).stem + suffix
