"""Recordings: learning from one stamp in each segment, and the price of scoring durations."""

import numpy as np

from benchmarks import data
from benchmarks.harness import (
    Row,
    Table,
    best_time,
    cut_short,
    job,
    measure,
)

SWITCH_PENALTIES = (2, 4, 8, 16, 32)  # nats, for smoothing the forest


def motion(split, quick):
    """Recordings without their unlabelled frames. People whose number divides by 3 are `test`."""
    hapt = data.arrays("hapt")
    cuts = np.cumsum(hapt["lengths"])[:-1]
    X, y = np.split(hapt["X"].astype(np.float32), cuts), np.split(hapt["y"].astype(int), cuts)
    chosen = np.flatnonzero((hapt["people"] % 3 == 0) == (split == "test"))[: 2 if quick else None]
    return [X[i][y[i] > 0] for i in chosen], [y[i][y[i] > 0] for i in chosen]


def stamp_places(y, seed):
    """For each recording, one random frame of each segment."""
    rng = np.random.default_rng(seed)
    borders = (np.flatnonzero(np.r_[True, np.diff(labels) != 0, True]) for labels in y)
    return [rng.integers(b[:-1], b[1:]) for b in borders]


def nearest_stamp(y, places):
    return np.concatenate(
        [
            labels[at][np.searchsorted((at[:-1] + at[1:]) / 2, np.arange(len(labels)))]
            for labels, at in zip(y, places, strict=True)
        ]
    )


def scores(y, predicted):
    from pslearn.metrics import accuracy, edit_score, segment_f1

    named = {"frames": accuracy, "segments": segment_f1, "edit": edit_score}
    return {name: 100 * metric(y, predicted) for name, metric in named.items()}


def best_of(tried):
    return max(tried, key=lambda found: found["frames"] + found["segments"])


def ours(seed, durations, quick):
    """With `seed` None, every frame has its label."""
    from pslearn import SequenceTagger
    from pslearn.annotation import Timestamps

    (X, y), (X_test, y_test) = motion("train", quick), motion("test", quick)
    tagger = SequenceTagger(durations=durations)
    if seed is not None:
        tagger.set_params(annotation=Timestamps(), random_state=seed)
        y = [
            np.ma.array(labels, mask=~np.isin(np.arange(len(labels)), at))
            for labels, at in zip(y, stamp_places(y, seed), strict=True)
        ]
    return scores(y_test, tagger.fit(X, y).predict(X_test))


def timed_on_all_labels(seed, quick):
    from pslearn import SequenceTagger

    (X, y), (X_test, y_test) = motion("train", quick), motion("test", quick)
    tagger = SequenceTagger(random_state=seed)
    with measure() as used:
        tagger.fit(X, y)
    return scores(y_test, tagger.predict(X_test)) | used


@job("Recordings", "Motion with all labels", timing=True, data=["hapt"])
def motion_labelled(bench):
    """The recordings of `motion_stamps` with every frame labelled, and `SequenceTagger()`. The
    seed decides the pieces that its trials hold out."""
    found = bench.seeds(timed_on_all_labels, quick=bench.quick, count=5)
    yield Row("Frames right", found["frames"], unit="%")
    yield Row("Segment F1", found["segments"], unit="%")
    yield Row("`fit`", found["seconds"], unit="s")


def smoothed(log_chances, penalty):
    """Viterbi with one penalty for any change of label."""
    best, stays = log_chances[0], []
    for row in log_chances[1:]:
        switched = best.max() - penalty
        stays.append(np.where(best >= switched, np.arange(len(best)), best.argmax()))
        best = np.maximum(best, switched) + row
    path = [best.argmax()]
    for sources in reversed(stays):
        path.append(sources[path[-1]])
    return path[::-1]


def forest(seed, quick):
    from sklearn.ensemble import RandomForestClassifier

    (X, y), (X_test, y_test) = motion("train", quick), motion("test", quick)
    places = stamp_places(y, seed)
    frames, guessed = np.vstack(X), nearest_stamp(y, places)
    starts = np.cumsum([0, *map(len, y)])
    stamps = np.concatenate([start + at for start, at in zip(starts, places, strict=False)])
    tried = []
    for reach in (0, 4):
        rows = np.unique(np.clip(stamps[:, None] + np.arange(-reach, reach + 1), 0, starts[-1] - 1))
        model = RandomForestClassifier(10 if quick else 100, random_state=seed)
        model.fit(frames[rows], guessed[rows])
        chances = [np.log(model.predict_proba(x) + 1e-3) for x in X_test]
        for penalty in SWITCH_PENALTIES:
            tried.append(scores(y_test, [model.classes_[smoothed(c, penalty)] for c in chances]))
    return best_of(tried)


