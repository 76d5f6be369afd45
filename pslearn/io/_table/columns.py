"""Which column of a table holds the word, the label and the sentence."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from numbers import Integral
from operator import itemgetter
from typing import Any, NamedTuple

from pslearn._text import split_tag
from pslearn.io._diagnostics import show
from pslearn.io._record import BLANKS, LabelParser, ReadOptions, Record, is_tag
from pslearn.io._source import Source

WORD_NAMES = ("word", "token", "form", "words", "tokens", "wordform", "tokentext", "tok", "text")
SENTENCE_NAMES = (
    *("sentenceid", "sentid", "sentenceidx", "sentenceindex", "sentencenumber", "sentenceno"),
    *("sentencenum", "sentnum", "sentno", "sentidx", "sentence", "sent", "sid", "sequenceid"),
    *("seqid", "sequence", "seq", "textid", "exampleid", "utteranceid"),
)
DOCUMENT_NAMES = ("documentid", "docid", "document", "doc")
_LABEL_NAME = re.compile(r"(ner?|bio|iob2?|entity|gold|chunk)?(tag|label|)s?|class|target")
_OTHER_NAMES = ("pos", "postag", "upos", "xpos", "lemma", "id")

Row = tuple[int, list[str]]


class Sentence(NamedTuple):
    """Consecutive rows with the same ids."""

    key: tuple[Any, ...]
    rows: list[list[str]]
    lines: list[int]


def plain(name: str) -> str:
    """A column name without case, spaces and punctuation: "Sentence #" is "sentence"."""
    return "".join(filter(str.isalnum, name.casefold()))


def find(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The place of the first of `wanted` that is among `names`."""
    spelled = [plain(name) for name in names]
    return next((spelled.index(name) for name in wanted if name in spelled), None)


def is_header(cells: Sequence[str], options: ReadOptions) -> bool:
    """Whether a row names the word column and one more, or holds a name that the user gave."""
    names = [plain(cell) for cell in cells]
    asked = [
        column
        for given in (options.columns, options.label_column, options.sentence_column)
        for column in (given if isinstance(given, list | tuple) else [given])
        if isinstance(column, str)
    ]
    if asked and all(plain(name) in names for name in asked):
        return True
    return any(name in WORD_NAMES for name in names) and any(
        name in SENTENCE_NAMES or name in _OTHER_NAMES or is_label_name(name) for name in names
    )


def is_label_name(name: str) -> bool:
    return len(name) > 1 and _LABEL_NAME.fullmatch(name) is not None


class LabelLook:
    """What the labels of a sample look like, to tell a label from a word of a title or comment."""

    def __init__(self, labels: Collection[str], options: ReadOptions) -> None:
        self._separator = options.candidates or "|"
        missing = options.missing_label
        several = isinstance(missing, list | tuple | set | frozenset)
        self._blanks = BLANKS | set(map(str, missing if several else [missing]))
        self.seen = set(labels)
        known = Counter({k: n for k, n in Counter(labels).items() if k not in self._blanks})
        tags = [label for label in known if self._is_tag(label)]
        self.spans = sum(known[tag] for tag in tags) > 0.8 * known.total() and (
            any(split_tag(tag)[1] for tag in tags) or {"O"} <= self.seen <= {*"BIO", *self._blanks}
        )
        self._upper = known.total() >= 3 and all(label == label.upper() for label in known)
        self._digits = known.total() >= 3 and all(label.isdigit() for label in known)

    def surely(self, cell: str) -> bool:
        return cell in self.seen or (self.spans and self._is_tag(cell))

    def maybe(self, cell: str) -> bool:
        if self.surely(cell) or cell in self._blanks:
            return True
        if self.spans or self._digits:
            return self._digits and cell.isdigit()
        return not self._upper or (cell == cell.upper() and not cell.isdigit())

    def _is_tag(self, cell: str) -> bool:
        return is_tag(cell.split(self._separator)[0])


