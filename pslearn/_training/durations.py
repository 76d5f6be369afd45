"""The stage that makes a chain a semi-Markov one, with a score for the length of each segment.

The items' scores are kept but for a gain and a bias. Those, the transitions and the length scores
then maximise the likelihood together, so that all are on one scale.
"""

from dataclasses import replace

import numpy as np

from pslearn._data import Rows, Tables, aligned_zeros
from pslearn._losses import LikelihoodOverDecisions, widened
from pslearn._predictors import CompiledPredictor
from pslearn._scorers import BIAS, GAIN, Reweighted
from pslearn._training.folds import sample_of
from pslearn._training.relabelling import problem_of
from pslearn._training.stages import Stage, Stages
from pslearn.solvers import Risk, Vector, lbfgs
from pslearn.structures import CompiledSemiMarkov

_MOST_PARTS = 100_000  # a few hundred weights need no more
_STRENGTH = 1  # of the prior on how far each may move
_ITERATIONS = 25


def with_durations(stages: Stages, before: Stage) -> Stage:
    problem, chain = stages.problem, before.predictor
    assert isinstance(chain, CompiledPredictor)
    n_states, n_pairwise = chain.structure.n_states, chain.structure.n_pairwise_rows
    data = sample_of(problem, min(_MOST_PARTS / problem.summary.n_parts, 1), stages.rng)
    if data.constraints is not None:  # which this oracle cannot follow, so the chain decides first
        tables = problem.tables_of(data)
        evidence = widened(tables.evidence, n_states)
        best = chain.decode(data.conditioned(), before.weights, table=evidence)
        codes = (best + 1) * (data.codes > 0)
        data = replace(data, codes=codes, tables=Tables.exact(tables.task_cost), constraints=None)
    data = replace(data, rows=Rows.from_dense(chain.scores(data, before.weights)))
    predictor = CompiledPredictor(CompiledSemiMarkov(n_states), n_states, scorer=Reweighted())
    inner, start = problem_of(predictor, data, problem.tables), np.zeros(predictor.shape)
    start[:n_pairwise] = chain.split(before.weights)[0]
    risk = _Around(inner.risk(LikelihoodOverDecisions().formula(inner.tables)), start.ravel())
    with stages.monitor.stage("durations"):
        result = lbfgs(
            risk,
            _STRENGTH / inner.n_examples,
            tol=0.02,
            max_iter=_ITERATIONS,
            monitor=stages.monitor,
        )
    pairwise, rows = predictor.split(start.ravel() + result.weights)
    scaled = chain.scaled(before.weights, 1 + rows[GAIN, 0])
    chain.shift_scores(scaled, rows[BIAS, :n_states])
    whole = replace(chain, structure=predictor.structure)
    weights = aligned_zeros(whole.shape, np.float32)
    weights[: len(pairwise)], weights[len(pairwise) :] = pairwise, chain.split(scaled)[1]
    result = replace(before.result, weights=weights.ravel())
    return replace(before, predictor=whole, result=result, sgd_state=None)


class _Around:
    """A risk of the step from ``origin``, so that the penalty draws towards that."""

    def __init__(self, risk: Risk, origin: Vector) -> None:
        self._risk, self._origin, self.n_weights = risk, origin, risk.n_weights

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        return self._risk.value_and_grad(self._origin + w)
