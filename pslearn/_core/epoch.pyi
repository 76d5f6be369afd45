from typing import Any

from numpy.typing import NDArray

from .evaluator import Evaluator
from .passes import Batch, Features

class Stepper:
    def __init__(self, descent: Any, alpha: float, nonnegative: NDArray) -> None: ...
    def finish(self) -> float: ...
    def run(
        self,
        evaluator: Evaluator,
        features: Features,
        batch: Batch,
        examples: NDArray,
        threshold: float,
    ) -> float: ...
