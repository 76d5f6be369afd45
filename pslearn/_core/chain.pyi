from numpy.typing import DTypeLike

from .oracle import Oracle

class IndependentOracle(Oracle):
    def __init__(self, n_states: int, dtype: DTypeLike, n_pairwise_rows: int = 0) -> None: ...

class ChainOracle(Oracle):
    def __init__(self, n_states: int, dtype: DTypeLike) -> None: ...
