import numpy as np
import pytest
from numpy.testing import assert_allclose

from pslearn._core.bundle import Plane, combine, products, solve_simplex


@pytest.mark.parametrize("size", [1, 2, 9, 32767, 32768, 32769, 100_001])
def test_planes_of_any_density_act_like_dense_vectors(size):
    rng = np.random.default_rng(size)
    densities = np.array([0, 0.01, 0.49, 0.51, 1])
    dense = rng.normal(size=(5, size)) * (rng.random((5, size)) < densities[:, None])
    vector, factors = rng.normal(size=size), rng.normal(size=5)
    planes = [Plane(row) for row in dense]
    assert_allclose(products(planes, vector), dense @ vector, atol=1e-9)

    differences = [Plane(row, plane) for row in dense for plane in planes]
    expected = (dense[:, None] - dense).reshape(25, size) @ vector
    assert_allclose(products(differences, vector), expected, atol=1e-9)

    expected = 0.5 * vector + factors @ dense
    assert combine(planes, factors, 0.5, vector, vector) == pytest.approx(expected @ expected)
    assert_allclose(vector, expected, atol=1e-12)


def test_a_plane_takes_memory_for_its_non_zeros_only():
    vector = np.zeros(1_000_000)
    vector[::1000] = 1
    assert Plane(vector).nbytes < 11_000
    assert Plane(vector + 1).nbytes == vector.nbytes


@pytest.mark.parametrize(
    "call",
    [
        lambda: Plane(np.empty(0)),
        lambda: Plane(np.ones(3), Plane(np.ones(4))),
        lambda: products([Plane(np.ones(3))], np.ones(4)),
        lambda: products([None], np.ones(4)),
        lambda: combine([Plane(np.ones(3))], np.ones(2), 1, np.ones(3), np.ones(3)),
        lambda: combine([Plane(np.ones(3))], np.ones(1), 1, np.ones(2), np.ones(3)),
        lambda: solve_simplex(np.eye(2), np.ones(3), np.ones(3) / 3, 0),
        lambda: solve_simplex(np.eye(2), np.ones(2), np.zeros(2), 0),
        lambda: solve_simplex(np.eye(2), np.ones(2), np.array([2.0, -1.0]), 0),
    ],
)
def test_arguments_that_do_not_fit_are_refused(call):
    with pytest.raises(ValueError, match=r"length|per plane|must"):
        call()


@pytest.mark.parametrize("m", [1, 2, 9, 28, 40, 256])
@pytest.mark.parametrize("rank", [0, 1, 2, 5, 10, 50])
@pytest.mark.parametrize("spread", [1, 1e3])
@pytest.mark.parametrize("from_vertex", [True, False])
def test_the_qp_meets_its_optimality_conditions(m, rank, spread, from_vertex):
    rng = np.random.default_rng([m, rank])
    slopes = rng.normal(size=(m, rank)) * spread ** rng.random((m, 1))
    slopes = slopes[rng.integers(m, size=m)]  # repeated planes, with different offsets
    gram, linear = slopes @ slopes.T, rng.normal(size=m)
    x = np.eye(m)[0] if from_vertex else np.full(m, 1 / m)
    solve_simplex(gram, linear, x, 1e-10)
    gradient = gram @ x - linear
    assert x.min() >= 0
    assert x.sum() == pytest.approx(1, abs=1e-14)
    assert x @ gradient - gradient.min() < 1e-7  # bounds the distance to the minimum
