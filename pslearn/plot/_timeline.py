"""The segments of a recording, drawn along its signal."""

from collections.abc import Sequence
from math import inf
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray

from pslearn.plot._canvas import (
    MAX_NAMES,
    add_legend,
    coded_labels,
    in_legend_order,
    make_panels,
    palette,
)

_MAX_CHANNELS = 4  # more lines than this hide each other


def segments(
    signal: ArrayLike,
    truth: ArrayLike | None = None,
    predicted: ArrayLike | None = None,
    *,
    stamps: ArrayLike | None = None,
    rate: float | None = None,
    missing_label: Any = None,
    axes: Sequence[Axes] | None = None,
) -> Figure:
    """Show a recording, and under it the true and predicted segments as bands of colour.

    Parameters
    ----------
    signal : (n_frames,) or (n_frames, n_channels) array
        The first four channels are drawn, one under the other.
    truth, predicted : a label for each frame, optional
    stamps : a label or None for each frame, optional
        Drawn as markers, which show however long the recording is.
    rate : float, optional
        Frames a second, for an axis in seconds.
    missing_label : label or list of labels, optional
        Not drawn, like ``None``, NaN and masked entries.
    axes : sequence of two Axes, optional
        For the signal and for the bands.

    Examples
    --------
    >>> from pslearn import plot
    >>> figure = plot.segments([0.1, 0.2, 0.9, 0.8], list("aabb"), list("abbb"))
    >>> [name.get_text() for name in figure.axes[1].get_yticklabels()]
    ['true', 'predicted']
    """
    values = np.asarray(signal, float)
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"signal has shape {values.shape}; give one recording, a row a frame")
    if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < inf):
        raise ValueError(f"rate is {rate!r}; give the number of frames in a second")
    bands = {
        name: coded_labels(argument, _kept_as_given(labels), (len(values),), missing_label)
        for name, argument, labels in [
            ("stamps", "stamps", stamps),
            ("true", "truth", truth),
            ("predicted", "predicted", predicted),
        ]
        if labels is not None
    }
    classes = in_legend_order(label for found, _ in bands.values() for label in found)
    colours = palette(len(classes))
    edges = np.arange(len(values) + 1) / (rate or 1)
    figure, (above, below) = make_panels(axes, 2, 1, (10, 3.6))
    _draw_signal(above, edges[:-1], values.reshape(len(values), -1)[:, :_MAX_CHANNELS])
    for height, (name, (found, codes)) in enumerate(bands.items()):
        paint = colours[[classes.index(label) for label in found]]
        if name == "stamps":
            at = np.flatnonzero(codes >= 0)
            below.scatter(edges[at], np.full(len(at), height), marker="v", color=paint[codes[at]])
        else:
            _draw_band(below, edges, codes, paint, height)
    above.set_xlim(0, edges[-1])
    below.set(xlim=(0, edges[-1]), ylim=(max(len(bands), 1) - 0.5, -0.5))
    below.set_xlabel("frames" if rate is None else "seconds")
    below.set_yticks(range(len(bands)), list(bands))
    if 0 < len(classes) <= MAX_NAMES:
        handles = [Patch(color=colour) for colour in colours]
        add_legend(above, handles, classes, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _kept_as_given(labels: Any) -> Any:
    """NumPy would turn a NaN among strings into the text "nan"."""
    return labels if isinstance(labels, np.ndarray) else np.array(labels, object)


def _draw_signal(panel: Axes, times: NDArray, channels: NDArray) -> None:
    for k, channel in enumerate(np.ma.masked_invalid(channels).T):
        spread = channel.max() - channel.min()
        panel.plot(times, (channel - channel.min()) / (spread or 1) - k, color="0.3", linewidth=0.5)
    panel.set_yticks([])
    panel.tick_params(labelbottom=False)
    panel.set_ylabel("signal")


def _draw_band(panel: Axes, edges: NDArray, codes: NDArray, paint: NDArray, height: int) -> None:
    borders = np.flatnonzero(np.r_[True, codes[1:] != codes[:-1], True])
    labelled = codes[borders[:-1]] >= 0
    starts, stops = borders[:-1][labelled], borders[1:][labelled]
    spans = list(zip(edges[starts], edges[stops] - edges[starts], strict=True))
    panel.broken_barh(spans, (height - 0.4, 0.8), facecolors=paint[codes[starts]])
