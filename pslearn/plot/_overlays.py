"""Masks, scribbles and landmarks, drawn over their image."""

from collections.abc import Sequence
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


def segmentation(
    image: ArrayLike,
    scribbles: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    missing_label: Any = -1,
    axes: Sequence[Axes] | None = None,
) -> Figure:
    """Show an image, the scribbles on it and a predicted mask, side by side.

    Parameters
    ----------
    image : (H, W), (H, W, 1), (H, W, 3) or (H, W, 4) array
    scribbles, mask : (H, W) arrays of labels, optional
        A label has the same colour in both.
    missing_label : label or list of labels
        Not drawn, like ``None``, NaN and masked entries.
    axes : sequence of Axes, optional
        One for each array given.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn import plot
    >>> image = np.eye(4)
    >>> figure = plot.segmentation(image, mask=image > 0)
    >>> [panel.get_title() for panel in figure.axes]
    ['Image', 'Mask']
    """
    picture = _picture(image)
    layers = {
        title: coded_labels(title.lower(), labels, picture.shape[:2], missing_label)
        for title, labels in [("Scribbles", scribbles), ("Mask", mask)]
        if labels is not None
    }
    classes = in_legend_order(label for found, _ in layers.values() for label in found)
    colours = palette(len(classes))
    aspect = np.clip(picture.shape[0] / picture.shape[1], 0.3, 2)
    figure, panels = make_panels(
        axes, 1, 1 + len(layers), (3.4 * len(layers) + 4.4, 3.4 * aspect + 0.5)
    )
    for panel, title in zip(panels, ["Image", *layers], strict=True):
        _show(panel, picture)
        panel.set_title(title)
        if title in layers:
            found, codes = layers[title]
            paint = np.zeros((len(found) + 1, 4), np.float32)  # code -1 takes the clear last row
            paint[:-1] = colours[[classes.index(label) for label in found]]
            paint[:-1, 3] = 1 if title == "Scribbles" else 0.55
            panel.imshow(paint[codes])
    if 0 < len(classes) <= MAX_NAMES:
        handles = [Patch(color=colour) for colour in colours]
        add_legend(panels[-1], handles, classes, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def landmarks(
    image: ArrayLike,
    points: ArrayLike,
    *,
    truth: ArrayLike | None = None,
    edges: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Show predicted points on an image.

    Parameters
    ----------
    image : (H, W), (H, W, 1), (H, W, 3) or (H, W, 4) array
    points : (n, 2) array
        ``(x, y)`` in pixels.
    truth : (n, 2) array, optional
        The true positions, drawn as crosses. NaN marks one that is not known.
    edges : (m, 2) array of int, optional
        Pairs of points to join.
    ax : Axes, optional

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn import plot
    >>> figure = plot.landmarks(np.eye(9), [[2, 2], [6, 2], [4, 6]], edges=[[0, 2], [1, 2]])
    """
    picture, places = _picture(image), np.asarray(points, float)
    if places.ndim != 2 or places.shape[1] != 2:
        raise ValueError(f"points has shape {places.shape}; give one (x, y) row for each point")
    if truth is not None and np.shape(truth) != places.shape:
        raise ValueError(f"truth has shape {np.shape(truth)}; give {places.shape}, as for points")
    pairs = np.asarray(edges) if edges is not None and np.size(edges) else np.empty((0, 2), int)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise ValueError(f"edges is a {pairs.shape} array of {pairs.dtype}; give pairs of integers")
    if (outside := pairs[(pairs < 0) | (pairs >= len(places))]).size:
        raise ValueError(f"edges names point {outside[0]}; use 0 to {len(places) - 1}")
    figure, (ax,) = make_panels(None if ax is None else [ax], 1, 1, (4, 4))
    _show(ax, picture)
    for pair in pairs:
        ax.plot(*places[pair].T, color="tab:orange", linewidth=1)
    if truth is not None:
        ax.scatter(*np.asarray(truth, float).T, marker="+", color="cyan", label="true", zorder=3)
    ax.scatter(places[:, 0], places[:, 1], s=16, color="tab:orange", label="predicted", zorder=3)
    if truth is not None:
        ax.legend(loc="lower right", fontsize="x-small")
    return figure


def _picture(image: ArrayLike) -> NDArray:
    """Grey levels, or colours as bytes or in [0, 1]."""
    picture = np.asarray(image)
    if picture.ndim == 3 and picture.shape[2] == 1:
        picture = picture[..., 0]
    if picture.ndim < 2 or picture.shape[2:] not in [(), (3,), (4,)] or not picture.size:
        raise ValueError(
            f"image has shape {np.shape(image)}; give the picture itself and not its features, "
            "or one slice of a stack: (height, width), or (height, width, 3 or 4)"
        )
    if picture.ndim == 2 or picture.dtype == np.uint8:
        return picture
    picture = picture.astype(np.float32)
    low, high = min(np.nanmin(picture), 0), max(np.nanmax(picture), 1)
    return (picture - low) / (high - low)


def _show(panel: Axes, picture: NDArray) -> None:
    panel.imshow(picture, cmap="gray")
    panel.set_axis_off()
