"""From the choice of a loss, and labels that are class indices, to codes and a formula."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._automata import Constraints
from pslearn._common import is_a
from pslearn._data import Tables
from pslearn._losses import Formula, loss_named
from pslearn.annotation import (
    NOT,
    Channel,
    Codebook,
    Not,
    SplitLabels,
    read_matrix,
    show,
)
from pslearn.inference._array_checks import positive

Codes = NDArray[np.int32]
Place = Callable[[int], str]  # a part's number, in the caller's terms

_MAX_CLASSES = 10_000  # the tables have a row and a column for each


class Objective:
    """A loss over the classes 0 to ``n_classes - 1``. Scores have ``n_states`` columns."""

    def __init__(
        self,
        n_classes: int,
        loss: str,
        surrogate: str = "softmax",
        annotation: Any = None,
        cost: Any = None,
        reject_cost: float | None = None,
        missing_label: int = -100,
    ) -> None:
        self.loss, self._names = loss_named(loss, surrogate), {"loss": loss, "surrogate": surrogate}
        if not is_a(Integral, n_classes) or not 1 <= n_classes <= _MAX_CLASSES:
            raise ValueError(
                f"the number of labels must be from 1 to {_MAX_CLASSES}, got {show(n_classes)}"
            )
        if not is_a(Integral, missing_label) or 0 <= missing_label < n_classes:
            raise ValueError(
                f"missing_label must be an integer that is not a class, got {show(missing_label)}"
            )
        self.n_classes, self.missing_label = int(n_classes), int(missing_label)
        if self.loss.models_classes and not (cost is None and reject_cost is None):
            raise ValueError(
                "the likelihood and the square surrogate learn class probabilities, so costs play "
                "no part in them. Apply the costs to the marginals, or use the ramp or the softmax "
                "surrogate"
            )
        self._book = Codebook(missing_label, annotation, self.n_classes)
        self._costs: dict[str, Any] = {"cost": cost, "reject_cost": reject_cost}
        self._costs["reject_label"] = "reject"
        self.n_states = len(self._book.decisions(**self._costs))
        # A channel that is fixed gives an example the same loss in any batch.
        self.learns = annotation is not None and annotation.has_unknowns()
        self._fixed = None if self.learns else self._book.annotation

    def _state(self) -> dict[str, Any]:
        arguments = {"n_classes": self.n_classes, "missing_label": self.missing_label}
        choices = self._names | {name: self._costs[name] for name in ("cost", "reject_cost")}
        return arguments | choices | {"annotation": self._book.annotation, "fixed": self._fixed}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Objective":
        objective = cls(**{name: value for name, value in state.items() if name != "fixed"})
        if state["fixed"] is not None:
            objective._fixed, objective.learns = state["fixed"], False
        return objective

    @property
    def uses_cost(self) -> bool:
        """Whether the loss reads more of the labels than their evidence."""
        return not self.loss.needs_marginals

    def refuse_marginals(self) -> None:
        if self.loss.needs_marginals:
            raise ValueError(
                "the likelihood and the smoothed ramp need exact marginals, which grids lack. "
                "Use 'ramp', 'hinge' or 'additive'"
            )

    def formula(self, tables: Tables, temperature: float = 0.0, cost_scale: float = 1.0) -> Formula:
        if self.loss.annealed:
            tau = 0.0 if temperature == 0 else positive("temperature", temperature)
            return self.loss.formula(tables, positive("cost_scale", cost_scale), tau)
        if temperature != 0 or cost_scale != 1:
            raise ValueError(
                f"temperature and cost_scale shape the ramp, not loss={self.loss.name!r}"
            )
        return self.loss.formula(tables)

    def learn(self, labels: NDArray | list[Any], place: Place) -> Channel | None:
        """Fix the channel at what it learns from these labels."""
        book, codes = self._read(labels, place)
        if not codes.any():
            raise ValueError("there is no label to learn from: every one is missing")
        book.tables(np.bincount(codes), **self._costs)
        self._fixed, self.learns = book.fitted_annotation, False
        return self._fixed

    def encode(self, labels: NDArray | list[Any], place: Place) -> tuple[Codes, Tables]:
        """``labels`` has one entry or one row for each part."""
        if (
            self._book.annotation is None
            and isinstance(labels, np.ndarray)
            and _are_indices(labels)
        ):
            known = labels != self.missing_label
            if not (known & ((labels < 0) | (labels >= self.n_classes))).any():
                return (labels.astype(np.int32) + 1) * known, self._plain_tables
        book, codes = self._read(labels, place)
        if not codes.any():
            return codes, self._plain_tables
        return codes, book.tables(np.bincount(codes), fitted=self._fixed, **self._costs)

    def encode_sequences(
        self, labels: Any, lengths: NDArray[np.int64]
    ) -> tuple[Codes, Tables, Constraints | None]:
        """``labels`` has an entry for each sequence, and some of them are constraints."""
        book = self._book.copy(codes=False)
        codes, constraints = SplitLabels.of(labels, None).encode(book, lengths)
        return codes, book.tables(np.bincount(codes), **self._costs), constraints

    def _read(self, labels: NDArray | list[Any], place: Place) -> tuple[Codebook, Codes]:
        book = self._book.copy(codes=False)
        if isinstance(labels, np.ndarray) and labels.ndim == 2:
            said, where, inverse = read_matrix(
                labels, book.annotation, range(self.n_classes), [self.missing_label], place
            )
            codes = book._grow(said, lambda i: place(int(where[i])))[inverse]
        else:
            codes = book._grow(self._read_entries(labels), place)
        return book, codes

    @cached_property
    def _plain_tables(self) -> Tables:
        """For labels at face value, with class k as code k + 1."""
        book = Codebook()
        book.encode(np.arange(self.n_classes))
        return book.tables(**self._costs)

    @property
    def _kinds(self) -> tuple[str, ...]:
        return () if self._book.annotation is None else self._book.annotation.kinds

    def _read_entries(self, labels: NDArray | list[Any]) -> NDArray | list[Any]:
        if not isinstance(labels, np.ndarray):
            return labels
        if labels.dtype.kind not in "biuf":
            return labels.tolist()
        if _are_indices(labels) and self._kinds == (NOT,):
            values, inverse = np.unique(labels, return_inverse=True)
            said = [None if k == self.missing_label else Not(k) for k in values.tolist()]
            return [said[i] for i in inverse.tolist()]
        return labels


def count_classes(n_columns: int, cost: Any, reject_cost: float | None) -> int:
    """How many of the scores' columns are classes, and not other decisions."""
    if cost is None:
        return n_columns - (reject_cost is not None)
    if np.ndim(cost) != 2:
        raise ValueError(f"cost must be a (classes, decisions) matrix, got {show(cost)}")
    return len(cost)


def _are_indices(labels: NDArray) -> bool:
    return labels.ndim == 1 and labels.dtype.kind in "iu" and not np.ma.isMaskedArray(labels)
