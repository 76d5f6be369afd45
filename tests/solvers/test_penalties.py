"""A solver minimises under the penalty that it is given, or refuses it."""

from dataclasses import dataclass

import numpy as np
import pytest
from large_examples import problem_of
from scipy.optimize import minimize

from pslearn import WeakLabelClassifier
from pslearn._losses import Likelihood
from pslearn.solvers import SOLVERS, Automatic, ElasticNet, Monitor, Penalty, Task


@dataclass(frozen=True)
class Quartic(Penalty):
    def value(self, w):
        return self.alpha / 2 * w @ w + np.sum(w**4)

    def gradient(self, w):
        return self.alpha * w + 4 * w**3


def task_of(penalty, gaps=False):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = [{k, 2} if gaps and i % 5 == 0 else k for i, k in enumerate(X.argmax(axis=1).tolist())]
    problem = problem_of(WeakLabelClassifier(), X, y)
    risk = problem.risk(Likelihood().formula(problem.tables))
    return Task(risk, penalty, None, Monitor(), np.random.default_rng(0), {"tol": 1e-5})


@pytest.mark.parametrize("gaps", [False, True], ids=["convex", "not convex"])
@pytest.mark.parametrize("solver", [SOLVERS["lbfgs"], SOLVERS["bmrm"], Automatic()])
def test_a_new_penalty_is_minimised_as_scipy_does(solver, gaps):
    task = task_of(Quartic(0.01), gaps)

    def objective(w):
        value, gradient = task.risk.value_and_grad(w)
        return value + task.penalty.value(w), gradient + task.penalty.gradient(w)

    least = minimize(objective, np.zeros(task.risk.n_weights), jac=True).fun
    result = solver.minimise(task)
    assert result.converged and result.objective == pytest.approx(least, rel=1e-4)
    assert objective(result.weights)[0] == pytest.approx(result.objective)


@pytest.mark.parametrize(("name", "penalty"), [("sgd", Quartic(1)), ("bmrm", ElasticNet(1, 1))])
def test_a_solver_refuses_what_it_would_ignore(name, penalty):
    with pytest.raises(ValueError, match=type(penalty).__name__):
        SOLVERS[name].minimise(task_of(penalty))


def test_the_elastic_net_cannot_be_changed_behind_the_solvers_backs():
    with pytest.raises(TypeError, match="subclass Penalty"):
        type("Other", (ElasticNet,), {})