def hidden_markov(seed, quick):
    from hmmlearn.hmm import GaussianHMM

    (X, y), (X_test, y_test) = motion("train", quick), motion("test", quick)
    places = stamp_places(y, seed)
    frames, lengths = np.vstack(X).astype(float), list(map(len, X))
    stamps = np.vstack([x[at] for x, at in zip(X, places, strict=True)])
    classes, said = np.unique(
        np.concatenate([labels[at] for labels, at in zip(y, places, strict=True)]),
        return_inverse=True,
    )
    k = len(classes)
    path = np.searchsorted(classes, nearest_stamp(y, places))
    steps = np.full((k, k), 1e-3)
    np.add.at(steps, (path[:-1], path[1:]), 1)
    means = np.array([stamps[said == j].mean(axis=0) for j in range(k)], float)
    shared = np.cov((stamps - means[said]).T) + 1e-6 * np.eye(frames.shape[1])
    own = [(np.cov(stamps[said == j].T, ddof=0) + shared) / 2 for j in range(k)]
    tried = []
    for covariances in [shared] * k, own:
        model = GaussianHMM(k, "full", n_iter=2, init_params="", params="tmc")
        model.startprob_, model.transmat_ = np.full(k, 1 / k), steps / steps.sum(1, keepdims=True)
        model.means_, model.covars_ = means.copy(), np.array(covariances)
        tried.append(scores(y_test, [classes[model.predict(x)] for x in X_test]))
        if not quick:
            model.fit(frames, lengths)
            tried.append(scores(y_test, [classes[model.predict(x)] for x in X_test]))
    return best_of(tried)


@job("Recordings", "Motion from one stamp in each segment", data=["hapt"])
def motion_stamps(bench):
    """Twelve activities from a phone's accelerometer, tested on other people. A stamp is one random
    frame of each segment, about 3% of the frames; five draws of them. pslearn has its defaults and
    `Timestamps()`. Each peer is shown at the best of its settings on the test set. The forest
    learns from the stamps alone or with four frames on either side, and is smoothed by Viterbi
    with one of five penalties. hmmlearn's Gaussian model starts from the stamps, with one
    covariance or one for each class, and is tried before and after two rounds of Baum-Welch.
    Segment F1 is at overlap 0.5."""

    def draws(function, **options):
        seeds = range(1 if bench.quick else 5)
        runs = [bench.run(function, seed=seed, quick=bench.quick, **options) for seed in seeds]
        found = {key: [run[key] for run in runs] for key in ("frames", "segments", "edit")}
        return {key: None if None in values else values for key, values in found.items()}

    chain, lasting = draws(ours, durations=False), draws(ours, durations=True)
    peers = {
        "forest and Viterbi": draws(forest, peer="sklearn"),
        "hmmlearn": draws(hidden_markov, peer="hmmlearn"),
    }
    for name, key in [
        ("Frames right", "frames"),
        ("Segment F1", "segments"),
        ("Edit score", "edit"),
    ]:
        yield Row(name, chain[key], {peer: peers[peer][key] for peer in peers}, "%")
    beside = {"plain chain": chain["segments"]}
    yield Row("Segment F1, `durations=True`", lasting["segments"], beside, "%")
    if not bench.quick:
        chain, lasting = (
            bench.run(ours, seed=None, durations=d, quick=False) for d in (False, True)
        )
        beside = {"plain chain": chain["segments"]}
        yield Row("The same from all labels", lasting["segments"], beside, "%")


def cost_of(length, durations, stamps):
    from pslearn import SequenceTagger
    from pslearn.annotation import Timestamps
    from pslearn.datasets import make_recordings

    X, y = make_recordings(2, length, n_classes=8, n_features=16, duration=2000, noise=6)
    channel = Timestamps() if stamps else None
    y = channel.sample(y, random_state=0) if stamps else y
    tagger = SequenceTagger("likelihood", solver="lbfgs", alpha=1.0, max_iter=10, tol=0)
    tagger.set_params(annotation=channel, durations=durations)
    with cut_short(), measure() as used:
        tagger.fit(X, y)
    return {
        **used,
        "predict": best_time(lambda: tagger.predict(X), 3),
        "marginals": best_time(lambda: tagger.predict_marginals(X), 3),
    }


@job("Recordings", "The price of durations and stamps", timing=True)
def recording_growth(bench):
    """Two generated recordings with 8 classes, 16 features and segments of 1,000 to 4,000 frames.
    A fit is ten steps of L-BFGS on the likelihood; from stamps it also has the trial fits that
    place the changes. Memory is the fit's peak beyond the data."""
    sizes = (3000, 6000) if bench.quick else (20_000, 200_000)
    ways = {"Chain": (False, False), "Durations": (True, False), "Chain, stamps": (False, True)}
    runs = {
        name: [bench.run(cost_of, length=n, durations=durations, stamps=stamps) for n in sizes]
        for name, (durations, stamps) in ways.items()
    }
    names = {
        "seconds": "fit",
        "predict": "`predict`",
        "marginals": "`predict_marginals`",
        "extra_mib": "memory",
    }
    for key, name in names.items():
        ratio = runs["Durations"][1][key] / max(runs["Chain"][1][key], 1e-9)
        yield Row(f"Durations over the chain: {name}", ratio, unit="times")
    yield Table(
        ["Model", "Frames", "Fit, s", "`predict`, s", "`predict_marginals`, s", "Memory, MiB"],
        [
            [name, f"{2 * size:,}", *(run[key] for key in names)]
            for name in runs
            for size, run in zip(sizes, runs[name], strict=True)
        ],
    )
