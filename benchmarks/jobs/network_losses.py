"""`ChainLoss` and `GridLoss` beside cross-entropy with the usual smoothing, in small networks."""

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, Table, job

STEPS = 600
CROP = 600  # samples of an ECG
SWITCH_PENALTY = 10  # the best of 0, 2, 5, 10 and 20 on the development records
SMOOTHNESS = 0.2  # the better of 0.2 and 1 on the development patients
CONTRAST = 0.1  # the difference in brightness over which an edge's weight falls


def train(network, criterion, loss_of_batch, rate, criterion_rate, steps):
    import torch

    groups = [{"params": network.parameters()}]
    groups.append({"params": criterion.parameters(), "lr": criterion_rate})
    optimiser = torch.optim.Adam(groups, rate)
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss_of_batch().backward()
        optimiser.step()
        decay.step()
    network.eval()


def dilated_network(width=16):
    from torch import nn

    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    layers = (
        Residual(
            nn.Conv1d(width, width, 3, padding=k, dilation=k), nn.BatchNorm1d(width), nn.ReLU()
        )
        for k in (2, 4, 8, 16, 32, 64)
    )
    return nn.Sequential(nn.Conv1d(2, width, 9, padding=4), *layers, nn.Conv1d(width, 4, 1))


def fit_ecg(loss, seed, steps):
    import torch

    from pslearn.inference import viterbi
    from pslearn.metrics import segment_f1
    from pslearn.torch import ChainLoss

    stored = data.arrays("ecg-qt")
    cuts = stored["lengths"].cumsum()[:-1]
    X = [
        torch.tensor((x - np.median(x, 0)) / x.std(0)).float().T
        for x in np.split(stored["X"], cuts)
    ]
    y = np.split(np.where(stored["y"] < 0, -100, stored["y"].astype(np.int64)), cuts)
    training, test = [i for i in range(len(X)) if i % 5 < 3], range(4, len(X), 5)
    torch.manual_seed(seed)
    rng, network = np.random.default_rng(seed), dilated_network()
    chain = ChainLoss(4, reduction="token_mean")

    def loss_of_batch():
        crops = [(i, rng.integers(len(y[i]) - CROP)) for i in rng.choice(training, 8)]
        scores = network(torch.stack([X[i][:, at : at + CROP] for i, at in crops]))
        labels = torch.tensor(np.array([y[i][at : at + CROP] for i, at in crops]))
        if loss == "cross-entropy":
            return torch.nn.functional.cross_entropy(scores, labels)
        return chain(scores.mT, labels)

    train(network, chain, loss_of_batch, 3e-3, 0.1 if loss == "fast chain" else 3e-3, steps)
    with torch.no_grad():
        scores = [network(X[i][None]).mT for i in test]
    found = {
        "own": [chain.decode(one)[0].tolist() for one in scores],
        "penalty": [viterbi(one[0].numpy(), SWITCH_PENALTY * np.eye(4)).tolist() for one in scores],
    }
    truth = [y[i].tolist() for i in test]
    return {
        name: 100 * segment_f1(truth, labels, background=0, missing_label=-100)
        for name, labels in found.items()
    }


def small_unet():
    import torch
    from torch import nn

    def block(inputs, outputs, k=1):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=k, dilation=k)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

    class Coarser(nn.Sequential):
        def forward(self, x):
            inner = super().forward(nn.functional.max_pool2d(x, 2))
            return torch.cat([x, nn.functional.interpolate(inner, x.shape[2:], mode="bilinear")], 1)

    bottom = Coarser(block(16, 32), block(32, 32, 2), block(32, 16, 4))
    network = nn.Sequential(
        block(1, 8), Coarser(block(8, 16), bottom, block(32, 16)), nn.Conv2d(24, 4, 1)
    )
    return network.to(memory_format=torch.channels_last)


