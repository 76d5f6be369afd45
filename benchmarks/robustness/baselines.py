"""What a user would do without pslearn. Each gives the points of a fit's data."""

import warnings
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace

import numpy as np
from scipy import sparse

from benchmarks import crfsuite
from benchmarks.robustness.fits import Fit, dice, flat, nested, points, stacked
from pslearn import rules
from pslearn.annotation import Not, Rules


def as_given(fit: Fit) -> np.ndarray:
    """One class or None for each part: the majority, the likeliest, or a random candidate."""
    if fit.names and not any(flat(fit.y)):
        return flat(rules.vote(fit.rules, fit.X(fit.examples)))
    rng, known = np.random.default_rng(0), set(fit.classes)
    silence = "O" if isinstance(fit.params.get("annotation"), Rules) and "O" in known else None

    def one(label):
        if isinstance(label, Mapping):
            is_soft = label and all(isinstance(value, float) for value in label.values())
            support = label if is_soft else Counter(label.values())
            return max(support, key=support.get, default=silence)
        if isinstance(label, Not):
            label = known - {label.label}
        if isinstance(label, Set):
            return sorted(label)[rng.integers(len(label))] if label else None
        return label if label in known else None

    return np.fromiter(map(one, flat(fit.y)), object)


def _commonest(labels):
    return Counter(label for label in labels if label is not None).most_common(1)[0][0]


def _columns(fit):
    """A multi-label set has one for each label."""
    return as_given(fit).reshape(-1, fit.y[0].shape[1] if fit.kind == "tags" else 1).T


def constant(fit: Fit) -> float:
    guesses = np.array([_commonest(column) for column in _columns(fit)], object)
    return points(fit, np.resize(guesses, sum(example.truth.size for example in fit.scored)))


def vote(fit: Fit) -> float:
    return points(fit, flat(rules.vote(fit.rules, fit.X(fit.scored))))


def fit_on_vote(fit: Fit) -> float:
    """Where only votes are given, nobody votes on the scored examples: a fit on the majority."""
    return replace(fit, y=nested(as_given(fit), fit.y)).having(annotation=None).points


def logistic_regression(fit: Fit) -> float:
    """scikit-learn's, on each labelled part alone. Dense features are standardised."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    def parts(examples):
        if fit.kind == "words":
            return [token for example in examples for token in crfsuite.word_features(example.x)]
        return stacked([example.x for example in examples])

    X, scored = parts(fit.examples), parts(fit.scored)
    if not sparse.issparse(X):
        scaler = CountVectorizer(analyzer=list) if fit.kind == "words" else StandardScaler()
        X, scored = scaler.fit_transform(X), scaler.transform(scored)
    predicted = []
    for column in _columns(fit):
        known = np.flatnonzero(np.not_equal(column, None))
        if len(set(y := column[known].tolist())) < 2:
            predicted.append(np.full(scored.shape[0], y[0], object))
            continue
        with warnings.catch_warnings(action="ignore"):
            predicted.append(LogisticRegression().fit(X[known], y).predict(scored).astype(object))
    return points(fit, np.column_stack(predicted).ravel())


def random_walker(fit: Fit) -> float:
    from skimage.segmentation import random_walker

    return dice(fit, [random_walker(e.x, e.real + 1, mode="bf") - 1 for e in fit.examples])
