"""Writing CoNLL columns."""

from typing import Any

from pslearn._common import as_cell
from pslearn._core.standoff import are_strings
from pslearn.io._record import Record
from pslearn.io._table.comments import (
    CANDIDATES,
    MISSING,
    NESTED,
    WORDS,
    comment_lines,
    stand_in,
)
from pslearn.io._writer import Writer, agreed


class ConllWriter(Writer):
    """Tab-separated columns. Comments hold the text and metadata, and declare _ and | if used."""

    def start(self) -> None:
        self._declared: set[str] = set()
        self._plain: set[str] = set()
        self._as_they_are: set[str] = set()  # The labels that have needed no care.

    def write(self, record: Record) -> None:
        if not record.items:
            self.lose("an empty sequence is left out")
            return
        pairs = dict(record.meta or {})
        cells = words = self.words(record)
        text = " ".join(words)
        if record.text is not None and record.text != text:
            pairs["text"] = record.text
        is_plain = text.isprintable() and text.count(" ") < len(words) and "-D" not in text
        if self.for_spreadsheet or not is_plain or "" in words:
            cells = [self._cell(word) for word in words]
        if cells != words:
            pairs[WORDS] = {str(i): word for i, word in enumerate(words) if word != cells[i]}
        if words is not record.items:
            rests = (item[1:] * isinstance(item, tuple) for item in record.items)
            pairs_of = zip(cells, rests, strict=True)
            cells = ["\t".join([cell, *map(self._changed, rest)]) for cell, rest in pairs_of]
        labels, nested = self.layers(record)
        if nested:
            pairs[NESTED] = list(map(list, nested))
        if not are_strings(labels) or not self._as_they_are.issuperset(labels):
            labels = [self._label(agreed(label, self)) for label in labels]
        lines = map("\t".join, zip(cells, labels, strict=True))
        self.print("\n".join([*(comment_lines(pairs) if pairs else ()), *lines, ""]))

    def _cell(self, word: str) -> str:
        # Inside a token, a space stays: the tabs show that it is no separator.
        is_plain = word.isprintable() and word == word.strip() and not word.startswith(("# ", "-D"))
        cell = word if word and is_plain else stand_in(word)
        return as_cell(cell) if self.for_spreadsheet else cell

    def _changed(self, value: Any) -> str:
        cell = self._cell(str(value))
        if cell != value:
            self.lose("a label or column that is no plain text is respelled", value)
        return cell

    def _label(self, label: Any) -> str:
        if isinstance(label, set | frozenset):
            self._declare(CANDIDATES, "|")
            return "|".join(sorted(map(self._label, label)))
        if label is None:
            self._declare(MISSING, "_")
            return "_"
        cell = self._changed(label)
        self._plain.update({"_"} & {cell}, {"|"} & set(cell))
        if self._plain & self._declared:
            self.lose("_ or | is both in a label and the mark of a partial label", label)
        if cell == label and cell != "_" and "|" not in cell:
            self._as_they_are.add(cell)
        return cell

    def _declare(self, key: str, mark: str) -> None:
        if mark not in self._declared:
            self._declared.add(mark)
            self.print(f"# {key} = {mark}")
