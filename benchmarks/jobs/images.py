"""Segmentation: horses from a few labelled pixels, snakes, and photographs from scribbles."""

import warnings

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, Table, job, measure

SECTION = "Images and graphs"
SNAKE_COLOURS = np.array([[0, 0, 255], [255, 0, 0], [0, 255, 0], [255, 255, 0], [0, 255, 255]])


def simple_features(image):
    """Colour, position and their squares."""
    rows, columns = (np.linspace(-1, 1, length) for length in image.shape[:2])
    plain = np.dstack([image / 127.5 - 1, *np.meshgrid(rows, columns, indexing="ij")])
    return np.dstack([plain, plain**2]).astype(np.float32)


def fit_horses(features, share, n_train, seed):
    from sklearn.linear_model import LogisticRegression

    from pslearn import GridSegmenter
    from pslearn.images import pixel_features

    horses = data.arrays("horses")
    describe = {"simple": simple_features, "pixel_features": pixel_features}[features]
    X, X_test = (
        np.stack([describe(image) for image in horses["X"][part]])
        for part in (slice(n_train), slice(200, None))
    )
    y, y_test = horses["y"][:n_train], horses["y"][200:]
    kept = data.kept(y.size, share, seed).reshape(y.shape)
    model = GridSegmenter(random_state=seed).fit(X, np.ma.array(y, mask=~kept))
    alone = LogisticRegression(max_iter=1000).fit(X[kept], y[kept])
    return {
        "grid": 100 * model.score(X_test, y_test),
        "alone": 100 * alone.score(X_test.reshape(y_test.size, -1), y_test.ravel()),
        "stage": model.stage_,
    }


@job(SECTION, "Horses from a few labelled pixels", data=["horses"])
def horses(bench):
    """Pixel accuracy of `GridSegmenter()` on the last 128 Weizmann horses; the first 200 train.

    The baseline is scikit-learn's logistic regression on the same labelled pixels and features.
    The simple features are colour, position and their squares.
    """
    for features in ("simple", "pixel_features"):
        for share in (0.05, 0.005):
            n_train = 20 if bench.quick else 200
            run = bench.seeds(fit_horses, features=features, share=share, n_train=n_train)
            yield Row(
                f"{share:.1%} labelled, {features.replace('simple', 'simple features')}",
                run["grid"],
                {"each pixel alone": run["alone"]},
                "%",
            )


def snake_split(split):
    """Images with their edge features, and masks."""
    snakes = data.arrays("snakes")
    shapes = snakes[f"shapes_{split}"]
    cuts = np.cumsum(shapes.prod(axis=1))[:-1]
    X, y = [], []
    for (height, width), pixels, labels in zip(
        shapes,
        np.split(snakes[f"X_{split}"], cuts),
        np.split(snakes[f"y_{split}"], cuts),
        strict=True,
    ):
        colour = (pixels.reshape(height, width, 1, 3) == SNAKE_COLOURS).all(axis=3)
        framed = np.pad(colour, [(1, 1), (1, 1), (0, 0)])
        around = [framed[i : i + height, j : j + width] for i in range(3) for j in range(3)]
        vertical = np.dstack([colour[:-1], colour[1:]])
        X.append((np.dstack(around), vertical, np.dstack([colour[:, :-1], colour[:, 1:]])))
        y.append(labels.reshape(height, width))
    return X, y


def fit_snakes(share, seed):
    from pslearn import GridSegmenter

    (X, y), test = snake_split("train"), snake_split("test")
    kept = iter(data.kept(sum(mask.size for mask in y), share, seed))
    y = [np.ma.array(mask, mask=[not next(kept) for _ in mask.flat]) for mask in y]
    return {
        loss: 100
        * GridSegmenter(loss, pairwise="directional", random_state=seed).fit(X, y).score(*test)
        for loss in ("ramp", "additive")
    }


@job(SECTION, "Snakes", data=["snakes"])
def snakes(bench):
    """Cell accuracy of `GridSegmenter(pairwise="directional")` on the 100 test grids.

    A cell's features are the one-hot colours of its 3 × 3 block, and an edge's are those of its two
    ends. The baseline is the additive loss, which has no pairwise scores.
    """
    for name, share in [("All labels", 1), ("30% labelled", 0.3)]:
        run = bench.seeds(fit_snakes, share=share)
        yield Row(name, run["ramp"], {"each cell alone": run["additive"]}, "%")


def with_segment(image, scribbles):
    from pslearn.images import segment

    return segment(image, scribbles)


