"""Learn to label a recording from one click in each segment, and draw the result.

    python examples/recording.py        # writes recording.png; needs the plot extra

A made-up wrist sensor gives one channel at 50 Hz while its wearer rests, walks, runs and cycles.
"""

import numpy as np

from pslearn import SequenceTagger, metrics, plot
from pslearn.annotation import Timestamps
from pslearn.signals import intervals_from_labels, labels_from_intervals, window_features

SAMPLE_RATE = 50
FRAME_RATE = 2
# For each activity: its beats a second, their size, and how many seconds it usually lasts.
ACTIVITIES = {
    "rest": (0.3, 0.1, 25),
    "walk": (1.9, 0.6, 40),
    "run": (2.7, 0.9, 20),
    "cycle": (1.3, 0.5, 50),
}


def record(rng, n_segments=12):
    """A signal, and its true table of (start, end, activity) in seconds."""
    pieces, table, name = [], [], None
    for _ in range(n_segments):
        name = str(rng.choice([other for other in ACTIVITIES if other != name]))
        beats, size, usual = ACTIVITIES[name]
        start, seconds = table[-1][1] if table else 0, round(usual * rng.uniform(0.6, 1.4))
        t = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
        pieces.append(size * np.sin(2 * np.pi * beats * rng.uniform(0.93, 1.07) * t))
        table.append((start, start + seconds, name))
    signal = np.concatenate(pieces)
    return signal + rng.normal(0, 1, len(signal)), table


def clicks(table, rng):
    """One moment of each segment, as rows of no length."""
    moments = [rng.uniform(start, end - 1) for start, end, _ in table]
    return [(moment, moment, row[2]) for moment, row in zip(moments, table, strict=True)]


def per_frame(tables, X):
    pairs = zip(tables, X, strict=True)
    return [labels_from_intervals(table, len(x), rate=FRAME_RATE) for table, x in pairs]


def main():
    rng = np.random.default_rng(0)
    signals, tables = zip(*(record(rng) for _ in range(12)), strict=True)
    hop = SAMPLE_RATE // FRAME_RATE
    X = [window_features(signal, rate=SAMPLE_RATE, hop=hop) for signal in signals]
    truth, stamps = per_frame(tables, X), per_frame([clicks(table, rng) for table in tables], X)

    print("On four new recordings, after 96 clicks on eight     frames  segment F1")
    for name, tagger in [
        ("clicks as labels of single frames", SequenceTagger()),
        ("Timestamps()", SequenceTagger(annotation=Timestamps())),
        ("Timestamps(), durations=True", SequenceTagger(annotation=Timestamps(), durations=True)),
    ]:
        found = tagger.fit(X[:8], stamps[:8]).predict(X[8:])
        frames, segments = metrics.accuracy(truth[8:], found), metrics.segment_f1(truth[8:], found)
        print(f"  {name:50} {frames:6.1%} {segments:11.1%}")

    marginals = tagger.predict_marginals(X[8:9])[0]
    for row in intervals_from_labels(found[0], marginals, tagger.classes_, rate=FRAME_RATE)[:4]:
        print(f"{row.start:6.1f} s to {row.end:6.1f} s  {row.label:6} {row.confidence:.0%} sure")
    figure = plot.segments(signals[8][::hop], truth[8], found[0], rate=FRAME_RATE)
    figure.suptitle("A new recording: every 25th sample, and its activities")
    figure.savefig("recording.png")


if __name__ == "__main__":
    main()
