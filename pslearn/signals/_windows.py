"""Features of the windows around each frame, for a whole signal or a live one."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._common import is_a
from pslearn._core.windows import WindowSums
from pslearn.annotation import show
from pslearn.signals._samples import as_samples, index_times, with_gaps
from pslearn.signals._timeline import check_rate
from pslearn.signals._times import Times

_NARROWEST, _N_WIDTHS, _N_BANDS = 4, 5, 16


def window_features(
    samples: Any,
    *,
    rate: float | None = None,
    hop: int = 1,
    widths: int | Sequence[int] | None = None,
    causal: bool = False,
) -> Any:
    """A row of features for each sample of one recording, or for every ``hop`` of them.

    Row ``i`` describes sample ``i * hop`` by the windows that end and that begin there: each
    channel's means and spreads, and how rough and how unusual the channels are together. Time and
    memory are linear in the length, whatever the widths.

    Parameters
    ----------
    samples : (n_samples,) or (n_samples, n_channels) array, series or data frame
        NaN is a dropped sample, which keeps the value before it. An index of datetimes or
        timedeltas gives the rate, and its gaps are dropped samples too.
    rate : float, optional
        Samples in a second. With it, each channel also gets the strength of 16 bands, from half
        the rate down to one cycle in the widest window.
    hop : int, default 1
    widths : int or list of int, optional
        In samples. By default there are five that double, from ``hop`` or 4, whichever is larger.
    causal : bool, default False
        Use no sample after the row's own. `WindowStream` gives the same rows for a live signal.

    Returns
    -------
    (ceil(n_samples / hop), n_features) float32 array
        For pandas, a data frame with named columns and every ``hop``-th entry of the index.

    Examples
    --------
    >>> window_features(np.sin(np.arange(1000)), rate=100, hop=10).shape
    (100, 63)
    """
    values, times = as_samples(samples), index_times(samples)
    plan = WindowPlan.of(rate, hop, widths, causal, has_times=times is not None)
    features = plan.features(values, times, rate)
    if not hasattr(samples, "iloc"):
        return features
    import pandas

    table = samples.to_frame() if samples.ndim == 1 else samples
    return pandas.DataFrame(features, table.index[::hop], plan.names(table.columns), copy=False)


class WindowStream:
    """The rows of ``window_features(..., causal=True)`` for a signal that is still arriving.

    Its memory, and its time for each sample, do not grow.

    Parameters
    ----------
    n_channels : int, default 1
    rate, hop, widths : as in `window_features`

    Examples
    --------
    >>> windows = WindowStream(2, hop=2)
    >>> [len(windows.push(sample)) for sample in [(0.1, 5), (0.3, 4), (0.2, 6)]]
    [1, 0, 1]
    """

    def __init__(
        self,
        n_channels: int = 1,
        *,
        rate: float | None = None,
        hop: int = 1,
        widths: int | Sequence[int] | None = None,
    ) -> None:
        self.n_channels = _count("n_channels", n_channels)
        self._plan = WindowPlan.of(rate, hop, widths, causal=True)
        self._sums = self._plan.sums(np.full(n_channels, np.nan), max(self._plan.widths))

    def push(self, samples: ArrayLike) -> NDArray[np.float32]:
        """Take one sample or several, and return the (n_rows, n_features) rows that are due."""
        values = as_samples([samples] if np.isscalar(samples) else samples)
        if self.n_channels > 1 and (np.ndim(samples) == 1 and len(values) in (0, self.n_channels)):
            values = values.reshape(-1, self.n_channels)
        if values.shape[1] != self.n_channels:
            raise ValueError(
                f"This stream has n_channels={self.n_channels}, but the samples have the shape "
                f"{np.shape(samples)}. Give one sample, or a row for each."
            )
        hop = self._plan.hop
        frames = np.arange(-self._sums.n_seen % hop, len(values), hop, dtype=np.int64)
        return self._sums.features(values, frames)


@dataclass(frozen=True)
class WindowPlan:
    """Which features a row has."""

    hop: int
    widths: tuple[int, ...]
    causal: bool
    has_bands: bool

    @classmethod
    def of(cls, rate: Any, hop: Any, widths: Any, causal: bool, has_times: bool = False) -> Self:
        check_rate(rate)
        hop = _count("hop", hop)
        if widths is None:
            widths = [max(hop, _NARROWEST) << doublings for doublings in range(_N_WIDTHS)]
        counts = {_count("Each of widths", w) for w in (widths if np.ndim(widths) else [widths])}
        if not counts:
            raise ValueError("widths is empty. Give the samples in each window, such as [8, 32].")
        return cls(hop, tuple(sorted(counts)), bool(causal), rate is not None or has_times)

    def features(
        self, values: NDArray[np.float64], times: Times | None, rate: float | None
    ) -> NDArray[np.float32]:
        if times is None:
            frames = np.arange(0, len(values), self.hop, dtype=np.int64)
        else:
            values, places = with_gaps(values, times, rate, self.widths[-1])
            frames = places[:: self.hop].copy()
        held = np.full(values.shape[1], np.nan)
        if not self.causal and len(values):
            held = values[np.isnan(values).argmin(axis=0), np.arange(len(held))]
        return self.sums(held, max(len(values), 1)).features(values, frames)

    def sums(self, held: NDArray[np.float64], length: int) -> WindowSums:
        """The kernel, with no window longer than the signal, which changes no feature."""
        periods, octaves = self._bands()
        angles = 2 * np.pi / periods
        # Bristow-Johnson's band-pass. Each of the two passes is half as wide again as the band.
        alpha = np.sin(angles) * np.sinh(np.log(2) / 2 * 1.5 * octaves * angles / np.sin(angles))
        filters = np.column_stack([alpha, -2 * np.cos(angles), 1 - alpha]) / (1 + alpha[:, None])
        # A band's strength needs about two cycles on each side.
        windows = np.searchsorted(self.widths[:-1], 2 * periods).astype(np.int64)
        widths = np.array([min(width, length) for width in self.widths], np.int64)
        return WindowSums(held, widths, self.causal, filters, windows)

    def names(self, channels: Sequence[Any]) -> list[str]:
        def each(feature: str) -> list[str]:
            return [f"{channel} {feature}" for channel in channels]

        names = [*each("value"), *each("missing")]
        for width in self.widths:
            for side in (f"before {width}", f"after {width}")[: 1 if self.causal else 2]:
                names += [*each(f"mean {side}"), f"roughness {side}", f"contrast {side}"]
            names += [*each(f"spread {width}"), f"level {width}"]
            names += [] if self.causal else [f"slope {width}"]
        return names + [name for p in self._bands()[0] for name in each(f"period {p:.3g}")]

    def _bands(self) -> tuple[NDArray[np.float64], float]:
        """The period at the middle of each band, in samples, and the octaves that a band spans."""
        octaves = float(np.log2(max(self.widths[-1], _N_BANDS) / 2)) / _N_BANDS
        return 2 * 2 ** (octaves * (np.arange(_N_BANDS * self.has_bands) + 0.5)), octaves


def _count(name: str, value: Any) -> int:
    if not (is_a(Integral, value) and value > 0):
        raise ValueError(f"{name} must be a whole number from 1, got {show(value)}.")
    return int(value)
