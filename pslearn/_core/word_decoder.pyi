from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._core.features import Dictionary
from pslearn._core.oracle import Oracle
from pslearn._core.tokens import Tokens

class WordDecoder:
    def __init__(
        self,
        dictionary: Dictionary,
        templates: object,
        weights: NDArray[np.float32],
        pairwise: NDArray[np.float32],
        new_oracles: Callable[[], tuple[Oracle, Oracle]],
        temperature: float,
        labels: list[Any],
        vector_rows: Callable[[list[str]], NDArray[np.float32]] | None = None,
        table_bytes: int = ...,
    ) -> None: ...
    def tag(self, X: object) -> list[list[Any]] | None: ...
    @staticmethod
    def tokens_of(X: object) -> Tokens | None: ...
    def decode(
        self, tokens: Tokens, wanted: NDArray[np.uint8] | None = None
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]] | None: ...
