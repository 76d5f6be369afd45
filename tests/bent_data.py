"""Data whose classes no linear score separates, in the form that each estimator takes."""

import numpy as np

import pslearn
from pslearn import annotation


def rows(n, seed=0):
    """The class is whether the first two features have the same sign."""
    rng = np.random.default_rng(seed)
    X = rng.choice([-1, 1], (n, 2)) + rng.normal(0, 0.3, (n, 2))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


def task(name, n=240, seed=0):
    """The estimator's class, X and y."""
    X, y = rows(n, seed)
    chains, labels = list(X.reshape(-1, 6, 2)), y.reshape(-1, 6).tolist()
    ring = [(i, (i + 1) % 6) for i in range(6)]
    return {
        "rows": (pslearn.WeakLabelClassifier, X, y),
        "multi-label": (pslearn.MultiLabelClassifier, X, np.column_stack([y, X[:, 0] > 0])),
        "chain": (pslearn.SequenceTagger, chains, labels),
        "graph": (pslearn.GraphLabeler, [(x, ring) for x in chains], labels),
        "grid": (pslearn.GridSegmenter, list(X.reshape(-1, 6, 10, 2)), list(y.reshape(-1, 6, 10))),
    }[name]


def fresh_score(model, name):
    return model.score(*task(name, seed=1)[1:])


def weak_labels(y, kind, seed=9):
    """Labels of two classes, weakened, with the channel that reads them."""
    rng = np.random.default_rng(seed)

    def flipped(rate):
        return np.where(rng.random(len(y)) < rate, 1 - y, y).tolist()

    if kind == "missing":
        return [int(k) if rng.random() < 0.4 else None for k in y], None
    if kind == "candidates":
        return [{int(k), int(rng.integers(4))} for k in y], None
    if kind == "noisy":
        return flipped(0.25), annotation.Noisy(0.25)
    if kind == "unmarked":
        return (y * (rng.random(len(y)) < 0.4)).tolist(), annotation.Unmarked(0.4, background=0)
    votes = zip(flipped(0.15), flipped(0.3), flipped(0.5), strict=True)
    return [dict(zip("abc", said, strict=True)) for said in votes], annotation.Crowd()
