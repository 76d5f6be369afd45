from numpy.typing import DTypeLike, NDArray

from .passes import Features

class Layer:
    def __init__(
        self,
        features: Features,
        n_states: int,
        width: int,
        centre: NDArray,
        scale: NDArray,
        slots: NDArray,
        n_slots: int,
        dtype: DTypeLike,
    ) -> None: ...
    def score(self, parts: NDArray, weights: NDArray) -> NDArray: ...
    def add_gradient(
        self, parts: NDArray, weights: NDArray, residual: NDArray, gradient: NDArray
    ) -> None: ...
