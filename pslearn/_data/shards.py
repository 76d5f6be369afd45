"""Packed examples in shards, each of which can be loaded alone: from a mapped file, or memory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pslearn import _storage
from pslearn._automata import Constraints
from pslearn._data.packed import Packed, offsets_of
from pslearn._data.probabilities import Probabilities
from pslearn._data.rows import Rows
from pslearn._data.tables import MISSING, Tables

KIND, VERSION = "shard", 1


class Shard(Protocol):
    def load(self) -> Packed: ...

    def fingerprint(self) -> list[Any]:
        """Values that tell this shard from others."""


@dataclass(frozen=True, eq=False)
class MemoryShard:
    data: Packed

    def load(self) -> Packed:
        return self.data

    def fingerprint(self) -> list[Any]:
        data, rows = self.data, self.data.rows
        features = rows.indptr, rows.indices, rows.values, rows.dense
        tables = () if data.tables is None else data.tables.by_code().values()
        automata = filter(None, [data.constraints, data.allowed])
        layers = [array for own in automata for array in own.arrays().values()]
        return [*features, data.offsets, data.codes, data.sample_weight, *tables, *layers]


@dataclass(eq=False)
class FileShard:
    """A shard file, with what its corpus knows about it. The first load checks every byte."""

    path: str
    digest: str
    n_dense: int
    n_sparse: int
    codes: NDArray[np.int32]  # stored code -> the code to train with
    sample_weight: NDArray[np.float64] | None = None
    verified: bool = False
    tables: Tables | None = None  # the shared ones, which stored probabilities are read through
    meanings: NDArray[np.bool_] | None = None  # of its automata's labels, among the classes

    def load(self) -> Packed:
        try:
            state = _storage.read(
                self.path, kind=KIND, version=VERSION, mmap=True, verify=not self.verified
            )
            if _storage.checksum(self.path) != self.digest:
                raise self._refusal("belongs to another corpus, or to another place in this one")
        except FileNotFoundError:
            raise self._refusal("is missing") from None
        try:
            data = replace(self._packed(state), probabilities=self._probabilities(state))
            if not self.verified:
                data.features, data.batch  # noqa: B018 (building them checks every index)
                if data.constraints is not None:
                    data.constraints.trellis(data.batch)
        except (KeyError, TypeError, IndexError, ValueError, AttributeError) as error:
            raise self._refusal(f"is malformed ({error!r:.200})") from None
        self.verified = True
        return data if self.tables is None else data.with_dense_rows(self.tables)

    def fingerprint(self) -> list[Any]:
        return [self.digest, self.codes, self.sample_weight]

    def _packed(self, state: dict[str, Any]) -> Packed:
        rows = Rows(
            state["indptr"], state["indices"], state["values"], state["dense"], self.n_sparse
        )
        codes, offsets = state["codes"], state["offsets"]
        if rows.n_dense != self.n_dense or not len(rows) == len(codes) == offsets[-1] + offsets[0]:
            raise ValueError("its arrays differ in size")
        if codes.dtype.kind != "u":
            raise ValueError("its codes are signed")
        constraints = Constraints(**state["constraints"]) if "constraints" in state else None
        if constraints is not None and self.meanings is not None:
            constraints = constraints.relabelled(self.meanings)
        return Packed(rows, offsets, self.codes[codes], self.sample_weight, constraints=constraints)

    def _probabilities(self, state: dict[str, Any]) -> Probabilities | None:
        if "probabilities" not in state:
            return None
        parts, rows, columns = state["probabilities"]
        if not self.verified:
            is_sound = (
                rows.shape == (*state["codes"][parts].shape, *columns.shape) and rows.min() >= 0
            )
            if not (is_sound and np.allclose(rows.sum(axis=1), 1, atol=1e-3)):
                raise ValueError("its probabilities are unsound")
        return Probabilities(parts, rows, self.codes[columns])

    def _refusal(self, problem: str) -> ValueError:
        return _storage.ArchiveError(
            f"The shard {self.path!r} {problem}. Copy it again, or encode the corpus anew."
        )


def write_shard(path: str | os.PathLike[str], data: Packed) -> str:
    """Returns the file's digest."""
    rows, codes = data.rows, data.codes
    assert codes is not None
    state: dict[str, Any] = {
        "indptr": rows.indptr,
        "indices": rows.indices,
        "values": rows.values,
        "dense": rows.dense,
        "offsets": data.offsets,
        "codes": codes.astype(np.min_scalar_type(int(codes.max(initial=0)))),
    }
    if (own := data.probabilities) is not None:
        state["probabilities"] = [own.parts, own.rows.astype(np.float32), own.columns]
    if data.constraints is not None:
        state["constraints"] = data.constraints.arrays()
    _storage.write(path, state, kind=KIND, version=VERSION)
    return _storage.checksum(path)


def n_bytes(data: Packed) -> int:
    rows = data.rows
    arrays = rows.indptr, rows.indices, rows.values, rows.dense, data.offsets, data.codes
    dense = 0 if data.probabilities is None else 2 * data.probabilities.rows.nbytes  # as tables
    return dense + sum(array.nbytes for array in arrays if array is not None)


def concatenate(batches: Sequence[Packed], shared: Tables | None = None) -> Packed:
    """One batch of all these examples, which have codes, and whose features are numbered alike.

    If only some batches have tables of their own, the codes of the others index ``shared``.
    """
    rows = [batch.rows for batch in batches]
    n_dense = max(r.n_dense for r in rows)  # an encoder that has seen no item has no width yet
    values = None
    if any(r.values is not None for r in rows):
        values = np.concatenate(
            [np.ones(len(r.indices), np.float32) if r.values is None else r.values for r in rows]
        )
    joined = Packed(
        Rows(
            offsets_of(np.concatenate([np.diff(r.indptr) for r in rows])),
            np.concatenate([r.indices for r in rows]),
            values,
            np.concatenate([r.dense.reshape(len(r), n_dense) for r in rows]),
            max(r.n_sparse for r in rows),
        ),
        offsets_of(np.concatenate([batch.lengths for batch in batches])),
        np.concatenate([batch.codes for batch in batches]),
    )
    if any(batch.sample_weight is not None for batch in batches):
        weights = np.concatenate([batch.weights_of(batch.everything) for batch in batches])
        joined = replace(joined, sample_weight=weights)
    if any(batch.tables is not None for batch in batches):
        tables = [own for batch in batches if (own := batch.tables or shared)]
        firsts = offsets_of(np.array([len(own.cost) - 1 for own in tables]))[:-1].astype(np.int32)
        shifts = np.repeat(firsts, [len(batch.rows) for batch in batches])
        codes = joined.codes + shifts * (joined.codes != MISSING)
        joined = replace(joined, codes=codes, tables=Tables.stacked(tables))
    pending = [batch.probabilities for batch in batches]
    joined = replace(joined, probabilities=Probabilities.concatenate(pending, list(map(len, rows))))

    def automata(each: list[Constraints | None]) -> Constraints | None:
        pieces = [own or len(batch.rows) for own, batch in zip(each, batches, strict=True)]
        return Constraints.concatenate(pieces) if any(each) else None

    constraints = automata([batch.constraints for batch in batches])
    allowed = automata([batch.allowed for batch in batches])
    joined = replace(joined, constraints=constraints, allowed=allowed)
    return joined
