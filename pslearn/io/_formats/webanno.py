"""WebAnno TSV 3, which WebAnno and INCEpTION export."""

import re
from collections.abc import Iterator
from typing import Any

from pslearn.io._diagnostics import show
from pslearn.io._record import Evidence, LabelParser, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._standoff import Annotation, Span, placed, to_tags
from pslearn.io._text import joined

_DECLARATION = "#FORMAT=WebAnno TSV 3"
_FIXED_COLUMNS = 3  # The token's id, its offsets and its text.
_ID = re.compile(r"[0-9]++-[0-9]++(\.[0-9]++)?")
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
    names = _features(source.sample)
    column = _column(source, options, names) if options.labelled and names else None
    name = "" if column is None else names[column - _FIXED_COLUMNS]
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
                words.append(_unescaped(cells[2]))
                lines.append(number)
                found.append(values)
            elif values and found:
                source.note(number, "a span cuts a token and is widened to cover it", cells[2])
                found[-1] += values
        tags: list[Any] = [None] * len(words)
        if name.partition("|")[0] in _TOKEN_LAYERS:
            tags = [values[0][0] if values else None for values in found]
        elif column is not None and words:
            tags = _span_tags(words, found, source, lines[0])
        yield Record(words, tags, rows[0][0], text, lines=lines)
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


def _features(sample: list[str]) -> list[str]:
    """``Layer|feature`` for each column of the span layers, which come first."""
    names = []
    for line in sample:
        if line.startswith("#T_SP="):
            layer, *features = line.strip().removeprefix("#T_SP=").split("|")
            names += [f"{layer.rpartition('.')[2]}|{feature}" for feature in features or [""]]
    return names


def _column(source: Source, options: ReadOptions, names: list[str]) -> int:
    asked = options.label_column
    if isinstance(asked, int) and 0 <= asked - _FIXED_COLUMNS < len(names):
        return asked
    fitting = [name for name in names if asked in (None, name, *name.split("|"))]
    if _ENTITIES in fitting:
        fitting = [_ENTITIES]
    elif len({name.partition("|")[0] for name in fitting}) == 1:
        main = [
            name for name in fitting if name.lower().endswith(("|value", "|label", "|posvalue"))
        ]
        fitting = main or fitting
    if len(fitting) != 1:
        raise source.error(None, f"set label_column= to the feature to read, one of {show(names)}")
    return _FIXED_COLUMNS + names.index(fitting[0])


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


def _span_tags(words: list[str], found: list[list[Any]], source: Source, line: int) -> list[Any]:
    text, offsets = joined(words)
    spans: dict[Any, Span] = {}
    for (start, end), values in zip(offsets, found, strict=True):
        for label, number in values:
            name = None if label is None else str(label)
            key = number or (start, name)
            spans[key] = spans.get(key, Span(start, end, name))._replace(end=end)
    annotation = Annotation(placed(list(spans.values()), text, source, line))
    return to_tags(annotation, text, offsets, source, line)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _ESCAPES.get(found[1], found[1]), text)
