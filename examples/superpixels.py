"""Segment pictures as graphs of superpixels, with one superpixel in ten labelled.

    python examples/superpixels.py                # drawn blobs
    python examples/superpixels.py DATA/horses    # the Weizmann horses, from their .npz file

It needs scikit-image for the superpixels.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from skimage.segmentation import slic

from pslearn import GraphLabeler
from pslearn.images import pixel_features


def means(groups, values):
    """The mean row of ``values`` for each group number."""
    members = sparse.csr_matrix((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    return members @ values / np.bincount(groups)[:, None]


def to_graph(image):
    """Each pixel's superpixel, and the graph (node features, edges, edge features)."""
    regions = slic(image, n_segments=200, compactness=20, start_label=0)
    nodes = means(regions.ravel(), pixel_features(image).reshape(regions.size, -1))
    touching = np.concatenate(
        [
            np.column_stack([regions[1:].ravel(), regions[:-1].ravel()]),
            np.column_stack([regions[:, 1:].ravel(), regions[:, :-1].ravel()]),
        ]
    )
    edges = np.unique(np.sort(touching[touching[:, 0] != touching[:, 1]], axis=1), axis=0)
    colours = means(regions.ravel(), image.reshape(-1, 3))
    contrast = np.sum((colours[edges[:, 0]] - colours[edges[:, 1]]) ** 2, axis=1, keepdims=True)
    return regions, (nodes, edges, np.exp(-contrast / (contrast.mean() + 1e-9) * [1, 8]))


def node_labels(regions, mask, share, rng):
    """The commoner label of about ``share`` of the superpixels, and None for the others."""
    labels = means(regions.ravel(), mask.reshape(-1, 1))[:, 0].round().astype(int)
    return np.where(rng.random(len(labels)) < share, labels, None).tolist()


def segment(model, regions, graphs):
    return np.array([np.take(y, r) for y, r in zip(model.predict(graphs), regions, strict=True)])


def drawn_blobs(n, rng):
    """Reddish shapes on grey, under coloured noise that misleads single superpixels."""
    masks = ndimage.gaussian_filter(rng.normal(size=(n, 48, 64)), (0, 9, 9)) > 0.005
    noise = ndimage.gaussian_filter(rng.normal(0, 100, (n, 48, 64, 3)), (0, 1, 1, 0))
    images = 110 + masks[..., None] * [18, -6, -6] + noise
    return images.clip(0, 255).astype(np.uint8), masks.astype(np.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="holds the horses' .npz file; default: blobs")
    parser.add_argument("--picture", help="save a test image here (needs the plot extra)")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    if arguments.folder:
        with np.load(next(Path(arguments.folder).glob("*.npz"))) as horses:
            images, masks, n = horses["X"], horses["y"], 200
    else:
        (images, masks), n = drawn_blobs(60, rng), 40
    regions, graphs = zip(*map(to_graph, images), strict=True)
    y = [node_labels(*pair, 0.1, rng) for pair in zip(regions[:n], masks[:n], strict=True)]

    print("Pixel accuracy on the test images")
    for name, loss in [("each superpixel alone", "additive"), ("with its neighbours", "ramp")]:
        model = GraphLabeler(loss, directed=False).fit(graphs[:n], y)
        found = segment(model, regions[n:], graphs[n:])
        print(f"  {name:22} {np.mean(found == masks[n:]):.1%}")
    if arguments.picture:
        from pslearn import plot

        plot.segmentation(images[n], mask=found[0]).savefig(arguments.picture)


if __name__ == "__main__":
    main()
