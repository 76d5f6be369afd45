"""Loading the model of `tag` and `evaluate`, and checking that it suits the file."""

from argparse import Namespace
from typing import Any

from pslearn.cli._arff_commands import CLASSIFIERS
from pslearn.cli._input import Input
from pslearn.estimators import read
from pslearn.io import Record

# Tokens in one call of the model: enough to hide the call's cost, few enough to stream.
BATCH_TOKENS = 20_000

_TRAINED_ON = {
    "words": "words",
    "columns": "several columns; choose them with --columns",
    "features": "named features, as in a CRFsuite file",
    "matrix": "arrays, which only Python can give it",
}


def load_model(arguments: Namespace) -> tuple[Any, dict[str, Any]]:
    model, notes = read(arguments.model)
    name = type(model).__name__
    if name not in ("SequenceTagger", *CLASSIFIERS):
        raise ValueError(f"{arguments.model} is a {name}; use it from Python, with pslearn.load")
    if name == "SequenceTagger" and (n_columns := model._n_columns()) > 1:
        notes.setdefault("columns", list(range(n_columns)))
    return model.set_params(n_jobs=arguments.threads), notes


def check_file(model: Any, file: Input) -> None:
    if (type(model).__name__ in CLASSIFIERS) != (file.format == "arff"):
        raise file.source.error(
            None,
            f"this is read as {file.format}, which a {type(model).__name__} does not take. "
            "Taggers take sequences, and classifiers take ARFF",
        )


def check_items(model: Any, file: Input, record: Record) -> None:
    if not record.items:
        return
    kind, item = model._model.encoder.kind, record.items[0]
    fits = {"words": str, "columns": str | tuple | list, "features": list | dict}.get(kind, ())
    if not isinstance(item, fits):
        raise file.source.error(
            record.line,
            f"this is read as {file.format}, but the model was trained on {_TRAINED_ON[kind]}",
        )
