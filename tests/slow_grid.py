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


def volume_edges(shape):
    """(E, 2) voxel numbers: the pairs along each axis in turn."""
    voxel = np.arange(np.prod(shape)).reshape(shape)
    pairs = [(np.delete(voxel, -1, axis), np.delete(voxel, 0, axis)) for axis in range(3)]
    return np.concatenate([np.c_[first.ravel(), second.ravel()] for first, second in pairs])


def edges_of(unary, couplings):
    if unary.ndim == 4:
        return volume_edges(unary.shape[:3])
    return grid_edges(*unary.shape[:2], len(couplings) == 4)


def random_grid(rng, height, width, n_labels, diagonals, dtype=np.float64, spread=4, strength=3):
    """Whole numbers, so that ties are common and no sum is rounded."""
    unary = rng.integers(-spread, spread + 1, (height, width, n_labels)).astype(dtype)
    shapes = [(height - 1, width), (height, width - 1)] + [(height - 1, width - 1)] * 2 * diagonals
    return unary, [rng.integers(0, strength + 1, shape).astype(dtype) for shape in shapes]


def random_volume(rng, shape, n_labels, dtype=np.float64, spread=4, strength=3):
    unary = rng.integers(-spread, spread + 1, (*shape, n_labels)).astype(dtype)
    shapes = np.array(shape) - np.eye(3, dtype=int)
    return unary, [rng.integers(0, strength + 1, shape).astype(dtype) for shape in shapes]


def forbid_some(rng, unary, share):
    forbidden = rng.random(unary.shape) < share
    spared = rng.integers(unary.shape[-1], size=(*unary.shape[:-1], 1))
    np.put_along_axis(forbidden, spared, False, -1)
    unary[forbidden] = -np.inf


def potts_scores(unary, couplings, labellings):
    """The score of each row of (n, pixels) labellings."""
    edges, table = edges_of(unary, couplings), unary.reshape(-1, unary.shape[-1]).astype(float)
    weights = np.concatenate([coupling.ravel() for coupling in couplings]).astype(float)
    own = table[np.arange(len(table)), labellings]
    return own.sum(1) - (labellings[:, edges[:, 0]] != labellings[:, edges[:, 1]]) @ weights


def all_labellings(n_pixels, n_labels):
    return np.array(list(itertools.product(range(n_labels), repeat=n_pixels)))


def scipy_cut(unary, couplings):
    """The smallest set of ones among the best labellings, for whole-number scores."""
    n, edges = unary[..., 0].size, edges_of(unary, couplings)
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
    return labels[:n].reshape(unary.shape[:-1])
