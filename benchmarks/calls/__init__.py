"""Every public call and command, timed on a small and a large input beside its obvious baseline.

A group is a generator in `models`, `labels` or `files`. Given a size, it yields the call's name,
the call, the baseline's name and the baseline. ``python -m benchmarks.calls GROUP...`` prints some.
"""

from collections.abc import Callable, Iterator

Case = tuple[str, Callable[[], object], str, Callable[[], object]]
GROUPS: dict[str, tuple[Callable[[int], Iterator[Case]], str, int, int]] = {}


def group(unit: str, small: int, large: int) -> Callable:
    def register(function: Callable[[int], Iterator[Case]]) -> Callable:
        GROUPS[function.__name__] = function, unit, small, large
        return function

    return register


def text(n_tokens: int, seed: int = 0) -> tuple[list[list[str]], list[list[str]]]:
    from pslearn.datasets import generate_text

    X, y = zip(*generate_text(n_tokens, keep=1, random_state=seed), strict=True)
    return list(X), list(y)
