import copy

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from pslearn import annotation  # noqa: E402
from pslearn.inference import grid_argmax, grid_loss, grid_marginals  # noqa: E402
from pslearn.torch import GridLoss  # noqa: E402

LABELS = torch.tensor([[[0, 1, -100], [1, 1, 0]], [[1, -100, 0], [0, 1, 0]]])
SHAPES = [(2, 1, 3), (2, 2, 2), (2, 1, 2), (2, 1, 2)]


def build(n_labels=2, neighbours=4, dtype=torch.float64, **options):
    torch.manual_seed(0)
    criterion = GridLoss(n_labels, neighbours=neighbours, **options).to(dtype)
    scores = 0.2 * torch.randn(2, n_labels, 2, 3)
    scores += 0.6 * (LABELS[:, None] == torch.arange(n_labels)[:, None, None])
    edges = [0.1 + 0.3 * torch.rand(shape) for shape in SHAPES[: neighbours // 2]]
    scores, *edges = (tensor.to(dtype).requires_grad_() for tensor in (scores, *edges))
    return criterion, scores, edges


def gradcheck(criterion, scores, edges, labels, mask=None):
    def loss(logs, scores, *edges):
        arguments = scores, labels, mask, edges
        return torch.func.functional_call(criterion, {"log_couplings": logs}, arguments)

    inputs = criterion.log_couplings, scores, *edges
    assert torch.autograd.grad(loss(*inputs).sum(), scores)[0].any()
    assert torch.autograd.gradcheck(loss, inputs, fast_mode=True)


@pytest.mark.parametrize("loss", ["hinge", "ramp", "additive"])
@pytest.mark.parametrize(("n_labels", "neighbours"), [(2, 4), (2, 8), (3, 4)])
def test_gradcheck_passes_for_scores_couplings_and_edges(loss, n_labels, neighbours):
    mask = torch.arange(12).reshape(2, 2, 3) != 4
    gradcheck(*build(n_labels, neighbours, loss=loss, reduction="none"), LABELS, mask)


@pytest.mark.parametrize("loss", ["hinge", "ramp", "additive"])
def test_every_form_of_weak_label_has_a_gradient(loss):
    sets = torch.tensor([[1, 0, 1], [0, 1, 1]]).bool()[LABELS.clamp(min=0)].movedim(-1, 1)
    for channel, labels in [
        (None, sets),
        (None, sets / 2),
        (annotation.Noisy(0.2), LABELS),
        (annotation.Unmarked(background=0, share=0.7), LABELS),
        (annotation.Complementary(), LABELS),
        (annotation.Independent(0.2), sets),
        (annotation.Crowd(), torch.stack([LABELS, LABELS, LABELS.flip(0)], dim=1)),
    ]:
        criterion, scores, edges = build(3, loss=loss, annotation=channel)
        criterion.learn_annotation(labels)
        gradcheck(criterion, scores, edges, labels)


def test_the_module_agrees_with_the_array_functions():
    criterion, scores, edges = build(3, 8, reduction="none")
    couplings = [
        (c.exp() * e).detach().numpy() for c, e in zip(criterion.log_couplings, edges, strict=True)
    ]
    arrays, options = (
        (scores.detach().movedim(1, -1).numpy(), *couplings[:2]),
        {"diagonals": couplings[2:]},
    )
    expected = grid_loss(*arrays, LABELS.numpy(), **options)[0]
    np.testing.assert_allclose(criterion(scores, LABELS, edges=edges).detach(), expected)
    assert (
        criterion.decode(scores, edges=edges).tolist() == grid_argmax(*arrays, **options).tolist()
    )
    marginals = criterion.marginals(scores, edges=edges).movedim(1, -1)
    np.testing.assert_allclose(marginals, grid_marginals(*arrays, **options))


@pytest.mark.parametrize("neighbours", [4, 8])
def test_padding_changes_nothing(neighbours):
    criterion, scores, _ = build(2, neighbours, reduction="token_mean")
    pad = torch.nn.functional.pad
    padded, mask = pad(scores, (0, 2, 1, 0), value=torch.nan), pad(LABELS < 9, (0, 2, 1, 0))
    values = criterion(padded, pad(LABELS, (0, 2, 1, 0), value=9), mask), criterion(scores, LABELS)
    torch.testing.assert_close(*values)
    inputs = scores, criterion.log_couplings
    torch.testing.assert_close(*(torch.autograd.grad(value, inputs) for value in values))
    expected = pad(criterion.decode(scores), (0, 2, 1, 0), value=-100)
    assert torch.equal(criterion.decode(padded, mask), expected)
    expected = pad(criterion.marginals(scores), (0, 2, 1, 0))
    torch.testing.assert_close(criterion.marginals(padded, mask), expected, atol=1e-3, rtol=0)


def test_half_precision_on_another_device_comes_back_there(other_device):
    criterion, scores, edges = build(dtype=torch.float16)
    moved = copy.deepcopy(criterion).to(other_device)
    there, *weights = (t.detach().to(other_device).requires_grad_() for t in (scores, *edges))
    value = moved(there, LABELS.to(other_device), edges=weights)
    (gradient,) = torch.autograd.grad(value, there)
    assert {t.device.type for t in (value, gradient, moved.decode(there))} == {other_device}
    expected = criterion(scores, LABELS, edges=edges)
    assert value.cpu() == expected and expected.dtype == torch.float32
    assert torch.equal(gradient.cpu(), torch.autograd.grad(expected, scores)[0])


@pytest.mark.parametrize("options", [{"loss": "hinge"}, {"loss": "ramp", "schedule": 40}], ids=str)
def test_scribbles_teach_a_smoother_mask_than_pixels_alone(options):
    torch.manual_seed(1)
    truth = torch.randint(2, (12, 2, 2)).repeat_interleave(8, 1).repeat_interleave(8, 2)
    images = (truth + 0.8 * torch.randn(truth.shape))[:, None] - 0.5
    labels = truth.where(torch.rand(truth.shape) < 0.2, -100)
    criterion, network = GridLoss(2, **options), torch.nn.Conv2d(1, 2, 1)
    optimiser = torch.optim.Adam([*network.parameters(), *criterion.parameters()], 0.1)
    for _ in range(40):
        optimiser.zero_grad()
        criterion(network(images[:8]), labels[:8]).backward()
        optimiser.step()
    right = criterion.decode(network(images[8:])) == truth[8:]
    alone = (images[8:, 0] > 0) == truth[8:]
    assert criterion.stage == options["loss"] and right.float().mean() > alone.float().mean() + 0.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": torch.zeros(2, 2, 3, 2).movedim(1, -1)}, r"give \(batch, 2, height, width\)"),
        ({"labels": LABELS[0]}, r"labels has shape \(2, 3\)"),
        ({"labels": LABELS * 2}, r"label -200 at grid 0, pixel \(0, 2\)"),
        ({"mask": torch.ones(2, 3)}, "mask has shape"),
        ({"edges": [torch.ones(2, 1, 3)]}, "list of 2 tensors"),
        ({"edges": [torch.ones(2, 1, 3)] * 2}, r"edges\[1\] has shape"),
        ({"edges": [-torch.ones(shape) for shape in SHAPES[:2]]}, r"edges\[0\] holds -1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        GridLoss(2)(**{"scores": torch.zeros(2, 2, 2, 3), "labels": LABELS, **change})


def test_the_likelihood_and_odd_neighbourhoods_are_refused():
    with pytest.raises(ValueError, match="exact marginals"):
        GridLoss(2, "likelihood")
    with pytest.raises(ValueError, match="4 or 8"):
        GridLoss(2, neighbours=6)
