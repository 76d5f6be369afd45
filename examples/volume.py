"""A whole microscope stack from strokes on two of its slices.

    python examples/volume.py        # writes volume.png; needs the plot extra

The stack is generated: round nuclei and thin fibres in noise, on slices that lie two pixels apart.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

from pslearn import GridSegmenter, plot
from pslearn.images import pixel_features

SHAPE, SPACING = (32, 96, 96), (2, 1, 1)
NAMES = np.array(["background", "fibre", "nucleus"])


def draw_stack(rng):
    """A noisy stack and its true labels. Fibres and nuclei are equally bright."""
    places = np.moveaxis(np.indices(SHAPE), 0, -1) * SPACING
    size, truth = np.multiply(SHAPE, SPACING), np.zeros(SHAPE, int)
    for _ in range(9):
        offsets, way = places - size * rng.uniform(0.1, 0.9, 3), rng.normal(size=3) * (0.5, 1, 1)
        truth[np.linalg.norm(np.cross(offsets, way / np.linalg.norm(way)), axis=-1) < 2.6] = 1
    for _ in range(12):
        distances = np.linalg.norm(places - size * rng.uniform(0.15, 0.85, 3), axis=-1)
        truth[distances < rng.uniform(7, 10)] = 2
    glow = gaussian_filter((truth > 0).astype(float), (0.3, 0.6, 0.6))
    return glow + rng.normal(0, 0.55, SHAPE), truth


def draw_strokes(truth):
    """Lines right across two slices, so that each class is marked as often as it occurs."""
    drawn = np.zeros(SHAPE, bool)
    drawn[[11, 20], 4::8] = drawn[[11, 20], :, 4::8] = True
    return np.ma.array(NAMES[truth], mask=~drawn)


def show(stack, strokes, found):
    figure = plt.figure(figsize=(13, 5), layout="constrained")
    grid = figure.add_gridspec(2, 4, width_ratios=(1, 1, 1, 2))
    top, bottom = ([figure.add_subplot(grid[row, k]) for k in range(3)] for row in range(2))
    plot.segmentation(stack[11], strokes[11], found[11], axes=top)
    side = [np.repeat(array[:, 50], SPACING[0], axis=0) for array in (stack, strokes, found)]
    plot.segmentation(side[0], side[1], side[2], axes=bottom)
    top[0].set_title("Slice 11")
    bottom[0].set_title("From the side")
    space = figure.add_subplot(grid[:, 3], projection="3d", title="The whole result")
    for name, colour in [("fibre", "tab:orange"), ("nucleus", "tab:green")]:
        z, y, x = np.nonzero(found == name)
        space.scatter(x, y, z * SPACING[0], s=9, color=colour, alpha=0.4, linewidths=0)
    space.set_box_aspect((3, 3, 2))
    figure.savefig("volume.png", dpi=80)


if __name__ == "__main__":
    stack, truth = draw_stack(np.random.default_rng(0))
    strokes, X = draw_strokes(truth), [pixel_features(stack, spacing=SPACING)]
    (found,) = GridSegmenter(spacing=SPACING).fit(X, [strokes]).predict(X)
    print(f"Intersection over union, from strokes on {strokes.count() / strokes.size:.1%} of it")
    for k, name in enumerate(NAMES):
        both, either = (found == name) & (truth == k), (found == name) | (truth == k)
        print(f"  {name:11} {both.sum() / either.sum():.1%}")
    show(stack, strokes, found)
