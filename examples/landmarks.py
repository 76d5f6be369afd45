"""Facial landmarks, learned from faces that have only their left or only their right points.

This is the motivating example of Antoniuk, Franc and Hlaváč, written on the public ``Structure``
protocol. The parts are eight points joined in a tree. Each has its own window of image positions
as states, and the distance to the true position as its loss.

    python examples/landmarks.py                  # drawn faces
    python examples/landmarks.py DATA/lfpw        # real ones, from a folder with lfpw's .npz file

The real faces are for research only: do not republish the picture that ``--picture`` saves.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from pslearn import StructuredModel

# In the iBUG numbering: the corners of an eye, the wing of the nose and the corner of the mouth,
# on the left of the picture and then on the right.
POINTS = [36, 39, 31, 48, 45, 42, 35, 54]
IS_LEFT = np.arange(8) < 4
EDGES = [(1, 0), (1, 2), (2, 3), (1, 5), (5, 4), (5, 6), (6, 7)]  # (parent, child), parents first
SIZE = 96  # pixels on a side
STEP = 2  # pixels between neighbouring states
REACH = 6  # a template has cells this many steps to each side ...
PITCH = 3  # ... and this many steps apart
CHANNELS = 8
TEMPLATE = (2 * REACH // PITCH + 1) ** 2 * CHANNELS


def describe(image):
    """Histograms of gradient directions at every STEP pixels, with a margin: (cells, CHANNELS)."""
    dy, dx = np.gradient(image.astype(np.float32))
    angles = np.linspace(0, 2 * np.pi, CHANNELS, endpoint=False, dtype=np.float32)
    along = np.maximum(dx[..., None] * np.cos(angles) + dy[..., None] * np.sin(angles), 0)
    strength = np.hypot(dx, dy)
    cells = gaussian_filter(along**3 / (strength[..., None] ** 2 + 1e-6), (1.5, 1.5, 0))
    cells = cells[::STEP, ::STEP] / (gaussian_filter(strength[::STEP, ::STEP], 3) + 1)[..., None]
    return np.pad(np.sqrt(cells), ((REACH, REACH), (REACH, REACH), (0, 0))).reshape(-1, CHANNELS)


def soft_max(scores):
    """log(sum(exp(scores))) over the first axis, and each entry's share of the sum."""
    top = scores.max(axis=0)
    odds = np.exp(scores - top)
    total = odds.sum(axis=0)
    return top + np.log(total), odds / total


