"""Labels that are probabilities: a dense row for each such part, beside the batch's codes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._data.tables import Tables


class Probabilities(NamedTuple):
    """Until they have `tables`, these parts have the code of their likeliest class."""

    parts: NDArray[np.int64]  # (m,)
    rows: NDArray[np.floating]  # (m, columns), each summing to 1
    columns: NDArray[np.int32]  # the code of each column's class

    def tables(
        self, codes: NDArray[np.int32], shared: Tables, dtype: DTypeLike = np.float64
    ) -> tuple[NDArray[np.int32], Tables]:
        """The codes and tables in which each row is that mixture of its classes' rows."""
        rows, classes = self.rows.astype(dtype, copy=False), shared.take(self.columns)
        virtual = rows @ classes.virtual.astype(dtype)
        cost = rows @ (classes.cost + classes.cost_offset[:, None]).astype(dtype)
        offset, most = cost.min(axis=1), virtual.max(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):  # A row of classes that the model lacks says nothing.
            evidence = np.log(np.divide(virtual, most, np.ones_like(virtual), where=most > 0))
        own = {"virtual": virtual, "cost": cost - offset[:, None], "evidence": evidence}
        joined = {
            name: np.concatenate([getattr(shared, name), table], dtype=dtype)
            for name, table in (own | {"cost_offset": offset}).items()
        }
        codes = codes.copy()
        codes[self.parts] = np.arange(len(rows)) + len(shared.cost)
        return codes, replace(shared, **joined)

    @staticmethod
    def concatenate(
        pieces: Sequence["Probabilities | None"], sizes: Sequence[int]
    ) -> "Probabilities | None":
        """Those of consecutive batches of so many parts."""
        starts = np.cumsum([0, *sizes])
        present = [(own, start) for own, start in zip(pieces, starts, strict=False) if own]
        if not present:
            return None
        parts = np.concatenate([own.parts + start for own, start in present])
        columns = np.unique(np.concatenate([own.columns for own, _ in present]))
        rows = [own.rows @ (own.columns[:, None] == columns) for own, _ in present]
        return Probabilities(parts, np.concatenate(rows), columns)
