"""Targets of a batch's own, relabelling and samples, in memory and on shards."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from large_examples import in_small_shards, problem_of, text, with_own_rows

from pslearn import SequenceTagger
from pslearn._data import Tables
from pslearn._losses import Hinge, Likelihood, Ramp, loss_named
from pslearn._predictors import CompiledPredictor
from pslearn._scorers import Hidden
from pslearn._training import Problem, Settings
from pslearn._training.checkpoint import Journal
from pslearn.solvers import ElasticNet, Monitor, bmrm

X, y = text(3000)
y = [[None] * len(labels) if i % 4 == 0 else labels for i, labels in enumerate(y)]
WEIGHTS = np.arange(len(X)) % 5
FORMULAS = [
    Likelihood().formula,
    Hinge().formula,
    lambda tables: Ramp().formula(tables, 3.0, 0.5),
    lambda tables: replace(Likelihood().formula(tables), independent=True),
    loss_named("additive", "square").formula,
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return in_small_shards(SequenceTagger(), X, y, tmp_path_factory.mktemp("corpus"), 500)


@pytest.fixture(params=["memory", "shards"])
def problem(request, corpus):
    data = (X, y) if request.param == "memory" else (corpus, None)
    return problem_of(SequenceTagger(), *data, WEIGHTS)


def random_weights(problem):
    w = np.random.default_rng(0).normal(size=problem.predictor.shape)
    w[:, problem.structure.n_states :] = 0
    return w.ravel()


def all_of_class_one(data):
    return replace(data, codes=np.ones_like(data.codes), sample_weight=np.ones(len(data)))


def after_an_epoch(problem, formula):
    risk = problem.risk(formula(problem.tables))
    state = risk.sgd_state(None)
    risk.epoch(state, ElasticNet(0.01), np.random.default_rng(0), lambda: False)
    return state.weights


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_row_for_each_part_gives_what_the_shared_rows_give(problem, formula):
    dense = problem.relabelled(with_own_rows(problem.tables), problem.tables.take([0]))
    w = random_weights(problem)
    risks = [own.risk(formula(own.tables)) for own in (problem, dense)]
    for pair in (risks, [risk.majorize(-w) for risk in risks]):
        (value, gradient), found = (risk.value_and_grad(w) for risk in pair)
        assert found[0] == pytest.approx(value)
        np.testing.assert_allclose(found[1], gradient, atol=1e-9)
    np.testing.assert_allclose(*(after_an_epoch(own, formula) for own in (problem, dense)), 0, 1e-4)


def test_errors_and_summaries_follow_own_rows_and_a_new_cost(problem):
    dense, w = (
        problem.relabelled(with_own_rows(problem.tables, np.float32)),
        random_weights(problem),
    )
    cost = problem.tables.task_cost * np.arange(1, problem.structure.n_states + 1)
    tables = problem.tables.with_task_cost(cost)
    for one, other in (problem, dense), (problem.with_tables(tables), dense.with_tables(tables)):
        for name, value in vars(one.summary).items():
            assert getattr(other.summary, name) == pytest.approx(value)
        np.testing.assert_allclose(other.errors(w), one.errors(w))
        np.testing.assert_allclose(other.log_losses(w, 2.0), one.log_losses(w, 2.0), 1e-6)
    held = np.arange(0, problem.n_examples, 3)
    for one, other in zip(problem.split(held), dense.split(held), strict=True):
        assert other.partial_loss(w) == pytest.approx(one.partial_loss(w))


def test_planes_for_each_example_read_own_rows():
    problem = problem_of(SequenceTagger(), *text(3000, keep=1))
    dense = problem.relabelled(with_own_rows(problem.tables), problem.tables.take([0]))
    risks = [own.risk(Hinge().formula(own.tables)) for own in (problem, dense)]
    assert risks[1].example_planes(0.1, 2**28) is not None
    one, other = (bmrm(risk, 0.1, max_iter=5, warn=False).objective for risk in risks)
    assert other == pytest.approx(one)


def test_unlabelled_examples_can_gain_labels_but_not_those_held_out_or_without_weight(problem):
    rest, held = problem.split(np.arange(0, problem.n_examples, 3))
    assert rest.backend.n_unlabelled == sum(
        w > 0 and not any(own) for w, own in zip(WEIGHTS, y, strict=True)
    )
    emptied = rest.relabelled(lambda data: replace(data, codes=np.zeros_like(data.codes)))
    assert emptied.n_examples == 0
    filled = emptied.relabelled(all_of_class_one)
    assert filled.n_examples == np.count_nonzero(WEIGHTS) - held.n_examples
    assert filled.summary.is_exact and not rest.summary.is_exact
    assert held.relabelled(all_of_class_one).n_examples == held.n_examples


def test_new_weights_get_a_mean_of_one_and_new_values_are_used(problem):
    def changed(data):
        rows = replace(data.rows, values=np.zeros(len(data.rows.indices), np.float32))
        return replace(data, rows=rows, sample_weight=data.lengths * 7.0)

    hidden = problem.relabelled(changed).relabelled(lambda data: data)
    weights = np.concatenate([data.weights_of(own) for data, own in hidden.batches()])
    assert weights.mean() == pytest.approx(1) and weights.std() > 0.1
    gradient = hidden.risk(Likelihood().formula(hidden.tables)).value_and_grad(
        random_weights(hidden)
    )[1]
    rows = hidden.predictor.split(gradient)[1]
    assert rows[0].any() and not rows[1:].any()


def test_spooled_targets_hold_no_features_and_go_with_the_problem(corpus):
    problem = problem_of(SequenceTagger(), corpus).relabelled(all_of_class_one)
    folder = problem.backend.shards[0].path.parent
    sizes = [sum(file.stat().st_size for file in own.iterdir()) for own in (folder, corpus.folder)]
    assert sizes[0] < sizes[1] / 10
    rest = problem.split(np.arange(3))[0]
    del problem
    assert rest.errors(random_weights(rest)).any()
    del rest
    gc.collect()
    assert not folder.exists()


@pytest.mark.parametrize("hidden", [False, True])
def test_weights_move_between_a_sample_and_its_problem(problem, hidden):
    if hidden:
        scorer = Hidden.for_features(8, [data.rows for data, _ in problem.batches()], 0)
        scorer = replace(scorer, slots=np.where(scorer.slots < 300, scorer.slots, -1))
        predictor = CompiledPredictor(
            problem.structure, problem.predictor.n_features, scorer=scorer
        )
        problem = Problem.on(predictor, problem.tables, problem.backend)
    positions = np.arange(0, problem.n_examples, 5)
    dense = problem.relabelled(with_own_rows(problem.tables))
    first = dense.sample(positions, np.arange(4))
    assert first.backend.n_unlabelled == 4
    for sample, own in (first, positions), (first.sample(np.arange(3)), positions[:3]):
        assert sample.predictor.n_weights < problem.predictor.n_weights
        w = random_weights(sample)
        whole = problem.weights_from(sample, w)
        np.testing.assert_allclose(problem.log_losses(whole, 1.0)[own], sample.log_losses(w, 1.0))
        assert np.array_equal(sample.weights_from(problem, whole), w)


def test_a_checkpoint_replays_passes_only_for_the_same_targets(problem, tmp_path):
    def value(code, scale):
        journal = Journal(tmp_path, problem, Settings(), 0, np.random.default_rng(0), Monitor())
        tables = Tables.exact(problem.tables.task_cost)

        def said(data):
            return replace(data, codes=np.full_like(data.codes, code), tables=tables)

        relabelled = journal.attach(problem).relabelled(said, tables.take([0]))
        risk = relabelled.risk(Ramp().formula(relabelled.tables, scale))
        found = risk.value(random_weights(problem))
        return found, (tmp_path / "000000.step").stat().st_ino

    first, again, scaled, other = value(1, 1.0), value(1, 1.0), value(1, 2.0), value(2, 2.0)
    assert first == again and len({first[0], scaled[0], other[0]}) == 3
