"""The table of formats, and the choice among them by the evidence that each finds in a file."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pslearn.io import _literals, _text
from pslearn.io._diagnostics import show
from pslearn.io._formats import arff as _arff
from pslearn.io._formats import brat as _brat
from pslearn.io._formats import conll as _conll
from pslearn.io._formats import conllu as _conllu
from pslearn.io._formats import crfsuite as _crfsuite_text
from pslearn.io._formats import csv as _csv
from pslearn.io._formats import docbin as _docbin
from pslearn.io._formats import excel as _excel
from pslearn.io._formats import json as _json
from pslearn.io._formats import line_pairs as _line_pairs
from pslearn.io._formats import parquet as _parquet
from pslearn.io._formats import webanno as _webanno
from pslearn.io._formats import word_tag as _word_tag
from pslearn.io._formats import zip as _zip
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._tools import doccano as _doccano
from pslearn.io._tools import generic as _plain_json
from pslearn.io._tools import label_studio as _label_studio
from pslearn.io._tools import prodigy as _prodigy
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
    "excel": Format(_excel.evidence, partial(_zip.read, read_any=read_records)),
    "zip": Format(_zip.evidence, partial(_zip.read, read_any=read_records)),
    "parquet": Format(_parquet.evidence, _parquet.read),
    "spacy": Format(_docbin.evidence, _docbin.read),
    "json": Format(_json.evidence, partial(read_objects, objects=_json.values)),
    "python": Format(_literals.evidence, partial(read_objects, objects=_literals.values)),
    "arff": Format(_arff.evidence, _arff.refuse),
    "webanno": Format(_webanno.evidence, _webanno.read),
    "conllu": Format(_conllu.evidence, _conllu.read),
    "brat": Format(_brat.evidence, _brat.read, pair=_brat.pair),
    "line-pairs": Format(_line_pairs.evidence, _line_pairs.read, pair=_line_pairs.pair),
    "word-tag": Format(_word_tag.evidence, _word_tag.read, Evidence.SYNTAX),
    "csv": Format(_csv.evidence, _csv.read, Evidence.LAYOUT),
    "crfsuite": Format(_crfsuite_text.evidence, _crfsuite_text.read, Evidence.LAYOUT),
    "conll": Format(_conll.evidence, _conll.read, Evidence.LABELS),
    "text": Format(_text.evidence, _text.read, Evidence.NONE),
}
WRITERS: dict[str, type[Writer]] = {
    "conll": _conll.ConllWriter,
    "doccano": _doccano.DoccanoWriter,
    "json": _plain_json.JsonWriter,
    "label-studio": _label_studio.LabelStudioWriter,
    "prodigy": _prodigy.ProdigyWriter,
    "spacy": _docbin.DocBinWriter,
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
            f"this looks like {' and like '.join(best)}, which read it differently; set format= "
            "to one of them",
        )
    return best[0]


def files_read(source: Source, format: str) -> list[Path]:
    """Every path that reading the source in this format opens, such as a pair's other file."""
    return [path for path in FORMATS[format].pair(source) or [source.path] if path is not None]


def _unclaimed(source: Source) -> Exception:
    number, line = next(((n, x) for n, x in enumerate(source.sample, 1) if x.strip()), (1, ""))
    if _MARKUP.match(line):
        look = "XML or HTML, which is not read"
    elif line.lstrip()[:1] in ("[", "{"):
        look = "JSON, but not like records (format=json)"
    elif any(mark in line for mark in ",;|\t") and line.count(" ") < 3:
        look = "a table, but no column has labels or a known name (format=csv)"
    else:
        look = (
            "plain text without labels (format=text), or columns of unusual labels (format=conll)"
        )
    return source.error(number, f"{show(line)} looks like {look}. Set format= to say what it is")
