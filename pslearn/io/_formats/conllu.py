"""CoNLL-U and CoNLL-U Plus, the formats of Universal Dependencies."""

import re
from collections.abc import Iterator
from itertools import compress

from pslearn._core.delimited import Run
from pslearn.io._diagnostics import show
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table.cells import Row, split_blanks, stripped
from pslearn.io._table.columns import Columns
from pslearn.io._table.comments import Comments
from pslearn.io._table.reader import Table, read_table

_NAMES = ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"]
# In these an underscore is an empty list or itself, and so a label like any other.
_UNDERSCORE_IS_LABEL = ("ID", "FORM", "FEATS", "MISC")
_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*\S.*)")
_ID = re.compile(r"[0-9]{1,9}([-.][0-9]{1,9})?")
_NUMBERS = [str(number) for number in range(1, 500)]


def evidence(source: Source, options: ReadOptions) -> Evidence:
    sample = source.sample
    if any(_DECLARATION.match(line) for line in sample[:3]):
        return Evidence.SIGNATURE
    rows = [_split(line[:2000]) for line in sample[:100] if line.strip() and line[0] != "#"]
    ids = [row[0].strip('"') for row in rows if len(row) == len(_NAMES)]
    ids = list(filter(_ID.fullmatch, ids))
    if 2 * len(ids) > len(rows) and not {"1", "2"}.isdisjoint(ids):
        return Evidence.SYNTAX
    is_named = source.suffix in (".conllu", ".conllup")
    return Evidence.SYNTAX if is_named and ids else Evidence(is_named)


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    return read_table(_UniversalTable(source, options))


class _UniversalTable(Table):
    comments: Comments
    has_ids, label = False, "UPOS"
    names: list[str]

    def head(self) -> list[Row]:
        declared = next(filter(None, map(_DECLARATION.match, self.source.sample[:3])), None)
        self.names = declared[1].split() if declared else _NAMES
        self._id = self.names.index("ID") if "ID" in self.names else None
        lines = enumerate(self.source.sample[:100], 1)
        return [(n, _split(line)) for n, line in lines if line.strip() and line[0] != "#"]

    def body(self, columns: Columns) -> Iterator[Row | Run]:
        self.comments = Comments(self.source, columns.labels)
        chosen = [
            place for place in (columns.label, *columns.annotators.values()) if place is not None
        ]
        if any(self.names[place] not in _UNDERSCORE_IS_LABEL for place in chosen):
            columns.labels.declare(missing="_")
        # In a project's own column, _ is "not annotated" and * is "annotated as empty".
        own = [place for place in chosen if self.names[place] not in _NAMES]
        columns.wanted += {self._id or 0}.difference(columns.wanted)
        count = 0  # The words of the sentence so far.
        for part in self.splitter(columns, "\t"):
            run = part if isinstance(part, Run) else self._run(*part, columns.wanted)
            ids = [] if self._id is None else run.cells.get(self._id, [])
            if ids != _NUMBERS[count : count + len(ids)]:
                self._keep_words(run, ids, count)
            for place in own if run.lines else ():
                run.cells[place] = ["O" if cell == "*" else cell for cell in run.cells[place]]
            count = 0 if run.closes else count + len(run.lines)
            if run.lines or run.closes:
                yield run

    def _run(self, number: int, line: str, wanted: list[int]) -> Run:
        if line[:1] == "#" and (self._id == 0 or "\t" not in line):
            self.comments.take(number, line)
            return Run((), {})
        if not line.strip(" \t"):
            return Run((), {}, True)
        cells = _split(line)
        if len(cells) != len(self.names):
            raise self._bad_line(number, line)
        return Run((number,), {place: [cells[place]] for place in wanted})

    def _keep_words(self, run: Run, ids: list[str], count: int) -> None:
        """Leave out multiword tokens and empty nodes, and check the words' numbers."""
        kept = []
        for number, cell in zip(run.lines, ids, strict=True):
            kept.append(cell == str(count + 1))
            count += kept[-1]
            if not _ID.fullmatch(cell):
                raise self._bad_line(number, cell)
            if cell.isdigit() and not kept[-1]:
                raise self.source.error(
                    number,
                    f"the ID is {cell} where {count + 1} should follow; restore the lost word, or "
                    "the blank line between the sentences",
                )
        run.lines = list(compress(run.lines, kept))
        run.cells = {place: list(compress(cells, kept)) for place, cells in run.cells.items()}

    def _bad_line(self, number: int, text: str) -> Exception:
        return self.source.error(
            number,
            f"{show(text)} is no CoNLL-U line, which has {len(self.names)} tab-separated fields, "
            "an ID such as 3, 3-4 or 3.1, and _ for an empty field",
        )


def _split(line: str) -> list[str]:
    line = line.rstrip(" \t")
    return stripped(line.split("\t")) if "\t" in line else split_blanks(line)
