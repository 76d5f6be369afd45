from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Span = TypeVar("_Span")

class Matcher:
    def __init__(
        self,
        ids: dict[str, int],
        edges: NDArray[np.int64],
        fallback: NDArray[np.int64],
        output: NDArray[np.int64],
        depth: NDArray[np.int64],
    ) -> None: ...
    def find(
        self,
        sentences: list[list[str]],
        pieces_of: Callable[[str], list[str]],
        span_type: type[_Span],
        label: str,
    ) -> list[list[_Span]]: ...
