"""What each annotation code means to a loss."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

MISSING = 0  # the code of a part with no label


@dataclass(frozen=True, eq=False)
class Tables:
    """One row per code, for K classes and T >= K decisions. Row ``MISSING`` is all zeros.

    Decision t < K is class t; the rest are decisions that are not labels, such as reject.
    The tables of one batch may have a row for each labelled part, and be float32.
    """

    task_cost: NDArray[np.float64]  # (K, T): L[y, t], class weights included
    virtual: NDArray[np.floating]  # (codes, K): virtual labels
    cost: NDArray[np.floating]  # (codes, T): less each row's minimum, so finite and >= 0
    cost_offset: NDArray[np.floating]  # (codes,): that minimum, for unbiased scores
    evidence: NDArray[np.floating]  # (codes, K): log P(code | y), less each row's maximum

    @classmethod
    def exact(cls, task_cost: NDArray[np.float64]) -> "Tables":
        """The tables of true labels: code k + 1 says that the class is k."""
        virtual = np.eye(len(task_cost) + 1, len(task_cost), -1)
        evidence = np.where(virtual == virtual.max(axis=1, keepdims=True), 0.0, -np.inf)
        return cls(task_cost, virtual, virtual, virtual[:, 0], evidence).with_task_cost(task_cost)

    @property
    def corrects(self) -> bool:
        """Whether a channel corrects for wrong labels, which takes negative virtual labels."""
        return bool(self.virtual.min() < 0)

    def with_task_cost(self, task_cost: NDArray[np.float64]) -> "Tables":
        """The same labels, whose cost is now the one that their virtual labels expect."""
        cost = self.virtual @ task_cost.astype(self.virtual.dtype, copy=False)
        offset = cost.min(axis=1)
        return replace(self, task_cost=task_cost, cost=cost - offset[:, None], cost_offset=offset)

    def take(self, codes: NDArray[np.integer]) -> "Tables":
        return replace(self, **{name: rows[codes] for name, rows in self.by_code().items()})

    def by_code(self) -> dict[str, NDArray]:
        """The arrays that have a row for each code, by their names."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {name: rows for name, rows in arrays.items() if rows is not None}

    @staticmethod
    def stacked(all_tables: Sequence["Tables"]) -> "Tables":
        """The rows of all in turn, with one row for ``MISSING``. A table that one lacks is zero."""
        arrays = [tables.by_code() for tables in all_tables]
        joined = {}
        for name in {name for own in arrays for name in own}:
            blocks = [own[name] if name in own else 0 * own["virtual"] for own in arrays]
            joined[name] = np.concatenate([blocks[0], *(block[1:] for block in blocks[1:])])
        return replace(all_tables[0], **joined)
