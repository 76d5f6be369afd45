"""An examples-by-labels table of codes, stored as its exceptions to one default."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pslearn._data.packed import Examples, ranges_of
from pslearn._data.tables import MISSING


@dataclass(frozen=True, eq=False)
class LabelTable:
    """Example i has the entries ``indptr[i]:indptr[i + 1]``, none with the default code."""

    indptr: NDArray[np.int64]
    labels: NDArray[np.int32]  # distinct within an example
    codes: NDArray[np.int32]
    default: int
    n_labels: int

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_known(self) -> NDArray[np.int64]:
        """Each example's number of entries that are not missing."""
        if self.default == MISSING:
            return np.diff(self.indptr)
        missing = np.searchsorted(np.flatnonzero(self.codes == MISSING), self.indptr)
        return self.n_labels - np.diff(missing)

    def counts(self, n_codes: int) -> NDArray[np.int64]:
        """How often each code occurs."""
        counts = np.bincount(self.codes, minlength=n_codes)
        counts[self.default] += len(self) * self.n_labels - len(self.codes)
        return counts

    def take(self, examples: Examples) -> "LabelTable":
        entries, indptr = ranges_of(self.indptr, examples)
        return replace(self, indptr=indptr, labels=self.labels[entries], codes=self.codes[entries])

    def recoded(self, codes: NDArray[np.int32]) -> "LabelTable":
        """The table with ``codes[c]`` for each code c. They must stay distinct."""
        return replace(self, codes=codes[self.codes], default=int(codes[self.default]))

    def dense(self) -> NDArray[np.int32]:
        """The whole table: for a chunk of examples only."""
        table = np.full((len(self), self.n_labels), self.default, np.int32)
        table[np.repeat(np.arange(len(self)), np.diff(self.indptr)), self.labels] = self.codes
        return table
