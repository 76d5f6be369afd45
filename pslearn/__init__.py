"""Structured prediction learned from partial and weak labels."""

from importlib import import_module as _import_module
from typing import Any as _Any

from pslearn._legacy import pickles1 as _pickles1

__version__ = "0.2.0"

_pickles1.install()

# Loaded on first use, so that `pslearn.inference` needs NumPy alone and `--help` is quick.
__all__ = [
    "Corpus",
    "GraphLabeler",
    "GridSegmenter",
    "MultiLabelClassifier",
    "SequenceTagger",
    "StructuredModel",
    "WeakLabelClassifier",
    "distill",
    "load",
]


def __getattr__(name: str) -> _Any:
    if name not in __all__:
        raise AttributeError(f"module 'pslearn' has no attribute {name!r}")
    home = "pslearn._distillation" if name == "distill" else "pslearn.estimators"
    return getattr(_import_module(home), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
