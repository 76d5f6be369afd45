"""Telling one teacher from another, for the cache."""

import inspect
import pickle
from functools import partial
from types import CodeType
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator

from pslearn.estimators import SequenceTagger


def identity_of(teacher: Any) -> tuple[str, str]:
    """A name that its answers are kept under, and a version that changes with its code.

    The name covers what an estimator has learned, also where a function only calls one. The
    version covers the function's own code and the strings, such as a prompt, that it refers to.
    """
    if isinstance(teacher, BaseEstimator):
        return _estimator(teacher), ""
    used: list[Any] = []
    if isinstance(teacher, partial):
        teacher, used = teacher.func, [*teacher.args, *teacher.keywords.values()]
    function = getattr(teacher, "predict", teacher)
    function = inspect.unwrap(function if inspect.isroutine(function) else function.__call__)
    owner = getattr(function, "__self__", None)
    used += [owner, *getattr(owner, "__dict__", {}).values()]
    code = ""
    if hasattr(function, "__code__"):
        names = _names(function.__code__)
        used += [function.__globals__[name] for name in names if name in function.__globals__]
        used += [cell.cell_contents for cell in function.__closure__ or ()]
        code = joblib.hash(_contents(function.__code__))
    name = [function.__qualname__, *([code] if function.__name__ == "<lambda>" else [])]
    name += [_estimator(value) for value in used if isinstance(value, BaseEstimator)]
    return " ".join(name), joblib.hash((code, [v for v in used if isinstance(v, str)]))


def _estimator(estimator: BaseEstimator) -> str:
    name, learned = type(estimator).__name__, estimator
    if isinstance(estimator, SequenceTagger) and hasattr(estimator, "classes_"):
        # Its other attributes include times, which differ when a script is run again.
        weights = estimator._fitted().weights.astype(np.float32)
        learned = weights, estimator.classes_.tolist(), estimator.scheme_
    try:
        return f"{name} {joblib.hash(learned)}"
    except pickle.PicklingError as error:
        raise ValueError(
            f"The cache cannot tell this {name} from another, since it cannot be pickled: {error}"
        ) from error


def _names(code: CodeType) -> list[str]:
    inner = (_names(value) for value in code.co_consts if isinstance(value, CodeType))
    return sorted(set(code.co_names).union(*inner))


def _contents(code: CodeType) -> tuple[Any, ...]:
    """Without line numbers, which change when the file is edited elsewhere."""
    values = [_contents(v) if isinstance(v, CodeType) else v for v in code.co_consts]
    plain = [sorted(map(repr, v)) if isinstance(v, frozenset) else v for v in values]
    return code.co_code, code.co_names, code.co_freevars, plain
