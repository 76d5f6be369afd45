"""The PyTorch loss: its speed beside other CRF layers, and its gain over cross-entropy."""

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, Table, best_time, job

BATCH, LENGTH, N_LABELS = 32, 25, 23
ENCODER = "distilbert/distilbert-base-uncased"
TAGS = ["O", *(f"{role}-{kind}" for kind in ("PER", "ORG", "LOC", "MISC") for role in "BI")]
HEADS = {
    "cross-entropy": "Masked cross-entropy",
    "constrained": "The same, decoded under the IOB2 rules",
    "likelihood": "`ChainLoss`, likelihood",
    "ramp": "`ChainLoss`, ramp with its schedule",
}


def time_loss(layer, share, repeats):
    import torch

    torch.manual_seed(0)
    emissions = torch.randn(BATCH, LENGTH, N_LABELS, requires_grad=True)
    labels = torch.randint(N_LABELS, (BATCH, LENGTH))
    known, mask = torch.rand(BATCH, LENGTH) < share, torch.ones(BATCH, LENGTH, dtype=torch.bool)
    if layer == "pslearn":
        from pslearn.torch import ChainLoss

        module, labels = ChainLoss(N_LABELS), labels.where(known, -100)
    elif layer == "torchcrf":
        from torchcrf import CRF

        module = CRF(N_LABELS, batch_first=True)
    else:
        from pytorch_partial_crf import PartialCRF

        module, labels, mask = PartialCRF(N_LABELS), labels.where(known, -1), mask.byte()
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)

    def step():
        emissions.grad = None
        module.zero_grad()
        module(emissions, labels, mask).backward()

    return {"rate": BATCH * LENGTH / best_time(step, repeats) / 1e3}


@job("Embedding", "The chain loss in PyTorch", timing=True)
def chain_loss(bench):
    """Forward and backward of the likelihood through each library's module, checks included.

    A float32 batch of 32 × 25 tokens with 23 labels, on one thread; the best of 50 calls.
    """
    for name, share, module, peer in [
        ("All labels", 1.0, "torchcrf", "pytorch-crf"),
        ("30% of the labels", 0.3, "pytorch_partial_crf", "pytorch-partial-crf"),
    ][: 1 if bench.quick else 2]:
        setting = {"share": share, "repeats": 3 if bench.quick else 50}
        ours = bench.run(time_loss, layer="pslearn", needs="torch", **setting)
        theirs = bench.run(time_loss, layer=module, peer=module, **setting)
        yield Row(name, ours["rate"], {peer: theirs["rate"]}, "k tokens/s")


def encode(split, n_sentences):
    """The encoder's output at the first piece of each word, for some sentences."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    words, tags = data.english(split)
    chosen = np.random.default_rng(0).permutation(len(words))[:n_sentences]
    chosen = sorted(chosen, key=lambda i: len(words[i]))
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)
    vectors = []
    for begin in range(0, len(chosen), 16):
        batch = [words[i] for i in chosen[begin : begin + 16]]
        pieces = tokenizer(batch, is_split_into_words=True, padding=True, return_tensors="pt")
        with torch.inference_mode():
            hidden = encoder(**pieces).last_hidden_state
        for b, sentence in enumerate(batch):
            firsts = [pieces.word_to_tokens(b, w).start for w in range(len(sentence))]
            vectors.append(hidden[b, firsts].numpy())
    labels = [TAGS.index(tag) for i in chosen for tag in tags[i]]
    lengths = np.array([len(sentence) for sentence in vectors])
    return {"X": np.concatenate(vectors), "y": np.array(labels), "lengths": lengths}


def padded(lengths):
    """Each sentence's rows in the stacked arrays, and which of those are real."""
    import torch

    lengths = torch.as_tensor(lengths)
    mask = torch.arange(lengths.max()) < lengths[:, None]
    return (mask.flatten().cumsum(0) - 1).reshape(mask.shape), mask


def train_head(head, train, labels, seed, rate=1e-2, epochs=20):
    """A linear layer over fixed vectors, and the module that decodes its scores."""
    import torch

    from pslearn.torch import ChainLoss

    torch.manual_seed(seed)
    X, (rows, mask) = torch.from_numpy(train["X"]), padded(train["lengths"])
    steps = epochs * -(-len(rows) // BATCH)
    options = {"loss": "ramp", "schedule": steps} if head == "ramp" else {}
    criterion = ChainLoss(len(TAGS), reduction="token_mean", tags=TAGS, **options)
    layer = torch.nn.Linear(X.shape[1], len(TAGS))
    groups = [{"params": layer.parameters()}, {"params": criterion.parameters(), "lr": 10 * rate}]
    optimiser = torch.optim.AdamW(groups, rate, fused=True)
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(rows)).split(BATCH):
            at, kept = rows[batch], mask[batch]
            scores = layer(X[at[kept]])
            if head == "cross-entropy":
                loss = torch.nn.functional.cross_entropy(scores, labels[at[kept]])
            else:
                emissions = scores.new_zeros(*at.shape, len(TAGS)).index_put((kept,), scores)
                loss = criterion(emissions, labels[at], kept)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            decay.step()
    return layer, criterion


def compare_heads(train, test, share, seed):
    import torch

    from pslearn.metrics import span_f1

    labels = torch.from_numpy(np.where(data.kept(len(train["y"]), share, seed), train["y"], -100))
    rows, mask = padded(test["lengths"])

    def named(indices):
        return [s.tolist() for s in np.split(np.take(TAGS, indices), test["lengths"].cumsum()[:-1])]

    found = {}
    for head in ("cross-entropy", "likelihood", "ramp"):
        layer, criterion = train_head(head, train, labels, seed)
        scores = layer(torch.from_numpy(test["X"]))
        found[head] = criterion.decode(scores[rows], mask)[mask]
        if head == "cross-entropy":
            found["constrained"], found[head] = found[head], scores.argmax(dim=1)
    return {head: 100 * span_f1(named(test["y"]), named(y.numpy())) for head, y in found.items()}


def compare_all(sizes, shares, n_seeds):
    """For each head, its F1 by share and seed. One process, so that the encoder runs once."""
    train, test = map(encode, ("train", "test"), sizes)
    runs = [[compare_heads(train, test, p, seed) for seed in range(n_seeds)] for p in shares]
    return {head: [[run[head] for run in seeds] for seeds in runs] for head in HEADS}


@job("Embedding", "`ChainLoss` against masked cross-entropy", data=["conll2003-crowd"])
def chain_loss_gain(bench):
    """Entity F1 of a linear layer on a frozen distilbert-base-uncased; the encoder is not tuned.

    Its outputs at each word's first piece are computed once, for 1,500 random training sentences
    of CoNLL-2003, with gold tags hidden at random, and for 800 test sentences. Every layer
    trains for 20 epochs with AdamW, at a step chosen on development sentences.
    """
    sizes, shares = ((100, 50), [0.3]) if bench.quick else ((1500, 800), [1.0, 0.3, 0.1])
    setting = {"sizes": sizes, "shares": shares, "n_seeds": 1 if bench.quick else 3}
    found = bench.run(compare_all, needs="transformers", **setting)
    yield Table(
        ["Loss", *(f"F1 with {share:.0%} of the labels" for share in shares)],
        [[name, *(found[head] or [None] * len(shares))] for head, name in HEADS.items()],
    )
