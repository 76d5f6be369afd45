"""pslearn suspects: list the labels that a model which has not seen them disagrees with most."""

from argparse import Namespace
from collections.abc import Mapping, Set
from typing import Any

from pslearn.active import ranked_suspects
from pslearn.annotation import Crowd, Not
from pslearn.cli._input import Input, missing_label_of
from pslearn.cli._terminal import as_json, safe
from pslearn.cli._train import templates_for
from pslearn.estimators import SequenceTagger
from pslearn.io import Record, as_cell, is_crowd, word_of

_CONTEXT = 4


def run(arguments: Namespace) -> None:
    names: list[str] = []
    records: list[Record] = []
    for path in arguments.files:
        with Input(path, arguments) as file:
            if file.format == "arff":
                raise file.source.error(None, "for a table, call pslearn.active.suspects in Python")
            records += file.records()
        names += [file.source.name] * (len(records) - len(names))
    X, y = [record.items for record in records], [record.labels for record in records]
    tagger = SequenceTagger(
        annotation=Crowd() if any(is_crowd(label) for labels in y for label in labels) else None,
        templates=templates_for(arguments),
        missing_label=missing_label_of(arguments),
        random_state=arguments.seed,
        n_jobs=arguments.threads,
    )
    for rank, suspect in enumerate(ranked_suspects(tagger, X, y, arguments.top)):
        place: Any = suspect.place
        example, position = place
        middle = min(position, _CONTEXT)
        words = list(map(word_of, X[example][position - middle : position + _CONTEXT + 1]))
        row = {
            "file": names[example],
            "line": records[example].line_of(position),
            "position": position,
            "token": words[middle],
            "label": _spelled(suspect.label),
            "guess": suspect.guess,
            "doubt": round(suspect.doubt, 4),
            "context": " ".join([*words[:middle], f"[{words[middle]}]", *words[middle + 1 :]]),
        }
        if arguments.json:
            print(as_json(row))
            continue
        if rank == 0:
            print("\t".join(row))
        print("\t".join(as_cell(safe(value)) for value in row.values()))


def _spelled(label: Any) -> Any:
    if isinstance(label, Not):
        return f"not {_spelled(label.label)}"
    if isinstance(label, Mapping):
        return {key: _spelled(value) for key, value in label.items()}
    return "|".join(sorted(map(str, label))) if isinstance(label, Set) else label
