"""Tables with one sentence a row: lists or spans in the cells, or spaces between words and tags."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pslearn.io import _literals
from pslearn.io._labels import is_tag
from pslearn.io._record import ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table import names as known
from pslearn.io._table.cells import Row, is_list, split_blanks, used
from pslearn.io._table.layout import TableLayout, misfit
from pslearn.io._table.names import column_index, find, names_labels
from pslearn.io._tools.schemas import read_objects

_SAMPLE = 50
_MAX_COLUMNS = 30  # That are tried in pairs as words and labels.
_SPANS = re.compile(r"""\s*+[\[(]\s*+[\[({]|.*entities['"]""", re.S)
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0)?")


class Plan(NamedTuple):
    """The columns that hold lists, and those of the words and the tags, if it is clear which."""

    lists: list[int]
    words: int | None = None
    tags: int | None = None


def has_sentences(rows: list[list[str]]) -> bool:
    """Whether each row has lists, or as many coded labels as words."""
    body = (rows[1:] or rows)[:_SAMPLE]
    every = range(max(map(len, body), default=0))
    if pair := _pair(body, every, every):
        return _are_coded([tag for row in body for tag in _pieces(row, pair[1], _tags)])
    return bool(_list_columns(body)) and find(rows[0], known.TEXT) is not None


def plan(source: Source, options: ReadOptions, layout: TableLayout) -> Plan | None:
    """The plan, if the table's rows hold a sentence each."""
    rows, names = [cells for _, cells in layout.rows[:_SAMPLE]], layout.names
    if not rows or options.has_annotators or isinstance(options.columns, list | tuple | slice):
        return None
    lists = _list_columns([cells for _, cells in layout.rows])
    if "annotation_id" in names:  # Label Studio's own keys say which column is which.
        return Plan(lists)
    every, text = list(range(layout.width)), find(names, known.TEXT)
    texts = sorted(every, key=lambda place: (place not in lists, place != text))
    labels = sorted(reversed(every), key=lambda place: not names_labels(names[place]))
    if options.columns is not None:
        texts = [text := column_index(source, options.columns, "columns", names)]
    if options.label_column is not None and options.labelled:
        labels = [column_index(source, options.label_column, "label_column", names)]
    if pair := _pair(rows, texts, labels):
        return Plan(lists, *pair)
    cells = () if text is None else layout.columns[text]
    is_prose = 2 * sum(" " in cell.strip() for cell in cells) > len(cells)
    if not lists:
        return Plan(lists, text) if is_prose and not options.labelled else None
    # A row of one token may have a list too, as of a box.
    values = [cell for place in lists for cell in layout.columns[place]]
    is_record = text is None and any(map(_has_words, values[:_SAMPLE]))
    is_record |= text in lists or is_prose or any(map(_SPANS.match, values))
    return Plan(lists) if is_record else None


def read(
    source: Source,
    options: ReadOptions,
    layout: TableLayout,
    plan: Plan,
    rows_of: Callable[[Source], Iterator[Row]],
) -> Iterator[Record]:
    names = [
        name if name and name not in layout.names[:i] else str(i)
        for i, name in enumerate(layout.names)
    ]

    def objects(file: Source) -> Iterator[tuple[int, object]]:
        for number, cells in rows_of(file):
            if used(cells) > len(names) and number > layout.top:
                raise misfit(file, number, cells, len(names))
            if number > layout.top and used(cells) and cells != layout.header:
                yield number, _record(file, number, cells, names, plan)

    def key(place: int | None, option: str) -> str | None:
        given = getattr(options, option)
        if place is None and given is not None:
            place = column_index(source, given, option, names)
        return None if place is None else names[place]

    label = key(plan.tags, "label_column") if options.labelled else None
    return read_objects(
        source, replace(options, columns=key(plan.words, "columns"), label_column=label), objects
    )


def _record(
    source: Source, number: int, cells: list[str], names: list[str], plan: Plan
) -> dict[str, object]:
    record: dict[str, object] = {}
    for place, (name, cell) in enumerate(zip(names, cells + [""] * len(names), strict=False)):
        if place in plan.lists:
            match _literals.cell(cell, source, number) if cell.strip() else None:
                case {"entities": spans} | [str(), {"entities": spans}] | spans:  # As spaCy's.
                    record[name] = spans
        elif place == plan.tags:
            record[name] = _tags(cell) or None
        elif place == plan.words and plan.tags is not None:
            record[name] = _words(cell)
        elif name in ("id", "annotator", "annotation_id") and _INTEGER.fullmatch(cell):
            record[name] = int(cell.removesuffix(".0"))
        elif cell or not name.isdigit():
            record[name] = cell
    return record


def _pair(
    rows: list[list[str]], texts: Sequence[int], labels: Sequence[int]
) -> tuple[int, int] | None:
    """Two columns whose cells have as many words as labels, and often more than one."""
    for label in labels[:_MAX_COLUMNS]:
        filled = [(row, tags) for row in rows if (tags := _pieces(row, label, _tags))]
        several = [(row, tags) for row, tags in filled if len(tags) > 1]
        tags = [tag for _, own in several for tag in own]
        # Short commands may be mostly single words, so several span tags in a cell count for more.
        if not several or (10 if all(map(is_tag, tags)) else 3) * len(several) < len(filled):
            continue
        for text in texts[:_MAX_COLUMNS]:
            cut = [_pieces(row, text, _words) for row, _ in several]
            same = sum(len(a) == len(b) for a, (_, b) in zip(cut, several, strict=True))
            words = [word for own in cut for word in own]
            are_words = 2 * sum(map(is_tag, words)) <= len(words) and any(
                map(str.isalpha, "".join(words))
            )
            are_labels = _are_coded(tags) or len(set(tags)) < len(set(words))
            if text != label and 2 * same > len(several) and are_words and are_labels:
                return text, label
    return None


def _are_coded(tags: list[str]) -> bool:
    return 2 * sum(is_tag(tag) or tag.isupper() or tag.isdigit() for tag in tags) > len(tags)


def _has_words(cell: str) -> bool:
    return any(isinstance(x, str) and not is_tag(x) for x in _literals.flat_list(cell))


def _list_columns(rows: list[list[str]]) -> list[int]:
    places = {
        i for row in rows for i, cell in enumerate(row) if cell[-1:] in "])} " and is_list(cell)
    }
    filled = {i: [row[i] for row in rows if row[i : i + 1] not in ([], [""])] for i in places}
    return [i for i in sorted(places) if 2 * sum(map(is_list, filled[i])) > len(filled[i])]


def _pieces(row: list[str], place: int, split: Callable[[str], list[str]]) -> list[str]:
    cell = "".join(row[place : place + 1])
    return list(map(str, _literals.flat_list(cell))) if is_list(cell) else split(cell)


def _words(cell: str) -> list[str]:
    return split_blanks(cell.replace("\n", " "))


def _tags(cell: str) -> list[str]:
    """Span tags may have commas between them, which in other labels may be labels themselves."""
    by_comma = [tag.strip() for tag in cell.split(",")]
    has_commas = len(by_comma) > 1 and all(" " not in tag and is_tag(tag) for tag in by_comma)
    return by_comma if has_commas else _words(cell)
