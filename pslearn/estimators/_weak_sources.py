"""``fit(X, y, weak=...)``: join the examples with true labels and those of each weak source."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pslearn import metrics
from pslearn._common import message_of, warn
from pslearn._data import Packed, example_hashes, ranges_of, sums_of
from pslearn._text import look_like_tags
from pslearn.annotation import TRUE, Codebook, WeakSources, show


def sources_of(weak: Any) -> dict[Any, tuple[Any, Any]]:
    """The pairs (X, y) by name, from one pair, a list of pairs or a dict of them."""

    def is_pair(value: Any) -> bool:
        return isinstance(value, tuple | list) and len(value) == 2

    if isinstance(weak, list) and all(isinstance(pair, tuple) and is_pair(pair) for pair in weak):
        weak = {f"weak {k}": pair for k, pair in enumerate(weak, 1)}
    sources = dict(weak) if isinstance(weak, Mapping) else {"weak": weak}
    if not sources or not all(map(is_pair, sources.values())) or TRUE in sources:
        raise ValueError(
            "weak must be a pair (X_weak, y_weak), a list of such pairs, or a dict from a source's "
            f"name to its pair. It is {show(weak)}."
        )
    return sources


def join_sources(
    data: Packed,
    sizes: list[int],
    labels: dict[Any, Any],
    weights: NDArray[np.float64] | None,
    codebook: Codebook,
    unit: str,
) -> Packed:
    """The examples with their codes. One that several sources label is there once, with them all.

    ``data`` has the examples of each source in turn, so many each. The true ones come first, and
    ``weights`` are theirs. The codebook's channel gets its ``scores_``.
    """
    book, codes = Codebook(codebook.missing or None), {}
    if codebook.columns:
        book.add_classes(codebook.columns)
    for (name, y), lengths in zip(
        labels.items(), np.split(data.lengths, np.cumsum(sizes)), strict=False
    ):
        try:
            is_blank = not len(lengths) or (y is None and name == TRUE)
            codes[name] = (
                np.zeros(lengths.sum(), np.int32) if is_blank else book.encode(y, lengths, unit)
            )
        except ValueError as error:
            raise ValueError(("" if name == TRUE else f"In {name}: ") + message_of(error)) from None
    book.check_spellings(np.bincount(np.concatenate(list(codes.values()))))
    hashes, ends = example_hashes(data).tolist(), np.cumsum(sizes).tolist()
    kept: list[int] = []
    copies: dict[int, list[int]] = defaultdict(list)  # each example's places in `kept`
    places = []
    for size, end in zip(sizes, ends, strict=True):
        n_met: dict[int, int] = defaultdict(int)
        for example in range(end - size, end):
            own, n = copies[hashes[example]], n_met[hashes[example]]
            if n == len(own):
                own.append(len(kept))
                kept.append(example)
            places.append(own[n])
            n_met[hashes[example]] += 1
    data = data.take(np.array(kept, np.int64))
    table = np.zeros((len(data.rows), len(codes)), np.int32)
    for j, own_places in enumerate(np.split(np.array(places, np.int64), ends[:-1])):
        table[ranges_of(data.offsets, own_places)[0], j] = list(codes.values())[j]
    keys = table.view(f"V{table.itemsize * len(codes)}").ravel()
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    by_code = np.fromiter(map(book.label, range(book.n_codes)), object)
    distinct = [
        {name: by_code[code] for name, code in zip(codes, row, strict=True) if code} or None
        for row in table[first].tolist()
    ]
    if not table[:, 0].any():
        warn(
            "y has no true label, so the weak labels are taken as they are. Check about a hundred "
            "examples and pass them as X and y: the fit then learns where the weak ones err."
        )
    cast(WeakSources, codebook.annotation).scores_ = {
        name: _scores(data, table[:, 0], table[:, j], by_code, book)
        for j, name in enumerate(codes)
        if j
    }
    weights = None if weights is None else np.append(weights, np.ones(len(data) - len(weights)))
    return replace(data, codes=codebook.encode(distinct)[index], sample_weight=weights)


def _scores(
    data: Packed, true: NDArray, weak: NDArray, by_code: NDArray, book: Codebook
) -> dict[Any, Any]:
    """On the examples that have a true label, and a plain weak one on every part."""
    is_plain = np.array([label in set(book.classes.tolist()) for label in map(_hashable, by_code)])
    lacking, known = sums_of(~is_plain[weak], data.offsets), sums_of(true > 0, data.offsets)
    both = np.flatnonzero((lacking == 0) & (known > 0)).tolist()
    if not both:
        return {}
    y_true, y_weak = (
        [by_code[own[data.offsets[i] : data.offsets[i + 1]]].tolist() for i in both]
        for own in (true, weak)
    )
    classes = book.classes.tolist()
    report = (
        metrics.span_report if "O" in classes and look_like_tags(classes) else metrics.class_report
    )
    return {
        name: {"precision": own.precision, "recall": own.recall, "support": own.support}
        for name, own in report(y_true, y_weak).classes.items()
    }


def _hashable(label: Any) -> Any:
    return None if isinstance(label, set | dict) else label
