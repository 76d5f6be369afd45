import copy
import pickle
import warnings

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from pslearn import annotation  # noqa: E402
from pslearn.inference import chain_loss, chain_marginals, viterbi  # noqa: E402
from pslearn.torch import ChainLoss  # noqa: E402

LOSSES = [
    {"loss": "likelihood"},
    {"loss": "hinge"},
    {"loss": "ramp"},
    *({"loss": "additive", "surrogate": name} for name in ("softmax", "square", "hinge")),
]
LABELS = torch.tensor([[0, -100, 2, 1], [1, 2, -100, 0], [-100, 0, 0, 0]])
MASK = torch.tensor([[1, 1, 1, 1], [0, 1, 0, 1], [1, 1, 0, 0]], dtype=torch.bool)
SETS = torch.tensor([[1, 1, 0], [0, 1, 1], [1, 0, 1]], dtype=torch.bool)[LABELS.clamp(min=0)]
VOTES = torch.stack([LABELS, LABELS.flip(1)], dim=2)
CHANNELS = [
    (None, LABELS),
    (None, SETS),
    (None, SETS / 2),
    (annotation.MissingAtRandom(0.5), LABELS),
    (annotation.Noisy(0.2), LABELS),
    (annotation.MixingMatrix([[0.8, 0.1, 0], [0.2, 0.7, 0.3], [0, 0.2, 0.7]]), LABELS),
    (annotation.Unmarked(0.5, background=0), LABELS),
    (annotation.Superclasses({3: {1, 2}}), LABELS + (LABELS == 2) * MASK[0].cumsum(0) % 2),
    (annotation.Complementary(), LABELS),
    (annotation.Independent(0.3), SETS),
    (annotation.QuasiIndependent(), SETS),
    (annotation.Crowd(), VOTES),
    (annotation.Sources({"a": annotation.Noisy(0.1), "b": annotation.Noisy(0.3)}), VOTES),
]


def build(n_labels=3, dtype=torch.float64, **options):
    """A module with random parameters, and emissions that lean towards LABELS."""
    torch.manual_seed(0)
    criterion = ChainLoss(n_labels, **options).to(dtype)
    for parameter in criterion.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    k = len(criterion.transitions)
    emissions = 0.3 * torch.randn(3, 4, k) + 0.5 * (LABELS[..., None] == torch.arange(k))
    return criterion, emissions.to(dtype).requires_grad_()


def gradients(value, emissions, module):
    return torch.autograd.grad(value, [emissions, *module.parameters()])


def gradcheck(criterion, emissions, labels, **options):
    names, parameters = zip(*criterion.named_parameters(), strict=True)

    def loss(emissions, *values):
        state = dict(zip(names, values, strict=True))
        return torch.func.functional_call(criterion, state, (emissions, labels, MASK))

    assert gradients(loss(emissions, *parameters).sum(), emissions, criterion)[0].any()
    assert torch.autograd.gradcheck(loss, (emissions, *parameters), **options)


@pytest.mark.parametrize("options", LOSSES, ids=str)
def test_gradcheck_passes_for_each_sequences_loss(options):
    gradcheck(*build(reduction="none", **options), LABELS)


@pytest.mark.parametrize(("channel", "labels"), CHANNELS, ids=lambda x: type(x).__name__)
def test_gradcheck_passes_for_every_channel_and_loss(channel, labels):
    for options in LOSSES:
        criterion, emissions = build(annotation=channel, **options)
        criterion.learn_annotation(labels, MASK)
        gradcheck(criterion, emissions, labels, fast_mode=True)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "token_mean"])
