"""Segmentation from scribbles: one photograph in one call, then a model for many images.

    python examples/scribbles.py        # writes flower.png and cells.png; needs the plot extra

The photograph comes with scikit-learn, whose ``load_sample_images().DESCR`` gives its credit.
"""

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_image

from pslearn import GridSegmenter, plot
from pslearn.images import segment


def one_photograph():
    image = load_sample_image("flower.jpg")
    scribbles = np.full(image.shape[:2], None)
    scribbles[130:136, 250:380] = scribbles[170:300, 197:203] = "petals"
    scribbles[212:218, 295:330] = "heart"
    scribbles[40:400, 60:66] = scribbles[30:36, 150:600] = scribbles[90:400, 560:566] = "leaves"
    plot.segmentation(image, scribbles, segment(image, scribbles)).savefig("flower.png")


def draw_cells(rng):
    """A noisy grey picture of any size, its mask, and labels along two rows and a column."""
    height, width = rng.integers(40, 64, 2)
    field = gaussian_filter(rng.normal(size=(height, width)), 4)
    mask = (field > 0.5 * field.std()).astype(int)
    image = (0.4 + 0.15 * mask + rng.normal(0, 0.12, mask.shape)).clip(0, 1)
    drawn = np.zeros(mask.shape, bool)
    drawn[rng.choice(height, 2)] = drawn[:, rng.choice(width)] = True
    return image, mask, np.where(drawn, mask, -1)


def many_images():
    rng = np.random.default_rng(0)
    images, masks, scribbles = zip(*(draw_cells(rng) for _ in range(30)), strict=True)
    X = images  # the grey level alone; for photographs, use pslearn.images.pixel_features
    print("Pixel accuracy on ten new images, after training on the scribbles of twenty")
    for name, loss in [("each pixel alone", "additive"), ("with its neighbours", "ramp")]:
        model = GridSegmenter(loss, missing_label=-1).fit(X[:20], scribbles[:20])
        print(f"  {name:20} {model.score(X[20:], masks[20:]):.1%}")
    plot.segmentation(images[20], mask=model.predict(X[20:21])[0]).savefig("cells.png")


if __name__ == "__main__":
    one_photograph()
    many_images()
