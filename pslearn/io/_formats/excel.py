"""Excel workbooks, read through openpyxl."""

import datetime
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pslearn._common import require
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table.columns import Row, is_header
from pslearn.io._table.reader import MAX_TITLE_ROWS, as_text, read_table

MAX_ROWS = 1 << 20  # As in Excel.
MAX_COLUMNS = 1 << 10


def evidence(source: Source, options: ReadOptions) -> Evidence:
    """A workbook is a zip archive. One with another name is known once that has been opened."""
    named = source.binary == "zip" and source.suffix in (".xlsx", ".xlsm")
    return Evidence.SIGNATURE if named else Evidence.NONE


def read(source: Source, options: ReadOptions, file: Any) -> Iterator[Record]:
    """Read the first visible sheet with a header, or else with any cell. Its size is checked."""
    openpyxl = require("openpyxl", "excel")
    source.unit = "row"
    with source.damaged("Excel workbook"), warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        tops = {sheet: _top(source, sheet) for sheet in sheets}
    sheets = [sheet for sheet in sheets if tops[sheet]]
    sheets.sort(key=lambda sheet: not any(is_header(row, options) for row in tops[sheet]))
    if len(sheets) > 1:
        source.note(
            None, f"only the sheet {sheets[0].title!r} is read", [s.title for s in sheets[1:]]
        )
    if sheets:
        yield from read_table(source, options, lambda file: _rows(file, sheets[0]))


def _top(source: Source, sheet: Any) -> list[list[str]]:
    return list(islice((row for _, row in _rows(source, sheet) if any(row)), MAX_TITLE_ROWS))


def _rows(source: Source, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Programs often declare a wrong size.
    width = 0
    with source.damaged("Excel workbook"):
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if number > MAX_ROWS or len(values) > MAX_COLUMNS:
                raise source.error(
                    number, f"the limit is {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns"
                )
            for value in values:
                if isinstance(value, datetime.date | datetime.time):
                    kind = "a cell is a date or time, and may not be spelled as it was typed"
                    source.note(number, kind, str(value))
            width = max(width, len(values))
            cells = list(map(as_text, values))
            if not any(cell.startswith("[") for cell in cells):  # Offsets count every space.
                cells = [cell.strip(" ") or cell[:1] for cell in cells]
            yield number, cells + [""] * (width - len(cells)) if cells else []
