"""CRFsuite's model file, read and written.

A header gives the offsets of five chunks, each of which begins with a tag and its size: the
features, the labels' names, the attributes' names, and which features each label and each attribute
has. The file has no checksum. It says most things twice, though, and the reader compares them.
"""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import warn
from pslearn._storage.crfsuite_names import expect, read_names, words, write_names

CRFSUITE_MAGIC = b"lCRF"
# The weights become a dense table, which a small file could otherwise make as large as it likes.
MAX_LABELS = 5_000
MAX_WEIGHTS = 1 << 30

_HEADER = struct.Struct("<4sI4s9I")
_CHUNK = struct.Struct("<4sII")
_FIRST_ORDER_CHAIN, _VERSION = b"FOMC", 100
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_STATE, _TRANSITION = 0, 1
_LARGEST_WEIGHT = 1e20  # far beyond any trained weight, and sums of them still fit a float32


@dataclass(frozen=True, eq=False)
class CRFsuiteModel:
    """A chain with no bias and no scores for its ends."""

    labels: list[Any]  # ties go to the earlier one
    attributes: list[str]
    states: NDArray[np.floating]  # (attributes, labels)
    transitions: NDArray[np.floating]  # (labels, labels), from-to

    @classmethod
    def from_bytes(cls, data: bytes) -> "CRFsuiteModel":
        expect(len(data) >= _HEADER.size, "its length")
        _, size, kind, version, _, n_labels, n_attributes, *offsets = _HEADER.unpack_from(data)
        expect(size == len(data), f"its length, {len(data):,} bytes and not {size:,},")
        if (kind, version) != (_FIRST_ORDER_CHAIN, _VERSION):
            raise ValueError(
                f"it is a CRFsuite model of type {kind!r} and version {version}, and only "
                f"{_FIRST_ORDER_CHAIN!r} of version {_VERSION} is known"
            )
        at_features, at_labels, at_attributes, at_transitions, at_states = offsets
        labels = _names(data, at_labels, n_labels, "the table of labels")
        attributes = _names(data, at_attributes, n_attributes, "the table of attributes")
        _check_size(n_labels, n_attributes)

        features = _features(data, at_features, n_labels)
        states = _weights(data, at_states, b"AFRF", features, _STATE, (n_attributes, n_labels))
        shape = n_labels, n_labels
        transitions = _weights(data, at_transitions, b"LFRF", features, _TRANSITION, shape)
        return cls(_texts(labels, "labels"), _texts(attributes, "attributes"), states, transitions)

    def to_bytes(self) -> bytes:
        """The labels must be strings. Weights of zero are left out."""
        states, transitions = _listed(self.states, _STATE), _listed(self.transitions, _TRANSITION)
        body = states.tobytes() + transitions.tobytes()
        chunks = [
            _CHUNK.pack(b"FEAT", _CHUNK.size + len(body), len(states) + len(transitions)) + body,
            write_names([label.encode() for label in self.labels]),
            write_names([name.encode() for name in self.attributes]),
        ]
        chunks[-1] += bytes(-sum(map(len, chunks)) % 4)
        n_labels, n_attributes = len(self.labels), len(self.attributes)
        at = _HEADER.size + sum(map(len, chunks))
        # CRFsuite keeps two spare entries after the labels'.
        chunks.append(_owned(b"LFRF", at, transitions["source"], n_labels, len(states), spare=2))
        chunks.append(_owned(b"AFRF", at + len(chunks[-1]), states["source"], n_attributes, 0))
        *offsets, size = np.cumsum([_HEADER.size, *map(len, chunks)]).tolist()
        header = _HEADER.pack(
            CRFSUITE_MAGIC, size, _FIRST_ORDER_CHAIN, _VERSION, 0, n_labels, n_attributes, *offsets
        )
        return b"".join([header, *chunks])


def _check_size(n_labels: int, n_attributes: int) -> None:
    if not n_labels:
        raise ValueError("it is a CRFsuite model without labels, which was trained on nothing")
    if n_labels > MAX_LABELS or n_labels * n_attributes > MAX_WEIGHTS:
        raise ValueError(
            f"it is a CRFsuite model of {n_labels:,} labels and {n_attributes:,} attributes. The "
            f"limits are {MAX_LABELS:,} labels, and {MAX_WEIGHTS:,} for the product"
        )


