"""Cutting planes for each example of a compiled structure. See `solvers._dual_ascent`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import thread_map
from pslearn._core.labellings import Labellings
from pslearn._core.violating import most_violating
from pslearn._data import Examples, Packed, aligned_zeros
from pslearn._losses import Formula
from pslearn._predictors import CompiledPredictor
from pslearn.solvers import Vector

# Planes for the whole risk do as well for few weights, and better for dense features, whose
# correlation slows an ascent by examples. They also do better for few or long examples, which need
# many planes each. Measured on chunking, handwriting and generated text.
_FEWEST_SPARSE_WEIGHTS = 1 << 13
_FEWEST_EXAMPLES = 32
_MOST_MEAN_PARTS = 128
# Planes for one example. A sentence seldom uses more than twenty.
_FEWEST_PLANES = 16
_MOST_PLANES = 128
_WAVES = 16


def example_planes(
    predictor: CompiledPredictor,
    data: Packed,
    examples: Examples,
    formula: Formula,
    frozen: NDArray[np.int32] | None,
    alpha: float,
    max_bytes: int,
    n_threads: int,
) -> "ExamplePlanes | None":
    """Cutting planes for each example of a convex loss, if they can be had and would pay."""
    structure = predictor.structure
    if formula.minus is None or formula.plus.tau > 0 or structure.nonnegative.size:
        return None
    if not (structure.exact and structure.has_part_codes and predictor.scorer.linear):
        return None
    if data.constraints is not None:
        return None
    n_parts = float(data.lengths[examples].mean())
    # With m planes an example takes 8 m^2 bytes of distances, and m times this for the rest.
    each = 4 * n_parts + 20
    room = int((math.sqrt(each**2 + 32 * min(max_bytes, 2**62) / len(examples)) - each) / 16) - 2
    pays = (
        data.rows.n_sparse * structure.n_states >= _FEWEST_SPARSE_WEIGHTS
        and len(examples) >= _FEWEST_EXAMPLES
        and n_parts <= _MOST_MEAN_PARTS
        and room >= _FEWEST_PLANES
    )
    if not pays:
        return None
    most = min(room, _MOST_PLANES)
    return ExamplePlanes(predictor, data, examples, formula, frozen, alpha, most, n_threads)


class ExamplePlanes:
    """The `Planes` of a convex risk: a maximum over labellings, less the score of one of them.

    That one is ``frozen``, or else the one that the labels force.
    """

    def __init__(
        self,
        predictor: CompiledPredictor,
        data: Packed,
        examples: Examples,
        formula: Formula,
        frozen: NDArray[np.int32] | None,
        alpha: float,
        most: int,
        n_threads: int,
    ) -> None:
        self._predictor, self._data, self._examples = predictor, data, examples
        self._n_threads = min(n_threads, len(predictor.chunks(data, examples)))
        own, *self._idle = predictor.structure.evaluators(
            data, formula, np.float64, 1 + self._n_threads
        )
        if frozen is None:
            forced = None if formula.minus is None else formula.minus.forced()
            assert forced is not None
            frozen = np.maximum(forced, 0)[data.codes]
        self._reference = frozen
        matrix = aligned_zeros(predictor.shape, np.float64)
        self.weights = matrix.ravel()
        scale = 1 / (alpha * len(examples))
        probe = min(scale, 1 / (1 + data.rows.mean_squared_norm))
        self._kept = Labellings(
            own, data.features, data.batch, examples, frozen, matrix, scale, probe, most
        )
        self._rng = np.random.default_rng(0)

    def cut(self, w: Vector) -> float:
        """The ascent must go example by example. So one thread takes in a wave's planes while the
        others find those of the next, which gives the same result for any number of threads."""
        found, losses, ready = self._reference.copy(), list[Vector](), self._examples[:0]
        waves = np.array_split(self._rng.permutation(self._examples), _WAVES)
        with thread_map(self._n_threads) as each:
            for wave in (*waves, self._examples[:0]):
                jobs: list[Callable] = [partial(self._kept.ascend, ready, found)]
                for chunk in self._predictor.chunks(self._data, wave):
                    jobs.append(partial(self._losses, w, found, chunk))
                losses, ready = losses + each(lambda job: job(), jobs)[1:], wave
        return float(np.concatenate(losses).sum()) / len(self._examples)

    def ascend(self) -> None:
        self._kept.ascend(self._rng.permutation(self._examples))

    def offset(self) -> float:
        return self._kept.offset() / len(self._examples)

    def follow(self, majorizer: Any) -> None:
        if majorizer.loss.anchor is not None:
            self._reference = majorizer.loss.anchor
            self._kept.refer(self._examples, self._reference)

    def _losses(self, w: Vector, found: NDArray[np.int32], chunk: Examples) -> Vector:
        data, predictor = self._data, self._predictor
        unary, pairwise = predictor.unary(data, chunk, w), predictor.split(w)[0]
        evaluator = self._idle.pop()
        try:
            return most_violating(
                evaluator, data.batch, chunk, unary, pairwise, self._reference, found
            )
        finally:
            self._idle.append(evaluator)
