from numpy.typing import NDArray

from .evaluator import Evaluator
from .oracle import Oracle

class NoPathError(ValueError):
    example: int
    def __init__(self, example: int) -> None: ...

class Features:
    n_parts: int
    n_weight_rows: int
    def __init__(
        self,
        indptr: NDArray,
        indices: NDArray,
        values: NDArray | None,
        dense: NDArray,
        n_sparse: int,
    ) -> None: ...

class Batch:
    n_examples: int
    n_parts: int
    n_codes: int
    def __init__(
        self, offsets: NDArray, codes: NDArray | None = None, sample_weight: NDArray | None = None
    ) -> None: ...

def score(
    features: Features,
    batch: Batch,
    examples: NDArray,
    weights: NDArray,
    n_states: int,
    out: NDArray,
    labelled_only: bool = False,
) -> None: ...
def evaluate(
    evaluator: Evaluator,
    batch: Batch,
    examples: NDArray,
    unary: NDArray,
    pairwise: NDArray,
    residual: NDArray,
    norms: NDArray,
    pairwise_gradient: NDArray,
    frozen: NDArray | None = None,
) -> NDArray: ...
def scatter(
    features: Features,
    batch: Batch,
    examples: NDArray,
    residual: NDArray,
    norms: NDArray,
    gradient: NDArray,
    owner: int = 0,
    n_owners: int = 1,
) -> None: ...
def augment(batch: Batch, examples: NDArray, table: NDArray, unary: NDArray) -> None: ...
def decode(
    oracle: Oracle, batch: Batch, examples: NDArray, unary: NDArray, pairwise: NDArray
) -> NDArray: ...
def marginalize(
    oracle: Oracle,
    batch: Batch,
    examples: NDArray,
    unary: NDArray,
    pairwise: NDArray,
    tau: float,
    out: NDArray,
) -> NDArray: ...
