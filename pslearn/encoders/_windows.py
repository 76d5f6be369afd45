"""Overlapping windows over a text's pieces, or along one side of an image."""

from typing import NamedTuple

MARGIN_SHARE = 1 / 8  # of a window, at each inner edge, is context only


class Window(NamedTuple):
    """The model reads the places ``start:stop``, for the vectors of ``first:last``."""

    start: int
    first: int
    last: int
    stop: int

    @property
    def inner(self) -> slice:
        """Where ``first:last`` lies in what the model reads."""
        return slice(self.first - self.start, self.last - self.start)


def windows(length: int, size: int) -> list[Window]:
    """Windows that give every place its vector once, with context on both sides."""
    margin = int(size * MARGIN_SHARE)
    found, first = [], 0
    while first < length:
        start = max(min(first - margin, length - size), 0)
        stop = min(start + size, length)
        last = stop if stop == length else stop - margin
        found.append(Window(start, first, last, stop))
        first = last
    return found
