"""Trees and graphs: landmarks, superpixels, and the oracles alone."""

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, Table, best_time, job, measure

SECTION = "Images and graphs"


def fit_landmarks(half, n_faces, seed):
    from examples import landmarks

    (images, points), (test_images, truth) = (
        landmarks.real_faces(data.path("lfpw"), split) for split in ("train", "test")
    )
    X, known = [landmarks.describe(image) for image in images[:n_faces]], points[:n_faces]
    if half:
        known = landmarks.one_side(known, np.random.default_rng(seed))
    with measure() as used:
        model = landmarks.fit(X, known, seed)
    found = model.structure.locate(model.predict(map(landmarks.describe, test_images)))
    return {
        "error": landmarks.mean_error(found, truth),
        "mean shape": landmarks.mean_error(model.structure.mean_shape, truth),
        "stage": model.stage_,
        **used,
    }


@job(SECTION, "Landmarks from half-labelled faces", data=["lfpw"])
def landmarks(bench):
    """`examples/landmarks.py` with default settings: eight points in a tree, 805 training and 224
    test faces of LFPW at 96 x 96 pixels. With half the labels, each training face has only its
    four left or its four right points. The error is the mean distance to the true point. States are
    two pixels apart, which alone costs about 0.77. The crops are centred on the true points, so
    these errors cannot be compared with published ones.
    """
    n_faces = 60 if bench.quick else None
    full, half = (bench.seeds(fit_landmarks, half=h, n_faces=n_faces) for h in (False, True))
    full_note, half_note = (f"Stage kept, by seed: {', '.join(r['stage'])}." for r in (full, half))
    mean_shape = {"mean shape": full["mean shape"]}
    yield Row("Error, all points labelled", full["error"], mean_shape, "px", note=full_note)
    yield Row(
        "Error, one side of each face labelled",
        half["error"],
        {"all points": full["error"], "mean shape": half["mean shape"]},
        "px",
        note=half_note,
    )


def fit_superpixels(shares, n_images, seed):
    from examples import superpixels
    from pslearn import GraphLabeler

    horses = data.arrays("horses")
    chosen = np.r_[:n_images, 200 : min(200 + n_images, len(horses["y"]))]
    regions, graphs = zip(*map(superpixels.to_graph, horses["X"][chosen]), strict=True)
    masks, n, result = horses["y"][chosen], n_images, {}
    for share in shares:
        rng = np.random.default_rng(seed)
        y = [superpixels.node_labels(regions[i], masks[i], share, rng) for i in range(n)]
        for loss in ("ramp", "additive"):
            model = GraphLabeler(loss, directed=False, random_state=seed).fit(graphs[:n], y)
            found = superpixels.segment(model, regions[n:], graphs[n:])
            result[f"{loss} {share}"] = 100 * float(np.mean(found == masks[n:]))
    return result


@job(SECTION, "Horses as graphs of superpixels", data=["horses"])
def superpixels(bench):
    """`examples/superpixels.py`: about 200 superpixels an image, with the first 200 images for
    training. The figure is pixel accuracy on the other 128. The baseline is the additive loss on
    the same features, which has no pairwise scores. Those features are already smoothed over
    several superpixels, which leaves the edges little to add.
    """
    shares = [1, 0.1, 0.02]
    n_images = 30 if bench.quick else 200
    found = bench.seeds(fit_superpixels, shares=shares, n_images=n_images, count=5)
    for share in shares:
        alone = {"each superpixel alone": found[f"additive {share}"]}
        yield Row(f"{share:.0%} of superpixels labelled", found[f"ramp {share}"], alone, "%")


def time_oracle(side, n_states, loops):
    from pslearn._core.graph import GraphOracle, Graphs
    from pslearn._data import padded, pixel_pairs

    rng, n = np.random.default_rng(0), side * side
    children = np.arange(1, n)
    edges = pixel_pairs((side, side), False) if loops else np.c_[rng.integers(children), children]
    graphs = Graphs([0, n], [0, len(edges)], edges, [[1]], np.zeros(len(edges), int))
    oracle = GraphOracle(graphs, n_states, np.float32)
    unary = rng.normal(size=(n, n_states))
    pairwise = 0.5 * np.eye(n_states) + 0.3 * rng.normal(size=(n_states, n_states))
    tables = padded(unary, np.float32, -np.inf), padded(pairwise, np.float32)
    labels, bound = oracle.solve(0, *tables)
    score = unary[np.arange(n), labels].sum() + pairwise[*labels[edges].T].sum()
    seconds = best_time(lambda: oracle.solve(0, *tables), 3)
    return {"ns": 1e9 * seconds / len(edges), "gap": 100 * (bound - score) / abs(score)}


@job("Kernels", "Tree and graph oracles", timing=True)
def graph_oracles(bench):
    """The best labelling and its upper bound, in float32, for 16,384 nodes with normal unary scores
    and one noisy, attractive table of pair scores. The tree is random, and the graph with loops is
    a 128 x 128 grid. The gap is from the labelling's score up to the bound.
    """
    rows = []
    for n_states in (5,) if bench.quick else (2, 5, 23):
        tree, grid = (
            bench.run(time_oracle, side=32 if bench.quick else 128, n_states=n_states, loops=loops)
            for loops in (False, True)
        )
        rows.append([str(n_states), tree["ns"], grid["ns"], grid["gap"]])
    yield Table(["Labels", "Tree, ns/edge", "Loops, ns/edge", "Loops, gap in %"], rows)
