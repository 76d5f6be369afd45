"""Give a model of independent parts the weights that join neighbours."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pslearn._losses import cost_unit, is_hamming
from pslearn._training.problem import Problem

_COUPLINGS = (0.0, 0.3, 1.0, 3.0, 10.0, 20.0, 40.0)  # beside scores that are log-probabilities
_LITTLE = 0.015  # of a loss between 0 and 1

Ladder = list[tuple[float, NDArray]]  # losses and weights, by rising coupling


def fit_couplings(problem: Problem, w: NDArray, are_inside: bool = False) -> None:
    """Set the structure's couplings in place, by the loss on the problem's labels.

    Each part's scores hold the classes' prior, so a coupled region counts it many times, and rare
    classes vanish. The ways below take out a share of it, and a later one must be clearly better.
    The last couples by the constant alone, for images whose contrast is mostly noise.

    Strokes that ``are_inside`` regions overstate small classes, so they keep their prior at first.
    They show the harm of a coupling but not its gain, as do labels that a network has learned by
    heart. Both get the strongest coupling that loses little.
    """
    couplings = problem.structure.couplings
    if not len(couplings) or problem.structure.n_states == 1:
        return
    seen = np.maximum(problem.summary.class_mass, 1)
    constant, contrast = couplings[:1], couplings[1:] if len(couplings) > 1 else couplings
    ways = [(0.5, contrast), (0.0, contrast), (1.0, contrast), (1.0, constant)]
    best: Ladder = []
    for share, places in ways[are_inside or not is_hamming(problem.tables.task_cost) :]:
        start = w.copy()
        start[couplings] = 0
        problem.predictor.shift_scores(start, -share * np.log(seen / seen.mean()))
        ladder = list(_ladder(problem, start, places))
        if not best or _least(ladder) < _least(best) - min(_LITTLE, _least(best) / 4):
            best = ladder
        if _least(best) <= _LITTLE:
            break
    show_only_harm = are_inside or not problem.predictor.scorer.convex
    good = [own for loss, own in best if loss <= _least(best) + _LITTLE * show_only_harm]
    w[:] = good[-1 if show_only_harm else len(good) // 2]


def _least(ladder: Ladder) -> float:
    return min(loss for loss, _ in ladder)


def _ladder(
    problem: Problem, w: NDArray, places: NDArray[np.int64]
) -> Iterator[tuple[float, NDArray]]:
    """With each coupling at these places of ``w``, until the loss has clearly turned upwards."""
    least = np.inf
    for coupling in _COUPLINGS:
        trial = w.copy()
        trial[places] = coupling
        yield (loss := _loss(problem, trial)), trial
        if loss > (least := min(least, loss)) + _LITTLE:
            return


def _loss(problem: Problem, w: NDArray) -> float:
    """One less the classes' mean Dice, or else the user's cost.

    A count of wrong parts would pay a coupling for wearing thin objects away.
    """
    if not is_hamming(problem.tables.task_cost):
        return problem.partial_loss(w) / cost_unit(problem.tables)
    n_classes = len(problem.tables.task_cost)
    confusion = np.zeros((n_classes, n_classes))  # decided, and true
    for data, examples in problem.batches():
        codes = data.codes_of(examples)
        known = np.flatnonzero(codes)
        decided = problem.predictor.decode(data, w, examples, n_threads=problem.n_threads)[known]
        weights = np.repeat(data.weights_of(examples), data.lengths[examples])[known]
        said = problem.tables_of(data).virtual[codes[known]]
        np.add.at(confusion, decided, weights[:, None] * said)
    true = confusion.sum(axis=0)
    dice = 2 * confusion.diagonal()[true > 0] / (true + confusion.sum(axis=1).clip(0))[true > 0]
    return 1 - float(dice.mean())
