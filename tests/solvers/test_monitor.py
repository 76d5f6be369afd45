"""What every batch solver promises: history, stopping, warnings and checks of its input."""

import json

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from small_risks import LeastSquares, objective

from pslearn.solvers import Monitor, bmrm, cccp, lbfgs

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[bmrm, cccp, lbfgs])
def solver(request):
    return request.param


@pytest.fixture
def risk():
    risk = LeastSquares(0)
    risk.majorize = lambda w: risk
    return risk


def test_history_is_plain_data_named_by_stage(solver, risk):
    monitor = Monitor()
    with monitor.stage("start"):
        solver(risk, 0.1, max_iter=2, monitor=monitor, warn=False)
    solver(risk, 0.1, max_iter=1, monitor=monitor, warn=False)
    history = json.loads(json.dumps(monitor.history))
    places = [(record["stage"], record["iteration"]) for record in history]
    assert places == [("start", 1), ("start", 2), (solver.__name__, 1)]
    assert set(history[0]) == {"stage", "iteration", "objective", "gap", "time"}
    assert 0 <= history[0]["time"] <= history[1]["time"] <= history[2]["time"]


def test_a_callback_stops_the_whole_fit_without_a_warning(solver, risk):
    monitor = Monitor(callback=lambda record: record["iteration"] == 3)
    result = solver(risk, 0.1, monitor=monitor)
    assert (result.reason, result.n_iter, result.converged) == ("callback", 3, False)
    assert monitor.expired


def test_a_time_limit_stops_with_a_warning(solver, risk):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        result = solver(risk, 0.1, monitor=Monitor(max_time=1e-9))
    assert (result.reason, result.n_iter) == ("max_time", 1)


def test_the_warning_points_at_the_caller(solver, risk):
    with pytest.warns(ConvergenceWarning, match="after 2 iterations") as caught:
        solver(risk, 0.1, max_iter=2)
    assert [warning.filename for warning in caught] == [__file__]


def test_early_stopping_returns_the_best_weights_and_ends_only_its_stage(solver, risk):
    monitor, seen, losses = Monitor(), [], iter([3, 1, 2, 1])

    def validation(w):
        seen.append(w.copy())
        return next(losses)

    with monitor.stage("validated", validation=validation, patience=2):
        result = solver(risk, 0.1, tol=1e-12, monitor=monitor)
    assert (result.reason, len(seen)) == ("early_stopping", 4)
    assert np.array_equal(result.weights, seen[1])
    assert result.objective == pytest.approx(objective(risk, 0.1, seen[1]))
    assert solver(risk, 0.1, monitor=monitor).converged


def test_lazy_weights_are_formed_only_for_validation():
    monitor, formed = Monitor(), []
    monitor.record(lambda: formed.append(1), 1.0)
    assert not formed
    with monitor.stage("validated", validation=np.sum):
        monitor.record(lambda: np.ones(3), 1.0)
    assert monitor.history[-1]["validation_loss"] == 3


@pytest.mark.parametrize("verbose", [0, 1])
def test_progress_goes_to_standard_error_when_verbose(solver, risk, verbose, capsys):
    solver(risk, 0.1, monitor=Monitor(verbose=verbose))
    out, err = capsys.readouterr()
    assert out == ""
    assert (solver.__name__ in err and "objective" in err) if verbose else err == ""


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("alpha", value) for value in (0, -1, np.nan, np.inf, "1")],
        *[("tol", value) for value in (-1, np.nan, None)],
        *[("max_iter", value) for value in (0, 2.5)],
        *[("start", value) for value in (np.ones(3), np.full(8, np.nan))],
    ],
)
def test_bad_settings_are_named(solver, risk, name, value):
    with pytest.raises(ValueError, match=name):
        solver(risk, **{"alpha": 1.0, name: value})


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("n_weights", 0, "n_weights"),
        ("nonnegative", [8], "nonnegative"),
        ("nonnegative", [True] * 8, "nonnegative"),
        ("value_and_grad", lambda w: (np.nan, w + 1), "must be finite"),
        ("value_and_grad", lambda w: (1.0, w + np.nan), "not finite"),
        ("value_and_grad", lambda w: (1.0, np.ones(3)), "shape"),
    ],
)
def test_a_broken_risk_is_named(solver, risk, name, value, message):
    setattr(risk, name, value)
    with pytest.raises(ValueError, match=message):
        solver(risk, 1.0)


@pytest.mark.parametrize("settings", [{"callback": 3}, {"max_time": 0}, {"max_time": "1"}])
def test_bad_monitor_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Monitor(**settings)
