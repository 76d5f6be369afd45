"""Tables with one row for each token and annotator. The rows may come in any order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pslearn.io._diagnostics import show
from pslearn.io._record import Record
from pslearn.io._source import Source
from pslearn.io._table.columns import Columns, Sentence, find

_WHO = ("annotator", "worker", "rater", "coder", "labeler", "labeller", "judge", "turker")
_ANNOTATOR_NAMES = tuple(who + end for who in _WHO for end in ("", "id", "name"))
_USER_NAMES = ("user", "userid", "username")
_POSITION_NAMES = (
    *(what + end for what in ("token", "tok", "word") for end in ("id", "idx", "index", "no")),
    *("position", "tokenposition", "tokennumber"),
)


class Votes(NamedTuple):
    """The columns that say who labelled a row, and which token of its sentence it is."""

    annotator: int
    position: int | None


class _Token(NamedTuple):
    item: Any
    line: int
    said: dict[str, Any]


def columns_of(names: list[str]) -> Votes | None:
    annotator = find(names, _ANNOTATOR_NAMES + _USER_NAMES)
    return None if annotator is None else Votes(annotator, find(names, _POSITION_NAMES))


def read(
    source: Source, runs: Iterable[Sentence], columns: Columns, votes: Votes
) -> Iterator[Record]:
    sentences: dict[Any, dict[Any, _Token]] = {}
    counts: Counter[Any] = Counter()
    for number, run in enumerate(runs):
        key = run.key or number
        tokens = sentences.setdefault(key, {})
        record, who = columns.record(run.rows, run.lines), ""
        for row, item, label, line in zip(
            run.rows, record.items, record.labels, run.lines, strict=True
        ):
            who = row[votes.annotator].strip() or who
            counts[key, who] += 1
            position = counts[key, who] if votes.position is None else row[votes.position]
            token = tokens.setdefault(position, _Token(item, line, {}))
            if token.item != item:
                raise source.error(
                    line,
                    f"the word {show(item)} is {show(token.item)} in {source.unit} {token.line}. "
                    "Give every annotator the same words, or number them in a column token_id",
                )
            if who in token.said:
                source.note(line, "an annotator's later label replaces their first", item)
            if label is not None:
                token.said[who] = label
    crowd = any(len(token.said) > 1 for tokens in sentences.values() for token in tokens.values())
    for tokens in sentences.values():
        ordered = _in_order(tokens)
        labels = [t.said or None if crowd else next(iter(t.said.values()), None) for t in ordered]
        lines = [token.line for token in ordered]
        yield Record([token.item for token in ordered], labels, min(lines), lines=lines)


def _in_order(tokens: dict[Any, _Token]) -> list[_Token]:
    try:
        return [tokens[position] for position in sorted(tokens, key=float)]
    except ValueError:
        return list(tokens.values())
