"""Tables with one sentence a row: lists or spans in the cells, or spaces between words and tags."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pslearn.io import _literals
from pslearn.io._diagnostics import show
from pslearn.io._record import ReadOptions, Record, is_tag
from pslearn.io._source import Source
from pslearn.io._table.columns import WORD_NAMES, Row, column_index, find, is_label_name, plain
from pslearn.io._table.lines import split_blanks
from pslearn.io._tools.schemas import read_objects

_MAX_TITLE_ROWS = 20
_MAX_COLUMNS = 30  # That are tried in pairs as words and labels.
_MAX_LIST_COLUMNS = 300
_LIST = re.compile(
    r"""\s*+(?:\[\s*+(?:[\[({'"\]]|-?[0-9]|None|null).*\]?|\{.*[:,].*\})\s*$""", re.S
)
_SPANS = re.compile(r"""\[\s*+[\[({]|\{.*entities""", re.S)
_TEXT_NAMES = (*WORD_NAMES, "sentence", "utterance", "content")
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0)?")


class Plan(NamedTuple):
    """How each row becomes a record. `words` and `tags` are the columns to cut at spaces."""

    top: int  # The line of the header, or of the last title.
    names: list[str]
    lists: list[int]
    words: int | None = None
    tags: int | None = None


def is_labelled(rows: list[list[str]]) -> bool:
    """Whether each row has lists, or as many span tags as words."""
    body = rows[1:] if len(rows) > 1 else rows
    pair = _pair(body, range(_width(body)), range(_width(body)))
    if pair is not None:
        return _are_tags([row[pair[1]] for row in body if len(row) > pair[1]])
    return bool(_list_columns(body)) and find(rows[0], _TEXT_NAMES) is not None


def plan(source: Source, sample: list[Row], options: ReadOptions) -> Plan | None:
    """The plan, if the first rows of a table hold a sentence each."""
    filled = [(number, cells) for number, cells in sample if any(map(str.strip, cells))]
    if not filled or options.has_annotators or isinstance(options.columns, list | tuple | slice):
        return None
    start = _first_data_row([cells for _, cells in filled], options)
    body = [cells for _, cells in filled[start:]]
    header = filled[start - 1][1] if start else []
    width = max(_width(body), len(header))
    names = [*header, *[""] * width][:width]
    lists = _list_columns(body)
    words, tags = _chosen(source, options, names, lists, body)
    if words is None and "annotation_id" not in names and not _has_records(names, lists, body):
        return None
    for number, cells in filled[: max(start - 1, 0)]:
        kind = "a row above the data is skipped as a title; set header=False to keep it"
        source.note(number, kind, cells)
    names = [name if name and name not in names[:i] else str(i) for i, name in enumerate(names)]
    return Plan(filled[start - 1][0] if start else 0, names, lists, words, tags)


def read(
    source: Source,
    options: ReadOptions,
    plan: Plan,
    rows: Iterator[Row],
    rows_of: Callable[[Source], Iterator[Row]],
) -> Iterator[Record]:
    def objects(file: Source) -> Iterator[tuple[int, Any]]:
        for number, cells in rows if file is source else rows_of(file):
            if number > plan.top and any(map(str.strip, cells)) and cells != plan.names:
                yield number, _record(file, number, cells, plan)

    def key(place: int | None, given: Any, option: str) -> str | None:
        if place is None and given is not None:
            place = column_index(source, given, option, plan.names)
        return None if place is None else plan.names[place]

    keys = (
        key(plan.words, options.columns, "columns"),
        key(plan.tags, options.label_column, "label_column"),
    )
    return read_objects(source, replace(options, columns=keys[0], label_column=keys[1]), objects)


def _record(source: Source, number: int, cells: list[str], plan: Plan) -> dict[str, Any]:
    if any(map(str.strip, cells[len(plan.names) :])):
        raise source.error(
            number,
            f"{show(cells)} has {len(cells)} cells where the table has {len(plan.names)}. Put a "
            "text that holds the separator in double quotes",
        )
    record: dict[str, Any] = {}
    for place, name in enumerate(plan.names):
        cell = cells[place] if place < len(cells) else ""
        if place in plan.lists:
            record[name] = _literals.cell(cell, source, number) if cell.strip() else None
        elif place == plan.tags:
            record[name] = _tags(cell) or None
        elif place == plan.words:
            record[name] = _words(cell) if plan.tags is not None else cell
        elif name in ("id", "annotator", "annotation_id") and _INTEGER.fullmatch(cell):
            record[name] = int(cell.removesuffix(".0"))
        elif cell or not name.isdigit():
            record[name] = cell
    return record


def _chosen(
    source: Source, options: ReadOptions, names: list[str], lists: list[int], body: list[list[str]]
) -> tuple[int | None, int | None]:
    """The columns of the words and of their tags, unless a tool's keys say which they are."""
    if not body or "annotation_id" in names:
        return None, None
    every = range(len(names))
    given = [
        None if column is None else [column_index(source, column, option, names)]
        for option, column in (("columns", options.columns), ("label_column", options.label_column))
        if column is None or _is_among(column, names)
    ]
    if len(given) < 2:
        return None, None
    named = find(names, _TEXT_NAMES)
    texts = given[0] or [*([] if named is None else [named]), *every]
    # Columns with a label's name come first, and of equals the last.
    labels = given[1] or sorted(reversed(every), key=lambda i: not is_label_name(plain(names[i])))
    if pair := _pair(body, [i for i in texts if i in lists] + list(texts), labels):
        return pair
    if not options.labelled and not lists and (given[0] or named is not None):
        cells = [row[texts[0]] for row in body if len(row) > texts[0]]
        if 2 * sum(" " in cell.strip() for cell in cells) > len(cells):
            return texts[0], None
    return None, None


def _has_records(names: list[str], lists: list[int], body: list[list[str]]) -> bool:
    """Whether the lists are words or spans. A row of one token may have a list too, as of a box."""
    text = find(names, _TEXT_NAMES)
    if text in lists:
        return True
    for place in lists:
        cells = [row[place].strip() for row in body if place < len(row)]
        first = next((cell for cell in cells if cell not in ("", "[]")), None)
        if first is None and text is not None:
            return any(" " in row[text].strip() for row in body if text < len(row))
        if first is not None and (_SPANS.match(first) or (text is None and _has_words(first))):
            return True
    return False


def _has_words(cell: str) -> bool:
    return any(isinstance(x, str) and not is_tag(x) for x in _literals.flat_list(cell) or ())


def _is_among(column: Any, names: list[str]) -> bool:
    if isinstance(column, str):
        return find(names, [plain(column) or column]) is not None
    return isinstance(column, int) and -len(names) <= column < len(names)


def _pair(
    rows: list[list[str]], texts: Sequence[int], labels: Sequence[int]
) -> tuple[int, int] | None:
    """Two columns whose cells have as many words as tags, and often more than one."""
    rows = rows[:50]
    for label in labels[:_MAX_COLUMNS]:
        counts = {i: _count(row[label], _tags) for i, row in enumerate(rows) if label < len(row)}
        several = [i for i, count in counts.items() if count > 1]
        # Short commands may be mostly single words, so several span tags in a cell count for more.
        weight = 10 if all(is_tag(tag) for i in several for tag in _tags(rows[i][label])) else 3
        if not several or weight * len(several) < sum(map(bool, counts.values())):
            continue
        for text in texts[:_MAX_COLUMNS]:
            cells = [(rows[i][text], rows[i][label]) for i in several if text < len(rows[i])]
            same = sum(_count(words, _words) == _count(tags, _tags) for words, tags in cells)
            if text != label and 2 * same > len(several) and _label_like(cells):
                return text, label
    return None


def _label_like(cells: list[tuple[str, str]]) -> bool:
    """Whether the second cells are labels of the first, and not the other way, or more text."""
    words = [word for cell, _ in cells for word in _pieces(cell, _words)]
    tags = [tag for _, cell in cells for tag in _pieces(cell, _tags)]
    if 2 * sum(map(is_tag, words)) > len(words) or not any(map(str.isalpha, "".join(words))):
        return False
    coded = 2 * sum(is_tag(tag) or tag == tag.upper() for tag in tags) > len(tags)
    return coded or len(set(tags)) < len(set(words))


def _are_tags(cells: list[str]) -> bool:
    tags = [tag for cell in cells for tag in _pieces(cell, _tags)]
    return 2 * sum(is_tag(tag) or tag.isupper() or tag.isdigit() for tag in tags) > len(tags)


def _first_data_row(rows: list[list[str]], options: ReadOptions) -> int:
    """The first row with several labels, or the one below the row that names the text."""
    if options.header is False:
        return 0
    for place, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if _list_columns([row]) or any(
            len(_tags(cell)) > 1 and _are_tags([cell])
            for cell in row
            if "-" in cell or cell[:2] == "O "
        ):
            return max(place, int(bool(options.header)))
        if sum(map(bool, row)) > 1 and (
            find(row, _TEXT_NAMES) is not None or "annotation_id" in row
        ):
            return place + 1
    return int(bool(options.header) or not any(" " in cell or cell.isdigit() for cell in rows[0]))


def _list_columns(rows: list[list[str]]) -> list[int]:
    found = []
    for place in range(min(_width(rows), _MAX_LIST_COLUMNS)):
        cells = [row[place] for row in rows if place < len(row) and row[place].strip()]
        if 2 * sum(map(_is_list, cells)) > len(cells):
            found.append(place)
    return found


def _is_list(cell: str) -> bool:
    return cell.rstrip()[-1:] in ("]", "}") and _LIST.match(cell) is not None


def _width(rows: list[list[str]]) -> int:
    return max(map(len, rows), default=0)


def _pieces(cell: str, split: Callable[[str], list[str]]) -> list[str]:
    return list(map(str, _literals.flat_list(cell) or ())) if _is_list(cell) else split(cell)


def _count(cell: str, split: Callable[[str], list[str]]) -> int:
    return len(_pieces(cell, split))


def _words(cell: str) -> list[str]:
    return split_blanks(cell.replace("\n", " "))


def _tags(cell: str) -> list[str]:
    """Span tags may have commas between them, which in other labels may be labels themselves."""
    by_comma = [tag.strip() for tag in cell.split(",")]
    return (
        by_comma
        if len(by_comma) > 1 and all(" " not in t and is_tag(t) for t in by_comma)
        else _words(cell)
    )
