"""From labels as a file spells them to labels as `fit` takes them."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pslearn._common import param
from pslearn._core.standoff import looked_up
from pslearn._text import split_tag
from pslearn.io._diagnostics import show
from pslearn.io._record import ReadOptions
from pslearn.io._source import Source

MAX_LABELS = 1 << 16
MAX_LABEL_LENGTH = 1000
_NAMES = param("label_names", python="label_names")
# How tools spell "no label". They are only missing where the user or the format says so.
BLANKS = frozenset(["", "_", "-", "?", "-1", "-100", "*"])


def is_tag(cell: str) -> bool:
    """Whether this is O or a span tag such as B-PER."""
    return cell == "O" or (split_tag(cell)[0] != "O" and (len(cell) > 1 or cell.isupper()))


def are_labels(cells: Sequence[str], options: ReadOptions) -> bool:
    """Whether most cells, blanks apart, are span tags or classes of the model.

    In what may be plain text, words such as I-95 or B count only beside an O.
    """
    counts = Counter(cells)
    trusts_tags = "O" in counts or options.default != "text"
    known = options.classes or ()
    blank = sum(counts[cell] for cell in BLANKS)
    sure = sum(
        count
        for cell, count in counts.items()
        if cell not in BLANKS
        and (cell in known or (trusts_tags and is_tag(cell) and (len(cell) > 2 or "O" in counts)))
    )
    return 2 * sure > len(cells) - blank and 2 * (sure + blank) > len(cells)


class LabelParser:
    """Converts the labels of one file, each distinct one once, and notes doubts."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._separator = source, options.candidates
        self.missing = options.missing
        # A model that has no such class shows that these stand for no label.
        self._unscored = BLANKS.difference(options.classes) if options.classes else frozenset()
        self._names = _names_by_number(options.label_names)
        self._known: dict[Any, Any] = {None: None}
        self._first_line: dict[Any, int] = {}
        self.span_types: set[Any] = set()

    def __call__(self, cells: list[Any], lines: Sequence[int] | int) -> list[Any]:
        """Convert strings, integers and None. `lines` has the line of each, or of all."""
        try:
            labels = looked_up(cells, self._known)
        except KeyError:
            each = [lines] * len(cells) if isinstance(lines, int) else lines
            labels = [self.one(cell, line) for cell, line in zip(cells, each, strict=True)]
        if self._separator:
            return [set(label) if type(label) is set else label for label in labels]
        return labels

    def one(self, cell: Any, line: int) -> Any:
        if cell not in self._known:
            if len(self._known) > MAX_LABELS:
                message = f"the file is over the limit of {MAX_LABELS:,} different labels"
                raise self._source.error(line, message, "label_column")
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
                message = f"{show(cell)} is over a label's limit of {MAX_LABEL_LENGTH:,} characters"
                raise self._source.error(line, message, "label_column")
            cell = unicodedata.normalize("NFC", cell.strip())
        if self._names is None or str(cell) in self.missing:
            return cell
        if str(cell) in self._names:
            return self._names[str(cell)]
        if cell not in self._names.values():
            raise self._source.error(line, f"the label {show(cell)} is not in " + _NAMES)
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
            elif (
                len(parts) > 1 and "=" not in label and all(is_tag(x) or x in texts for x in parts)
            ):
                self._source.note(line, "labels with | are kept whole", label, "candidates")
            elif " " in label and all(map(is_tag, label.split())):
                self._source.note(line, "a label is several tags, and is kept whole", label)
            elif mostly_tags and not is_tag(label) and label not in expected:
                self._source.note(line, "a label among span tags is not one itself", label)

    def _convert(self, cell: Any, line: int) -> Any:
        if (spelled := str(cell).strip()) in self._unscored and spelled not in self.missing:
            kind = "a label that the model lacks is read as missing"
            self._source.note(line, kind, cell, "missing_label")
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
        raise ValueError(_NAMES + f" is a list or a dict of names, not {show(names)}")
    if all(isinstance(key, str) and isinstance(value, int) for key, value in names.items()):
        return {str(number): name for name, number in names.items()}
    return {str(key): name for key, name in names.items()}
