"""From a table's rows to records: a token a row, a vote a row, or a sentence a row."""

from collections.abc import Iterator
from string import digits

from pslearn._core.delimited import Run, Splitter
from pslearn.io._record import ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table import sentence_rows, vote_rows
from pslearn.io._table.cells import DOCUMENT_MARK, ELEMENT, Row, used
from pslearn.io._table.columns import Columns, as_id
from pslearn.io._table.comments import Comments
from pslearn.io._table.layout import TableLayout, misfit, note_titles

HEAD_ROWS = 1000
_MAX_REMEMBERED_IDS = 100_000
_LONG_SENTENCE = 1000
_UNITS = {
    "s",
    "sent",
    "sentence",
    "seg",
    "u",
    "utterance",
    "p",
    "text",
    "doc",
    "document",
    "corpus",
}


class Table:
    """What a format gives the reader. It fills in `head`, and `rows` or `body` or both."""

    # Whether a column may hold ids or whole sentences. If not, empty rows end the sentences.
    has_ids = True
    # The names of the columns, if the format declares them, and that of its usual label.
    names: list[str] | None = None
    label = ""
    # What the lines between the rows have said of the next sentence.
    comments: Comments | None = None

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.source, self.options = source, options

    def head(self) -> list[Row]:
        """The first rows, from which the layout is inferred."""
        raise NotImplementedError

    def rows(self, source: Source) -> Iterator[Row]:
        """Every row. `source` may be the table's file opened again."""
        raise NotImplementedError

    def body(self, columns: Columns) -> Iterator[Row | Run]:
        """Every row, of which regular ones may come as runs."""
        return self.rows(self.source)

    def fit(self, number: int, cells: list[str], columns: Columns) -> list[str]:
        """Give a row of another width its columns, where that can be done in one way only."""
        layout, width = columns.layout, columns.layout.width
        is_label_last = width - 1 not in columns.items and not columns.annotators
        if len(cells) == width - 1 and is_label_last and layout.lacks_only_label(cells):
            return [*cells, ""]
        raise misfit(self.source, number, cells, width)

    def splitter(self, columns: Columns, separator: str, quoted: bool = False) -> Splitter:
        layout = columns.layout
        special = DOCUMENT_MARK, layout.names[columns.items[0]]
        return Splitter(
            self.source.blocks(),
            separator,
            layout.width,
            columns.wanted,
            layout.top,
            special,
            quoted,
        )


def read_table(table: Table) -> Iterator[Record]:
    source, options = table.source, table.options
    head = [row for row in table.head() if used(row[1])]
    layout = TableLayout(source, options, head, table.names)
    if table.has_ids and (plan := sentence_rows.plan(source, options, layout)):
        yield from sentence_rows.read(source, options, layout, plan, table.rows)
        return
    note_titles(source, layout.unsure_header)
    columns = Columns(source, options, layout, table.has_ids, table.label)
    runs = _runs(table, columns)
    sentences = _joined(_keyed(runs, source, columns) if columns.keys else runs)
    if columns.voter is not None:
        yield from vote_rows.read(source, sentences, columns)
    else:
        titles = {i: layout.names[place] for i, place in enumerate(columns.keys)}
        titles = {i: title for i, title in titles.items() if title}
        may_lack_ids = table.has_ids and not columns.keys
        for run in sentences:
            meta = {title: run.key[i] for i, title in titles.items()} if titles else None
            record = columns.record(run, meta)
            if table.comments is not None and table.comments.pairs:
                record = table.comments.applied(record)
            if may_lack_ids and len(run.lines) >= _LONG_SENTENCE:
                kind = f"a sentence has over {_LONG_SENTENCE:,} rows"
                source.note(record.line, kind, option="sentence_column")
            yield columns.with_inner_layers(record, run) if columns.inner else record
    columns.labels.finish()


def _runs(table: Table, columns: Columns) -> Iterator[Run]:
    """Make a run of each single row that is a token, and an empty one where a sentence ends."""
    layout, source, word = columns.layout, table.source, columns.items[0]
    read = [place for place in columns.wanted if place not in (*columns.keys, columns.voter)]
    has_markup = layout.width > 1 or any(line.startswith("</") for line in source.sample)
    for part in table.body(columns):
        if isinstance(part, Run):
            yield part
            continue
        number, cells = part
        count = used(cells)
        if number <= layout.top or (cells == layout.header and count):
            continue
        if not count or DOCUMENT_MARK in (cells[0], *cells[word : word + 1]):
            yield Run((), {}, bool(count) or not columns.keys)
        elif count == 1 and has_markup and (element := ELEMENT.fullmatch(cells[0])):
            if element[1].lower() not in _UNITS:
                source.note(number, "a line of markup is no token, and is skipped", cells[0])
            yield Run((), {}, element[1].lower() in _UNITS)
        else:
            if not count <= layout.width <= len(cells):
                cells = table.fit(number, cells, columns)
            if not any(cells[place] for place in read):
                source.note(number, "a row with neither a word nor a label is skipped", cells)
                continue
            if not cells[word]:
                source.note(number, "an empty token is kept as the word ''")
            yield Run((number,), {place: [cells[place]] for place in columns.wanted})


def _keyed(runs: Iterator[Run], source: Source, columns: Columns) -> Iterator[Run]:
    """Cut the runs where their ids change. An empty id continues the one above."""
    current = ("",) * len(columns.keys)
    seen: set[tuple[str, ...]] = set()
    for run in runs:
        if not run.lines:
            yield run
            continue
        for part in run.cut(columns.keys):  # None of them closes: an empty row ends no sentence.
            if "".join(part.key).strip(digits) or "" in part.key:
                part.key = tuple(as_id(a) or b for a, b in zip(part.key, current, strict=True))
            if part.key != current and part.key in seen and columns.voter is None:
                kind = "a sentence id comes back after others and starts a new sentence"
                source.note(part.lines[0], kind, part.key[-1])
            if len(seen) < _MAX_REMEMBERED_IDS:
                seen.add(part.key)
            current = part.key
            yield part


def _joined(runs: Iterator[Run]) -> Iterator[Run]:
    """One run for each sentence."""
    held: list[Run] = []
    for run in runs:
        if held and (run.key != held[0].key if run.lines else run.closes):
            yield _concatenated(held)
            held = []
        if run.lines and run.closes:
            yield _concatenated([*held, run]) if held else run
            held = []
        elif run.lines:
            held.append(run)
    if held:
        yield _concatenated(held)


def _concatenated(runs: list[Run]) -> Run:
    first = runs[0]
    if len(runs) > 1:
        first.lines = [line for run in runs for line in run.lines]
        for run in runs[1:]:
            for place, cells in first.cells.items():
                cells += run.cells[place]
    return first
