"""Model files: an estimator as plain data, and back, with nothing in the file that names code."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

import pslearn
from pslearn import _archive
from pslearn._archive import ArchiveError, PathLike
from pslearn._data import aligned_zeros
from pslearn._model import Model
from pslearn.annotation import Channel, restore, store
from pslearn.estimators._soundness import check_estimator, check_structure
from pslearn.structures import Given

FORMAT_VERSION = 1

# Every class that a file may hold. The keys are part of the format; the homes may move.
_ESTIMATORS = {
    "SequenceTagger": "estimators._tagger:SequenceTagger",
    "GridSegmenter": "estimators._segmenter:GridSegmenter",
    "GraphLabeler": "estimators._graph_labeler:GraphLabeler",
    "StructuredModel": "estimators._structured:StructuredModel",
    "WeakLabelClassifier": "estimators._weak_label:WeakLabelClassifier",
    "MultiLabelClassifier": "estimators._multilabel_classifier:MultiLabelClassifier",
}
_PARTS = {
    "labels": "annotation._codebook:Codebook",
    "sequence features": "_features.sequence_encoder:Encoder",
    "matrix features": "_features.matrix_encoder:MatrixEncoder",
    "pixel features": "_features.pixel_encoder:PixelEncoder",
    "graph features": "_features.graph_encoder:GraphEncoder",
    "independent": "structures._independent:CompiledIndependent",
    "chain": "structures._chain:CompiledChain",
    "forest": "structures._graph:Forest",
    "loopy": "structures._graph:Loopy",
    "cut": "structures._grid:Cut",
    "expansion": "structures._grid:Expansion",
    "directional": "structures._grid:Directional",
    "multi-label": "structures._label_sets:MultiLabel",
    "structured fit": "estimators._stored:_Fit",
    "linear": "_scorers.linear:Linear",
    "Independent": "structures._builtin:Independent",
    "Chain": "structures._builtin:Chain",
    "Tree": "structures._builtin:Tree",
    "Graph": "structures._builtin:Graph",
    "Grid": "structures._builtin:Grid",
}
_PRIVATE_ATTRIBUTES = ("_model", "_fit")

# In place of a user's structure, for a look at a model that need not predict.
ABSENT = object()


@dataclass(frozen=True, eq=False)
class _Fit:
    """How a file holds the model of a StructuredModel, beside its ``coef_``."""

    structure: Any
    n_states: int
    codebook: Any
    decisions: Any
    task_cost: Any
    score_cost: Any
    rule: str

    def model(self, coef: Any, temperature: float) -> Model:
        given = Given(self.structure, self.n_states)
        batch = None if isinstance(self.structure, SimpleNamespace) else given.batch
        counts = np.zeros(self.codebook.n_codes, np.int64)
        return Model(
            given, self.codebook, batch, given.to_batch(coef), self.decisions, self.task_cost,
            self.score_cost, self.rule, temperature, counts,
        )  # fmt: skip


def load(path: PathLike, *, structure: Any = None) -> Any:
    """Read an estimator that ``save`` wrote. This never runs code from the file.

    Parameters
    ----------
    path : path
    structure : Structure, optional
        For a `StructuredModel` of your own structure, which is code and so is not in the file.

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
    return read(path, structure)[0]


def write(estimator: Any, path: PathLike, notes: dict[str, Any] | None = None) -> None:
    """Save a fitted estimator. `notes` is plain data that `read` gives back."""
    name = _name_in(_ESTIMATORS, estimator)
    if name is None:
        raise ValueError(
            f"A model file cannot hold a {type(estimator).__name__}, since that class is not "
            "pslearn's own. Use pickle."
        )
    parameters = estimator.get_params(deep=False) | {"callback": None}
    if not isinstance(parameters["random_state"], int | np.integer):
        parameters["random_state"] = None
    fitted = {key: value for key, value in vars(estimator).items() if _is_fitted_name(key)}
    if isinstance(given := estimator._model.encoder, Given):
        m = fitted.pop("_model")
        fitted["coef_"] = estimator.coef_
        fitted["_fit"] = _Fit(
            given.structure,
            given.n_states,
            m.codebook,
            m.decisions,
            m.task_cost,
            m.score_cost,
            m.rule,
        )
    state = {
        "estimator": name,
        "written_by": pslearn.__version__,
        "parameters": {key: _pack(value, key) for key, value in parameters.items()},
        "fitted": {key: _pack(value, key) for key, value in fitted.items()},
        "notes": notes or {},
    }
    _archive.write(path, state, kind="model", version=FORMAT_VERSION, compress=True)


