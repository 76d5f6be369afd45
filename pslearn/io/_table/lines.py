"""Cutting the lines of a column file into cells, and choosing those that hold data."""

from collections import Counter
from collections.abc import Iterable

from pslearn.io._record import is_tag

DOCUMENT_MARK = "-DOCSTART-"


def split_blanks(line: str) -> list[str]:
    """Split at spaces and tabs only: str.split would also cut at a no-break space."""
    return [cell for cell in line.replace("\t", " ").split(" ") if cell]


def split_tabs(line: str) -> list[str]:
    """Split at tabs. A cell of spaces alone is a token; empty cells at the end are left out."""
    return [cell.strip(" ") or cell for cell in line.rstrip(" \t").split("\t")]


def data_lines(sample: list[str]) -> list[tuple[int, str]]:
    """The numbered lines of a sample that are surely neither blank nor a comment."""
    lines = [
        (number, line)
        for number, line in enumerate(sample, 1)
        if line.strip(" \t") and not line.startswith(DOCUMENT_MARK)
    ]
    return [
        (number, line)
        for number, line in lines
        if line[0] != "#" or (len(cells := split_blanks(line)) == 2 and is_tag(cells[1]))
    ] or [
        (number, line) for number, line in lines if "\t" in line or is_tag(split_blanks(line)[-1])
    ]


def commonest(widths: Iterable[int]) -> tuple[int, int]:
    """The commonest width, the larger among equals, and its count."""
    return max(Counter(widths).items(), key=lambda pair: pair[::-1], default=(1, 0))
