from functools import partial

import numpy as np
import pytest
from scipy.special import softmax
from slow_chain import (
    DTYPES,
    additive_loss,
    enumerated,
    finite_differences,
    random_chain,
    structured_loss,
    tolerance,
)
from slow_grid import all_labellings, potts_scores, random_grid

from pslearn import annotation
from pslearn.annotation import Not
from pslearn.inference import chain_loss, grid_argmax, grid_loss, grid_marginals

LOSSES = [
    {"loss": "likelihood"},
    {"loss": "hinge"},
    {"loss": "ramp"},
    {"loss": "ramp", "temperature": 0.5, "cost_scale": 2},
    *({"loss": "additive", "surrogate": name} for name in ("softmax", "square", "hinge")),
]
GRID_LOSSES = [LOSSES[i] for i in (1, 2, 4, 5, 6)]
RNG = np.random.default_rng(0)
UNARY, PAIRWISE = random_chain(RNG, 5, 3, scale=0.4)
MATRIX = np.array([[0.6, 0.1, 0.1], [0.1, 0.7, 0.2], [0.1, 0.1, 0.6], [0.2, 0.1, 0.1]])


def loss_of(labels, unary=UNARY, pairwise=PAIRWISE, lengths=None, **options):
    ends = {"start": pairwise[-2], "end": pairwise[-1]}
    values, found = chain_loss(unary, pairwise[:-2], labels, lengths, **ends, **options)
    return values, found["unary"], np.vstack([found[k] for k in ("transitions", "start", "end")])


def assert_same(found, expected, limit=1e-10):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=limit)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k", [3, 8])
@pytest.mark.parametrize("options", LOSSES, ids=str)
def test_chain_losses_match_their_definition(options, k, dtype):
    unary, pairwise = random_chain(np.random.default_rng(1), 4, k, dtype)
    labels = np.array([2, -100, 0, 1])
    known = (labels >= 0)[:, None]
    cost = known * (np.arange(k) != labels[:, None]).astype(float)
    evidence = np.where(cost > 0, -np.inf, 0)
    found = loss_of(labels, unary.astype(dtype), pairwise, **options)
    assert found[1].dtype == found[2].dtype == dtype
    if options["loss"] == "additive":
        rows = (table[labels >= 0] for table in (unary, cost, 1 - cost))
        assert_same(found[:1], [additive_loss(options["surrogate"], *rows)], tolerance(dtype))
        return
    terms = {
        "likelihood": (0, evidence, 1),
        "hinge": (cost, evidence, 0),
        "ramp": (options.get("cost_scale", 1) * cost, 0, options.get("temperature", 0)),
    }[options["loss"]]
    assert_same(found, structured_loss(enumerated, unary, pairwise, *terms), tolerance(dtype))


@pytest.mark.parametrize("options", LOSSES, ids=str)
def test_chain_gradients_match_finite_differences(options):
    unary, pairwise = UNARY.copy(), PAIRWISE.copy()
    labels, weights = [[0, {1, 2}], [], [None, Not(1), {0: 0.7, 2: 0.3}]], [2, 1, -0.5]
    run = partial(loss_of, labels, unary, pairwise, [2, 0, 3], sample_weight=weights, **options)
    assert run()[1].any()
    expected = [finite_differences(lambda: run()[0].sum(), array) for array in (unary, pairwise)]
    assert_same(run()[1:], expected, 1e-7)


