"""Reads the parts of formats 1 and 2, in which a structure held its scorer."""

from collections.abc import Callable
from typing import Any

_STRUCTURES = (
    *("independent", "chain", "semi-markov", "ranked chain", "multi-label"),
    *("forest", "loopy", "cut", "expansion", "directional"),
)


def upgraded_part(name: str, state: Any, build: Callable[[str, Any], Any]) -> tuple[str, Any]:
    """The name and state that the present format gives this part."""
    if name in _STRUCTURES and "n_features" in state:
        own = dict(state)
        moved = {key: own.pop(key) for key in ("n_features", "scorer") if key in own}
        kind = "multi-label predictor" if name == "multi-label" else "predictor"
        return kind, moved | {"structure": build(name, own)}
    if name == "model" and "structure" in state:
        renamed = {"structure": "predictor", "descent": "sgd_state"}
        return name, {renamed.get(key, key): value for key, value in state.items()}
    return name, state
