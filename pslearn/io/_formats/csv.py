"""CSV and TSV, as programs and spreadsheets save them."""

import contextlib
import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

from pslearn._core.delimited import Run
from pslearn.io._diagnostics import FormatError, show
from pslearn.io._labels import is_tag
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table import names
from pslearn.io._table.cells import Row, commonest, is_list, stripped
from pslearn.io._table.columns import Columns, starts_with_ids
from pslearn.io._table.layout import MAX_TITLE_ROWS
from pslearn.io._table.reader import HEAD_ROWS, Table, read_table
from pslearn.io._table.sentence_rows import has_sentences

# A comma comes after the others, since it also stands in texts, lists and decimal numbers.
_DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_SAMPLE_LINES = 100


def evidence(source: Source, options: ReadOptions) -> Evidence:
    is_told = options.sentence_column is not None or options.delimiter not in (None, " ", "\t")
    if is_told or _EXCEL_HINT.fullmatch(source.sample[0]):
        return Evidence.LAYOUT
    lines = [line for line in source.sample[: 2 * _SAMPLE_LINES] if line.strip()]
    delimiter = options.delimiter or _delimiter(lines)
    if delimiter is None or delimiter == " ":
        return Evidence.NAME if source.suffix == ".csv" and not delimiter else Evidence.NONE
    rows = _loosely(lines, delimiter)
    header = next((row for row in rows[:MAX_TITLE_ROWS] if names.is_header(row, options)), None)
    if delimiter == "\t":
        is_table = _has_ids_or_quotes(source, rows, header)
    else:
        # "; O" is a token and its label, unless all of many lines are like that.
        tags = sum(is_tag(row[-1].strip()) and len(row) > 1 for row in rows)
        spaced = any(is_tag(line.split()[-1]) for line in lines)
        tagged = tags == len(rows) > 3 if spaced else 2 * tags > len(rows)
        is_table = source.suffix == ".csv" or header is not None or tagged
    return Evidence.LAYOUT if is_table or has_sentences(rows) else Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    return read_table(CsvTable(source, options))


