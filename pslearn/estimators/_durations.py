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
from pslearn.solvers import SGDState
from pslearn.structures import CompiledSemiMarkov

_LONGEST = 2 ** np.arange(CompiledSemiMarkov.n_length_rows)  # of each bin; a last one has the rest
# A tally has a row for each class: its segments in each bin, and then their frames in all.
_TALLY_WIDTH = len(_LONGEST) + 2
_PRIOR_SIZES = 2.0 ** np.arange(12)  # the geometric law may count for this many segments
_LEAST_GAIN = 2.0  # nats by which the counts must beat that law; 1 class in 100 does by chance


def earlier_tally(old: Model | None, classes: list[Any]) -> NDArray[np.int64] | None:
    """The lengths that an earlier model has counted."""
    if old is None or old.extras.lengths is None:
        return None
    tally = np.zeros((len(classes), _TALLY_WIDTH), np.int64)
    tally[[classes.index(value) for value in old.codebook.classes.tolist()]] = old.extras.lengths
    return tally


def check_tally(model: Model) -> None:
    tally = model.extras.lengths
    if tally is not None:
        fits = tally.shape == (model.n_classes, _TALLY_WIDTH) and tally.dtype.kind == "i"
        require(fits and (tally >= 0).all(), "the lengths of the segments")


def with_durations(model: Model, problem: Problem) -> Model:
    """``model`` is a chain that was trained on ``problem``."""
    chain, tally = model.compiled.structure, _tally(model, problem)
    if model.extras.lengths is not None:
        tally += model.extras.lengths
    structure = CompiledSemiMarkov(chain.n_states)
    weights = _widened_rows(model.weights.reshape(model.compiled.shape), chain.n_pairwise_rows, 0)
    for k, row in enumerate(tally):
        by_bin = model.temperature * _log_ratios(row[:-1], row[-1])
        # A run earns its bin's row and all the longer ones, and nothing beyond the last of them.
        rows = -np.diff(by_bin[:-1], append=0)
        weights[chain.n_pairwise_rows : structure.n_pairwise_rows, k] = rows
    return replace(
        model,
        predictor=model.predictor.with_structure(structure),
        weights=weights.ravel(),
        extras=replace(model.extras, lengths=tally),
        sgd_state=model.sgd_state and _widened_state(model.sgd_state, chain.n_pairwise_rows),
    )


def _tally(model: Model, problem: Problem) -> NDArray[np.int64]:
    """Count the inner segments of the best labellings that the labels allow."""
    predictor, n_states = problem.predictor, problem.structure.n_states
    tally = np.zeros((n_states, _TALLY_WIDTH), np.int64)
    for data, examples in problem.batches():
        tables = problem.tables_of(data)
        evidence = widened(model.temperature * tables.evidence, n_states)
        given_labels = predictor.with_structure(problem.structure.with_onsets(tables.onsets))
        states = given_labels.decode(data, model.weights, examples, table=evidence)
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


def _widened_state(sgd_state: SGDState, at: int) -> SGDState:
    rows = _widened_rows(sgd_state.accumulators, at, [sgd_state.initial_accumulator, 0])
    if sgd_state.update_sum is None:
        return replace(sgd_state, accumulators=rows)
    weights, update_sum = (
        _widened_rows(sgd_state.weights, at, 0),
        _widened_rows(sgd_state.update_sum, at, 0),
    )
    return replace(sgd_state, weights=weights, accumulators=rows, update_sum=update_sum)
