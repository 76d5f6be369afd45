"""Membranes in electron micrographs, from four labelled rows a slice, beside a random forest."""

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, job, measure

SECTION = "Images and graphs"
ROWS = [32, 96, 160, 224]
MODELS = {"default": {}, "hidden": {"hidden": 64}}


def slices(numbers):
    """Their pixels, features, masks, and masks with only the four rows."""
    from skimage.feature import multiscale_basic_features

    membranes = data.arrays("membranes")
    images, truth = membranes["X"][numbers], membranes["y"][numbers].astype(np.int8)
    X = [multiscale_basic_features(image / 255, sigma_min=0.5, sigma_max=8) for image in images]
    strokes = np.full(truth.shape, -1, np.int8)
    strokes[:, ROWS] = truth[:, ROWS]
    return images, np.array(X), truth, strokes


def overlap(found, truth):
    found, truth = np.equal(found, 1), truth == 1
    return 100 * float((found & truth).sum() / (found | truth).sum())


def forest_for(X, strokes, seed):
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(random_state=seed).fit(X[strokes >= 0], strokes[strokes >= 0])
    return lambda new: forest.predict(new.reshape(-1, new.shape[-1])).reshape(new.shape[:-1])


def fit_membranes(model, n_test, seed=0):
    import sklearn.ensemble  # noqa: F401  (so that no import is timed)

    from pslearn import GridSegmenter

    _, X, _, strokes = slices(slice(5))
    _, X_test, truth, _ = slices(slice(20, 20 + n_test))
    with measure() as fitting:
        if model == "forest":
            predict = forest_for(X, strokes, seed)
        else:
            ours = GridSegmenter(missing_label=-1, random_state=seed, **MODELS[model])
            predict = ours.fit(X, strokes).predict
    with measure() as predicting:
        found = predict(X_test)
    seconds = fitting["seconds"]
    return {
        "overlap": overlap(found, truth),
        "fit": seconds,
        "both": seconds + predicting["seconds"],
    }


def spread_rows(method, n_test):
    from pslearn.images import segment

    images, X, truth, strokes = slices(slice(20, 20 + n_test))
    if method == "forest":
        found = [forest_for(x, own, 0)(x) for x, own in zip(X, strokes, strict=True)]
        found = np.where(strokes >= 0, strokes, found)
    else:
        texture = "auto" if method == "segment" else False
        found = [segment(a, b, texture=texture) for a, b in zip(images, strokes, strict=True)]
    return {"overlap": overlap(found, truth)}


@job(SECTION, "Membranes", data=["membranes"])
def membranes(bench):
    """Intersection over union of the membranes, on slices 20 to 29 of the ISBI 2012 stack.

    `GridSegmenter` and scikit-learn's default random forest train on four rows of each of the
    slices 0 to 4, with scikit-image's `multiscale_basic_features`. `segment` and its forest get the
    same four rows of each test slice, one slice at a time, and both keep those labels.
    """
    n_test = 1 if bench.quick else 10
    forest = bench.seeds(fit_membranes, model="forest", n_test=n_test, peer="skimage")
    peers = {"random forest": forest["overlap"]}
    for model, name in [("default", "GridSegmenter"), ("hidden", "GridSegmenter, hidden=64")]:
        ours = bench.seeds(fit_membranes, model=model, n_test=n_test)
        yield Row(name, ours["overlap"], peers, "%")
    forest = bench.run(spread_rows, method="forest", n_test=n_test, peer="skimage")
    for method, name in [("segment", "segment"), ("colour", "segment, without texture")]:
        ours = bench.run(spread_rows, method=method, n_test=n_test)
        yield Row(name, ours["overlap"], {"random forest": forest["overlap"]}, "%")


@job(SECTION, "Time on membranes", timing=True, data=["membranes"])
def membranes_speed(bench):
    """The fits above, on 5,120 labelled pixels, and prediction on ten slices; features excluded."""
    n_test = 1 if bench.quick else 10
    forest = bench.run(fit_membranes, model="forest", n_test=n_test, peer="skimage")
    for model, name in [("default", "Default"), ("hidden", "hidden=64")]:
        ours = bench.run(fit_membranes, model=model, n_test=n_test)
        yield Row(f"{name}: fit", ours["fit"], {"random forest": forest["fit"]}, "s")
        peers = {"random forest": forest["both"]}
        yield Row(f"{name}: fit and predict", ours["both"], peers, "s")
