"""Slow, obvious twins of the grid kernels."""

import itertools

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow


def grid_edges(height, width, diagonals):
    """(E, 2) pixel numbers: the vertical, horizontal, diagonal and antidiagonal pairs in turn."""
    pixel = np.arange(height * width).reshape(height, width)
    pairs = [(pixel[:-1], pixel[1:]), (pixel[:, :-1], pixel[:, 1:])]
    if diagonals:
        pairs += [(pixel[:-1, :-1], pixel[1:, 1:]), (pixel[:-1, 1:], pixel[1:, :-1])]
    return np.concatenate([np.c_[first.ravel(), second.ravel()] for first, second in pairs])


def random_grid(rng, height, width, n_labels, diagonals, dtype=np.float64, spread=4, strength=3):
    """Whole numbers, so that ties are common and no sum is rounded."""
    unary = rng.integers(-spread, spread + 1, (height, width, n_labels)).astype(dtype)
    shapes = [(height - 1, width), (height, width - 1)] + [(height - 1, width - 1)] * 2 * diagonals
    return unary, [rng.integers(0, strength + 1, shape).astype(dtype) for shape in shapes]


def forbid_some(rng, unary, share):
    forbidden = rng.random(unary.shape) < share
    np.put_along_axis(forbidden, rng.integers(unary.shape[2], size=(*unary.shape[:2], 1)), False, 2)
    unary[forbidden] = -np.inf


def potts_scores(unary, couplings, labellings):
    """The score of each row of (n, pixels) labellings."""
    height, width, n_labels = unary.shape
    edges = grid_edges(height, width, len(couplings) == 4)
    weights = np.concatenate([coupling.ravel() for coupling in couplings]).astype(float)
    own = unary.reshape(-1, n_labels).astype(float)[np.arange(height * width), labellings]
    return own.sum(1) - (labellings[:, edges[:, 0]] != labellings[:, edges[:, 1]]) @ weights


def all_labellings(n_pixels, n_labels):
    return np.array(list(itertools.product(range(n_labels), repeat=n_pixels)))


def scipy_cut(unary, couplings):
    """The smallest set of ones among the best labellings, for whole-number scores."""
    height, width, _ = unary.shape
    n = height * width
    edges = grid_edges(height, width, len(couplings) == 4)
    weights = np.concatenate([coupling.ravel() for coupling in couplings])
    gain = np.clip((unary[..., 1] - unary[..., 0]).ravel(), -1e5, 1e5)
    tails = np.r_[edges[:, 0], edges[:, 1], np.full(n, n), np.arange(n)]
    heads = np.r_[edges[:, 1], edges[:, 0], np.arange(n), np.full(n, n + 1)]
    capacities = np.r_[weights, weights, np.maximum(gain, 0), np.maximum(-gain, 0)]
    graph = csr_array(
        (capacities.astype(np.int32), (tails.astype(np.int32), heads.astype(np.int32))),
        shape=(n + 2, n + 2),
    )
    residual = (graph - maximum_flow(graph, n, n + 1).flow) > 0
    labels = np.zeros(n + 2, int)
    labels[breadth_first_order(residual, n, return_predecessors=False)] = 1
    return labels[:n].reshape(height, width)
