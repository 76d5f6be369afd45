"""The way from a cold start to the ramp."""

from pslearn._data import Tables
from pslearn._losses import Formula, Ramp, cost_unit

_WARM = 0.5  # the share of the steps that train the start
_HARD = 0.9  # from here on there is no smoothing


def scheduled(tables: Tables, progress: float, has_marginals: bool) -> tuple[str, Formula]:
    """The stage, and its loss, once this share of the steps is done."""
    if progress < _WARM:
        start = Ramp().start(tables, False, has_marginals)
        return start.name, start.formula(tables)
    # An error costs one unit of log-probability. Larger costs spoiled the start in trials.
    scale = 1 / cost_unit(tables)
    if has_marginals and progress < _HARD:
        return "smoothed ramp", Ramp().formula(tables, scale, (_HARD - progress) / (_HARD - _WARM))
    return "ramp", Ramp().formula(tables, scale)
