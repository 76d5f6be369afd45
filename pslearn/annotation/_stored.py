"""Labels and channel parameters as JSON values and numeric arrays, and back."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from pslearn.annotation._labels import Not, in_order, is_blank, plain


def store(value: Any) -> Any:
    """JSON has no sets and only text keys, so every container becomes a tagged dict."""
    if is_blank(value):
        return None
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value
    if hasattr(value, "_state"):
        return {"channel": value._state()}
    if isinstance(value, Not):
        return {"not": store(value._excluded)}
    if isinstance(value, Set):
        return {"set": [store(item) for item in in_order(value)]}
    if isinstance(value, Mapping):
        return {"dict": [[store(key), store(item)] for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [store(item) for item in value]
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return store(np.asarray(value))
    return plain(value)


def restore(stored: Any, channel: Any = None) -> Any:
    """Undo `store`. `channel` rebuilds a channel from its state."""
    if isinstance(stored, list):
        return [restore(item, channel) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((tag, body),) = stored.items()
    if tag == "channel" and channel is not None:
        return channel(body)
    if tag == "not":
        return Not(restore(body))
    if tag == "set":
        return set(restore(body))
    if tag == "dict":
        return {restore(key): restore(item, channel) for key, item in body}
    if tag == "bytes":
        return bytes.fromhex(body)
    raise ValueError(f"unknown kind of stored value {tag!r}")


def same(a: Any, b: Any) -> bool:
    """Equality by value of two results of `store`."""
    a, b = (x.tolist() if isinstance(x, np.ndarray) else x for x in (a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        if a.keys() == b.keys() == {"dict"}:
            a, b = ({repr(key): item for key, item in x["dict"]} for x in (a, b))
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return bool(a == b)
