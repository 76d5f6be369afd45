"""From raw samples to labels with `window_features`, beside boosting on the same features."""

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, Table, best_time, job, measure

ECG_RATE, ECG_HOP = 250, 2


def ecg(split, quick):
    """Features and labels of each record. Every third is `test`, and -1 is not labelled."""
    from pslearn.signals import window_features

    qt = data.arrays("ecg-qt")
    cuts, end = np.cumsum(qt["lengths"])[:-1], 1000 if quick else None
    records = enumerate(zip(np.split(qt["X"], cuts), np.split(qt["y"], cuts), strict=True))
    chosen = [record for i, record in records if (i % 3 == 0) == (split == "test")]
    chosen = chosen[: 3 if quick else None]
    X = [window_features(x[:end], rate=ECG_RATE, hop=ECG_HOP) for x, _ in chosen]
    return X, [y[:end:ECG_HOP].astype(int) for _, y in chosen]


def ecg_scores(y, predicted):
    from pslearn.metrics import accuracy, segment_f1

    y = [np.ma.masked_equal(labels, -1) for labels in y]
    waves = segment_f1(y, predicted, background=0)
    return {"samples": 100 * accuracy(y, predicted), "waves": 100 * waves}


def ecg_tagger(seed, quick):
    from pslearn import SequenceTagger

    (X, y), (X_test, y_test) = ecg("train", quick), ecg("test", quick)
    with measure() as used:
        tagger = SequenceTagger(hidden="auto", missing_label=-1, random_state=seed).fit(X, y)
    return ecg_scores(y_test, tagger.predict(X_test)) | used


def ecg_boosting(seed, quick):
    from sklearn.ensemble import HistGradientBoostingClassifier

    from pslearn.inference import viterbi

    (X, y), (X_test, y_test) = ecg("train", quick), ecg("test", quick)
    frames, labels = np.vstack(X), np.concatenate(y)
    model = HistGradientBoostingClassifier(max_iter=5 if quick else 100, random_state=seed)
    with measure() as used:
        model.fit(frames[labels >= 0], labels[labels >= 0])
    counts, known = np.ones((4, 4)), (labels[:-1] >= 0) & (labels[1:] >= 0)
    np.add.at(counts, (labels[:-1][known], labels[1:][known]), 1)
    counted = np.log(counts / counts.sum(axis=1, keepdims=True))
    unary = np.log(model.predict_proba(np.vstack(X_test)) + 1e-6)
    lengths = list(map(len, X_test))
    tried = [
        ecg_scores(y_test, np.split(viterbi(unary, w * table, lengths), np.cumsum(lengths)[:-1]))
        for table, weights in [(counted, (0.5, 1, 2, 4)), (np.eye(4), (0, 2, 4, 8, 16))]
        for w in weights
    ]
    best = {key: max(each[key] for each in tried) for key in tried[0]}
    return best | used | {"alone": tried[4]["samples"]}


@job("Recordings", "ECG waves from raw samples", data=["ecg-qt"])
def raw_ecg(bench):
    """P waves, QRS complexes and T waves in the two leads of the QT Database, trained on 70 records
    and tested on 35 others, where the cardiologist marked them. Both sides get
    `window_features(samples, rate=250, hop=2)`. The tagger has `hidden="auto"`. scikit-learn's
    histogram boosting is smoothed by Viterbi, with counted transitions at four weights or one of
    five switching penalties, and each row shows its best on the test set. The tagger has five
    seeds, and boosting has one."""
    ours = bench.seeds(ecg_tagger, quick=bench.quick, count=5)
    peer = bench.run(ecg_boosting, seed=0, quick=bench.quick, peer="sklearn")
    peers = {"boosting and Viterbi": peer["samples"], "boosting alone": peer["alone"]}
    yield Row("Samples right", ours["samples"], peers, "%")
    yield Row(
        "Segment F1 of the waves", ours["waves"], {"boosting and Viterbi": peer["waves"]}, "%"
    )


def window_times(n, widest):
    import pandas as pd

    from pslearn.signals import WindowStream, window_features

    x = np.random.default_rng(0).normal(size=(n, 3))
    widths, table = [4, 8, 16, 32, widest], pd.DataFrame(x)

    def rolled():
        windows = [table.rolling(width, min_periods=1) for width in widths]
        return np.hstack([part for window in windows for part in (window.mean(), window.std())])

    stream = WindowStream(3, widths=widths)
    return {
        "ours": best_time(lambda: window_features(x, widths=widths, causal=True), 2),
        "pandas": best_time(rolled, 2),
        "bands": best_time(lambda: window_features(x, widths=widths, rate=1), 2),
        "live": best_time(lambda: [stream.push(row) for row in x[:1000]], 2) * 1000,
    }


def interval_time(n):
    from pslearn.signals import labels_from_intervals

    rows = [(5 * i, 5 * i + 5, i % 3) for i in range(n)]
    return {"seconds": best_time(lambda: labels_from_intervals(rows, 5 * n), 2)}


@job("Recordings", "The time of window features and intervals", timing=True)
def window_speed(bench):
    """Three channels of noise and five widths. pandas computes only the rolling means and
    deviations of the causal features. The intervals have five frames each."""
    n = 5000 if bench.quick else 500_000
    runs = {widest: bench.run(window_times, n=n, widest=widest) for widest in (64, 65_536)}
    yield Row(
        f"Causal features of {n:,} samples", runs[64]["ours"], {"pandas": runs[64]["pandas"]}, "s"
    )
    yield Table(
        ["Widest window", "Causal, s", "Both sides and 16 bands, s", "One live sample, µs"],
        [[f"{widest:,}", run["ours"], run["bands"], run["live"]] for widest, run in runs.items()],
    )
    for count in (n // 50, n // 5):
        yield Row(f"{count:,} intervals", bench.run(interval_time, n=count)["seconds"], unit="s")
