"""Reads the models and corpora of format 1, in which a dict of one key stood for an object."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Builders(NamedTuple):
    """How the present format makes a part, an array of labels, and the user's own code."""

    part: Callable[[str, Any], Any]
    label_array: Callable[..., Any]
    given_code: Callable[..., Any]


def upgraded(kind: str, state: Any, build: Builders) -> Any:
    """The state of a file of this kind, as the present format gives it."""
    if kind == "corpus":
        encoder, codebook = state["encoder"], _values(state["codebook"], build)
        state |= {"encoder": build.part("sequence features", encoder)}
        state |= {"codebook": build.part("labels", codebook)}
    if kind == "model":
        state |= {part: _values(state[part], build) for part in ("parameters", "fitted")}
        merge_structured_fit(state["fitted"], build.part)
    return state


def merge_structured_fit(fitted: dict[str, Any], build: Callable[[str, Any], Any]) -> None:
    """A StructuredModel had ``_fit`` and ``coef_`` where the other estimators have a model."""
    if isinstance(fitted.get("_fit"), dict):
        fit = fitted.pop("_fit")
        given = {name: fit.pop(name) for name in ("structure", "n_states")}
        fit |= {"encoder": build("given structure", given), "structure": None}
        fit |= {"weights": fitted.pop("coef_"), "temperature": fitted["temperature_"]}
        fitted["_model"] = build("model", fit | {"counts": np.zeros(fit["codebook"].n_codes, int)})


def _values(stored: dict[str, Any], build: Builders) -> dict[str, Any]:
    return {key: _value(item, build) for key, item in stored.items()}


def _value(stored: Any, build: Builders) -> Any:
    if isinstance(stored, list | tuple):
        return type(stored)(_value(item, build) for item in stored)
    if not isinstance(stored, dict):
        return stored
    match stored:
        case {"annotation": inner}:
            return _value(inner, build)
        case {"dict": pairs}:
            return dict(_value(pairs, build))
        case {"set": items}:
            return set(_value(items, build))
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"array": [kind, shape, items, types]}:
            return build.label_array(kind, shape, _value(items, build), types)
        case {"not": excluded}:
            return build.part("Not", _value(excluded, build))
        case {"channel": {"channel": name, "parameters": parameters, "learned": learned}}:
            state = {"parameters": _values(parameters, build), "learned": _values(learned, build)}
            return build.part(f"{name} channel", state)
        case {"model": state}:
            return build.part("model", _values(state, build))
        case {"fields": ["structured fit", state]}:
            return _values(state, build)
        case {"fields": [name, state]} | {"state": ["labels" as name, state]}:
            return build.part(name, _values(state, build))
        case {"state": [name, state]}:
            return build.part(name, state)
        case {"own structure": [name, n_weights]}:
            return build.given_code("structure", None, name, {"n_weights": n_weights})
    raise ValueError(f"it holds an unknown kind of value, {list(stored)}")
