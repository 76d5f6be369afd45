"""X and y of any estimator, seen as one numbered run of parts and read a batch at a time."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from pslearn._common import is_a
from pslearn._data import offsets_of
from pslearn.annotation import Codebook, is_container

# Parts in one call of the model: enough to hide the call's cost, and a few megabytes of tables.
BATCH_PARTS = 20_000

Place = int | tuple[int, int] | tuple[int, tuple[int, ...]]


class Pool:
    """A part is a row for a classifier, and otherwise a token, node or pixel of an example."""

    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        self.X = _indexable(X, "X")
        self.y = None if y is None else _indexable(y, "y")
        self.has_rows = _takes_rows(estimator, self.X, self.y)
        self.n_examples = _length(self.X)
        if self.y is not None and _length(self.y) != self.n_examples:
            raise ValueError(
                f"X has {self.n_examples} examples, but y has {_length(self.y)}. Give labels for "
                "each example, with None where one is missing."
            )
        self.shapes = np.ones((self.n_examples, 1), np.int64)
        if not self.has_rows and self.n_examples:
            self.shapes = _shapes(self.X)
        lengths = self.shapes.prod(axis=1)
        self.offsets = offsets_of(lengths)
        final = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        self.codebook = Codebook(
            getattr(final, "missing_label", None), getattr(final, "annotation", None)
        )

    def batches(self, examples: NDArray[np.intp] | None = None) -> Iterator[NDArray[np.intp]]:
        """These examples, or all, in groups of about `BATCH_PARTS` parts."""
        examples = np.arange(self.n_examples) if examples is None else examples
        group = np.cumsum(np.diff(self.offsets)[examples]) // BATCH_PARTS
        return filter(len, np.split(examples, np.flatnonzero(np.diff(group)) + 1))

    def parts(self, examples: NDArray[np.intp]) -> NDArray[np.int64]:
        lengths = self.offsets[examples + 1] - self.offsets[examples]
        before = np.cumsum(lengths) - lengths
        return np.repeat(self.offsets[examples] - before, lengths) + np.arange(lengths.sum())

    def examples(self, parts: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.searchsorted(self.offsets, parts, side="right") - 1

    def codes(self, examples: NDArray[np.intp]) -> NDArray[np.int32]:
        """The codebook's code of each label of consecutive examples; 0 where there is none."""
        if self.y is None:
            return np.zeros(len(self.parts(examples)), np.int32)
        labels, first = take(self.y, examples), int(examples[0])
        if self.has_rows:
            codes = self.codebook.encode(labels, None, "row", first)
        else:
            shapes = self.shapes[examples]
            sizes = shapes[:, 0] if shapes.shape[1] == 1 else shapes
            codes = self.codebook.encode(labels, sizes, "example", first)
        # Some channels give a code of its own to a part of which nothing was said.
        blank = [code for code in np.unique(codes) if self.codebook.label(code) in (None, {})]
        return np.where(np.isin(codes, blank), 0, codes)

    def have_data(self, examples: NDArray[np.intp]) -> NDArray[np.bool_] | bool:
        """False for a pixel that is NaN or masked."""
        if self.shapes.shape[1] == 1:
            return True
        images = (_items(_at(self.X, i)) for i in examples.tolist())
        known = (np.ma.filled(np.isfinite(image), False).all(axis=-1) for image in images)
        return np.concatenate([each.ravel() for each in known])

    def probabilities(self, model: Any, examples: NDArray[np.intp]) -> NDArray[np.float64]:
        """The stacked (parts, classes) probabilities."""
        X = take(self.X, examples)
        if self.has_rows:
            return np.asarray(model.predict_proba(X), np.float64)
        tables = model.predict_marginals(X)
        if isinstance(tables, np.ndarray) and tables.dtype == object:  # a CRF's dicts
            items = [item for table in tables for item in table]
            return np.array([[item[label] for label in model.classes_] for item in items])
        if self.shapes.shape[1] > 1:
            tables = [np.ma.filled(table, np.nan).reshape(-1, table.shape[-1]) for table in tables]
        return np.concatenate(tables)

    def places(self, parts: NDArray[np.int64]) -> list[Place]:
        """Where these parts are, as indices into y."""
        if self.has_rows:
            return list(parts.tolist())
        examples = self.examples(parts)
        found: list[Place] = []
        for example, flat in zip(examples.tolist(), parts - self.offsets[examples], strict=True):
            position = tuple(map(int, np.unravel_index(flat, self.shapes[example])))
            found.append((example, position[0]) if len(position) == 1 else (example, position))
        return found

    def features(self, parts: NDArray[np.int64]) -> list[Any]:
        """What X holds for each of these parts."""
        if self.has_rows:
            return [_at(self.X, row) for row in parts.tolist()]
        places: Any = self.places(parts)
        return [_at(_items(_at(self.X, example)), position) for example, position in places]


def check_count(n: Any) -> None:
    if not is_a(Integral, n) or int(n) < 0:
        raise ValueError(f"n must be a whole number from 0, got {n!r}")


def take(values: Any, indices: NDArray[np.intp]) -> Any:
    if hasattr(values, "iloc"):
        return values.iloc[indices]
    return values[indices] if hasattr(values, "shape") else [values[i] for i in indices.tolist()]


def _at(values: Any, index: Any) -> Any:
    if sparse.issparse(values):
        return sparse.csr_matrix(values.tocsr()[[index]])
    return values.iloc[index] if hasattr(values, "iloc") else values[index]


def _length(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def _indexable(values: Any, name: str) -> Any:
    if sparse.issparse(values):
        return values.tocsr()
    if not is_container(type(values)):
        raise ValueError(f"{name} must be a list or an array, as in fit. It is {values!r:.60}.")
    return values if hasattr(values, "shape") or isinstance(values, Sequence) else list(values)


def _shapes(X: Any) -> NDArray[np.int64]:
    """A row for each example: its length, or the size of an image."""
    shapes = []
    for number, example in enumerate(X):
        is_plain = type(example) is list and example and type(example[0]) is str
        items = example if is_plain else _items(example)
        if isinstance(items, str) or not hasattr(items, "__len__"):
            raise ValueError(
                f"Example {number} of X is {items!r:.60}, but it should be a sequence, a graph or "
                "an image. Cut a sentence into a list of words first."
            )
        shapes.append(items.shape[:-1] if getattr(items, "ndim", 1) > 2 else (_length(items),))
    if len(set(map(len, shapes))) > 1:
        raise ValueError("The examples of X must all have the same number of axes.")
    return np.array(shapes, np.int64)


def _items(example: Any) -> Any:
    """The parts of an example. In a graph, or an image with edge features, they come first."""
    if isinstance(example, tuple | list) and example:
        first = example[0]
        is_nested = isinstance(first, list | tuple) and first and is_container(type(first[0]))
        if is_nested or getattr(first, "ndim", 0) > 1:
            return first
    return example


def _takes_rows(estimator: Any, X: Any, y: Any) -> bool:
    if estimator is None:
        if y is not None and _length(y):
            return not is_container(type(_at(y, 0)))
        return len(getattr(X, "shape", ())) == 2
    if hasattr(estimator, "predict_marginals"):
        return False
    if hasattr(estimator, "predict_proba") and get_tags(estimator).target_tags.single_output:
        return True
    raise ValueError(
        f"A {type(estimator).__name__} gives no probabilities of one label for each part. Use a "
        "SequenceTagger, GridSegmenter, GraphLabeler or WeakLabelClassifier."
    )
