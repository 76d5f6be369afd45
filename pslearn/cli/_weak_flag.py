"""train --weak: labels from models and other unreliable sources, beside the true ones."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from pslearn.cli._input import Input
from pslearn.cli._summary import InputSummary
from pslearn.cli._terminal import aligned
from pslearn.io import is_crowd


def weak_sources(arguments: Namespace, report: Callable[[str], None]) -> dict[str, Any] | None:
    """(X, y) by source. A file is one, unless it has several annotators or label columns."""
    sources = {}
    for path in dict.fromkeys(arguments.weak or ()):
        summary = InputSummary()
        with Input(path, arguments) as file:
            if file.format == "arff":
                raise file.source.error(None, "this is a table, and the true labels are sequences")
            summary.files.append(f"{file.source.name} as {file.format}, for weak labels")
            records = list(summary.counted(file.records()))
        if summary.missing == summary.tokens:
            raise ValueError(f"there is no label in {path}; --label-column says where they are")
        for line in summary.lines():
            report(line)
        if not summary.annotators:
            sources[f"--weak {path}"] = [r.items for r in records], [r.labels for r in records]
        for name in sorted(summary.annotators, key=str):
            own = [[_said_by(name, label) for label in record.labels] for record in records]
            kept = [i for i, labels in enumerate(own) if labels.count(None) < len(labels)]
            sources[f"--weak {path}:{name}"] = (
                [records[i].items for i in kept],
                [own[i] for i in kept],
            )
    return sources or None


def _said_by(name: Any, label: Any) -> Any:
    return label.get(name) if is_crowd(label) else label


def score_lines(scores: dict[str, dict[Any, Any]]) -> list[str]:
    """How each source did on the examples that have true labels too."""
    rows = [
        (source, kind, f"{own['precision']:.1%}", f"{own['recall']:.1%}", f"{own['support']:,}")
        for source, kinds in scores.items()
        for kind, own in kinds.items()
    ]
    return (
        aligned([("source", "class", "precision", "recall", "true"), *rows], "  ") if rows else []
    )
