from typing import Any

from numpy.typing import NDArray

from .evaluator import Evaluator
from .passes import Batch, Features
from .shrink import Shrinker

class Stepper:
    def __init__(
        self, sgd: Any, alpha: float, nonnegative: NDArray, shrinker: Shrinker | None = None
    ) -> None: ...
    def finish(self) -> float: ...
    def run(
        self,
        evaluator: Evaluator,
        features: Features,
        batch: Batch,
        examples: NDArray,
        threshold: float,
    ) -> float: ...
