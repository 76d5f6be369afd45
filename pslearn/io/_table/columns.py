"""Which columns of a table hold the words, the labels and the sentences' ids."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from pslearn._common import wording
from pslearn._core.delimited import Run
from pslearn._text import split_tag, to_spans
from pslearn.io._diagnostics import show
from pslearn.io._labels import LabelParser
from pslearn.io._record import ReadOptions, Record, crowd_labels
from pslearn.io._source import Source
from pslearn.io._standoff import with_spans
from pslearn.io._table import names as known
from pslearn.io._table.cells import MOSTLY, Profile
from pslearn.io._table.layout import TableLayout
from pslearn.io._table.names import column_index, find, names_labels, names_no_words

_ID = re.compile(r"[^0-9]{0,20}[0-9]+")
_COUNT = re.compile(r"([0-9]{1,9})(?:\.0)?")
_RESPELLED = re.compile(r"[0-9]{1,15}(\.0+|(\.[0-9]+)?[eE][-+]?[0-9]{1,2})")
_NUMBER_OR_TIME = re.compile(r"[-+]?[0-9][-+0-9.,:/ eETZ]*")
_MARKUP = re.compile(r"</?[A-Za-z?!]")
_SAMPLE = 200
_PHRASES = {"NP", "VP", "PP", "NC", "VC", "PC"}


class Columns:
    """The places of what is read, and the records that runs of rows make.

    `items` make up a token, `keys` change with the sentence, `inner` hold spans that lie inside
    those of `label`, and `annotators` gives each one's column. A table with a row for each vote
    has its annotator in `voter`, and perhaps the token's number in `position`.
    """

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        layout: TableLayout,
        has_ids: bool,
        label: str = "",
    ) -> None:
        """`has_ids` says that the format may have ids, and `label` names its default label."""
        self._source, self._options, self.layout = source, options, layout
        self.labels = LabelParser(source, options)
        names = layout.names
        votes = has_ids and not options.has_annotators
        self.voter = find(names, known.ANNOTATOR) if votes else None
        self.position = None if self.voter is None else find(names, known.POSITION)
        self.keys = self._keys() if has_ids else []
        taken = {*self.keys, self.voter, self.position}
        self.is_numbered = not label and options.columns != 0 and _counts_tokens(layout, taken)
        free = [i for i in range(self.is_numbered, layout.width) if i not in taken]
        self._tuples = isinstance(options.columns, list | tuple | range | slice)
        if options.columns is None:
            self.items = [self._word(free)]
        else:
            self.items = self._indices(options.columns, "columns")
        self.annotators: dict[int | str, int] = {}
        self.label: int | None = None
        self.inner: list[int] = []
        if options.labelled and options.has_annotators:
            places = self._indices(options.label_column, "label_column")
            titles = [names[place] for place in places]
            usable = all(titles) and len(set(titles)) == len(titles)
            self.annotators = dict(zip(titles if usable else places, places, strict=True))
        elif options.labelled and options.label_column is not None:
            self.label = column_index(source, options.label_column, "label_column", names)
        elif options.labelled:
            free = [place for place in free if place not in self.items]
            self.label = names.index(label) if label in names and label else self._label(free)
        read = [*self.items, *self.annotators.values(), self.label, *self.inner, *sorted(self.keys)]
        read += [self.voter, self.position]
        self.wanted = [place for place in dict.fromkeys(read) if place is not None]
        if options.columns is None:
            self._check_words()

    def record(self, run: Run, meta: dict[str, str] | None = None) -> Record:
        cells, lines = run.cells, run.lines
        items: list[str] | list[tuple[str, ...]] = cells[self.items[0]]
        if self._tuples:
            items = list(zip(*map(cells.__getitem__, self.items), strict=True))
        if self.label is not None:
            labels = self.labels(cells[self.label], lines)
        else:
            votes = {
                name: self.labels(cells[place], lines)
                for name, place in self.annotators.items()
                if not self.labels.missing.issuperset(cells[place])
            }
            labels = crowd_labels(votes, len(lines))
        return Record(items, labels, lines[0], None, None, lines, meta)

    def with_inner_layers(self, record: Record, run: Run) -> Record:
        layers = (run.cells[place] for place in self.inner)
        spans = [
            span
            for cells in layers
            if cells.count("O") < len(cells)
            for span in to_spans(self.labels(cells, run.lines))
        ]
        return with_spans(record, spans)

    def _keys(self) -> list[int]:
        """The document's column, if any, and the sentence's."""
        options, names = self._options, self.layout.names
        if options.sentence_column is not None:
            return [column_index(self._source, options.sentence_column, "sentence_column", names)]
        kinds = [known.DOCUMENT, known.SENTENCE + known.TASK * (self.voter is not None)]
        keys = [place for kind in kinds if (place := find(names, kind)) is not None]
        is_taken = options.columns in (0, names[0]) or 0 in (find(names, known.WORD), self.voter)
        rows = [cells for _, cells in self.layout.rows]
        return keys or [0] * (not is_taken and starts_with_ids(rows))

    def _word(self, free: list[int]) -> int:
        names = self.layout.names
        named = find(names, known.WORD)
        word = next((i for i in free if not names_no_words(names[i])), None)
        if named is None and word is None:
            raise self._no_words(f"none of the columns {show(names)} is named for words")
        return (word or 0) if named is None else named

    def _label(self, free: list[int]) -> int | None:
        """The column with a label's name or else the last, unless it is an inner layer."""
        layout, word = self.layout, self.items[0]
        if layout.header:
            free = [place for place in free if layout.names[place]] or free
        else:
            free = [place for place in free if place > word or place == 0 == layout.width - 2]
        if not free:
            return None
        titled = [place for place in free if names_labels(layout.names[place])]
        tagged = [i for i in free if Profile(layout.columns[i], self._options).has_tags]
        types = {i: {split_tag(cell)[1] for cell in layout.values[i]} for i in tagged}
        entities = [place for place in tagged if _PHRASES.isdisjoint(types[place])] or tagged
        label = titled[-1] if titled else entities[0] if entities and self.is_numbered else free[-1]
        if label in entities:
            by_size = sorted(entities, key=lambda place: layout.columns[place].count("O"))
            outer = label if len(titled) == 1 else by_size[0]
            others = [place for place in entities if place != outer]
            if all(_lies_inside(layout.columns[i], layout.columns[outer]) for i in others):
                label, self.inner = outer, others
        unread = set(entities).difference([label, *self.inner])
        rivals = sorted(place for place in unread if layout.values[place] != {"O"})
        if rivals and label in entities:
            kind = "several columns hold tags, perhaps of annotators, and one is read"
            self._source.note(None, kind, option="label_column")
        elif rivals and len(titled) != 1:
            kind = f"column {rivals[0]} looks more like the labels"
            self._source.note(None, kind, option="label_column")
        return label

    def _check_words(self) -> None:
        """Refuse a column whose sample, but for what may be its name, is something else."""
        layout, place = self.layout, self.items[0]
        words = [word for word in layout.columns[place] if word]
        is_named = find([layout.names[place]], known.WORD) is not None
        if self.is_numbered and not layout.header and len(layout.values[0]) == len(layout.rows):
            kind = "the first column is all numbers that count the lines, and is not read"
            self._source.note(None, kind, option="columns")
        if not words or (len(words) < 3 and layout.width <= 2 and not layout.header):
            return
        holds = _other_than_words(words, layout, is_named, self._options)
        if holds:
            raise self._no_words(f"column {place} holds {show(words[:3])}, which are " + holds)

    def _no_words(self, finding: str) -> Exception:
        line = next((number for number, _ in self.layout.rows), None)
        return self._source.error(line, "the table has no words: " + finding, "columns")

    def _indices(self, columns: object, option: str) -> list[int]:
        width = self.layout.width
        if isinstance(columns, slice):
            columns = range(width)[columns]
        given = columns if isinstance(columns, list | tuple | range) else [columns]
        if not given:
            raise self._source.error(None, f"none of the file's {width} columns is chosen", option)
        return [column_index(self._source, each, option, self.layout.names) for each in given]


