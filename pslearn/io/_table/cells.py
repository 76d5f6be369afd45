"""Cutting lines into cells, and what kind of thing a cell or a column holds."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from enum import Enum, auto

from pslearn._text import split_tag
from pslearn.io._labels import BLANKS, is_tag
from pslearn.io._record import ReadOptions

Row = tuple[int, list[str]]

DOCUMENT_MARK = "-DOCSTART-"
# A line that is one XML tag, as in the vertical files of corpus tools.
ELEMENT = re.compile(r"\s*+</?([A-Za-z][\w:.-]*+)(?:\s[^<>]*+|/)?>\s*+")
_LIST = re.compile(r"""(?:[\[(]\s*+(?:[\[({'"\]]|-?[0-9]|None|null)|\{.*[:,])""", re.S)
# The share of a column's cells that makes it one of a kind, whatever a few stray ones are.
MOSTLY = 0.8


class Kind(Enum):
    TAGS = auto()  # One span tag, or several with spaces or commas between them.
    LIST = auto()  # A list or a dict, as a program prints it.
    DIGITS = auto()
    CAPITALS = auto()  # Or signs: anything without a lower-case letter.
    TEXT = auto()


def split_blanks(line: str) -> list[str]:
    """Split at spaces and tabs only: str.split would also cut at a no-break space."""
    return list(filter(None, line.replace("\t", " ").split(" ")))


def stripped(cells: list[str]) -> list[str]:
    """The cells without the spaces around them. A cell of spaces alone is a token."""
    return [cell.strip(" ") or cell[:1] for cell in cells]


def as_text(value: object) -> str:
    """A typed cell, as a spreadsheet shows it."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def used(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    count = len(cells)
    while count and not cells[count - 1].strip(" "):
        count -= 1
    return count


def commonest(widths: Iterable[int]) -> tuple[int, int]:
    """The commonest width, the larger among equals, and its count."""
    return max(Counter(widths).items(), key=lambda pair: pair[::-1], default=(1, 0))


def is_list(cell: str) -> bool:
    return cell.rstrip()[-1:] in ("]", "}", ")") and _LIST.match(cell.lstrip()) is not None


def kind_of(cell: str, between: str = "|") -> Kind:
    """`between` is what separates candidates."""
    if all(map(is_tag, re.split("[ ,]+", cell.split(between)[0]))):
        return Kind.TAGS
    if is_list(cell):
        return Kind.LIST
    if cell.isdigit():
        return Kind.DIGITS
    return Kind.CAPITALS if cell == cell.upper() else Kind.TEXT


class Profile:
    """What a sample of a column looks like, to tell its cells from the words of a title."""

    def __init__(self, cells: Collection[str], options: ReadOptions) -> None:
        self._between = options.candidates or "|"
        self.blanks = BLANKS | options.missing
        counts = Counter(cells)
        self.seen = counts.keys() - self.blanks
        kinds: Counter[Kind] = Counter()
        for cell in self.seen:
            kinds[kind_of(cell, self._between)] += counts[cell]
        # Words such as I and U are no tags unless they come with O.
        typed = any(split_tag(cell)[1] or cell[:2] == "O " for cell in self.seen)
        if not (typed or {"O"} <= self.seen <= {*"BIO"}):
            kinds[Kind.CAPITALS] += kinds.pop(Kind.TAGS, 0)
        total = kinds.total()
        fitting = [kind for kind in (Kind.TAGS, Kind.LIST) if kinds[kind] > MOSTLY * total]
        fitting += [kind for kind in (Kind.DIGITS, Kind.CAPITALS) if kinds[kind] == total >= 3]
        self.kind = next(iter(fitting), Kind.TEXT)
        self.has_tags = self.kind is Kind.TAGS
        self.is_telling = self.kind in (Kind.TAGS, Kind.LIST)

    def surely(self, cell: str) -> bool:
        return cell in self.seen or (self.is_telling and kind_of(cell, self._between) is self.kind)

    def maybe(self, cell: str) -> bool:
        if self.kind is Kind.TEXT or cell in self.blanks or cell in self.seen:
            return True
        kind = kind_of(cell, self._between)
        return kind is self.kind or (kind, self.kind) == (Kind.TAGS, Kind.CAPITALS)
