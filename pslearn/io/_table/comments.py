"""The ``# key = value`` lines above a sentence: its text and metadata, and how it is spelled."""

import json
import re
from typing import Any

from pslearn._common import as_json, safe
from pslearn.io._diagnostics import Diagnostics, show
from pslearn.io._labels import LabelParser
from pslearn.io._record import Record
from pslearn.io._standoff import with_nested
from pslearn.io._table.cells import DOCUMENT_MARK
from pslearn.io._text import word_of

# Our own keys. The first two hold for the rest of the file.
MISSING, CANDIDATES = "pslearn.missing_label", "pslearn.candidates"
# The true spelling of words that a line cannot hold, by position; metadata with unusual keys.
WORDS, META = "pslearn.words", "pslearn.meta"
NESTED = "pslearn.nested_spans"  # Spans of tokens that overlap those of the labels.

_KEY = r"\w[\w.:-]*+(?: [\w.:-]++)?"
PAIR = re.compile(rf"# ({_KEY}) =(?: ([^\t]*))?$")
_JSON_LIKE = re.compile(r'["\[{]|-?[0-9.]{1,20}$|(true|false|null)$')


class Comments:
    """Gathers the comments of the next sentence."""

    def __init__(self, file: Diagnostics, labels: LabelParser) -> None:
        self._file, self._labels = file, labels
        self.pairs: dict[str, Any] = {}

    def take(self, number: int, line: str) -> bool:
        """Keep the line if it has a key and a value, and say whether it had."""
        found = PAIR.match(line)
        if found is None:
            return False
        key, value = found[1], (found[2] or "").strip(" ")
        if key == MISSING:
            self._labels.declare(missing=value)
        elif key == CANDIDATES:
            self._labels.declare(separator=value)
        elif key == "text":
            self.pairs[key] = value
        elif key in (WORDS, META) and not isinstance(_parsed(value), dict):
            raise self._file.error(number, f"{show(line)} must hold a JSON object")
        elif key == META:
            self.pairs.update(_parsed(value))
        elif key != "global.columns":
            self.pairs[key] = _parsed(value)
        return True

    def applied(self, record: Record) -> Record:
        meta, self.pairs = self.pairs, {}
        spelled, text = meta.pop(WORDS, None), meta.pop("text", None)
        if isinstance(spelled, dict):
            for place, item in enumerate(record.items):
                word = spelled.get(str(place))
                # A cell that was edited since stays as it is.
                if isinstance(word, str) and word_of(item).lstrip("'") == stand_in(word).lstrip(
                    "'"
                ):
                    record.items[place] = word if isinstance(item, str) else (word, *item[1:])
        text = text if isinstance(text, str) else None
        nested = meta.pop(NESTED, None)
        record = Record(record.items, record.labels, record.line, text, None, record.lines, meta)
        return with_nested(record, nested, self._file) if nested else record


def stand_in(word: str) -> str:
    """The word as one cell of a line that is no comment, with _ for each space."""
    cell = safe(word).replace(" ", "_").replace("\ufeff", "_") or "_"
    return f"_{cell}" if cell.startswith(DOCUMENT_MARK) else cell


def comment_lines(pairs: dict[str, Any]) -> list[str]:
    """The lines that `Comments` reads back as these pairs."""
    lines, unusual = [], {}
    for key, value in pairs.items():
        text = value if isinstance(value, str) else as_json(value)
        is_plain = text and text == safe(text).strip() and (key == "text" or _parsed(text) == value)
        if is_plain and re.fullmatch(_KEY, key):
            lines.append(f"# {key} = {text}")
        else:
            unusual[key] = value
    return [*lines, f"# {META} = {as_json(unusual)}"] if unusual else lines


def _parsed(value: str) -> Any:
    """A number, list or object where the value is exactly one in JSON, and otherwise the text."""
    if not _JSON_LIKE.match(value):
        return value
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        return value
    return parsed if isinstance(parsed, list | dict) or as_json(parsed) == value else value
