"""The public data sets, and the protocol for hiding labels.

These loaders share no code with pslearn, so peers get their input by a neutral route.
"""

import gzip
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

Sentences = list[list[Any]]
Tags = list[list[str]]


def path(name: str) -> Path:
    """A file of the ``--data`` folder, such as ``yeast/yeast-train.arff.gz``."""
    return Path(os.environ["PSLEARN_DATA"], name)


def columns(name: str, separator: str = " ") -> list[list[list[str]]]:
    """A gzipped column file as sentences of rows of fields."""
    text = gzip.decompress(path(name).read_bytes()).decode("utf-8")
    blocks = (block.strip("\n") for block in text.split("\n\n"))
    return [[line.split(separator) for line in block.split("\n")] for block in blocks if block]


def arrays(name: str) -> dict[str, np.ndarray]:
    """The arrays of ``horses``, ``snakes``, ``lfpw``, ``scene``, ``grabcut-scribbles``, ``ocr``."""
    (file,) = path(name).glob("*.npz")
    with np.load(file) as archive:
        return dict(archive)


def conll2000(split: str) -> tuple[Sentences, Tags]:
    """Chunking: (word, POS) tuples and tags of ``train`` or ``test``."""
    rows = columns(f"conll2000/{split}.txt.gz")
    return [[(word, pos) for word, pos, _ in s] for s in rows], _column(rows, 2)


def spanish(split: str) -> tuple[Sentences, Tags]:
    """Spanish entities: words and tags of ``train``, ``testa`` (development) or ``testb``."""
    rows = columns(f"conll2002-es/{split}.txt.gz")
    return _column(rows, 0), _column(rows, 2)


def english(split: str) -> tuple[Sentences, Tags]:
    """The crowd corpus: words and gold tags of ``train``, ``dev`` or ``test``."""
    rows = columns(f"conll2003-crowd/{split}.txt.gz")
    return _column(rows, 0), _column(rows, 1)


def crowd_votes() -> list[list[dict[int, str]]]:
    """For each token of ``english("train")``, a dict from worker to tag."""
    return [
        [{worker: tag for worker, tag in enumerate(row[2:]) if tag != "?"} for row in sentence]
        for sentence in columns("conll2003-crowd/train.txt.gz")
    ]


def distant(name: str, split: str) -> tuple[Sentences, Tags]:
    """Words and tags of ``wikigold`` or ``webpage``. Only ``dev`` and ``test`` are gold."""
    numbers, sentences = (
        json.loads(gzip.decompress(path(f"{name}-distant/{file}.json.gz").read_bytes()))
        for file in ("tag_to_id", split)
    )
    tags = {number: tag for tag, number in numbers.items()}
    return [s["str_words"] for s in sentences], [[tags[t] for t in s["tags"]] for s in sentences]


def missed(name: str) -> tuple[Sentences, Tags]:
    """English training text with most entities left as O: ``half`` or ``thousand``."""
    rows = columns(f"conll2003-missed/train-{name}.txt.gz")
    return _column(rows, 0), _column(rows, 1)


def model_labelled(name: str) -> tuple[tuple[Sentences, Tags, Tags], tuple[Sentences, Tags]]:
    """Training words with their gold tags and a language model's; and test words with gold tags.

    The name is ``noisebench``, ``conll2003-llm`` or ``mit-restaurant-llm``.
    """

    def split(file: str, *fields: int) -> Any:
        rows = [s for s in columns(f"{name}/{file}.tsv.gz", "\t") if s[0][0] != "-DOCSTART-"]
        return tuple(_column(rows, field) for field in fields)

    train = split("train", 0, 1, -1 if name == "noisebench" else 2)
    return train, english("test") if name == "conll2003-llm" else split("test", 0, 1)


def rule_votes(name: str, split: str) -> tuple[Sentences, Tags, list[list[dict[int, str]]]]:
    """Words, gold tags and votes of ``ncbi``, ``laptop`` or ``wikigold``.

    A token's votes are a dict from rule to tag, without the rules that abstain.
    """
    rows = columns(f"{name}-rules/{split}.txt.gz")
    votes = [[{j: tag for j, tag in enumerate(row[2:]) if tag != "O"} for row in s] for s in rows]
    return _column(rows, 0), _column(rows, 1), votes


def trec(split: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Questions, their classes, and a column of votes for each rule, with -1 where it abstains."""
    lines = gzip.decompress(path(f"trec-rules/{split}.jsonl.gz").read_bytes()).splitlines()
    rows = [json.loads(line) for line in lines]
    labels, votes = (np.array([row[key] for row in rows]) for key in ("label", "votes"))
    return [row["text"] for row in rows], labels, votes


def letters(split: str) -> tuple[list[np.ndarray], list[list[int]]]:
    """Handwritten words: (length, 128) arrays and labels 0 to 25. ``test`` is fold 1."""
    ocr = arrays("ocr")
    cuts = np.cumsum(ocr["lengths"])[:-1]
    X, y = np.split(ocr["X"], cuts), np.split(ocr["y"], cuts)
    chosen = np.flatnonzero((ocr["folds"] == 1) == (split == "test"))
    return [X[i] for i in chosen], [y[i].tolist() for i in chosen]


def candidate_sets(name: str) -> tuple[np.ndarray, list[set[int]], np.ndarray]:
    """Features as stored, candidate sets and true classes of ``lost`` or ``msrcv2``."""
    from scipy.io import loadmat

    (file,) = path(name).glob("*.mat")
    stored = loadmat(file)
    sets = [set(np.flatnonzero(row).tolist()) for row in stored["partial_target"].toarray().T]
    return stored["data"], sets, stored["target"].toarray().argmax(axis=0)


def kept(n_parts: int, share: float, seed: int) -> np.ndarray:
    """Which parts keep their label, in file order."""
    return np.random.default_rng(seed).random(n_parts) < share


def hide(y: Sequence[Sequence[Any]], share: float, seed: int) -> list[list[Any]]:
    """Keep about ``share`` of the labels of sequences, and put None for the others."""
    keep = iter(kept(sum(map(len, y)), share, seed).tolist())
    return [[label if next(keep) else None for label in labels] for labels in y]


def _column(rows: list[list[list[str]]], index: int) -> Tags:
    return [[row[index] for row in sentence] for sentence in rows]
