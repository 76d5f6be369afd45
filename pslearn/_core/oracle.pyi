from numpy.typing import DTypeLike

def padded_width(n_states: int) -> int: ...

class Oracle:
    n_states: int
    stride: int
    n_pairwise_rows: int
    wide: bool
    def __init__(self, n_states: int, n_pairwise_rows: int, dtype: DTypeLike) -> None: ...
