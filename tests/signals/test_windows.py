import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from pslearn import SequenceTagger
from pslearn.signals import WindowStream, labels_from_intervals, window_features


def walk(n=150, n_channels=2, seed=0):
    return np.random.default_rng(seed).normal(size=(n, n_channels)).cumsum(axis=0)


def slow_features(x, widths, causal, has_bands):
    """Models that users have stored depend on these definitions."""
    missing = np.isnan(x)
    x = pd.DataFrame(x).ffill().bfill().to_numpy()
    steps = np.diff(x, axis=0, prepend=x[:1]) ** 2
    octaves, bands = np.log2(max(widths[-1], 16) / 2) / 16, []
    for period in 2 * 2 ** (octaves * (np.arange(16 * has_bands) + 0.5)):
        angle = 2 * np.pi / period
        alpha = np.sin(angle) * np.sinh(np.log(2) * 0.75 * octaves * angle / np.sin(angle))
        b, a = [alpha, 0, -alpha], [1 + alpha, -2 * np.cos(angle), 1 - alpha]
        power = lfilter(b, a, lfilter(b, a, x - x[0], axis=0), axis=0) ** 2
        bands.append((power, next((w for w in widths if w >= 2 * period), widths[-1])))

    def row(t):
        def sides(values, width):
            windows = [values[max(t - width + 1, 0) : t + 1], values[t : t + width]]
            return np.array([window.mean(axis=0) for window in windows[: 2 - causal]])

        def both(values, width):
            return sides(values, width).mean(axis=0)

        def variance(width):
            return both((x - both(x, width)) ** 2, width)

        def pooled(power, unit):
            return np.mean(np.divide(power, unit, out=np.zeros(len(unit)), where=rough > 0)) ** 0.25

        rough = both(steps, widths[-1])
        unit = np.maximum(variance(widths[-1]), rough / 1024)
        found = [x[t], both(missing, widths[0])]
        for width in widths:
            means = sides(x, width)
            for mean, step in zip(means, sides(steps, width), strict=True):
                found += [mean, pooled(step, rough), pooled((mean - x[t]) ** 2, unit)]
            level = both(x, width) - both(x, widths[-1])
            found += [variance(width) ** 0.25, pooled(level**2, unit)]
            found += [] if causal else [pooled((means[1] - means[0]) ** 2, unit)]
        return np.hstack(found + [both(power, width) ** 0.25 for power, width in bands])

    return np.array([row(t) for t in range(len(x))])


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("widths", "hop", "rate"), [([1, 3, 7], 1, None), ([5, 24, 900], 4, 50)])
def test_features_are_those_of_each_window_taken_alone(causal, widths, hop, rate):
    x = walk(60)
    x[[5, 20, 21, 22, 59], [0, 1, 1, 1, 0]], x[30:50, 0] = np.nan, 2.5
    found = window_features(x, widths=widths, hop=hop, rate=rate, causal=causal)
    expected = slow_features(x, widths, causal, rate is not None)[::hop]
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("hop", [1, 7])
@pytest.mark.parametrize("size", [1, 5, 1000])
def test_a_live_signal_gives_the_causal_rows_however_it_is_cut(hop, size):
    x = walk(300)
    x[:9, 0], x[100:140] = np.nan, np.nan
    stream = WindowStream(2, rate=10, hop=hop)
    pieces = x if size == 1 else [x[:0], *np.split(x, range(size, len(x), size))]
    live = np.vstack([stream.push(piece) for piece in pieces])
    assert np.array_equal(live, window_features(x, rate=10, hop=hop, causal=True))


def test_a_stream_takes_single_numbers_and_is_unchanged_by_what_it_refuses():
    stream, x = WindowStream(), walk(5, 1)[:, 0]
    rows = [stream.push(x[0])]
    for wrong in ([[1, 2]], [1, np.inf]):
        with pytest.raises(ValueError, match=r"n_channels=1|finite"):
            stream.push(wrong)
    assert np.array_equal(np.vstack([*rows, stream.push(x[1:])]), window_features(x, causal=True))


def test_an_offset_or_an_old_spike_costs_no_precision():
    x = walk(1000, 1)
    spreads = [f"0 spread {width}" for width in (4, 64)]
    plain = window_features(pd.DataFrame(x))[spreads]
    np.testing.assert_allclose(window_features(pd.DataFrame(x + 1e9))[spreads], plain, rtol=1e-4)
    x[[0, 100]] = [[1e30], [-3e29]]
    np.testing.assert_allclose(window_features(pd.DataFrame(x))[spreads][200:], plain[200:], 1e-5)


