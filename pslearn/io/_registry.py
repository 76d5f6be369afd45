"""The table of formats, and the choice among them by the evidence that each finds in a file."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from pslearn.io import _literals
from pslearn.io._diagnostics import show
from pslearn.io._formats import (
    archive,
    arff,
    brat,
    conll,
    conll_writer,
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
    read: Callable[[Source, ReadOptions], Iterator[Record]]
    # Without any, a file is only read so when asked for, or when its first bytes say so.
    evidence: Callable[[Source, ReadOptions], Evidence] = lambda source, options: Evidence.NONE
    at_most: Evidence = Evidence.SIGNATURE
    # Both files, of a format that has two.
    pair: Callable[[Source], Sequence[Any] | None] = lambda source: None


def read_records(source: Source, options: ReadOptions) -> Iterator[Record]:
    return FORMATS[choose_format(source, options)].read(source, options)


# In order of the most evidence that each can find, so that the surest are asked first.
FORMATS = {
    "excel": Format(partial(archive.read, read_any=read_records)),
    "zip": Format(partial(archive.read, read_any=read_records)),
    "parquet": Format(parquet.read),
    "spacy": Format(docbin.read),
    "json": Format(partial(read_objects, objects=json.values), json.evidence),
    "python": Format(partial(read_objects, objects=_literals.values), _literals.evidence),
    "arff": Format(arff.refuse, arff.evidence),
    "webanno": Format(webanno.read, webanno.evidence),
    "conllu": Format(conllu.read, conllu.evidence),
    "brat": Format(brat.read, brat.evidence, pair=brat.pair),
    "line-pairs": Format(line_pairs.read, line_pairs.evidence, pair=line_pairs.pair),
    "word-tag": Format(word_tag.read, word_tag.evidence, Evidence.SYNTAX),
    "csv": Format(csv.read, csv.evidence, Evidence.LAYOUT),
    "crfsuite": Format(crfsuite.read, crfsuite.evidence, Evidence.LAYOUT),
    "conll": Format(conll.read, conll.evidence),
    "text": Format(text.read),
}
WRITERS: dict[str, type[Writer]] = {
    "conll": conll_writer.ConllWriter,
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
        is_workbook = source.binary == "zip" and source.suffix in (".xlsx", ".xlsm")
        return "excel" if is_workbook else source.binary
    if named in ("excel", "zip", "parquet", "spacy"):
        hint = " (for spaCy's JSON, the format is spacy-json)" * (named == "spacy")
        raise source.error(None, f"this does not start like a file of {named}{hint}", "format")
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
        message = f"this looks like {' and like '.join(best)}, which read it differently"
        raise source.error(None, message, "format", best)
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
    look, formats = "plain text without labels, or columns of unusual labels", ["text", "conll"]
    if _MARKUP.match(line):
        look = "XML or HTML, which is not read"
    elif line.lstrip()[:1] in ("[", "{"):
        look, formats = "JSON, but not like records", ["json", "text"]
    elif any(mark in line for mark in ",;|\t") and line.count(" ") < 3:
        look, formats = "a table, but no column has labels or a known name", ["csv", "text"]
    return source.error(number, f"{show(line)} looks like {look}", "format", formats)
