"""Tables with one token a row, from a CSV file, a workbook or Parquet."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise
from typing import Any

from pslearn.io._diagnostics import show
from pslearn.io._record import ReadOptions, Record, is_tag
from pslearn.io._source import Source
from pslearn.io._table import columns as _columns
from pslearn.io._table import sentence_rows as _sentence_rows
from pslearn.io._table import vote_rows as _vote_rows
from pslearn.io._table.columns import (
    Columns,
    LabelLook,
    Row,
    Sentence,
    column_index,
    find,
    is_header,
)

MAX_TITLE_ROWS = 20
_SAMPLE_ROWS = 200
_MAX_REMEMBERED_IDS = 100_000
_LONG_SENTENCE = 1000
_TASK_NAMES = ("task", "taskid", "item", "itemid")  # What crowd platforms call a sentence.
_ID = re.compile(r"[^0-9]{0,20}[0-9]+")


def read_table(
    source: Source, options: ReadOptions, rows_of: Callable[[Source], Iterator[Row]]
) -> Iterator[Record]:
    """Read rows of tokens, of annotators' votes or of whole sentences, as the first rows show."""
    rows = rows_of(source)
    # The sample is already in memory, so looking this far ahead never waits on a pipe.
    ahead = list(islice(rows, min(_SAMPLE_ROWS, len(source.sample) or _SAMPLE_ROWS)))
    if plan := _sentence_rows.plan(source, ahead, options):
        yield from _sentence_rows.read(source, options, plan, chain(ahead, rows), rows_of)
        return
    names, ahead = _split_header(source, ahead, options)
    filled = [cells for _, cells in ahead if any(cells)]
    if not names and not filled:
        return
    width = max(map(_used, [names, *filled])) if not names else _used(names)
    if names and any(len(cells) == len(names) and any(cells[width:]) for cells in filled):
        width = len(names)
    titles = [*names, *[""] * width][:width]
    keys = _key_columns(source, options, titles, filled)
    votes = None if options.has_annotators else _vote_rows.columns_of(titles)
    if votes and keys in ([], [votes.annotator]):  # Workers' ids look like those of sentences.
        task = find(titles, _TASK_NAMES)
        keys = [] if task is None else [task]
    others = [*keys, *(place for place in votes or () if place is not None)]
    columns = Columns(source, options, width, names, word=int(0 in keys and width > 1), keys=others)
    words = [cells[columns.items[0]] for cells in filled if len(cells) > columns.items[0]]
    if 2 * sum(word.count(" ") > 2 for word in words) > len(words):
        raise source.error(
            ahead[0][0],
            f"the word column holds running text, such as {show(words[0])}, and no column has a "
            "label for each word. If other columns have them, set columns= and label_column=",
        )
    columns.note_doubts([cells for cells in filled if len(cells) >= width])
    sentences = _sentences(source, chain(ahead, rows), columns, width, keys, names, bool(votes))
    if votes:
        yield from _vote_rows.read(source, sentences, columns, votes)
    else:
        for key, cells, numbers in sentences:
            meta = {titles[k]: value for k, value in zip(keys, key, strict=True) if titles[k]}
            yield columns.record(cells, numbers)._replace(meta=meta)
    columns.labels.finish()


