from numpy.typing import DTypeLike

from pslearn._core.oracle import Oracle

class RunOracle(Oracle):
    def __init__(self, n_states: int, n_length_rows: int, dtype: DTypeLike) -> None: ...
