"""A matrix as colours."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pslearn.plot._canvas import (
    LITERAL,
    MAX_NAMES,
    as_text,
    make_panels,
)

_MAX_NUMBERED = 12


def matrix(
    values: ArrayLike,
    rows: Iterable[Any] | None = None,
    columns: Iterable[Any] | None = None,
    *,
    ylabel: str = "",
    xlabel: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Show transition scores, a mixing matrix or any other table, as colours.

    Parameters
    ----------
    values : (n, m) array
        Entries that are not finite, such as forbidden transitions, are grey.
    rows, columns : lists of labels, optional
        The columns of a square matrix are named like its rows unless given.
    ylabel, xlabel : str
        What rows and columns mean: "from" and "to", or "annotation" and "true class".
    ax : Axes, optional

    Examples
    --------
    >>> from pslearn import plot
    >>> figure = plot.matrix([[0.9, 0.2], [0.1, 0.8]], ["cat", "dog"], xlabel="true class")
    """
    table = np.ma.masked_invalid(np.asarray(values, float))
    if table.ndim != 2 or not table.size:
        raise ValueError(f"values has shape {table.shape}; give a matrix with at least one entry")
    down = None if rows is None else list(rows)
    across = list(columns) if columns is not None else down if len(set(table.shape)) == 1 else None
    for argument, names, count in zip(
        ["rows", "columns"], [down, across], table.shape, strict=True
    ):
        if names is not None and len(names) != count:
            raise ValueError(f"{argument} has {len(names)} names; give {count}, one for each")
    height, width = np.clip(0.3 * np.array(table.shape) + 2, 3.5, 14)
    figure, (ax,) = make_panels(None if ax is None else [ax], 1, 1, (width + 1.2, height))
    signed = bool((table.filled(0) < 0).any())
    top = float(np.abs(table.filled(0)).max()) or 1.0
    colours = plt.get_cmap("RdBu_r" if signed else "Blues").with_extremes(bad="0.6")
    shown = ax.imshow(table, cmap=colours, vmin=-top * signed, vmax=top, aspect="auto")
    figure.colorbar(shown, ax=ax)
    for axis, names, count in zip([ax.yaxis, ax.xaxis], [down, across], table.shape, strict=True):
        if count <= MAX_NAMES:
            texts = [as_text(name) for name in names or range(count)]
            upright = axis is ax.xaxis and max(map(len, texts)) > 3
            axis.set_ticks(range(count), texts, rotation=90 * upright, **LITERAL)
    ax.set_ylabel(as_text(ylabel), **LITERAL)
    ax.set_xlabel(as_text(xlabel), **LITERAL)
    if max(table.shape) <= _MAX_NUMBERED:
        for (i, j), value in np.ma.ndenumerate(table):
            ink = "white" if abs(value) > 0.6 * top else "black"
            ax.text(j, i, f"{value:.2g}", ha="center", va="center", color=ink, fontsize="x-small")
    return figure
