"""The classes that a file may hold, and how each becomes a state and comes back checked.

A part is a dataclass, whose fields are its state, or it has ``_state()`` and a classmethod
``_from_state(state)``. A state may hold other parts. ``_from_state`` or ``__post_init__`` raises
a ValueError for what is unsound, and reads every state ever written: a new key needs a default.
"""

import inspect
import sys
from dataclasses import fields
from functools import lru_cache
from importlib import import_module
from numbers import Integral, Real
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

from pslearn._legacy import format2

# The names on the left are the format's and never change. The classes may move.
PARTS = {
    "model": "_model:Model",
    "descent": "solvers:SGDState",
    "objective": "inference:Objective",
    "labels": "annotation:Codebook",
    "sequence features": "_features:Encoder",
    "matrix features": "_features:MatrixEncoder",
    "pixel features": "_features:PixelEncoder",
    "graph features": "_features:GraphEncoder",
    "predictor": "_predictors:CompiledPredictor",
    "multi-label predictor": "_predictors:MultiLabelPredictor",
    "independent": "structures:CompiledIndependent",
    "chain": "structures:CompiledChain",
    "semi-markov": "structures:CompiledSemiMarkov",
    "ranked chain": "structures:RankedChain",
    "forest": "structures:Forest",
    "loopy": "structures:Loopy",
    "cut": "structures:Cut",
    "expansion": "structures:Expansion",
    "directional": "structures:Directional",
    "multi-label": "structures:MultiLabel",
    "given structure": "_predictors:UserStructure",
    "linear": "_scorers:Linear",
    "hidden": "_scorers:Hidden",
    "borrowed": "_scorers:SklearnScorer",
    "Independent": "structures:Independent",
    "Chain": "structures:Chain",
    "SemiMarkov": "structures:SemiMarkov",
    "Tree": "structures:Tree",
    "Graph": "structures:Graph",
    "Grid": "structures:Grid",
    "ImageEncoder": "encoders:ImageEncoder",
    "Transformer": "encoders:Transformer",
    "WordVectors": "encoders:WordVectors",
    "names": "rules:Names",
    "pattern": "rules:Pattern",
    "use of rules": "rules:RuleUse",
    "field counts": "annotation:FieldCounts",
    "constraint counts": "annotation:ConstraintCounts",
    "Not": "annotation:Not",
    "Complementary channel": "annotation:Complementary",
    "Crowd channel": "annotation:Crowd",
    "Independent channel": "annotation:Independent",
    "MissingAtRandom channel": "annotation:MissingAtRandom",
    "MixingMatrix channel": "annotation:MixingMatrix",
    "Noisy channel": "annotation:Noisy",
    "QuasiIndependent channel": "annotation:QuasiIndependent",
    "Rules channel": "annotation:Rules",
    "Sources channel": "annotation:Sources",
    "Specialist channel": "annotation:Specialist",
    "Superclasses channel": "annotation:Superclasses",
    "Timestamps channel": "annotation:Timestamps",
    "WeakSources channel": "annotation:WeakSources",
    "Unmarked channel": "annotation:Unmarked",
}
_ALIKE: dict[type, Any] = {float: Real, int: Integral, bool: bool | np.bool_}


def name_of(value: Any) -> str | None:
    """The name of exactly this value's class. A user's subclass has none."""
    return _name_of_class(value.__class__)


@lru_cache
def _name_of_class(kind: Any) -> str | None:
    for name, home in PARTS.items():
        package, attribute = home.split(":")
        if getattr(sys.modules.get(f"pslearn.{package}"), attribute, None) is kind:
            return name
    return None


def state_of(part: Any) -> Any:
    if hasattr(part, "_state"):
        return part._state()
    return {field.name: getattr(part, field.name) for field in fields(part)}


def build(name: str, state: Any) -> Any:
    name, state = format2.upgraded_part(name, state, build)
    if name not in PARTS:
        raise ValueError(f"it holds a {name!r}, which this pslearn does not know; upgrade pslearn")
    package, attribute = PARTS[name].split(":")
    kind = getattr(import_module(f"pslearn.{package}"), attribute)
    if hasattr(kind, "_from_state"):
        return kind._from_state(state)
    check_types(kind, state)
    return kind(**state)


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"what is stored as {what} is unsound, or does not fit the rest")


def check_types(kind: type, attributes: dict[str, Any]) -> None:
    """Hold attributes against the annotations of their class."""
    hints = annotations_of(kind)
    for name, value in attributes.items():
        require(conforms(value, hints.get(name, Any)), name)


def annotations_of(kind: type) -> dict[str, Any]:
    bases = reversed(kind.__mro__)
    return {name: hint for base in bases for name, hint in inspect.get_annotations(base).items()}


def conforms(value: Any, hint: Any) -> bool:
    """Whether a value has this type, as far as Python can tell. An int passes for a float."""
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind is UnionType:
        return any(conforms(value, option) for option in inner)
    if kind is Any or not isinstance(kind, type) or getattr(kind, "_is_protocol", False):
        return True
    if not isinstance(value, _ALIKE.get(kind, kind)):
        return False
    if kind is dict and inner:
        return all(conforms(k, inner[0]) and conforms(v, inner[1]) for k, v in value.items())
    return kind is not list or not inner or all(conforms(item, inner[0]) for item in value)
