"""The distinct sentences of a stream."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import joblib
import numpy as np

from pslearn._features import shown
from pslearn._text import Offsets, sentences


class TeacherInput(NamedTuple):
    items: Any  # a list, or a matrix with a row for each item
    key: bytes  # equal for equal items
    source: str
    number: int  # its place in the source

    @property
    def length(self) -> int:
        return len(self.items) if isinstance(self.items, list) else int(self.items.shape[0])

    @property
    def size(self) -> int:
        """The words, features or numbers that it holds."""
        if not isinstance(self.items, list):
            return int(self.items.size)
        first = self.items[0]
        return len(self.items) * (len(first) if isinstance(first, list | tuple | Mapping) else 1)

    def __str__(self) -> str:
        is_words = isinstance(self.items, list) and isinstance(self.items[0], str)
        start = f" ({' '.join(map(str, self.items[:20]))!r:.100})" if is_words else ""
        return f"sentence {self.number} of {self.source}{start}"


def as_sentence(given: Any, source: str, number: int) -> TeacherInput:
    """A copy, since a reader may refill the same list or array for its next sentence."""
    if len(getattr(given, "shape", ())) == 2:
        items = given.copy()
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        items = given.tolist() if isinstance(given, np.ndarray) else list(given)
    else:
        raise ValueError(f"Sentence {number} of {source} is {shown(given)}, not a list of words.")
    is_words = isinstance(items, list) and all(issubclass(k, str) for k in set(map(type, items)))
    content = json.dumps(items) if is_words else joblib.hash(items, "sha1")
    return TeacherInput(items, hashlib.sha256(content.encode()).digest()[:16], source, number)


def read_sentences(X: Any, tokenizer: Callable[[str], Offsets]) -> Iterator[TeacherInput]:
    """An entry that is a string is raw text, and may hold several."""
    if isinstance(X, str | bytes | os.PathLike | Mapping) or not isinstance(X, Iterable):
        raise ValueError(
            f"X must give lists of words or raw texts, got {shown(X)}. For a text file, pass "
            "open(path, encoding='utf-8-sig')."
        )
    for number, entry in enumerate(X):
        if not isinstance(entry, str):
            yield as_sentence(entry, "X", number)
            continue
        for offsets in sentences(entry, tokenizer):
            yield as_sentence([entry[start:end] for start, end in offsets], "X", number)


def distinct(stream: Iterable[TeacherInput]) -> Generator[TeacherInput, None, None]:
    """Without empty ones and repeats. The keys go to a temporary file once they are many."""
    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE seen (key BLOB PRIMARY KEY) WITHOUT ROWID")
        insert = "INSERT OR IGNORE INTO seen VALUES (?)"
        for sentence in stream:
            if sentence.length and seen.execute(insert, [sentence.key]).rowcount:
                yield sentence
