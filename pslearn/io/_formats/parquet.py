"""Parquet, read through pyarrow: lists of tokens as Hugging Face stores them, or a flat table."""

import contextlib
import json
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from pslearn._common import require
from pslearn._core.delimited import Run
from pslearn._core.standoff import are_strings, looked_up
from pslearn.io._record import ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table.cells import DOCUMENT_MARK, Row, as_text
from pslearn.io._table.columns import Columns
from pslearn.io._table.reader import HEAD_ROWS, Table, read_table
from pslearn.io._tools.schemas import read_objects

_BATCH_ROWS = 4096
_VALUE_BYTES = 8  # What a value takes once unpacked, however well it was packed.
_UNLABELLED = -1  # A ClassLabel of Hugging Face that is not known.

# The names of a column's numbers, or such names for each field of its objects.
ClassNames = list[str] | dict[str, "ClassNames"]


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    with source.seekable() as file:
        table = ParquetTable(source, options, file)
        yield from (
            read_objects(source, options, table.objects) if table.is_nested else read_table(table)
        )


class ParquetTable(Table):
    names: list[str]

    def __init__(self, source: Source, options: ReadOptions, file: IO[bytes]) -> None:
        super().__init__(source, options)
        parquet, arrow = require("pyarrow.parquet", "parquet"), require("pyarrow", "parquet")
        source.unit = "row"
        with source.damaged("Parquet file"):
            self._file = parquet.ParquetFile(file)
            schema = self._file.schema_arrow
            self.names = list(schema.names)
            packed = parquet.ParquetFile(file, read_dictionary=[c.path for c in self._file.schema])
            _check_size(source, packed)
        self.is_nested = any(arrow.types.is_nested(field.type) for field in schema)
        self._classes = {} if options.label_names is not None else _features(schema.metadata)

    def head(self) -> list[Row]:
        return list(islice(self.rows(self.source), HEAD_ROWS))

    def rows(self, source: Source) -> Iterator[Row]:
        rows = (row for batch in self._batches() for row in zip(*batch, strict=True))
        return ((number, list(map(as_text, row))) for number, row in enumerate(rows, 1))

    def body(self, columns: Columns) -> Iterator[Row | Run]:
        lines = range(1, 1)
        for batch in self._batches():
            lines = range(lines.stop, lines.stop + len(batch[0]))
            cells = {place: _as_texts(batch[place]) for place in columns.wanted}
            if all(words := cells[columns.items[0]]) and DOCUMENT_MARK not in words:
                yield Run(lines, cells)
            else:
                yield from zip(
                    lines, map(list, zip(*map(_as_texts, batch), strict=True)), strict=True
                )

    def objects(self, source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
        rows = (row for batch in self._batches() for row in zip(*batch, strict=True))
        return enumerate((dict(zip(self.names, row, strict=True)) for row in rows), 1)

    def _batches(self) -> Iterator[list[list[Any]]]:
        with self.source.damaged("Parquet file"):
            for batch in self._file.iter_batches(_BATCH_ROWS, use_threads=False):
                self.source.check_unpacked(batch.nbytes)
                yield [
                    _named(column.to_pylist(), self._classes.get(name, {}))
                    for name, column in zip(self.names, batch.columns, strict=True)
                ]


def _as_texts(values: list[Any]) -> list[str]:
    if are_strings(values):
        return values
    return looked_up(values, {value: as_text(value) for value in set(values)})


def _check_size(source: Source, packed: Any) -> None:
    """Measure each row group while its strings, which may be repeated at will, are still codes."""
    for place in range(packed.num_row_groups):
        # Not by group.column(): on damaged statistics, that ends the process.
        group, size = packed.metadata.row_group(place), 0
        values = group.num_rows * group.num_columns
        source.check_unpacked(max(group.total_byte_size, _VALUE_BYTES * values))
        # pyarrow has no codes for some encodings. Those are measured as they are read.
        with contextlib.suppress(OSError, NotImplementedError):
            for batch in packed.iter_batches(row_groups=[place], use_threads=False):
                size += sum(map(_unpacked_size, batch.columns))
                source.check_unpacked(size)


def _unpacked_size(array: Any) -> int:
    compute = require("pyarrow.compute", "parquet")
    if hasattr(array, "dictionary"):
        sizes = compute.binary_length(array.dictionary).take(array.indices)
        return _VALUE_BYTES * len(array) + (compute.sum(sizes).as_py() or 0)
    if not array.type.num_fields:
        return max(array.nbytes, _VALUE_BYTES * len(array))
    return sum(map(_unpacked_size, [array.values] if hasattr(array, "values") else array.flatten()))


def _features(metadata: Any) -> dict[str, ClassNames]:
    """The names that Hugging Face keeps for the numbers in each column."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"].items()
        return {key: _class_names(feature) for key, feature in features}
    except (TypeError, KeyError, ValueError, AttributeError, RecursionError):
        return {}


def _class_names(feature: object) -> ClassNames:
    match feature:
        case {"names": [str(), *_] as names}:
            return list(names)
        case {"feature": inner} | [inner]:
            return _class_names(inner)
        case dict():
            return {key: names for key, inner in feature.items() if (names := _class_names(inner))}
    return {}


def _named(value: Any, names: ClassNames) -> Any:
    match value, names:
        case _ if not names:
            return value
        case list(), _:
            return [_named(each, names) for each in value]
        case dict(), dict():
            return {key: _named(each, names.get(key, {})) for key, each in value.items()}
        case int(), list() if _UNLABELLED <= value < len(names):
            return None if value == _UNLABELLED else names[value]
    return value
