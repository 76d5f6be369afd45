"""Volumes: cuts beside PyMaxflow, and how time and memory grow at ten times the size."""

import numpy as np

from benchmarks.harness import Row, Table, job, measure
from benchmarks.jobs.cuts import REGIMES

SECTION = "Images and graphs"


def regions(side, rng):
    """Two labels in smooth random regions, the same at every size."""
    from scipy.ndimage import gaussian_filter

    coarse = gaussian_filter(rng.normal(size=(64, 64, 64)), 4) > 0
    index = np.arange(side) * 64 // side
    return coarse[np.ix_(index, index, index)]


def volume_problem(side, regime):
    signal, strength = REGIMES[regime]
    rng = np.random.default_rng(0)
    truth, unary = regions(side, rng), rng.normal(size=(side, side, side, 2))
    unary[..., 0] += signal * ~truth
    unary[..., 1] += signal * truth
    shapes = side - np.eye(3, dtype=int)
    return unary, [rng.uniform(0, 2 * strength * 4 / 6, shape) for shape in shapes]


def cut_with_pslearn(unary, couplings):
    from pslearn.inference import volume_argmax

    with measure() as used:
        labels = volume_argmax(unary, *couplings)
    return labels, used


def cut_with_pymaxflow(unary, couplings):
    import maxflow

    with measure() as used:
        graph = maxflow.Graph[float](unary[..., 0].size, sum(c.size for c in couplings))
        nodes = graph.add_grid_nodes(unary.shape[:3])
        for step, coupling in zip(np.eye(3, dtype=int), couplings, strict=True):
            ahead = np.zeros((3, 3, 3))
            ahead[tuple(1 + step)] = 1
            padded = np.pad(coupling, [(0, n) for n in step])
            graph.add_grid_edges(nodes, padded, ahead, symmetric=True)
        graph.add_grid_tedges(nodes, unary[..., 0], unary[..., 1])
        graph.maxflow()
        labels = graph.get_grid_segments(nodes)
    return labels, used


def time_volume_cut(solver, side, regime):
    import zlib

    solve = {"pslearn": cut_with_pslearn, "maxflow": cut_with_pymaxflow}[solver]
    labels, used = solve(*volume_problem(side, regime))
    return {"checksum": zlib.crc32(np.packbits(labels.astype(bool))), **used}


@job(SECTION, "Graph cuts in volumes", timing=True)
def volume_cuts(bench):
    """Two labels and six neighbours, from float64 arrays to labels, in one call each.

    Scores are those of the job `cuts`, and a voxel's couplings add up to what a pixel's do
    there. Memory is the peak of the whole process, whose input takes 640 MiB at 256³.
    """
    for side, regime in [(24, "clear")] if bench.quick else [(256, "clear"), (96, "faint")]:
        ours = bench.run(time_volume_cut, solver="pslearn", side=side, regime=regime)
        peer = bench.run(
            time_volume_cut, solver="maxflow", peer="maxflow", side=side, regime=regime
        )
        agrees = "The same labels." if ours["checksum"] == peer["checksum"] else "Labels differ."
        title, note = f"{side}³, {regime}", "" if peer["checksum"] is None else agrees
        yield Row(title, ours["seconds"], {"PyMaxflow": peer["seconds"]}, "s", note=note)
        if regime == "clear":
            memory = {"PyMaxflow": peer["peak_mib"]}
            yield Row(f"{title}: memory", ours["peak_mib"], memory, "MiB")


def grow(side):
    from pslearn import GridSegmenter
    from pslearn.images import pixel_features, segment

    rng = np.random.default_rng(0)
    _, cut = cut_with_pslearn(*volume_problem(side, "clear"))
    # The same strokes on the same regions at every size: only the volume around them grows.
    truth = regions(192, rng)[:side, :side, :side].astype(np.int8)
    volume = truth + 0.8 * rng.standard_normal(truth.shape, np.float32)
    strokes = np.full(truth.shape, -1, np.int8)
    drawn = np.s_[8:64:24, 4:64:8, :64]
    strokes[drawn] = truth[drawn]
    with measure() as spread:
        spread["accuracy"] = 100 * (segment(volume, strokes, texture=False) == truth).mean()
    with measure() as grown:
        found = segment(volume, strokes, texture=False, layout="regions")
        grown["accuracy"] = 100 * (found == truth).mean()
    with measure() as features:
        X = [pixel_features(volume[..., None])]
    with measure() as fit:
        model = GridSegmenter(missing_label=-1).fit(X, [strokes])
    with measure() as predict:
        predict["accuracy"] = 100 * (model.predict(X)[0] == truth).mean()
    return {
        "volume_argmax": cut,
        "segment, without texture": spread,
        "The same, as regions": grown,
        "pixel_features": features,
        "GridSegmenter.fit": fit,
        "GridSegmenter.predict": predict,
    }


@job(SECTION, "Volumes of ten times the size", timing=True)
def volume_growth(bench):
    """A noisy generated volume, with the same 1,536 labelled voxels at both sizes.

    Memory is the peak beyond the call's input.
    """
    sides = (20, 24) if bench.quick else (64, 138)
    small, large = (bench.run(grow, side=side) for side in sides)
    columns = [f"{unit} at {side}³" for unit in ("Seconds", "MiB") for side in sides]
    rows = [
        [call]
        + [run[call][key] for key in ("seconds", "extra_mib") for run in (small, large)]
        + [large[call].get("accuracy", "")]
        for call in small
        if call != "peak_mib"
    ]
    yield Table(["Call", *columns, "Accuracy (%)"], rows)