def _chunk(data: bytes, start: int, tag: bytes, what: str) -> tuple[bytes, int]:
    """A chunk, and its third word, which as a rule counts its entries."""
    expect(start + _CHUNK.size <= len(data), what)
    found, size, count = _CHUNK.unpack_from(data, start)
    expect(found == tag and _CHUNK.size <= size <= len(data) - start, what)
    return data[start : start + size], count


def _names(data: bytes, start: int, count: int, what: str) -> list[bytes]:
    names = read_names(_chunk(data, start, b"CQDB", what)[0], count, what)
    expect(len(set(names)) == count, what)
    return names


def _texts(names: list[bytes], what: str) -> list[str]:
    try:
        return [name.decode() for name in names]
    except UnicodeDecodeError as error:
        warn(
            f"The CRFsuite model has {what} that are not UTF-8, such as {error.object!r:.80}. "
            "Their odd bytes are read as escapes like \\xe9, which other text will not match."
        )
    return [name.decode(errors="backslashreplace") for name in names]


def _features(data: bytes, start: int, n_labels: int) -> NDArray:
    what = "the list of features"
    chunk, count = _chunk(data, start, b"FEAT", what)
    expect(len(chunk) == _CHUNK.size + count * _FEATURE.itemsize, what)
    features = np.frombuffer(chunk, _FEATURE, offset=_CHUNK.size)
    expect((features["kind"] <= _TRANSITION).all() and (features["label"] < n_labels).all(), what)
    expect((np.abs(features["weight"]) < _LARGEST_WEIGHT).all(), "a weight")
    return features


def _weights(
    data: bytes, start: int, tag: bytes, features: NDArray, kind: int, shape: tuple[int, int]
) -> NDArray[np.float32]:
    """The features of one kind as a table, if each source's list names exactly its own.

    The chunk has an offset for each source, and there a count and that many features' numbers.
    """
    what = "the index of features"
    chunk, n_entries = _chunk(data, start, tag, what)
    ids = np.flatnonzero(features["kind"] == kind)
    sources, labels = (features[name][ids].astype(np.int64) for name in ("source", "label"))
    n_sources, first_list = shape[0], _CHUNK.size + 4 * n_entries
    expect(n_entries >= n_sources and (sources < n_sources).all(), what)
    expect(len(chunk) == first_list + 4 * (n_sources + len(ids)), what)

    counts = np.bincount(sources, minlength=n_sources)
    heads = np.cumsum(counts + 1) - counts - 1
    offsets = words(chunk, _CHUNK.size, n_sources, what)
    lists = words(chunk, first_list, n_sources + len(ids), what)
    expect(np.array_equal(offsets, start + first_list + 4 * heads), what)
    expect(np.array_equal(lists[heads], counts), what)
    listed = np.delete(lists, heads)
    expect(np.array_equal(np.sort(listed), ids), what)
    expect(np.array_equal(features["source"][listed], np.sort(sources)), what)
    expect(np.diff(np.sort(sources * shape[1] + labels)).all(), "a feature's label")

    table = np.zeros(shape, np.float32)
    table[sources, labels] = features["weight"][ids]
    return table


def _listed(table: NDArray, kind: int) -> NDArray:
    sources, labels = np.nonzero(table)
    features = np.empty(len(sources), _FEATURE)
    features["kind"], features["source"], features["label"] = kind, sources, labels
    features["weight"] = table[sources, labels]
    return features


def _owned(
    tag: bytes, start: int, sources: NDArray, n_sources: int, first_id: int, spare: int = 0
) -> bytes:
    """The chunk that `_weights` reads, for features that are sorted by their source."""
    counts = np.bincount(sources, minlength=n_sources)
    before = np.cumsum(counts) - counts
    lists = np.insert(first_id + np.arange(len(sources)), before, counts)
    first_list = _CHUNK.size + 4 * (n_sources + spare)
    offsets = start + first_list + 4 * (before + np.arange(n_sources))
    body = np.concatenate([offsets, np.zeros(spare, np.int64), lists]).astype("<u4").tobytes()
    return _CHUNK.pack(tag, _CHUNK.size + len(body), n_sources + spare) + body
