"""The layout of a column file: its separator, its width, and the lines that are not data.

The format has no standard, so these are inferred from a sample. A later line that does not fit
them is an error, unless it can be read in one way only.
"""

import re
from collections import Counter
from itertools import pairwise

from pslearn.io._diagnostics import FormatError, show
from pslearn.io._record import ReadOptions, is_tag
from pslearn.io._source import Source
from pslearn.io._table.columns import Columns, LabelLook, is_header, is_label_name, plain
from pslearn.io._table.lines import commonest, data_lines, split_blanks, split_tabs

_MAX_TITLE_LINES = 10
_SURELY_COMPLETE = 20  # Lines that all have a label, after which one that lacks it is a title.
_NUMBER = re.compile(r"([0-9]{1,9})(?:\.0)?")
_CHUNKS = {"B-NP", "I-NP"}


class Layout:
    """What a sample says of a file: its separator, its width, and where its data starts."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._options = source, options
        lines = data_lines(source.sample)
        self.top = 0
        self.names: list[str] = []
        header = self._find_header(lines)
        lines = [(number, line) for number, line in lines if number > self.top]
        texts = [line for _, line in lines]
        self.tabbed = options.delimiter == "\t" if options.delimiter else _is_tabbed(texts)
        if header is not None and "\t" in header and options.delimiter is None:
            # Rows with empty cells can pass for aligned columns, but for their number.
            self.tabbed |= len(split_tabs(header)) > max(
                map(len, map(split_blanks, texts)), default=0
            )
        self._split = split_tabs if self.tabbed else split_blanks
        rows = [self._split(line) for line in texts]
        if header is not None:
            self.names = self._split(header)
        elif options.header is None:
            rows = rows[self._skip_title(lines, rows) :]
        self.width = _width(rows, options)
        has_label_name = any(is_label_name(plain(name)) for name in self.names)
        self._numbered = not has_label_name and _is_numbered(rows, options)
        if self._numbered and self.tabbed and all(len(r) > 2 and is_tag(r[2]) for r in rows):
            self.width = min(map(len, rows))  # As in MultiNERD, where entities have more columns.
        if self.tabbed and (options.has_annotators or isinstance(options.label_column, int)):
            self.width = max(self.width, commonest(line.count("\t") + 1 for line in texts)[0])
        if self.names and (self.tabbed or len(self.names) == self.width + 1):
            self.width = max(self.width, len(self.names))
        full = [row for row in rows if len(row) == self.width]
        self._values = [set(cells) for cells in zip(*full, strict=True)]
        self._look = LabelLook([row[-1] for row in full] if self.width > 1 else [], options)
        self._before_label = {row[-2] for row in full if self.width > 1}
        self._has_short = any(len(row) == self.width - 1 for row in rows)
        if self._numbered:
            self.columns = self._after_numbers([row for row in rows if len(row) >= self.width])
        else:
            self.columns = Columns(source, options, self.width, self.names)
            self.columns.note_doubts(full)

    def _after_numbers(self, rows: list[list[str]]) -> Columns:
        """The word follows the number, and the labels are the first column of entity tags."""
        source, options = self._source, self._options
        cells = list(zip(*rows, strict=False))[: self.width]
        tagged = [
            place
            for place in range(2, len(cells))
            if set(cells[place]) == {"O"} or LabelLook(cells[place], options).spans
        ]
        tagged = [place for place in tagged if _CHUNKS.isdisjoint(cells[place])] or tagged
        is_once = sum(row[0] == rows[0][0] for row in rows) == 1
        if options.columns is None and is_once and not self.names:
            kind = "the first column is all numbers that count the lines, and is not read; set "
            source.note(None, kind + "columns=0 if they are the words")
        for other in tagged[1:] if options.label_column is None else ():
            # GermEval's second column has only the spans that lie inside those of its first.
            pairs = set(zip(cells[tagged[0]], cells[other], strict=True)) - {("O", "O")}
            if any(a == "O" for a, _ in pairs) or all(b != "O" for _, b in pairs):
                kind = "several columns hold tags, and the first is read; choose one, or a range "
                source.note(None, kind + "of annotators, with label_column=")
        label = tagged[0] if tagged else None
        return Columns(source, options, self.width, self.names, word=1, label=label, keys=[0])

    def is_comment(self, number: int, line: str, sentence: list[list[str]]) -> bool:
        cells = split_blanks(line)
        if self._numbered:
            return True
        if self.tabbed and "\t" in line.rstrip(" \t") and not line.startswith("# "):
            opens = cells[0] == "#" and not sentence and self._look.spans
            return opens and not any(map(self._look.maybe, cells[1:]))
        if self.tabbed and "\t" not in line and len(cells) > 1:
            return len(cells) != self.width or not self._look.surely(cells[-1])
        if self.width == 1 or line == "#" * len(line) != "#":
            return len(cells) > 1 or (len(line) > 2 and not line.strip("#") and not sentence)
        if len(cells) == self.width - 1:
            fits = self.width == 2 or cells[-1] in self._before_label or cells[-1] == "#"
            return not (fits and (sentence or self._has_short or (self.tabbed and "\t" in line)))
        if len(cells) != self.width or "=" in cells[1:-1]:
            return True
        label = cells[-1]
        if "\t" in line or self._look.surely(label) or label == "#":
            return False
        if self._look.maybe(label) and (sentence or cells[0] != "#" or not label[0].isalpha()):
            return self.tabbed
        if self._look.maybe(label):
            self._source.note(number, "a comment that could also be a token is skipped", line)
        return True

    def mend(self, number: int, line: str) -> list[str]:
        """Return the `width` cells of a line that is padded, short or separated another way."""
        cells, width = self._split(line), self.width
        if len(cells) == width:
            return cells
        if len(cells) > width and self._numbered and self.tabbed and is_tag(cells[2]):
            return cells[:width]
        explicit = self.tabbed and line.count("\t") + 1 >= width
        if len(cells) < width and explicit:
            return cells + [""] * (width - len(cells))
        other = split_blanks(line) if self.tabbed else split_tabs(line)
        if len(other) == width and not self._options.delimiter:
            if not self.tabbed or (width > 1 and self._look.surely(other[-1])):
                return other
            if "\t" not in line and self._look.maybe(other[-1]) and not self._look.spans:
                raise self._misfit(number, line, cells)
        if len(cells) == width - 1 and self._lacks_only_label(cells, line):
            return [*cells, ""]
        if self.tabbed and self._options.has_annotators and 1 < len(cells) < width:
            return cells + [""] * (width - len(cells))
        if len(cells) > width > 1 and not self.tabbed and self._has_spaced_word(cells):
            start = self.columns.items[0]
            stop = start + len(cells) - width + 1
            word = " ".join(cells[start:stop])
            self._source.note(
                number, "a line has too many columns; its token is read with spaces", word
            )
            return [*cells[:start], word, *cells[stop:]]
        raise self._misfit(number, line, cells)

    def _has_spaced_word(self, cells: list[str]) -> bool:
        """Whether the cells after a longer word fit their columns, and the extra ones fit none."""
        start = self.columns.items[0] + 1
        stop = start + len(cells) - self.width
        if start >= self.width or not self._values or not self._look.surely(cells[-1]):
            return False
        if any(
            self._look.surely(cell) or cell in self._values[start]
            for cell in cells[start:stop]
            if cell == "O" or (len(cell) > 1 and (cell.isalpha() or is_tag(cell)))
        ):
            return False
        between = zip(cells[stop:-1], self._values[start:], strict=False)
        return all(cell in values for cell, values in between)

    def _lacks_only_label(self, cells: list[str], line: str) -> bool:
        last = cells[-1]
        if self.width - 1 in self.columns.items or self._options.has_annotators:
            return False
        if self.width == 2:
            # " O" is a label that has lost its token; "O" or "I" alone may well be a word.
            is_word = line[0] not in " \t" and (len(last) == 1 or last in self._before_label)
            return is_word or not self._look.surely(last)
        if self._look.surely(last):
            return False
        return self._look.spans or last in self._before_label or not self._look.seen

    def _misfit(self, number: int, line: str, cells: list[str]) -> FormatError:
        remedy = (
            "Add what is absent, with _ for a label that is not known (missing_label=_)"
            if len(cells) < self.width
            else "If a token has a space in it, separate the columns with tabs"
        )
        return self._source.error(
            number,
            f"{show(line)} has {len(cells)} column{'s' * (len(cells) != 1)} where the file has "
            f"{self.width}. {remedy}; if this is no column file, set format=",
        )

    def _find_header(self, lines: list[tuple[int, str]]) -> str | None:
        if self._options.header is False:
            return None
        last_cells = Counter(split_blanks(line)[-1] for _, line in lines)
        for place, (number, line) in enumerate(lines[:_MAX_TITLE_LINES]):
            cells = split_tabs(line) if "\t" in line else split_blanks(line)
            repeats = sum(other == line for _, other in lines)
            if is_tag(cells[-1]) and not self._options.header:
                break
            is_name = last_cells[split_blanks(line)[-1]] == repeats
            if self._options.header or (is_name and is_header(cells, self._options)):
                self.top = number
                self._note_title(lines[:place])
                return line
        return None

    def _skip_title(self, lines: list[tuple[int, str]], rows: list[list[str]]) -> int:
        """Count the first lines that cannot be data, going by the lines below them."""
        sample, count = self._source.sample, 0
        while count < min(_MAX_TITLE_LINES, len(rows) - 2):
            row, below = rows[count], rows[count + 1 :]
            body = below[min(_MAX_TITLE_LINES, len(below) // 3) :]
            width = _width(body, self._options)
            look = LabelLook([each[-1] for each in body if len(each) == width], self._options)
            last = split_blanks(lines[count][1])[-1]
            if width == 1 or look.surely(last) or is_tag(last):
                break
            if len(row) == width and look.maybe(last):
                break
            number, line = lines[count]
            if len(row) == width - 1 or (len(row) < width and self.tabbed and "\t" in line):
                # It may be a token whose label is absent: surely so if others are, too.
                stands_alone = not sample[number].strip(" \t")
                is_phrase = self.tabbed and "\t" not in line and " " in line.strip()
                if any(len(each) < width for each in body):
                    break
                if not (stands_alone or is_phrase or len(body) >= _SURELY_COMPLETE):
                    kind = "the first line is read as a token with no label; remove it if a title"
                    self._source.note(number, kind, line)
                    break
            count += 1
        if count == _MAX_TITLE_LINES or (count > 1 and count == len(rows) - 2):
            return 0  # No title is this long: the lines are irregular throughout.
        if count:
            self.top = lines[count - 1][0]
            self._note_title(lines[:count])
        return count

    def _note_title(self, lines: list[tuple[int, str]]) -> None:
        for number, line in lines:
            kind = "a line above the data is skipped as a title; set header=False to keep it"
            self._source.note(number, kind, line)


def _is_tabbed(lines: list[str]) -> bool:
    """Whether tabs alone separate the columns, so that a space is part of a token."""
    lines = [line for line in lines if len(split_blanks(line)) > 1 or "\t" in line]
    with_tabs = [line for line in lines if "\t" in line.rstrip(" \t") or " " not in line.strip()]
    if not any("\t" in line.rstrip(" \t") for line in lines) or 2 * len(with_tabs) < len(lines):
        return False
    blanks = [len(split_blanks(line)) for line in with_tabs]
    tabs = [len(split_tabs(line)) for line in with_tabs]
    spaced = sum(by_blank > by_tab for by_blank, by_tab in zip(blanks, tabs, strict=True))
    if len(tabs) >= 3 and (spaced > 0.9 * len(tabs) or all(line[0] == "\t" for line in lines)):
        return False
    if all(line.count("\t") == lines[0].count("\t") for line in with_tabs) and len(set(tabs)) > 1:
        return True
    padded = any("\t\t" in line.rstrip(" \t") for line in lines) and len(set(blanks)) == 1
    return not padded and commonest(tabs)[1] >= commonest(blanks)[1]


def _width(rows: list[list[str]], options: ReadOptions) -> int:
    """The commonest width, or one more where most lines merely lack their label."""
    counts = Counter(map(len, rows))
    width = commonest(map(len, rows))[0]
    last = [row[-1] for row in rows if len(row) == width]
    if counts[width - 1] == counts[width] and width > 2:
        # A tie: the longer lines are the odd ones if the shorter ones end in labels too.
        shorter = [row[-1] for row in rows if len(row) == width - 1]
        if LabelLook(shorter, options).spans and LabelLook(last, options).spans:
            return width - 1
    longer = [row[-1] for row in rows if len(row) == width + 1]
    look = LabelLook(last, options)
    if not longer or (look.spans and width > 1):
        return width
    return width + (width == 1 or 2 * sum(map(look.surely, longer)) < len(longer))


def _is_numbered(rows: list[list[str]], options: ReadOptions) -> bool:
    """Whether the first column counts the tokens, from 0 or 1 in each sentence or throughout."""
    if len(rows) < 2 or options.columns == 0:
        return False
    if not any(_NUMBER.fullmatch(row[0]) for row in rows[:2]) or min(map(len, rows)) < 2:
        return False
    numbers = [int(found[1]) for row in rows if (found := _NUMBER.fullmatch(row[0]))]
    if len(numbers) < 0.85 * len(rows):
        return False
    steps = [after == before + 1 for before, after in pairwise(numbers) if after > 1]
    # In "1 O" and "2 CD" the numbers are the words.
    labelled = all(
        is_tag(row[1]) or row[1].isupper() for row in rows if row[1].isalpha() or is_tag(row[1])
    )
    is_word = max(map(len, rows)) == 2 and labelled
    return min(numbers) <= 1 and bool(steps) and sum(steps) >= 0.9 * len(steps) and not is_word
