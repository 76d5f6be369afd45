"""Slow, obvious twins of the chain kernels, and a way to call the kernels on plain tables.

``pairwise`` is (K + 2, K): the from-to transitions, the start scores and the end scores.
"""

import itertools

import numpy as np
from scipy.special import logsumexp

from pslearn._core import passes
from pslearn._data import padded

DTYPES = [np.float32, np.float64]


def tolerance(dtype):
    return 3e-5 if dtype == np.float32 else 1e-10


def random_chain(rng, n, k, dtype=np.float64, scale=1.0, forbid=0.0):
    """Scores that ``dtype`` holds exactly. A share ``forbid`` is -inf, but one path is allowed."""
    unary, pairwise = (
        (scale * rng.normal(size=(rows, k))).astype(dtype).astype(float) for rows in (n, k + 2)
    )
    if n and forbid:
        marginals, counts = features(rng.integers(k, size=n), k)
        unary[(rng.random(unary.shape) < forbid) & (marginals == 0)] = -np.inf
        pairwise[(rng.random(pairwise.shape) < forbid) & (counts == 0)] = -np.inf
    return unary, pairwise


def features(path, k):
    """A labelling's gradient with respect to ``unary`` and to ``pairwise``."""
    counts = np.zeros((k + 2, k))
    np.add.at(counts, (np.r_[k, path[:-1], k + 1].astype(int), np.r_[path, path[-1]]), 1)
    return np.eye(k)[path], counts


def path_scores(unary, pairwise, paths):
    paths = np.asarray(paths)
    return (
        unary[np.arange(len(unary)), paths].sum(axis=-1)
        + pairwise[paths[..., :-1], paths[..., 1:]].sum(axis=-1)
        + pairwise[-2, paths[..., 0]]
        + pairwise[-1, paths[..., -1]]
    )


def every_path(unary, pairwise):
    """All labellings and their scores. Those whose later labels are lower come first."""
    n, k = unary.shape
    paths = np.array(list(itertools.product(range(k), repeat=n)))[:, ::-1]
    return paths, path_scores(unary, pairwise, paths)


def enumerated(unary, pairwise, tau):
    """F at ``tau`` (the maximum at 0), and its gradients for ``unary`` and ``pairwise``."""
    n, k = unary.shape
    paths, scores = every_path(unary, pairwise)
    if tau == 0:
        return scores.max(), *features(paths[scores.argmax()], k)
    log_z = logsumexp(scores / tau)
    p = np.exp(scores / tau - log_z)
    marginals = np.array([np.bincount(paths[:, t], p, k) for t in range(n)])
    counts = np.zeros((k + 2, k))
    np.add.at(counts, (paths[:, :-1], paths[:, 1:]), p[:, None] * np.ones(n - 1))
    counts[k], counts[k + 1] = marginals[0], marginals[-1]
    return tau * log_z, marginals, counts


def recursed(unary, pairwise, tau):
    """The same as ``enumerated`` by the textbook recursions, for sizes that it cannot reach."""
    n, k = unary.shape
    unary, pairwise = unary / (tau or 1), pairwise / (tau or 1)
    total = np.logaddexp.reduce if tau else np.max
    forward, backward = np.empty((n, k)), np.empty((n, k))
    forward[0], backward[-1] = unary[0] + pairwise[k], pairwise[k + 1]
    for t in range(1, n):
        forward[t] = unary[t] + total(forward[t - 1, :, None] + pairwise[:k], axis=0)
        backward[-1 - t] = total(pairwise[:k] + unary[-t] + backward[-t], axis=1)
    value = total(forward[-1] + backward[-1])
    if tau == 0:
        path = [(forward[-1] + backward[-1]).argmax()]
        for t in range(n - 2, -1, -1):
            path.append((forward[t] + pairwise[:k, path[-1]]).argmax())
        return value, *features(np.array(path[::-1]), k)
    marginals = np.exp(forward + backward - value)
    pairs = forward[:-1, :, None] + pairwise[:k] + (unary + backward)[1:, None]
    counts = np.vstack([np.exp(pairs - value).sum(axis=0), marginals[0], marginals[-1]])
    return tau * value, marginals, counts


def kernel_arguments(oracle, sequences, pairwise, codes=None, sample_weight=None):
    """The batch, examples, unary and pairwise arguments of the passes."""
    dtype = np.float64 if oracle.wide else np.float32
    offsets = np.cumsum([0, *map(len, sequences)], dtype=np.int64)
    return (
        passes.Batch(offsets, codes, sample_weight),
        np.arange(len(sequences), dtype=np.int64),
        padded(np.concatenate(sequences), dtype, -np.inf),
        padded(pairwise[: oracle.n_pairwise_rows], dtype),
    )


def finite_differences(function, array, step=1e-6):
    """The central differences of ``function()`` in each finite entry of ``array``."""
    gradient = np.zeros(array.shape)
    for place in zip(*np.nonzero(np.isfinite(array)), strict=True):
        middle = array[place]
        array[place] = middle + step
        above = function()
        array[place] = middle - step
        gradient[place] = (above - function()) / (2 * step)
        array[place] = middle
    return gradient


def structured_loss(twin, unary, pairwise, plus, minus, tau):
    """F(plus) - F(minus) and its two gradients, for (parts, K) additions to ``unary``."""
    terms = twin(unary + plus, pairwise, tau), twin(unary + minus, pairwise, tau)
    return tuple(a - b for a, b in zip(*terms, strict=True))


def additive_loss(surrogate, unary, cost, virtual):
    """The value of a per-part surrogate, for the (parts, K) rows of the labelled parts."""
    if surrogate == "square":
        distances = np.square(unary[:, None] - np.eye(unary.shape[1])).sum(axis=2)
        return (virtual * distances).sum()
    if surrogate == "softmax":
        surprise = logsumexp(unary, axis=1, keepdims=True) - unary
        return ((cost.max(axis=1, keepdims=True) - cost) * surprise).sum()
    margins = np.maximum(0, 1 + unary - unary.mean(axis=1, keepdims=True))
    return ((cost - cost.min(axis=1, keepdims=True)) * margins).sum()
