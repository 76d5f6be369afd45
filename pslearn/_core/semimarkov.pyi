from numpy.typing import DTypeLike, NDArray

from .evaluator import Evaluator
from .oracle import Oracle
from .passes import Batch

class RunOracle(Oracle):
    def __init__(
        self,
        n_states: int,
        n_length_rows: int,
        dtype: DTypeLike,
        batch: Batch | None = None,
        onsets: NDArray | None = None,
    ) -> None: ...

class OnsetEvaluator(Evaluator):
    def __init__(
        self,
        oracle: RunOracle,
        plus: tuple[NDArray | None, float],
        minus: tuple[NDArray | None, float],
        forced: NDArray | None,
        onsets: NDArray,
    ) -> None: ...
