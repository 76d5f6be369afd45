"""Messages and tables for a terminal."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from pslearn._common import as_json, safe

__all__ = ["aligned", "as_json", "safe", "say"]


def say(message: str) -> None:
    """One line on standard error, which carries everything but the result."""
    print(safe(message), file=sys.stderr, flush=True)


def aligned(rows: Iterable[Sequence[Any]], indent: str = "") -> list[str]:
    """The lines of a table whose columns are padded to one width."""
    cells = [[safe(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]
