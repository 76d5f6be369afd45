import numpy as np
from numpy.typing import NDArray

from .chain import ChainOracle
from .evaluator import Evaluator
from .oracle import Oracle
from .passes import Batch

def pad(unary: NDArray) -> NDArray: ...
def decode(
    oracle: ChainOracle, batch: Batch, unary: NDArray, pairwise: NDArray
) -> NDArray[np.int32]: ...
def marginalize(
    oracle: Oracle, batch: Batch, unary: NDArray, pairwise: NDArray, tau: float
) -> tuple[NDArray, NDArray[np.float64]]: ...
def evaluate(
    evaluator: Evaluator, batch: Batch, unary: NDArray, pairwise: NDArray, residual: NDArray
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
