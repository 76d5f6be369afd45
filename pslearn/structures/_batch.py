"""The one interface through which training and prediction use a structure: a batch at a time."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed, Tables, offsets_of
from pslearn._losses import Formula
from pslearn._scorers import Moments, Scorer, Stepper
from pslearn.solvers import Descent, Penalty, Planes

LEAST_CHANCE = 1e-6  # keeps one impossible label from deciding a log loss


class BatchStructure:
    """Compiled structures meet this, and `Lifted` makes a user's structure meet it.

    Weights ``w`` are flat. Answers are stacked over the parts of ``examples``, or of all the data.
    A ``table`` has a row for each code, which is added to the scores of the parts with that code.
    """

    n_states: int
    scorer: Scorer = Scorer()  # a structure that gives its own scores has only the defaults
    exact: bool
    has_marginals: bool
    # Attributes or properties: the number of weights; whether any couple the parts; whether the
    # scores are linear in them; and the indices of those that must not be negative.
    n_weights: Any
    has_pairwise: Any
    convex: Any
    nonnegative: Any
    # Whether one state for each part can stand in for an argmax, as `frozen` does.
    can_freeze: ClassVar[bool] = True
    # Whether the data's codes are the labels, one for each part.
    has_part_codes: ClassVar[bool] = True
    takes_float32: ClassVar[bool] = False  # whether `add_gradient` does
    ragged: ClassVar[bool] = False  # whether a part may lack states, which then score -inf
    has_runs: ClassVar[bool] = False  # whether the parts are in a row, as onsets need

    def without_beam(self) -> Self:
        """The same structure, with no search that it cuts short for speed alone."""
        return self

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
        """The best states. ``pairwise`` replaces the pairwise rows of ``w``."""
        raise NotImplementedError

    def posterior(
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
        """The (parts, n_states) marginals; approximate without ``has_marginals``."""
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

    def descent(self, formula: Formula, squared_norm: float, start: NDArray | None) -> Descent:
        """A new stochastic descent from a copy of ``start``, or from the initial weights."""
        raise NotImplementedError

    def example_planes(
        self,
        data: Packed,
        examples: Examples,
        formula: Formula,
        frozen: NDArray[np.int32] | None,
        alpha: float,
        max_bytes: int,
        n_threads: int,
    ) -> Planes | None:
        """Cutting planes for each example of a convex loss, if they can be had and would pay."""
        return None

    def stepper(self, descent: Descent, penalty: Penalty) -> Stepper:
        raise NotImplementedError

    def evaluator(self, data: Packed, formula: Formula) -> Any:
        """What the stepper evaluates an example's loss with, on one thread."""
        raise NotImplementedError

    def work_per_part(self, data: Packed) -> int:
        """Roughly the multiply-adds of training on one part. It sizes calls and budgets."""
        raise NotImplementedError

    def squared_norm(self, data: Packed, examples: Examples) -> float:
        """The mean squared norm of a part's features, bias included."""
        return 1 + data.rows.mean_squared_norm

    def compact(self, data: Packed, examples: Examples) -> tuple[Self, Packed] | None:
        """A structure with fewer weights and a copy of just these examples, if that can be had."""
        return None

    def with_onsets(self, onsets: NDArray[np.float64] | None) -> "BatchStructure":
        """A structure whose `decode` and `posterior` also add this table; see `Tables.onsets`."""
        return self

    def in_pieces(self, data: Packed, examples: Examples) -> tuple[Packed, Examples] | None:
        """The examples cut into short ones, if they are long and may be cut.

        Stochastic steps and trial fits need many examples, and lose little at the cuts.
        """
        return None

    def moments(self, data: Packed) -> Moments | None:
        """The second moments of the features, if the scores are linear in them."""
        return None

    def whitening(self, moments: Moments, ridge: float) -> Callable[[NDArray], NDArray]:
        """A preconditioner for batch solvers, where there are ``moments``."""
        raise NotImplementedError

    def scaled(self, w: NDArray, factor: float) -> NDArray:
        """New weights, whose scores are so many times those of ``w``."""
        return w * factor

    def shift_scores(self, w: NDArray, offsets: NDArray[np.float64]) -> None:
        """Add ``offsets`` to the classes' scores in place, if there is a bias to take them."""

    def complete_start(
        self, w: NDArray, shares: NDArray, errors: Callable[[NDArray], NDArray]
    ) -> None:
        """Fill in the pairwise weights of an additive start, which leaves them zero.

        ``shares`` estimates how common each class is, and ``errors`` gives each training
        example's partial loss at some weights.
        """

    def count_codes(self, data: Packed, examples: Examples, n_codes: int) -> NDArray[np.int64]:
        return np.bincount(data.codes_of(examples), minlength=n_codes)

    def class_chances(
        self,
        data: Packed,
        w: NDArray,
        n_classes: int,
        temperature: float,
        examples: Examples | None = None,
        table: NDArray | None = None,
        **options: Any,
    ) -> NDArray:
        """The (parts, n_classes) marginals, with the decisions that are not labels ruled out."""
        if self.n_states > n_classes:
            if table is None:
                data, table = data.unlabelled(), np.zeros((1, self.n_states))
            table = table.copy()
            table[:, n_classes:] = -np.inf
        found = self.posterior(data, w, examples, temperature=temperature, table=table, **options)
        return found[:, :n_classes]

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
        codes, chances = data.codes_of(examples), np.exp(tables.evidence).astype(w.dtype)
        marginals = self.class_chances(data, w, chances.shape[1], temperature, examples)
        known, losses = np.flatnonzero(codes), np.zeros(len(codes))
        seen = np.einsum("vk,vk->v", marginals[known], chances[codes[known]])
        losses[known] = -np.log(seen + LEAST_CHANCE)
        return _sum_by_example(losses, data.lengths[examples])


def _sum_by_example(values: NDArray, lengths: NDArray[np.int64]) -> NDArray:
    return np.diff(np.concatenate([[0], np.cumsum(values)])[offsets_of(lengths)])
