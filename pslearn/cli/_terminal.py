"""Messages and tables for a terminal."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from pslearn._common import as_json, message_of, safe

__all__ = ["aligned", "as_json", "safe", "say", "with_flags"]

_FLAGS = {"n_jobs": "threads", "random_state": "seed"}  # the others have their parameter's name


def say(message: str) -> None:
    """One line on standard error, which carries everything but the result."""
    print(safe(message), file=sys.stderr, flush=True)


def with_flags(problem: BaseException | str) -> str:
    """An error or warning on one line, with flags where it names parameters."""
    return message_of(problem).with_flags(_flag).replace("\n", " ")


def _flag(name: str, value: Any) -> str:
    name = _FLAGS.get(name, name).replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{name}" if value is False else f"--{name}"
    text = shlex.quote(str(value))
    return f"--{name}{'=' if text.startswith('-') else ' '}{text}"


def aligned(rows: Iterable[Sequence[Any]], indent: str = "") -> list[str]:
    """The lines of a table whose columns are padded to one width."""
    cells = [[safe(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]