def starts_with_ids(rows: list[list[str]]) -> bool:
    """Whether the first cells look like sentence ids: numbered, and in runs or left empty."""
    ids = [row[0] for row in rows if len(row) > 2 and any(row)][1:]
    numbered = [cell for cell in ids if _ID.fullmatch(as_id(cell))]
    runs = sum(after in ("", before) for before, after in pairwise(ids))
    return bool(numbered) and len(numbered) + ids.count("") == len(ids) and 3 * runs >= len(ids)


def as_id(cell: str) -> str:
    """Spreadsheets respell 12 as 12.0 or 1.2E+01, but 1.1 and 1.10 may be two sentences."""
    cell = unicodedata.normalize("NFKC", cell).strip()
    return f"{float(cell):.15g}" if _RESPELLED.fullmatch(cell) else cell


def _other_than_words(
    words: list[str], layout: TableLayout, is_named: bool, options: ReadOptions
) -> str | None:
    if all(map(_NUMBER_OR_TIME.fullmatch, words[1:] if len(words) > 2 else words)):
        # Whole numbers beside their labels stand for symbols, unless they only ever rise.
        are_symbols = is_named or (layout.width <= 2 and all(map(str.isdigit, words)))
        sizes = [(len(word), word) for word in words]
        rise = len(words) > 2 and sizes == sorted(sizes) and sizes[0] != sizes[-1]
        reader = wording("labels_from_intervals", "train --intervals")
        times = "numbers or times (" + reader + " reads a table of intervals)"
        return times if rise or not are_symbols else None
    if layout.last.has_tags and not any(" " in label for label in layout.last.seen):
        return None
    if not (is_named or layout.last.has_tags) and Profile(words[:100], options).has_tags:
        return "tags"
    if sum(bool(_MARKUP.match(word)) for word in words) > MOSTLY * len(words):
        return "XML or HTML"
    is_one_block = layout.rows[-1][0] - layout.rows[0][0] < len(layout.rows)
    is_prose = is_one_block and 2 * sum(" " in word.strip() for word in words) > len(words)
    return "running text, with no label for each word" if is_prose else None


