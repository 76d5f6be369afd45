"""CSV and TSV with one token a row, as programs and spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Any

from pslearn.io import _columns
from pslearn.io._columns import Columns, LabelLook, column_index, find, is_header
from pslearn.io._conll import commonest
from pslearn.io._record import Options, Record, is_tag
from pslearn.io._source import Source, show

_DELIMITERS = "\t,;|"
_MAX_TITLE_ROWS = 20
_MAX_REMEMBERED_IDS = 100_000
_LONG_SENTENCE = 1000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_ID = re.compile(r"[^0-9]{0,20}[0-9]+")

Row = tuple[int, list[str]]


def matches(sample: list[str], options: Options, suffix: str) -> bool:
    lines = [line for line in sample[:200] if line.strip()]
    if options.sentence_column is not None or (lines and _EXCEL_HINT.fullmatch(lines[0])):
        return True
    if options.delimiter not in (None, " ", "\t"):
        return True
    delimiter = options.delimiter or _delimiter(lines)
    if delimiter in (None, " "):
        return False
    rows = [_loosely(line, delimiter) for line in lines]
    header = next((row for row in rows[:_MAX_TITLE_ROWS] if is_header(row, options)), None)
    if delimiter != "\t":
        tags = sum(is_tag(row[-1]) and len(row) > 1 for row in rows)
        # "; O" is a token and its label, unless all of many lines are like that.
        spaced = any(is_tag(line.split()[-1]) for line in lines)
        tagged = tags == len(rows) > 3 if spaced else 2 * tags > len(rows)
        return suffix == ".csv" or header is not None or tagged
    cells = [line.split("\t") for line in sample if '"' in line]
    if cells and not any('"' in row for row in cells):
        # A spreadsheet has doubled a quote token, or has quoted every cell.
        quoted = all(line.startswith('"') and '"\t"' in line for line in lines)
        if quoted or any('""""' in row for row in cells):
            return True
    if header is not None:
        keys = find(header, _columns.SENTENCE_NAMES + _columns.DOCUMENT_NAMES)
        return keys is not None or suffix == ".csv"
    return suffix == ".csv" or _starts_with_ids(rows)


def read(source: Source, options: Options) -> Iterator[Record]:
    hint = _EXCEL_HINT.fullmatch(source.sample[0])
    delimiter = options.delimiter or (hint[1] if hint else _delimiter(source.sample[:200])) or ","
    rows = _rows(source, delimiter, skip=bool(hint))
    # The sample is already in memory, so looking this far ahead never waits on a pipe.
    ahead = list(islice(rows, max(1, min(200, len(source.sample) - bool(hint)))))
    names, ahead = _split_header(source, ahead, options)
    filled = [cells for _, cells in ahead if any(cells)]
    if not names and not filled:
        return
    width = max(map(_used, [names, *filled])) if not names else _used(names)
    if names and any(len(cells) == len(names) and any(cells[width:]) for cells in filled):
        width = len(names)
    keys = _key_columns(source, options, [*names, *[""] * width][:width], filled)
    columns = Columns(source, options, width, names, word=int(0 in keys and width > 1), keys=keys)
    words = [cells[columns.items[0]] for cells in filled if len(cells) > columns.items[0]]
    if 2 * sum(word.count(" ") > 2 for word in words) > len(words):
        raise source.error(
            ahead[0][0],
            f"the word column holds running text, such as {show(words[0])}. Give one token a "
            "row, or export spans as JSON; if another column has the words, set columns=",
        )
    columns.note_doubts([cells for cells in filled if len(cells) >= width])
    yield from _sentences(source, chain(ahead, rows), columns, width, keys, names)
    columns.labels.finish()


def _sentences(
    source: Source,
    rows: Iterator[Row],
    columns: Columns,
    width: int,
    keys: list[int],
    names: list[str],
) -> Iterator[Record]:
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
            _id(cells[k]) if cells[k] else old for k, old in zip(keys, current, strict=True)
        )
        is_mark = not blank and cells[columns.items[0]] == "-DOCSTART-"
        if blank or is_mark or key != current:
            if sentence:
                yield columns.record(sentence, numbers)
            if key != current and key in seen:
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
        yield columns.record(sentence, numbers)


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


def _rows(source: Source, delimiter: str, skip: bool) -> Iterator[Row]:
    # Programs write tab-separated tokens without quoting, so there a lone " is a token.
    raw = delimiter == "\t" and any('"' in line.split("\t") for line in source.sample)
    lines = islice(source.lines(), int(skip), None)
    for number, line in lines:
        cells = line.split(delimiter)
        if '"' in line and not (delimiter == "\t" and (raw or '"' in cells)):
            following = chain([line + "\n"], (text + "\n" for _, text in lines))
            reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                parsed = next(reader)
            except csv.Error as error:
                # Cells such as ""word"" or "a" b are malformed, but have only one reading.
                if reader.line_num > 1 or delimiter != "\t":
                    raise _unbalanced(source, number, line, str(error)) from None
            else:
                if any("\n" in cell and delimiter in cell for cell in parsed):
                    raise _unbalanced(source, number, line, "it swallows the rows below")
                cells = parsed
        yield number, [cell.strip(" ") or cell[:1] * (delimiter == "\t") for cell in cells]


def _unbalanced(source: Source, number: int, line: str, cause: str) -> Exception:
    return source.error(
        number, f'a quote in {show(line)} does not pair up ({cause}). Write the token " as """"'
    )


def _split_header(source: Source, rows: list[Row], options: Options) -> tuple[list[str], list[Row]]:
    """Return the column names, if there are any, and the rows of data."""
    if options.header is False:
        return [], rows
    filled = [place for place, (_, cells) in enumerate(rows) if any(cells)]
    top = filled[:_MAX_TITLE_ROWS]
    body = [rows[place][1] for place in filled[min(_MAX_TITLE_ROWS, len(filled) // 2) :]]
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
    source: Source, options: Options, names: list[str], rows: list[list[str]]
) -> list[int]:
    """The columns whose change starts a sentence: the document's, if any, and the sentence's."""
    if options.sentence_column is not None:
        return [column_index(source, options.sentence_column, "sentence_column", names)]
    named = [find(names, _columns.DOCUMENT_NAMES), find(names, _columns.SENTENCE_NAMES)]
    keys = [place for place in named if place is not None]
    first_is_free = options.columns not in (0, names[0]) and find(names, _columns.WORD_NAMES) != 0
    return keys or ([0] if first_is_free and _starts_with_ids(rows) else [])


def _starts_with_ids(rows: list[list[str]]) -> bool:
    """Whether the first cells look like sentence ids: numbered, and in runs or left empty."""
    ids = [row[0] for row in rows if len(row) > 2 and any(row)][1:]
    numbered = [cell for cell in ids if _ID.fullmatch(cell)]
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


def _loosely(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [""])
    except csv.Error:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells] or [""]


def _delimiter(lines: list[str]) -> str | None:
    """The separator that cuts most lines into the same number of cells, if it cuts half."""
    lines = [line for line in lines if line.strip()]
    counts = {
        delimiter: commonest(
            width for line in lines if (width := len(_loosely(line, delimiter))) > 1
        )[1]
        for delimiter in _DELIMITERS
    }
    if 2 * sum("\t" in line.strip() for line in lines) > len(lines):
        return "\t"
    best = max(counts, key=counts.__getitem__)
    return best if 2 * counts[best] >= len(lines) > 0 else None
