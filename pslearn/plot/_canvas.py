"""What all pictures share: panels, the colours of labels, legends and literal text."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray

from pslearn.annotation import is_blank

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


_MAX_TEXT = 40


MAX_NAMES = 60  # beyond this, names along an axis or in a legend cannot be read


def make_panels(
    axes: Sequence[Axes] | None, n_rows: int, n_columns: int, size: tuple[float, float]
) -> tuple[Figure, list[Axes]]:
    if axes is None:
        figure, made = plt.subplots(
            n_rows, n_columns, figsize=size, layout="constrained", squeeze=False
        )
        return figure, list(made.ravel())
    if len(axes) != n_rows * n_columns:
        raise ValueError(f"axes has {len(axes)} entries; give {n_rows * n_columns}, one a panel")
    return axes[0].figure.figure, list(axes)


def coded_labels(
    name: str, labels: ArrayLike, shape: tuple[int, ...], missing_label: Any
) -> tuple[list[Any], NDArray]:
    """The labels that occur, and each part's place among them or -1."""
    array: np.ma.MaskedArray = np.ma.asarray(labels)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; give {shape}, as for what it labels")
    missing = missing_label if isinstance(missing_label, list | tuple | set) else [missing_label]
    shown = ~np.ma.getmaskarray(array)
    if array.dtype == object:
        seen: dict[Any, int] = {}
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


def _key(label: Any) -> Any:
    """A hashable stand-in that is drawn as the label should be."""
    if isinstance(label, dict):  # a soft label or a crowd's votes: too many to tell apart
        return "(weak label)"
    if isinstance(label, set):
        return frozenset(label)
    return None if is_blank(label) else label


def in_legend_order(labels: Iterable[Any]) -> list[Any]:
    """The distinct labels: numbers by value, then the others by their text."""
    return sorted(
        dict.fromkeys(labels),
        key=lambda label: (0, label) if isinstance(label, int | float) else (1, str(label)),
    )


def palette(n: int) -> NDArray:
    if n > 20:
        return plt.get_cmap("turbo")(np.linspace(0, 1, n))
    return plt.get_cmap("tab10" if n <= 10 else "tab20")(np.arange(n))


def add_legend(panel: Axes, handles: list[Patch], labels: list[Any], **placing: Any) -> None:
    # The names go in afterwards, since Matplotlib leaves out those that begin with an underscore.
    legend = panel.legend(
        handles, ["-"] * len(handles), ncols=(len(handles) + 11) // 12, frameon=False, **placing
    )
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set(text=as_text(label), **LITERAL)


def as_text(label: Any) -> str:
    text = str(set(label) if isinstance(label, frozenset) else label)
    text = text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 1] + "…"
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
