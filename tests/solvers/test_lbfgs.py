import numpy as np
import pytest
from scipy.optimize import lsq_linear
from small_risks import LeastSquares, objective

from pslearn.solvers import Monitor, lbfgs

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
