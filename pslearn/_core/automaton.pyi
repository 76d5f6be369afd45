import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core.chain import ChainOracle
from pslearn._core.evaluator import Evaluator
from pslearn._core.passes import Batch

class Layers:
    n_layers: int
    n_labels: int
    def __init__(
        self, offsets: NDArray[np.int64], edges: NDArray[np.int32], weights: NDArray[np.float32]
    ) -> None: ...

class Trellis:
    layers: Layers
    def __init__(
        self,
        layers: Layers,
        batch: Batch | None = ...,
        switches: NDArray[np.int32] | None = ...,
        neighbours: NDArray[np.uint8] | None = ...,
    ) -> None: ...

class AutomatonOracle(ChainOracle):
    def __init__(
        self,
        n_states: int,
        dtype: DTypeLike,
        allowed: Trellis | None = ...,
        given: Trellis | None = ...,
        max_bytes: int = ...,
    ) -> None: ...

class AutomatonEvaluator(Evaluator):
    def __init__(self, oracle: AutomatonOracle, *terms: object) -> None: ...

def dead_ends(trellis: Trellis, batch: Batch, allows: NDArray[np.uint8]) -> NDArray[np.int64]: ...
