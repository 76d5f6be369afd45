"""Loading the model of `tag` and `evaluate`, and checking that it suits the file."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from pslearn._model import Tagging
from pslearn._storage import ModelFile, refusing
from pslearn.cli._input import Input
from pslearn.cli._outputs import refuse_overwriting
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
    """A `Tagging` or a classifier, and its notes. Only a classifier imports scikit-learn."""
    file = ModelFile.read(arguments.model)
    if source := getattr(file.parameters.get("encoder"), "source", None):
        refuse_overwriting(arguments, [Path(source)])
    if file.estimator != "SequenceTagger":
        return _classifier(file, arguments), file.notes
    with refusing(arguments.model, "model"):
        rules = file.parameters.get("rules")
        tagging = Tagging(file.model, arguments.threads, rules=rules)
        tagging.check_stored()
        if tagging.n_columns > 1 and not tagging.model.encoder.reads_layout:
            file.notes.setdefault("columns", list(range(tagging.n_columns)))
    return tagging, file.notes


def _classifier(file: ModelFile, arguments: Namespace) -> Any:
    from pslearn.cli._arff_commands import CLASSIFIERS
    from pslearn.estimators import from_file

    model = from_file(file, arguments.model)
    if file.estimator not in CLASSIFIERS:
        raise ValueError(
            f"{arguments.model} is a {file.estimator}; use it from Python, with pslearn.load"
        )
    return model.set_params(n_jobs=arguments.threads)


def check_file(model: Any, file: Input) -> None:
    is_tagger = isinstance(model, Tagging)
    if is_tagger == (file.format == "arff"):
        name = "SequenceTagger" if is_tagger else type(model).__name__
        raise file.source.error(
            None,
            f"this is read as {file.format}, which a {name} does not take. "
            "Taggers take sequences, and classifiers take ARFF",
        )


def check_items(model: Tagging, file: Input, record: Record) -> None:
    if not record.items:
        return
    kind, item = model.model.encoder.kind, record.items[0]
    fits = {"words": str, "columns": str | tuple | list, "features": list | dict}.get(kind, ())
    if not isinstance(item, fits):
        raise file.source.error(
            record.line,
            f"this is read as {file.format}, but the model was trained on {_TRAINED_ON[kind]}",
        )
