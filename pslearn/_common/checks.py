"""Checks of parameters that many parts share."""

from collections.abc import Collection
from typing import Any


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def is_a(kind: type, value: Any) -> bool:
    """Whether ``value`` is this kind of number. True and False are not."""
    return isinstance(value, kind) and not isinstance(value, bool)
