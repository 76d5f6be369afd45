"""WebAnno TSV 3, which WebAnno and INCEpTION export."""

import re
from collections.abc import Iterator
from typing import Any

from pslearn.io._diagnostics import show
from pslearn.io._labels import LabelParser
from pslearn.io._record import Annotation, Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._standoff import Region, placed, to_tags
from pslearn.io._text import text_of

_DECLARATION = "#FORMAT=WebAnno TSV 3"
_FIXED_COLUMNS = 3  # The token's id, its offsets and its text.
_ID = re.compile(r"[0-9]++-[0-9]++(\.[0-9]++)?")
_OFFSETS = re.compile(r"([0-9]{1,15})-([0-9]{1,15})")
_ESCAPE = re.compile(r"\\(->|[\\\[\]|_;*tnr])")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}
# One annotation of a cell: its value, and the number that joins the tokens of one span.
_VALUE = re.compile(r"((?:[^\\|\[]|\\.)++)(?:\[([0-9]++)\])?")
_ENTITIES = "NamedEntity|value"
# Layers that label each token, and not spans.
_TOKEN_LAYERS = ("POS", "Lemma", "Stem", "MorphologicalFeatures")


def evidence(source: Source, options: ReadOptions) -> Evidence:
    declared = any(line.lstrip('"').startswith(_DECLARATION) for line in source.sample[:5])
    return Evidence.SIGNATURE if declared else Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    names = features(source)
    name = _feature(source, options, names) if options.labelled else ""
    # A document lists only the layers that it uses.
    column = _FIXED_COLUMNS + names.index(name) if name in names else None
    labels = LabelParser(source, options)
    for text, rows in _sentences(source):
        words: list[str] = []
        lines: list[int] = []
        found: list[list[tuple[Any, str | None]]] = []
        for number, cells in rows:
            if column is not None and len(cells) <= column:
                raise source.error(number, f"{show(cells)} lacks the column of {show(name)}")
            values = [] if column is None else _values(cells[column], name, labels, number)
            if "." not in cells[0]:
                words.append(_token(cells[1], cells[2]))
                lines.append(number)
                found.append(values)
            elif values and found:
                source.note(number, "a span cuts a token and is widened to cover it", cells[2])
                found[-1] += values
        tags = [values[0][0] if values else None for values in found]
        record = Record(words, tags, rows[0][0], text, lines=lines)
        is_span_layer = name and name.partition("|")[0] not in _TOKEN_LAYERS
        yield _with_spans(record, found, source) if is_span_layer else record
    labels.finish()


def _sentences(source: Source) -> Iterator[tuple[str | None, list[tuple[int, list[str]]]]]:
    texts: list[str] = []
    rows: list[tuple[int, list[str]]] = []
    for number, line in source.lines():
        cells = line.split("\t")
        sentence = line.partition("-")[0].strip()
        if rows and line.strip() and sentence != rows[0][1][0].partition("-")[0]:
            yield "\n".join(texts) or None, rows
            texts, rows = [], []
        if line.startswith("#Text="):
            texts.append(_unescaped(line.removeprefix("#Text=").rstrip("\t")))
        elif len(cells) >= _FIXED_COLUMNS and _ID.fullmatch(cells[0].strip()):
            rows.append((number, [cell.strip(" ") or cell for cell in cells]))
        elif line.strip() and line[0] != "#":
            raise source.error(
                number,
                f"{show(line)} is no WebAnno line, which has an id such as 1-2, offsets and a "
                "token, with tabs between them",
            )
    if rows:
        yield "\n".join(texts) or None, rows


def features(source: Source) -> list[str]:
    """``Layer|feature`` for each column of the span layers, which come first."""
    names = []
    for line in source.sample[:1000]:
        if line.startswith("#T_SP="):
            layer, *own = line.strip().removeprefix("#T_SP=").split("|")
            names += [f"{layer.rpartition('.')[2]}|{feature}" for feature in own or [""]]
    return names


def _feature(source: Source, options: ReadOptions, names: list[str]) -> str:
    """The feature to read, among those of this document and of the others in its archive."""
    asked = options.label_column
    if isinstance(asked, int) and 0 <= asked - _FIXED_COLUMNS < len(names):
        return names[asked - _FIXED_COLUMNS]
    known = list(options.layers or names)
    offered = known if asked is None else [*known, _ENTITIES]
    fitting = [name for name in offered if asked in (None, name, *name.split("|"))]
    if _ENTITIES in fitting or not offered:
        return _ENTITIES * bool(offered)
    layers = {name.partition("|")[0] for name in fitting}
    main = [name for name in fitting if name.lower().endswith(("|value", "|label", "|posvalue"))]
    # Parts of speech alone may well be a document without entities.
    is_sure = asked is not None or options.layers or layers.isdisjoint(_TOKEN_LAYERS)
    if len(layers) != 1 or len(main or fitting) != 1 or not is_sure:
        message = "which feature holds the labels is not clear; NamedEntity reads no entities as O"
        raise source.error(None, message, "label_column", known)
    return (main or fitting)[0]


def _token(offsets: str, cell: str) -> str:
    """Some versions escape the token and some do not. Its offsets count UTF-16 units."""
    ends = _OFFSETS.fullmatch(offsets) if "\\" in cell else None
    is_raw = ends and 2 * (int(ends[2]) - int(ends[1])) == len(cell.encode("utf-16-le", "replace"))
    return cell if is_raw else _unescaped(cell)


def _values(cell: str, name: str, labels: LabelParser, line: int) -> list[tuple[Any, str | None]]:
    """The label and span number of each annotation. _ is none, and * one without a value."""
    if cell in ("_", ""):
        return []
    layer, _, feature = name.partition("|")
    unset = None if feature else layer
    return [
        (unset if found[1] == "*" else labels([_unescaped(found[1])], line)[0], found[2])
        for found in _VALUE.finditer(cell)
    ]


def _with_spans(record: Record, found: list[list[Any]], source: Source) -> Record:
    text, offsets = text_of(record)
    regions: dict[object, Region] = {}
    for (start, end), values in zip(offsets, found, strict=True):
        for label, number in values:
            name = None if label is None else str(label)
            key = number or (start, name)
            regions[key] = Region(regions[key].start if key in regions else start, end, name)
    annotation = Annotation(placed(list(regions.values()), text, source, record.line))
    tags = to_tags(annotation, text, offsets, source, record.line)
    return record._replace(labels=tags, marked={None: annotation})


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text
    return _ESCAPE.sub(lambda found: _ESCAPES.get(found[1], found[1]), text)
