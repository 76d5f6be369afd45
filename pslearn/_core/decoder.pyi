from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from pslearn._core.features import Dictionary
from pslearn._core.oracle import Oracle

class Decoder:
    def __init__(
        self,
        dictionary: Dictionary,
        templates: Any,
        weights: NDArray,
        pairwise: NDArray,
        new_oracle: Callable[[], Oracle],
        labels: list[Any],
    ) -> None: ...
    def tag(self, X: Any, n_threads: int) -> list[list[Any]] | None: ...