def test_the_likelihood_of_full_labels_is_that_of_pytorch_crf(reduction):
    peer = pytest.importorskip("torchcrf").CRF(5, batch_first=True).double()
    ours, emissions = build(5, reduction=reduction)
    peer.load_state_dict(ours.state_dict())
    labels, mask = LABELS.clamp(min=0), torch.arange(4) < torch.tensor([[4], [1], [3]])
    found, expected = ours(emissions, labels, mask), -peer(emissions, labels, mask, reduction)
    torch.testing.assert_close(found, expected)
    weights = torch.randn_like(found)
    for module, value in (ours, found), (peer, expected):
        (value * weights).sum().backward()
        module.found, emissions.grad = {"emissions": emissions.grad}, None
        module.found |= {name: p.grad for name, p in module.named_parameters()}
    torch.testing.assert_close(ours.found, peer.found)
    decoded = [row[row >= 0].tolist() for row in ours.decode(emissions, mask)]
    assert decoded == peer.decode(emissions, mask)


def test_masked_tokens_are_left_out_whatever_they_hold():
    criterion, emissions = build(reduction="none")
    emissions = emissions.where(MASK[..., None], torch.nan).detach().requires_grad_()
    transitions, start, end = (p.detach().numpy() for p in criterion.parameters())
    arrays, lengths = (emissions.detach()[MASK].numpy(), transitions), [4, 2, 2]
    values, expected = chain_loss(*arrays, LABELS[MASK].numpy(), lengths, start=start, end=end)
    found = criterion(emissions, LABELS.where(MASK, 99), MASK.long())
    found.sum().backward()
    np.testing.assert_allclose(found.detach(), values)
    np.testing.assert_allclose(emissions.grad[MASK], expected["unary"])
    decoded, marginals = criterion.decode(emissions, MASK), criterion.marginals(emissions, MASK)
    assert decoded[MASK].tolist() == viterbi(*arrays, lengths, start=start, end=end).tolist()
    np.testing.assert_allclose(
        marginals[MASK], chain_marginals(*arrays, lengths, start=start, end=end)
    )
    assert (decoded[~MASK] == -100).all()
    assert not marginals[~MASK].any() and not emissions.grad[~MASK].any()


def test_lists_may_cover_the_kept_tokens_or_all_of_them():
    criterion, emissions = build()
    expected = criterion(emissions, LABELS, MASK)
    short = [[0, None, {2}, 1], [annotation.Not({0, 1}), 0], [None, 0]]
    for labels in short, LABELS.tolist(), list(LABELS), LABELS.numpy():
        assert criterion(emissions, labels, MASK) == expected


def test_token_mean_with_no_transitions_is_masked_cross_entropy():
    emissions = build()[1]
    expected = torch.nn.functional.cross_entropy(emissions.transpose(1, 2), LABELS)
    for loss in "likelihood", "additive":
        found = ChainLoss(3, loss, reduction="token_mean")(emissions, LABELS)
        torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("reduction", ["mean", "token_mean"])
@pytest.mark.parametrize("shape", [(0, 4), (3, 0), (3, 4)])
def test_a_batch_with_no_label_has_no_loss_and_no_gradient(shape, reduction):
    criterion, emissions = ChainLoss(3, reduction=reduction), torch.ones(*shape, 3).requires_grad_()
    value = criterion(emissions, torch.full(shape, -100))
    assert value == 0 and not any(g.any() for g in gradients(value, emissions, criterion))
    assert criterion.decode(emissions).shape == shape


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(dtype):
    criterion, emissions = build(dtype=dtype)
    wide, copied = copy.deepcopy(criterion).float(), emissions.detach().float().requires_grad_()
    found, expected = criterion(emissions, LABELS, MASK), wide(copied, LABELS, MASK)
    assert found.dtype == torch.float32 and found == expected
    pairs = gradients(found, emissions, criterion), gradients(expected, copied, wide)
    assert all(torch.equal(a, b.to(dtype)) for a, b in zip(*pairs, strict=True))
    assert torch.equal(criterion.marginals(emissions), wide.marginals(copied))


def test_autocast_trains_the_encoder():
    criterion, inputs = build(dtype=torch.float32)
    encoder = torch.nn.Linear(3, 3)
    expected = torch.autograd.grad(criterion(encoder(inputs), LABELS, MASK), encoder.weight)[0]
    with torch.autocast("cpu", dtype=torch.bfloat16):
        value = criterion(encoder(inputs), LABELS, MASK)
    value.backward()
    assert value.dtype == torch.float32
    torch.testing.assert_close(encoder.weight.grad, expected, atol=0.02, rtol=0.02)


