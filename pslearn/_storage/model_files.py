"""A model file: an estimator's name, parameters and fitted attributes."""

from dataclasses import dataclass
from typing import Any

import pslearn
from pslearn._storage import container
from pslearn._storage.container import PathLike
from pslearn._storage.crfsuite_file import CRFSUITE_MAGIC, CRFsuiteModel
from pslearn._storage.crfsuite_states import tagger_state
from pslearn._storage.parts import check_types, conforms, name_of, require

MODEL_VERSION = 3
_NOTES = {
    **dict.fromkeys(["format", "delimiter", "candidates"], str),
    **dict.fromkeys(["columns", "label_column", "sentence_column"], int | str | list[int | str]),
    "header": bool,
    "missing_label": list[str],
    "label_names": list | dict,
    "labels": str | list[str],
}


@dataclass(frozen=True)
class ModelFile:
    """What a file holds. Reading it imports neither scikit-learn nor SciPy."""

    estimator: str  # a public name of `pslearn`
    parameters: dict[str, Any]
    fitted: dict[str, Any]
    notes: dict[str, Any]  # the command line's reading flags
    written_by: str = pslearn.__version__
    words: dict[str, Any] | None = None  # from which `pslearn.runtime` tags at once

    @property
    def model(self) -> Any:
        return self.fitted["_model"]

    def write(self, path: PathLike) -> None:
        container.write(path, vars(self), kind="model", version=MODEL_VERSION, compress=True)

    @classmethod
    def read(cls, path: PathLike, **code: Any) -> "ModelFile":
        """``code`` has the user's objects that the file cannot hold: see `Code`."""
        if is_crfsuite(path):
            with open(path, "rb") as file, container.refusing(path, "model"):
                return cls(**tagger_state(CRFsuiteModel.from_bytes(file.read())))
        return cls.of(container.read(path, kind="model", version=MODEL_VERSION, code=code), path)

    @classmethod
    def of(cls, state: Any, path: PathLike) -> "ModelFile":
        """From the state that was read from ``path``."""
        with container.refusing(path, "model"):
            check_types(cls, state)
            require(name_of(state["fitted"]["_model"]) == "model", "the model")
            for name, note in state["notes"].items():
                require(conforms(note, _NOTES.get(name, Any)), f"the note {name!r}")
            return cls(**state)


def is_crfsuite(path: PathLike) -> bool:
    with open(path, "rb") as file:
        return file.read(len(CRFSUITE_MAGIC)) == CRFSUITE_MAGIC