def test_the_pooled_features_do_not_depend_on_a_channels_unit_or_sign():
    one, other = (window_features(pd.DataFrame(walk() * gain)) for gain in (1, [-1e6, 1e-9]))
    pooled = one.filter(regex="^[a-z]").columns
    assert len(pooled) == 30
    np.testing.assert_allclose(one[pooled], other[pooled], atol=1e-4)


@pytest.mark.parametrize("period", [3, 10, 40])
def test_a_tone_is_strongest_in_the_band_of_its_period(period):
    tone = pd.Series(np.sin(2 * np.pi * np.arange(2000) / period))
    strongest = window_features(tone, rate=1).filter(like="period").iloc[1000].idxmax()
    assert float(strongest.split()[-1]) == pytest.approx(period, rel=0.12)


@pytest.mark.parametrize(
    "x",
    [[], [3], np.zeros((0, 2)), np.full((9, 2), np.nan), np.ones(9, bool), [np.nan, None, 1, 2]],
)
@pytest.mark.parametrize("causal", [False, True])
def test_short_flat_and_empty_signals_give_finite_rows_of_the_usual_width(x, causal):
    found = window_features(x, rate=1, causal=causal)
    usual = window_features(walk(9, np.ndim(x)), rate=1, causal=causal)
    assert found.shape == (len(x), usual.shape[1]) and np.isfinite(found).all()


def test_masked_and_nullable_samples_are_dropped_ones():
    expected = window_features([1, np.nan, 4])
    assert np.array_equal(window_features(np.ma.array([1, 9, 4], mask=[0, 1, 0])), expected)
    assert np.array_equal(window_features(pd.Series([1, None, 4], dtype="Int64")), expected)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-31 01:59:59", periods=150, freq="20ms", tz="Europe/Paris"),
        pd.timedelta_range(0, periods=150, freq="20ms"),
        pd.period_range("2024-01-01", periods=150, freq="D"),
    ],
)
def test_rows_that_a_time_index_skips_are_dropped_samples(index):
    x, kept = walk(), np.r_[:40, 47:150]
    found = window_features(pd.DataFrame(x, index, ["a", "b"]).iloc[kept], hop=2)
    x[40:47] = np.nan
    assert found.index.equals(index[kept][::2]) and found.columns.is_unique
    assert np.array_equal(found, window_features(x, rate=50)[kept][::2])


def test_a_long_pause_takes_no_memory():
    index = pd.to_datetime(np.r_[:50, 10**12 : 10**12 + 50], unit="ms")
    assert len(window_features(pd.DataFrame(walk(100), index))) == 100


def test_a_tagger_learns_from_a_data_frame_and_datetimes():
    index = pd.date_range("2024-03-01", periods=2000, freq="100ms", tz="UTC")
    is_loud = np.arange(2000) // 250 % 2
    noise = np.random.default_rng(0).normal(size=2000) * (1 + 4 * is_loud)
    X = window_features(pd.Series(noise, index, name="level"), hop=5)
    rows = [(t, t + pd.Timedelta("25s"), i % 2) for i, t in enumerate(index[::250])]
    y = labels_from_intervals(rows, times=X.index)
    assert y == is_loud[::5].tolist()
    assert SequenceTagger().fit([X[:200]], [y[:200]]).score([X[200:]], [y[200:]]) > 0.9


SECONDS = pd.to_datetime([0, 1, 2], unit="s")


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, np.inf], {}, "Sample 1 has inf in channel 0"),
        (np.zeros((2, 3, 4)), {}, "one recording"),
        ([[1, 2], [3]], {}, "one recording"),
        (["a"], {}, "one recording"),
        ([1j], {}, "one recording"),
        (pd.DataFrame({"when": SECONDS, "x": 1}), {}, r"set_index\('when'\)"),
        (pd.Series(1, SECONDS[::-1]), {}, "Entry 1 of the index .* must rise"),
        (pd.Series(1, SECONDS), {"rate": 50}, "times show 1 samples a second"),
        ([1], {"hop": 0.5}, "hop must be a whole number"),
        ([1], {"widths": [4, 0]}, "widths must be a whole number"),
        ([1], {"widths": []}, "widths is empty"),
        ([1], {"rate": -1}, "rate must be"),
    ],
)
def test_bad_input_is_refused(x, options, message):
    with pytest.raises(ValueError, match=message):
        window_features(x, **options)
