"""Cut words into a model's pieces, and bring the pieces' vectors back to the words."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import require
from pslearn.encoders._model_folder import ModelFolder


def checked_sentences(sentences: Iterable[Iterable[str]]) -> list[list[str]]:
    checked = []
    for i, sentence in enumerate(sentences):
        if isinstance(sentence, str | bytes | Mapping | Set) or not isinstance(sentence, Iterable):
            raise ValueError(
                f"Sentence {i} is {reprlib.repr(sentence)}, not a list of words. An encoder takes "
                "a list of such lists, even for one sentence."
            )
        words = list(sentence)
        if not all(isinstance(word, str) for word in words):
            at = [isinstance(word, str) for word in words].index(False)
            raise ValueError(
                f"In sentence {i}, position {at}, {reprlib.repr(words[at])} is not a word. An "
                "encoder reads strings."
            )
        checked.append(words)
    return checked


@dataclass(frozen=True)
class Pieces:
    """The pieces of one sentence. A word that the tokenizer drops whole has none."""

    ids: NDArray[np.int64]
    words: NDArray[np.intp]  # the word that each belongs to; never falling
    n_words: int

    def by_word(self, vectors: NDArray) -> NDArray[np.float32]:
        """For each word, the point halfway between its first piece and the mean of its pieces.

        The first says most about names and stems, and the others about endings.
        """
        means = np.zeros((self.n_words, vectors.shape[1]), np.float32)
        words, starts, counts = np.unique(self.words, return_index=True, return_counts=True)
        if len(words):
            means[words] = np.add.reduceat(vectors, starts, dtype=np.float32) / counts[:, None]
            means[words] = (means[words] + vectors[starts]) / 2
        return means


class PieceCutter:
    """A model's tokenizer, applied to text that is already cut into words."""

    def __init__(self, folder: ModelFolder, extra: str) -> None:
        self._tokenizer = _load_tokenizer(folder, extra)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # a user's "[SEP]" is text like any other

    def frame(self) -> tuple[list[int], list[int]]:
        """The special pieces that the model expects before and after a text."""
        sample = self._tokenizer.encode("a")
        text = [i for i, sequence in enumerate(sample.sequence_ids) if sequence is not None]
        return sample.ids[: text[0]], sample.ids[text[-1] + 1 :]

    def cut(self, words: list[str]) -> Pieces:
        # The model sees running text, in which a space before a word is part of its first piece.
        encoding = self._encode("".join(" " + word for word in words))
        ends = np.cumsum([1 + len(word) for word in words])
        starts = [start for start, _ in encoding.offsets]
        owners = np.searchsorted(ends, starts, side="right").clip(max=len(words) - 1)
        return Pieces(np.array(encoding.ids, np.int64), np.maximum.accumulate(owners), len(words))

    def cut_apart(self, words: list[str]) -> Pieces:
        """The same, with each word read alone, so that its neighbours cannot change its pieces."""
        texts = [" " + _encodable(word) for word in words]
        encoding = self._tokenizer.encode(texts, is_pretokenized=True, add_special_tokens=False)
        owners = np.array(encoding.word_ids, np.intp)
        return Pieces(np.array(encoding.ids, np.int64), owners, len(words))

    def _encode(self, text: str) -> Any:
        return self._tokenizer.encode(_encodable(text), add_special_tokens=False)


def _encodable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()  # tokenizers refuse a lone surrogate


def _load_tokenizer(folder: ModelFolder, extra: str) -> Any:
    file = folder.path / "tokenizer.json"
    if file.exists():
        tokenizers = require("tokenizers", extra)
        if not tokenizers.__version__.startswith("0."):
            raise ImportError(
                f"tokenizers {tokenizers.__version__} does not say which word a piece is from, "
                'which encoders need. Run: pip install "tokenizers<1"'
            )
        try:
            return tokenizers.Tokenizer.from_file(str(file))
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(f"Cannot read the tokenizer of {folder.source!r}: {error}") from error
    # Older models have only a vocabulary, from which transformers builds the tokenizer.
    if not any(folder.path.glob("vocab.*")) and not any(folder.path.glob("*.model")):
        raise ValueError(
            f"{folder.source!r} has no tokenizer. Write the model's own beside its weights, with "
            "tokenizer.save_pretrained."
        )
    loader = require("transformers", "transformer").AutoTokenizer
    return loader.from_pretrained(folder.path, trust_remote_code=False).backend_tokenizer
