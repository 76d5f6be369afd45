"""Python literals, in a file or in a table's cell. They are parsed, and never run."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from pslearn.io._diagnostics import Diagnostics, show
from pslearn.io._record import Evidence, ReadOptions
from pslearn.io._source import Source

MAX_FILE = 1 << 26
MAX_RECORD = 1 << 20  # Python's parser takes hundreds of bytes for each character.

_SHORT_STRING = r"""'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\""""
_STRING = (
    rf"""'''(?:[^'\\]++|\\.|'(?!''))*+'''|\"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"|{_SHORT_STRING}"""
)
_GAP = r"(?:[\s\ufeff]++|#[^\n]*+)*+"
_START = re.compile(
    rf"{_GAP}(?P<name>[A-Za-z_]\w*+[ \t]*+=)?{_GAP}(?P<list>\[(?={_GAP}[][({{]))?{_GAP}"
)
_FIRST_RECORD = re.compile(
    rf"""(?:\(\s*+|\[\s*+(?='))[ur]?(?:{_STRING})\s*+,\s*+\{{|\{{\s*+'\w++'\s*+:""", re.S
)
_BETWEEN = re.compile(rf"{_GAP},?{_GAP}")
_MARK = re.compile(rf"""{_STRING}|#[^\n]*+|[][(){{}}'"]""", re.S)
# NumPy prints a list without commas, where Python would join its strings into one.
_NUMPY_ITEM = re.compile(rf"{_SHORT_STRING}|-?[0-9]++\.?[0-9]*+|None")
_NUMPY_LIST = re.compile(rf"\[\s*+(?:(?:{_NUMPY_ITEM.pattern})(?:\s++|(?=\])))++\]")
_UNREADABLE = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError)


def evidence(source: Source, options: ReadOptions) -> Evidence:
    text = "\n".join(source.sample[:200])
    start: Any = _START.match(text)
    if _FIRST_RECORD.match(text, start.end()) or (start["name"] and start["list"]):
        return Evidence.SIGNATURE
    return Evidence.NONE


def values(source: Source) -> Iterator[tuple[int, Any]]:
    """Yield the line and value of each record, in one list or one after the other."""
    text = source.whole(MAX_FILE)
    start: Any = _START.match(text)
    at, line, is_open = start.end(), 1 + start[0].count("\n"), bool(start["list"])
    while at < len(text):
        if is_open and text[at] == "]":
            end, is_open = at + 1, False
        elif text[at] in "[({" and (is_open or not start["list"]):
            end = _end(text, at, source, line)
            yield line, _literal(text[at:end], source, line)
        else:
            raise source.error(
                line, f"{show(text[at : at + 60])} is no record. Keep one list, and no other code"
            )
        end = _BETWEEN.match(text, end).end()  # type: ignore[union-attr]
        at, line = end, line + text.count("\n", at, end)
    if is_open:
        raise source.error(line, "the list has no closing ]; export it again")


def cell(text: str, file: Diagnostics, line: int) -> Any:
    """A cell's list or dict, as JSON, Python or NumPy writes it."""
    text = text.strip()
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    if _NUMPY_LIST.fullmatch(text):
        text = f"[{','.join(_NUMPY_ITEM.findall(text))}]"
    return _literal(text, file, line)


def flat_list(text: str) -> list[Any]:
    """The cell's list, if it has one of strings and numbers."""
    try:
        value = cell(text, Diagnostics(""), 0)
    except ValueError:
        return []
    is_flat = isinstance(value, list) and not any(isinstance(each, list | dict) for each in value)
    return value if is_flat else []


def _end(text: str, at: int, file: Diagnostics, line: int) -> int:
    """Where the bracket that opens here closes."""
    depth = 0
    for mark in _MARK.finditer(text, at, at + MAX_RECORD):
        if mark[0] in ("'", '"'):
            raise file.error(line + text.count("\n", at, mark.start()), "a quote is not closed")
        depth += (mark[0] in "[({") - (mark[0] in "])}")
        if depth == 0:
            return mark.end()
    raise file.error(
        line, f"the record does not close within the limit of {MAX_RECORD:,} characters"
    )


def _literal(text: str, file: Diagnostics, line: int) -> Any:
    if len(text) > MAX_RECORD:
        raise file.error(line, f"the cell is over the limit of {MAX_RECORD:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes such as \d.
            return _as_json(ast.literal_eval(text))
    except _UNREADABLE:
        raise file.error(
            line, f"{show(text)} is neither JSON nor a Python literal of lists, strings and numbers"
        ) from None


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, set):
        return sorted(map(_as_json, value), key=str)
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if not isinstance(value, str | int | float | None):
        raise ValueError(value)  # Such as the ... of a list that was printed in part.
    return value
