"""Find the code of each of many raw labels, while parsing each distinct one only once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import message_of
from pslearn.annotation._labels import LabelError
from pslearn.annotation._unique_labels import label_error

Place = Callable[[int], str]  # where the label of that number is, in the user's terms


def look_up(labels: list[Any], register: Callable[[Any], int], place: Place) -> NDArray[np.int32]:
    """``register`` gives a label its code, or raises `LabelError`."""
    cache = _Cache(register)
    try:
        return np.fromiter(map(cache.__getitem__, labels), np.int32, len(labels))
    except (TypeError, LabelError):
        pass  # a set or a dict, which cannot be hashed; or a fault, whose place is wanted
    codes: list[int] = []
    by_identity: dict[int, int] = {}  # `labels` keeps the objects alive
    try:
        for label in labels:
            if label is None or type(label) in (str, int):
                code = cache[label]
            elif type(label) is set:
                code = cache[frozenset(label)]
            elif (code := by_identity.get(id(label), -1)) < 0:
                code = cache.of_dict(label) if type(label) is dict else register(label)
                by_identity[id(label)] = code
            codes.append(code)
    except LabelError as error:
        start = label_error(place(len(codes)), labels[len(codes)], "")
        raise ValueError(str(start) + message_of(error)) from None
    return np.array(codes, dtype=np.int32)


class _Cache(dict[Any, int]):
    """Raw label to code, so that the loop over parts runs in C."""

    def __init__(self, register: Callable[[Any], int]) -> None:
        self.register = register
        self.dicts: dict[tuple[Any, ...], int] = {}

    def of_dict(self, label: dict[Any, Any]) -> int:
        """Votes repeat far more often than they differ, and parsing them is slow."""
        items = tuple(label.items())
        try:
            code = self.dicts.get(items)
        except TypeError:  # it holds a set or a dict
            return self.register(label)
        return self.dicts.setdefault(items, self.register(label)) if code is None else code

    def __missing__(self, label: Any) -> int:
        code = self.register(label)
        if not (isinstance(label, float | np.floating) and label != label):  # NaNs never match
            self[label] = code
        return code
