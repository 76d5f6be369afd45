"""A frozen transformer as an encoder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._common import is_a
from pslearn.encoders._model_folder import ModelFolder, find_model
from pslearn.encoders._network import Network
from pslearn.encoders._pretrained import Pretrained
from pslearn.encoders._sentence_cache import SentenceCache, sentence_key

WORDS_PER_WRITE = 4096  # the most that an interrupted call loses
SENTENCES_PER_READ = 256


@dataclass(frozen=True, repr=False, kw_only=True)
class Transformer(Pretrained):
    """A pretrained transformer, such as BERT, that gives each word a vector from its context.

    The model is not trained further. A word's vector is an average over its pieces and over the
    upper layers that are run, scaled to a root mean square of 1 and rounded to half precision. A
    text that is longer than the model's window is covered by overlapping windows. Needs the extra
    ``transformer``.

    Parameters
    ----------
    source : str or path
        A model's name on the Hugging Face hub, or a folder. The weights must be in safetensors
        format. Code that comes with a model is never run.
    revision : str, optional
        A branch, tag or commit on the hub.
    layers : int, optional
        How many layers to run. By default it is the first three quarters.
    device : str, optional
        A PyTorch device. By default it is a CUDA GPU if there is one, else the CPU.
    cache : path, optional
        A folder that keeps the vectors for later runs and for other processes. By default they
        are kept in this process's memory.
    cache_size : int, default 2**30
        The most bytes to keep; the oldest sentences make room. 0 keeps none.
    progress : bool, optional
        Whether to show a progress bar. By default a terminal or notebook gets one.

    Examples
    --------
    >>> from pslearn import SequenceTagger
    >>> from pslearn.encoders import Transformer
    >>> SequenceTagger(encoder=Transformer("google-bert/bert-base-cased", layers=8))
    SequenceTagger(encoder=Transformer('google-bert/bert-base-cased', layers=8))
    """

    layers: int | None = None
    device: str | None = None
    cache: str | os.PathLike[str] | None = None
    cache_size: int = 2**30
    progress: bool | None = None

    _saved: ClassVar[tuple[str, ...]] = ("revision", "layers")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layers is not None:
            if not (is_a(Integral, self.layers) and self.layers > 0):
                raise ValueError(f"layers must be a positive integer or None, got {self.layers!r}.")
            object.__setattr__(self, "layers", int(self.layers))
        if not (is_a(Integral, self.cache_size) and self.cache_size >= 0):
            raise ValueError(f"cache_size must be a number of bytes, got {self.cache_size!r}.")
        if not isinstance(self.cache, str | os.PathLike | None):
            raise ValueError(f"cache must be a folder or None, got {self.cache!r}.")

    def _stream(self, texts: list[list[str]]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        identity, cache = self._identity(), SentenceCache(self.cache, self.cache_size)
        waiting: dict[bytes, list[int]] = {}
        for i, words in enumerate(texts):
            waiting.setdefault(sentence_key(identity, words), []).append(i)
        keys = list(waiting) if self.cache_size else []
        for first in range(0, len(keys), SENTENCES_PER_READ):
            for key, vectors in cache.get(keys[first : first + SENTENCES_PER_READ]).items():
                yield from ((i, vectors.astype(np.float32)) for i in waiting.pop(key))
        if waiting:
            new = {key: texts[numbers[0]] for key, numbers in waiting.items()}
            for key, vectors in self._encode(new, cache):
                yield from ((i, vectors.astype(np.float32)) for i in waiting[key])

    def _encode(
        self, new: dict[bytes, list[str]], cache: SentenceCache
    ) -> Iterator[tuple[bytes, NDArray[np.float16]]]:
        from tqdm.auto import tqdm

        network = _network(self._folder(), self.layers, self.device)
        keys, texts = list(new), list(new.values())
        unsaved: dict[bytes, NDArray[np.float16]] = {}
        n_unsaved, total = 0, sum(map(len, texts))
        hidden, delay = (None, 1) if self.progress is None else (not self.progress, 0)
        with tqdm(desc="Encoding", total=total, unit=" words", disable=hidden, delay=delay) as bar:
            for n_done, (i, vectors) in enumerate(network.encode(texts), 1):
                unsaved[keys[i]] = rounded = _in_half_precision(vectors)
                n_unsaved += len(vectors)
                if n_unsaved >= WORDS_PER_WRITE or n_done == len(texts):
                    if self.cache_size:
                        cache.put(unsaved)
                    unsaved, n_unsaved = {}, 0
                bar.update(len(vectors))
                yield keys[i], rounded

    def _folder(self) -> ModelFolder:
        return find_model(self.source, self.revision, "transformer")

    def _identity(self) -> str:
        return f"transformer {self._folder().digest} layers={self.layers}"

    def _commit(self) -> str | None:
        return self._folder().revision

    def _for_one_pass(self) -> Self:
        return self if self.cache is not None else replace(self, cache_size=0)


@lru_cache(maxsize=2)  # clones share a loaded model, and a search over many frees the old ones
def _network(folder: ModelFolder, n_layers: int | None, device: str | None) -> Network:
    return Network(folder, n_layers, device)


def _in_half_precision(vectors: NDArray[np.float32]) -> NDArray[np.float16]:
    """Scaled first, since some models' outputs pass the largest half-precision number."""
    size = np.sqrt(np.square(vectors).mean(axis=1, keepdims=True))
    return (vectors / np.where(size > 0, size, 1)).astype(np.float16)