def fit_scans(loss, seed, steps):
    import torch
    from torch.nn import functional

    from pslearn.metrics import dice
    from pslearn.torch import GridLoss

    stored = data.arrays("acdc-scribbles")
    patient = np.repeat(np.arange(len(stored["lengths"])), stored["lengths"])
    X = functional.avg_pool2d(torch.tensor(stored["X"] / 255).float()[:, None], 2)
    strokes = functional.max_pool2d(torch.tensor(stored["scribbles"]).float(), 2).long()
    strokes[strokes < 0] = -100
    torch.manual_seed(seed)
    rng, network, grid = (
        np.random.default_rng(seed),
        small_unet(),
        GridLoss(4, reduction="token_mean"),
    )

    def edges_of(images):
        return [(-(images.diff(dim=a)[:, 0] / CONTRAST).square() / 2).exp() for a in (2, 3)]

    def loss_of_batch():
        batch, turns = rng.choice(np.flatnonzero(patient % 5 < 3), 4), int(rng.integers(4))
        images, labels = X[batch].rot90(turns, (2, 3)), strokes[batch].rot90(turns, (1, 2))
        scores, edges = network(images), edges_of(images)
        if loss == "grid":
            return grid(scores, labels, edges=edges)
        jumps = [scores.softmax(1).diff(dim=a).abs().sum(1) for a in (2, 3)]
        variation = sum((edge * jump).mean() for edge, jump in zip(edges, jumps, strict=True))
        return (
            functional.cross_entropy(scores, labels) + (loss == "smooth") * SMOOTHNESS * variation
        )

    train(network, grid, loss_of_batch, 1e-2, 1e-2, steps)
    found = {"argmax": [], "decode": []}
    for test in (patient == number for number in range(4, patient[-1] + 1, 5)):
        with torch.no_grad():
            scores = network(X[test])
        masks = {"argmax": scores.argmax(1), "decode": grid.decode(scores, edges=edges_of(X[test]))}
        for name, mask in masks.items():
            found[name].append(dice(stored["y"][test, ::2, ::2], mask.numpy(), background=0))
    return {name: 100 * np.mean(values) for name, values in found.items()}


def compare(task, losses, n_seeds, steps):
    """For each loss and way of decoding, the score of each seed. One process loads PyTorch once."""
    fit, found = {"ecg": fit_ecg, "scans": fit_scans}[task], {}
    for loss in losses:
        for seed in range(n_seeds):
            for name, score in fit(loss, seed, steps).items():
                found.setdefault(f"{loss}, {name}", []).append(score)
    return found


def compared(bench, task, ours, theirs):
    size = {"n_seeds": 1, "steps": 5} if bench.quick else {"n_seeds": 5, "steps": STEPS}
    found = bench.run(compare, needs="torch", task=task, losses=ours, **size)
    found |= bench.run(compare, peer="torch", task=task, losses=theirs, **size)
    return found


@job("Embedding", "`ChainLoss` on raw ECG", data=["ecg-qt"])
def chain_loss_ecg(bench):
    """Segment F1 of the waves on 21 records, from a small dilated network that is trained for 600
    steps on 63 others. The switching penalty was chosen on the remaining 21.
    """
    found = compared(bench, "ecg", ["chain", "fast chain"], ["cross-entropy"])
    rows = [
        ["Cross-entropy, each sample alone", found["cross-entropy, own"]],
        ["Cross-entropy, and a fixed switching penalty", found["cross-entropy, penalty"]],
        ["`ChainLoss`, its transitions at the network's rate", found["chain, own"]],
        ["`ChainLoss`, its transitions at a rate of 0.1", found["fast chain, own"]],
    ]
    yield Table(["Loss and decoding", "Segment F1"], rows)


@job("Embedding", "`GridLoss` on scribbled heart scans", data=["acdc-scribbles"])
def grid_loss_scribbles(bench):
    """Mean Dice of five patients at half size, from a small U-Net that is trained for 600 steps on
    the scribbles of 15 others. The smoothness term is the total variation of the probabilities, at
    a weight chosen on the remaining five. It and `GridLoss` have the same contrast weights.
    """
    found = compared(bench, "scans", ["grid"], ["cross-entropy", "smooth"])
    peers = {"cross-entropy and smoothness": found["smooth, argmax"]}
    peers["cross-entropy"] = found["cross-entropy, argmax"]
    yield Row("With `decode`", found["grid, decode"], peers)
    yield Row("The network's argmax alone", found["grid, argmax"], peers)
