"""Parquet, read through pyarrow: lists of tokens as Hugging Face stores them, or a flat table."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pslearn._common import require
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table.columns import Row
from pslearn.io._table.reader import as_text, read_table
from pslearn.io._tools.schemas import read_objects

_BATCH_ROWS = 256
_VALUE_BYTES = 8  # What a value takes once unpacked, however well it was packed.
_UNLABELLED = -1  # A ClassLabel of Hugging Face that is not known.


def evidence(source: Source, options: ReadOptions) -> Evidence:
    return Evidence.SIGNATURE if source.binary == "parquet" else Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    if source.binary != "parquet":
        raise source.error(None, "this does not start like a Parquet file; check format=")
    parquet, arrow = require("pyarrow.parquet", "parquet"), require("pyarrow", "parquet")
    source.unit = "row"
    with source.seekable() as file:
        with source.damaged("Parquet file"):
            table = parquet.ParquetFile(file)
            schema = table.schema_arrow
            _check_size(source, table.metadata)
        names = {} if options.label_names is not None else _class_names(schema.metadata)

        def objects(file: Source) -> Iterator[tuple[int, dict[str, Any]]]:
            with source.damaged("Parquet file"):
                batches = table.iter_batches(_BATCH_ROWS, use_threads=False)
                records = (record for batch in batches for record in batch.to_pylist())
                for number, record in enumerate(records, 1):
                    yield (
                        number,
                        record | {key: _named(record.get(key), names[key]) for key in names},
                    )

        def rows(file: Source) -> Iterator[Row]:
            yield 0, list(schema.names)
            yield from ((n, list(map(as_text, row.values()))) for n, row in objects(file))

        if any(arrow.types.is_nested(field.type) for field in schema):
            yield from read_objects(source, options, objects)
        else:
            yield from read_table(source, replace(options, header=True), rows)


def _check_size(source: Source, metadata: Any) -> None:
    """Row groups are unpacked one at a time."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        # Not by group.column(): on damaged statistics, that ends the process.
        values = group.num_rows * group.num_columns
        source.check_unpacked(max(group.total_byte_size, _VALUE_BYTES * values))


def _class_names(metadata: Any) -> dict[str, list[Any]]:
    """The names that Hugging Face keeps for the numbers in each column."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"].items()
    except (TypeError, KeyError, ValueError, AttributeError, RecursionError):
        return {}
    found = {}
    for key, feature in features:
        match feature:
            case (
                {"names": list(names)}
                | {"feature": {"names": list(names)}}
                | [{"names": list(names)}]
            ):
                found[key] = names
    return found


def _named(value: Any, names: list[Any]) -> Any:
    if isinstance(value, list):
        return [_named(each, names) for each in value]
    if value == _UNLABELLED:
        return None
    return names[value] if type(value) is int and 0 <= value < len(names) else value
