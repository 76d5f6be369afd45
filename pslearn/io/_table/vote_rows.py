"""Tables with one row for each token and annotator. The rows may come in any order."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from pslearn._core.delimited import Run
from pslearn.io._diagnostics import show
from pslearn.io._record import Record
from pslearn.io._source import Source
from pslearn.io._table.columns import Columns


class _Token(NamedTuple):
    item: object
    line: int
    votes: dict[str, object]


def read(source: Source, runs: Iterable[Run], columns: Columns) -> Iterator[Record]:
    sentences: dict[Hashable, dict[int | str, _Token]] = {}
    counts: Counter[Hashable] = Counter()
    for number, run in enumerate(runs):
        key = run.key or number
        tokens = sentences.setdefault(key, {})
        record, who = columns.record(run), ""
        voters = run.cells[columns.voter or 0]
        for row, (item, label, line) in enumerate(zip(*record[:2], run.lines, strict=True)):
            who = voters[row].strip() or who
            counts[key, who] += 1
            place = columns.position
            position = counts[key, who] if place is None else run.cells[place][row]
            token = tokens.setdefault(position, _Token(item, line, {}))
            if token.item != item:
                raise source.error(
                    line,
                    f"the word {show(item)} is {show(token.item)} in {source.unit} {token.line}. "
                    "Give every annotator the same words, or number them in a column token_id",
                )
            if who in token.votes:
                source.note(line, "an annotator's later label replaces their first", item)
            if label is not None:
                token.votes[who] = label
    crowd = any(len(token.votes) > 1 for tokens in sentences.values() for token in tokens.values())
    for tokens in sentences.values():
        ordered = _in_order(tokens)
        labels = [t.votes or None if crowd else next(iter(t.votes.values()), None) for t in ordered]
        lines = [token.line for token in ordered]
        yield Record([token.item for token in ordered], labels, min(lines), lines=lines)


def _in_order(tokens: dict[int | str, _Token]) -> list[_Token]:
    try:
        return [tokens[position] for position in sorted(tokens, key=float)]
    except ValueError:
        return list(tokens.values())
