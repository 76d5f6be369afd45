"""BMRM's optimum and bound, and CCCP's descent, on the compiled chain risks."""

from itertools import pairwise, product

import numpy as np
import pytest
from small_risks import MeanOfMaxima, Ramp, objective, slack_minimum

from pslearn import SequenceTagger
from pslearn.annotation import Noisy

pytestmark = pytest.mark.filterwarnings("error")

N, LENGTH, K = 10, 3, 2
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, LENGTH, 2)).astype(np.float32)
Y = (X[..., 0] + _rng.normal(size=(N, LENGTH)) > 0).astype(int)
PATHS = np.array(list(product(range(K), repeat=LENGTH)))


def joint(x, path):
    states = np.eye(K)[path]
    blocks = states[:-1].T @ states[1:], states[[0, -1]], states.sum(axis=0), states.T @ x
    return np.concatenate([block.ravel() for block in blocks])


def weights_of(model):
    blocks = model.transitions_, model.boundaries_, model.intercept_, model.coef_
    return np.concatenate([block.ravel() for block in blocks])


def enumerated_hinge(known=True):
    slopes = [[joint(x, path) - joint(x, y) for path in PATHS] for x, y in zip(X, Y, strict=True)]
    return MeanOfMaxima(np.array(slopes), ((Y[:, None] != PATHS) & known).sum(axis=2) * 1.0)


@pytest.mark.parametrize("alpha", [1, 1e-3])
def test_bmrm_brackets_the_minimum_that_slsqp_finds_by_enumeration(alpha):
    model = SequenceTagger("hinge", solver="bmrm", alpha=alpha, tol=1e-6).fit(list(X), Y)
    risk = enumerated_hinge()
    minimum = slack_minimum(risk, alpha)
    assert objective(risk, alpha, weights_of(model)) == pytest.approx(minimum, rel=1e-5)
    for record in model.history_:
        assert record["objective"] - record["gap"] - 1e-9 <= minimum <= record["objective"] + 1e-7


def test_the_ramps_last_record_is_its_enumerated_objective_and_bounds_its_last_step():
    known = np.random.default_rng(1).random(Y.shape) < 0.7
    known[:, 0] = True
    y = np.where(known, Y, None).tolist()
    model = SequenceTagger(solver="bmrm", alpha=0.05, tol=1e-4).fit(list(X), y)
    assert model.stage_ == "ramp"
    hinge, w, last = enumerated_hinge(known[:, None]), weights_of(model), model.history_[-1]
    hinge.offsets *= model.cost_scale_
    assert objective(Ramp(hinge), 0.05, w) == pytest.approx(last["objective"], rel=1e-5)
    assert last["objective"] - last["gap"] <= slack_minimum(Ramp(hinge).majorize(w), 0.05) + 1e-9


@pytest.mark.parametrize("annotation", [None, Noisy(0.1)], ids=repr)
@pytest.mark.parametrize("loss", ["ramp", "hinge", "likelihood"])
def test_cccp_never_rises(loss, annotation):
    y = [[None, *labels[1:]] for labels in Y.tolist()]
    model = SequenceTagger(loss, solver="bmrm", alpha=0.05, tol=1e-4, annotation=annotation)
    history = [record for record in model.fit(list(X), y).history_ if record["stage"] == loss]
    changes = [
        after["objective"] - before["objective"]
        for before, after in pairwise(history)
        if after["iteration"] == before["iteration"] + 1
    ]
    assert max(changes) <= 1e-12
    assert min(changes) < -1e-4
