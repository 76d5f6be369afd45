"""Reads the models and corpora of format 1, in which a dict of one key stood for an object."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pslearn._storage.codec import given_code, label_array
from pslearn._storage.parts import build


def upgraded(kind: str, state: Any, code: Mapping[str, Any]) -> Any:
    """The state of a file of this kind, as the present format gives it."""
    if kind == "corpus":
        encoder, codebook = state["encoder"], _values(state["codebook"], code)
        state |= {"encoder": build("sequence features", encoder)}
        state |= {"codebook": build("labels", codebook)}
    if kind == "model":
        state |= {part: _values(state[part], code) for part in ("parameters", "fitted")}
        merge_structured_fit(state["fitted"])
    return state


def merge_structured_fit(fitted: dict[str, Any]) -> None:
    """A StructuredModel had ``_fit`` and ``coef_`` where the other estimators have a model."""
    if isinstance(fitted.get("_fit"), dict):
        fit = fitted.pop("_fit")
        given = {name: fit.pop(name) for name in ("structure", "n_states")}
        fit |= {"encoder": build("given structure", given), "structure": None}
        fit |= {"weights": fitted.pop("coef_"), "temperature": fitted["temperature_"]}
        fitted["_model"] = build("model", fit | {"counts": np.zeros(fit["codebook"].n_codes, int)})


def _values(stored: dict[str, Any], code: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _value(item, code) for key, item in stored.items()}


def _value(stored: Any, code: Mapping[str, Any]) -> Any:
    if isinstance(stored, list | tuple):
        return type(stored)(_value(item, code) for item in stored)
    if not isinstance(stored, dict):
        return stored
    match stored:
        case {"annotation": inner}:
            return _value(inner, code)
        case {"dict": pairs}:
            return dict(_value(pairs, code))
        case {"set": items}:
            return set(_value(items, code))
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"array": [kind, shape, items, types]}:
            return label_array(kind, shape, _value(items, code), types)
        case {"not": excluded}:
            return build("Not", _value(excluded, code))
        case {"channel": {"channel": name, "parameters": parameters, "learned": learned}}:
            state = {"parameters": _values(parameters, code), "learned": _values(learned, code)}
            return build(f"{name} channel", state)
        case {"model": state}:
            return build("model", _values(state, code))
        case {"fields": ["structured fit", state]}:
            return _values(state, code)
        case {"fields": [name, state]} | {"state": ["labels" as name, state]}:
            return build(name, _values(state, code))
        case {"state": [name, state]}:
            return build(name, state)
        case {"own structure": [name, n_weights]}:
            return given_code(code, "structure", None, name, {"n_weights": n_weights})
    raise ValueError(f"it holds an unknown kind of value, {list(stored)}")
