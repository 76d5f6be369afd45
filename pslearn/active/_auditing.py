"""Which of the given labels are likely to be wrong."""

import hashlib
import io
import pickle
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from pslearn._data import Packed, Rows
from pslearn._training import Folds
from pslearn.active._pool import Place, Pool, check_count, take
from pslearn.annotation import Not

_FOLDS = 5


class Suspect(NamedTuple):
    place: Place
    label: Any  # as given
    guess: Any  # the class that is likeliest in its place
    doubt: float  # from 0 to 1; over a half, the guess is likelier than the label


def suspects(estimator: Any, X: Any, y: Any, n: int) -> list[Place]:
    """Find the ``n`` labels that are most likely to be wrong, the likeliest first.

    Five clones of the estimator are fitted, each without a fifth of the labels, and each judges
    the labels that it has not seen. Copies of an example are held out together, and a few long
    examples in blocks. A label ranks by how far another class outweighs it. This is a heuristic:
    it also finds right labels that are hard, and misses errors that are made always.

    Parameters
    ----------
    estimator : SequenceTagger, CRF, GridSegmenter, GraphLabeler or WeakLabelClassifier
        Only its parameters are used, and it is not changed.
    X, y : as in its ``fit``
        Missing labels are left out. A set or ``Not`` is judged by its likeliest class, and
        probabilities and votes by the class that they favour.
    n : int

    Returns
    -------
    list
        As from :func:`suggest`: (example, position) pairs, or a classifier's row numbers.

    Examples
    --------
    >>> from pslearn import WeakLabelClassifier
    >>> X = [[x] for x in range(40)]
    >>> y = ["low"] * 20 + ["high"] * 20
    >>> y[3] = "high"
    >>> suspects(WeakLabelClassifier(), X, y, 1)
    [3]
    """
    return [suspect.place for suspect in ranked_suspects(estimator, X, y, n)]


def ranked_suspects(estimator: Any, X: Any, y: Any, n: int) -> list[Suspect]:
    """`suspects`, with what was found out about each."""
    check_count(n)
    pool = Pool(clone(estimator), X, y)
    codes = np.concatenate([np.empty(0, np.int32), *map(pool.codes, pool.batches())])
    labelled = np.flatnonzero(codes)
    if len(labelled) < 2:
        raise ValueError(f"y has {len(labelled)} labels, but each is judged by the others.")
    classes = pool.codebook.classes.tolist()
    used, index = np.unique(codes[labelled], return_inverse=True)
    labels = [pool.codebook.label(code) for code in used.tolist()]
    favoured = np.array([_favoured(label, classes) for label in labels])[index]
    probabilities = _unseen_probabilities(estimator, pool, codes, classes)
    probabilities = _evened(probabilities, favoured)
    others = np.where(favoured, 0, probabilities)
    doubts = (1 + others.max(axis=1) - np.where(favoured, probabilities, 0).max(axis=1)) / 2
    worst = np.argsort(-doubts, kind="stable")[:n]
    return [
        Suspect(place, labels[index[i]], classes[others[i].argmax()], float(doubts[i]))
        for place, i in zip(pool.places(labelled[worst]), worst.tolist(), strict=True)
    ]


def _favoured(label: Any, classes: list[Any]) -> NDArray[np.bool_]:
    """The classes that a label speaks for most."""
    if isinstance(label, Not):
        return ~_favoured(label.label, classes)
    if not isinstance(label, Mapping):
        return np.array([c in label if isinstance(label, Set) else c == label for c in classes])
    if all(isinstance(value, float) for value in label.values()):
        support = np.array([label.get(c, 0) for c in classes])
    else:
        support = np.sum([_favoured(vote, classes) for vote in label.values()], axis=0)
    return support == support.max()


def _evened(probabilities: NDArray[np.float32], favoured: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Weigh each class against its usual probability where it is given.

    Otherwise the labels of a class that is hard to learn would all be suspects. The idea is that
    of the thresholds in confident learning (Northcutt and others, 2021).
    """
    usual = (probabilities * favoured).sum(axis=0) / np.maximum(favoured.sum(axis=0), 1)
    probabilities = probabilities / np.maximum(usual, 1 / len(usual)).astype(np.float32)
    return probabilities / np.maximum(
        probabilities.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny
    )


def _unseen_probabilities(
    estimator: Any, pool: Pool, codes: NDArray[np.int32], classes: list[Any]
) -> NDArray[np.float32]:
    """For each labelled part, the probabilities from a clone that was not given its label."""
    labelled = np.flatnonzero(codes)
    found = np.zeros((len(labelled), len(classes)), np.float32)
    column = {value: k for k, value in enumerate(classes)}
    for held in _folds(pool, codes):
        model = clone(estimator).fit(*_without(pool, codes, held))
        known = [k for k, value in enumerate(model.classes_) if value in column]
        columns = [column[model.classes_[k]] for k in known]
        for examples in pool.batches(np.unique(pool.examples(held))):
            parts = pool.parts(examples)
            is_held = np.isin(parts, held)
            probabilities = pool.probabilities(model, examples)[is_held][:, known]
            found[np.searchsorted(labelled, parts[is_held])[:, None], columns] = probabilities
    return np.nan_to_num(found)


def _folds(pool: Pool, codes: NDArray[np.int32]) -> Iterator[NDArray[np.intp]]:
    """The labelled parts of each fold. A part's one feature says which example it is of."""
    labelled = np.flatnonzero(codes)
    numbers = np.unique(list(_digests(pool.X)), return_inverse=True)[1]
    rows = Rows.from_dense(numbers[pool.examples(labelled), None])
    data = Packed(rows, np.searchsorted(labelled, pool.offsets), codes[labelled])
    folds = Folds.of(data, codes[labelled] > 0, _FOLDS, np.random.default_rng(0), False).of_part
    return (labelled[folds == fold] for fold in np.unique(folds))


def _digests(X: Any) -> Iterator[bytes]:
    """One for each example, of X as it is given: a pipeline or a CRF makes its own features."""
    if sparse.issparse(X):
        X = zip(*(np.split(own, X.indptr[1:-1]) for own in (X.indices, X.data)), strict=True)
    for example in np.asarray(X) if hasattr(X, "shape") else X:
        pickler = pickle.Pickler(buffer := io.BytesIO())
        pickler.fast = True  # or equal values would differ by whether they are one object
        pickler.dump(example)
        yield hashlib.blake2b(buffer.getbuffer(), digest_size=12).digest()


def _without(pool: Pool, codes: NDArray[np.int32], held: NDArray[np.intp]) -> tuple[Any, Any]:
    """The examples that have a label beside those held out, and their remaining labels."""
    codes = codes.copy()
    codes[held] = 0
    examples = np.unique(pool.examples(np.flatnonzero(codes)))
    if not np.isin(pool.examples(held), examples).any():
        return take(pool.X, examples), take(pool.y, examples)
    labels = np.empty(pool.codebook.n_codes, object)
    labels[1:] = [pool.codebook.label(code) for code in range(1, len(labels))]
    y = [
        labels[codes[pool.offsets[i] : pool.offsets[i + 1]]].reshape(pool.shapes[i])
        for i in examples.tolist()
    ]
    return take(pool.X, examples), y
