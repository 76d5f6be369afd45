from numpy.typing import NDArray

from .oracle import Oracle

class Evaluator:
    oracle: Oracle
    n_states: int
    stride: int
    n_pairwise_rows: int
    n_codes: int
    wide: bool
    skips_missing: bool
    def __init__(
        self,
        oracle: Oracle,
        plus: tuple[NDArray | None, float],
        minus: tuple[NDArray | None, float] | None = None,
        surrogate: str | None = None,
        forced: NDArray | None = None,
    ) -> None: ...