def as_text(value: Any) -> str:
    """A typed cell, as a spreadsheet shows it."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _sentences(
    source: Source,
    rows: Iterator[Row],
    columns: Columns,
    width: int,
    keys: list[int],
    names: list[str],
    in_any_order: bool,
) -> Iterator[Sentence]:
    sentence: list[list[str]] = []
    numbers: list[int] = []
    current: tuple[Any, ...] = (None,) * len(keys)
    seen: set[tuple[Any, ...]] = set()
    wanted = [*columns.items, *columns.annotators.values(), columns.label]
    for number, cells in rows:
        if cells == names and names:
            continue
        blank = not any(cell.strip() for cell in cells)
        if blank and keys:
            continue
        cells = cells if blank else _fit(source, number, cells, width, columns)
        if not blank and not any(cells[place] for place in wanted if place is not None):
            source.note(number, "a row with neither a word nor a label is skipped", cells)
            continue
        # An empty id continues the sentence above, as merged cells do.
        key = tuple(
            _id(cells[k]) if cells[k].strip() else old for k, old in zip(keys, current, strict=True)
        )
        is_mark = not blank and cells[columns.items[0]] == "-DOCSTART-"
        if blank or is_mark or key != current:
            if sentence:
                yield Sentence(current, sentence, numbers)
            if key != current and key in seen and not in_any_order:
                kind = "a sentence id comes back after others and starts a new sentence"
                source.note(number, kind, cells[keys[-1]])
            if len(seen) < _MAX_REMEMBERED_IDS:
                seen.add(key)
            sentence, numbers, current = [], [], key
        if not blank and not is_mark:
            sentence.append(cells)
            numbers.append(number)
            if len(sentence) == _LONG_SENTENCE and not keys:
                kind = f"a sentence has over {_LONG_SENTENCE:,} rows; is sentence_column= needed?"
                source.note(numbers[0], kind)
    if sentence:
        yield Sentence(current, sentence, numbers)


def _fit(source: Source, number: int, cells: list[str], width: int, columns: Columns) -> list[str]:
    if len(cells) >= width >= _used(cells):
        return cells
    only_label = len(cells) == width - 1 and columns.label in (width - 1, None)
    if only_label and width - 1 not in columns.items and not is_tag(cells[-1]):
        return [*cells, ""]
    raise source.error(
        number,
        f"{show(cells)} has {len(cells)} cells where the table has {width}. Put a token that "
        "holds the separator in double quotes, and keep empty cells",
    )


def _split_header(
    source: Source, rows: list[Row], options: ReadOptions
) -> tuple[list[str], list[Row]]:
    """Return the column names, if there are any, and the rows of data."""
    if options.header is False:
        return [], rows
    filled = [place for place, (_, cells) in enumerate(rows) if any(cells)]
    top = filled[:MAX_TITLE_ROWS]
    body = [rows[place][1] for place in filled[min(MAX_TITLE_ROWS, len(filled) // 2) :]]
    width = max(map(_used, body), default=0)
    look = LabelLook([cells[width - 1] for cells in body if len(cells) >= width], options)
    header = None
    for place in top:
        cells = rows[place][1]
        if is_header(cells, options):
            header = place
        if header is not None or (look.spans and any(len(c) > 2 and is_tag(c) for c in cells)):
            break
    start = 0 if header is None else header + 1
    if header is None and top:
        for place in top[: len(filled) // 2]:
            cells = rows[place][1]
            if len(cells) >= width and look.maybe(cells[width - 1]) and _used(cells) > 1:
                break
            if _used(cells) >= width or len(cells) < width - 1 or not any(rows[place + 1][1]):
                start = place + 1
        if options.header and not start:
            start = top[0] + 1
        last = max((place for place in top if place < start), default=None)
        if last is not None and _used(rows[last][1]) >= width:
            header = last
    for place, (number, cells) in enumerate(rows[:start]):
        if any(cells) and not (place == header and (options.header or is_header(cells, options))):
            kind = "a row above the data is skipped as a title; set header=False to keep it"
            source.note(number, kind, cells)
    return ([] if header is None else rows[header][1]), rows[start:]


def _key_columns(
    source: Source, options: ReadOptions, names: list[str], rows: list[list[str]]
) -> list[int]:
    """The columns whose change starts a sentence: the document's, if any, and the sentence's."""
    if options.sentence_column is not None:
        return [column_index(source, options.sentence_column, "sentence_column", names)]
    named = [find(names, _columns.DOCUMENT_NAMES), find(names, _columns.SENTENCE_NAMES)]
    keys = [place for place in named if place is not None]
    first_is_free = options.columns not in (0, names[0]) and find(names, _columns.WORD_NAMES) != 0
    return keys or ([0] if first_is_free and starts_with_ids(rows) else [])


def starts_with_ids(rows: list[list[str]]) -> bool:
    """Whether the first cells look like sentence ids: numbered, and in runs or left empty."""
    ids = [row[0] for row in rows if len(row) > 2 and any(row)][1:]
    numbered = [cell for cell in ids if _ID.fullmatch(_id(cell))]
    runs = sum(after in ("", before) for before, after in pairwise(ids))
    return bool(numbered) and len(numbered) + ids.count("") == len(ids) and 3 * runs >= len(ids)


def _id(cell: str) -> Any:
    """Spreadsheets respell 12 as 12.0 or 1.2E+01, but 1.1 and 1.10 may be two sentences."""
    cell = unicodedata.normalize("NFKC", cell)
    if re.fullmatch(r"[0-9]{1,15}(\.0+|(\.[0-9]+)?[eE][-+]?[0-9]{1,2})", cell):
        return f"{float(cell):.15g}"
    return cell


def _used(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count
