"""Pickles that name only public classes, and hold the private parts as a model file does."""

import copy
import inspect
import sys
from typing import Any, ClassVar, Self

from pslearn._legacy import format1, pickles1
from pslearn._storage.codec import decode, encode, is_private_part
from pslearn._storage.parts import build, check_types, require

PICKLE_VERSION = 3


def publish(package: str, names: list[str], home: str | None = None) -> None:
    """Make these classes of a package known to pickle by their public path, ``home``."""
    module = sys.modules[package]
    for name in names:
        if inspect.isclass(kind := getattr(module, name)):
            # doctest looks for a class's examples in the module that the class names.
            vars(sys.modules[kind.__module__]).setdefault("__test__", {})[name] = kind
            kind.__module__ = home or package


class Stored:
    """A public object with parameters, learned attributes that end in "_", and private parts.

    What was stored before a parameter existed gets its default, and likewise for ``_added``.
    """

    _added: ClassVar[dict[str, Any]] = {}  # learned attributes that were not always there

    @classmethod
    def _is_learned(cls, name: str) -> bool:
        return name == "_model" or (name.endswith("_") and not name.startswith("_"))

    def _learned(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if self._is_learned(name)}

    @classmethod
    def _assembled(cls, parameters: dict[str, Any], learned: dict[str, Any]) -> Self:
        """The object from a file, whose attributes are held against the class's annotations."""
        made = cls(**parameters)
        for name in learned:
            require(cls._is_learned(name) and not hasattr(cls, name), repr(name))
        check_types(cls, learned)
        vars(made).update(learned)
        made._complete()
        return made

    def _complete(self) -> None:
        """Fill in what an earlier version did not store."""
        ours = [base for base in type(self).__mro__ if base.__module__.split(".")[0] == "pslearn"]
        keeps_them = hasattr(self, "get_params")
        for name, parameter in inspect.signature(ours[0]).parameters.items():
            if keeps_them and parameter.default is not parameter.empty and not hasattr(self, name):
                setattr(self, name, parameter.default)
        if self._learned():
            vars(self).update(copy.deepcopy(self._added) | vars(self))

    def __getstate__(self) -> dict[str, Any]:
        held: list[Any] = []
        state: Any = super().__getstate__() or {}
        parts = {name: value for name, value in state.items() if is_private_part(value)}
        others = {name: value for name, value in state.items() if name not in parts}
        return others | {"pslearn state": (PICKLE_VERSION, encode(parts, held, live=True), held)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "pslearn state" not in state:
            pickles1.convert(state, build)
            format1.merge_structured_fit(state, build)
        version, tree, held = state.pop("pslearn state", (1, {}, []))
        if version > PICKLE_VERSION:
            raise ValueError(f"This pickle has the newer format {version}; upgrade pslearn.")
        getattr(super(), "__setstate__", vars(self).update)(state | decode(tree, held, {}))
        self._complete()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin
