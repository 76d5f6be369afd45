"""Structured prediction learned from partial and weak labels."""

from importlib import import_module as _import_module
from typing import Any as _Any

__version__ = "0.1.0"

# Loaded on first use, so that `pslearn.inference` needs NumPy alone and `--help` is quick.
_HOMES = {
    "Corpus": "pslearn.estimators._corpus",
    "MultiLabelClassifier": "pslearn.estimators._multilabel",
    "WeakLabelClassifier": "pslearn.estimators._weak_label",
    "GraphLabeler": "pslearn.estimators._graph",
    "StructuredModel": "pslearn.estimators._structured",
    "SequenceTagger": "pslearn.estimators._tagger",
    "GridSegmenter": "pslearn.estimators._segmenter",
    "load": "pslearn.estimators._stored",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> _Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pslearn' has no attribute {name!r}")
    return getattr(_import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
