"""Labels for sequences that come whole, and pins that are constraints."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pslearn._data import Packed
from pslearn._features import Encoder, first_of
from pslearn._model.fitted import Model
from pslearn.annotation import SplitLabels, has_constraints, is_container, show
from pslearn.layout import Page


def labels_as_read(encoder: Encoder, X: Any, y: Any, first: int = 0) -> Any:
    """y in the order in which the items are read, and as `SplitLabels` if it holds constraints."""
    y = list(y) if isinstance(y, Iterator) else y
    if encoder.strings == "letters" and first_of(y) is not None:
        y = [list(own) if isinstance(own, str) else own for own in y]
    is_whole = has_constraints(y)
    if not is_whole and not (isinstance(first_of(X), Page) and is_container(type(y))):
        return y
    sequences = list(X) if first_of(X) is not None else []

    def words(i: int) -> Any:
        return encoder.document(sequences[i]).words

    has_words = len(sequences) == len(y) and _has_words(sequences)
    if any(isinstance(own, Page) for own in sequences) and len(sequences) != len(y):
        raise ValueError(f"X has {len(sequences)} sequences, but y has labels for {len(y)}.")
    split = SplitLabels.of(y, words if has_words else None, first)
    for i, page in enumerate(sequences if has_words else ()):
        if isinstance(page, Page) and (labels := split.labels[i]) is not None:
            if not is_container(type(labels)) or len(labels) != len(page):
                raise ValueError(
                    f"Sequence {first + i} is a Page of {len(page)} words, but its labels are "
                    f"{show(labels)}. Give one for each word, or Fields(record)."
                )
            is_array, order = isinstance(labels, np.ndarray), page.order
            split.labels[i] = labels[order] if is_array else list(map([*labels].__getitem__, order))
    return split if is_whole else split.labels


def _has_words(sequences: list[Any]) -> bool:
    for sequence in sequences:
        if hasattr(sequence, "toarray") or not hasattr(sequence, "__len__"):
            return False
        for item in np.asarray(sequence)[:1] if hasattr(sequence, "columns") else sequence:
            is_row = is_container(type(item)) and len(item)
            return isinstance(item[0] if is_row else item, str)
    return True


def pinned_to(model: Model, data: Packed, pinned: Any) -> tuple[Packed, np.ndarray]:
    """The data with the pins' codes and automata, and their evidence."""
    if not isinstance(pinned, SplitLabels):
        codes, tables = model.codebook.for_pins(pinned, data.lengths)
        return replace(data, codes=codes), tables.evidence
    if model.chain.n_length_rows:
        raise ValueError("a tagger with durations=True takes only the labels of single items.")
    book = model.codebook.for_pinning()
    codes, allowed = pinned.encode(book, data.lengths, model.extras.scheme)
    if allowed and data.allowed:
        allowed = allowed.intersect(data.allowed, data.offsets)
    return replace(data, codes=codes, allowed=allowed or data.allowed), book.tables().evidence
