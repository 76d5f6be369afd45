"""Features that have names (from templates, string lists and dicts) as rows."""

from copy import copy
from dataclasses import astuple, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._core.features import Dictionary, ItemError, Reader
from pslearn._data import Rows
from pslearn._features.embeddings import Embedding, dense_block, fit_embeddings
from pslearn._features.joining import JoinedItems, shown
from pslearn._features.matrix_encoder import MAX_WIDTH, renumber, select_columns
from pslearn._features.scaling import (
    Scaling,
    describe_unusable,
    first_unusable,
    fit_entries,
    increasing_ids,
    rescale,
)
from pslearn._features.tally import Tally
from pslearn._text import Templates

_END_OF_NAME, _NEXT_SEGMENT = b"\xfe", b"\xff"  # as in dictionary.h


class NamedEncoder:
    """A dictionary of sparse features, with the scaling of their values and any embeddings."""

    def __init__(self, templates: Templates | None, hash_size: int | None) -> None:
        self.templates = templates
        self._hash_size = hash_size
        self._dictionary = Dictionary(hash_size or 0)
        self.scaling = Scaling()
        self._embeddings: tuple[Embedding, ...] | None = None  # None until fitted
        self._kept: NDArray[np.int64] | None = None  # the buckets left after pruning

    @property
    def n_dense(self) -> int:
        return sum(e.width for e in self._embeddings or ())

    @property
    def n_sparse(self) -> int:
        return len(self._dictionary if self._kept is None else self._kept)

    @property
    def scale(self) -> NDArray[np.float64]:
        dense = [np.full(e.width, e.scale) for e in self._embeddings or ()]
        return np.concatenate([*dense, self.scaling.at(self._sources())[0]])

    @property
    def shift(self) -> NDArray[np.float64]:
        return np.concatenate([np.zeros(self.n_dense), self.scaling.at(self._sources())[1]])

    def names(self, columns: Any) -> list[str]:
        dense = [f"{e.name}[{j}]" for e in self._embeddings or () for j in range(e.width)]
        ids = np.asarray(columns, np.int64) - len(dense)
        sparse = ids[ids >= 0]
        named = iter(self._sparse_names(sparse if self._kept is None else self._kept[sparse]))
        return [dense[i] if i < 0 else next(named) for i in ids.tolist()]

    def identity(self) -> bytes:
        """Bytes that differ if the columns do. Growth only adds to their end."""
        kept = self._kept is None or self._kept.tolist()
        fixed = self.templates and self.templates.lines, self._embeddings, kept
        return repr(fixed).encode() + self._dictionary.names()

    def fit_transform(
        self, joined: JoinedItems, n_threads: int, min_count: int, tally: Tally | None
    ) -> Rows:
        """Add new features. On failure nothing has changed."""
        known, before = len(self._dictionary), (self.scaling, self._embeddings)
        is_first = self._embeddings is None
        try:
            reader = self._read(joined, True, n_threads)
            if is_first:
                self._embeddings = fit_embeddings(reader.vectors, joined.place)
            self._refuse_new_embeddings(reader, joined)
            self._fit_scaling(reader, 0 if is_first else known, is_first)
            rows = self._rows(reader, joined)
            if min_count > 1:
                rows = self._without_rare(rows, known, min_count, tally)
        except BaseException:
            self._dictionary.prune(np.zeros(len(self._dictionary) - known, np.uint8))
            self.scaling, self._embeddings = before
            raise
        return rows

    def transform(self, joined: JoinedItems, n_threads: int) -> Rows:
        return self._rows(self._read(joined, False, n_threads), joined)

    def ids_of(self, names: list[str], grow: bool) -> NDArray[np.int64]:
        ids = self._dictionary.ids_of(names, grow)
        if self._kept is None:
            return ids
        return np.where(np.isin(ids, self._kept), np.searchsorted(self._kept, ids), -1)

    def plain_names(self) -> tuple[Dictionary, Templates | None] | None:
        """The dictionary and templates, if a name's id is its column and its value is left at 1."""
        if self._embeddings or self._kept is not None or len(self.scaling.columns):
            return None
        return self._dictionary, self.templates

    def copy(self) -> "NamedEncoder":
        other = copy(self)  # only the dictionary is ever changed in place
        other._dictionary = self._dictionary.copy()
        return other

    def subset(self, sparse_ids: Any) -> "NamedEncoder":
        ids, other = increasing_ids(sparse_ids, self.n_sparse), copy(self)
        if self._hash_size:
            other._kept = ids if self._kept is None else self._kept[ids]
            return other
        names = self._dictionary.names().split(_END_OF_NAME)
        other._dictionary = Dictionary()
        other._dictionary.load(b"".join(names[i] + _END_OF_NAME for i in ids.tolist()))
        other.scaling = self.scaling.subset(ids)
        return other

    def _sources(self) -> NDArray[np.int64]:
        return np.arange(self.n_sparse) if self._kept is None else self._kept

    def _sparse_names(self, ids: NDArray) -> list[str]:
        if self._hash_size:
            return [f"hash[{i}]" for i in ids]
        return list(map(_readable, self._dictionary.names_of(np.array(ids, np.int64))))

    def _read(self, joined: JoinedItems, grow: bool, n_threads: int) -> Reader:
        reader = Reader(self._dictionary, joined.items, grow, n_threads)
        try:
            if self.templates is None:
                reader.read_features()
            else:
                reader.read_columns(joined.offsets, self.templates)
        except ItemError as error:
            item, value, name, fault = error.args
            raise ValueError(
                f"In {joined.place(item)}, {self._explain(value, name, fault)}"
            ) from None
        return reader

    def _explain(self, value: Any, name: str, fault: str) -> str:
        if fault == "finite":
            return f"the feature {name!r} {describe_unusable(value)}"
        if fault == "depth":
            return f"dicts are nested more than {value} deep. Does one contain itself?"
        if fault == "name":
            return (
                f"{shown(value)}{f' under {name!r}' if name else ''} is no feature name. Names "
                "are strings; give a number as a dict's value, as in {'length': 3}."
            )
        if fault == "value":
            return (
                f"the feature {name!r} has the value {shown(value)}. Give a string, a number, a "
                "1-D array, or a dict, list or set; or leave the feature out."
            )
        if self.templates is None:
            wanted = "a list or set of strings, or a dict. Words must not be mixed with those"
        elif len(columns := self.templates.columns) == 1:
            wanted = "one string. For tuples, name their columns in templates"
        else:
            wanted = f"a tuple of {len(columns)} strings: {', '.join(columns)}"
        return f"the item is {shown(value)}. Each item must be {wanted}."

    def _refuse_new_embeddings(self, reader: Reader, joined: JoinedItems) -> None:
        known = {e.name for e in self._embeddings or ()}
        for name, (items, _) in reader.vectors.items():
            if name not in known:
                raise ValueError(
                    f"In {joined.place(items[0])}, the embedding {name!r} is new. A model cannot "
                    "gain an embedding: include it in the first batch, or fit from the start."
                )

    def _fit_scaling(self, reader: Reader, first_new: int, is_first: bool) -> None:
        places, indices = reader.places, reader.indices
        graded = np.unique(indices[places])
        graded = graded[graded >= first_new]
        if not len(graded):
            return
        entries = np.flatnonzero(np.isin(indices, graded))
        values = _values_at(entries, reader)
        # Centring a feature that some item lacks would hide whether it is there.
        n_items = len(reader.indptr) - 1
        centre = is_first and not self._hash_size
        centre = centre and bool(_first_in_item(entries, reader.indptr, indices).all())
        fitted = fit_entries(indices[entries], values, n_items, centre, zero_is_absent=True)
        self.scaling = self.scaling.updated(fitted, fitted.columns)

    def _rows(self, reader: Reader, joined: JoinedItems) -> Rows:
        dense = dense_block(self._embeddings or (), reader.vectors, len(joined.items), joined.place)
        values = self._values(reader, joined)
        rows = Rows(reader.indptr, reader.indices, values, dense, len(self._dictionary))
        return rows if self._kept is None else select_columns(rows, self._kept)

    def _values(self, reader: Reader, joined: JoinedItems) -> NDArray[np.float32] | None:
        entries, indices = reader.places, reader.indices
        if len(self.scaling.columns):
            chosen = np.isin(indices, self.scaling.columns)
            chosen[entries] = True
            entries = np.flatnonzero(chosen)
        if not len(entries):
            return None
        raw = _values_at(entries, reader)
        scale, shift = self.scaling.at(indices[entries])
        if len(centred := np.flatnonzero(shift)):
            shift[centred] *= _first_in_item(entries[centred], reader.indptr, indices)
        scaled = rescale(self.scaling.log_compress(raw, indices[entries]), scale, shift)
        if (at := first_unusable(scaled)) is not None:
            item = int(np.searchsorted(reader.indptr, entries[at], side="right")) - 1
            (name,) = self._sparse_names(indices[entries[at : at + 1]])
            raise ValueError(
                f"In {joined.place(item)}, the feature {name!r} {describe_unusable(raw[at])}"
            )
        values = np.ones(len(indices), np.float32)
        values[entries] = scaled
        return values

    def _without_rare(self, rows: Rows, known: int, min_count: int, tally: Tally | None) -> Rows:
        is_new = rows.indices >= known
        new = rows.indices[is_new] - known
        counts = np.bincount(new, minlength=rows.n_sparse - known)
        if tally is not None:
            counts = tally.add(self._dictionary.keys(known), counts)
        keep = counts >= min_count
        new_ids = np.where(keep, known + np.cumsum(keep) - 1, -1)
        rows.indices[is_new] = new_ids.astype(np.int32)[new]

        old = self.scaling
        columns = old.columns.copy()
        columns[columns >= known] = new_ids[columns[columns >= known] - known]
        left = columns >= 0
        self.scaling = Scaling(columns[left], old.table[left])
        self._dictionary.prune(keep.view(np.uint8))
        return renumber(rows, rows.indices, len(self._dictionary))

    def _state(self) -> dict[str, Any]:
        return {
            "templates": self.templates and self.templates.lines,
            "names": np.frombuffer(self._dictionary.names(), np.uint8),
            "scaling": self.scaling._state(),
            "embeddings": [list(astuple(e)) for e in self._embeddings or ()],
            "kept": self._kept,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any], hash_size: int | None) -> "NamedEncoder":
        lines, names = state["templates"], state["names"]
        encoder = cls(None if lines is None else Templates(lines), hash_size)
        if not isinstance(names, np.ndarray) or names.dtype != np.uint8 or names.ndim != 1:
            raise ValueError("the feature names must be an array of bytes")
        if not hash_size:
            encoder._dictionary.load(np.ascontiguousarray(names))
        encoder.scaling = Scaling._from_state(state["scaling"], encoder.n_sparse)
        embeddings = [Embedding(*fields) for fields in state["embeddings"]]
        for e in embeddings:
            sound = type(e.name) is str and type(e.width) is int and 0 < e.width <= MAX_WIDTH
            if not (sound and 0 < e.scale < np.inf):
                raise ValueError("an embedding needs a name, a width and a positive scale")
        encoder._embeddings = tuple(replace(e, scale=float(e.scale)) for e in embeddings)
        if state["kept"] is not None:
            encoder._kept = increasing_ids(state["kept"], hash_size or 0)
        return encoder


def _readable(name: bytes) -> str:
    name = name.replace(_NEXT_SEGMENT, b"=", 1).replace(_NEXT_SEGMENT, b"|")
    try:
        return name.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:  # only from a model file that we did not write
        return name.decode("utf-8", "backslashreplace")


def _values_at(entries: NDArray, reader: Reader) -> NDArray[np.float64]:
    values = np.ones(len(reader.indices))
    values[reader.places] = reader.values
    return values[entries]


def _first_in_item(entries: NDArray, indptr: NDArray, indices: NDArray) -> NDArray[np.bool_]:
    """Whether each entry is the first of its feature in its item."""
    items = np.searchsorted(indptr, entries, side="right")
    first = np.zeros(len(entries), bool)
    first[np.unique(items << 31 | indices[entries], return_index=True)[1]] = True
    return first
