"""A structure with a batch of its inputs: compiled if it is built in, else through its protocol.

Both kinds take the structure's own weight vector, and stack their answers over all parts.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, Tables, offsets_of, padded
from pslearn._features import examples_of
from pslearn._losses import widened
from pslearn._training._packed import PackedProblem
from pslearn._training._user_problem import UserProblem
from pslearn.annotation import Layout
from pslearn.structures import _builtin
from pslearn.structures._checked import Checked
from pslearn.structures._protocol import Structure


def examples_for(
    structure: Structure, X: Any, n_threads: int, n_states: int | None = None
) -> "CompiledExamples | UserExamples":
    """``n_states`` is that of a fitted model."""
    # A subclass may have changed any method, so only our own classes skip the protocol.
    if isinstance(structure, _builtin.BuiltIn) and type(structure).__module__ == _builtin.__name__:
        return CompiledExamples(structure, X, n_threads)
    return UserExamples(Checked(structure), X, n_states)


class _Examples:
    lengths: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.lengths)

    def cut(self, stacked: Any) -> list[Any]:
        """One piece per example."""
        return [stacked[start:stop] for start, stop in pairwise(offsets_of(self.lengths).tolist())]


class CompiledExamples(_Examples):
    def __init__(self, structure: _builtin.BuiltIn, X: Any, n_threads: int) -> None:
        self.structure, self.compiled, self.n_threads = structure, structure._compiled, n_threads
        self.data = structure._pack(X)
        self.lengths, self.n_states = self.data.lengths, structure.n_states
        self.has_marginals = structure.has_marginals

    def check_possible(self, codes: NDArray, evidence: NDArray) -> None:
        """Every part has every state."""

    def problem(self, codes: NDArray, tables: Tables, weights: NDArray | None) -> PackedProblem:
        data = replace(self.data, codes=codes, sample_weight=weights)
        return PackedProblem.of(self.compiled, data, tables, self.n_threads)

    def to_problem(self, w: NDArray) -> NDArray:
        return self.structure._padded(w)

    def from_problem(self, w: NDArray) -> NDArray[np.float64]:
        return self.structure._unpadded(w)

    def scores(self, w: NDArray) -> NDArray:
        unary = self.compiled.unary(self.data, self.data.everything, self.to_problem(w))
        return unary[:, : self.n_states]

    def _adding(self, added: NDArray | None) -> tuple[Packed, NDArray | None]:
        if added is None:
            return self.data, None
        codes = np.arange(1, len(added) + 1, dtype=np.int32)
        return replace(self.data, codes=codes), padded(np.pad(added, ((1, 0), (0, 0))), np.float64)

    def argmax(self, w: NDArray, added: NDArray | None) -> NDArray[np.integer]:
        data, table = self._adding(added)
        return self.compiled.decode(data, self.to_problem(w), table=table, n_threads=self.n_threads)

    def marginals(self, w: NDArray, added: NDArray) -> NDArray:
        data, table = self._adding(added)
        w = self.to_problem(w)
        return self.compiled.posterior(data, w, table=table, n_threads=self.n_threads)


class UserExamples(_Examples):
    def __init__(self, structure: Checked, X: Any, n_states: int | None) -> None:
        self.structure, self.X = structure, examples_of(X, "example")
        self.has_marginals = structure.has_marginals
        self.exists = []  # for each example, the (parts, states) that its scores allow
        for i, x in enumerate(self.X):
            try:
                self.exists.append(structure.scores(x, np.zeros(structure.n_weights)) > -np.inf)
            except Exception as error:
                error.add_note(f"This happened in example {i} of X.")
                raise
        self.lengths = np.array([len(exists) for exists in self.exists], np.int64)
        widest = max((exists.shape[1] for exists in self.exists), default=0)
        self.n_states = n_states or widest
        if widest > self.n_states:
            raise ValueError(
                f"These examples have up to {widest} states, but training saw {n_states}. Make "
                "scores return that many columns in training too, with -inf where they are unused."
            )

    def check_possible(self, codes: NDArray, evidence: NDArray) -> None:
        """Refuse a label that allows only states which its part lacks."""
        allowed = np.isfinite(widened(evidence, self.n_states))
        fits = [
            (allowed[own, : exists.shape[1]] & exists).any(axis=1)
            for own, exists in zip(self.cut(codes), self.exists, strict=True)
        ]
        for part in np.flatnonzero(~np.concatenate([[True], *fits]))[:1] - 1:
            raise ValueError(
                f"The label at {Layout(self.lengths, 'example').place(part)} names a state that "
                "this part does not have: its score is -inf."
            )

    def problem(self, codes: NDArray, tables: Tables, weights: NDArray | None) -> UserProblem:
        return UserProblem.of(self.structure, self.X, self.cut(codes), tables, weights)

    def to_problem(self, w: NDArray) -> NDArray[np.float64]:
        return np.array(w, np.float64)

    from_problem = to_problem

    def _each(self, function: Any, w: NDArray, added: NDArray | None, out: NDArray) -> NDArray:
        extras = [None] * len(self) if added is None else self.cut(added)
        for x, extra, piece in zip(self.X, extras, self.cut(out), strict=True):
            unary = self.structure.scores(x, w)
            if extra is not None:
                unary += extra[:, : unary.shape[1]]
            (piece if out.ndim == 1 else piece[:, : unary.shape[1]])[:] = function(x, unary, w)
        return out

    def scores(self, w: NDArray) -> NDArray:
        out = np.full((self.lengths.sum(), self.n_states), -np.inf)
        return self._each(lambda x, unary, w: unary, w, None, out)

    def argmax(self, w: NDArray, added: NDArray | None) -> NDArray[np.integer]:
        return self._each(self.structure.argmax, w, added, np.zeros(self.lengths.sum(), np.intp))

    def marginals(self, w: NDArray, added: NDArray) -> NDArray:
        if not self.has_marginals:
            raise ValueError(
                f"{type(self.structure.given).__name__} has no marginals method, so it gives "
                "probabilities only under loss='additive'."
            )
        return self._each(
            lambda *a: self.structure.marginals(*a)[1], w, added, np.zeros(added.shape)
        )
