"""Grammars, orders and stretches in the array functions, against enumeration."""

import itertools
import re

import numpy as np
import pytest
from scipy.special import logsumexp

from pslearn.annotation import Contains, Fields, Order
from pslearn.inference import chain_loss, chain_marginals, viterbi

N, K = 6, 3
PATHS = np.array(list(itertools.product(range(K), repeat=N)))
# A grammar of neighbours alone, and one that must count.
GRAMMARS = [None, "0+ (1|2)+ 0*", "(0|2)+ (1{2,} (0|2)*)*"]
LABELS = [
    (Order([0, 1, 2]), "0+1+2+"),
    (Order([1, 1], background=0), "0*1+0+1+0*"),
    (Contains(1), ".*1.*"),
    (Contains({1, 2}, 1, 3) & Contains(0, 4), ".([12].|.[12]).(0.|.0)"),
    (np.array([0, 0, 1, 1, 0, 0]) & Contains(1), "001100"),
    (Contains(2, 0, 4) & [0, None, None, None, {0, 1}, None], "0(2..|.2.|..2)[01]."),
    (Order([2, 1], 0) & Contains(0, 5), "0*2+0*1+0+"),
    ([0, None, 1, None, None, None], "0.1..."),
]


def matching(pattern):
    pattern = re.compile((pattern or ".*").replace(" ", ""))
    return np.array([bool(pattern.fullmatch("".join(map(str, path)))) for path in PATHS])


def scored(seed):
    rng = np.random.default_rng(seed)
    unary, steps, start, end = (rng.normal(size=shape) for shape in [(N, K), (K, K), K, K])
    scores = unary[np.arange(N), PATHS].sum(axis=1) + steps[PATHS[:, :-1], PATHS[:, 1:]].sum(axis=1)
    scores += start[PATHS[:, 0]] + end[PATHS[:, -1]]
    return unary, steps, {"start": start, "end": end}, scores


def marginals(scores):
    return np.tensordot(np.exp(scores - logsumexp(scores)), np.eye(K)[PATHS], 1)


@pytest.mark.parametrize("grammar", GRAMMARS)
@pytest.mark.parametrize("label, pattern", LABELS)
def test_losses_and_decoding_run_over_the_right_labellings(grammar, label, pattern):
    unary, steps, ends, scores = scored(len(pattern))
    free = np.where(matching(grammar), scores, -np.inf)
    given = np.where(matching(pattern), free, -np.inf)
    options = ends | {"grammar": grammar}
    assert viterbi(unary, steps, **options).tolist() == PATHS[free.argmax()].tolist()
    np.testing.assert_allclose(chain_marginals(unary, steps, **options), marginals(free), atol=1e-9)
    if given.max() == -np.inf:
        with pytest.warns(UserWarning, match="break the grammar"):
            values = chain_loss(unary, steps, [label], **options)[0]
        assert values == pytest.approx(chain_loss(unary, steps, [label], **ends)[0])
        return
    aligned = viterbi(unary, steps, pinned=[label], **options)
    assert aligned.tolist() == PATHS[given.argmax()].tolist()
    values, gradients = chain_loss(unary, steps, [label], **options)
    assert values[0] == pytest.approx(logsumexp(free) - logsumexp(given))
    np.testing.assert_allclose(gradients["unary"], marginals(free) - marginals(given), atol=1e-9)
    if not isinstance(label, list):
        cost = 1 - marginals(given)
        cost = (cost - cost.min(axis=1, keepdims=True))[np.arange(N), PATHS].sum(axis=1)
        for loss, less in ("hinge", given), ("ramp", free):
            values = chain_loss(unary, steps, [label], loss=loss, **options)[0]
            assert values[0] == pytest.approx((free + cost).max() - less.max())


def test_sequences_of_one_batch_keep_their_own_labels():
    unary, steps, _, _ = scored(0)
    labels = [Order([1, 0]), None, [2] * N, Contains(2), []]
    values = chain_loss(np.tile(unary, (4, 1)), steps, labels, [N] * 4 + [0])[0]
    alone = [chain_loss(unary, steps, [label])[0][0] for label in labels[:4]]
    assert values.tolist() == pytest.approx([*alone, 0])


@pytest.mark.parametrize(
    "label, message",
    [
        (Order([0, 1] * 4), "Order of sequence 0 needs at least 8 items, but the sequence has 6"),
        (Order([0, 7]), "Sequence 0 names 7, which is not among the classes"),
        (Contains(1, 6), "Sequence 0 has 6 items, too few"),
        (Contains(1, 0, 2) & [0] * N, "contradict one another: .* position 1"),
        (Fields({"a": "b"}), "looked for among words"),
    ],
)
def test_a_label_that_cannot_hold_is_refused(label, message):
    with pytest.raises(ValueError, match=message):
        chain_loss(np.zeros((N, K)), np.zeros((K, K)), [label])


def test_a_sequence_that_cannot_match_is_named():
    with pytest.raises(ValueError, match="Sequence 1 has 2 items, and no labelling"):
        viterbi(np.zeros((N, K)), np.zeros((K, K)), [4, 2], grammar="0{3,}")


@pytest.mark.parametrize("loss", ["likelihood", "hinge"])
def test_the_module_agrees_with_the_function(loss):
    torch = pytest.importorskip("torch")
    from pslearn.torch import ChainLoss

    unary, labels = scored(1)[0], [Order([0, 1, 0]), Contains(1)]
    emissions, mask = (
        torch.tensor(np.stack([unary, unary])),
        torch.arange(N) < torch.tensor([[6], [4]]),
    )
    module = ChainLoss(K, loss, reduction="none", tags=["O", "x", "y"], grammar="O+ (x{2,} O*)*")
    arrays = np.vstack([unary, unary[:4]]), np.zeros((K, K))
    options = {"lengths": [6, 4], "grammar": "0+ (1{2,} 0*)*"}
    expected = chain_loss(*arrays, labels, loss=loss, **options)[0]
    assert module(emissions, labels, mask).tolist() == pytest.approx(expected)
    assert module.decode(emissions, mask)[mask].tolist() == viterbi(*arrays, **options).tolist()
