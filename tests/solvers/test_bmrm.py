from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC
from small_risks import MeanOfMaxima, multiclass_hinge, objective, slack_minimum

from pslearn.solvers import Monitor, bmrm
from pslearn.solvers._level import LevelSearch

pytestmark = pytest.mark.filterwarnings("error")


def assert_brackets(history, minimum):
    objectives = np.array([record["objective"] for record in history])
    bounds = objectives - [record["gap"] for record in history]
    assert (bounds <= minimum + 1e-10).all()
    assert (objectives >= minimum - 1e-8).all()
    assert (np.diff(objectives) <= 0).all()


@pytest.mark.parametrize("nonnegative", [(), (0, 4, 5), range(9)])
@pytest.mark.parametrize("alpha", [1, 1e-2, 1e-5])
@pytest.mark.parametrize("seed", range(2))
def test_optimum_and_every_bound_agree_with_slsqp(seed, alpha, nonnegative):
    risk, monitor = multiclass_hinge(seed, nonnegative=nonnegative), Monitor()
    result = bmrm(risk, alpha, tol=1e-6, monitor=monitor)
    assert result.n_iter == risk.n_calls == len(monitor.history)
    minimum = slack_minimum(risk, alpha)
    assert result.converged
    assert result.objective == pytest.approx(minimum, rel=2e-6)
    assert result.objective == pytest.approx(objective(risk, alpha, result.weights), rel=1e-12)
    assert_brackets(monitor.history, minimum)


def test_weights_agree_with_liblinear():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40))
    y = np.sign(X[:, 0] + rng.normal(size=300))
    slopes = np.stack([0 * X, -y[:, None] * X], axis=1)
    result = bmrm(MeanOfMaxima(slopes, np.tile([0.0, 1.0], (300, 1))), 0.01, tol=1e-7)
    peer = LinearSVC(C=1 / 3, loss="hinge", fit_intercept=False, tol=1e-9, max_iter=10**6).fit(X, y)
    assert np.linalg.norm(result.weights - peer.coef_[0]) <= np.sqrt(2 * result.gap / 0.01) + 1e-6


@pytest.mark.parametrize("nonnegative", [(), (0, 4, 5)])
@pytest.mark.parametrize("max_bytes", [1, 500])
def test_a_bundle_that_must_merge_planes_stays_valid_and_converges(max_bytes, nonnegative):
    risk, monitor = multiclass_hinge(2, nonnegative=nonnegative), Monitor()
    assert bmrm(risk, 0.1, max_bytes=max_bytes, max_iter=2000, monitor=monitor).converged
    assert_brackets(monitor.history, slack_minimum(risk, 0.1))


def test_the_bundle_keeps_within_its_bytes():
    risk = multiclass_hinge(0, n=100, n_features=40)
    search, sizes = LevelSearch(risk, 0.01, np.zeros(120), 10_000), []
    for _ in range(60):
        search.step()
        sizes.append(search._bundle.nbytes)
    assert 9_000 < max(sizes) <= 10_000


def test_weights_that_no_plane_touches_change_nothing():
    small = multiclass_hinge(0)
    used = np.arange(9) * 11_000

    def value_and_grad(w):
        gradient = np.zeros(100_000)
        value, gradient[used] = small.value_and_grad(w[used])
        return value, gradient

    wide = SimpleNamespace(n_weights=100_000, value_and_grad=value_and_grad)
    result = bmrm(wide, 0.1, np.full(100_000, 0.01), tol=1e-6, max_bytes=100_000)
    assert result.objective == pytest.approx(slack_minimum(small, 0.1), rel=2e-6)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_scale_of_the_features_does_not_matter(scale):
    plain = bmrm(multiclass_hinge(0), 0.01, tol=1e-5)
    scaled = bmrm(multiclass_hinge(0, scale=scale), 0.01 * scale**2, tol=1e-5)
    assert scaled.objective == pytest.approx(plain.objective, rel=2e-5)
    assert scaled.n_iter < 1.5 * plain.n_iter


def test_no_false_bound_when_alpha_is_below_rounding():
    risk, monitor = multiclass_hinge(0), Monitor()
    bmrm(risk, 1e-18, max_iter=200, monitor=monitor, warn=False)
    assert_brackets(monitor.history, slack_minimum(risk, 1e-18))


@pytest.mark.parametrize("constant", [-1, -0.9, -100, 100])
def test_a_risk_may_be_negative_or_start_at_zero(constant):
    risk = multiclass_hinge(1)
    minimum = slack_minimum(risk, 0.01)
    risk.offsets = risk.offsets + constant
    assert bmrm(risk, 0.01, tol=1e-7).objective - constant == pytest.approx(minimum, abs=2e-5)


@pytest.mark.parametrize("start", [None, [3.0, -4.0]])
def test_a_minimum_of_zero_is_reached(start):
    flat = SimpleNamespace(n_weights=2, value_and_grad=lambda w: (0.0, np.zeros(2)))
    assert bmrm(flat, 1.0, start).objective < 1e-10


def test_a_thousand_times_smaller_alpha_does_not_crawl():
    risk = multiclass_hinge(0, n=300, n_features=20, n_classes=5)
    assert bmrm(risk, 1e-5, tol=1e-2).n_iter < 400


@pytest.mark.parametrize("max_iter", [1, 2, 10])
def test_never_worse_than_its_start_which_is_left_alone(max_iter):
    risk = multiclass_hinge(0)
    first = bmrm(risk, 0.01, tol=1e-6)
    start = first.weights.copy()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        again = bmrm(risk, 0.01, start, max_iter=max_iter, tol=1e-9)
    assert again.objective <= first.objective + 1e-15
    assert (again.n_iter, again.reason, again.converged) == (max_iter, "max_iter", False)
    assert np.array_equal(start, first.weights)


def test_an_approximate_oracle_gets_no_gap():
    full, rng, monitor = multiclass_hinge(0), np.random.default_rng(0), Monitor()

    def value_and_grad(w):
        scores = full.offsets + full.slopes @ w
        chosen = np.arange(20), (scores + 0.02 * rng.normal(size=scores.shape)).argmax(axis=1)
        return scores[chosen].mean(), full.slopes[chosen].mean(axis=0)

    sloppy = SimpleNamespace(n_weights=9, exact=False, value_and_grad=value_and_grad)
    result = bmrm(sloppy, 0.1, monitor=monitor)
    assert result.gap is None
    assert {record["gap"] for record in monitor.history} == {None}
    assert objective(full, 0.1, result.weights) == pytest.approx(slack_minimum(full, 0.1), rel=0.02)


def test_a_wrong_gradient_gets_a_warning_and_no_certificate():
    risk = SimpleNamespace(n_weights=2, value_and_grad=lambda w: (w @ w + 1, -2 * w))
    with pytest.warns(ConvergenceWarning, match="gradient is right"):
        result = bmrm(risk, 0.1, [1.0, 2.0])
    assert (result.gap, result.converged) == (None, False)


def test_a_tolerance_of_zero_ends_at_the_limit_of_precision():
    result = bmrm(multiclass_hinge(0), 0.1, tol=0, max_iter=10_000, warn=False)
    assert result.reason in ("stalled", "converged")
    assert result.gap < 1e-9
