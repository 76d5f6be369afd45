"""One fixed vector for each word, as an encoder."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import require
from pslearn.encoders._model_folder import ModelFolder, digest_of, find_model
from pslearn.encoders._pretrained import Pretrained
from pslearn.encoders._vector_file import read_vectors
from pslearn.encoders._word_pieces import PieceCutter, checked_sentences

COMMON_WORDS = 30_000  # tables list the commonest first

# How model families name the table of input embeddings. The first that a file has is taken.
_TABLE_NAMES = (
    "word_embeddings.weight",
    "word_embedding.weight",
    "shared.weight",
    "embed_tokens.weight",
    "tok_embeddings.weight",
    "wte.weight",
    "embed_in.weight",
    "embedding.weight",
    "embeddings",
)


@dataclass(frozen=True, repr=False)
class WordVectors(Pretrained):
    """A pretrained vector for each word, whatever its context. It needs no PyTorch.

    Parameters
    ----------
    source : str or path
        A word2vec, GloVe or fastText text file, which may be gzipped. A word that it lacks gets
        the vector of its lower-case form, or else zeros.

        Or a model's name on the Hugging Face hub, or a folder with such a model in safetensors
        format. A word then gets an average of its pieces' input embeddings. This needs the extra
        ``vectors``.
    revision : str, optional
        A branch, tag or commit on the hub.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from pslearn.encoders import WordVectors
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "vectors.txt")
    ...     _ = file.write_text("paris 1 0\\nsings 0 2\\n")
    ...     WordVectors(file)([["Paris", "never", "sings"]])[0].tolist()
    [[1.0, 0.0], [0.0, 0.0], [0.0, 2.0]]
    """

    def _numbered(self, inputs: Iterable[Any]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        texts = checked_sentences(inputs)
        words = list(dict.fromkeys(chain.from_iterable(texts)))
        vectors = self._lexicon().look_up(words)
        rows = {word: row for row, word in enumerate(words)}
        for i, text in enumerate(texts):
            yield i, vectors[[rows[word] for word in text]]

    def _identity(self) -> str:
        return f"word vectors {self._lexicon().digest}"

    def _commit(self) -> str | None:
        return self._lexicon().revision

    def _vocabulary(self) -> NDArray[np.float32]:
        return self._lexicon().table[:COMMON_WORDS]

    def _projector(self, matrix: NDArray[np.float32]) -> Callable[[list[str]], NDArray[np.float32]]:
        return partial(self._lexicon().look_up, matrix=matrix)

    def _lexicon(self) -> "_WholeWords | _WordPieces":
        if (file := Path(self.source).expanduser()).is_file():
            return _whole_words(file, digest_of((file,)))
        return _word_pieces(find_model(self.source, self.revision, "vectors"))


class _WholeWords:
    revision = None

    def __init__(self, file: Path, digest: str) -> None:
        self.digest = digest
        self._rows, self.table = read_vectors(file)

    def look_up(self, words: list[str], matrix: NDArray | None = None) -> NDArray[np.float32]:
        rows = np.array([self._rows.get(w, self._rows.get(w.lower(), -1)) for w in words], np.intp)
        vectors = self.table[rows] if matrix is None else self.table[rows] @ matrix
        return np.where(rows[:, None] >= 0, vectors, np.float32(0))


class _WordPieces:
    def __init__(self, folder: ModelFolder) -> None:
        self.digest, self.revision = folder.digest, folder.revision
        self._cutter = PieceCutter(folder, "vectors")
        self.table = _input_embeddings(folder)

    def look_up(self, words: list[str], matrix: NDArray | None = None) -> NDArray[np.float32]:
        pieces = self._cutter.cut_apart(words)
        if matrix is None:
            return pieces.by_word(self.table[pieces.ids])
        # A word's vector is linear in those of its pieces, which repeat.
        distinct, which = np.unique(pieces.ids, return_inverse=True)
        return pieces.by_word((self.table[distinct] @ matrix)[which])


_whole_words = lru_cache(maxsize=2)(_WholeWords)
_word_pieces = lru_cache(maxsize=2)(_WordPieces)


def _input_embeddings(folder: ModelFolder) -> NDArray[np.float32]:
    safetensors = require("safetensors", "vectors")
    require("ml_dtypes", "vectors")  # teaches NumPy the bfloat16 of many newer models
    try:
        files = [safetensors.safe_open(file, framework="numpy") for file in folder.weights]
    except safetensors.SafetensorError as error:
        raise ValueError(f"The weights of {folder.source!r} are damaged: {error}") from error
    for name in _TABLE_NAMES:
        for file in files:
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                if f".{key}".endswith(f".{name}"):
                    return file.get_tensor(key).astype(np.float32, copy=False)
    raise ValueError(f"{folder.source!r} has no table of input embeddings under a usual name.")
