"""Nested values as a tree of JSON beside a list of arrays, and back. Nothing in it names code.

In the tree, ``{"$": tag, "value": ...}`` stands for what JSON lacks.
"""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass
from numbers import Real
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from pslearn._storage import scikit_learn
from pslearn._storage.parts import build, name_of, state_of

MAX_DEPTH = 64
DTYPES = frozenset(
    ["|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8"]
)
# In place of a user's code, for a look at a model that need not predict.
ABSENT = object()

_PLAIN = (type(None), bool, int, float, str, list, tuple, dict)
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}


class Held(Protocol):
    def __getitem__(self, index: int, /) -> Any: ...


class Absent(SimpleNamespace):
    """What is known of a user's code that was left `ABSENT`."""


@dataclass(frozen=True)
class Code:
    """Marks a value in a state that may be a user's code. It comes back without the mark.

    A file holds it only if it is a part. Otherwise the user hands it to ``load`` as ``keyword``,
    in a dict under ``key`` if there is one. Its attributes in ``unchanged`` must be as they were.
    """

    value: Any
    keyword: str
    key: Any = None
    unchanged: tuple[str, ...] = ()


def encode(
    value: Any, held: list[Any], live: bool = False, place: str = "state", depth: int = 0
) -> Any:
    """The tree of ``value``, whose arrays are appended to ``held``.

    With ``live``, for a pickle, so is every other object but pslearn's private parts.
    """

    def inner(item: Any, step: str = "") -> Any:
        return encode(item, held, live, place + step, depth + 1)

    if depth > MAX_DEPTH:
        raise ValueError(f"cannot store {place[:200]}: it is nested over {MAX_DEPTH} deep")
    if isinstance(value, Code):
        if live or value.value is None or name_of(value.value):
            return inner(value.value)
        facts = {name: getattr(value.value, name) for name in value.unchanged}
        name = getattr(value.value, "__name__", type(value.value).__name__)
        return _tag("code", inner([value.keyword, value.key, name, facts]))
    if live and type(value) not in _PLAIN and not is_private_part(value):
        held.append(value)
        return _tag("array", len(held) - 1)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else _tag("float", repr(float(value)))
    if isinstance(value, bytes):
        return _tag("bytes", value.hex())
    if name := name_of(value):
        return _tag("part", [name, inner(state_of(value))])
    if scikit_learn.is_estimator(value):
        return _tag("scikit-learn", inner(scikit_learn.to_bytes(value)))
    if isinstance(value, list | tuple | range):
        items = [v if type(v) is str else inner(v, f"[{i}]") for i, v in enumerate(value)]
        return _tag("tuple", items) if isinstance(value, tuple) else items
    if isinstance(value, Set):
        tag = "frozenset" if isinstance(value, frozenset) else "set"
        return _tag(tag, inner(sorted(value, key=repr)))
    if isinstance(value, Mapping):
        pairs = [[inner(key), inner(item, f"[{key!r}]")] for key, item in value.items()]
        is_plain = all(isinstance(key, str) and key != "$" for key in value)
        return dict(pairs) if is_plain else _tag("dict", pairs)
    if value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):  # pandas' blanks
        return None
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if (dtype := array.dtype.newbyteorder("<")).str in DTYPES:
            held.append(np.asarray(array, dtype, order="C"))
            return _tag("array", len(held) - 1)
        # Entries of an object array keep their NumPy types, which predictions hand back.
        types = [v.dtype.str if isinstance(v, np.number | np.bool_) else "" for v in array.flat]
        kind = array.dtype.kind if array.dtype.kind in "US" else "O"
        return _tag("labels", [kind, list(array.shape), inner(list(array.flat)), types])
    raise ValueError(
        f"cannot store {place}: a file cannot hold your own {type(value).__name__}. Use pickle."
    )


def decode(tree: Any, held: Held, code: Mapping[str, Any], depth: int = 0) -> Any:
    """Undo `encode`. ``code`` has the user's objects by keyword."""
    if depth > MAX_DEPTH:
        raise ValueError(f"values are nested over {MAX_DEPTH} deep")
    if isinstance(tree, list):
        return [v if type(v) is str else decode(v, held, code, depth + 1) for v in tree]
    if not isinstance(tree, dict):
        return tree
    if "$" not in tree:
        return {key: decode(item, held, code, depth + 1) for key, item in tree.items()}
    match tree["$"], decode(tree["value"], held, code, depth):
        case "array", int(index):
            return held[index]
        case "float", "nan" | "inf" | "-inf" as number:
            return float(number)
        case "bytes", digits:
            return bytes.fromhex(digits)
        case "labels", [kind, shape, items, types]:
            return label_array(kind, shape, items, types)
        case "part", [name, state]:
            return build(name, state)
        case "scikit-learn", data:
            return scikit_learn.from_bytes(data)
        case "code", [keyword, key, name, facts]:
            return given_code(code, keyword, key, name, facts)
        case tag, list(items) if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](items)
    raise ValueError(f"unknown tag {tree['$']!r}")


def part_names(tree: Any) -> set[str]:
    if isinstance(tree, dict):
        own = {tree["value"][0]} if tree.get("$") == "part" else set()
        return own | part_names(list(tree.values()))
    return set().union(*(part_names(item) for item in tree if isinstance(item, list | dict)))


def is_private_part(value: Any) -> bool:
    return "._" in type(value).__module__ and name_of(value) is not None


def label_array(kind: str, shape: list[int], items: list[Any], types: list[str]) -> np.ndarray:
    entries = np.empty(len(items), object)
    for i, (item, dtype) in enumerate(zip(items, types, strict=True)):
        entries[i] = np.dtype(dtype).type(item) if dtype and dtype[1] in "biuf" else item
    return entries.astype({"U": str, "S": bytes, "O": object}[kind]).reshape(shape)


def given_code(code: Mapping[str, Any], keyword: str, key: Any, name: str, facts: dict) -> Any:
    given = code.get(keyword)
    if given is ABSENT:
        return Absent(**facts, name=name)
    if key is not None:
        given = given.get(key) if isinstance(given, Mapping) else None
    if given is None or any(getattr(given, fact, None) != was for fact, was in facts.items()):
        details = "".join(f" with {fact}={was}" for fact, was in facts.items())
        raise ValueError(
            f"it was trained on your own {name}{details}, which is code and is not in the file. "
            f"Pass it, as in load(path, {keyword}={'...' if key is None else f'{{{key!r}: ...}}'})"
        )
    return given


def _tag(tag: str, value: Any) -> dict[str, Any]:
    return {"$": tag, "value": value}
