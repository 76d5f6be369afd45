"""Fine-tune a Hugging Face token classifier on partial labels, with ChainLoss.

    python examples/huggingface.py                              # a few built-in sentences
    python examples/huggingface.py train.conll dev.conll --keep 0.3

The files hold IOB2 tags, with "_" where one is missing. ``--keep`` hides more of them at random.
It needs the ``hosts`` extra, and downloads the model (about 270 MB) on first use.
"""

import argparse
import itertools

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from pslearn.datasets import hide_labels
from pslearn.io import read_conll
from pslearn.metrics import span_f1
from pslearn.torch import ChainLoss

MODEL = "distilbert/distilbert-base-uncased"


class ChainTagger(torch.nn.Module):
    """A token classifier whose words' scores go through a chain."""

    def __init__(self, name, tags, **config):
        super().__init__()
        self.tags = tags
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.encoder = AutoModelForTokenClassification.from_pretrained(
            name, num_labels=len(tags), **config
        )
        self.chain = ChainLoss(len(tags), reduction="token_mean", tags=tags)

    def emissions(self, sentences):
        """The scores of the pieces, and a mask of the first piece of each word."""
        # Every word needs a piece, even one that the tokenizer would drop.
        tokenizer = self.tokenizer
        words = [
            [w if tokenizer.tokenize(w) else tokenizer.unk_token for w in s] for s in sentences
        ]
        pieces = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        if pieces["input_ids"].shape[1] > tokenizer.model_max_length:
            raise ValueError(f"A sentence has over {tokenizer.model_max_length} pieces: split it.")
        firsts = [
            [word not in (None, before) for before, word in itertools.pairwise([None, *ids])]
            for ids in map(pieces.word_ids, range(len(sentences)))
        ]
        return self.encoder(**pieces.to(self.encoder.device)).logits, torch.tensor(firsts)

    def forward(self, sentences, tags):
        logits, firsts = self.emissions(sentences)
        # The mask takes later pieces out of the chain. A word whose tag is None stays in it.
        labels = [[None if tag is None else self.tags.index(tag) for tag in row] for row in tags]
        return self.chain(logits, labels, mask=firsts)

    @torch.no_grad()
    def predict(self, sentences, batch_size=32):
        self.eval()
        found = []
        for begin in range(0, len(sentences), batch_size):
            decoded = self.chain.decode(*self.emissions(sentences[begin : begin + batch_size]))
            found += [[self.tags[k] for k in row if k >= 0] for row in decoded.tolist()]
        return found


def train(model, sentences, tags, epochs, batch_size=16):
    """Yield each epoch's mean loss."""
    # The head and the transitions start from nothing, so they take larger steps than the body.
    groups = [
        {"params": model.encoder.base_model.parameters(), "lr": 5e-5},
        {"params": model.encoder.classifier.parameters(), "lr": 3e-3},
        {"params": model.chain.parameters(), "lr": 3e-2},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    for _ in range(epochs):
        model.train()
        losses = []
        for batch in torch.randperm(len(sentences)).split(batch_size):
            loss = model([sentences[i] for i in batch], [tags[i] for i in batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        yield sum(losses) / len(losses)


def sample_data():
    """Training sentences with some tags missing, and fully tagged ones with other names."""

    def parse(*lines):
        items = [[item.partition("/") for item in line.split()] for line in lines]
        return [[w for w, _, _ in s] for s in items], [[t or None for *_, t in s] for s in items]

    return parse(
        "We/O flew to/O Reykjavik/B-LOC",
        "She read/O Jane/B-PER Austen/I-PER",
        "Buenos/B-LOC Aires/I-LOC is/O far",
        "Leo/B-PER Tolstoy/I-PER wrote/O in Moscow/B-LOC",
        "They/O left/O New York/I-LOC",
    ), parse("We/O read/O Mary/B-PER Shelley/I-PER in/O Ouagadougou/B-LOC")


def read(path):
    sentences, tags = read_conll(path)
    return sentences, [[None if tag == "_" else tag for tag in row] for row in tags]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", help="training and development data")
    parser.add_argument("--keep", type=float, default=1.0, help="the share of tags to keep")
    parser.add_argument("--epochs", type=int, help="by default 3, or 8 on the built-in sentences")
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    arguments = parser.parse_args()
    if len(arguments.files) not in (0, 2):
        parser.error("give two files, or none")

    torch.manual_seed(0)
    (sentences, tags), (dev, dev_tags) = [*map(read, arguments.files)] or sample_data()
    tags = hide_labels(tags, arguments.keep)
    model = ChainTagger(arguments.model, sorted({t for row in tags for t in row} - {None}))
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    epochs = arguments.epochs or (3 if arguments.files else 8)
    for epoch, loss in enumerate(train(model, sentences, tags, epochs), 1):
        print(f"epoch {epoch}: loss {loss:.3f}")
    found = model.predict(dev)
    print(list(zip(dev[0], found[0], strict=True)))
    print(f"F1 on the development data: {span_f1(dev_tags, found):.3f}")


if __name__ == "__main__":
    main()
