"""Graph cuts on generated grids, beside PyMaxflow and gco."""

import numpy as np

from benchmarks.harness import Row, best_time, job

# How far the true label's score stands out of unit noise, and the mean coupling.
REGIMES = {"clear": (1.0, 0.5), "faint": (0.3, 1.0)}


def problem(height, width, n_labels, regime):
    from scipy.ndimage import gaussian_filter

    signal, strength = REGIMES[regime]
    rng = np.random.default_rng(0)
    shape = (height, width, n_labels)
    truth = gaussian_filter(rng.normal(size=shape), (height / 16, height / 16, 0)).argmax(axis=2)
    unary = signal * np.eye(n_labels)[truth] + rng.normal(size=shape)
    vertical = rng.uniform(0, 2 * strength, (height - 1, width))
    return unary, vertical, rng.uniform(0, 2 * strength, (height, width - 1))


def energy(unary, vertical, horizontal, labels):
    """What the labelling loses against each pixel's own best score, couplings included."""
    own = np.take_along_axis(unary, labels[..., None].astype(int), axis=2)[..., 0]
    cut = (
        vertical[labels[1:] != labels[:-1]].sum()
        + horizontal[labels[:, 1:] != labels[:, :-1]].sum()
    )
    return float((unary.max(axis=2) - own).sum() + cut)


def with_pslearn(unary, vertical, horizontal):
    from pslearn.inference import grid_argmax

    return grid_argmax(unary, vertical, horizontal)


def with_pymaxflow(unary, vertical, horizontal):
    import maxflow

    graph = maxflow.Graph[float](unary[..., 0].size, vertical.size + horizontal.size)
    nodes = graph.add_grid_nodes(unary.shape[:2])
    down, right = np.zeros((2, 3, 3))
    down[2, 1] = right[1, 2] = 1
    graph.add_grid_edges(nodes, np.pad(vertical, [(0, 1), (0, 0)]), down, symmetric=True)
    graph.add_grid_edges(nodes, np.pad(horizontal, [(0, 0), (0, 1)]), right, symmetric=True)
    graph.add_grid_tedges(nodes, unary[..., 0], unary[..., 1])
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def with_gco(unary, vertical, horizontal):
    import gco

    costs, potts = unary.max(axis=2, keepdims=True) - unary, 1 - np.eye(unary.shape[2])
    labels = gco.cut_grid_graph(costs, potts, vertical, horizontal, n_iter=-1)
    return labels.reshape(unary.shape[:2])


def time_cut(solver, height, width, n_labels, regime, repeats):
    solve = {"pslearn": with_pslearn, "maxflow": with_pymaxflow, "gco": with_gco}[solver]
    arrays = problem(height, width, n_labels, regime)
    seconds = best_time(lambda: solve(*arrays), repeats)
    return {"ms": 1e3 * seconds, "energy": energy(*arrays, solve(*arrays))}


@job("Images and graphs", "Graph cuts", timing=True)
def cuts(bench):
    """From float64 arrays to labels, building the graph included; the best of several calls.

    Scores are unit noise plus 1 (clear) or 0.3 (faint) for the label of a smooth random region.
    Four-neighbour couplings are uniform with mean 0.5 (clear) or 1 (faint). Expansion runs until
    no move helps, on both sides. Energy is counted from each pixel's own best score.
    """
    sizes = [(72, 96, 2, 50), (512, 512, 2, 5), (128, 128, 5, 5)]
    for height, width, n_labels, repeats in sizes:
        module, name = ("maxflow", "PyMaxflow") if n_labels == 2 else ("gco", "gco")
        excess = []
        for regime in REGIMES:
            setting = {"height": height, "width": width, "n_labels": n_labels, "regime": regime}
            setting["repeats"] = 1 if bench.quick else repeats
            ours = bench.run(time_cut, solver="pslearn", **setting)
            peer = bench.run(time_cut, solver=module, peer=module, **setting)
            title = f"{n_labels} labels, {height} × {width}"
            yield Row(f"{title}, {regime}", ours["ms"], {name: peer["ms"]}, "ms")
            if peer["energy"] is not None:
                excess.append(100 * (ours["energy"] / peer["energy"] - 1))
        yield Row(
            f"{title}: energy above {name}'s, at worst",
            round(max(excess), 6) if excess else None,
            unit="%",
        )