def test_tensors_on_another_device_are_copied_over_and_back(other_device):
    criterion, emissions = build(dtype=torch.float32)
    moved = copy.deepcopy(criterion).to(other_device)
    there = [tensor.detach().to(other_device) for tensor in (emissions, LABELS, MASK)]

    def results(module, emissions, labels, mask):
        value = module(emissions.requires_grad_(), labels, mask)
        found = module.decode(emissions, mask), module.marginals(emissions, mask)
        return value, *found, *gradients(value, emissions, module)

    expected = results(criterion, emissions, LABELS, MASK)
    for ours, theirs in zip(results(moved, *there), expected, strict=True):
        assert ours.device.type == other_device
        torch.testing.assert_close(ours.cpu(), theirs)


def test_a_compiled_model_gives_the_same_gradients():
    criterion, emissions = build()
    compiled = torch.compile(lambda x: criterion(2 * x, LABELS, MASK), backend="eager")
    values = compiled(emissions), criterion(2 * emissions, LABELS, MASK)
    torch.testing.assert_close(*(gradients(value, emissions, criterion) for value in values))


def test_tags_constrain_decoding_but_not_training():
    criterion = ChainLoss(3, tags=["O", "B-X", "I-X"])
    emissions = torch.tensor([[[0.0, 1, 2], [3, 0, 0], [1, 0, 2]]])
    assert criterion.decode(emissions).tolist() == [[1, 0, 0]]
    assert criterion.marginals(emissions)[0, 0, 2] == 0
    assert criterion(emissions, [[2, 0, 2]]) == ChainLoss(3)(emissions, [[2, 0, 2]])


def test_the_square_surrogates_scores_are_its_probabilities():
    found = ChainLoss(3, "additive", surrogate="square").marginals(torch.tensor([[[0.8, 0.4, -1]]]))
    torch.testing.assert_close(found, torch.tensor([[[0.7, 0.3, 0]]]))


def test_a_learned_channel_no_longer_depends_on_the_batch():
    criterion, emissions = build(annotation=annotation.Crowd(), reduction="none")
    with pytest.warns(UserWarning, match="learn_annotation"):
        criterion(emissions, VOTES)
    fitted = criterion.learn_annotation(VOTES)
    assert list(fitted.matrices_) == [0, 1]
    with warnings.catch_warnings(action="error"):
        for module in criterion, build(annotation=fitted, reduction="none")[0]:
            first = module(emissions[:1], VOTES[:1])
            torch.testing.assert_close(first, criterion(emissions, VOTES)[:1])


def noisy_problem():
    """Sticky chains of 4 labels whose features are informative but noisy, with 30% labelled."""
    torch.manual_seed(1)
    truth = (torch.rand(300, 12) < 0.15).cumsum(dim=1).add(torch.randint(4, (300, 1))) % 4
    features = torch.nn.functional.one_hot(truth) + 0.6 * torch.randn(300, 12, 4)
    return features, truth.where(torch.rand(300, 12) < 0.3, -100), truth


def train(criterion, steps):
    features, labels, truth = noisy_problem()
    encoder = torch.nn.Linear(4, len(criterion.transitions))
    optimiser, stages = torch.optim.Adam([*encoder.parameters(), *criterion.parameters()], 0.05), []
    for batch in torch.randint(200, (steps, 50)):
        optimiser.zero_grad()
        criterion(encoder(features[batch]), labels[batch]).backward()
        optimiser.step()
        stages.append(criterion.stage)
    right = criterion.decode(encoder(features[200:])) == truth[200:]
    return right.float().mean(), list(dict.fromkeys(stages))