class Landmarks:
    """A template for each point, and a spring on each edge of the tree.

    ``known`` is (faces, 8, 2), with NaN for the points that have no label. A part's window covers
    where it was seen, and a spring is at rest where the mean shape has it.
    """

    exact = True

    def __init__(self, known):
        self.mean_shape = np.nanmean(known, axis=0)
        low, high = np.nanpercentile(known, [0.5, 99.5], axis=0) / STEP
        low, high = np.clip([np.floor(low), np.ceil(high)], 0, SIZE // STEP - 1).astype(int)
        self.xs, self.ys = (
            [np.arange(a, b + 1) for a, b in zip(low[:, axis], high[:, axis], strict=True)]
            for axis in (0, 1)
        )
        self.shapes = [(len(ys), len(xs)) for xs, ys in zip(self.xs, self.ys, strict=True)]
        self.sizes = [rows * columns for rows, columns in self.shapes]
        self.positions = [
            STEP * np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
            for xs, ys in zip(self.xs, self.ys, strict=True)
        ]
        side, taps = SIZE // STEP + 2 * REACH, np.arange(0, 2 * REACH + 1, PITCH)
        around = (taps[:, None] * side + taps).ravel()
        self.cells = [(xy // STEP @ [1, side])[:, None] + around for xy in self.positions]
        # For each edge and axis, (parent, child, 2) features: the stretch, and minus its square.
        self.stretches = [
            [self._stretch(self.ys, 1, *edge), self._stretch(self.xs, 0, *edge)] for edge in EDGES
        ]
        self.n_unary = len(POINTS) * TEMPLATE
        self.n_weights = self.n_unary + 4 * len(EDGES)
        self.nonnegative = np.arange(self.n_unary + 1, self.n_weights, 2)  # springs never push

    def _stretch(self, windows, axis, parent, child):
        rest = (self.mean_shape[child, axis] - self.mean_shape[parent, axis]) / STEP
        stretch = windows[child][None, :] - windows[parent][:, None] - rest
        return np.stack([stretch, -(stretch**2)], axis=-1)

    def _patches(self, x):
        """For each part, the (states, TEMPLATE) cells around each of its positions."""
        return [x.take(cells, axis=0).reshape(-1, TEMPLATE) for cells in self.cells]

    def _springs(self, w):
        """For each edge, its (parent, child) scores along y and along x. They add up."""
        weights = w[self.n_unary :].reshape(len(EDGES), 2, 2)
        return [
            (y @ w_y, x @ w_x) for (y, x), (w_y, w_x) in zip(self.stretches, weights, strict=True)
        ]

    def _windows(self, table):
        """Each part's row of a (parts, states) table, as a view shaped like its window."""
        return [
            row[:size].reshape(shape)
            for row, size, shape in zip(table, self.sizes, self.shapes, strict=True)
        ]

    def scores(self, x, w):
        unary = np.full((len(POINTS), max(self.sizes)), -np.inf)
        templates = w[: self.n_unary].reshape(-1, TEMPLATE).astype(np.float32)
        for part, patches in enumerate(self._patches(x)):
            unary[part, : len(patches)] = patches @ templates[part]
        return unary

    def unary_gradient(self, x, residual):
        gradient = np.zeros(self.n_weights)
        templates = gradient[: self.n_unary].reshape(-1, TEMPLATE)
        for part, patches in enumerate(self._patches(x)):
            templates[part] = residual[part, : len(patches)].astype(np.float32) @ patches
        return gradient

    def pairwise_gradient(self, x, labels):
        cells = [divmod(label, shape[1]) for label, shape in zip(labels, self.shapes, strict=True)]
        features = [
            along[axis][cells[parent][axis], cells[child][axis]]
            for (parent, child), along in zip(EDGES, self.stretches, strict=True)
            for axis in (0, 1)
        ]
        return np.concatenate([np.zeros(self.n_unary), *features])

    def argmax(self, x, unary, w):
        below, springs = self._windows(unary.copy()), self._springs(w)
        for (parent, child), (dy, dx) in zip(EDGES[::-1], springs[::-1], strict=True):
            across = (below[child].T[:, :, None] + dx.T[:, None, :]).max(axis=0)
            below[parent] += (dy.T[:, :, None] + across[:, None, :]).max(axis=0)
        labels = np.full(len(POINTS), below[EDGES[0][0]].argmax())
        for (parent, child), (dy, dx) in zip(EDGES, springs, strict=True):
            row, column = divmod(labels[parent], self.shapes[parent][1])
            labels[child] = (below[child] + dy[row][:, None] + dx[column]).argmax()
        return labels

    def marginals(self, x, unary, w):
        """The pass of ``argmax`` with sums for maxima, then chances handed down the tree."""
        below, springs = self._windows(np.maximum(unary, -1e30)), self._springs(w)
        given_parent = []
        for (parent, child), (dy, dx) in zip(EDGES[::-1], springs[::-1], strict=True):
            across, column = soft_max(below[child].T[:, :, None] + dx.T[:, None, :])
            message, row = soft_max(dy.T[:, :, None] + across[:, None, :])
            below[parent] += message
            given_parent.append((row, column))
        root, chances, features = EDGES[0][0], np.zeros(unary.shape), []
        log_z, chances[root, : self.sizes[root]] = soft_max(below[root].ravel())
        windows = self._windows(chances)
        for (parent, child), along in zip(EDGES, self.stretches, strict=True):
            row, column = given_parent.pop()
            rows = row * windows[parent]  # (child's row, parent's row, parent's column)
            columns = column * rows.sum(axis=1)  # (child's column, child's row, parent's column)
            windows[child][:] = columns.sum(axis=2).T
            features += [rows.sum(axis=2).T.ravel() @ along[0].reshape(-1, 2)]
            features += [columns.sum(axis=1).T.ravel() @ along[1].reshape(-1, 2)]
        return log_z, chances, np.concatenate([np.zeros(self.n_unary), *features])

    def cost(self, x, part, label):
        return np.linalg.norm(self.positions[part] - label, axis=1)

    def locate(self, states):
        """(faces, 8, 2) positions in pixels, for the states that a model predicted."""
        return np.array([[self.positions[p][s] for p, s in enumerate(face)] for face in states])


def drawn_faces(n, rng):
    """Blurred, noisy line drawings with stray marks, and their (n, 8, 2) points."""
    half = np.array([[-24, -14], [-9, -14], [-7, 6], [-14, 20]])
    shape = np.concatenate([half, half * [-1, 1]]) @ [1, 1j]
    pose = rng.normal(1, 0.05, (n, 1)) * np.exp(1j * rng.normal(0, 0.07, (n, 1)))
    shift = rng.normal(SIZE / 2, 2.5, (n, 1, 2)) + rng.normal(0, 0.7, (n, 8, 2))
    points = shape * pose + shift @ [1, 1j]
    images = rng.normal(150, 25, (n, SIZE, SIZE))
    along = np.linspace(0, 1, 60)
    for image, p in zip(images, points, strict=True):
        strokes = [(0, 1, 0.3), (0, 1, -0.3), (4, 5, 0.3), (4, 5, -0.3), (2, 6, 0.3), (3, 7, 0.2)]
        lines = [(p[a], p[b], bend) for a, b, bend in strokes]
        strays = (rng.uniform(20, 76, (6, 1, 2)) + rng.normal(0, 5, (6, 2, 2))) @ [1, 1j]
        lines += [(a, b, 0) for a, b in strays]
        for a, b, bend in lines:
            curve = a + (b - a) * (along + 1j * bend * np.sin(np.pi * along))
            rows, columns = np.clip(np.rint([curve.imag, curve.real]), 0, SIZE - 1).astype(int)
            image[rows, columns] = 0
    return gaussian_filter(images, (0, 1, 1)), np.stack([points.real, points.imag], axis=-1)


def real_faces(folder, split):
    (file,) = Path(folder).glob("*.npz")
    with np.load(file) as faces:
        return faces[f"X_{split}"], faces[f"landmarks_{split}"][:, POINTS]


def one_side(points, rng):
    """Each face keeps its left or its right points, by the toss of a coin."""
    kept = (rng.random((len(points), 1)) < 0.5) == IS_LEFT
    return np.where(kept[..., None], points, np.nan)


def fit(X, known, seed=0, **options):
    y = [[None if np.isnan(point).any() else point for point in face] for face in known]
    return StructuredModel(Landmarks(known), random_state=seed, **options).fit(X, y)


def mean_error(found, truth):
    return float(np.linalg.norm(found - truth, axis=-1).mean())


def save_picture(path, images, found, truth):
    from matplotlib.figure import Figure

    from pslearn import plot

    figure = Figure(figsize=(12, 6), layout="constrained")
    for ax, *face in zip(figure.subplots(3, 6).flat, images, found, truth, strict=False):
        plot.landmarks(*face[:2], truth=face[2], edges=EDGES, ax=ax)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="holds lfpw's .npz file; default: drawn faces")
    parser.add_argument("--picture", help="save test faces here (needs the plot extra)")
    arguments = parser.parse_args()
    rng, options = np.random.default_rng(0), {}
    if arguments.folder:
        train, test = (real_faces(arguments.folder, split) for split in ("train", "test"))
    else:
        train, test = drawn_faces(32, rng), drawn_faces(30, rng)
        options = {"alpha": 0.01, "tol": 0.05}  # for a quick run
    X, X_test = ([describe(image) for image in images] for images in (train[0], test[0]))

    print("Mean error on the test faces, in pixels")
    print(f"  mean shape          {mean_error(train[1].mean(axis=0), test[1]):.2f}")
    for name, known in [("all points", train[1]), ("one side of each", one_side(train[1], rng))]:
        model = fit(X, known, **options)
        found = model.structure.locate(model.predict(X_test))
        print(f"  {name:18}  {mean_error(found, test[1]):.2f}")
    if arguments.picture:
        save_picture(arguments.picture, test[0], found, test[1])


if __name__ == "__main__":
    main()