class Columns:
    """Picks items and labels out of rows of `width` cells."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        width: int,
        names: Sequence[str] = (),
        word: int = 0,
        label: int | None = None,
        keys: Collection[int] = (),
    ) -> None:
        """`word` and `label` are the format's defaults, and `keys` the columns that are neither."""
        self._source, self._options, self._width = source, options, width
        self._names = [*names, *[""] * width][:width]
        self.labels = LabelParser(source, options)
        named = find(self._names, WORD_NAMES)
        columns = options.columns
        self._tuples = isinstance(columns, list | tuple | range | slice)
        if columns is None:
            self.items = [word if named is None else named]
        else:
            self.items = self._indices(columns, "columns")
        self._item = itemgetter(*self.items)
        self.annotators: dict[Any, int] = {}
        self.label: int | None = None
        if not options.labelled:
            return
        if options.has_annotators:
            places = self._indices(options.label_column, "label_column")
            titles = [self._names[place] for place in places]
            usable = all(titles) and len(set(titles)) == len(titles)
            self.annotators = dict(zip(titles if usable else places, places, strict=True))
        elif options.label_column is not None:
            self.label = self.index(options.label_column, "label_column")
        elif label is not None:
            self.label = label
        else:
            free = [place for place in range(width) if place not in {*self.items, *keys}]
            titled = [place for place in free if is_label_name(plain(self._names[place]))]
            if names:
                free = [place for place in free if self._names[place]] or free
            else:
                free = [place for place in free if place > self.items[0] or place == 0 == width - 2]
            self.label = (titled or free)[-1] if free else None

    def index(self, column: Any, option: str) -> int:
        return column_index(self._source, column, option, self._names)

    def record(self, rows: list[list[str]], lines: list[int]) -> Record:
        items = list(map(self._item, rows))
        word = self.items[0]
        if not all(map(itemgetter(word), rows)):
            for row, line in zip(rows, lines, strict=True):
                if not row[word]:
                    self._source.note(line, "an empty token is kept as the word ''")
        if self._tuples and len(self.items) == 1:
            items = [(item,) for item in items]
        if self.label is not None:
            labels = self.labels(list(map(itemgetter(self.label), rows)), lines)
        elif self.annotators:
            said = {}
            for name, place in self.annotators.items():
                cells = list(map(itemgetter(place), rows))
                if not self.labels.missing.issuperset(cells):
                    said[name] = self.labels(cells, lines)
            labels = [
                {name: each[i] for name, each in said.items() if each[i] is not None} or None
                for i in range(len(rows))
            ]
        else:
            labels = [None] * len(rows)
        return Record(items, labels, lines[0], None, None, lines)

    def note_doubts(self, rows: list[list[str]]) -> None:
        """Say where a sample of rows suggests that the default columns are the wrong ones."""
        values = [set(cells) for cells in zip(*rows, strict=False)][: self._width]
        if len(values) < self._width:
            return
        tags = [{cell for cell in cells if len(cell) > 2 and is_tag(cell)} for cells in values]
        spans = [
            2 * len(tags[i]) >= len(cells - BLANKS - {"O"}) > 0 for i, cells in enumerate(values)
        ]
        word, doubt = self.items[0], None
        if self._options.label_column is None and self.label is not None:
            others = [i for i in range(self._width) if spans[i] and i not in (word, self.label)]
            shared = Counter(tag for i in [*others, self.label] for tag in tags[i])
            if any(count > 1 for count in shared.values()):
                doubt = "several columns hold the same tags, and one is read; choose one, or a "
                doubt += "range of annotators, with label_column="
            elif others and not spans[self.label] and values[self.label] != {"O"}:
                doubt = f"column {others[0]} looks more like the labels; set label_column="
            elif spans[word] and not spans[self.label] and len(rows) > 2:
                doubt = "the words look like labels; set columns= and label_column="
        numbered = len(rows) > 2 and all(cell.isdigit() for cell in values[word])
        if self._options.columns is None and self._width > 2 and numbered and not self._names[word]:
            doubt = "the words are all numbers; if another column has the words, set columns="
        if doubt:
            self._source.note(None, doubt)

    def _indices(self, columns: Any, option: str) -> list[int]:
        if isinstance(columns, slice):
            columns = range(self._width)[columns]
        elif not isinstance(columns, list | tuple | range):
            columns = [columns]
        if not columns:
            raise self._source.error(
                None, f"{option}= selects none of the file's {self._width} columns"
            )
        return [self.index(column, option) for column in columns]


def column_index(source: Source, column: Any, option: str, names: Sequence[str]) -> int:
    """The place of a column that the user gave by number or by name."""
    width = len(names)
    if isinstance(column, Integral) and -width <= int(column) < width:
        return int(column) % width
    if isinstance(column, str) and column:
        found = names.index(column) if column in names else find(names, [plain(column) or column])
        if found is not None:
            return found
    choice = ", ".join(show(name) for name in names[:20] if name)
    raise source.error(
        None,
        f"there is no column {show(column)}. Set {option}= to a number from 0 to {width - 1}"
        + (f" or to one of {choice}" if choice else ""),
    )
