"""The objective and the gap of a fit, against time."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pslearn.plot._canvas import (
    add_legend,
    make_panels,
    palette,
)


def history(records: Any, *, axes: Sequence[Axes] | None = None) -> Figure:
    """Show the objective of a fit against time, and below it the certified gap.

    Each stage has its own line, since stages minimise different objectives. The lower panel is
    left out when no record has a gap.

    Parameters
    ----------
    records : fitted estimator, or its ``history_``
    axes : sequence of one or two Axes, optional
        For the objective and the gap.

    Examples
    --------
    >>> from pslearn import plot
    >>> steps = [(1, 9.0, 8.0, 0.1), (2, 4.0, 0.5, 0.2)]
    >>> keys = ["iteration", "objective", "gap", "time"]
    >>> figure = plot.history([dict(zip(keys, step), stage="bmrm") for step in steps])
    >>> [panel.get_ylabel() for panel in figure.axes]
    ['objective', 'gap']
    """
    records = getattr(records, "history_", records)
    if not isinstance(records, list | tuple) or not records:
        raise ValueError("there is no history to draw; pass a fitted estimator or its history_")
    keys = {"stage", "objective", "gap", "time"}
    for number, record in enumerate(records):
        if not isinstance(record, dict) or not keys <= record.keys():
            raise ValueError(f"record {number} is {record!r}; give a dict with {sorted(keys)}")
    has_gap = any((record["gap"] or 0) > 0 for record in records)
    n_rows = 1 + has_gap if axes is None else min(max(len(axes), 1), 2)
    figure, panels = make_panels(axes, n_rows, 1, (6.4, 1.2 + 2.2 * n_rows))
    stages = list(dict.fromkeys(record["stage"] for record in records))
    colours = palette(len(stages))
    for stage, run in groupby(records, lambda record: record["stage"]):
        time, objective, gap = np.array(
            [(r["time"], r["objective"], r["gap"]) for r in run], float
        ).T
        style = {"color": colours[stages.index(stage)], "marker": "." if len(time) < 60 else ""}
        panels[0].plot(time, objective, **style)
        if n_rows == 2:
            panels[1].plot(time, np.where(gap > 0, gap, np.nan), **style)
    objectives = np.array([record["objective"] for record in records], float)
    if objectives.min() > 0 and objectives.max() > 30 * objectives.min():
        panels[0].set_yscale("log")
    panels[0].set_ylabel("objective")
    if n_rows == 2:
        panels[1].set(ylabel="gap", yscale="log" if has_gap else "linear")
        panels[1].set_xlim(panels[0].get_xlim())
    panels[-1].set_xlabel("seconds")
    add_legend(panels[0], [Patch(color=colour) for colour in colours], stages, loc="upper right")
    return figure
