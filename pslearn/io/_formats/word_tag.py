"""One sentence a line, of ``word/tag`` as in the Brown corpus, ``word|tag`` or ``word_TAG``."""

from collections.abc import Iterator

from pslearn.io._diagnostics import show
from pslearn.io._record import Evidence, ReadOptions, Record, is_tag
from pslearn.io._source import Source
from pslearn.io._table.columns import Columns
from pslearn.io._table.lines import split_blanks

_SEPARATORS = "/|_"
_LONGEST_TAG = 40


def evidence(source: Source, options: ReadOptions) -> Evidence:
    rows = _sample(source)
    separator = _separator(rows)
    if separator is None or options.delimiter is not None:
        return Evidence.NONE
    tags = [token.rpartition(separator)[2] for row in rows for token in row]
    coded = 2 * sum(is_tag(tag) or tag.isupper() for tag in tags) > len(tags)
    if 2 * sum(len(row) == 1 for row in rows) > len(rows):
        # With | between its columns, one token a line is a table.
        return Evidence.LABELS if coded and separator != "|" and len(rows) > 1 else Evidence.NONE
    if separator == "_" and not coded:
        return Evidence.NONE
    worded = 3 * sum(any(map(str.isalpha, tag)) for tag in tags) > len(tags)
    return Evidence.SYNTAX if coded or (worded and len(tags) > 2) else Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    sample = _sample(source)
    separator = options.delimiter or _separator(sample) or "/"
    # A word may hold the separator, as 1/2 does, but not every word.
    counts = [token.count(separator) for row in sample for token in row if separator in token]
    cuts = min(counts, default=1)
    one_a_line = max(map(len, sample), default=0) == 1
    columns = Columns(source, options, cuts + 1)
    rows: list[list[str]] = []
    lines: list[int] = []
    for number, line in source.lines():
        tokens = [] if _is_comment(line) else split_blanks(line)
        if tokens and separator not in line and not rows and number <= _title_lines(source):
            source.note(number, "a line above the data is skipped as a title", line)
            continue
        for token in tokens:
            cells = token.rsplit(separator, cuts)
            if len(cells) <= cuts or not cells[0]:
                raise source.error(
                    number,
                    f"{show(token)} is not a word and its tag with {separator} between them. For "
                    f"a word without a tag, write word{separator}",
                )
            rows.append(cells)
        lines += [number] * len(tokens)
        if rows and not (one_a_line and tokens):
            yield columns.record(rows, lines)
            rows, lines = [], []
    if rows:
        yield columns.record(rows, lines)
    columns.labels.finish()


def _is_comment(line: str) -> bool:
    return line.startswith("# ")


def _title_lines(source: Source) -> int:
    """The number of lines, up to five, above the first that has a tag on every word."""
    for count, line in enumerate(source.sample[:6]):
        if _separator([split_blanks(line)[:50]]):
            return count
    return 0


def _sample(source: Source) -> list[list[str]]:
    lines = source.sample[_title_lines(source) :][:100]
    return [split_blanks(x)[:20] for x in lines if x.strip(" \t") and not _is_comment(x)]


def _separator(rows: list[list[str]]) -> str | None:
    """The character that nearly every token has between a word and a short tag."""
    tokens = [token for row in rows for token in row]

    def count(separator: str) -> int:
        parts = (token.rpartition(separator) for token in tokens if "://" not in token[:8])
        return sum(bool(word) and len(tag) <= _LONGEST_TAG for word, _, tag in parts)

    best = max(_SEPARATORS, key=count)
    return best if count(best) > 0.8 * len(tokens) else None
