"""What every sequence reader takes and gives: options, records, and labels cleaned of spelling."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from pslearn._text import Offsets, split_tag
from pslearn.io._diagnostics import show
from pslearn.io._source import Source
from pslearn.io._standoff import Annotation

MAX_LABELS = 1 << 16
MAX_LABEL_LENGTH = 1000
# How tools spell "no label". They are only missing where the user or the format says so.
BLANKS = frozenset(["", "_", "-", "?", "-1", "-100", "*"])

Column = int | str


class Evidence(IntEnum):
    """How surely a file or a record is of some format. The format with the most reads it."""

    NONE = 0
    SHAPE = 1  # It has the format's shape, as other things may.
    LABELS = 2  # And labels stand where the format has them.
    LAYOUT = 3  # It has the format's separators, header or attributes.
    SYNTAX = 4  # It parses as the format, which little else does.
    SIGNATURE = 5  # It names its format, by a magic number, a declaration or a tool's own keys.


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
    # The classes of the model that the file is for, as strings.
    classes: Collection[str] | None = None
    # What a file is read as if no format claims it. Without one, that is an error.
    default: str | None = None

    def __post_init__(self) -> None:
        if self.candidates is not None and not (
            isinstance(self.candidates, str) and self.candidates
        ):
            raise ValueError(
                f"candidates is the text between candidate labels, such as '|', not "
                f"{self.candidates!r}"
            )
        if self.delimiter is not None and not (
            isinstance(self.delimiter, str)
            and len(self.delimiter) == 1
            and self.delimiter not in '"\r\n'
        ):
            raise ValueError(
                f"delimiter is one character, such as ',' or a tab, not {self.delimiter!r}"
            )

    @property
    def has_annotators(self) -> bool:
        return isinstance(self.label_column, list | tuple | slice | range)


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
    # Each annotator's character spans, if the labels were made from those.
    marked: Mapping[Any, Annotation] | None = None
    # The names that its annotation tool knows its text and its labels by.
    controls: Mapping[str, str] | None = None

    def line_of(self, position: int) -> int:
        return self.line if self.lines is None else self.lines[position]


def is_tag(cell: str) -> bool:
    """Whether this is O or a span tag such as B-PER."""
    return cell == "O" or (split_tag(cell)[0] != "O" and (len(cell) > 1 or cell.isupper()))


class LabelParser:
    """Turns labels as a file spells them into labels as `fit` takes them, and notes doubts."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._separator = source, options.candidates
        missing = options.missing_label
        if missing is None:
            missing = ["?"] if options.has_annotators else []
        elif not isinstance(missing, list | tuple | set | frozenset):
            missing = [missing]
        self.missing = {"", *map(str, missing)}
        # A model that has no such class shows that these stand for no label.
        self._unscored = BLANKS.difference(options.classes) if options.classes else frozenset()
        self._names = _names_by_number(options.label_names)
        self._known: dict[Any, Any] = {None: None}
        self._first_line: dict[Any, int] = {}
        self.span_types: set[Any] = set()

    def __call__(self, cells: Sequence[Any], lines: Sequence[int] | int) -> list[Any]:
        """Convert strings, integers and None. `lines` has the line of each, or of all."""
        known = self._known
        try:
            labels = [known[cell] for cell in cells]
        except KeyError:
            each = [lines] * len(cells) if isinstance(lines, int) else lines
            labels = [self.one(cell, line) for cell, line in zip(cells, each, strict=True)]
        if self._separator:
            return [set(label) if type(label) is set else label for label in labels]
        return labels

    def one(self, cell: Any, line: int) -> Any:
        if cell not in self._known:
            if len(self._known) > MAX_LABELS:
                raise self._source.error(
                    line,
                    f"the file is over the limit of {MAX_LABELS:,} different labels at "
                    f"{show(cell)}; check that label_column= points at the labels",
                )
            self._known[cell] = self._convert(cell, line)
        return self._known[cell]

    def declare(self, missing: str | None = None, separator: str | None = None) -> None:
        """Take, from here on, what the file itself says of its spelling."""
        if missing is not None and missing not in self.missing:
            self.missing.add(missing)
            self._known.pop(missing, None)
        if separator and not self._separator:
            self._separator, self._known = separator, {None: None}

    def name(self, cell: Any, line: int) -> Any:
        """Return one label, stripped and renamed."""
        if isinstance(cell, str):
            if len(cell) > MAX_LABEL_LENGTH:
                raise self._source.error(
                    line,
                    f"the label {show(cell)} is over the limit of {MAX_LABEL_LENGTH:,} "
                    "characters; check that label_column= points at the labels",
                )
            cell = unicodedata.normalize("NFC", cell.strip())
        if self._names is None or str(cell) in self.missing:
            return cell
        if str(cell) in self._names:
            return self._names[str(cell)]
        if cell not in self._names.values():
            raise self._source.error(
                line, f"the label {show(cell)} is not in label_names; add it there"
            )
        return cell

    def finish(self) -> None:
        """Note what only shows once all labels have been seen."""
        texts = {label: line for label, line in self._first_line.items() if isinstance(label, str)}
        mostly_tags = 2 * sum(map(is_tag, texts)) > len(texts) and any(
            split_tag(label)[1] for label in texts
        )
        folded: dict[str, str] = {}
        expected = BLANKS | self.span_types
        for label, line in texts.items():
            key = unicodedata.normalize("NFKC", label).casefold()
            twin = folded.setdefault(key.rstrip(".") or key, label)
            parts = label.split("|")
            if twin != label:
                kind = "labels that differ only in case or spelling are kept apart"
                self._source.note(line, kind, (twin, label))
            elif len(parts) > 1 and all(is_tag(part) or part in texts for part in parts):
                if not any("=" in part for part in parts):
                    kind = "labels with | are kept whole; set candidates='|' to split them"
                    self._source.note(line, kind, label)
            elif " " in label and all(map(is_tag, label.split())):
                self._source.note(line, "a label is several tags, and is kept whole", label)
            elif mostly_tags and not is_tag(label) and label not in expected:
                self._source.note(line, "a label among span tags is not one itself", label)

    def _convert(self, cell: Any, line: int) -> Any:
        if (spelled := str(cell).strip()) in self._unscored and spelled not in self.missing:
            kind = "a label that the model lacks is read as missing; set missing_label= to say so"
            self._source.note(line, kind, cell)
            return None
        parts = [cell]
        if self._separator and isinstance(cell, str) and cell.strip() not in self.missing:
            parts = [part for part in cell.split(self._separator) if part.strip()] or parts
        names = [self.name(part, line) for part in parts]
        if any(str(name) in self.missing for name in names):
            return None
        for name in names:
            self._first_line.setdefault(name, line)
        return set(names) if len(set(names)) > 1 else names[0]


def _names_by_number(names: Any) -> dict[str, Any] | None:
    if names is None:
        return None
    if isinstance(names, list | tuple):
        names = dict(enumerate(names))
    if not isinstance(names, Mapping) or not all(
        isinstance(name, str | int) for name in names.values()
    ):
        raise ValueError(f"label_names is a list or a dict of names, not {show(names)}")
    if all(isinstance(key, str) and isinstance(value, int) for key, value in names.items()):
        return {str(number): name for name, number in names.items()}
    return {str(key): name for key, name in names.items()}
