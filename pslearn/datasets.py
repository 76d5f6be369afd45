"""Data that needs no download, and a way to hide labels."""

from collections.abc import Iterator, Sequence
from itertools import cycle, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.annotation import is_container

__all__ = ["generate_text", "hide_labels", "load_digit_strings", "make_chain", "make_recordings"]

_Seed = int | np.random.Generator | None


def hide_labels(y: Any, keep: float, random_state: _Seed = 0) -> list[Any]:
    """Keep each label with the chance ``keep``, whatever its value, and hide the others.

    Parameters
    ----------
    y : one label per row, one list per sequence, or one (H, W) array per image
    keep : float from 0 to 1
    random_state : int, numpy.random.Generator or None, default 0

    Returns
    -------
    list
        Like ``y``, with None for a hidden label. Images become masked arrays.

    Examples
    --------
    >>> hide_labels([["a", "b", "c"], ["d", "e"]], keep=0.5)
    [[None, 'b', 'c'], ['d', None]]
    """
    if not (isinstance(keep, Real) and 0 <= float(keep) <= 1):
        raise ValueError(f"keep is the share of labels to keep, from 0 to 1. It is {keep!r}.")
    if not is_container(type(y)):
        raise ValueError(f"y must be a list or array of labels, not a {type(y).__name__}.")
    rng = np.random.default_rng(random_state)

    def hide(labels: Any) -> Any:
        if not is_container(type(labels)):
            return labels if rng.random() < keep else None
        if isinstance(labels, np.ndarray) and labels.ndim > 1:
            return np.ma.array(labels, mask=rng.random(labels.shape) >= keep, copy=True)
        return hide_each(_as_list(labels))

    def hide_each(labels: Any) -> list[Any]:
        if any(map(is_container, set(map(type, labels)))):
            return list(map(hide, labels))
        draws = rng.random(len(labels)).tolist()
        return [label if draw < keep else None for label, draw in zip(labels, draws, strict=True)]

    return hide_each(_as_list(y))


def load_digit_strings(
    n_train: int = 240, n_test: int = 400, random_state: _Seed = 0
) -> tuple[list[NDArray], list[list[int]], list[NDArray], list[list[int]]]:
    """The ten five-digit postcodes of a made-up town, in real handwriting.

    The seed draws the codes, in which all digits are equally common. The images are
    scikit-learn's 1,797 digits of 8 x 8 pixels, from the UCI set of Alpaydin and Kaynak (1998).
    The first 1,200 write the training strings and the others the test strings, so no image is in
    both. Within a split, an image returns only once all of its class were used.

    Returns
    -------
    X_train, y_train, X_test, y_test : list
        For each string, a (5, 64) array of pixels from 0 to 1, and its five digits.

    Examples
    --------
    >>> X_train, y_train, X_test, y_test = load_digit_strings()
    >>> X_train[0].shape, len(y_train[0])
    ((5, 64), 5)
    """
    from sklearn.datasets import load_digits

    _check_counts(n_train=n_train, n_test=n_test)
    images, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(random_state)
    postcodes = rng.permutation(np.arange(50) % 10).reshape(10, 5)

    def write(n: int, pool: NDArray) -> tuple[list[NDArray], list[list[int]]]:
        supply = [cycle(rng.permutation(pool[digits[pool] == digit])) for digit in range(10)]
        y = postcodes[rng.integers(len(postcodes), size=n)].tolist()
        return [images[[next(supply[digit]) for digit in row]] / 16 for row in y], y

    return *write(n_train, np.arange(1200)), *write(n_test, np.arange(1200, len(digits)))


def make_chain(
    n_sequences: int = 1000,
    length: int = 4,
    *,
    chances: Sequence[float] = (0.44, 0.33, 0.23),
    n_inputs: int = 10,
    random_state: _Seed = 0,
) -> tuple[list[list[list[str]]], list[list[int]], NDArray[np.float64]]:
    """Sequences from a known distribution, so that a predictor's excess risk is exact.

    There are ``n_inputs`` different inputs. Each position of each has its own feature, so linear
    scores are unrestricted, and its own order of ``chances`` over the classes. The labels form a
    Markov chain: half the time, a label has the same rank among the chances as the one before.

    Returns
    -------
    X : list
        For each sequence and position, a list of one feature name.
    y : list of list of int
    marginals : ndarray of shape (n_sequences, length, n_classes)
        The true chance of each class. Its argmax is the best predictor under the Hamming loss.

    Examples
    --------
    >>> X, y, marginals = make_chain(100)
    >>> round(float(1 - marginals.max(axis=2).mean()), 2)  # the least possible risk
    0.56
    """
    _check_counts(n_sequences=n_sequences, length=length, n_inputs=n_inputs)
    p = np.asarray(chances, np.float64)
    if p.ndim != 1 or not ((p >= 0).all() and abs(p.sum() - 1) < 1e-8):
        raise ValueError(f"chances must be probabilities that sum to 1. They are {chances!r}.")
    rng = np.random.default_rng(random_state)
    class_of_rank = rng.random((n_inputs, length, len(p))).argsort(axis=2)
    inputs = rng.integers(n_inputs, size=n_sequences)
    ranks = rng.choice(len(p), (n_sequences, length), p=p)
    for t in range(1, length):
        ranks[:, t] = np.where(rng.random(n_sequences) < 0.5, ranks[:, t - 1], ranks[:, t])
    X = [[[f"input {i} at {t}"] for t in range(length)] for i in inputs.tolist()]
    y = class_of_rank[inputs[:, None], np.arange(length), ranks]
    return X, y.tolist(), p[class_of_rank.argsort(axis=2)][inputs]


