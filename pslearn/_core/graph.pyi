import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pslearn._core.oracle import Oracle

def distinct_rows(
    features: NDArray[np.float32],
) -> tuple[NDArray[np.float32], NDArray[np.int32]]: ...

class Graphs:
    part_offsets: NDArray[np.int64]
    edge_offsets: NDArray[np.int64]
    edges: NDArray[np.int32]
    features: NDArray[np.float32]
    kinds: NDArray[np.int32] | None
    is_forest: NDArray[np.bool_]
    exact: bool
    def __init__(
        self,
        part_offsets: ArrayLike,
        edge_offsets: ArrayLike,
        edges: ArrayLike,
        features: ArrayLike,
        kinds: ArrayLike | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...

class GraphOracle(Oracle):
    graphs: Graphs
    exact: bool
    def __init__(
        self,
        graphs: Graphs,
        n_states: int,
        dtype: DTypeLike,
        symmetric: bool = False,
        max_sweeps: int = 50,
    ) -> None: ...
    def solve(
        self, example: int, unary: ArrayLike, pairwise: ArrayLike
    ) -> tuple[NDArray[np.int32], float]: ...
    def posterior(
        self, example: int, unary: ArrayLike, pairwise: ArrayLike, tau: float = 1.0
    ) -> tuple[NDArray, float, NDArray[np.float64] | None]: ...

def pairwise_features(
    oracle: Oracle, example: int, labels: NDArray[np.int32]
) -> NDArray[np.float64]: ...
