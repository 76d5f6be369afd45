"""What every sequence reader takes and gives: options and records."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar

from pslearn._common import param
from pslearn._text import Offsets, Span

Column = int | str
S = TypeVar("S")


class Evidence(IntEnum):
    """How surely a file or a record is of some format. The format with the most reads it."""

    NONE = 0
    NAME = 1  # Only its name says so.
    SHAPE = 2  # It has the format's shape, as other things may.
    LABELS = 3  # And labels stand where the format has them.
    LAYOUT = 4  # It has the format's separators, header or attributes.
    SYNTAX = 5  # It parses as the format, which little else does.
    SIGNATURE = 6  # It names its format, by a magic number, a declaration or a tool's own keys.


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_sequences`, which documents them."""

    format: str | None = None
    columns: Column | Sequence[Column] | None = None
    label_column: Column | Sequence[Column] | slice | range | None = None
    sentence_column: Column | None = None
    delimiter: str | None = None
    header: bool | None = None
    missing_label: Any = None
    candidates: str | None = None
    label_names: Mapping[Any, Any] | Sequence[Any] | None = None
    tokenizer: Callable[[str], Iterable[tuple[int, int]]] | None = None
    # False when only the items are wanted, for tagging.
    labelled: bool = True
    # False when every record is kept anyway, so that a file need not be read twice.
    streaming: bool = True
    # The layers that the files of an archive have between them.
    layers: Sequence[str] = ()
    # The classes of the model that the file is for, as strings.
    classes: Collection[str] | None = None
    # What a file is read as if no format claims it. Without one, that is an error.
    default: str | None = None

    def __post_init__(self) -> None:
        if self.candidates is not None and not (
            isinstance(self.candidates, str) and self.candidates
        ):
            raise ValueError(
                param("candidates", python="candidates")
                + f" is the text between candidate labels, such as '|', not {self.candidates!r}"
            )
        if self.delimiter is not None and not (
            isinstance(self.delimiter, str)
            and len(self.delimiter) == 1
            and self.delimiter not in '"\r\n'
        ):
            raise ValueError(
                param("delimiter", python="delimiter")
                + f" is one character, such as ',' or a tab, not {self.delimiter!r}"
            )

    @property
    def has_annotators(self) -> bool:
        return isinstance(self.label_column, list | tuple | slice | range)

    @property
    def missing(self) -> set[str]:
        """The spellings of a missing label."""
        given = self.missing_label
        if given is None:
            return {"", "?" * self.has_annotators}
        is_several = isinstance(given, list | tuple | set | frozenset)
        return {"", *map(str, given if is_several else [given])}


@dataclass(slots=True)
class Annotation(Generic[S]):
    """One annotator's spans, in characters. If it is `complete`, the tokens outside them are O."""

    spans: list[S] = field(default_factory=list)
    complete: bool = True
    rejected: list[S] = field(default_factory=list)


class Record(NamedTuple):
    """One sequence. `text` and `offsets` are there when the file has running text."""

    items: list[Any]
    labels: list[Any]
    line: int
    text: str | None = None
    offsets: Offsets | None = None
    # The line of each item, where they are not all on `line`.
    lines: Sequence[int] | None = None
    # Its id and whatever else the user keeps with it.
    meta: Mapping[str, Any] | None = None
    # Each annotator's spans, if the file has those, with any that the labels cannot hold.
    marked: Mapping[Any, Annotation[Span]] | None = None
    # The names that its annotation tool knows its text and its labels by.
    controls: Mapping[str, str] | None = None

    def line_of(self, position: int) -> int:
        return self.line if self.lines is None else self.lines[position]


def crowd_labels(by_annotator: dict[Any, list[Any]], length: int) -> list[Any]:
    """For each item, a dict from annotator to label; None if nobody labelled it."""
    return [
        {name: own[i] for name, own in by_annotator.items() if own[i] is not None} or None
        for i in range(length)
    ]
