"""One sentence a line, of ``word/tag`` as in the Brown corpus, ``word|tag`` or ``word_TAG``."""

from collections.abc import Iterator

from pslearn._core.delimited import Run
from pslearn.io._diagnostics import show
from pslearn.io._labels import are_labels, is_tag
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table.cells import Row, split_blanks
from pslearn.io._table.columns import Columns
from pslearn.io._table.reader import Table, read_table

_SEPARATORS = "/|_"
_LONGEST_TAG = 40


def evidence(source: Source, options: ReadOptions) -> Evidence:
    rows = _sample(source)
    separator = _separator(rows)
    if separator is None or options.delimiter is not None:
        return Evidence.NONE
    tags = [token.rpartition(separator)[2] for row in rows for token in row]
    coded = 2 * sum(is_tag(tag) or tag.isupper() for tag in tags) > len(tags)
    if options.default == "text" and not are_labels(tags, options):
        # As plain text, no word is dropped. Only a tagged text has signs with a tag.
        words = (token.rpartition(separator)[0] for row in rows for token in row)
        if {*".,!?"}.isdisjoint(words):
            return Evidence.NONE
    if 2 * sum(len(row) == 1 for row in rows) > len(rows):
        # With | between its columns, one token a line is a table.
        return Evidence.LABELS if coded and separator != "|" and len(rows) > 1 else Evidence.NONE
    if separator == "_" and not coded:
        return Evidence.NONE
    worded = 3 * sum(any(map(str.isalpha, tag)) for tag in tags) > len(tags)
    return Evidence.SYNTAX if coded or (worded and len(tags) > 2) else Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    return read_table(_WordTagTable(source, options))


class _WordTagTable(Table):
    """Each token is a row, and each line ends a sentence, unless no line has two tokens."""

    has_ids = False

    def head(self) -> list[Row]:
        sample = _sample(self.source)
        mark = self._separator = self.options.delimiter or _separator(sample) or "/"
        tokens = [token for row in sample for token in row if mark in token]
        # A word may hold the separator, as 1/2 does, but not every word.
        self._cuts = min((token.count(mark) for token in tokens), default=1)
        self._has_sentences = max(map(len, sample), default=0) != 1
        self.names = [""] * (self._cuts + 1)
        return [(1, token.rsplit(mark, self._cuts)) for token in tokens]

    def body(self, columns: Columns) -> Iterator[Run]:
        mark, cuts = self._separator, self._cuts
        for number, line in self.source.lines():
            rows = [token.rsplit(mark, cuts) for token in split_blanks(line)]
            cells = list(zip(*rows, strict=False)) or [()] * (cuts + 1)
            if len(cells) <= cuts or not all(cells[0]):
                token = next(mark.join(row) for row in rows if len(row) <= cuts or not row[0])
                raise self.source.error(
                    number,
                    f"{show(token)} is not a word and its tag with {mark} between them. For a word "
                    f"without a tag, write word{mark}",
                )
            wanted = {place: list(cells[place]) for place in columns.wanted}
            yield Run([number] * len(rows), wanted, self._has_sentences or not rows)


def _sample(source: Source) -> list[list[str]]:
    return [split_blanks(line)[:20] for line in source.sample[:50] if line.strip(" \t")]


def _separator(rows: list[list[str]]) -> str | None:
    """The character that nearly every token has between a word and a short tag."""
    tokens = [token for row in rows for token in row]

    def count(separator: str) -> int:
        parts = (token.rpartition(separator) for token in tokens if "://" not in token[:8])
        return sum(bool(word) and len(tag) <= _LONGEST_TAG for word, _, tag in parts)

    best = max(_SEPARATORS, key=count)
    return best if count(best) > 0.8 * len(tokens) else None
