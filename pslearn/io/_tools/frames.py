"""Whole data sets inside one JSON value: data frames, dicts of columns, and wrapped lists."""

from collections.abc import Iterable, Iterator
from typing import Any

from pslearn.io._diagnostics import Place
from pslearn.io._record import ReadOptions
from pslearn.io._tools.parser import TAG_KEYS, TOKEN_KEYS, is_span_list

_TEXTS = 5
_TEXT_KEYS = (*TOKEN_KEYS, "content")


def unpacked(objects: Iterable[tuple[int, Any]], options: ReadOptions) -> Iterator[tuple[int, Any]]:
    """Yield the records of each value that holds several, and other values as they are."""
    keys = (options.columns,) if isinstance(options.columns, str) else _TEXT_KEYS
    for line, value in objects:
        is_record = not isinstance(value, dict) or isinstance(value.get("text"), str)
        records = None if is_record else _records(value, keys, options)
        if records is None:
            yield line, value
        else:
            yield from ((Place.of(line, n), record) for n, record in enumerate(records, 1))


def _records(
    value: dict[str, Any], keys: tuple[str, ...], options: ReadOptions
) -> list[Any] | None:
    key = next(filter(value.__contains__, keys), None)
    members = value.values()
    if key is not None and isinstance(value[key], dict):  # pandas, orient="columns"
        if all(isinstance(column, dict) for column in members):
            return [{name: column.get(row) for name, column in value.items()} for row in value[key]]
    elif key is not None:
        if _is_columns(value, key, options):
            return [dict(zip(value, row, strict=True)) for row in zip(*members, strict=True)]
    elif not isinstance(value.get("data"), dict | str):
        return _wrapped(value, keys)
    return None


def _wrapped(value: dict[str, Any], keys: tuple[str, ...]) -> list[Any] | None:
    def is_record(each: Any) -> bool:
        match each:
            case [str(), dict()]:
                return True
            case dict():
                return not each.keys().isdisjoint([*keys, "data"]) and "start" not in each
        return False

    match value:
        case {"columns": [str(), *_] as names, "data": list(rows)}:  # pandas, orient="split"
            if all(isinstance(row, list) for row in rows):
                return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    if value and all(isinstance(row, dict) and is_record(row) for row in value.values()):
        return list(value.values())  # pandas, orient="index"
    lists = [
        each for each in value.values() if isinstance(each, list) and any(map(is_record, each))
    ]
    return lists[0] if len(lists) == 1 else None


def _is_columns(value: dict[str, Any], key: str, options: ReadOptions) -> bool:
    """Whether each list has an entry for each sentence, and not for each token of one."""
    first = value[key]
    if not isinstance(first, list) or not first:
        return False
    # One of the first entries has a space, if they are texts and not tokens.
    if isinstance(first[0], str) and " " not in "".join(map(str, first[:_TEXTS])):
        return False
    if not all(isinstance(each, list) and len(each) == len(first) for each in value.values()):
        return False
    named = [options.label_column] if isinstance(options.label_column, str) else TAG_KEYS
    if isinstance(first[0], str):
        others = [column for column in value.values() if isinstance(column[0], list)]
        if any(is_span_list(cell) for column in others for cell in column):
            return True
        return any(
            isinstance(text, str) and isinstance(tags, list) and len(text.split()) == len(tags) > 1
            for column in others
            for text, tags in zip(first[:1], column, strict=False)
        )
    if not all(isinstance(words, list) for words in first):
        return False
    # Named features, such as "w=the", are lists too.
    if all(isinstance(word, str) and "=" in word[1:] for words in first for word in words[-1:]):
        return False
    return all(
        tags is None
        or (isinstance(tags, list) and (len(tags) != 1 or len(words) == 1 or is_span_list(tags)))
        for name in named
        for words, tags in zip(first, value.get(name, ()), strict=False)
    )
