"""CoNLL column files: one token a line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise

from pslearn._core.delimited import Run
from pslearn._text import tokenize
from pslearn.io._labels import are_labels, is_tag
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table.cells import (
    DOCUMENT_MARK,
    ELEMENT,
    Kind,
    Row,
    commonest,
    split_blanks,
    stripped,
    used,
)
from pslearn.io._table.columns import Columns
from pslearn.io._table.comments import (
    Comments,
)
from pslearn.io._table.layout import TableLayout, misfit
from pslearn.io._table.names import is_header
from pslearn.io._table.reader import HEAD_ROWS, Table, read_table

_SUFFIXES = (".conll", ".conll03", ".conll2003", ".iob", ".iob2", ".bio", ".bmes", ".tsv")
_END_OF_PROSE = re.compile(r"[^\W\d_]{2}[.!?]$")
_EVIDENCE_LINES = 300


def evidence(source: Source, options: ReadOptions) -> Evidence:
    """Labels in one column, or lines so regular that they are no sentences."""
    if any(line.startswith("# pslearn.") for line in source.sample[:20]):
        return Evidence.SIGNATURE
    told = options.columns, options.label_column, options.delimiter, options.header
    marked = any(line.startswith(DOCUMENT_MARK) for line in source.sample[:20])
    numbered = _data_lines(source.sample, _EVIDENCE_LINES)
    lines = [line for _, line in numbered]
    rows = [split_blanks(line) for line in lines]
    width = commonest(map(len, rows))[0]
    has_header = any(is_header(row, options) for row in rows[:1] if len(row) == width <= 4)
    if marked or has_header or told != (None,) * 4 or _has_labels(rows, width, options):
        return Evidence.LABELS
    # Where plain text is the alternative, columns would drop words, and so need more to show.
    may_be_text = options.default == "text"
    rests = [line.strip(" \t").partition("\t")[2] for line in lines]
    if sum(map(bool, rests)) >= 0.9 * len(lines) > 0:
        is_shaped = not may_be_text or 2 * sum(" " in rest for rest in rests) < len(rests)
    elif width == 1:
        single = sum(len(line) < 100 and len(tokenize(line)) == 1 for line in lines)
        is_shaped = single >= 0.7 * len(lines) and not (lines == [] and "<" in source.sample[0])
        is_shaped &= not may_be_text or (len(rows) > 1 and max(map(len, rows)) == 1)
    else:
        has_signs = any(row[0] in ".,!?" and row[-1] == row[-1].upper() for row in rows)
        is_shaped = (has_signs or not may_be_text) and _is_regular(numbered, rows, width)
    return Evidence.SHAPE if is_shaped or source.suffix in _SUFFIXES else Evidence.NONE


def _has_labels(rows: list[list[str]], width: int, options: ReadOptions) -> bool:
    """Whether some column is mostly labels. In a file of lone words, one tag is enough."""
    if width == 1:
        seconds = [row[1] for row in rows if len(row) == 2 and len(row[1]) > 2]
        return any(are_labels([cell], options) for cell in seconds if is_tag(cell))
    full = [row for row in rows if len(row) == width]
    ends = [row[-1] for row in rows if len(row) > 1]
    columns = [ends, *zip(*full, strict=True)] if len(full) > 1 else [ends]
    return 3 * len(full) > len(rows) and any(are_labels(cells, options) for cells in columns)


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
    return read_table(_ColumnTable(source, options))


class _ColumnTable(Table):
    """If it is `tabbed`, tabs alone separate the columns, and a space is part of its token."""

    comments: Comments
    has_ids = False

    def head(self) -> list[Row]:
        sample, delimiter = self.source.sample, self.options.delimiter
        lines = _data_lines(sample, HEAD_ROWS)
        texts = [line for _, line in lines]
        self.tabbed = delimiter == "\t" if delimiter else _is_tabbed(texts)
        if len(lines) == HEAD_ROWS and not is_tag(texts[-1].rpartition("\t")[2].split(" ")[-1]):
            # The first labels may come later, and would make their lines wider.
            width = commonest(map(len, map(str.split, texts)))[0]
            rest = enumerate(sample[lines[-1][0] :], lines[-1][0] + 1)
            wider = ((n, x) for n, x in rest if len(x.split()) > width and _is_data(x))
            lines += islice(wider, HEAD_ROWS)
        return [(number, self._split(line)) for number, line in lines]

    def body(self, columns: Columns) -> Iterator[Row | Run]:
        self.comments = Comments(self.source, columns.labels)
        is_inside = False  # Whether a sentence has begun.
        for part in self.splitter(columns, "\t" if self.tabbed else " "):
            if isinstance(part, Run):
                is_inside = not part.closes
                yield part
                continue
            number, line = part
            cells = self._cells(number, line, columns.layout)
            if line[:1] == "#" and self.comments.take(number, line):
                continue
            if line[:1] != "#" or (
                not columns.is_numbered and _is_token(line, cells, columns.layout, is_inside)
            ):
                is_inside = bool(used(cells))
                yield number, cells

    def fit(self, number: int, cells: list[str], columns: Columns) -> list[str]:
        layout, word = columns.layout, columns.items[0]
        extra = len(cells) - layout.width
        if self.tabbed and extra < 0 and len(cells) > 1 and columns.annotators:
            return cells + [""] * -extra
        if self.tabbed and extra > 0 and columns.is_numbered and is_tag(cells[columns.label or 0]):
            return cells  # The columns that are read are counted from the left.
        if not self.tabbed and extra > 0 and _has_spaced_word(cells, word, layout):
            token = " ".join(cells[word : word + extra + 1])
            kind = "a line has too many columns; its token is read with spaces"
            self.source.note(number, kind, token)
            return [*cells[:word], token, *cells[word + extra + 1 :]]
        return super().fit(number, cells, columns)

    def _split(self, line: str) -> list[str]:
        return stripped(line.split("\t")) if self.tabbed else split_blanks(line)

    def _cells(self, number: int, line: str, layout: TableLayout) -> list[str]:
        """A line's cells, under the file's other separator if only that makes them fit."""
        if ELEMENT.fullmatch(line) or line.startswith(DOCUMENT_MARK):
            return [DOCUMENT_MARK if line[0] == "-" else line.strip()]
        cells, width = self._split(line), layout.width
        if used(cells) <= width <= len(cells) or number <= layout.top or self.options.delimiter:
            return cells
        other = split_blanks(line) if self.tabbed else stripped(line.rstrip(" \t").split("\t"))
        if len(other) == width > 1 and (not self.tabbed or layout.last.surely(other[-1])):
            return other
        # An indented label has lost its word, and a lone cell with spaces may end in a label.
        is_label = line[:1] == " " and layout.last.surely(line.strip())
        may_hold_label = len(other) == width and not layout.last.has_tags and line[:1] not in "#"
        if len(cells) == 1 and (is_label or may_hold_label):
            raise misfit(self.source, number, cells, width)
        return cells


def _is_token(line: str, cells: list[str], layout: TableLayout, is_inside: bool) -> bool:
    """Whether a line that starts with # has the file's columns and a label, or lacks just that."""
    last, is_bare = layout.last, cells[0] == "#"
    if " " in cells[0] or (line.startswith("###") and not line.strip("#")):
        return False
    if not used(cells) <= layout.width <= len(cells):
        may_lack_label = len(cells) == layout.width - 1 and (is_inside or layout.has_short_rows)
        return may_lack_label and (len(cells) == 1 or cells[-1] in {"#", *layout.values[-2]})
    label = cells[layout.width - 1]
    is_label = last.surely(label) if last.kind is Kind.TEXT else last.maybe(label)
    is_placed = (is_inside or "\t" in line) and not (last.has_tags and is_bare)
    return layout.width == 1 or label == "#" or is_label or is_placed