@pytest.mark.parametrize("options", LOSSES, ids=str)
def test_every_spelling_of_the_labels_gives_the_same_loss(options):
    run = partial(loss_of, lengths=[2, 3], **options)
    one_hot = np.array([[1, 0, 0], [0, 0, 1], [-100] * 3, [0, 1, 0], [-100] * 3])
    expected = run(np.array([0, 2, -100, 1, -100], np.int8))
    for labels in (
        [0, 2, None, 1, -100],
        [[0, {2}], [None, Not({0, 2}), None]],
        [np.array([0, 2]), np.array([-100, 1, -100])],
        np.array([0, 2, np.nan, 1, -100]),
        np.array([0, 2, None, 1, None]),
        np.ma.masked_equal([0, 2, 7, 1, 7], 7),
        one_hot,
        one_hot != 0,
        np.where(one_hot < 0, np.nan, one_hot),
    ):
        assert_same(run(labels), expected)
    assert_same(run(np.array([0, 2, 255, 1, 255], np.uint8), missing_label=255), expected)
    masks = np.array([[1, 1, 0], [0, 0, 1], [1, 1, 1], [1, 1, 0], [0, 1, 1]], bool)
    assert_same(run(masks), run([{0, 1}, 2, None, Not(2), {1, 2}]))
    soft = softmax(UNARY, axis=1)
    assert_same(run(soft), run([dict(enumerate(row)) for row in soft.tolist()]))


@pytest.mark.parametrize(
    "channel",
    [
        annotation.Noisy(0.2),
        annotation.MixingMatrix(MATRIX),
        annotation.Unmarked(0.5, background=0),
        annotation.Superclasses({7: {1, 2}}, rate=0.5),
        annotation.Complementary(),
        annotation.Independent(0.3, 0.9),
        annotation.QuasiIndependent(),
    ],
    ids=repr,
)
def test_a_channel_gives_the_evidence_of_its_matrix_and_undoes_itself(channel):
    weak, matrix = channel.weak_labels(3), channel.mixing_matrix(3)
    rows = np.arange(5) * 2 % len(weak)
    with np.errstate(divide="ignore"):
        evidence = np.log(matrix[rows] / matrix[rows].max(axis=1, keepdims=True))
    found = loss_of([weak[z] for z in rows], annotation=channel)
    assert_same(found, structured_loss(enumerated, UNARY, PAIRWISE, 0, evidence, 1))
    # Each weak label alone in its batch: on average they cost what the true label would.
    square = partial(loss_of, unary=UNARY[:1], loss="additive", surrogate="square")
    expected = np.array([square([z], annotation=channel)[1][0] for z in weak]).T @ matrix
    true = np.array([square([y])[1][0] for y in range(3)]).T
    if not isinstance(channel, annotation.QuasiIndependent):  # its scale depends on the sizes
        np.testing.assert_allclose(expected, true, atol=1e-9)


def test_arrays_spell_the_labels_of_each_kind_of_channel():
    votes = np.array([[0, 0], [1, -100], [-100, -100], [2, 1], [2, 2]])
    dicts = [{0: 0, 1: 0}, {0: 1}, None, {0: 2, 1: 1}, {0: 2, 1: 2}]
    named = [d and {"ab"[who]: said for who, said in d.items()} for d in dicts]
    masks = np.array([[1, 1, 0], [0, 1, 1], [1, 1, 1], [1, 0, 1], [1, 1, 0]], bool)
    excluded = [Not(2), Not(0), None, Not(1), Not(2)]
    for channel, array, spelled in [
        (annotation.Crowd(), votes, dicts),
        (annotation.Sources({"a": annotation.Noisy(0.2), "b": None}), votes, named),
        (annotation.Complementary(), np.array([2, 0, -100, 1, 2]), excluded),
        (annotation.Complementary(), masks, excluded),
        (annotation.QuasiIndependent(), masks, excluded),
        (annotation.Independent(0.2), masks, [{0, 1}, {1, 2}, {0, 1, 2}, {0, 2}, {0, 1}]),
    ]:
        for options in LOSSES[0], LOSSES[5]:
            run = partial(loss_of, annotation=channel, **options)
            assert_same(run(array), run(spelled))
            assert not run(np.full(array.shape, -100))[1].any()


