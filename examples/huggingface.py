"""Fine-tune a Hugging Face token classifier on partial labels, under Trainer.

    python examples/huggingface.py                              # a few built-in sentences
    python examples/huggingface.py train.conll dev.conll --keep 0.3

The files hold IOB2 tags, with "_" where one is missing. ``--keep`` hides more of them at random.
It needs the ``trainer`` extra, and downloads the model (about 270 MB) on first use.
"""

import argparse
import tempfile

import torch
from transformers import AutoTokenizer, Trainer, TrainingArguments, set_seed

from pslearn.datasets import hide_labels
from pslearn.io import read_conll
from pslearn.metrics import span_f1
from pslearn.transformers import AutoChainForTokenClassification, ChainCollator, tokenize_and_align

MODEL = "distilbert/distilbert-base-uncased"


def train(name, sentences, labels, epochs):
    tags = sorted({tag for row in labels for tag in row} - {None})
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoChainForTokenClassification.from_pretrained(
        name, tags=tags, chain={"scheme": "IOB2"}
    )
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, num_train_epochs=epochs, per_device_train_batch_size=16, save_strategy="no"
        )
        Trainer(
            model,
            settings,
            data_collator=ChainCollator(tokenizer),
            train_dataset=tokenize_and_align(tokenizer, sentences, labels, tags),
            optimizers=(torch.optim.AdamW(model.parameter_groups(), lr=1e-4, fused=True), None),
        ).train()
    return model, tokenizer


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
    parser.add_argument("--epochs", type=int, help="by default 3, or 12 on the built-in sentences")
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--output", help="a folder to save the model in")
    arguments = parser.parse_args()
    if len(arguments.files) not in (0, 2):
        parser.error("give two files, or none")

    set_seed(0)
    (sentences, tags), (dev, dev_tags) = [*map(read, arguments.files)] or sample_data()
    epochs = arguments.epochs or (3 if arguments.files else 12)
    model, tokenizer = train(arguments.model, sentences, hide_labels(tags, arguments.keep), epochs)
    if arguments.output:
        model.save_pretrained(arguments.output)
        tokenizer.save_pretrained(arguments.output)
    found = model.predict(tokenizer, dev)
    print(list(zip(dev[0], found[0], strict=True)))
    print(f"F1 on the development data: {span_f1(dev_tags, found):.3f}")


if __name__ == "__main__":
    main()
