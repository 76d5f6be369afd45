"""A frozen transformer as an encoder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.encoders._frozen import FrozenNetwork
from pslearn.encoders._loaded_model import chosen_device
from pslearn.encoders._model_folder import ModelFolder, find_model
from pslearn.encoders._text_network import TextNetwork
from pslearn.encoders._vector_cache import VectorCache, in_half_precision
from pslearn.encoders._word_pieces import checked_sentences

WORDS_PER_WRITE = 4096  # the most that an interrupted call loses
SENTENCES_PER_READ = 256


@dataclass(frozen=True, repr=False, kw_only=True)
class Transformer(FrozenNetwork):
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
    precision : {"bfloat16", "float32"}, optional
        Of the matrix products. By default bfloat16 where the CPU or GPU has it, which is about
        three times as fast. A fitted model keeps the precision that it was trained in.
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

    def _numbered(self, inputs: Iterable[Any]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        texts, precision = checked_sentences(inputs), self._running_precision()
        cache = self._vector_cache(precision)
        waiting: dict[bytes, list[int]] = {}
        for i, words in enumerate(texts):
            waiting.setdefault(cache.key(words), []).append(i)
        keys = list(waiting)
        for first in range(0, len(keys), SENTENCES_PER_READ):
            for key, vectors in cache.get(keys[first : first + SENTENCES_PER_READ]).items():
                yield from ((i, vectors.astype(np.float32)) for i in waiting.pop(key))
        if waiting:
            network = _network(self._folder(), self.layers, chosen_device(self.device), precision)
            new = {key: texts[numbers[0]] for key, numbers in waiting.items()}
            for key, vectors in self._encode(new, network, cache):
                yield from ((i, vectors.astype(np.float32)) for i in waiting[key])

    def _encode(
        self, new: dict[bytes, list[str]], network: TextNetwork, cache: VectorCache
    ) -> Iterator[tuple[bytes, NDArray[np.float16]]]:
        keys, texts = list(new), list(new.values())
        unsaved: dict[bytes, NDArray[np.float16]] = {}
        n_unsaved = 0
        with self._bar(sum(map(len, texts)), " words") as bar:
            for n_done, (i, vectors) in enumerate(network.encode(texts), 1):
                unsaved[keys[i]] = rounded = in_half_precision(vectors)
                n_unsaved += len(vectors)
                if n_unsaved >= WORDS_PER_WRITE or n_done == len(texts):
                    cache.put(unsaved)
                    unsaved, n_unsaved = {}, 0
                bar.update(len(vectors))
                yield keys[i], rounded

    def _folder(self) -> ModelFolder:
        return find_model(self.source, self.revision, "transformer")

    def _identity(self) -> str:
        return f"transformer {self._folder().digest} layers={self.layers}"


# Clones share a loaded model, and a search over many frees the old ones.
_network = lru_cache(maxsize=2)(TextNetwork)
