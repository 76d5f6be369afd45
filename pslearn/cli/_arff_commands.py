"""The commands on ARFF files, whose rows go to the two classifiers."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

import pslearn
from pslearn import metrics
from pslearn._common import as_cell, as_json
from pslearn.cli._input import Input
from pslearn.cli._summary import listed
from pslearn.cli._terminal import aligned

CLASSIFIERS = ("WeakLabelClassifier", "MultiLabelClassifier")


def facts(file: Input, X: Any, y: Any, names: list[str]) -> dict[str, Any]:
    if isinstance(y, list):
        labelled = 1 - y.count(None) / max(len(y), 1)
        counts = Counter(label for label in y if label is not None)
    else:
        labelled = 1 - np.isnan(y).sum() / max(y.size, 1)
        counts = Counter(dict(zip(names, (y == 1).sum(axis=0).tolist(), strict=True)))
    return {
        "files": [f"{file.source.name} as arff"],
        "examples": X.shape[0],
        "features": X.shape[1],
        "share_labelled": float(labelled),
        "classes": {str(name): count for name, count in counts.most_common()},
    }


def lines(found: dict[str, Any]) -> list[str]:
    rows = [
        ("examples", f"{found['examples']:,}"),
        ("features", f"{found['features']:,}"),
        ("labelled", f"{found['share_labelled']:.1%}"),
        ("classes", listed(found["classes"])),
    ]
    return [f"read {found['files'][0]}", *aligned(rows, "  ")]


def train(
    file: Input, arguments: Namespace, settings: dict[str, Any], report: Callable[[str], None]
) -> tuple[Any, dict[str, Any]]:
    with file:
        for name in (
            "templates",
            "min_count",
            "hash_size",
            "checkpoint",
            "encoder",
            "durations",
            "beam",
        ):
            if getattr(arguments, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} is for sequences, not for ARFF")
        if len(arguments.files) > 1:
            raise ValueError("give one ARFF file, since each declares its own attributes")
        X, y, names = file.table()
    for line in lines(facts(file, X, y, names)):
        report(line)
    single = isinstance(y, list)
    if arguments.estimator and not single:
        raise ValueError(
            "--estimator is for one class in each row; for several labels use --hidden"
        )
    notes = {"format": "arff", "labels": names[0] if single else names}
    validation = None
    if arguments.validation:
        with Input(arguments.validation, arguments, notes) as held:
            validation = held.table()[:2]
    if arguments.weak and not single:
        raise ValueError("--weak is for one class in each row, and not for several labels")
    weak = {}
    for path in arguments.weak or ():
        with Input(path, arguments, notes) as other:
            weak[f"--weak {path}"] = other.table()[:2]
    model = getattr(pslearn, CLASSIFIERS[not single])(**settings)
    return model.fit(X, y, validation=validation, **{"weak": weak} if weak else {}), notes


def tag(model: Any, file: Input, arguments: Namespace) -> None:
    """One line for each row: its class, or its labels with tabs between them."""
    if arguments.uncertain or arguments.keep_labels or arguments.to:
        raise ValueError("--uncertain, --keep-labels and --to are for sequences, not for ARFF")
    X, _, names = file.table()
    predicted, probabilities = _dense(model.predict(X)), model.predict_proba(X)
    for decided, row in zip(predicted.tolist(), probabilities, strict=True):
        if isinstance(decided, list):
            found = [(names[k], row[k]) for k, answer in enumerate(decided) if answer == 1]
        else:
            found = [(decided, row[model.classes_ == decided].sum())]
        if arguments.json:
            result: dict[str, Any] = {"labels": [label for label, _ in found]}
            if arguments.confidence:
                result["confidence"] = [round(float(p), 4) for _, p in found]
            print(as_json(result))
        else:
            form = "{}\t{:.4f}" if arguments.confidence else "{}"
            print("\t".join(form.format(as_cell(label), p) for label, p in found))


def evaluate(model: Any, file: Input) -> tuple[dict[str, Any], metrics.Report]:
    X, y, names = file.table()
    predicted = _dense(model.predict(X))
    if isinstance(y, list):
        counts = {"examples": len(y), "accuracy": metrics.accuracy(y, predicted)}
        return counts, metrics.class_report(y, predicted)
    known = ~np.isnan(y)
    if not known.any():
        raise ValueError(f"there is no label in {file.source.name}")
    true, found = y == 1, (predicted == 1) & known
    tallies = (
        Counter(dict(zip(names, table.sum(axis=0).tolist(), strict=True)))
        for table in (true & found, true, found)
    )
    counts = {"examples": len(y), "accuracy": float((y == predicted)[known].mean())}
    return counts, metrics._report(*tallies)


def _dense(predicted: Any) -> np.ndarray:
    return predicted.toarray() if hasattr(predicted, "toarray") else predicted
