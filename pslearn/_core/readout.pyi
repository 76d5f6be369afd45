from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from pslearn._core.tokens import Tokens

_Span = TypeVar("_Span")

class SpanReader:
    inside: NDArray[np.uint8]
    def __init__(
        self, inside: NDArray[np.uint8], joined: NDArray[np.uint8], types: list[object]
    ) -> None: ...
    def in_tokens(
        self, offsets: NDArray[np.int64], states: NDArray[np.int32], marginals: NDArray[np.float32]
    ) -> list[list[tuple[int, int, object, float]]]: ...
    def in_text(
        self,
        tokens: Tokens,
        states: NDArray[np.int32],
        marginals: NDArray[np.float32],
        span_type: type[_Span],
        shift: int,
    ) -> list[list[_Span]]: ...

def as_columns(
    tokens: Tokens, states: NDArray[np.int32], labels: list[bytes], escape: Callable[[str], str]
) -> str: ...
