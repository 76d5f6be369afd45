"""The peer for sequences: python-crfsuite, its features, and its ways round partial labels."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import numpy as np

# CRFsuite's 19 chunking templates as (column, offsets), and the same for SequenceTagger.
WINDOWS = [
    *((0, (i,)) for i in range(-2, 3)),
    (0, (-1, 0)),
    (0, (0, 1)),
    *((1, tuple(range(i, i + n))) for n in (1, 2, 3) for i in range(-2, 4 - n)),
]
TEMPLATES = [
    "columns: word pos",
    "word[-2..2]",
    "word[-1..0]|word[0..1]",
    "pos[-2..2]",
    "pos[-2..1]|pos[-1..2]",
    "pos[-2..0]|pos[-1..1]|pos[0..2]",
]
_NAMED = [
    ("|".join(f"{('w', 'pos')[column]}[{i}]" for i in at) + "=", column, at[0], at[-1] + 1)
    for column, at in WINDOWS
]


def chunking_features(sentence: list[tuple[str, str]]) -> list[list[str]]:
    """A bias and the templates. One that leaves the sentence is skipped."""
    columns, n = list(zip(*sentence, strict=True)), len(sentence)
    features = [["bias"] for _ in sentence]
    for name, column, start, stop in _NAMED:
        values = columns[column]
        for t in range(max(0, -start), min(n, n - stop + 1)):
            features[t].append(name + "|".join(values[t + start : t + stop]))
    return features


def word_features(words: list[str]) -> list[list[str]]:
    """What a careful user writes for entities: affixes, shapes, and a window of two words."""
    lower = ["<s>", "<s>", *(word.lower() for word in words), "</s>", "</s>"]
    shape = ["<s>", "<s>", *map(_shape, words), "</s>", "</s>"]
    return [
        [
            "bias",
            f"word={word}",
            *(f"prefix{n}={lower[t][:n]}" for n in (1, 2, 3, 4)),
            *(f"suffix{n}={lower[t][-n:]}" for n in (1, 2, 3, 4)),
            *(f"lower[{i}]={lower[t + i]}" for i in range(-2, 3)),
            *(f"shape[{i}]={shape[t + i]}" for i in range(-2, 3)),
            *(f"suffix3[{i}]={lower[t + i][-3:]}" for i in (-1, 1)),
            *(f"pair[{i}]={lower[t + i]}|{lower[t + i + 1]}" for i in (-1, 0)),
            "shapes=" + "|".join(shape[t - 1 : t + 2]),
        ]
        for t, word in enumerate(words, 2)
    ]


def _shape(word: str) -> str:
    kinds = (
        "X" if c.isupper() else "x" if c.isalpha() else "9" if c.isdigit() else c for c in word
    )
    return re.sub(r"(.)\1+", r"\1", "".join(kinds))


def labelled_runs(X: list, y: list) -> tuple[list, list]:
    """Cut sequences into their runs of labelled items, which keep the whole sentence's features."""
    runs = [
        list(run)
        for items, labels in zip(X, y, strict=True)
        for known, run in groupby(zip(items, labels, strict=True), lambda p: p[1] is not None)
        if known
    ]
    return [[item for item, _ in run] for run in runs], [[tag for _, tag in run] for run in runs]


def whole_sentences(X: list, y: list, n_labels: int, seed: int) -> tuple[list, list]:
    """Spend ``n_labels`` on whole sentences, chosen at random."""
    order = np.random.default_rng(seed).permutation(len(y))
    chosen = np.sort(order[: 1 + np.searchsorted(np.cumsum([len(y[i]) for i in order]), n_labels)])
    return [X[i] for i in chosen], [y[i] for i in chosen]


@contextmanager
def model_file() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        yield str(Path(folder, "model"))


def train(X: list, y: list, path: str, algorithm: str, settings: dict):
    """Train, and return the open tagger."""
    import pycrfsuite

    trainer = pycrfsuite.Trainer(algorithm, settings, verbose=False)
    for items, labels in zip(X, y, strict=True):
        trainer.append(items, labels)
    trainer.train(path)
    tagger = pycrfsuite.Tagger()
    tagger.open(path)
    return tagger
