"""The mean loss of a built-in structure over packed examples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from pslearn._core import passes
from pslearn._core.epoch import Stepper
from pslearn._core.evaluator import Evaluator
from pslearn._data import Examples, Packed, aligned_zeros, padded
from pslearn._losses import Formula
from pslearn._threads import thread_map
from pslearn._training._epoch import descend
from pslearn.solvers import Descent, Risk, Vector
from pslearn.structures._compiled import CompiledStructure

# The step of a row that has seen no gradient is _RATE / sqrt(_CAUTION * |features|^2). Both were
# chosen on development splits of chunking, entity, part-of-speech and handwriting data.
_RATE = 5.0
_CAUTION = 6.0
_NEGLIGIBLE = 0.01  # a stochastic step skips the parts whose residual is smaller
# Pairwise rows do see those residuals, so over a long pass they would drift far off.
_LONG_PASS = 15_000  # examples; from here on, less is skipped
_LEAST_SKIP = 0.03
_CACHED_WEIGHTS = 1 << 16  # so few are read from the cache, where alignment decides the speed
_WAVE_ENTRIES = 1 << 20  # of the residuals that one thread makes before they are added up
_WORK_PER_CALL = 1 << 28  # Ctrl-C and the clock are heard between calls


@dataclass(frozen=True, eq=False)
class PackedRisk:
    """A ``Risk`` with majorisers and stochastic epochs."""

    structure: CompiledStructure
    data: Packed
    examples: Examples
    loss: Formula
    convex: bool
    n_threads: int = 1
    frozen: NDArray[np.int32] | None = None  # stands in for the subtracted term's argmax

    affine_majorizers = True

    @property
    def n_weights(self) -> int:
        return self.structure.n_weights

    @property
    def exact(self) -> bool:
        return self.structure.exact or self.loss.surrogate is not None

    @property
    def smooth(self) -> bool:
        return self.loss.smooth

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        return self.structure.nonnegative

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        gradient = aligned_zeros((self.n_weights,), np.float64)
        total = self.total(np.ascontiguousarray(w, np.float64), gradient)
        # Scaled last, so that counts which cancel give exact zeros and planes stay sparse.
        gradient *= 1 / len(self.examples)
        return total / len(self.examples), gradient

    def total(self, w: NDArray, gradient: NDArray) -> float:
        """The sum of the weighted losses. Its gradient is added to ``gradient``.

        Threads share out a wave of chunks. Meanwhile up to half of them add the last wave's
        residuals, each to its own rows of the gradient. Every sum is thus taken in one order, and
        the result is the same for any number of threads.
        """
        structure, data = self.structure, self.data
        if w.ctypes.data % 32 and w.size <= _CACHED_WEIGHTS:
            w, given = aligned_zeros(w.shape, w.dtype), w
            w[:] = given
        chunks = self._chunks
        n_threads = max(1, min(self.n_threads, len(chunks)))
        idle = structure.evaluators(data, self.loss, w.dtype, n_threads)
        wave = 1 if n_threads == 1 else n_threads * self._chunks_per_thread
        n_owners = max(1, n_threads // 2)  # few, since each must look at every feature
        values = [np.empty(0)]
        pairwise, rows = structure.split(gradient)

        def scatter(done: list[tuple], owner: int) -> None:
            for chunk, _, residual, norms, _ in done:
                passes.scatter(
                    data.features, data.batch, chunk, residual, norms, rows, owner, n_owners
                )

        with thread_map(n_threads) as each:
            done: list[tuple] = []
            for first in range(0, len(chunks) + wave, wave):
                jobs: list[Callable] = [partial(scatter, done, owner) for owner in range(n_owners)]
                jobs += [partial(self._residuals, idle, w, c) for c in chunks[first : first + wave]]
                done = each(lambda job: job(), jobs)[n_owners:]
                values += [result[1] for result in done]
                for result in done:
                    pairwise += result[4]
        return float(np.concatenate(values).sum())

    @cached_property
    def _chunks(self) -> list[Examples]:
        return self.structure.chunks(self.data, self.examples)

    @cached_property
    def _chunks_per_thread(self) -> int:
        """In one wave. A chunk can be a whole image, so they are counted by their size."""
        entries = int(self.data.lengths[self.examples].sum()) * self.structure.stride
        return max(1, _WAVE_ENTRIES * len(self._chunks) // max(entries, 1))

    def _residuals(self, idle: list[Evaluator], w: NDArray, chunk: Examples) -> tuple:
        evaluator = idle.pop()
        try:
            unary = self.structure.unary(self.data, chunk, w, evaluator.skips_missing)
            pairwise = self.structure.split(w)[0]
            residual, norms = np.empty_like(unary), np.empty(len(unary), np.float32)
            counts = np.zeros(pairwise.shape)
            values = passes.evaluate(
                evaluator, self.data.batch, chunk, unary, pairwise, residual, norms, counts,
                self.frozen,
            )  # fmt: skip
        finally:
            idle.append(evaluator)
        return chunk, values, residual, norms, counts

    def majorize(self, w: Vector) -> Risk:
        """The convex risk in which the subtracted term gives way to its tangent at ``w``."""
        minus = self.loss.minus
        if self.convex or minus is None:
            return self
        if minus.tau > 0:
            kept, dropped = (
                replace(self, loss=Formula(term), convex=True) for term in (self.loss.plus, minus)
            )
            return LessTangent(kept, dropped, w)
        return self.frozen_at(w)

    def frozen_at(self, w: Vector) -> "PackedRisk":
        """With the subtracted term's argmax fixed at what it is for ``w``."""
        minus = self.loss.minus
        table = None if minus is None or minus.table is None else padded(minus.table, w.dtype)
        frozen = np.zeros(self.data.offsets[-1], np.int32)
        frozen[self.data.parts(self.examples)] = self.structure.decode(
            self.data, w, self.examples, table=table, n_threads=self.n_threads
        )
        return replace(self, convex=True, frozen=frozen)

    def descent(self, start: NDArray | None) -> Descent:
        return new_descent(self.structure, self.loss, 1 + self.data.rows.mean_squared_norm, start)

    def epoch(
        self, descent: Descent, alpha: float, rng: np.random.Generator, expired: Callable[[], bool]
    ) -> float:
        run = self, rng.permutation(self.examples)
        return descend(descent, alpha, [run], self.n_threads, expired).objective(alpha)

    def steps(
        self, stepper: Stepper, order: Examples, expired: Callable[[], bool], n_in_pass: int
    ) -> tuple[float, int]:
        """One step per example of ``order``. Returns their total loss and their number."""
        structure, data = self.structure, self.data
        (evaluator,) = structure.evaluators(data, self.loss, np.float32, 1)
        skip = np.clip((_LONG_PASS / max(n_in_pass, 1)) ** 2, _LEAST_SKIP, 1)
        negligible = _NEGLIGIBLE * skip * self.loss.pull
        total, n_seen = 0.0, 0
        for chunk in data.chunks(order, _WORK_PER_CALL // structure.work_per_part(data)):
            total += stepper.run(evaluator, data.features, data.batch, chunk, negligible)
            n_seen += len(chunk)
            if expired():
                break
        return total, n_seen


def new_descent(
    structure: CompiledStructure, loss: Formula, squared_norm: float, start: NDArray | None
) -> Descent:
    weights = aligned_zeros(structure.shape, np.float32)
    if start is not None:
        weights.ravel()[:] = start
    rate = _RATE * loss.margin / np.sqrt(squared_norm)
    return Descent.at(weights, float(rate), _CAUTION * loss.pull**2)


class LessTangent:
    """A convex risk less the tangent of another at one point."""

    def __init__(self, kept: Risk, dropped: Risk, w: Vector) -> None:
        self._kept = kept
        value, self._slope = dropped.value_and_grad(w)
        self._intercept = value - float(self._slope @ w)
        self.n_weights = kept.n_weights
        for name in ("exact", "smooth", "nonnegative"):
            if hasattr(kept, name):
                setattr(self, name, getattr(kept, name))

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        value, gradient = self._kept.value_and_grad(w)
        gradient -= self._slope
        return value - self._intercept - float(self._slope @ w), gradient
