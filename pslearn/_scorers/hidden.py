"""Linear scores plus one hidden layer of rectified units."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._common import one_blas_thread
from pslearn._data import Examples, Packed, Rows
from pslearn._scorers.hidden_inputs import (
    MOST_SLOTS,
    NORM,
    grown_slots,
    moments,
    standardised,
    standardiser,
)
from pslearn._scorers.scorer import Scorer
from pslearn._storage import require

if TYPE_CHECKING:  # importing it loads SciPy
    from pslearn._core.hidden_layer import Layer

_INITIAL_SPREAD = 0.5  # of what a unit first receives


@dataclass(frozen=True, eq=False)
class Hidden(Scorer):
    """The rows of `Linear`, then a row for each unit, then the units' input weights.

    The last are a matrix of their own, with a column for each unit, laid over the remaining rows.
    Its rows are a bias, the dense features, and the sparse features that have a slot.
    """

    n_units: int
    n_dense: int
    # The layer sees the dense features, and those of the first slots, as (x - centre) * scale.
    centre: NDArray[np.float32]
    scale: NDArray[np.float32]
    slots: NDArray[np.int32]  # for each sparse feature, its place among the inputs, or -1
    squared_norm: float  # the mean of a part's features, as the linear rows see them
    seed: int  # of the initial weights

    convex: ClassVar[bool] = False
    strength: ClassVar[float | None] = 1.0

    def __post_init__(self) -> None:
        arrays = (self.centre, np.float32), (self.scale, np.float32), (self.slots, np.int32)
        require(all(a.ndim == 1 and a.dtype == dtype for a, dtype in arrays), "the hidden layer")
        require(self.n_units > 0 and len(self.centre) == len(self.scale), "the hidden layer")
        require(np.isfinite([self.centre, self.scale]).all(), "the hidden layer's scales")
        require(1 <= self.squared_norm < np.inf and self.seed >= 0, "the hidden layer's steps")
        taken = np.sort(self.slots[self.slots != -1])
        require(np.array_equal(taken, np.arange(len(taken))), "the hidden layer's inputs")
        require(0 <= self.n_dense <= len(self.centre) <= self.n_dense + len(taken), "the layer")
        object.__setattr__(self, "_n_slots", len(taken))

    @classmethod
    def for_features(
        cls, n_units: int, batches: Iterable[Rows], seed: int, is_stream: bool = False
    ) -> Self:
        """A layer whose inputs suit these rows, which are read once.

        The first batch of a stream does not show which sparse features will be common.
        """
        totals, n_dense, squares, n_parts = np.zeros(()), 0, 0.0, 0
        for rows in batches:
            totals, n_dense = totals + moments(rows), rows.n_dense
            squares, n_parts = squares + len(rows) * rows.mean_squared_norm, n_parts + len(rows)
        slots = grown_slots(np.empty(0, np.int32), totals[1, n_dense:])
        chosen = np.arange(n_dense) if is_stream else standardised(totals, slots)
        centre, scale = standardiser(totals[:, chosen])
        return cls(n_units, n_dense, centre, scale, slots, 1 + squares / n_parts, seed)

    def grown(self, batches: Iterable[Rows], n_features: int) -> Self:
        """The same layer for rows that may have further sparse features."""
        counts = np.zeros(n_features - self.n_dense, np.int64)
        for rows in batches:
            counts += np.bincount(rows.indices, minlength=len(counts))
        return replace(self, slots=grown_slots(self.slots, counts))

    def restricted(self, used: NDArray[np.bool_]) -> tuple[Self, NDArray[np.bool_]]:
        kept = used | (self.slots >= 0)
        return replace(self, slots=self.slots[kept]), kept

    def fits(self, n_dense: int, n_sparse: int, n_classes: int) -> bool:
        return (self.n_dense, len(self.slots)) == (n_dense, n_sparse)

    @property
    def width(self) -> int:
        """The units, and idle ones up to a whole number of vectors."""
        return -(-self.n_units // 8) * 8

    @property
    def n_inputs(self) -> int:
        return 1 + self.n_dense + vars(self)["_n_slots"]

    @property
    def most_inputs(self) -> int:
        """How many there may be once a stream has brought further sparse features."""
        return 1 + self.n_dense + (MOST_SLOTS if len(self.slots) else 0)

    def n_state_rows(self, n_features: int) -> int:
        return 1 + n_features + self.width

    def n_rows(self, n_features: int, stride: int) -> int:
        return self.n_state_rows(n_features) + -(-self.n_inputs * self.width // stride)

    def inner_weights(self, rows: NDArray) -> NDArray:
        flat = rows[self.n_state_rows(self.n_dense + len(self.slots)) :].reshape(-1)
        return flat[: self.n_inputs * self.width].reshape(-1, self.width)[:, : self.n_units]

    def work(self, rows: Rows, stride: int) -> int:
        # The gradient doubles the products, but BLAS runs them about that much faster too.
        return self.width * (rows.mean_width + stride)

    def rescale(self, scaled: NDArray, rows: NDArray, factor: float) -> None:
        self.inner_weights(scaled)[:] = self.inner_weights(rows)

    def initialise(self, rows: NDArray) -> None:
        """Random inputs make the units differ. Their outputs start at zero, as linear scores do."""
        inputs, has_plain = self.inner_weights(rows), self.n_inputs > 1 + len(self.centre)
        norm = max(np.sqrt(self.squared_norm) if has_plain else 1, NORM if len(self.centre) else 1)
        draws = np.random.default_rng(self.seed).standard_normal(inputs.shape, np.float32)
        inputs[:] = draws * np.float32(_INITIAL_SPREAD / norm)

    def layer(self, data: Packed, n_states: int, dtype: DTypeLike) -> "Layer":
        from pslearn._core.hidden_layer import Layer  # loads SciPy, which linear models do without

        n_slots = self.n_inputs - self.n_dense - 1
        return Layer(
            data.features, n_states, self.width, self.centre, self.scale, self.slots, n_slots, dtype
        )

    def score(
        self, data: Packed, examples: Examples, rows: NDArray, n_states: int, labelled_only: bool
    ) -> NDArray:
        layer, parts = self.layer(data, n_states, rows.dtype), data.parts(examples)
        with one_blas_thread():
            if not labelled_only:
                return layer.score(parts, rows)
            labelled = np.flatnonzero(data.codes_of(examples))
            out = np.zeros((len(parts), rows.shape[1]), rows.dtype)
            out[:, n_states:] = -np.inf
            out[labelled] = layer.score(parts[labelled], rows)
            return out

    def add_gradient(
        self,
        data: Packed,
        examples: Examples,
        rows: NDArray,
        residual: NDArray,
        norms: NDArray[np.float32],
        gradient: NDArray,
        share: tuple[int, int],
    ) -> None:
        if share[0] == 0:  # every part meets the same rows, so one thread takes them all
            active, layer = np.flatnonzero(norms > 0), self.layer(data, rows.shape[1], rows.dtype)
            with one_blas_thread():
                layer.add_gradient(data.parts(examples)[active], rows, residual[active], gradient)
