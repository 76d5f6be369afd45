import numpy as np
import pytest
from small_risks import Ramp, multiclass_hinge, objective, slack_minimum

from pslearn.solvers import Monitor, bmrm, cccp

pytestmark = pytest.mark.filterwarnings("error")


def ramp_and_start(seed, affine=True, nonnegative=()):
    hinge = multiclass_hinge(seed, n=30, nonnegative=nonnegative)
    return Ramp(hinge, affine), np.random.default_rng(seed).random(9)


@pytest.mark.parametrize("nonnegative", [(), (1, 2, 6)])
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_descends_to_weights_that_minimise_their_own_majoriser(seed, affine, nonnegative):
    risk, start = ramp_and_start(seed, affine, nonnegative)
    monitor = Monitor()
    result = cccp(risk, 0.02, start, tol=1e-5, monitor=monitor)
    objectives = [record["objective"] for record in monitor.history]
    assert objectives[0] == pytest.approx(objective(risk, 0.02, start))
    assert np.diff(objectives).max() <= 1e-14
    assert result.converged
    assert result.objective == pytest.approx(objective(risk, 0.02, result.weights), rel=1e-12)
    minimum = slack_minimum(risk.majorize(result.weights), 0.02)
    assert result.objective - result.gap - 1e-10 <= minimum <= result.objective + 1e-8


@pytest.mark.parametrize("stop_at", range(1, 40, 3))
def test_a_stop_at_any_time_reports_the_true_objective_and_a_valid_gap(stop_at):
    risk, start = ramp_and_start(0)
    monitor = Monitor(lambda record: record["iteration"] == stop_at)
    result = cccp(risk, 0.02, start, tol=0, max_bytes=400, monitor=monitor)
    assert (result.reason, result.n_iter) == ("callback", stop_at)
    assert result.objective == pytest.approx(objective(risk, 0.02, result.weights), rel=1e-12)
    assert result.objective - result.gap <= slack_minimum(risk.majorize(result.weights), 0.02)


def test_keeping_planes_between_steps_saves_iterations():
    kept, dropped = (
        sum(cccp(risk, 0.02, start).n_iter for risk, start in problems)
        for problems in ([ramp_and_start(s, affine) for s in range(4)] for affine in (True, False))
    )
    assert kept < dropped


def test_an_approximate_oracle_gets_no_gap():
    risk, start = ramp_and_start(0)
    risk.exact = False
    assert cccp(risk, 0.02, start).gap is None


def test_each_solver_points_to_the_other_for_the_wrong_kind_of_risk():
    risk, _ = ramp_and_start(0)
    with pytest.raises(ValueError, match="use cccp"):
        bmrm(risk, 1.0)
    with pytest.raises(ValueError, match="use bmrm"):
        cccp(risk.hinge, 1.0)
