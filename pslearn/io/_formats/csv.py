"""CSV and TSV, as programs and spreadsheets save them."""

import contextlib
import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

from pslearn.io._diagnostics import show
from pslearn.io._record import Evidence, ReadOptions, Record, is_tag
from pslearn.io._source import Source
from pslearn.io._table import sentence_rows as _sentence_rows
from pslearn.io._table.columns import DOCUMENT_NAMES, SENTENCE_NAMES, Row, find, is_header
from pslearn.io._table.lines import commonest
from pslearn.io._table.reader import MAX_TITLE_ROWS, read_table, starts_with_ids

_DELIMITERS = "\t,;|"
_LIST = re.compile(r"""\0\[[{\[('"]""")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


def evidence(source: Source, options: ReadOptions) -> Evidence:
    return Evidence.LAYOUT if _is_table(source, options) else Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    return read_table(source, options, partial(_rows, options=options))


def _is_table(source: Source, options: ReadOptions) -> bool:
    lines = [line for line in source.sample[:200] if line.strip()]
    if options.sentence_column is not None or (lines and _EXCEL_HINT.fullmatch(lines[0])):
        return True
    if options.delimiter not in (None, " ", "\t"):
        return True
    if _delimiter_of_lists(lines):
        return True
    delimiter = options.delimiter or _delimiter(lines)
    if delimiter in (None, " "):
        return False
    rows = [_loosely(line, delimiter) for line in lines]
    if _sentence_rows.is_labelled(rows):
        return True
    header = next((row for row in rows[:MAX_TITLE_ROWS] if is_header(row, options)), None)
    if delimiter != "\t":
        tags = sum(is_tag(row[-1]) and len(row) > 1 for row in rows)
        # "; O" is a token and its label, unless all of many lines are like that.
        spaced = any(is_tag(line.split()[-1]) for line in lines)
        tagged = tags == len(rows) > 3 if spaced else 2 * tags > len(rows)
        return source.suffix == ".csv" or header is not None or tagged
    cells = [line.split("\t") for line in source.sample if '"' in line]
    if cells and not any('"' in row for row in cells):
        # A spreadsheet has doubled a quote token, or has quoted every cell.
        quoted = all(line.startswith('"') and '"\t"' in line for line in lines)
        if quoted or any('""""' in row for row in cells):
            return True
    if header is not None:
        return find(header, SENTENCE_NAMES + DOCUMENT_NAMES) is not None or source.suffix == ".csv"
    # Cells such as "w=a" or "x:0.5" are CRFsuite's attributes, even after labels like ids.
    are_attributes = all(":" in cell or "=" in cell for row in rows for cell in row[1:])
    return source.suffix == ".csv" or (starts_with_ids(rows) and not are_attributes)


def _rows(source: Source, options: ReadOptions) -> Iterator[Row]:
    hint = _EXCEL_HINT.fullmatch(source.sample[0])
    delimiter = options.delimiter or (hint[1] if hint else _delimiter(source.sample[:200])) or ","
    # Programs write tab-separated tokens without quoting, so there a lone " is a token.
    raw = delimiter == "\t" and any('"' in line.split("\t") for line in source.sample)
    lines = islice(source.lines(), int(bool(hint)), None)
    for number, line in lines:
        cells = line.split(delimiter)
        if '"' in line and not (delimiter == "\t" and (raw or '"' in cells)):
            following = chain([line + "\n"], (text + "\n" for _, text in lines))
            reader = csv.reader(
                following,
                delimiter=delimiter,
                skipinitialspace=f'{delimiter} "' in f"{delimiter}{line}",
                strict=True,
            )
            try:
                parsed = next(reader)
            except csv.Error as error:
                # Cells such as ""word"" or "a" b are malformed, but have only one reading.
                if reader.line_num > 1 or delimiter != "\t":
                    raise _unbalanced(source, number, line, str(error)) from None
            else:
                if any(_has_rows(cell, delimiter) for cell in parsed) and not _has_list(parsed):
                    raise _unbalanced(source, number, line, "it swallows the rows below")
                cells = parsed
        if " " in line:
            # A space alone is a token, unless spaces pad the other cells too.
            padded = delimiter != "\t" and any(cell[:1] == " " and cell.strip() for cell in cells)
            if not _has_list(cells):  # Offsets count every space.
                cells = [cell.strip(" ") or cell[:1] * (not padded) for cell in cells]
        yield number, cells


def _has_rows(cell: str, delimiter: str) -> bool:
    """Whether a quoted cell looks like rows, caught between two stray quotes, and not like text."""
    first, *rest = cell.split("\n")
    return bool(rest) and delimiter in cell and (first[:1] == delimiter or " " not in cell)


def _has_list(cells: list[str]) -> bool:
    return _LIST.search("\0" + "\0".join(cells)) is not None


def _unbalanced(source: Source, number: int, line: str, cause: str) -> Exception:
    return source.error(
        number, f'a quote in {show(line)} does not pair up ({cause}). Write the token " as """"'
    )


def _loosely(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [""])
    except csv.Error:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells] or [""]


def _delimiter_of_lists(lines: list[str]) -> str | None:
    """The separator of a table of sentences with quoted lists, which may run over several lines."""
    for delimiter in _DELIMITERS:
        if any(f'{delimiter}"[' in line for line in lines):
            with contextlib.suppress(csv.Error):
                rows = list(csv.reader((line + "\n" for line in lines), delimiter=delimiter))
                if _sentence_rows.is_labelled(rows):
                    return delimiter
    return None


def _delimiter(lines: list[str]) -> str | None:
    """The separator that cuts most lines into the same number of cells, if it cuts half."""
    lines = [line for line in lines if line.strip()]
    # Text in the cells may hold other separators, and line ends, but a header does not.
    for delimiter in _DELIMITERS:
        if lines and is_header(_loosely(lines[0], delimiter), ReadOptions()):
            return delimiter
    if found := _delimiter_of_lists(lines):
        return found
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
