"""The span that readers, rules, metrics and writers share."""

from typing import Any, NamedTuple


class Span(NamedTuple):
    """A labelled stretch of tokens or of characters. The end is exclusive.

    It equals, and prints as, the plain triple that users see. A label of None marks a stretch
    whose label is not known.
    """

    start: int
    end: int
    label: Any

    def __repr__(self) -> str:
        return repr(tuple(self))
