"""Writing users' text so that it stays text, in a terminal and in a spreadsheet."""

import json
import re
from typing import Any

_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A spreadsheet drops the quotes around a cell before it looks for a formula.
_FORMULA = re.compile(r'[\s"]*+[=+\-@＝＋－＠]')
_HARMLESS = re.compile(r"[-+][0-9]++(\.[0-9]++)?|[-+@]")


def safe(value: Any) -> str:
    """The text with escapes for whatever ends a line, reorders it or commands a terminal."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def as_cell(value: Any) -> str:
    """The safe text, behind an apostrophe if a spreadsheet would run it as a formula."""
    text = safe(value)
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def as_json(value: Any, in_ascii: bool = False) -> str:
    text = _ENCODERS[in_ascii].encode(value)
    if text.isascii() and "\x7f" not in text:  # The encoder has escaped all else of that range.
        return text
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODERS = [
    json.JSONEncoder(ensure_ascii=only, skipkeys=True, default=_plain) for only in (False, True)
]