def _counts_tokens(layout: TableLayout, taken: set[int | None]) -> bool:
    """Whether the first column counts the tokens, from 0 or 1 in each sentence or throughout."""
    found = [_COUNT.fullmatch(cells[0]) for _, cells in layout.rows[:_SAMPLE]]
    numbers = [int(each[1]) for each in found if each]
    if 0 in taken or layout.width < 2 or len(numbers) < MOSTLY * len(found):
        return False
    steps = [after == before + 1 for before, after in pairwise(numbers) if after > 1]
    # In "1 O" and "2 CD" the numbers are the words.
    is_word = layout.width == 2 and all(cell == cell.upper() for cell in layout.values[1])
    return bool(steps) and min(numbers) <= 1 and sum(steps) >= 0.9 * len(steps) and not is_word


def _lies_inside(inner: Sequence[str], outer: Sequence[str]) -> bool:
    """Whether one column marks parts of the other's spans, and is no second opinion on them."""
    spans, outer_spans = to_spans(inner), set(to_spans(outer))
    inside = sum("O" not in outer[start:end] for start, end, _ in spans)
    places = {span[:2] for span in outer_spans}
    is_smaller = inner.count("O") > outer.count("O") and {s[:2] for s in spans} != places
    is_own = 2 * len(outer_spans.intersection(spans)) < inside
    return not spans or (is_smaller and is_own and inside > MOSTLY * len(spans))
