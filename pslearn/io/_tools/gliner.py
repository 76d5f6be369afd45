"""GLiNER's JSON. Positions count tokens, and the end is included."""

from collections.abc import Iterator
from typing import Any

from pslearn.io._record import Evidence
from pslearn.io._tools.parser import Document, RecordParser
from pslearn.io._tools.spert import token_spans


def evidence(record: dict[str, Any]) -> Evidence:
    if "tokenized_text" in record:
        match record.get("ner"):
            case [] | [list(), *_]:
                return Evidence.SIGNATURE
    return Evidence.NONE


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[Document]:
    yield token_spans(record, parser, inclusive=True)
