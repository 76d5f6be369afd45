from typing import Any

from numpy.typing import NDArray

from .evaluator import Evaluator
from .hidden_layer import Layer
from .passes import Batch

class Stepper:
    def __init__(
        self,
        sgd: Any,
        alpha: float,
        nonnegative: NDArray,
        layer: Layer,
        n_pairwise: int,
        rates: Any,
    ) -> None: ...
    def finish(self) -> float: ...
    def run(
        self, evaluator: Evaluator, layer: Layer, batch: Batch, examples: NDArray, threshold: float
    ) -> float: ...
