"""Pictures of masks, landmarks, training histories and matrices. Needs the ``plot`` extra.

Each function returns a Matplotlib figure, and draws in axes of yours if you pass them.
"""

from collections.abc import Iterable as _Iterable
from collections.abc import Sequence as _Sequence
from itertools import groupby as _groupby
from typing import Any as _Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn.annotation import is_blank

try:
    from matplotlib import pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
except ImportError as error:
    raise ImportError(
        'pslearn.plot needs Matplotlib. In a checkout of pslearn, run: pip install ".[plot]"'
    ) from error

__all__ = ["history", "landmarks", "matrix", "segmentation"]

_LITERAL: dict[str, _Any] = {"parse_math": False, "usetex": False}
_MAX_TEXT = 40
_MAX_NAMES = 60  # beyond this, names along an axis or in a legend cannot be read
_MAX_NUMBERED = 12


def segmentation(
    image: ArrayLike,
    scribbles: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    missing_label: _Any = -1,
    axes: _Sequence[Axes] | None = None,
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
        title: _labels(title.lower(), labels, picture.shape[:2], missing_label)
        for title, labels in [("Scribbles", scribbles), ("Mask", mask)]
        if labels is not None
    }
    classes = list(dict.fromkeys(label for found, _ in layers.values() for label in found))
    classes.sort(
        key=lambda label: (0, label) if isinstance(label, int | float) else (1, str(label))
    )
    colours = _palette(len(classes))
    aspect = np.clip(picture.shape[0] / picture.shape[1], 0.3, 2)
    figure, panels = _panels(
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
    if 0 < len(classes) <= _MAX_NAMES:
        handles = [Patch(color=colour) for colour in colours]
        _legend(panels[-1], handles, classes, loc="upper left", bbox_to_anchor=(1, 1))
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
    figure, (ax,) = _panels(None if ax is None else [ax], 1, 1, (4, 4))
    _show(ax, picture)
    for pair in pairs:
        ax.plot(*places[pair].T, color="tab:orange", linewidth=1)
    if truth is not None:
        ax.scatter(*np.asarray(truth, float).T, marker="+", color="cyan", label="true", zorder=3)
    ax.scatter(places[:, 0], places[:, 1], s=16, color="tab:orange", label="predicted", zorder=3)
    if truth is not None:
        ax.legend(loc="lower right", fontsize="x-small")
    return figure


def history(records: _Any, *, axes: _Sequence[Axes] | None = None) -> Figure:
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
    figure, panels = _panels(axes, n_rows, 1, (6.4, 1.2 + 2.2 * n_rows))
    stages = list(dict.fromkeys(record["stage"] for record in records))
    colours = _palette(len(stages))
    for stage, run in _groupby(records, lambda record: record["stage"]):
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
    _legend(panels[0], [Patch(color=colour) for colour in colours], stages, loc="upper right")
    return figure


def matrix(
    values: ArrayLike,
    rows: _Iterable[_Any] | None = None,
    columns: _Iterable[_Any] | None = None,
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
    figure, (ax,) = _panels(None if ax is None else [ax], 1, 1, (width + 1.2, height))
    signed = bool((table.filled(0) < 0).any())
    top = float(np.abs(table.filled(0)).max()) or 1.0
    colours = plt.get_cmap("RdBu_r" if signed else "Blues").with_extremes(bad="0.6")
    shown = ax.imshow(table, cmap=colours, vmin=-top * signed, vmax=top, aspect="auto")
    figure.colorbar(shown, ax=ax)
    for axis, names, count in zip([ax.yaxis, ax.xaxis], [down, across], table.shape, strict=True):
        if count <= _MAX_NAMES:
            texts = [_text(name) for name in names or range(count)]
            upright = axis is ax.xaxis and max(map(len, texts)) > 3
            axis.set_ticks(range(count), texts, rotation=90 * upright, **_LITERAL)
    ax.set_ylabel(_text(ylabel), **_LITERAL)
    ax.set_xlabel(_text(xlabel), **_LITERAL)
    if max(table.shape) <= _MAX_NUMBERED:
        for (i, j), value in np.ma.ndenumerate(table):
            ink = "white" if abs(value) > 0.6 * top else "black"
            ax.text(j, i, f"{value:.2g}", ha="center", va="center", color=ink, fontsize="x-small")
    return figure


def _panels(
    axes: _Sequence[Axes] | None, n_rows: int, n_columns: int, size: tuple[float, float]
) -> tuple[Figure, list[Axes]]:
    if axes is None:
        figure, made = plt.subplots(
            n_rows, n_columns, figsize=size, layout="constrained", squeeze=False
        )
        return figure, list(made.ravel())
    if len(axes) != n_rows * n_columns:
        raise ValueError(f"axes has {len(axes)} entries; give {n_rows * n_columns}, one a panel")
    return axes[0].figure.figure, list(axes)


def _picture(image: ArrayLike) -> NDArray:
    """Grey levels, or colours as bytes or in [0, 1]."""
    picture = np.asarray(image)
    if picture.ndim == 3 and picture.shape[2] == 1:
        picture = picture[..., 0]
    if picture.ndim < 2 or picture.shape[2:] not in [(), (3,), (4,)] or not picture.size:
        raise ValueError(
            f"image has shape {np.shape(image)}; give the picture itself and not its features: "
            "(height, width), or (height, width, 3 or 4)"
        )
    if picture.ndim == 2 or picture.dtype == np.uint8:
        return picture
    picture = picture.astype(np.float32)
    low, high = min(np.nanmin(picture), 0), max(np.nanmax(picture), 1)
    return (picture - low) / (high - low)


def _show(panel: Axes, picture: NDArray) -> None:
    panel.imshow(picture, cmap="gray")
    panel.set_axis_off()


def _labels(
    name: str, labels: ArrayLike, shape: tuple[int, ...], missing_label: _Any
) -> tuple[list[_Any], NDArray]:
    """The labels that occur, and each pixel's place among them or -1."""
    array: np.ma.MaskedArray = np.ma.asarray(labels)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; give {shape}, as for the image")
    missing = missing_label if isinstance(missing_label, list | tuple | set) else [missing_label]
    shown = ~np.ma.getmaskarray(array)
    if array.dtype == object:
        seen: dict[_Any, int] = {}
        keys = map(_key, array.data[shown])
        inverse = np.array([seen.setdefault(key, len(seen)) for key in keys], int)
        distinct = list(seen)
    else:
        unique, inverse = np.unique(array.data[shown], return_inverse=True)
        distinct = unique.tolist()
    known = np.array([v is not None and v == v and v not in missing for v in distinct], bool)
    codes = np.full(shape, -1, np.int32)
    codes[shown] = np.where(known, known.cumsum() - 1, -1)[inverse]
    return [label for label, keep in zip(distinct, known, strict=True) if keep], codes


def _key(label: _Any) -> _Any:
    """A hashable stand-in that is drawn as the label should be."""
    if isinstance(label, dict):  # a soft label or a crowd's votes: too many to tell apart
        return "(weak label)"
    if isinstance(label, set):
        return frozenset(label)
    return None if is_blank(label) else label


def _palette(n: int) -> NDArray:
    if n > 20:
        return plt.get_cmap("turbo")(np.linspace(0, 1, n))
    return plt.get_cmap("tab10" if n <= 10 else "tab20")(np.arange(n))


def _legend(panel: Axes, handles: list[Patch], labels: list[_Any], **placing: _Any) -> None:
    # The names go in afterwards, since Matplotlib leaves out those that begin with an underscore.
    legend = panel.legend(
        handles, ["-"] * len(handles), ncols=(len(handles) + 11) // 12, frameon=False, **placing
    )
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set(text=_text(label), **_LITERAL)


def _text(label: _Any) -> str:
    text = str(set(label) if isinstance(label, frozenset) else label)
    text = text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 1] + "…"
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