class CsvTable(Table):
    def __init__(self, source: Source, options: ReadOptions) -> None:
        super().__init__(source, options)
        self._hint = _EXCEL_HINT.fullmatch(source.sample[0])
        lines = [line for line in source.sample[: 2 * _SAMPLE_LINES] if line.strip()]
        named = options.delimiter or (self._hint and self._hint[1])
        self._delimiter = named or _delimiter(lines) or ","
        # Programs write tab-separated tokens without quoting, so there a lone " is a token.
        self._quoted = self._delimiter != "\t" or not _has_cell(source, '"')

    def head(self) -> list[Row]:
        rows: list[Row] = []
        with contextlib.suppress(FormatError):  # The sample may end inside a quoted cell.
            rows.extend(islice(self._rows(enumerate(self.source.sample, 1)), HEAD_ROWS))
        return rows

    def rows(self, source: Source) -> Iterator[Row]:
        return self._rows(source.lines())

    def body(self, columns: Columns) -> Iterator[Row | Run]:
        splitter = self.splitter(columns, self._delimiter, self._quoted)
        for part in splitter:
            if isinstance(part, Run):
                yield part
            elif not (self._hint and part[0] == 1):
                yield part[0], self._cells(*part, splitter.line)

    def _rows(self, lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
        def following() -> str | None:
            return next(lines, (0, None))[1]

        for number, line in islice(lines, bool(self._hint), None):
            yield number, self._cells(number, line, following)

    def _cells(self, number: int, line: str, following: Callable[[], str | None]) -> list[str]:
        delimiter = self._delimiter
        cells = line.split(delimiter)
        if '"' in line and self._quoted and not (delimiter == "\t" and '"' in cells):
            cells = self._unquoted(number, line, following) or cells
        if " " not in line or any(map(is_list, cells)):  # Offsets count every space.
            return cells
        # A space alone is a token, unless spaces pad the other cells too.
        padded = delimiter != "\t" and any(cell[:1] == " " and cell.strip() for cell in cells)
        return [cell.strip(" ") for cell in cells] if padded else stripped(cells)

    def _unquoted(self, number: int, line: str, following: Callable[[], str | None]) -> list[str]:
        delimiter = self._delimiter
        reader = csv.reader(
            map("{}\n".format, chain([line], iter(following, None))),
            delimiter=delimiter,
            skipinitialspace=f'{delimiter} "' in f"{delimiter}{line}",
            strict=True,
        )
        try:
            cells = next(reader)
            if reader.line_num == 1 or not any(_has_rows(cell, delimiter) for cell in cells):
                return cells
            cause = "it swallows the rows below"
        except csv.Error as error:
            cause = str(error)
        if "field limit" in cause and len(line) + 1 >= csv.field_size_limit():
            raise self.source.error(number, f"{_too_long()}; split its text, or use JSON Lines")
        if reader.line_num == 1 and delimiter == "\t":
            return []  # Cells such as ""word"" are malformed, but have only one reading.
        remedy = 'Write the token " as """"'
        if "field limit" in cause:
            raise self.source.error(number, f"{_too_long()}, or its quote is not closed. {remedy}")
        raise self.source.error(
            number, f"a quote in {show(line)} does not pair up ({cause}). {remedy}"
        )


def _too_long() -> str:
    return f"a quoted cell is over the limit of {csv.field_size_limit():,} characters"


def _has_cell(source: Source, cell: str) -> bool:
    return any(cell in line.split("\t") for line in source.sample if '"' in line)


def _has_ids_or_quotes(source: Source, rows: list[list[str]], header: list[str] | None) -> bool:
    """Whether a file with tabs needs more than the reading of CoNLL columns."""
    lines = [line for line in source.sample[:_SAMPLE_LINES] if line.strip()]
    all_quoted = all(line.startswith('"') and '"\t"' in line for line in lines)
    if (all_quoted or _has_cell(source, '""""')) and not _has_cell(source, '"'):
        return True
    if header is not None:
        return names.find(header, names.SENTENCE + names.DOCUMENT + names.ANNOTATOR) is not None
    # Cells such as "w=a" or "x:0.5" are CRFsuite's attributes, even after labels like ids.
    are_attributes = all(":" in cell or "=" in cell for row in rows for cell in row[1:])
    return starts_with_ids(rows) and not are_attributes


def _has_rows(cell: str, delimiter: str) -> bool:
    """Whether a quoted cell looks like rows, caught between two stray quotes, and not like text."""
    has_lines = "\n" in cell and delimiter in cell and not is_list(cell)
    return has_lines and (cell[0] == delimiter or " " not in cell)


def _loosely(lines: list[str], delimiter: str) -> list[list[str]]:
    """The rows of a sample, of which a cell may run over several lines if that is sound CSV."""
    rows: list[list[str]] = []
    reader = csv.reader(map("{}\n".format, lines), delimiter=delimiter, strict=True)
    with contextlib.suppress(csv.Error):
        rows.extend(reader)
    is_sound = reader.line_num == len(lines) and rows
    if is_sound and not any(_has_rows(cell, delimiter) for row in rows for cell in row):
        return rows
    return [[cell.strip('" ') for cell in line.split(delimiter)] for line in lines]


def _delimiter(lines: list[str]) -> str | None:
    """The separator of a header, or that which cuts most rows alike, if it cuts half."""
    shares = {}
    for delimiter in filter("".join(lines).__contains__, _DELIMITERS):
        rows = _loosely(lines, delimiter)
        if any(len(row) > 1 and names.is_header(row, ReadOptions()) for row in rows[:1]):
            return delimiter
        widths = [len(row) for row in rows if len(row) > 1]
        shares[delimiter] = (len(widths) if delimiter == "\t" else commonest(widths)[1]) / len(rows)
    best = max(
        shares, key=lambda mark: shares[mark] + (mark == "\t") * (shares[mark] > 0.5), default=None
    )
    return best if best and shares[best] >= 0.5 else None
