"""Give a start of independent parts the weights that join neighbours."""

import numpy as np
from numpy.typing import NDArray

from pslearn._training.problem import Problem

_COUPLINGS = (0.0, 0.3, 1.0, 3.0, 10.0, 30.0)  # beside scores that are log-probabilities


def fit_couplings(problem: Problem, w: NDArray) -> None:
    """Set the structure's couplings in place, in the best of a few ways by their errors.

    Each part's scores hold the classes' prior, so a coupled region counts it many times, and
    rare classes vanish: two of the ways take it out. The last couples by the constant alone,
    for images whose contrast is mostly noise.
    """
    couplings = problem.structure.couplings
    if not len(couplings) or problem.structure.n_states == 1:
        return
    level, seen = w.copy(), np.maximum(problem.summary.class_mass, 1)
    problem.predictor.shift_scores(level, -np.log(seen / seen.sum() * len(seen)))
    constant, others = couplings[:1], couplings[1:]
    ways = [(w, others if len(others) else constant), (level, others), (level, constant)]
    found = [_best_coupling(problem, start, places) for start, places in ways if len(places)]
    w[:] = min(found, key=lambda pair: pair[0])[1]


def _best_coupling(
    problem: Problem, w: NDArray, places: NDArray[np.int64]
) -> tuple[float, NDArray]:
    """The least loss with one value at these places of ``w``, and those weights.

    Scribbles that the pixels' own scores get right tie many values. The middle one is taken.
    """
    trial, losses = w.copy(), []
    for coupling in _COUPLINGS:
        trial[places] = coupling
        losses.append(float(problem.errors(trial).sum()))
        if losses[-1] > 1.1 * min(losses) + 2:
            break
    tied = np.flatnonzero(np.equal(losses, min(losses)))
    trial[places] = _COUPLINGS[tied[len(tied) // 2]]
    return min(losses), trial
