"""CoNLL column files: one token a line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pslearn._common import as_cell
from pslearn._text import tokenize
from pslearn.io._formats.comments import (
    CANDIDATES,
    MISSING,
    WORDS,
    Comments,
    comment_lines,
    stand_in,
)
from pslearn.io._formats.conll_layout import Layout
from pslearn.io._record import BLANKS, Evidence, ReadOptions, Record, is_tag
from pslearn.io._source import Source
from pslearn.io._table.columns import is_header
from pslearn.io._table.lines import DOCUMENT_MARK, commonest, data_lines, split_blanks
from pslearn.io._writer import Writer, agreed

_SUFFIXES = (".conll", ".conll03", ".conll2003", ".iob", ".iob2", ".bio", ".bmes", ".tsv")
_END_OF_PROSE = re.compile(r"[^\W\d_]{2}[.!?]$")


def evidence(source: Source, options: ReadOptions) -> Evidence:
    """Labels in one column, or lines so regular that they are no sentences."""
    told = options.columns, options.label_column, options.delimiter, options.header
    marked = any(line.startswith((DOCUMENT_MARK, "# pslearn.")) for line in source.sample[:20])
    if marked or any(option is not None for option in told):
        return Evidence.LABELS
    numbered = data_lines(source.sample[:2000])[:500]
    lines = [line for _, line in numbered]
    rows = [split_blanks(line) for line in lines]
    width, count = commonest(map(len, rows))
    if _has_labels(rows, width, options) or any(
        is_header(row, options) for row in rows[:1] if len(row) == width <= 4
    ):
        return Evidence.LABELS
    if width == 1:
        single = sum(len(line) < 100 and len(tokenize(line)) == 1 for line in lines)
        is_shaped = single >= 0.7 * len(lines) and (len(lines) > 1 or options.default != "text")
    else:
        tabbed = sum("\t" in line.strip(" \t") for line in lines) >= 0.9 * len(lines)
        last = [row[-1] for row in rows if len(row) == width]
        capitals = 2 * sum(map(str.isupper, last)) > len(last) > 2
        is_shaped = tabbed or (capitals and count >= 0.9 * len(rows))
        if not is_shaped and options.default != "text":
            is_shaped = _is_regular(numbered, rows, width)
    named = source.suffix in _SUFFIXES
    return Evidence.SHAPE if is_shaped or named else Evidence.NONE


def _has_labels(rows: list[list[str]], width: int, options: ReadOptions) -> bool:
    def is_label(cell: str) -> bool:
        return is_tag(cell) or cell in (options.classes or ()) or cell in BLANKS

    def is_sure(cell: str) -> bool:
        return cell not in BLANKS and is_label(cell) and (len(cell) > 2 or cell == "O")

    if width == 1:
        return any(len(row) == 2 and len(row[1]) > 2 and is_tag(row[1]) for row in rows)
    full = [row for row in rows if len(row) == width]
    last = [row[-1] for row in full]
    mostly = 3 * len(full) > len(rows) and 2 * sum(map(is_label, last)) > len(last)
    if mostly and any(map(str.isalnum, "".join(last))):
        return True
    ends = [row[-1] for row in rows if len(row) > 1]
    columns = [ends, *zip(*full, strict=True)] if len(full) > 1 else [ends]
    return 2 * len(full) > len(rows) and any(
        5 * sum(map(is_sure, cells)) > 4 * len(cells) for cells in columns
    )


def _is_regular(numbered: list[tuple[int, str]], rows: list[list[str]], width: int) -> bool:
    """Whether the lines have one width, and end in what is a small set of labels."""
    last = [row[-1] for row in dict.fromkeys(map(tuple, rows)) if len(row) == width]
    widths = Counter(map(len, rows))
    if widths[width] + widths[width - 1] < 0.75 * len(rows) or 2 * widths[width] < len(rows):
        return False
    if 2 * sum(bool(_END_OF_PROSE.search(cell)) or cell in ".!?" for cell in last) >= len(last):
        return False
    steps = [after - before for (before, _), (after, _) in pairwise(numbered)]
    in_blocks = width == 2 and 1 in steps and max(steps) > 1
    coded = all(cell == cell.upper() or "=" in cell for cell in last) and (
        width == 2 or len(rows) > 1
    )
    return in_blocks or coded or len(set(last)) <= 0.75 * len(last)


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    layout = Layout(source, options)
    columns, width, tabbed = layout.columns, layout.width, layout.tabbed
    top, names = layout.top, layout.names
    separator, other = "\t " if tabbed else " \t"
    comments = Comments(source, columns.labels)
    rows: list[list[str]] = []
    numbers: list[int] = []
    for number, line in source.lines():
        cells = line.split(separator)
        if len(cells) != width or other in line or "" in cells or line[0] in "#-":
            if not line.strip(" \t") or line.startswith(DOCUMENT_MARK):
                if rows:
                    yield comments.applied(columns.record(rows, numbers))
                    rows, numbers = [], []
                continue
            if line[0] == "#" and comments.take(number, line):
                continue
            if number <= top or (line[0] == "#" and layout.is_comment(number, line, rows)):
                continue
            cells = layout.mend(number, line)
        if number > top and cells != names:
            rows.append(cells)
            numbers.append(number)
    if rows:
        yield comments.applied(columns.record(rows, numbers))
    columns.labels.finish()


class ConllWriter(Writer):
    """Tab-separated columns. Comments hold the text and metadata, and declare _ and | if used."""

    def start(self) -> None:
        self._declared: set[str] = set()
        self._plain: set[str] = set()

    def write(self, record: Record) -> None:
        if not record.items:
            self.lose("an empty sequence is left out")
            return
        pairs = dict(record.meta or {})
        words = self.words(record)
        if record.text is not None and record.text != " ".join(words):
            pairs["text"] = record.text
        cells = [self._cell(word) for word in words]
        if cells != words:
            pairs[WORDS] = {str(i): word for i, word in enumerate(words) if word != cells[i]}
        for place, item in enumerate(record.items):
            if isinstance(item, tuple):
                cells[place] = "\t".join([cells[place], *(self._changed(x) for x in item[1:])])
        labels = [self._label(agreed(label, self)) for label in record.labels]
        lines = comment_lines(pairs) + list(map("\t".join, zip(cells, labels, strict=True)))
        self.print("\n".join(lines) + "\n")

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
        return cell

    def _declare(self, key: str, mark: str) -> None:
        if mark not in self._declared:
            self._declared.add(mark)
            self.print(f"# {key} = {mark}")