def test_the_schedule_ends_at_a_ramp_that_beats_tagging_each_token_alone():
    accuracy, stages = train(ChainLoss(4, "ramp", schedule=100), 100)
    assert stages == ["likelihood", "smoothed ramp", "ramp"]
    assert accuracy > train(ChainLoss(4, "additive"), 60)[0] + 0.1


def test_a_reject_starts_from_the_additive_loss():
    assert train(ChainLoss(4, "ramp", schedule=10, reject_cost=0.3), 10)[1][0] == "additive"


def test_the_schedule_counts_training_batches_and_survives_a_checkpoint():
    criterion, emissions = build(loss="ramp", schedule=4)
    criterion.eval()(emissions, LABELS)
    with torch.no_grad():
        criterion.train()(emissions, LABELS)
    for _ in range(3):
        criterion(emissions, LABELS)
    assert criterion.steps == 3
    resumed = ChainLoss(3, "ramp", schedule=4).double()
    resumed.load_state_dict(criterion.state_dict())
    copies = resumed, pickle.loads(pickle.dumps(criterion)), criterion
    assert len({(module(emissions, LABELS).item(), module.stage) for module in copies}) == 1
    gradcheck(criterion.eval(), emissions, LABELS, fast_mode=True)


def test_a_ramp_without_a_schedule_warns_only_of_a_cold_start():
    features, labels, _ = noisy_problem()
    with pytest.warns(UserWarning, match="schedule="):
        ChainLoss(4, "ramp")(torch.randn(300, 12, 4), labels)
    with warnings.catch_warnings(action="error"):
        ChainLoss(4, "ramp")(10 * features, labels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"emissions": torch.zeros(3, 4)}, r"shape \(3, 4\); give \(batch, length, 3\)"),
        ({"emissions": torch.zeros(3, 4, 5)}, r"shape \(3, 4, 5\)"),
        ({"emissions": torch.zeros(3, 4, 3).long()}, "tensor of floats, got torch.int64"),
        ({"emissions": np.zeros((3, 4, 3))}, "got ndarray"),
        ({"labels": LABELS.T}, r"labels has shape \(4, 3\)"),
        ({"labels": LABELS.index_fill(0, torch.tensor(1), 3)}, "label 3 at sequence 1, position 1"),
        ({"labels": LABELS.clamp(min=-1)}, "label -1 at sequence 0, position 1"),
        ({"labels": SETS[..., :2]}, "each of the 3 classes"),
        ({"labels": [[0], [0], [0]]}, "sequence 0 has 4 parts"),
        ({"labels": None}, "tensor or a list"),
        ({"mask": MASK[:2]}, r"mask has shape \(2, 4\)"),
        ({"mask": 2 * MASK}, "mask holds 2"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"emissions": torch.zeros(3, 4, 3), "labels": LABELS, "mask": MASK}
    with pytest.raises(ValueError, match=message):
        ChainLoss(3)(**{**arguments, **change})


def test_a_score_that_is_not_finite_is_named():
    emissions = torch.zeros(3, 4, 3).index_fill(0, torch.tensor(1), torch.nan)
    with pytest.warns(RuntimeWarning, match="sequence 1, position 1 is nan"):
        assert ChainLoss(3)(emissions, LABELS, MASK).isnan()
    with pytest.raises(ValueError, match="sequence 1, position 1 is nan"):
        ChainLoss(3).decode(emissions, MASK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_labels": 0}, "number of labels"),
        ({"n_labels": 10**6}, "number of labels"),
        ({"loss": "crf"}, "loss must be"),
        ({"reduction": "max"}, "reduction must be"),
        ({"schedule": 10}, "schedule leads to loss='ramp'"),
        ({"loss": "ramp", "schedule": 0.5}, "number of batches"),
        ({"loss": "ramp", "cost": torch.ones(2, 2)}, r"cost has shape \(2, 2\)"),
        ({"tags": ["O"]}, "list of 3 names"),
        ({"tags": ["O", "B-X", "I-X"], "scheme": "BIO3"}, "BIO3"),
    ],
)
def test_bad_settings_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        ChainLoss(**{"n_labels": 3, **options})
