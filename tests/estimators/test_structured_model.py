import pickle

import numpy as np
import pytest
from sklearn.base import clone
from slow_structures import Ring, built_in

from pslearn import StructuredModel
from pslearn.annotation import Noisy, Not
from pslearn.structures import Chain, Grid, Independent

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CENTRES = np.array([[2, 0], [-1, 1.7], [-1, -1.7]])


def rings(n, seed=0, noise=1.2, shown=0.6):
    """Rings of one label each, which single parts show only through noise."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(rng.integers(3, size=(n, 1)), 4, axis=1)
    X = list(CENTRES[truth] + rng.normal(0, noise, (n, 4, 2)))
    return X, np.where(rng.random((n, 4)) < shown, truth, None).tolist(), truth


class NoMarginals(Ring):
    has_marginals = False


class Positions(Ring):
    """States stand for the numbers 0, 10 and 20, and labels are measurements."""

    def cost(self, x, part, label):
        return np.abs(10 * np.arange(2 if self.ragged and part % 2 == 0 else 3) - label)


class ChainInPython(Chain):
    """A subclass goes through the protocol."""


@pytest.mark.parametrize(
    ("loss", "solver"),
    [
        *[("ramp", solver) for solver in ("sgd", "bmrm", "lbfgs")],
        *[("hinge", solver) for solver in ("sgd", "bmrm")],
        *[("likelihood", solver) for solver in ("sgd", "bmrm", "lbfgs")],
    ],
)
def test_a_users_structure_learns_its_coupling_with_every_loss_and_solver(loss, solver):
    (X, y, _), (X_test, _, truth) = rings(20), rings(80, seed=1)
    model = StructuredModel(Ring(), loss, solver=solver, alpha=0.05, max_iter=12).fit(X, y)
    alone = np.mean((np.array(X_test) @ CENTRES.T).argmax(axis=2) == truth)
    assert model.score(X_test, truth) > alone + 0.05
    assert model.coef_[-1] > 0


@pytest.mark.parametrize("surrogate", ["softmax", "square", "hinge"])
def test_additive_losses_need_no_marginals_for_probabilities(surrogate):
    X, y, truth = rings(30, noise=0.6)
    model = StructuredModel(NoMarginals(), "additive", surrogate=surrogate, alpha=0.01, max_iter=9)
    assert model.fit(X, y).score(X, truth) > 0.9
    probabilities = np.array(model.predict_marginals(X))
    np.testing.assert_allclose(probabilities.sum(axis=2), 1)
    np.testing.assert_array_equal(probabilities.argmax(axis=2), model.predict(X))


def test_without_marginals_the_ramp_trains_and_the_likelihood_is_refused():
    X, y, truth = rings(24)
    model = StructuredModel(NoMarginals(), max_iter=10).fit(X, y)
    assert model.score(X, truth) > 0.9
    with pytest.raises(ValueError, match="no marginals method"):
        model.predict_marginals(X)
    with pytest.raises(ValueError, match="needs exact marginals"):
        StructuredModel(NoMarginals(), "likelihood").fit(X, y)


def test_compiled_and_python_training_reach_the_same_optimum():
    X, y, _ = rings(6)
    options = {"loss": "likelihood", "solver": "lbfgs", "alpha": 0.5, "tol": 1e-10}
    fast, slow = (StructuredModel(c(3, 2), **options).fit(X, y) for c in (Chain, ChainInPython))
    np.testing.assert_allclose(fast.coef_, slow.coef_, atol=1e-3)
    pinned = [[None, Not(0), {0, 1}, 2]] * 6
    np.testing.assert_allclose(
        *(m.predict_marginals(X, pinned=pinned) for m in (fast, slow)), atol=1e-3
    )
    assert fast.predict(X, pinned=pinned) == slow.predict(X, pinned=pinned)


def test_stochastic_steps_in_python_approach_the_certified_optimum_under_a_sign_constraint():
    X, _, truth = rings(10)
    truth[:, ::2] = (truth[:, ::2] + 1) % 3  # neighbours differ, so the coupling wants to be < 0
    options = {"structure": Ring(), "loss": "hinge", "alpha": 0.3}
    exact = StructuredModel(**options, solver="bmrm", tol=1e-5).fit(X, truth)
    rough = StructuredModel(**options, solver="sgd", tol=0, max_iter=60).fit(X, truth)
    optimum = exact.history_[-1]
    assert 0 <= optimum["gap"] < 1e-3
    assert exact.coef_[-1] == 0 <= rough.coef_[-1] < 0.02
    assert rough.history_[-1]["objective"] == pytest.approx(optimum["objective"], rel=0.05)


@pytest.mark.parametrize(
    "name", ["Independent", "Chain", "Tree", "Graph", "Grid", "Grid directional"]
)
def test_built_in_structures_predict_as_their_protocol_says(name):
    rng = np.random.default_rng(0)
    structure, X = built_in(name, rng)
    y = [rng.integers(3, size=len(structure.scores(x, np.zeros(structure.n_weights)))) for x in X]
    model = StructuredModel(structure, "hinge", solver="bmrm", alpha=0.1).fit(X, y)
    w = model.coef_
    assert model.predict(X) == [structure.argmax(x, structure.scores(x, w), w).tolist() for x in X]
    assert (model.history_[-1]["gap"] is not None) == structure.exact
    assert model.score(X, y) > 0.6


def test_a_grid_takes_masks_as_labels():
    image = np.r_[np.ones((2, 3, 1)), -np.ones((2, 3, 1))]
    mask = np.array([[1, -1, -1], [-1, -1, -1], [-1, -1, -1], [-1, -1, 0]])
    model = StructuredModel(Grid(2, 1), missing_label=-1).fit([image], [mask])
    assert model.predict([image]) == [[1] * 6 + [0] * 6]


@pytest.mark.parametrize("loss", ["ramp", "hinge", "likelihood", "additive"])
def test_own_costs_read_labels_that_are_not_states(loss):
    X, y, truth = rings(20, noise=0.5)
    measured = [[None if t is None else 10 * t + 1.5 for t in labels] for labels in y]
    model = StructuredModel(Positions(), loss, alpha=0.05, max_iter=15).fit(X, measured)
    predicted = np.array(model.predict(X))
    assert np.mean(predicted == truth) > 0.85
    distance = np.abs(10 * predicted - (10 * truth + 1.5)).mean()
    assert model.score(X, 10 * truth + 1.5) == pytest.approx(1 - distance)


def test_a_part_never_gets_a_state_that_it_lacks():
    X, _, truth = rings(12, noise=0.5)
    model = StructuredModel(Positions(ragged=True), alpha=0.05, max_iter=8).fit(X, 10 * truth)
    predicted = np.array(model.predict(X))
    assert predicted[:, ::2].max() == 1
    assert not np.array(model.predict_marginals(X))[:, ::2, 2].any()
    with pytest.raises(ValueError, match="example 0, position 2 names a state"):
        model.predict(X[:1], pinned=[[0, 2, 2, 2]])
    with pytest.raises(ValueError, match="position 0 names a state that this part does not have"):
        StructuredModel(Ring(ragged=True)).fit(X, truth)


def test_a_channel_is_undone_for_a_users_structure():
    X, _, truth = rings(40, noise=0.5)
    flips = np.random.default_rng(1).choice(3, truth.shape, p=[0.1, 0.45, 0.45])
    model = StructuredModel(Ring(), "likelihood", annotation=Noisy(0.9), alpha=0.05, max_iter=15)
    assert np.mean(model.fit(X, (truth + flips) % 3).predict(X) == truth) > 0.9


@pytest.mark.parametrize(("loss", "n_states"), [("ramp", 3), ("likelihood", 2)])
def test_reject_is_chosen_where_labels_are_a_toss_up(loss, n_states):
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=(100, 3))
    y = np.where(kinds == 2, rng.integers(2, size=kinds.shape), kinds)
    model = StructuredModel(Independent(n_states, 3), loss, reject_cost=0.2, reject_label="?")
    assert model.fit(np.eye(3)[kinds], y).predict([np.eye(3)]) == [[0, 1, "?"]]


def test_fitting_is_repeatable_and_survives_cloning_pickling_and_failure():
    X, y, _ = rings(8)
    model = StructuredModel(Ring(), alpha=0.1, max_iter=3).fit(X, y)
    weights = model.coef_.copy()
    np.testing.assert_array_equal(clone(model).fit(X, y).coef_, weights)
    assert pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)
    with pytest.raises(ValueError, match="not among the classes"):
        model.fit(X, [[7] * 4] * 8)
    np.testing.assert_array_equal(model.coef_, weights)


@pytest.mark.parametrize("structure", [Ring(), Chain(3, 2)])
def test_sample_weights_warm_starts_and_validation(structure):
    X, y, _ = rings(8, shown=1)
    model = StructuredModel(structure, "likelihood", alpha=0.1, tol=1e-9)
    repeated = clone(model).fit(X[:1] * 2 + X[1:7], y[:1] * 2 + y[1:7])
    model.fit(X, y, [2, 1, 1, 1, 1, 1, 1, 0])
    np.testing.assert_allclose(model.coef_, repeated.coef_, atol=1e-3)
    cold = model.n_iter_
    assert model.set_params(warm_start=True).fit(X, y, [2, 1, 1, 1, 1, 1, 1, 0]).n_iter_ < cold / 2
    assert clone(model).set_params(n_iter_no_change=1).fit(X, y, validation=(X, y)).n_iter_ < cold


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"scores": lambda s, x, w: x[:, 0]}, r"scores returned shape \(4,\)"),
        ({"scores": lambda s, x, w: np.full((4, 3), np.nan)}, "scores returned NaN"),
        ({"argmax": lambda *a: [0, 1]}, "not 4 integers"),
        ({"argmax": lambda *a: [0, 1, 2, -1]}, "state that does not exist"),
        ({"unary_gradient": lambda *a: np.zeros(6)}, r"unary_gradient returned .* not \(7,\)"),
        ({"pairwise_gradient": lambda *a: np.full(7, np.inf)}, "NaN or infinity"),
        ({"marginals": lambda *a: 0.0}, "log_z, marginals"),
        ({"cost": lambda *a: [0, 1]}, r"position \d: Faulty.cost returned shape \(2,\)"),
    ],
)
def test_a_wrong_answer_from_a_structure_is_named(fault, message):
    with pytest.raises(ValueError, match=message):
        StructuredModel(type("Faulty", (Ring,), fault)(), alpha=1, max_iter=2).fit(*rings(6)[:2])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (StructuredModel(Ring), [[0] * 4], "not the class"),
        (StructuredModel("chain"), [[0] * 4], "not a structure"),
        (StructuredModel(Ring()), None, "labels in y"),
        (StructuredModel(Ring()), [[0] * 3], "4 parts in X but 3"),
        (StructuredModel(Ring()), [[None] * 4], "no label anywhere"),
        (StructuredModel(Ring(), cost=np.ones((3, 4))), [[0] * 4], "call for 4 states"),
        (StructuredModel(Positions()), [[0] * 3], "4 parts in X but 3"),
        (StructuredModel(Positions()), [[0] * 4] * 2, "labels for 2"),
        (StructuredModel(Positions()), [[None, np.nan] * 2], "no label anywhere"),
        (StructuredModel(Positions(), annotation=Noisy(0.1)), [[0] * 4], "its own cost method"),
    ],
)
def test_bad_input_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit([np.ones((4, 2))], y)
