"""The stage that makes a chain a semi-Markov one, with a score for the length of each segment.

The items' scores are kept but for a gain and a bias. Those, the transitions and the length scores
then maximise the likelihood together, so that all are on one scale. The length scores begin at
counted ones, since training learns only from the few segments that are nearly mistaken.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Rows, aligned_zeros
from pslearn._losses import LikelihoodOverDecisions, widened
from pslearn._predictors import CompiledPredictor
from pslearn._scorers import BIAS, GAIN, Reweighted
from pslearn._training.folds import sample_of
from pslearn._training.relabelling import problem_of
from pslearn._training.stages import Stage, Stages
from pslearn.solvers import Risk, Vector, lbfgs
from pslearn.structures import CompiledSemiMarkov

_MOST_PARTS = 100_000  # a few hundred weights need no more
_PRIOR_SEGMENTS = 2  # that the geometric law counts for
_STRENGTH = 1  # of the prior on how far each may move
_ITERATIONS = 25


def with_durations(stages: Stages, before: Stage) -> Stage:
    problem, chain = stages.problem, before.predictor
    assert isinstance(chain, CompiledPredictor)
    n_states, n_pairwise = chain.structure.n_states, chain.structure.n_pairwise_rows
    data = sample_of(problem, min(_MOST_PARTS / problem.summary.n_parts, 1), stages.rng)
    evidence = widened(problem.tables_of(data).evidence, n_states)
    best = chain.decode(data.conditioned(), before.weights, table=evidence)
    predictor = CompiledPredictor(CompiledSemiMarkov(n_states), n_states, scorer=Reweighted())
    found, counted = np.zeros(predictor.shape), _counted(best, data.offsets, n_states)
    found[:n_pairwise] = chain.split(before.weights)[0]
    found[n_pairwise : n_pairwise + len(counted), :n_states] = counted
    # Between stamps the lengths are the chain's own guess, so training on them would teach nothing.
    if data.constraints is None:
        data = replace(data, rows=Rows.from_dense(chain.scores(data, before.weights)))
        inner = problem_of(predictor, data, problem.tables)
        risk = _Around(inner.risk(LikelihoodOverDecisions().formula(inner.tables)), found.ravel())
        with stages.monitor.stage("durations"):
            alpha = _STRENGTH / inner.n_examples
            step = lbfgs(risk, alpha, tol=0.02, max_iter=_ITERATIONS, monitor=stages.monitor)
        found += step.weights.reshape(found.shape)
    pairwise, rows = predictor.split(found.ravel())
    scaled = chain.scaled(before.weights, 1 + rows[GAIN, 0])
    chain.shift_scores(scaled, rows[BIAS, :n_states])
    whole = replace(chain, structure=predictor.structure)
    weights = aligned_zeros(whole.shape, np.float32)
    weights[: len(pairwise)], weights[len(pairwise) :] = pairwise, chain.split(scaled)[1]
    result = replace(before.result, weights=weights.ravel())
    return replace(before, predictor=whole, result=result, sgd_state=None)


def _counted(states: NDArray, offsets: NDArray, n_states: int) -> NDArray:
    """Length scores from how much rarer each bin of lengths is than under a geometric law."""
    longest = 2 ** np.arange(CompiledSemiMarkov.n_length_rows)  # of each bin; one more has the rest
    borders = np.union1d(np.flatnonzero(np.diff(states)) + 1, offsets)
    is_inside = ~np.isin(borders, offsets)
    whole = is_inside[:-1] & is_inside[1:]
    labels, lengths = states[borders[:-1][whole]], np.diff(borders)[whole]
    counts = np.zeros((n_states, len(longest) + 1))
    np.add.at(counts, (labels, np.searchsorted(longest, lengths)), 1)
    n = counts.sum(axis=1, keepdims=True)
    staying = 1 - n / np.maximum(np.bincount(labels, lengths, n_states), 1)[:, None]
    law = np.maximum(-np.diff(staying**longest, prepend=1, append=0), np.finfo(float).eps)
    by_bin = np.log((counts / law + _PRIOR_SEGMENTS) / (n + _PRIOR_SEGMENTS))
    # A chain does not charge what that law would, so it would cut runs up to collect any bonus.
    by_bin = np.minimum(by_bin, 0)
    # A run earns its bin's row and all the longer ones, and nothing beyond the last of them.
    return -np.diff(by_bin[:, :-1], append=0).T


class _Around:
    """A risk of the step from ``origin``, so that the penalty draws towards that."""

    def __init__(self, risk: Risk, origin: Vector) -> None:
        self._risk, self._origin, self.n_weights = risk, origin, risk.n_weights

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        return self._risk.value_and_grad(self._origin + w)
