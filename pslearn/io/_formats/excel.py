"""Excel workbooks, read through openpyxl."""

import datetime
import warnings
from collections.abc import Iterator
from itertools import compress, count, islice
from typing import IO, Any

from pslearn._common import require
from pslearn.io._record import ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table.cells import Row, as_text, is_list, stripped
from pslearn.io._table.columns import Columns
from pslearn.io._table.layout import MAX_TITLE_ROWS
from pslearn.io._table.names import is_header
from pslearn.io._table.reader import HEAD_ROWS, Table, read_table

MAX_ROWS = 1 << 20  # As in Excel.
MAX_COLUMNS = 1 << 10


def read(source: Source, options: ReadOptions, file: IO[bytes]) -> Iterator[Record]:
    sheet = first_sheet(source, options, file)
    return iter(()) if sheet is None else read_table(sheet)


def first_sheet(source: Source, options: ReadOptions, file: IO[bytes]) -> "Sheet | None":
    """The first visible sheet with a header, or else with any cell. The file's size is checked."""
    openpyxl = require("openpyxl", "excel")
    source.unit = "row"
    with source.damaged("Excel workbook"), warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        visible = [each for each in workbook.worksheets if each.sheet_state == "visible"]
    sheets = [sheet for each in visible if (sheet := Sheet(source, options, each)).top]
    sheets.sort(key=lambda sheet: not any(is_header(row, options) for row in sheet.top))
    if len(sheets) > 1:
        others = [sheet.title for sheet in sheets[1:]]
        source.note(None, f"only the sheet {sheets[0].title!r} is read", others)
    return next(iter(sheets), None)


class Sheet(Table):
    def __init__(self, source: Source, options: ReadOptions, sheet: Any) -> None:
        super().__init__(source, options)
        self._sheet, self.title = sheet, sheet.title
        self.top = list(islice((row for _, row in self.rows(source) if any(row)), MAX_TITLE_ROWS))

    def head(self) -> list[Row]:
        return list(islice(self.rows(self.source), HEAD_ROWS // 4))

    def rows(self, source: Source) -> Iterator[Row]:
        return ((number, _as_row(values)) for number, values in self._values())

    def body(self, columns: Columns) -> Iterator[Row]:
        for number, values in self._values():
            for value in compress(values, map(columns.wanted.__contains__, count())):
                if isinstance(value, datetime.date | datetime.time):
                    kind = "a cell is a date or time, and may not be spelled as it was typed"
                    self.source.note(number, kind, str(value))
            yield number, _as_row(values + (None,) * (columns.layout.width - len(values)))

    def _values(self) -> Iterator[tuple[int, tuple[object, ...]]]:
        self._sheet.reset_dimensions()  # Programs often declare a wrong size.
        width = 0
        with self.source.damaged("Excel workbook"):
            for number, values in enumerate(self._sheet.iter_rows(values_only=True), 1):
                if number > MAX_ROWS or len(values) > MAX_COLUMNS:
                    raise self.source.error(
                        number, f"the limit is {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns"
                    )
                width = max(width, len(values))
                yield number, (*values, *[None] * (width - len(values)))


def _as_row(values: tuple[object, ...]) -> list[str]:
    cells = list(map(as_text, values))
    return cells if any(map(is_list, cells)) else stripped(cells)  # Offsets count every space.
