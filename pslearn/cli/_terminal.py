"""Writing users' text so that it stays text: no escape sequence, line end or reordering acts."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(value: Any) -> str:
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def as_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=_plain)
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(message: str) -> None:
    """One line on standard error, which carries everything but the result."""
    print(safe(message), file=sys.stderr, flush=True)


def aligned(rows: Iterable[Sequence[Any]], indent: str = "") -> list[str]:
    """The lines of a table whose columns are padded to one width."""
    cells = [[safe(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
