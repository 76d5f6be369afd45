import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from pslearn.testing import check_structure


@pytest.fixture(scope="module")
def example():
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "examples/landmarks.py"))


def test_the_landmark_structure_meets_the_contract(example):
    images, points = example.drawn_faces(1, np.random.default_rng(0))
    # Windows of 2 x 3, 1 x 2, 2 x 1 and 1 x 1 positions, few enough to enumerate.
    corner = 2 * np.rint(points[0] / 2)
    sizes = [(0, 2), (4, 2), (2, 0), (0, 0), (2, 0), (2, 2), (0, 2), (0, 0)]
    structure = example.Landmarks(np.array([corner, corner + sizes]))
    assert structure.sizes == [2, 6, 2, 1, 2, 4, 2, 1]
    check_structure(structure, [example.describe(images[0])])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_one_side_of_each_face_is_enough_to_find_both(example):
    rng = np.random.default_rng(0)
    images, points = example.drawn_faces(60, rng)
    X, known = list(map(example.describe, images)), example.one_side(points[:40], rng)
    assert (np.isnan(known[:, 0, 0]) != np.isnan(known[:, 4, 0])).all()
    model = example.fit(X[:40], known, loss="likelihood", alpha=0.01, max_iter=4)
    found, truth = model.structure.locate(model.predict(X[40:])), points[40:]
    guess = model.structure.mean_shape
    assert example.mean_error(found, truth) < 0.5 * example.mean_error(guess, truth)
