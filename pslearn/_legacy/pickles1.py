"""Lets pickles of version 0.1.0 open, which name classes by the private files that they were in.

A public class is found at its public path. A private one may have changed or gone, so its objects
are only bags of attributes, which `convert` reads as that version laid them out. Nothing here
changes when the package does. ``import pslearn`` runs this file, so it imports nothing heavy.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

# The classes of each old file. The compiled `_core.features.Dictionary` must stay where it is.
_PUBLIC = {
    "annotation._channel": "Channel",
    "annotation._crowd": "Crowd",
    "annotation._labels": "Not",
    "annotation._matrices": "MissingAtRandom MixingMatrix Noisy Superclasses",
    "annotation._sets": "Complementary Independent QuasiIndependent",
    "annotation._sources": "Sources",
    "annotation._unmarked": "Specialist Unmarked",
    "estimators._corpus": "Corpus",
    "estimators._graph": "GraphLabeler",
    "estimators._multilabel": "MultiLabelClassifier",
    "estimators._segmenter": "GridSegmenter",
    "estimators._structured": "StructuredModel",
    "estimators._tagger": "SequenceTagger",
    "estimators._weak_label": "WeakLabelClassifier",
    "solvers._monitor": "Monitor",
    "solvers._result": "Result",
    "structures._builtin": "Chain Graph Grid Independent Tree",
    "torch._chain": "ChainLoss",
    "torch._grid": "GridLoss",
}
_PRIVATE = {
    "annotation._codebook": "Codebook",
    "data": "",
    "data._tables": "Tables",
    "estimators._model": "Model",
    "estimators._structured": "_Fit",
    "features": "",
    "features._embeddings": "Embedding",
    "features._encoder": "Encoder",
    "features._matrix": "MatrixEncoder",
    "features._named": "NamedEncoder",
    "features._pixels": "PixelEncoder",
    "features._scaling": "Scaling",
    "features._templates": "Templates",
    "inference._objective": "Objective",
    "solvers._monitor": "_Stage",
    "solvers._sgd": "Descent",
    "structures._chain": "Chain",
    "structures._graph": "Forest Loopy",
    "structures._graph_input": "GraphEncoder",
    "structures._grid": "Cut Directional Expansion",
    "structures._independent": "Independent",
    "structures._multilabel": "MultiLabel",
}
_RENAMED = {"estimators._text_spans": {"Span": ("pslearn.runtime", "TextSpan")}}
_FILES = {f"pslearn.{name}" for name in (*_PUBLIC, *_PRIVATE, *_RENAMED)}
_STRUCTURE_FIELDS = ("n_states", "n_features", "n_edge_features", "directed", "prior")


class _OldFile(ModuleType):
    """A module that also has the classes that it had then."""

    def __getattr__(self, name: str) -> Any:
        file = self.__name__.removeprefix("pslearn.")
        if name in _PUBLIC.get(file, "").split():
            return getattr(import_module(self.__name__.rpartition(".")[0]), name)
        if renamed := _RENAMED.get(file, {}).get(name):
            return getattr(import_module(renamed[0]), renamed[1])
        if name not in _PRIVATE.get(file, "").split():
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        setattr(self, name, type(name, (), {"__module__": self.__name__}))
        return getattr(self, name)


class _Finder:
    """Imports each of the old files as an `_OldFile`, which is empty if the file has gone."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _FILES:
            return None
        found = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, found), ModuleSpec(name, self, is_package=True))  # type: ignore[arg-type]
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader.create_module = self.create_module  # type: ignore[method-assign]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldFile(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def convert(attributes: dict[str, Any], build: Callable[[str, Any], Any]) -> None:
    """Replace the private objects among the attributes of a public one."""
    for name in attributes.keys() & {"_model", "_fit", "_encoder", "_codebook", "_objective"}:
        if type(attributes[name]).__module__.startswith("pslearn."):
            attributes[name] = _part(attributes[name], build)


def _part(old: Any, build: Callable[[str, Any], Any]) -> Any:
    kind, state = type(old).__name__, dict(vars(old))
    if kind == "_Fit":
        return state | {"codebook": _part(old.codebook, build)}
    if kind == "Model":
        state |= {name: _part(state[name], build) for name in ("encoder", "codebook", "structure")}
        n_states = vars(old.structure)["n_states"]
        state["weights"] = old.weights.reshape(-1, n_states + -n_states % 8)[:, :n_states]
        return build("model", state | {"descent": old.descent and _part(old.descent, build)})
    if kind == "Descent":
        return build("descent", state)
    if kind == "Objective":
        kept = {name: state[name] for name in ("n_classes", "loss", "surrogate", "missing_label")}
        kept |= {name: old._costs[name] for name in ("cost", "reject_cost")}
        return build("objective", kept | {"annotation": old._book.annotation, "fixed": old._fixed})
    if kind == "Codebook":
        labels = [_label(key, build) for key in state["_keys"][1:]]
        state = {name.lstrip("_"): value for name, value in state.items()}
        return build("labels", state | {"classes": state["dtypes"], "labels": labels})
    if kind == "Encoder":
        inner = (_named if hasattr(old._inner, "_dictionary") else _matrix)(old._inner)
        lines = old._templates and old._templates.lines
        return build("sequence features", state | {"templates": lines, "features": inner})
    if kind == "MatrixEncoder":
        return build("matrix features", _matrix(old))
    if kind == "PixelEncoder":
        return build("pixel features", state | {"pixels": _matrix(old._pixels)})
    if kind == "GraphEncoder":
        return build("graph features", {"nodes": _matrix(old.nodes), "edges": _matrix(old.edges)})
    fields = {name: state[name] for name in _STRUCTURE_FIELDS if name in state}
    return build("multi-label" if kind == "MultiLabel" else kind.lower(), fields)


def _matrix(old: Any) -> dict[str, Any]:
    state = {name.lstrip("_"): value for name, value in vars(old).items()}
    return state | {"scaling": vars(old._scaling)}


def _named(old: Any) -> dict[str, Any]:
    return _matrix(old) | {
        "templates": old.templates and old.templates.lines,
        "names": import_module("numpy").frombuffer(old._dictionary.names(), "u1"),
        "embeddings": [[each.name, each.width, each.scale] for each in old._embeddings or ()],
    }


def _label(key: tuple[str, Any], build: Callable[[str, Any], Any]) -> Any:
    kind, said = key
    if kind == "votes":
        return {annotator: _label(vote, build) for annotator, vote in said}
    if kind == "not":
        return build("Not", said)
    return dict(said) if kind == "soft" else said