def read(path: PathLike, structure: Any = None) -> tuple[Any, dict[str, Any]]:
    """Return the estimator and its notes."""
    state = _archive.read(path, kind="model", version=FORMAT_VERSION)
    try:
        parameters, fitted = (
            {key: _unpack(value, structure) for key, value in state[part].items()}
            for part in ("parameters", "fitted")
        )
        kind = _class(_ESTIMATORS, state["estimator"])
        estimator = kind(**parameters)
        if "_fit" in fitted:
            fitted["_model"] = fitted.pop("_fit").model(fitted.pop("coef_"), fitted["temperature_"])
        if not all(_is_fitted_name(key) and not hasattr(kind, key) for key in fitted):
            raise ValueError(f"{list(fitted)} are not its fitted attributes")
        vars(estimator).update(fitted)
        check_estimator(estimator)
        return estimator, dict(state["notes"])
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        MemoryError,
    ) as error:
        cause = error if type(error) is ValueError else repr(error)
        shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cause)[:400])
        raise ArchiveError(f"cannot load the model {str(path)!r}: {shown}") from None


def _is_fitted_name(name: str) -> bool:
    return name in _PRIVATE_ATTRIBUTES or (name.endswith("_") and not name.startswith("_"))


def _name_in(table: dict[str, str], value: Any) -> str | None:
    home = f"{type(value).__module__}:{type(value).__qualname__}"
    return next((name for name, known in table.items() if f"pslearn.{known}" == home), None)


def _class(table: dict[str, str], name: str) -> Any:
    if name not in table:
        raise ValueError(f"it holds a {name!r}, which this pslearn does not know; upgrade pslearn")
    module, attribute = table[name].split(":")
    return getattr(import_module(f"pslearn.{module}"), attribute)


def _pack(value: Any, place: str) -> Any:
    """Return plain data in which every dict has one key, which says what it stands for."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        items = [_pack(item, place) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "biuf":
            return value
        kind = value.dtype.kind if value.dtype.kind in "US" else "O"
        # Entries of an object array keep their NumPy types, which predictions hand back.
        types = [v.dtype.str if isinstance(v, np.number | np.bool_) else "" for v in value.flat]
        return {"array": [kind, list(value.shape), _pack(list(value.flat), place), types]}
    if isinstance(value, Mapping):
        return {"dict": [[_pack(key, place), _pack(item, place)] for key, item in value.items()]}
    if isinstance(value, Model):
        return {"model": _pack_model(value)}
    if (name := _name_in(_PARTS, value)) is not None:
        if hasattr(value, "_state"):
            return {"state": [name, value._state()]}
        return {
            "fields": [name, {f.name: _pack(getattr(value, f.name), f.name) for f in fields(value)}]
        }
    if place == "structure":
        return {"own structure": [type(value).__name__, int(value.n_weights)]}
    if hasattr(value, "to_dict") and hasattr(value, "index"):  # Costs or class weights in pandas.
        return _pack(value.to_dict("index") if value.ndim == 2 else value.to_dict(), place)
    if isinstance(value, Channel) and not type(value).__module__.startswith("pslearn."):
        raise ValueError(f"A model file cannot hold your own {type(value).__name__}. Use pickle.")
    return {"annotation": store(value)}


def _unpack(value: Any, own_structure: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_unpack(item, own_structure) for item in value)
    if not isinstance(value, dict):
        return value
    match value:
        case {"array": ["U" | "S" | "O" as kind, shape, items, types]}:
            entries = np.empty(len(items), object)
            for i, (item, dtype) in enumerate(zip(_unpack(items, None), types, strict=True)):
                entries[i] = np.dtype(dtype).type(item) if dtype and dtype[1] in "biuf" else item
            return entries.astype(kind).reshape(shape)
        case {"dict": pairs}:
            return dict(_unpack(pairs, own_structure))
        case {"model": stored}:
            return _unpack_model(stored)
        case {"state": [name, state]}:
            return _class(_PARTS, name)._from_state(state)
        case {"fields": [name, stored]}:
            kind = _class(_PARTS, name)
            return kind(**{key: _unpack(item, own_structure) for key, item in stored.items()})
        case {"own structure": [name, n_weights]}:
            if own_structure is ABSENT:
                return SimpleNamespace(name=name, n_weights=n_weights)
            if getattr(own_structure, "n_weights", None) != n_weights:
                raise ValueError(
                    f"it was trained on your own {name} of {n_weights} weights, which is code and "
                    "is not in the file. Pass it, as in load(path, structure=...)"
                )
            return own_structure
        case {"annotation": stored}:
            return restore(stored, Channel._from_state)
    raise ValueError(f"it holds an unknown kind of value, {list(value)}")


def _pack_model(model: Model) -> dict[str, Any]:
    """The weights go without their padding, and the state of `partial_fit` is left out."""
    values = {field.name: getattr(model, field.name) for field in fields(model)}
    del values["descent"]
    structure = model.structure
    values["weights"] = model.weights.reshape(structure.shape)[:, : structure.n_states]
    return {key: _pack(value, key) for key, value in values.items()}


def _unpack_model(stored: dict[str, Any]) -> Model:
    values = {key: _unpack(value, None) for key, value in stored.items() if key != "descent"}
    structure, given = values["structure"], values["weights"]
    check_structure(structure)
    if given.shape != (structure.shape[0], structure.n_states) or given.dtype != np.float32:
        raise ValueError(f"its weights have the shape {given.shape}, which is not its structure's")
    weights = aligned_zeros(structure.shape, np.float32)
    weights[:, : structure.n_states] = given
    values["weights"] = weights.ravel()
    return Model(**values)
