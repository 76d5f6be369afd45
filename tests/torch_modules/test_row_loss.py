import pickle

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch.nn.functional import cross_entropy  # noqa: E402

from pslearn import annotation as channels  # noqa: E402
from pslearn.annotation import Not  # noqa: E402
from pslearn.torch import ChainLoss, RowLoss  # noqa: E402

MIXING = np.array([[0.7, 0.1, 0.2], [0.2, 0.8, 0.1], [0.1, 0.1, 0.7]])
PLAIN, SETS = [0, 2, None, 1], [{0, 1}, {2}, None, {1, 2}]
CHANNELS = [
    (None, [0, {1, 2}, Not(0), {0: 0.3, 1: 0.7}]),
    (channels.Noisy(0.2), PLAIN),
    (channels.MixingMatrix(MIXING, [0, 1, 2]), PLAIN),
    (channels.Unmarked(0.5, background=0), PLAIN),
    (channels.MissingAtRandom(0.5), PLAIN),
    (channels.Complementary(), [Not(0), Not(2), None, Not(1)]),
    (channels.Independent(0.2), SETS),
    (channels.QuasiIndependent(), SETS),
    (channels.Superclasses({"high": {1, 2}}), [0, "high", None, 1]),
    (channels.Crowd(), [{"a": 0, "b": 0}, {"a": 1, "b": 2}, None, {"b": 1}]),
    (
        channels.Sources({"a": channels.Noisy(0.1), "b": channels.Specialist([1], 0)}),
        [{"a": 0}, {"a": 2, "b": 0}, None, {"b": 1}],
    ),
]


def random_scores(*shape):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(*shape, dtype=torch.float64, generator=generator, requires_grad=True)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_plain_labels_give_the_cross_entropy(reduction):
    scores, labels = random_scores(5, 11), torch.tensor([0, 10, -100, 3, 3])
    ours = RowLoss(11, reduction=reduction)(scores, labels)
    theirs = cross_entropy(scores, labels, reduction=reduction)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), scores) for v in (ours, theirs)))


def test_candidates_and_noise_give_the_likelihood_of_what_was_said():
    scores = random_scores(2, 3)
    probabilities, mask = scores.softmax(dim=1), torch.tensor([[1, 1, 0], [0, 0, 1]]).bool()
    found = RowLoss(3, reduction="none")(scores, mask)
    torch.testing.assert_close(found, -(probabilities * mask).sum(dim=1).log())
    noisy = RowLoss(3, annotation=channels.MixingMatrix(MIXING, [0, 1, 2]))(scores, [2, 0])
    expected = cross_entropy((probabilities @ torch.tensor(MIXING).T).log(), torch.tensor([2, 0]))
    torch.testing.assert_close(*(torch.autograd.grad(v, scores) for v in (noisy, expected)))


@pytest.mark.parametrize("loss", ["likelihood", "ramp", "hinge", "additive"])
@pytest.mark.parametrize(("channel", "labels"), CHANNELS)
def test_every_channel_gives_a_chain_of_one_item_and_a_true_gradient(channel, labels, loss):
    rows, chains = (
        kind(3, loss, annotation=channel, reduction="none") for kind in (RowLoss, ChainLoss)
    )
    rows.learn_annotation(labels)
    chains.learn_annotation([labels])
    scores = random_scores(4, 3)
    expected = chains(scores[:, None], [[label] for label in labels])
    torch.testing.assert_close(rows(scores, labels), expected)
    assert torch.autograd.gradcheck(lambda s: rows(s, labels), scores)


def test_a_network_learns_through_labels_that_are_mostly_wrong_for_one_class():
    torch.manual_seed(0)
    truth = torch.arange(900) % 3
    X = torch.eye(3)[truth] + 0.2 * torch.randn(900, 3)
    said = truth * (torch.rand(900) < 0.3)
    found = {}
    for name, criterion in {
        "face value": RowLoss(3),
        "channel": RowLoss(
            3, "ramp", schedule=100, annotation=channels.Unmarked(0.3, background=0)
        ),
    }.items():
        network = torch.nn.Linear(3, 3)
        optimiser = torch.optim.Adam(network.parameters(), lr=0.1)
        for _ in range(100):
            optimiser.zero_grad()
            criterion(network(X), said).backward()
            optimiser.step()
        found[name] = (criterion.decode(network(X)) == truth).float().mean()
    assert found["face value"] < 0.6 < 0.95 < found["channel"] and criterion.stage == "ramp"


def test_rejects_probabilities_pickles_and_devices(other_device):
    scores = random_scores(4, 3).detach().float()
    criterion = pickle.loads(pickle.dumps(RowLoss(2, "additive", reject_cost=0.2)))
    assert criterion(scores.bfloat16(), [0, 1, 1, None]).dtype == torch.float32
    torch.testing.assert_close(RowLoss(3).marginals(scores, temperature=2), (scores / 2).softmax(1))
    moved = scores.to(other_device).requires_grad_()
    RowLoss(3)(moved, torch.tensor([0, 1, 2, -100]).to(other_device)).backward()
    assert moved.grad.device.type == other_device and moved.grad.cpu()[0, 0] < 0


def test_wrong_input_is_named():
    criterion, scores = RowLoss(3), torch.zeros(2, 3)
    assert criterion(scores, [None, None]) == 0 and criterion(scores[:0], []) == 0
    for given, labels, message in [
        (scores, [0], "1 labels for 2 rows"),
        (scores, torch.tensor([0, 3]), "row 1"),
        (scores[:, :2], [0, 1], r"give \(batch, 3\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            criterion(given, labels)
