"""pslearn inspect: describe a model file, or what `train` would read from a file of examples."""

import os
from argparse import Namespace
from typing import Any

import numpy as np

from pslearn._storage import ABSENT, CRFSUITE_MAGIC, MAGIC
from pslearn.cli._input import Input
from pslearn.cli._summary import InputSummary
from pslearn.cli._terminal import aligned, as_json, safe


def run(arguments: Namespace) -> None:
    facts, lines = (_model if _is_model(arguments.file) else _examples)(arguments)
    print(as_json(facts) if arguments.json else "\n".join(map(safe, lines)))


def _is_model(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) in (MAGIC[:4], CRFSUITE_MAGIC) or path.endswith(".psl")


def _examples(arguments: Namespace) -> tuple[dict[str, Any], list[str]]:
    with Input(arguments.file, arguments) as file:
        if file.format == "arff":
            from pslearn.cli import _arff_commands

            facts = _arff_commands.facts(file, *file.table())
            return facts, _arff_commands.lines(facts)
        summary = InputSummary()
        summary.files.append(f"{file.source.name} as {file.format}")
        for _ in summary.counted(file.records()):
            pass
    return summary.facts(), summary.lines()


def _model(arguments: Namespace) -> tuple[dict[str, Any], list[str]]:
    from pslearn.estimators import CODE, read  # which a file of examples need not wait for

    estimator, notes = read(arguments.file, **dict.fromkeys(CODE, ABSENT))
    model, takes_structure = estimator._model, hasattr(estimator, "structure")
    weights = model.weights
    defaults = type(estimator)(*[None] * takes_structure).get_params(deep=False)
    changed = {
        name: repr(value)
        for name, value in estimator.get_params(deep=False).items()
        if repr(value) != repr(defaults[name])
    }
    labels = notes.get("labels")
    facts = {
        "estimator": type(estimator).__name__,
        "bytes": os.path.getsize(arguments.file),
        "classes": labels if isinstance(labels, list) else estimator.classes_.tolist(),
        "scheme": getattr(estimator, "scheme_", None),
        "features": None if takes_structure else model.compiled.n_features,
        "nonzero_weights": int(np.count_nonzero(weights)),
        "loss": estimator.loss,
        "stage": estimator.stage_,
        "iterations": estimator.n_iter_,
        "converged": bool(estimator.converged_),
        "alpha": estimator.alpha_,
        "parameters": changed,
        "read_with": {name: value for name, value in notes.items() if name != "labels"},
    }
    lines = aligned(
        (key.replace("_", " "), _shown(fact))
        for key, fact in facts.items()
        if fact not in (None, {})
    )
    if hasattr(estimator, "top_features") and model.predictor.scorer.linear:
        features = estimator.top_features(arguments.top)
        transitions = estimator.top_transitions(2 * arguments.top)
        facts["top_features"] = {str(label): pairs for label, pairs in features.items()}
        facts["top_transitions"] = transitions
        rows = [
            (label, ", ".join(f"{name} {weight:+.2f}" for name, weight in pairs))
            for label, pairs in features.items()
        ]
        lines += ["", "strongest features", *aligned(rows, "  "), "", "strongest transitions"]
        lines += aligned(((a, "->", b, f"{score:+.2f}") for a, b, score in transitions), "  ")
    return facts, lines


def _shown(fact: Any) -> str:
    if isinstance(fact, dict):
        return ", ".join(f"{name}={value!s:.200}" for name, value in fact.items())
    if isinstance(fact, list):
        return f"{len(fact):,}: {' '.join(map(str, fact))}"
    return f"{fact:,}" if type(fact) is int else f"{fact:.3g}" if type(fact) is float else str(fact)
