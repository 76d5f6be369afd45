"""Chains with scored runs, by enumeration and by the textbook recursion over all lengths."""

import itertools

import numpy as np
from scipy.special import logsumexp


def runs_of(labels):
    """(start, stop, state) of each run."""
    stop = 0
    for state, run in itertools.groupby(labels):
        start, stop = stop, stop + len(list(run))
        yield start, stop, state


def features(labels, n_states, n_length_rows):
    counts = np.zeros((n_states + 2 + n_length_rows, n_states))
    np.add.at(counts, (list(labels[:-1]), list(labels[1:])), 1)
    counts[n_states, labels[0]] += 1
    counts[n_states + 1, labels[-1]] += 1
    for start, stop, state in list(runs_of(labels))[1:-1]:
        counts[n_states + 2 :, state] += stop - start <= 2 ** np.arange(n_length_rows)
    return counts


def score(labels, unary, pairwise):
    n_states = unary.shape[1]
    counts = features(labels, n_states, len(pairwise) - n_states - 2)
    return unary[np.arange(len(labels)), labels].sum() + pairwise[counts > 0] @ counts[counts > 0]


def enumerated(unary, pairwise, tau):
    """The best score, tau log Z, the marginals and the expected features."""
    n, n_states = unary.shape
    every = np.array(list(itertools.product(range(n_states), repeat=n)))
    scores = np.array([score(labels, unary, pairwise) for labels in every])
    if scores.max() == -np.inf:
        return None
    probabilities = np.exp(scores / tau - logsumexp(scores / tau))
    marginals = np.einsum("p,pnk->nk", probabilities, np.eye(n_states)[every])
    counts = [features(labels, n_states, len(pairwise) - n_states - 2) for labels in every]
    return (
        scores.max(),
        tau * logsumexp(scores / tau),
        marginals,
        np.tensordot(probabilities, counts, 1),
    )


def total(unary, pairwise, reduce):
    """The best score with np.max, and log Z with logsumexp, in quadratic time."""
    n, n_states = unary.shape
    steps, stay = pairwise[:n_states].copy(), np.diag(pairwise)
    np.fill_diagonal(steps, -np.inf)
    rows = pairwise[n_states + 2 :]
    by_length = (np.arange(1, n + 1)[:, None] <= 2 ** np.arange(len(rows))) @ rows
    running, opening = np.empty((0, n_states)), pairwise[n_states]
    for t in range(n):
        running = np.vstack([running + stay, opening]) + unary[t]
        earned = by_length[: t + 1][::-1] * (np.arange(t + 1) > 0)[:, None] * (t < n - 1)
        closing = reduce(running + earned, axis=0)
        opening = reduce(closing[:, None] + steps, axis=0)
    return reduce(closing + pairwise[n_states + 1])