def make_recordings(
    n_recordings: int = 10,
    length: int = 1000,
    *,
    n_classes: int = 4,
    n_features: int = 6,
    duration: float = 60,
    noise: float = 1.5,
    random_state: _Seed = 0,
) -> tuple[list[NDArray[np.float32]], list[list[int]]]:
    """Noisy signals that dwell in one class after another, as sensors on a person might give.

    Each class has its own mean for each feature, and its own typical length, from half of
    ``duration`` frames to twice that. Lengths vary by about a third. The noise of neighbouring
    frames is correlated, and ``noise`` is its size against the spread of the means.

    Returns
    -------
    X : list of (length, n_features) arrays
    y : list of list of int

    Examples
    --------
    >>> X, y = make_recordings(2, 500)
    >>> X[0].shape, len(y[0])
    ((500, 6), 500)
    """
    from scipy.signal import lfilter

    _check_counts(n_recordings=n_recordings, length=length, n_features=n_features)
    if not isinstance(n_classes, Integral) or n_classes < 2:
        raise ValueError(f"n_classes must be an integer, 2 or more. It is {n_classes!r}.")
    if not (1 <= duration < np.inf and 0 <= noise < np.inf):
        raise ValueError(f"Give duration >= 1 and noise >= 0. They are {duration!r} and {noise!r}.")
    rng = np.random.default_rng(random_state)
    means = rng.normal(size=(n_classes, n_features))
    typical = duration * np.geomspace(0.5, 2, n_classes)
    shape, memory = 9, 0.6  # of the lengths' gamma distribution; of the noise, from frame to frame
    X, y = [], []
    for _ in range(n_recordings):
        labels: list[int] = []
        label = int(rng.integers(n_classes))
        while len(labels) < length:
            labels += [label] * min(1 + int(rng.gamma(shape, typical[label] / shape)), length)
            label = int(label + rng.integers(1, n_classes)) % n_classes
        shocks = noise * np.sqrt(1 - memory**2) * rng.normal(size=(length, n_features))
        signal = means[labels[:length]] + lfilter([1], [1, -memory], shocks, axis=0)
        X.append(signal.astype(np.float32))
        y.append(labels[:length])
    return X, y


def generate_text(
    n_tokens: int, keep: float = 1.0, random_state: _Seed = 0
) -> Iterator[tuple[list[str], list[str | None]]]:
    """Stream sentences of made-up words with IOB2 entity tags, in constant memory.

    Word frequencies follow a Zipf-Mandelbrot law with no last word, so the vocabulary keeps
    growing, with the power 2/3 of the length. A word, its capital letter and the word before it
    each say something about its tag, and none says all. The language is the same for every seed.

    Parameters
    ----------
    n_tokens : int
        The number of words in all.
    keep : float, default 1
        The chance that a tag is given. The others are None.
    random_state : int, numpy.random.Generator or None, default 0

    Yields
    ------
    words, tags : list

    Examples
    --------
    >>> X, y = zip(*generate_text(1000))
    >>> sum(map(len, X))
    1000
    """
    _check_counts(n_tokens=n_tokens)
    hide_labels([], keep)
    rng = np.random.default_rng(random_state)
    sizes = (min(_BLOCK, n_tokens - start) for start in range(0, n_tokens, _BLOCK))
    return (sentence for size in sizes for sentence in _text_block(size, keep, rng))


_BLOCK = 1 << 17
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
_TAGS = np.array(["O", "O", "I-PER", "B-PER", "I-LOC", "B-LOC", "I-ORG", "B-ORG"], dtype=object)


def _text_block(
    n: int, keep: float, rng: np.random.Generator
) -> Iterator[tuple[list[str], list[str | None]]]:
    """Word 4 r + k has rank r in lexicon k: 0 for common words, 1 to 3 for the entity types."""
    ends = np.cumsum(5 + rng.poisson(15, n // 5 + 1))
    cuts = [0, *ends[ends < n].tolist(), n]
    opens = rng.random(n) < 0.65
    opens[cuts[:-1]] = True
    kind = rng.choice(4, n, p=[0.85, 0.05, 0.05, 0.05])[np.cumsum(opens) - 1]
    lexicon = np.where(rng.random(n) < 0.9, kind, rng.integers(4, size=n) * (kind > 0))
    rank = np.minimum(8 * ((1 - rng.random(n)) ** -2 - 1), 2.0**60).astype(np.int64)
    word = 4 * rank + lexicon
    cued = np.flatnonzero((kind[:-1] == 0) & (kind[1:] > 0) & (rng.random(n - 1) < 0.5))
    word[cued] = 4 * (20 + kind[cued + 1])
    distinct, index = np.unique(word, return_inverse=True)
    words = np.array([_spelling(w) for w in distinct.tolist()], dtype=object)[index].tolist()
    tags = np.where(rng.random(n) < keep, _TAGS[2 * kind + opens], np.array(None)).tolist()
    return ((words[a:b], tags[a:b]) for a, b in pairwise(cuts))


def _spelling(word: int) -> str:
    rest, text = word + 1, ""
    while rest:
        rest, syllable = divmod(rest - 1, len(_SYLLABLES))
        text += _SYLLABLES[syllable]
    return text.capitalize() if word % 4 else text


def _as_list(labels: Any) -> list[Any]:
    flat = isinstance(labels, np.ndarray) and labels.ndim == 1
    return labels.tolist() if flat else list(labels)


def _check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"{name} must be a positive integer. It is {count!r}.")
