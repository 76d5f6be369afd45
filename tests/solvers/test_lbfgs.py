from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import lsq_linear, rosen, rosen_der
from small_risks import LeastSquares, objective

from pslearn.solvers import Monitor, _quasi_newton, lbfgs

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("nonnegative", [(), (0, 3, 7), range(8)])
@pytest.mark.parametrize("alpha", [10, 1e-3])
def test_optimum_and_every_bound_agree_with_bounded_least_squares(alpha, nonnegative):
    risk, monitor = LeastSquares(0, nonnegative=nonnegative), Monitor()
    result = lbfgs(risk, alpha, np.ones(8), tol=1e-9, monitor=monitor)
    lowest = np.where(np.isin(np.arange(8), nonnegative), 0, -np.inf)
    matrix = np.vstack([risk.X, np.sqrt(30 * alpha) * np.eye(8)])
    best = lsq_linear(matrix, np.r_[risk.y, np.zeros(8)], (lowest, np.inf), method="bvls").x
    assert result.converged
    assert result.weights == pytest.approx(best, abs=1e-4)
    assert result.objective == pytest.approx(objective(risk, alpha, result.weights), rel=1e-12)
    bounds = [record["objective"] - record["gap"] for record in monitor.history]
    assert max(bounds) <= objective(risk, alpha, best) + 1e-12


@pytest.mark.parametrize("flag", ["convex", "exact"])
def test_no_gap_without_convexity_and_an_exact_oracle(flag):
    risk = LeastSquares(0)
    setattr(risk, flag, False)
    result = lbfgs(risk, 0.1)
    assert (result.converged, result.gap) == (True, None)


def test_a_start_at_the_minimum_converges_with_one_record():
    risk, monitor = LeastSquares(0), Monitor()
    risk.y[:] = 0
    assert lbfgs(risk, 0.1, monitor=monitor).converged
    assert len(monitor.history) == 1


def correlated(nonnegative=()):
    risk = LeastSquares(0, n=400, n_weights=120, nonnegative=nonnegative)
    risk.X = np.cumsum(risk.X, axis=1)
    return risk


def least_objective(risk, alpha):
    n, d = risk.X.shape
    lowest = np.where(np.isin(np.arange(d), risk.nonnegative), 0, -np.inf)
    matrix = np.vstack([risk.X, np.sqrt(n * alpha) * np.eye(d)])
    best = lsq_linear(matrix, np.r_[risk.y, np.zeros(d)], (lowest, np.inf), method="bvls").x
    return objective(risk, alpha, best)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("nonnegative", [(), (0, 50, 51, 119)])
def test_a_preconditioner_of_any_scale_saves_most_iterations(nonnegative, scale):
    risk = correlated(nonnegative)
    plain = lbfgs(risk, 1e-4, tol=1e-6, max_iter=5000)
    inverse = scale * np.linalg.inv(risk.X.T @ risk.X)
    risk.precondition = lambda vector: inverse @ vector
    result = lbfgs(risk, 1e-4, tol=1e-6)
    assert result.objective == pytest.approx(least_objective(risk, 1e-4), rel=1e-6)
    assert result.n_iter < plain.n_iter / 5


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
def test_a_tiny_alpha_stops_within_the_tolerance_and_keeps_its_wide_gap(tol):
    risk = correlated()
    result = lbfgs(risk, 1e-14, tol=tol, max_iter=5000)
    excess = result.objective - least_objective(risk, 1e-14)
    assert result.converged
    assert excess <= tol * result.objective < result.gap


def test_a_tolerance_of_zero_ends_at_the_limit_of_precision():
    risk = LeastSquares(0)
    result = lbfgs(risk, 0.1, tol=0, warn=False)
    assert result.reason in ("stalled", "converged")
    assert result.objective == pytest.approx(least_objective(risk, 0.1), rel=1e-12)


def test_a_curved_valley_is_followed_to_its_end():
    risk = SimpleNamespace(
        n_weights=6, convex=False, value_and_grad=lambda w: (1 + rosen(w), rosen_der(w))
    )
    assert lbfgs(risk, 1e-9, tol=1e-9).weights == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("limits", [{}, {"tol": 1e-11}, {"max_iter": 3}], ids=str)
def test_a_search_in_single_precision_ends_with_a_double_precision_result(
    limits, l1_ratio, monkeypatch
):
    plain, precisions, monitor = LeastSquares(0, nonnegative=(0, 3)), [], Monitor()
    least = lbfgs(plain, 0.1, l1_ratio=l1_ratio, tol=1e-13).objective

    def value_and_grad(w):
        precisions.append(w.dtype)
        residual = plain.X.astype(w.dtype) @ w - plain.y.astype(w.dtype)
        return (residual**2).mean() / 2, plain.X.astype(w.dtype).T @ residual / len(residual)

    risk = SimpleNamespace(
        n_weights=8, nonnegative=[0, 3], takes_float32=True, value_and_grad=value_and_grad
    )
    monkeypatch.setattr(_quasi_newton, "_SINGLE_WEIGHTS", 1)
    result = lbfgs(risk, 0.1, l1_ratio=l1_ratio, monitor=monitor, warn=False, **limits)
    w = result.weights
    assert (precisions[0], precisions[-1], w.dtype) == (np.float32, np.float64, np.float64)
    exact = objective(plain, 0.1 * (1 - l1_ratio), w) + 0.1 * l1_ratio * np.abs(w).sum()
    assert result.objective == monitor.history[-1]["objective"] == pytest.approx(exact, rel=1e-13)
    assert max(record["objective"] - record["gap"] for record in monitor.history) <= least + 1e-12
    if "max_iter" not in limits:
        assert result.converged
        assert result.objective == pytest.approx(least, rel=limits.get("tol", 1e-3))
