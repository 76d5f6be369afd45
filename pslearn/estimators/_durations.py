"""Turn a fitted chain into a semi-Markov one, by counting how long its segments last.

A chain gives lengths a geometric law. Each bin of lengths gets the log of how much likelier it is
than under that law. Training those scores with the loss instead learns only from the segments
that are nearly mistaken, and on held-back people of the motion data it did worse than no scores.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import aligned_zeros, offsets_of
from pslearn._losses import widened
from pslearn._model import Model
from pslearn._storage import require
from pslearn._training import Problem
from pslearn.solvers import Descent
from pslearn.structures import CompiledSemiMarkov

_LONGEST = 2 ** np.arange(CompiledSemiMarkov.n_length_rows)  # of each bin; a last one has the rest
# A tally has a row for each class: its segments in each bin, and then their frames in all.
_TALLY_WIDTH = len(_LONGEST) + 2
_PRIOR_SIZES = 2.0 ** np.arange(12)  # the geometric law may count for this many segments
_LEAST_GAIN = 2.0  # nats by which the counts must beat that law; 1 class in 100 does by chance


def earlier_tally(old: Model | None, classes: list[Any]) -> dict[str, NDArray[np.int64]]:
    """The extras that carry on the lengths that an earlier model has counted."""
    if old is None or "lengths" not in old.extras:
        return {}
    tally = np.zeros((len(classes), _TALLY_WIDTH), np.int64)
    tally[[classes.index(value) for value in old.codebook.classes.tolist()]] = old.extras["lengths"]
    return {"lengths": tally}


def check_tally(model: Model) -> None:
    tally = model.extras.get("lengths")
    if tally is not None:
        fits = tally.shape == (model.n_classes, _TALLY_WIDTH) and tally.dtype.kind == "i"
        require(fits and (tally >= 0).all(), "the lengths of the segments")


def with_durations(model: Model, problem: Problem) -> Model:
    """``model`` is a chain that was trained on ``problem``."""
    chain, tally = model.structure, model.extras.get("lengths", 0) + _tally(model, problem)
    structure = CompiledSemiMarkov(chain.n_states, chain.n_features, scorer=chain.scorer)
    weights = _widened_rows(model.weights.reshape(chain.shape), chain.n_pairwise_rows, 0)
    for k, row in enumerate(tally):
        by_bin = model.temperature * _log_ratios(row[:-1], row[-1])
        # A run earns its bin's row and all the longer ones, and nothing beyond the last of them.
        rows = -np.diff(by_bin[:-1], append=0)
        weights[chain.n_pairwise_rows : structure.n_pairwise_rows, k] = rows
    return replace(
        model,
        structure=structure,
        weights=weights.ravel(),
        extras=model.extras | {"lengths": tally},
        descent=model.descent and _widened_descent(model.descent, chain.n_pairwise_rows),
    )


def _tally(model: Model, problem: Problem) -> NDArray[np.int64]:
    """Count the inner segments of the best labellings that the labels allow."""
    tables, n_states = problem.tables, problem.structure.n_states
    evidence = widened(model.temperature * tables.evidence, n_states)
    structure = problem.structure.with_onsets(tables.onsets)
    tally = np.zeros((n_states, _TALLY_WIDTH), np.int64)
    for data, examples in problem.backend.pieces():
        states = structure.decode(data, model.weights, examples, table=evidence)
        ends = offsets_of(data.lengths[examples])
        borders = np.union1d(np.flatnonzero(np.diff(states)) + 1, ends)
        inside = ~np.isin(borders, ends)
        inner = inside[:-1] & inside[1:]
        classes, lengths = states[borders[:-1][inner]], np.diff(borders)[inner]
        np.add.at(tally, (classes, np.searchsorted(_LONGEST, lengths)), 1)
        np.add.at(tally[:, -1], classes, lengths)
    return tally[: model.n_classes]


def _log_ratios(counts: NDArray[np.int64], n_frames: int) -> NDArray[np.float64]:
    """Of each bin's chance to that under the geometric law of the same mean.

    The counts are smoothed towards the law as far as explains them best: a Dirichlet prior, whose
    size is chosen by the marginal likelihood. So few segments, or geometric ones, give zeros.
    """
    from scipy.special import gammaln

    n = counts.sum()
    staying = 1 - n / max(n_frames, 1)
    law = np.maximum(-np.diff(staying**_LONGEST, prepend=1, append=0), np.finfo(float).eps)
    priors = _PRIOR_SIZES[:, None] * law
    fits = (gammaln(priors + counts) - gammaln(priors)).sum(axis=1)
    fits += gammaln(_PRIOR_SIZES) - gammaln(_PRIOR_SIZES + n)
    if fits.max() - counts @ np.log(law) < _LEAST_GAIN:
        return np.zeros(len(counts))
    smoothed = counts + priors[fits.argmax()]
    return np.log(smoothed / smoothed.sum() / law)


def _widened_rows(matrix: NDArray, at: int, fill: Any) -> NDArray:
    """A copy with the length rows put in."""
    widened_matrix = aligned_zeros((len(matrix) + len(_LONGEST), matrix.shape[1]), matrix.dtype)
    widened_matrix[:] = np.insert(matrix, [at] * len(_LONGEST), fill, axis=0)
    return widened_matrix


def _widened_descent(descent: Descent, at: int) -> Descent:
    rows = _widened_rows(descent.rows, at, [descent.least_squares, 0])
    if descent.lag is None:
        return replace(descent, rows=rows)
    weights, lag = _widened_rows(descent.weights, at, 0), _widened_rows(descent.lag, at, 0)
    return replace(descent, weights=weights, rows=rows, lag=lag)