def test_a_reject_is_the_last_column():
    cost = np.array([[0, 1, 0.3], [1, 0, 0.3]])
    labels = np.array([0, 1, 1, 0, 1])
    expected = structured_loss(enumerated, UNARY, PAIRWISE, cost[labels], 0, 0)
    assert_same(loss_of(labels, loss="ramp", reject_cost=0.3), expected)
    assert_same(loss_of(labels, loss="ramp", cost=cost), expected)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.array([0, 0, 0, 3, 0]), {}, "label 3 at sequence 1, position 1 is not among"),
        (np.array([0, -1, 0, 0, 0]), {}, "label -1 at sequence 0, position 1"),
        (np.array([0, 0, 2**32, 0, 0]), {}, "label 4294967296"),
        (np.array([0, 0, 0.5, 0, 0]), {}, "label 0.5"),
        (np.array(list("abcde")), {}, "label 'a'"),
        (np.zeros(4, int), {}, r"labels has shape \(4,\)"),
        (np.zeros((5, 3, 1), int), {}, r"labels has shape \(5, 3, 1\)"),
        ([[0, 0, 0], [0, 0]], {}, "sequence 0 has 2 parts"),
        (None, {}, "list or array"),
        (np.ones((5, 2), bool), {}, "one for each of the 3 classes"),
        (np.eye(5, 3, dtype=bool), {}, "sequence 1, position 1 is an empty set"),
        (np.full((5, 3), 2), {}, "mask at sequence 0, position 0 holds 2"),
        (np.full((5, 3), 0.5), {}, "sum to 1.5"),
        ([0] * 5, {"loss": "crf"}, "loss must be one of"),
        ([0] * 5, {"surrogate": None}, "surrogate must be one of"),
        ([0] * 5, {"annotation": "noisy"}, "annotation must be"),
        ([0] * 5, {"missing_label": 1}, "not a class"),
        ([0] * 5, {"temperature": 1}, "shape the ramp"),
        ([0] * 5, {"loss": "ramp", "temperature": -1}, "temperature must be"),
        ([0] * 5, {"loss": "ramp", "cost_scale": 0}, "cost_scale must be"),
        ([0] * 5, {"reject_cost": 0.3}, "costs play no part"),
        ([0] * 5, {"loss": "ramp", "cost": np.ones((4, 4))}, "3 columns, but the costs are for 4"),
        ([0] * 5, {"loss": "ramp", "cost": 1}, "cost must be a"),
        ([0] * 5, {"sample_weight": [1]}, r"sample_weight has shape \(1,\)"),
        ([0] * 5, {"sample_weight": [1, np.nan]}, r"sample_weight\[1\] is nan"),
    ],
)
def test_bad_labels_and_settings_are_named(labels, options, message):
    with pytest.raises(ValueError, match=message):
        loss_of(labels, lengths=[2, 3], **options)


@pytest.mark.parametrize("labels", [[0, 0, 0, 1, 1], [0, 0, 0, 1, None]])
@pytest.mark.parametrize("loss", ["likelihood", "hinge"])
def test_labels_that_need_a_forbidden_transition_are_refused(loss, labels):
    pairwise = PAIRWISE.copy()
    pairwise[0, 1] = -np.inf
    with pytest.raises(ValueError, match="fits the labels up to sequence 1, position 1"):
        loss_of(labels, pairwise=pairwise, lengths=[2, 3], loss=loss)


@pytest.mark.parametrize("options", LOSSES[4:], ids=str)
def test_an_additive_loss_refuses_a_forbidden_label(options):
    with pytest.raises(ValueError, match="score of -inf"):
        loss_of([1], np.array([[0, -np.inf, 0]]), **options)


def grid_loss_of(unary, couplings, labels, **options):
    value, found = grid_loss(
        unary, *couplings[:2], labels, diagonals=couplings[2:] or None, **options
    )
    return value, [found[k] for k in ("unary", "vertical", "horizontal")] + [
        *found.get("diagonals", ())
    ]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("diagonals", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 1), (3, 3), (2, 4)])
def test_two_label_grid_losses_match_enumeration(shape, diagonals, dtype):
    rng = np.random.default_rng(2)
    unary, couplings = random_grid(rng, *shape, 2, diagonals, dtype)
    labels = rng.choice([0, 1, -100], shape)
    labellings = all_labellings(labels.size, 2)
    scores = potts_scores(unary, couplings, labellings)
    errors = ((labellings != labels.ravel()) & (labels.ravel() >= 0)).sum(axis=1)
    for loss, subtracted in ("ramp", scores), ("hinge", scores[errors == 0]):
        value = grid_loss_of(unary, couplings, labels, loss=loss)[0]
        assert value == pytest.approx((scores + errors).max() - subtracted.max(), abs=1e-5)


