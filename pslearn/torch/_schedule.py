"""The way from a cold start to the ramp."""

from pslearn.data._tables import Tables
from pslearn.losses import _formula
from pslearn.losses._formula import Loss

_WARM = 0.5  # the share of the steps that train the start
_HARD = 0.9  # from here on there is no smoothing


def scheduled(tables: Tables, progress: float, has_marginals: bool) -> tuple[str, Loss]:
    """The stage, and its loss, once this share of the steps is done."""
    n_classes, n_decisions = tables.task_cost.shape
    if progress < _WARM:
        if has_marginals and n_decisions == n_classes:
            return "likelihood", _formula.likelihood(tables)
        return "additive", _formula.additive(tables)
    # An error costs one unit of log-probability. Larger costs spoiled the start in trials.
    scale = 1 / _formula.cost_unit(tables)
    if has_marginals and progress < _HARD:
        return "smoothed ramp", _formula.ramp(tables, scale, (_HARD - progress) / (_HARD - _WARM))
    return "ramp", _formula.ramp(tables, scale)
