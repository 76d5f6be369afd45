"""An estimator to a model file and back."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import pslearn
from pslearn._model import Tagging
from pslearn._storage import (
    ABSENT,
    Code,
    ModelFile,
    PathLike,
    annotations_of,
    check_types,
    conforms,
    refusing,
    require,
)

# The parameters that may hold a user's code, which `load` takes under the same names. Each has
# the attributes by which the wrong object is told.
CODE: dict[str, tuple[str, ...]] = {"structure": ("n_weights",), "encoder": (), "rules": ()}

_BY_TRUTH = ("warm_start", "verbose")  # any value will do
_RECORD = {"stage": str, "iteration": int, "objective": float, "gap": float | None, "time": float}


def load(path: PathLike, *, structure: Any = None, encoder: Any = None, rules: Any = None) -> Any:
    """Read an estimator that ``save`` wrote. This never runs code from the file.

    It also reads a model file of CRFsuite, as a `SequenceTagger` with the same tags and marginals.

    Parameters
    ----------
    path : path
    structure : Structure, optional
        For a `StructuredModel` of your own structure, which is code and so is not in the file.
    encoder : callable, optional
        For a tagger with your own ``encoder``; or a pretrained one that now lies elsewhere, or
        should run on another device. It is checked against the one that was trained with.
    rules : dict, optional
        For a tagger with functions among its ``rules``: those functions, under their names. Name
        lists and patterns are in the file.

    Returns
    -------
    estimator
        Fitted, with the same predictions as the one that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or has a newer format.

    Examples
    --------
    >>> import os, tempfile
    >>> from pslearn import SequenceTagger, load
    >>> tagger = SequenceTagger().fit([["Ada", "sings"]], [["NAME", "VERB"]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tagger.save(os.path.join(folder, "tagger.psl"))
    ...     load(os.path.join(folder, "tagger.psl")).predict([["Ada"]])
    [['NAME']]
    """
    return read(path, structure=structure, encoder=encoder, rules=rules)[0]


def read(path: PathLike, **code: Any) -> tuple[Any, dict[str, Any]]:
    """The estimator and its notes."""
    file = ModelFile.read(path, **code)
    estimator = from_file(file, path)
    if code.get("encoder") not in (None, ABSENT):
        estimator.set_params(encoder=code["encoder"])
    return estimator, file.notes


def from_file(file: ModelFile, path: PathLike) -> Any:
    """The estimator that was read from ``path``, checked."""
    with refusing(path, "model"):
        if file.estimator not in pslearn.__all__:
            raise ValueError(f"this pslearn has no {file.estimator!r}; upgrade pslearn")
        kind = getattr(pslearn, file.estimator)
        estimator = kind._assembled(file.parameters, file.fitted)
        check_types(
            kind, {k: v for k, v in file.parameters.items() if k not in (*_BY_TRUTH, *CODE)}
        )
        _check(estimator)
    return estimator


def write(estimator: Any, path: PathLike, notes: dict[str, Any] | None = None) -> None:
    """Save a fitted estimator. `notes` is plain data that `read` gives back."""
    name = type(estimator).__name__
    if getattr(pslearn, name, None) is not type(estimator):
        raise ValueError(
            f"A model file cannot hold a {name}, since that class is not pslearn's own. Use pickle."
        )
    _check(estimator)  # so that what is saved can be loaded
    parameters = {key: _stored(key, v) for key, v in estimator._saved_parameters().items()}
    fitted = estimator._learned() | {"_model": replace(estimator._model, sgd_state=None)}
    words = Tagging(estimator._model).word_index() if name == "SequenceTagger" else None
    ModelFile(name, parameters, fitted, notes or {}, words=words).write(path)


def _stored(name: str, value: Any, key: Any = None) -> Any:
    """A parameter as a file holds it."""
    if name == "callback" or (name == "random_state" and not conforms(value, int)):
        return None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "to_dict") and hasattr(value, "index"):  # Costs or class weights in pandas.
        return value.to_dict("index") if value.ndim == 2 else value.to_dict()
    if isinstance(value, Mapping):
        return {key: _stored(name, item, key) for key, item in value.items()}
    return Code(value, name, key, CODE[name]) if name in CODE else value


def _check(estimator: Any) -> None:
    """Refuse fitted attributes that are missing, or that do not suit the model."""
    for name in annotations_of(type(estimator)):
        require(not estimator._is_learned(name) or hasattr(estimator, name), name)
    model = estimator._model
    estimator._check_stored(model)
    classes = estimator._own_attributes(model).get("classes_", model.codebook.classes)
    require(np.array_equal(estimator.classes_, classes), "classes_")
    require(0 < estimator.temperature_ < np.inf, "temperature_")
    for record in estimator.history_:
        require(all(conforms(record[key], kind) for key, kind in _RECORD.items()), "history_")
    require(type(estimator.annotation_) is type(model.codebook.annotation), "annotation_")
    if estimator.annotation_ is not None:
        said = model.codebook.unique_labels()
        for channel in (estimator.annotation_, model.codebook.fitted_annotation):
            require(channel == model.codebook.annotation, "the channel's parameters")
            rows = channel.rows(said)
            require(np.isfinite([rows.virtual, rows.likelihood]).all(), "what the channel learned")
