"""CoNLL-U and CoNLL-U Plus, the formats of Universal Dependencies."""

import re
from collections.abc import Iterator

from pslearn.io._diagnostics import show
from pslearn.io._formats.comments import Comments
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._table.columns import Columns
from pslearn.io._table.lines import split_blanks, split_tabs

_NAMES = ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"]
# In FEATS and MISC an underscore is an empty list, which is a label like any other.
_UNDERSCORE_IS_MISSING = ("LEMMA", "UPOS", "XPOS", "HEAD", "DEPREL", "DEPS")
_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)")
_ID = re.compile(r"[0-9]{1,9}([-.][0-9]{1,9})?")


def evidence(source: Source, options: ReadOptions) -> Evidence:
    sample = source.sample
    if any(_DECLARATION.match(line) for line in sample[:3]):
        return Evidence.SIGNATURE
    rows = [_split(line[:2000]) for line in sample[:200] if line.strip() and line[0] != "#"]
    ids = [row[0] for row in rows if len(row) == len(_NAMES) and _ID.fullmatch(row[0])]
    numbered = 2 * len(ids) > len(rows) and re.split("[-.]", ids[0])[0] in ("0", "1")
    named = source.suffix in (".conllu", ".conllup")
    return Evidence.SYNTAX if numbered or named else Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    declared = next(filter(None, map(_DECLARATION.match, source.sample[:3])), None)
    names = declared[1].split() if declared else _NAMES
    label = names.index("UPOS") if "UPOS" in names else None
    columns = Columns(source, options, max(len(names), 1), names, label=label)
    chosen = list(columns.annotators.values()) if columns.label is None else [columns.label]
    # In a project's own column, _ is "not annotated" and * is "annotated as empty".
    own = [place for place in chosen if names[place] not in _NAMES]
    if own or any(names[place] in _UNDERSCORE_IS_MISSING for place in chosen):
        columns.labels.declare(missing="_")
    id_column = names.index("ID") if "ID" in names else None
    rows: list[list[str]] = []
    numbers: list[int] = []
    comments, started = Comments(source, columns.labels), False
    for number, line in source.lines():
        if not line.strip(" \t"):
            if rows:
                yield comments.applied(columns.record(rows, numbers))
            rows, numbers = [], []
            continue
        if line[0] == "#" and (id_column == 0 or "\t" not in line):
            if not _DECLARATION.match(line):
                comments.take(number, line)
            continue
        cells = line.split("\t")
        is_whole = len(cells) == len(names) and cells[-1] and " " not in line
        if is_whole and started and cells[0] == str(len(rows) + 1) and id_column == 0 and not own:
            rows.append(cells)  # The usual line needs none of the checks below.
            numbers.append(number)
            continue
        cells = _split(line)
        is_id = id_column is None or (len(cells) > id_column and _ID.fullmatch(cells[id_column]))
        if not is_id and not started:
            if [cell.upper() for cell in cells] != names:
                source.note(number, "a line above the data is skipped as a title", line)
            continue
        started = True
        if len(cells) != len(names) or not is_id:
            raise source.error(
                number,
                f"{show(line)} is no CoNLL-U line, which has {len(names)} tab-separated fields, "
                "an ID such as 3, 3-4 or 3.1, and _ for an empty field",
            )
        if id_column is not None:
            if not cells[id_column].isdigit():
                continue  # A multiword token or an empty node.
            if int(cells[id_column]) != len(rows) + 1:
                raise source.error(
                    number,
                    f"the ID is {cells[id_column]} where {len(rows) + 1} should follow; restore "
                    "the lost word, or the blank line between the sentences",
                )
        for place in own:
            cells[place] = "O" if cells[place] == "*" else cells[place]
        rows.append(cells)
        numbers.append(number)
    if rows:
        yield comments.applied(columns.record(rows, numbers))
    columns.labels.finish()


def _split(line: str) -> list[str]:
    return split_tabs(line) if "\t" in line.rstrip(" \t") else split_blanks(line)
