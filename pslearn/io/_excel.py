"""Excel workbooks, read through openpyxl."""

import datetime
import warnings
from collections.abc import Iterator
from typing import Any

from pslearn._extras import require
from pslearn.io._columns import Row
from pslearn.io._record import Options, Record
from pslearn.io._source import Source
from pslearn.io._table import as_text, read_table

MAX_ROWS = 1 << 20  # As in Excel.
MAX_COLUMNS = 1 << 10


def read(source: Source, options: Options, file: Any) -> Iterator[Record]:
    """Read the first visible sheet that is not empty. The archive's size has been checked."""
    openpyxl = require("openpyxl", "excel")
    source.unit = "row"
    with source.damaged("Excel workbook"), warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        sheets = [sheet for sheet in sheets if any(any(row) for _, row in _rows(source, sheet))]
    if len(sheets) > 1:
        source.note(None, "only the first sheet is read, and not", [s.title for s in sheets[1:]])
    if sheets:
        yield from read_table(source, options, lambda file: _rows(file, sheets[0]))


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
            yield number, cells + [""] * (width - len(cells)) if cells else []
