"""One fit as data, how each kind of estimator is given it, and its score on true labels."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

import pslearn
from benchmarks.robustness.sets import KINDS, MOST_SCORED, MOST_SCORED_OTHERWISE, Example, Pool
from pslearn import metrics, rules, structures
from pslearn.images import segment
from pslearn.io import tags_to_spans


@dataclass(frozen=True)
class Fit:
    """Training happens once, when a result is first asked for."""

    kind: str
    examples: list[Example]
    y: list[np.ndarray]  # objects, in the shape of each example's parts
    scored: list[Example]
    spare: list[Example]  # others from the pool, to make name lists and weak labels from
    params: dict[str, Any]
    names: dict[str, list[str]] | None = None  # a name list for each type, as rules=
    weak: tuple[list[Example], list[np.ndarray]] | None = None
    whole: Callable[[Example, list[Any]], Any] | None = None  # from an example's labels to its y

    def having(self, **params):
        return replace(self, params=self.params | params)

    @cached_property
    def classes(self):
        return np.unique(flat([e.truth for e in self.examples + self.scored])).tolist()

    @property
    def rules(self):
        return {kind: rules.Names(names, kind) for kind, names in self.names.items()}

    @property
    def model(self):
        return self._trained[0]

    @property
    def seconds(self):
        return self._trained[1]

    @cached_property
    def _trained(self):
        params, more = self.params | ({"rules": self.rules} if self.names else {}), {}
        if self.weak:
            more["weak"] = self.X(self.weak[0]), self.labels(self.weak[1])
        if self.kind == "structured":
            params["structure"] = structures.Chain(len(self.classes), self.examples[0].x.shape[1])
        estimator, X = getattr(pslearn, _ESTIMATORS[self.kind])(**params), self.X(self.examples)
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):  # a warning excuses nothing
            y = self.labels(self.y)
            estimator.fit(X, list(map(self.whole, self.examples, y)) if self.whole else y, **more)
        return estimator, time.process_time() - start

    def X(self, examples):
        X = [example.x for example in examples]
        if self.kind in ("rows", "tags"):
            return stacked(X)
        return [_lattice(x) for x in X] if self.kind == "graphs" else X

    def labels(self, y):
        if self.kind == "tags":
            return np.concatenate(y).astype(float)
        if self.kind == "rows":
            return flat(y).tolist()
        return y if self.kind == "grids" else [labels.ravel().tolist() for labels in y]

    def predicted(self, examples):
        return flat(self.model.predict(self.X(examples)))

    @cached_property
    def points(self):
        if self.kind == "strokes":
            return dice(self, [segment(example.x, example.real) for example in self.examples])
        predicted = self.predicted(self.scored)
        if "reject_cost" not in self.params:
            return points(self, predicted)
        wrong = predicted != flat([example.truth for example in self.scored])
        rejected = predicted == self.params["reject_label"]
        return 100 * float(1 - np.where(rejected, self.params["reject_cost"], wrong).mean())


_ESTIMATORS = {
    "words": "SequenceTagger",
    "frames": "SequenceTagger",
    "structured": "StructuredModel",
    "rows": "WeakLabelClassifier",
    "tags": "MultiLabelClassifier",
    "grids": "GridSegmenter",
    "graphs": "GraphLabeler",
}


def drawn(source, pool: Pool, seed: int, scale: float = 1.0) -> Fit:
    """A fit on true labels. The seed draws its examples, and is its `random_state`."""
    order = np.random.default_rng(seed).permutation(len(pool.examples))
    shuffled = [pool.examples[i] for i in order]
    examples = _first(shuffled, scale * KINDS[source.kind][1])
    spare = _first(shuffled[len(examples) :], 4 * scale * KINDS[source.kind][1])
    scored = _first(pool.scored, MOST_SCORED.get(source.kind, MOST_SCORED_OTHERWISE))
    y = [example.truth.astype(object) for example in examples]
    return Fit(source.kind, examples, y, scored, spare, source.params | {"random_state": seed})


def _first(examples, n_parts):
    return examples[: np.searchsorted(np.cumsum([e.truth.size for e in examples]), n_parts) + 1]


def points(fit: Fit, predicted) -> float:
    """Span F1 where the classes are tags of spans, and accuracy elsewhere."""
    truth = [example.truth for example in fit.scored]
    if not str(fit.classes[0]).startswith("B-"):
        return 100 * float(np.mean(predicted == flat(truth)))
    found = [labels.tolist() for labels in nested(predicted, truth)]
    return 100 * metrics.span_f1([labels.tolist() for labels in truth], found)


def dice(fit: Fit, masks) -> float:
    """The mean over the images, and over the classes but the background."""
    pairs = [
        (np.asarray(mask) == k, example.truth == k)
        for mask, example in zip(masks, fit.examples, strict=True)
        for k in fit.classes[1:]
    ]
    return 100 * float(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]))


def name_lists(examples):
    names = {}
    for words, tags, _ in examples:
        for start, end, kind in tags_to_spans(tags.tolist()):
            names.setdefault(kind, set()).add(" ".join(words[start:end]))
    return {kind: sorted(own) for kind, own in sorted(names.items())}


def flat(arrays):
    return np.concatenate([np.asarray(each, object).ravel() for each in arrays])


def nested(labels, like):
    """The inverse of `flat`."""
    parts = np.split(np.fromiter(labels, object), np.cumsum([each.size for each in like])[:-1])
    return [own.reshape(each.shape) for own, each in zip(parts, like, strict=True)]


def stacked(X):
    if sparse.issparse(X[0]):
        return sparse.vstack(X, format="csr")
    return np.concatenate([x.reshape(-1, x.shape[-1]) for x in X])


def _lattice(image):
    nodes = np.arange(image[..., 0].size).reshape(image.shape[:2])
    pairs = [(nodes[:-1], nodes[1:]), (nodes[:, :-1], nodes[:, 1:])]
    edges = np.concatenate([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs])
    return image.reshape(nodes.size, -1), edges
