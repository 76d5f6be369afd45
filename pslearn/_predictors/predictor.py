"""The one interface through which training and prediction run a model, a batch at a time."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed, Tables, offsets_of, sums_of
from pslearn._losses import Formula
from pslearn._scorers import Scorer
from pslearn.structures import BaseStructure

LEAST_PROBABILITY = 1e-6  # keeps one impossible label from deciding a log loss


@dataclass(frozen=True)
class Predictor:
    """A model without its weights ``w``, which are flat.

    Answers are stacked over the parts of ``examples``, or of all the data. A ``table`` has a row
    for each code, which is added to the scores of the parts with that code. ``pairwise`` replaces
    the pairwise rows of ``w``. A subclass supplies what raises here.
    """

    structure: BaseStructure
    # A structure that gives its own scores has only the defaults of a scorer.
    scorer: Scorer = field(default=Scorer(), kw_only=True)

    @property
    def n_weights(self) -> int:
        raise NotImplementedError

    def scores(self, data: Packed, w: NDArray, n_threads: int = 1) -> NDArray:
        """The (parts, n_states) unary scores."""
        raise NotImplementedError

    def decode(
        self,
        data: Packed,
        w: NDArray,
        examples: Examples | None = None,
        *,
        table: NDArray | None = None,
        pairwise: NDArray | None = None,
        n_threads: int = 1,
    ) -> NDArray[np.int32]:
        """The best states."""
        raise NotImplementedError

    def marginals(
        self,
        data: Packed,
        w: NDArray,
        examples: Examples | None = None,
        *,
        temperature: float = 1.0,
        table: NDArray | None = None,
        pairwise: NDArray | None = None,
        n_threads: int = 1,
    ) -> NDArray:
        """The (parts, n_states) marginals; approximate unless the structure ``has_marginals``."""
        raise NotImplementedError

    def add_gradient(
        self,
        data: Packed,
        examples: Examples,
        formula: Formula,
        w: NDArray,
        gradient: NDArray | None,
        frozen: NDArray[np.int32] | None,
        n_threads: int,
    ) -> float:
        """Return the sum of the weighted losses, and add its gradient to ``gradient``, if given.

        ``frozen`` has a state for every part of the data, in place of the subtracted argmax.
        """
        raise NotImplementedError

    def work_per_part(self, data: Packed) -> int:
        """Roughly the multiply-adds of training on one part. It sizes calls and budgets."""
        raise NotImplementedError

    def squared_norm(self, data: Packed, examples: Examples) -> float:
        """The mean squared norm of a part's features, bias included."""
        return 1 + data.rows.mean_squared_norm

    def with_structure(self, structure: BaseStructure) -> Self:
        """The same scores for another oracle, which has the same pairwise rows."""
        return self if structure is self.structure else replace(self, structure=structure)

    def take(self, data: Packed, examples: Examples) -> Packed | None:
        """A copy of just these examples, if their geometry allows one."""
        return data.take(examples) if data.geometry is None else None

    def initial_weights(self) -> NDArray:
        """Where training starts, as a matrix whose rows each share a step size."""
        return np.zeros((self.n_weights, 1))

    def scaled(self, w: NDArray, factor: float) -> NDArray:
        """New weights, whose scores are so many times those of ``w``."""
        return w * factor

    def shift_scores(self, w: NDArray, offsets: NDArray[np.float64]) -> None:
        """Add ``offsets`` to the classes' scores in place, if there is a bias to take them."""

    def class_probabilities(
        self,
        data: Packed,
        w: NDArray,
        n_classes: int,
        temperature: float,
        examples: Examples | None = None,
        table: NDArray | None = None,
        pairwise: NDArray | None = None,
        n_threads: int = 1,
    ) -> NDArray:
        """The (parts, n_classes) marginals, with the decisions that are not labels ruled out."""
        if (n_states := self.structure.n_states) > n_classes:
            if table is None:
                data, table = data.without_labels(), np.zeros((1, n_states))
            table = table.copy()
            table[:, n_classes:] = -np.inf
        found = self.marginals(
            data, w, examples, temperature=temperature, table=table, pairwise=pairwise,
            n_threads=n_threads,
        )  # fmt: skip
        return found[:, :n_classes]

    def count_codes(self, data: Packed, examples: Examples, n_codes: int) -> NDArray[np.int64]:
        return np.bincount(data.codes_of(examples), minlength=n_codes)

    def errors(
        self, data: Packed, examples: Examples, w: NDArray, cost: NDArray, n_threads: int
    ) -> NDArray[np.float64]:
        """Each example's sum of ``cost[code, state]`` over its best states."""
        states = self.decode(data, w, examples, n_threads=n_threads)
        return _sum_by_example(cost[data.codes_of(examples), states], data.lengths[examples])

    def log_losses(
        self, data: Packed, examples: Examples, w: NDArray, tables: Tables, temperature: float
    ) -> NDArray[np.float64]:
        """Each example's sum of -log P(code) over its labelled parts, by their marginals."""
        codes, likelihoods = data.codes_of(examples), np.exp(tables.evidence).astype(w.dtype)
        marginals = self.class_probabilities(data, w, likelihoods.shape[1], temperature, examples)
        known, losses = np.flatnonzero(codes), np.zeros(len(codes))
        seen = np.einsum("vk,vk->v", marginals[known], likelihoods[codes[known]])
        losses[known] = -np.log(seen + LEAST_PROBABILITY)
        return _sum_by_example(losses, data.lengths[examples])


def _sum_by_example(values: NDArray, lengths: NDArray[np.int64]) -> NDArray:
    return sums_of(values.astype(np.float64, copy=False), offsets_of(lengths))
