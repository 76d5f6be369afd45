"""The identities and counterexamples of docs/mathematics.md that concern mixing matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from pslearn.annotation import (
    Complementary,
    Independent,
    MissingAtRandom,
    MixingMatrix,
    Noisy,
    QuasiIndependent,
    Unmarked,
    calibration,
    equivalent_loss,
    virtual_labels,
    weak_loss,
)
from pslearn.annotation._codebook import Codebook


def random_matrix(d, c, seed=0):
    return np.random.default_rng(seed).dirichlet(np.ones(d), c).T


def indicators(channel, c):
    """The 0/1 vector of each weak label, as columns."""
    sets = [z if isinstance(z, set) else {z} for z in channel.weak_labels(c)]
    return np.array([[k in z for z in sets] for k in range(c)], dtype=float)


def square(p):
    return ((p[..., None, :] - np.eye(p.shape[-1])) ** 2).sum(axis=-1)


@pytest.mark.parametrize("c", [3, 4, 6])
def test_virtual_labels_have_their_closed_forms(c):
    eye, ones = np.eye(c), np.ones((c, c))
    assert_allclose(MissingAtRandom(0.4).virtual_labels(c), np.eye(c, c + 1) / 0.4)
    b = 0.3 / (c - 1)
    assert_allclose(Noisy(0.3).virtual_labels(c), (eye - b * ones) / (0.7 - b))
    assert_allclose(Complementary().virtual_labels(c), ones - (c - 1) * eye)

    channel = QuasiIndependent(np.full(c - 1, 1 / (c - 1)))
    z = indicators(channel, c)
    assert_allclose(channel.virtual_labels(c), np.where(z, 1, -(z.sum(0) - 1) / (c - z.sum(0))))
    channel = Independent(0.2, 0.9)
    assert_allclose(channel.virtual_labels(c), (indicators(channel, c) - 0.2) / 0.7)

    unmarked = (eye - 0.75 * eye[:, :1]) / 0.25
    assert_allclose(Unmarked(0.25, background=0).virtual_labels(c), unmarked)


@pytest.mark.parametrize(
    ("channel", "other"),
    [
        (Noisy(0.1), Noisy(0.6)),
        (Independent(0.1), Independent(0.5, 0.6)),
        (MissingAtRandom(0.1), MissingAtRandom(0.9)),
    ],
)
def test_calibrated_virtual_labels_need_no_parameter(channel, other):
    virtual = channel.virtual_labels(4, other.weak_labels(4)[1:], proper=False)
    assert_allclose(virtual, other.virtual_labels(4, proper=False)[:, 1:])
    found = calibration(other.mixing_matrix(4), other.virtual_labels(4, proper=False))
    assert found == (isinstance(other, MissingAtRandom), True, True)


def test_quasi_independent_labels_are_proper_for_any_sizes_per_class():
    channel = QuasiIndependent(random_matrix(4, 5).T)
    virtual = QuasiIndependent().virtual_labels(5, channel.weak_labels(5))
    assert_allclose(virtual @ channel.mixing_matrix(5), np.eye(5), atol=1e-12)


def test_sets_at_face_value_fail_when_noise_differs_by_class():
    channel = QuasiIndependent([[0.1, 0.9], [1, 0], [1, 0]])
    matrix, z = channel.mixing_matrix(3), indicators(channel, 3)
    assert_allclose(z @ matrix @ [0.5, 0.4, 0.1], [0.5, 0.625, 0.325])
    assert calibration(matrix, z) == (False, False, False)


def test_the_factor_must_be_positive():
    assert calibration(np.eye(3), -np.eye(3)) == (False, False, False)
    assert calibration(np.eye(3), np.ones((3, 3))) == (False, False, False)
    assert calibration(np.eye(3), 1e-12 * np.eye(3)) == (True, True, True)
    matrix = Noisy(0.8).mixing_matrix(3)
    assert calibration(matrix, np.eye(3)) == (False, False, False)
    assert calibration(matrix, Noisy(0.8).virtual_labels(3, proper=False)).classification
    assert calibration(matrix, Noisy(0.8).virtual_labels(3)).proper


def test_calibrated_is_not_enough_for_a_reject_cost():
    probabilities, channel = np.array([0.8, 0.1, 0.1]), Noisy(0.3)
    matrix, cost = channel.mixing_matrix(3), np.column_stack([1 - np.eye(3), np.full(3, 0.3)])
    assert np.argmin(probabilities @ cost) == 0
    assert np.argmin(matrix @ probabilities @ cost) == 3
    assert calibration(matrix, np.eye(3), cost) == (False, True, False)

    book = Codebook(annotation=channel)
    codes = book.encode([0, 1, 2])
    assert np.argmin(matrix @ probabilities @ book.tables(reject_cost=0.3).cost[codes]) == 0


def test_labelling_that_depends_on_the_class_needs_a_channel():
    channel = MixingMatrix([[0.2, 0], [0, 0.8], [0.8, 0.2]], labels=[0, 1, None])
    seen = channel.mixing_matrix(2) @ [0.6, 0.4]
    assert_allclose(seen[:2], [0.12, 0.32])
    for annotation, best in [(None, 1), (channel, 0)]:
        book = Codebook(annotation=annotation)
        codes = book.encode(np.array([0, 1, np.nan]))
        assert np.argmin(seen @ book.tables().cost[codes]) == best


@pytest.mark.parametrize("seed", range(4))
def test_the_general_inverse_sums_to_one_and_has_least_variance(seed):
    rng = np.random.default_rng(seed)
    matrix, prior = random_matrix(6, 3, seed), rng.dirichlet(np.ones(3))
    virtual, d = virtual_labels(matrix, prior), np.diag(1 / (matrix @ prior))
    assert_allclose(virtual, np.linalg.inv(matrix.T @ d @ matrix) @ matrix.T @ d, atol=1e-9)
    assert_allclose(virtual.sum(axis=0), 1)
    for _ in range(20):
        other = virtual + 0.1 * rng.normal(size=(3, 6)) @ (np.eye(6) - matrix @ virtual)
        assert_allclose(other @ matrix, np.eye(3), atol=1e-9)
        assert (other**2 @ matrix @ prior > virtual**2 @ matrix @ prior).all()


def test_weak_labels_that_cannot_occur_are_dropped():
    assert_allclose(virtual_labels([[1, 0], [0, 0], [0, 1]]), [[1, 0, 0], [0, 0, 1]], atol=1e-12)


def test_the_pseudo_inverse_can_give_a_concave_loss():
    matrices = (random_matrix(4, 3, seed) for seed in range(500))
    matrix = next(m for m in matrices if np.linalg.pinv(m).sum(axis=0).min() < -0.05)
    z = np.linalg.pinv(matrix).sum(axis=0).argmin()
    points = np.array([[1.0, 0, 0], [0.5, 0.5, 0], [0, 1, 0]])
    for virtual, sign in [(np.linalg.pinv(matrix), -1), (virtual_labels(matrix), 1)]:
        curvature = weak_loss(square, virtual)(points)[:, z] @ [1, -2, 1]
        assert np.sign(curvature) == sign


def test_softmax_with_a_negative_virtual_label_is_unbounded_below():
    loss = weak_loss(lambda u: -log_softmax(u), [[1], [1], [-1]])
    assert loss(np.array([0, 0, -100.0]))[0] == pytest.approx(-99.3, abs=0.01)


def test_the_equivalent_of_the_proper_weak_loss_is_the_loss_itself():
    matrix, points = random_matrix(5, 3), random_matrix(3, 7).T
    loss = equivalent_loss(weak_loss(square, virtual_labels(matrix)), matrix)
    assert_allclose(loss(points), square(points))


def test_an_infinite_loss_without_weight_does_not_spoil_the_others():
    assert weak_loss(lambda _: [0.5, np.inf], np.eye(2))(None).tolist() == [0.5, np.inf]


def test_only_the_proper_weak_loss_has_its_minimum_at_the_true_probabilities():
    probabilities, channel = np.array([0.5, 0.3, 0.2]), Noisy(0.4)
    seen = channel.mixing_matrix(3) @ probabilities
    for proper, expected in [(True, probabilities), (False, seen)]:
        loss = weak_loss(square, channel.virtual_labels(3, proper=proper))
        found = minimize(lambda u, loss=loss: loss(softmax(u)) @ seen, np.zeros(3), tol=1e-10)
        assert_allclose(softmax(found.x), expected, atol=1e-5)


def served_dimension(virtual, shifted):
    """The dimension of the M with columns that sum to 1 and virtual @ M = a I (+ 1 v')."""
    c, d = virtual.shape
    free = [np.eye(c).ravel()] + [np.outer(np.ones(c), v).ravel() for v in np.eye(c)] * shifted
    product = np.hstack([np.kron(virtual, np.eye(c)), -np.array(free).T])
    sums = np.hstack([np.kron(np.ones(d), np.eye(c)), np.zeros((c, len(free)))])
    equations = np.vstack([product, sums])
    # a and v follow from M, so the solutions have the dimension of their M.
    return equations.shape[1] - np.linalg.matrix_rank(equations)


@pytest.mark.parametrize(("d", "c"), [(4, 2), (4, 3), (7, 3), (9, 5)])
def test_how_many_channels_one_set_of_virtual_labels_serves(d, c):
    generic = np.random.default_rng(0).normal(size=(c, d))
    assert served_dimension(generic, False) == d * c - c * c - c + 1
    assert served_dimension(generic, True) == d * c - c * c + 1
    equal_sums = virtual_labels(random_matrix(d, c))
    assert served_dimension(equal_sums, False) == d * c - c * c
    assert served_dimension(equal_sums, True) == d * c - c * c + 1


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0.9, 0.1], [0.3, 0.7]], "column 0 sums to 1.2.*transpose"),
        ([[9, 3], [1, 7]], "column 0 sums to 10.*Divide"),
        ([[1.1, 0], [-0.1, 1]], r"entry \[1, 0\] is -0.1"),
        ([[np.nan, 0], [1, 1]], "nan"),
        ([0.5, 0.5], "must be a matrix"),
        ([[1, 1, 0], [0, 0, 1]], r"cannot tell the classes \[0, 1\] apart"),
        (np.repeat(np.eye(3), [2, 1, 2], axis=1), r"\[0, 1\]; nor \[3, 4\]"),
        ([[1, 0, 0.5], [0, 1, 0.5]], r"\[0, 1, 2\]"),
    ],
)
def test_a_bad_matrix_is_refused_with_its_cause(matrix, message):
    with pytest.raises(ValueError, match=message):
        virtual_labels(matrix)
