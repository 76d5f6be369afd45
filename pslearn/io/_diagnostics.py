"""What readers and writers say about a file: errors, and doubts that are counted."""

import contextlib
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator

from pslearn._common import param, warn

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
_short.maxlevel = 2
_short.maxlist = 12
show = _short.repr


class FormatError(ValueError):
    """A file cannot be read as it is. The message names the file, the line and the remedy."""


class FormatWarning(UserWarning):
    """Something in a file is doubtful, or could not be read or written as it was."""


class Place(int):
    """A line that several records share, which prints with the number of one of them."""

    record: int

    @classmethod
    def of(cls, line: int, record: int) -> "Place":
        place = cls(line)
        place.record = record
        return place

    def __format__(self, spec: str) -> str:
        return f"{int(self)}, record {self.record}"


class Diagnostics:
    """The errors and doubts of one file. `unit` is what its places count, such as lines."""

    def __init__(self, name: str, unit: str = "line") -> None:
        self.name = name if name.isprintable() else repr(name)
        self.unit = unit
        self._first: dict[str, str] = {}
        self._options: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def error(
        self, line: int | None, message: str, option: str = "", choices: Iterable[object] = ()
    ) -> FormatError:
        """`option` is the parameter that settles it, and `choices` are values that it can take."""
        place = "" if line is None else f", {self.unit} {line}"
        return FormatError(f"{self.name}{place}: " + message + _remedy(option, list(choices)))

    @contextlib.contextmanager
    def damaged(self, what: str) -> Iterator[None]:
        """Around a library's reader, which passes on whatever its own parts raise."""
        try:
            yield
        except (FormatError, MemoryError):
            raise
        except Exception as error:
            raise self.error(None, f"this is no whole {what} ({show(str(error))})") from None

    def note(self, line: int | None, kind: str, example: object = None, option: str = "") -> None:
        """Count one doubtful thing. Each kind becomes one warning, which shows its first case."""
        self._counts[kind] += 1
        if kind not in self._first:
            parts = [] if line is None else [f"{self.unit} {line}"]
            if example is not None:
                parts.append(show(example))
            self._first[kind], self._options[kind] = ": ".join(parts), option

    def dismiss(self, *kinds: str) -> None:
        """Forget doubts that do not apply to what was done with the file."""
        for kind in kinds:
            self._first.pop(kind, None)

    def adopt(self, other: "Diagnostics") -> None:
        """Take over the doubts of a file that is part of this one."""
        self._counts.update(other._counts)
        self._options |= other._options
        for kind, first in other._first.items():
            self._first.setdefault(kind, f"{other.name}, {first}".removesuffix(", "))

    def warn(self) -> None:
        for kind, first in self._first.items():
            count = self._counts[kind]
            cases = first if count == 1 else f"{count:,} times, first at {first}"
            message = f"{self.name}: " + kind + _remedy(self._options[kind], [])
            warn(message + f" ({cases})" * bool(first), FormatWarning)
        self._first.clear()
        self._counts.clear()


def _remedy(option: str, choices: list[object]) -> str:
    among = f" to one of {show(choices)}" * bool(choices)
    return option and "; set " + param(option) + among
