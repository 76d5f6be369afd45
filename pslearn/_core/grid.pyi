import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core.oracle import Oracle

MAX_PIXELS: int
MAX_COUPLING: float

class Potts:
    def __init__(self, unary: NDArray[np.floating], *couplings: NDArray[np.floating]) -> None: ...
    def argmax(self) -> NDArray[np.int32]: ...
    def score(self, labels: NDArray[np.int32]) -> float: ...
    def bound(self, max_sweeps: int, enough: float = ...) -> float: ...
    def marginals(self, tau: float = ...) -> NDArray[np.floating]: ...

class PottsOracle(Oracle):
    def __init__(
        self,
        n_states: int,
        shapes: NDArray[np.int64],
        edge_features: NDArray[np.float32],
        diagonals: bool,
        dtype: DTypeLike,
    ) -> None: ...

class CouplingOracle(Oracle):
    def __init__(
        self, n_states: int, shape: tuple[int, ...], diagonals: bool, dtype: DTypeLike
    ) -> None: ...
