"""What PyTorch expects of any loss."""

import pytest

torch = pytest.importorskip("torch")

from pslearn.torch import ChainLoss, GridLoss, RowLoss  # noqa: E402


@pytest.fixture(params=[(ChainLoss, (2, 4, 3)), (GridLoss, (2, 3, 4, 4)), (RowLoss, (2, 3))])
def case(request):
    kind, shape = request.param
    torch.manual_seed(0)
    scores = torch.randn(shape, requires_grad=True)
    labels = scores.argmin(dim=1 if kind is GridLoss else -1)
    return kind(3, reduction="none"), scores, labels


def test_a_second_derivative_is_refused_and_not_zero(case):
    criterion, scores, labels = case
    (plain,) = torch.autograd.grad(criterion(scores, labels).sum(), scores)
    (kept,) = torch.autograd.grad(criterion(scores, labels).sum(), scores, create_graph=True)
    assert torch.equal(plain, kept)
    with pytest.raises(NotImplementedError, match="first derivatives"):
        (kept.square().sum() + scores.sum()).backward()
    with pytest.raises(NotImplementedError, match="first derivatives"):
        torch.autograd.functional.hessian(lambda s: criterion(s, labels).sum(), scores)


def test_labels_and_masks_may_be_reused_before_backward(case):
    criterion, scores, labels = case
    mask = [] if isinstance(criterion, RowLoss) else [torch.ones_like(labels, dtype=torch.bool)]
    weights = torch.tensor([1.0, 3.0])
    (wanted,) = torch.autograd.grad(criterion(scores, labels, *mask) @ weights, scores)
    loss = criterion(scores, labels, *mask) @ weights
    for given in labels, *mask:
        given.zero_()
    assert torch.equal(torch.autograd.grad(loss, scores)[0], wanted)


@pytest.mark.parametrize("overflow", [torch.inf, -torch.inf, torch.nan])
def test_grad_scaler_skips_a_step_whose_scores_overflowed(case, overflow):
    criterion, scores, labels = case
    before, scaler = scores.detach().clone(), torch.amp.GradScaler("cpu", init_scale=4)
    optimiser = torch.optim.SGD([scores, *criterion.parameters()], lr=1)
    with pytest.warns(RuntimeWarning, match="The loss is NaN"):
        loss = criterion(scores + overflow, labels) @ torch.tensor([1.0, 3.0])
    scaler.scale(loss).backward()
    scaler.step(optimiser)
    scaler.update()
    assert torch.equal(scores, before) and scaler.get_scale() == 2


def test_an_overflow_on_the_way_back_reaches_the_scores(case):
    criterion, scores, labels = case
    (criterion(scores, labels) @ torch.tensor([1.0, torch.inf])).backward()
    assert not scores.grad.isfinite().all()
