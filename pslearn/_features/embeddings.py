"""Vectors found in feature dicts, as one dense block beside the sparse features."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._features.matrix_encoder import Place
from pslearn._features.scaling import describe_unusable, first_unusable, fit_embedding, rescale

Found = dict[str, tuple[list[int], list[Any]]]  # name -> the items that have it, and their vectors
_STEP = 1024


@dataclass(frozen=True)
class Embedding:
    name: str
    width: int
    scale: float


def fit_embeddings(found: Found, place: Place) -> tuple[Embedding, ...]:
    embeddings = []
    for name, (items, vectors) in found.items():
        width = np.size(vectors[0])
        step = max(len(items) // (4 * _STEP), 1)  # a sample tells the size well enough
        sample = _stack(name, width, items[::step], vectors[::step], place)
        if not sample.any():
            sample = _stack(name, width, items, vectors, place)
        embeddings.append(Embedding(name, width, fit_embedding(sample)))
    return tuple(embeddings)


def dense_block(
    embeddings: tuple[Embedding, ...], found: Found, n_items: int, place: Place
) -> NDArray[np.float32]:
    """An item without some embedding has zeros there."""
    dense = np.zeros((n_items, sum(e.width for e in embeddings)), np.float32)
    column = 0
    for e in embeddings:
        block, column = dense[:, column : column + e.width], column + e.width
        all_items, all_vectors = found.get(e.name, ([], []))
        for start in range(0, len(all_items), _STEP):
            items = all_items[start : start + _STEP]
            raw = _stack(e.name, e.width, items, all_vectors[start : start + _STEP], place)
            scaled = rescale(raw, e.scale, 0.0)
            if (at := first_unusable(scaled)) is not None:
                raise _refusal(e.name, items, raw, at, place)
            if len(set(items)) == len(items):
                block[items] += scaled
            else:  # the name occurs twice in one item
                np.add.at(block, items, scaled)
    return dense


def _stack(name: str, width: int, items: list[int], vectors: list[Any], place: Place) -> NDArray:
    stacked = np.empty((len(items), width))
    for i, (item, vector) in enumerate(zip(items, vectors, strict=True)):
        try:
            if np.ma.is_masked(vector):
                vector = vector.astype(np.float64).filled(np.nan)
            vector = np.asarray(vector)
        except ValueError:
            vector = np.asarray(vector, object)
        if vector.shape != (width,) or not width or vector.dtype.kind not in "biuf":
            wanted = f"{width} numbers" if width and vector.ndim == 1 else "one or more numbers"
            raise ValueError(
                f"In {place(item)}, the embedding {name!r} has shape {vector.shape} and type "
                f"{vector.dtype}. It must be a 1-D array of {wanted}, the same in every item."
            )
        stacked[i] = vector
    if (at := first_unusable(stacked, sys.float_info.max)) is not None:
        raise _refusal(name, items, stacked, at, place)
    return stacked


def _refusal(name: str, items: list[int], vectors: NDArray, at: int, place: Place) -> ValueError:
    row, column = divmod(at, vectors.shape[1])
    problem = describe_unusable(vectors[row, column])
    return ValueError(f"In {place(items[row])}, entry {column} of the embedding {name!r} {problem}")
