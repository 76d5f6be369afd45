"""The table of formats, and the choice among them by the evidence that each finds in a file."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from pslearn._common import param
from pslearn.io import _literals
from pslearn.io._diagnostics import show
from pslearn.io._formats import (
    archive,
    arff,
    brat,
    conll,
    conllu,
    crfsuite,
    csv,
    docbin,
    excel,
    json,
    line_pairs,
    parquet,
    text,
    webanno,
    word_tag,
)
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import File, Source
from pslearn.io._table.cells import Row
from pslearn.io._tools import doccano, generic, label_studio_writer, prodigy
from pslearn.io._tools.schemas import SCHEMAS, read_objects
from pslearn.io._writer import Writer


class Format(NamedTuple):
    evidence: Callable[[Source, ReadOptions], Evidence]
    read: Callable[[Source, ReadOptions], Iterator[Record]]
    at_most: Evidence = Evidence.SIGNATURE
    # Both files, of a format that has two.
    pair: Callable[[Source], Sequence[Any] | None] = lambda source: None


def read_records(source: Source, options: ReadOptions) -> Iterator[Record]:
    return FORMATS[choose_format(source, options)].read(source, options)


# In order of the most evidence that each can find, so that the surest are asked first.
FORMATS = {
    "excel": Format(excel.evidence, partial(archive.read, read_any=read_records)),
    "zip": Format(archive.evidence, partial(archive.read, read_any=read_records)),
    "parquet": Format(parquet.evidence, parquet.read),
    "spacy": Format(docbin.evidence, docbin.read),
    "json": Format(json.evidence, partial(read_objects, objects=json.values)),
    "python": Format(_literals.evidence, partial(read_objects, objects=_literals.values)),
    "arff": Format(arff.evidence, arff.refuse),
    "webanno": Format(webanno.evidence, webanno.read),
    "conllu": Format(conllu.evidence, conllu.read),
    "brat": Format(brat.evidence, brat.read, pair=brat.pair),
    "line-pairs": Format(line_pairs.evidence, line_pairs.read, pair=line_pairs.pair),
    "word-tag": Format(word_tag.evidence, word_tag.read, Evidence.SYNTAX),
    "csv": Format(csv.evidence, csv.read, Evidence.LAYOUT),
    "crfsuite": Format(crfsuite.evidence, crfsuite.read, Evidence.LAYOUT),
    "conll": Format(conll.evidence, conll.read, Evidence.LABELS),
    "text": Format(text.evidence, text.read, Evidence.NONE),
}
WRITERS: dict[str, type[Writer]] = {
    "conll": conll.ConllWriter,
    "doccano": doccano.DoccanoWriter,
    "json": generic.JsonWriter,
    "label-studio": label_studio_writer.LabelStudioWriter,
    "prodigy": prodigy.ProdigyWriter,
    "spacy": docbin.DocBinWriter,
}
ALIASES = {"tsv": "csv", "jsonl": "json"}
# The formats in which a tool's records may come.
_CONTAINERS = ("json", "python", "csv")
_MARKUP = re.compile(r"\s*<[A-Za-z?!]")


def choose_format(source: Source, options: ReadOptions) -> str:
    """The format that `options` names, or else the one with the most evidence."""
    named = ALIASES.get(options.format or "", options.format)
    if named is not None and named not in FORMATS and named not in SCHEMAS:
        raise ValueError(
            f"unknown format {named!r}; use one of {', '.join(sorted([*FORMATS, *SCHEMAS]))}"
        )
    if source.binary:
        return next(name for name, each in FORMATS.items() if each.evidence(source, options))
    if named in FORMATS:
        return named
    claims, most = {}, Evidence.NONE
    for name in _CONTAINERS if named else FORMATS:
        if FORMATS[name].at_most >= most:
            claims[name] = FORMATS[name].evidence(source, options)
            most = max(most, claims[name])
    if not most:
        default = "json" if named else options.default
        if default is None:
            raise _unclaimed(source)
        return default
    best = sorted(name for name, evidence in claims.items() if evidence == most)
    if len(best) > 1 and options.default in best:
        return str(options.default)
    if len(best) > 1:
        raise source.error(
            None,
            f"this looks like {' and like '.join(best)}, which read it differently; set "
            + param("format")
            + " to one of them",
        )
    return best[0]


def table_rows(
    path: File, *, encoding: str | None = None, delimiter: str | None = None
) -> Iterator[Row]:
    """Yield the line and the cells of each row of a CSV, TSV, Excel or Parquet file, as text."""
    options = ReadOptions(delimiter=delimiter)
    with Source(path, encoding) as source:
        if source.binary is None:
            yield from csv.CsvTable(source, options).rows(source)
        elif source.binary == "parquet":
            with source.seekable() as file:
                table = parquet.ParquetTable(source, options, file)
                yield from chain([(0, table.names)], table.rows(source))
        else:
            with source.seekable() as file:
                archive.opened_archive(source, file)
                sheet = excel.first_sheet(source, options, file)
                yield from () if sheet is None else sheet.rows(source)
        source.warn()


def files_read(source: Source, format: str) -> list[Path]:
    """Every path that reading the source in this format opens, such as a pair's other file."""
    return [path for path in FORMATS[format].pair(source) or [source.path] if path is not None]


def _unclaimed(source: Source) -> Exception:
    number, line = next(((n, x) for n, x in enumerate(source.sample, 1) if x.strip()), (1, ""))
    if _MARKUP.match(line):
        look = "XML or HTML, which is not read"
    elif line.lstrip()[:1] in ("[", "{"):
        look = "JSON, but not like records (" + param("format", "json") + ")"
    elif any(mark in line for mark in ",;|\t") and line.count(" ") < 3:
        look = "a table, but no column has labels or a known name (" + param("format", "csv") + ")"
    else:
        look = (
            "plain text without labels ("
            + param("format", "text")
            + "), or columns of unusual labels ("
            + param("format", "conll")
            + ")"
        )
    return source.error(
        number,
        f"{show(line)} looks like " + look + ". Set " + param("format") + " to say what it is",
    )