@pytest.mark.parametrize("k", [2, 3, 8])
@pytest.mark.parametrize("options", GRID_LOSSES, ids=str)
def test_grid_gradients_have_their_arguments_shapes_and_match_finite_differences(options, k):
    rng = np.random.default_rng(3)
    labels = np.array([[[0, 1, -100], [1, 1, 0]], [[1, -100, 0], [0, 1, 0]]])
    unary = 0.2 * rng.normal(size=(2, 2, 3, k)) + 0.6 * (labels[..., None] == np.arange(k))
    couplings = [rng.uniform(0.02, 0.1, shape) for shape in [(2, 1, 3), (2, 2), (), (2, 1, 2)]]
    run = partial(grid_loss_of, unary, couplings, labels, sample_weight=[2, 0.5], **options)
    values, gradients = run()
    assert values.shape == (2,) and gradients[0].any()
    assert options["loss"] == "additive" or all(gradient.any() for gradient in gradients[:3])
    for array, gradient in zip([unary, *couplings], gradients, strict=True):
        assert gradient.shape == array.shape
        expected = finite_differences(lambda: run()[0].sum(), array.reshape(-1))
        np.testing.assert_allclose(gradient.ravel(), expected, atol=1e-7)


def test_a_batch_of_grids_is_solved_grid_by_grid():
    rng = np.random.default_rng(4)
    unary, vertical = rng.normal(size=(3, 4, 5, 3)), rng.random((3, 3, 5))
    grids = list(zip(unary, vertical, strict=True))
    alone = zip(*(grid_argmax(*grid, 0.5, return_gap=True) for grid in grids), strict=True)
    assert_same(grid_argmax(unary, vertical, 0.5, return_gap=True), list(alone))
    assert_same(grid_marginals(unary, vertical, 0.5), [grid_marginals(*g, 0.5) for g in grids])
    assert grid_argmax(unary[:0], 1, 1).shape == (0, 4, 5)
    assert grid_loss(unary[:, :0], 1, 1, np.zeros((3, 0, 5), int))[0].tolist() == [0, 0, 0]
    np.testing.assert_allclose(grid_marginals(unary, 0, 0, temperature=2), softmax(unary / 2, -1))


@pytest.mark.parametrize("options", GRID_LOSSES[:3], ids=str)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unary": np.zeros((3, 2))}, r"unary has shape \(3, 2\)"),
        ({"labels": np.zeros((2, 3, 2), int)}, r"labels has shape \(2, 3, 2\)"),
        ({"labels": np.arange(12).reshape(2, 2, 3) // 5}, r"label 2 at grid 1, pixel \(1, 1\)"),
        ({"vertical": np.ones((3, 1, 3))}, "vertical is for 3 grids"),
        ({"vertical": np.ones((2, 2, 3))}, r"vertical has shape \(2, 3\)"),
        ({"horizontal": -1}, r"In grid 0, horizontal\[0, 0\] is -1"),
        ({"horizontal": np.nan, "labels": np.full((2, 2, 3), -100)}, "is nan"),
        ({"unary": np.full((2, 2, 3, 2), np.nan)}, r"unary\[0, 0, 0\] is nan"),
        ({"unary": np.full((2, 2, 3, 2), -np.inf)}, r"every label of pixel \(0, 0\)"),
        ({"loss": "likelihood"}, "need exact marginals"),
    ],
)
def test_bad_grids_are_named(options, change, message):
    arguments = {"unary": np.zeros((2, 2, 3, 2)), "labels": np.zeros((2, 2, 3), int)}
    with pytest.raises(ValueError, match=message):
        grid_loss(**{"vertical": 1, "horizontal": 1, **arguments, **options, **change})


def test_a_pixel_whose_label_is_forbidden_is_refused():
    with pytest.raises(ValueError, match="forbids one of them"):
        grid_loss([[[0, -np.inf], [0, 0]]], 1, 1, [[1, -100]])
