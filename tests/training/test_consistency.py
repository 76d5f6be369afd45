"""The theorems and counterexamples behind the losses, through the real estimator.

Each data set holds every outcome in exact proportion, so its risk is the expected risk.
"""

from itertools import product

import numpy as np
import pytest

from pslearn import SequenceTagger

Q = {0: 8, 1: 7, 2: 5}  # probabilities 0.4, 0.35 and 0.25, in twentieths
ONE, TWO = [["first"]], [["first"], ["second"]]


def repeated(counts):
    return [list(labels) for labels, count in counts.items() for _ in range(count)]


def fit(sequence, labels, **parameters):
    return SequenceTagger(**parameters).fit([sequence] * len(labels), labels)


def unary(model):
    return model.coef_[:, 0] + model.intercept_


BOTH = repeated({(a, b): 3 * Q[a] * Q[b] for a, b in product(Q, Q)})
EITHER = repeated({pair: 40 * Q[k] for k in Q for pair in [(k, None), (None, k)]})
SINGLE = repeated({(k,): Q[k] for k in Q})
EXACT = {"alpha": 1e-6, "tol": 1e-7, "solver": "bmrm"}


@pytest.mark.parametrize(("labels", "value"), [(BOTH, 2), (EITHER, 1)], ids=["full", "latent"])
def test_the_hinge_cannot_do_better_than_zero_scores(labels, value):
    model = fit(TWO, labels, loss="hinge", solver="bmrm", alpha=1e-3, tol=1e-6)
    assert model.history_[-1]["objective"] == pytest.approx(value, abs=1e-3)
    assert np.abs(model.coef_).max() < 0.02


@pytest.mark.parametrize("labels", [BOTH, EITHER], ids=["full", "partial"])
@pytest.mark.parametrize("solver", ["auto", "bmrm"])
@pytest.mark.parametrize("loss", ["ramp", "additive"])
def test_ramp_and_additive_find_the_best_class_where_the_hinge_fails(loss, solver, labels):
    assert fit(TWO, labels, loss=loss, solver=solver).predict([TWO]) == [[0, 0]]


@pytest.mark.parametrize("solver", ["auto", "bmrm", "lbfgs"])
def test_viterbi_on_the_likelihood_misses_what_the_ramp_and_the_posterior_find(solver):
    labels = repeated({(0, 0): 1600, (0, 1): 200, (1, 0): 1000, (1, 1): 1200})
    likelihood = fit(TWO, labels, loss="likelihood", solver=solver)
    ramp = fit(TWO, labels, solver=solver)
    assert likelihood.predict([TWO]) == [[0, 0]]
    assert likelihood.predict([TWO], decoding="posterior") == ramp.predict([TWO]) == [[1, 0]]
    assert 2 * (1 - likelihood.score([TWO] * 4000, labels)) == pytest.approx(0.9)
    assert 2 * (1 - ramp.score([TWO] * 4000, labels)) == pytest.approx(0.8)
    assert ramp.stage_.endswith("ramp")


def test_partial_regret_lies_between_regret_and_its_rarest_share():
    probabilities, shares = [[6, 3, 1], [2, 3, 5]], [2, 8]  # in tenths
    full = repeated({(a, b): probabilities[0][a] * probabilities[1][b] for a, b in product(Q, Q)})
    partial = [
        [a if i < shares[0] else None, b if i < shares[1] else None]
        for a, b in full
        for i in range(10)
    ]
    losses = {}
    for answer in product(Q, Q):
        model = fit(TWO, [list(answer)] * 30 + [[k, k] for k in Q], loss="additive", alpha=1e-3)
        assert model.predict([TWO]) == [list(answer)]
        losses[answer] = [
            (1 - model.score([TWO] * len(labels), labels)) * labelled
            for labels, labelled in [(full, 2), (partial, 1)]
        ]
    regret, partial_regret = (np.array(list(losses.values())) - losses[0, 2]).T
    assert (0.2 * regret <= partial_regret + 1e-12).all()
    assert (partial_regret <= regret + 1e-12).all()
    assert fit(TWO, partial).predict([TWO]) == [[0, 2]]


def test_labelling_that_depends_on_the_label_picks_the_wrong_class():
    assert fit(ONE, repeated({(0,): 120, (1,): 320, (None,): 560})).predict([ONE]) == [[1]]


@pytest.mark.parametrize("seed", range(3))
def test_the_ramp_keeps_a_perfect_start_between_nearly_tied_classes(seed):
    rng = np.random.default_rng(seed)
    best = rng.integers(3, size=(1500, 4))
    labels = (best + rng.choice(3, best.shape, p=[0.42, 0.33, 0.25])) % 3
    sequences = np.eye(3)[best]
    assert (np.array(SequenceTagger().fit(sequences, labels).predict(sequences)) == best).all()


@pytest.mark.parametrize(
    ("surrogate", "reject_cost", "expected", "value"),
    [
        ("softmax", None, np.log([0.4, 0.35, 0.25]), None),
        ("softmax", 0.3, np.log([4, 3.5, 2.5, 7]), None),
        ("square", None, [0.4, 0.35, 0.25], None),
        ("hinge", None, [2, -1, -1], 1.8),
        ("hinge", 0.3, [-1, -1, -1, 3], 1.2),
    ],
)
def test_each_surrogate_has_its_calibrated_minimiser(surrogate, reject_cost, expected, value):
    model = fit(ONE, SINGLE, loss="additive", surrogate=surrogate, reject_cost=reject_cost, **EXACT)
    if surrogate != "square":
        expected = np.array(expected) - np.mean(expected)
    np.testing.assert_allclose(unary(model), expected, atol=5e-3)
    if value is not None:
        assert model.history_[-1]["objective"] == pytest.approx(value, abs=1e-4)
    assert model.predict([ONE]) == [[0 if reject_cost is None else None]]


def test_the_margin_rescaled_hinge_ties_all_classes_and_never_aims_at_reject():
    assert np.ptp(unary(fit(ONE, SINGLE, loss="hinge", **EXACT))) < 1e-3
    model = fit(ONE, SINGLE, loss="hinge", reject_cost=0.3, **EXACT)
    assert np.ptp(unary(model)) < 1e-3
    assert model.history_[-1]["objective"] == pytest.approx(1, abs=1e-4)  # rejecting costs 0.3
    assert fit(ONE, SINGLE * 20, reject_cost=0.3).predict([ONE]) == [[None]]


def test_the_plain_hinge_is_calibrated_for_two_classes():
    model = fit(ONE, repeated({(0,): 9, (1,): 11}), loss="hinge", **EXACT)
    ((best, _), _) = model.predict_nbest([ONE], 2)[0]
    assert best == [1]
    assert np.diff(unary(model) + model.boundaries_.sum(axis=0)) == pytest.approx(1, abs=1e-3)
