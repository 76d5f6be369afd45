"""Heart scans with real scribbles: one slice at a time, and across patients."""

import warnings

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import data
from benchmarks.harness import ROOT, Row, job, measure

SECTION = "Images and graphs"
FIRST_TEST_PATIENT = 12


def patients(numbers):
    """For each, the (slices, H, W) scans, true masks and scribbles."""
    scans = data.arrays("acdc-scribbles")
    cuts = np.cumsum(scans["lengths"])[:-1]
    return [np.split(scans[key], cuts)[numbers] for key in ("X", "y", "scribbles")]


def mean_dice(truth, found):
    from pslearn.metrics import dice

    return 100 * np.mean([dice(a, b, background=0) for a, b in zip(truth, found, strict=True)])


def spread_on_slices(beta, limit):
    from pslearn.images import segment

    def walk(image, scribbles):
        from skimage.segmentation import random_walker

        with warnings.catch_warnings(action="ignore"):
            return random_walker(image / 255, scribbles + 1, beta, "bf") - 1

    X, y, drawn = map(np.concatenate, patients(slice(FIRST_TEST_PATIENT, None)))
    kept = [i for i, own in enumerate(drawn) if len(np.unique(own)) == 5][:limit]
    found = [(walk if beta else segment)(X[i], drawn[i]) for i in kept]
    return {"dice": mean_dice(y[kept], found)}


@job(SECTION, "One heart scan and its scribbles", data=["acdc-scribbles"])
def scan_scribbles(bench):
    """Mean Dice of the heart's three parts, on each slice of 13 ACDC patients that has them all.

    Twelve other patients served to design `segment`, and to choose the random walker's best `beta`.
    """
    limit = 2 if bench.quick else None
    ours = bench.run(spread_on_slices, beta=None, limit=limit)
    for beta, name in [(130, "default"), (15_000, "best")]:
        peer = bench.run(spread_on_slices, beta=beta, limit=limit, peer="skimage")
        peers = {f"scikit-image's random walker, beta={beta}": peer["dice"]}
        yield Row(f"Beside the walker at its {name}", ours["dice"], peers, "%")


def described(scans, encoded):
    from pslearn.encoders import ImageEncoder
    from pslearn.images import pixel_features

    cache = ROOT / "build" / "encoded"
    encoder = ImageEncoder("facebook/dinov2-small", cache=cache) if encoded else None
    return np.array([pixel_features(image, encoder=encoder) for image in np.concatenate(scans)])


def fitted(model, X, drawn, seed):
    """A function from features to masks. The peers' probabilities are blurred."""
    if model == "pslearn":
        from pslearn import GridSegmenter

        ours = GridSegmenter(missing_label=-1, random_state=seed).fit(X, drawn)
        return lambda new: np.array(ours.predict(new))
    peer = RandomForestClassifier(random_state=seed)
    if model == "network":
        network = MLPClassifier((64,), alpha=0.1, max_iter=20, random_state=seed)
        peer = make_pipeline(StandardScaler(), network)
    with warnings.catch_warnings(action="ignore"):
        peer.fit(X[drawn >= 0], drawn[drawn >= 0])

    def predict(new):
        found = peer.predict_proba(new.reshape(-1, new.shape[-1])).reshape(*new.shape[:-1], -1)
        return gaussian_filter(found, (0, 1.5, 1.5, 0)).argmax(axis=-1)

    return predict


def within_patient(model, seed):
    import pslearn.estimators  # noqa: F401  (so that no import is timed)

    scans, truth, drawn = patients(slice(FIRST_TEST_PATIENT + seed, None))
    X = described(scans[:1], encoded=False)
    with measure() as used:
        found = fitted(model, X, drawn[0], seed)(X)
    return {"dice": mean_dice(truth[:1], [found]), **used}


@job(SECTION, "A patient's scans from their scribbles", timing=True, data=["acdc-scribbles"])
def scan_speed(bench):
    """Fit to the scribbles on one ACDC patient's slices, and label them all; five patients.

    Both get `pixel_features`, whose time is left out. The peer is scikit-learn's default random
    forest, with its probabilities blurred. Dice is the mean over the heart's three parts.
    """
    ours, peer = (bench.seeds(within_patient, count=5, model=m) for m in ("pslearn", "forest"))
    yield Row("Time", ours["seconds"], {"random forest": peer["seconds"]}, "s")
    yield Row("Dice", ours["dice"], {"random forest": peer["dice"]}, "%")


def across_patients(model, encoded, n_patients, n_seeds):
    scans, _, drawn = patients(slice(min(n_patients, FIRST_TEST_PATIENT)))
    X = described(scans, encoded)
    predictors = [fitted(model, X, np.concatenate(drawn), seed) for seed in range(n_seeds)]
    scans, truth, _ = patients(slice(FIRST_TEST_PATIENT, FIRST_TEST_PATIENT + n_patients))
    features = (described([own], encoded) for own in scans)
    found = zip(*([predict(X) for predict in predictors] for X in features), strict=True)
    return {"dice": [mean_dice(truth, own) for own in found]}


@job(SECTION, "Heart scans of new patients", data=["acdc-scribbles"])
def scan_patients(bench):
    """Mean Dice of the heart's three parts in each of 13 ACDC patients, from 12 others' scribbles.

    The features are `pixel_features`, without and with `ImageEncoder("facebook/dinov2-small")`. The
    peer is scikit-learn's network of 64 units on the same features, with its probabilities blurred.
    """
    size = {"n_patients": 1, "n_seeds": 1} if bench.quick else {"n_patients": 13, "n_seeds": 5}
    for encoded in (False,) if bench.quick else (False, True):
        options = {"encoded": encoded, "needs": "transformers" if encoded else None, **size}
        ours = bench.run(across_patients, model="pslearn", **options)
        peer = bench.run(across_patients, model="network", peer="sklearn", **options)
        name = "With DINOv2-small" if encoded else "Filters alone"
        yield Row(name, ours["dice"], {"a network, blurred": peer["dice"]}, "%")