def _has_spaced_word(cells: list[str], word: int, layout: TableLayout) -> bool:
    """Whether the cells after a longer word fit their columns, and the extra ones fit none."""
    stop = word + 1 + len(cells) - layout.width
    if word + 1 >= layout.width or not layout.last.surely(cells[-1]):
        return False
    extra = [cell for cell in cells[word + 1 : stop] if cell == "O" or len(cell) > 1]
    fits = (layout.last.surely(cell) or cell in layout.values[word + 1] for cell in extra)
    between = zip(cells[stop:-1], layout.values[word + 1 :], strict=False)
    return not any(fits) and all(cell in values for cell, values in between)


def _is_data(line: str) -> bool:
    """Whether a line is surely neither blank, nor a mark, nor a comment."""
    if line[:1] == "#":
        return len(cells := split_blanks(line)) == 2 and is_tag(cells[1])
    is_mark = line[:1] in "-<" and (line.startswith(DOCUMENT_MARK) or ELEMENT.fullmatch(line))
    return bool(line.strip(" \t")) and not is_mark


def _data_lines(sample: list[str], count: int) -> list[tuple[int, str]]:
    lines = list(islice(((n, line) for n, line in enumerate(sample, 1) if _is_data(line)), count))
    hashed = ((n, line) for n, line in enumerate(sample, 1) if line[:1] == "#")
    return lines or [(n, line) for n, line in hashed if "\t" in line or is_tag(line.split()[-1])]


def _is_tabbed(lines: list[str]) -> bool:
    """Whether cutting at tabs alone gives lines of one width as often as cutting at all blanks."""
    rows = [line.split("\t") for line in lines if "\t" in line]
    if not rows or (len(rows) > 2 and not any(row[0] for row in rows)):
        return False
    by_blanks = [len(split_blanks(line)) for line in lines if "\t" in line or " " in line.strip()]
    tabs, blanks = commonest(map(len, rows))[1], commonest(by_blanks)[1]
    spaced = sum(any(" " in cell.strip() for cell in row) for row in rows)
    return tabs > blanks or (tabs == blanks and not (len(rows) > 2 and spaced > 0.9 * len(rows)))