def with_segmenter(image, scribbles):
    from pslearn import GridSegmenter
    from pslearn.images import pixel_features

    X = [pixel_features(image)]
    return GridSegmenter(missing_label=-1).fit(X, [scribbles]).predict(X, pinned=[scribbles])[0]


def with_walker(image, scribbles):
    from skimage.segmentation import random_walker

    with warnings.catch_warnings(action="ignore"):
        return random_walker(image / 255, scribbles + 1, 1000, "bf", channel_axis=-1) - 1


def with_grabcut(image, scribbles):
    """OpenCV's GrabCut from the walker's guess, less the regions that touch no stroke."""
    import cv2
    from scipy.ndimage import label

    guess = np.where(with_walker(image, scribbles) == 1, cv2.GC_PR_FGD, cv2.GC_PR_BGD)
    mask = np.where(scribbles < 0, guess, scribbles).astype(np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(image, mask, None, None, None, 5, cv2.GC_INIT_WITH_MASK)
    regions, _ = label(np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD)))
    return np.isin(regions, regions[scribbles == 1])


SPREADS = {
    "segment": with_segment,
    "segmenter": with_segmenter,
    "walker": with_walker,
    "grabcut": with_grabcut,
}


def spread_scribbles(method, strokes, limit):
    spread, photos, overlaps = SPREADS[method], data.arrays("grabcut-scribbles"), []
    for name in photos["names"][1::2][:limit]:
        found = spread(photos[f"image_{name}"], photos[f"scribbles{strokes}_{name}"]) == 1
        truth = photos[f"mask_{name}"]
        overlaps.append(
            (found & (truth == 1)).sum() / ((found | (truth == 1)) & (truth >= 0)).sum()
        )
    return {"overlap": 100 * float(np.mean(overlaps))}


@job(SECTION, "One photograph and its scribbles", data=["grabcut-scribbles"])
def scribbles(bench):
    """Mean intersection over union of the object, on every second of the 20 GrabCut photographs.

    The other ten served to choose the weights in `segment`, the random walker's `beta` of 1000, and
    how OpenCV's GrabCut runs: from the walker's mask, keeping the regions that touch a stroke. Two
    rules of `segment`, on holes and on texture, were corrected after a run on these ten.
    Uncertain edge pixels are left out. `GridSegmenter` is fitted to each photograph alone, on
    `pixel_features`.
    """
    for strokes, name in [(1, "Few strokes"), (2, "More strokes")]:
        setting = {"strokes": strokes, "limit": 2 if bench.quick else 10}
        walker = bench.run(spread_scribbles, method="walker", peer="skimage", **setting)
        cut = bench.run(spread_scribbles, method="grabcut", needs="skimage", peer="cv2", **setting)
        peers = {"scikit-image's random walker": walker["overlap"], "GrabCut": cut["overlap"]}
        for method, call in [("segment", "segment"), ("segmenter", "GridSegmenter")]:
            ours = bench.run(spread_scribbles, method=method, **setting)
            yield Row(f"{name}, {call}", ours["overlap"], peers, "%")


def large_image(side):
    from pslearn import GridSegmenter
    from pslearn.images import pixel_features, segment

    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    truth = np.hypot(x, y) < 0.55 + 0.1 * np.sin(5 * np.arctan2(y, x))
    colours = np.array([[90, 130, 90], [130, 110, 90]], np.uint8)
    image = colours[truth * 1] + np.random.default_rng(0).integers(0, 80, (side, side, 3), np.uint8)
    strokes = np.where((abs(y) < 0.02) & ((abs(x) < 0.4) | (abs(x) > 0.75)), truth, -1)
    with measure() as one_call:
        one_call["accuracy"] = 100 * (segment(image, strokes) == truth).mean()
    with measure() as learned:
        X = [pixel_features(image)]
        learned["accuracy"] = 100 * GridSegmenter(missing_label=-1).fit(X, [strokes]).score(
            X, [truth]
        )
    return {"segment": one_call, "GridSegmenter": learned}


@job(SECTION, "Large images", timing=True)
def large_images(bench):
    """A noisy generated picture with three strokes. Memory is the peak beyond the picture itself.

    `GridSegmenter` includes `pixel_features`, fitting and prediction.
    """
    rows = []
    for side in (100,) if bench.quick else (1000, 2000):
        run = bench.run(large_image, side=side)
        for call in ("segment", "GridSegmenter"):
            figures = [run[call][key] for key in ("seconds", "extra_mib", "accuracy")]
            rows.append([call, f"{side} × {side}", *figures])
    yield Table(["Call", "Pixels", "Seconds", "MiB", "Accuracy (%)"], rows)
