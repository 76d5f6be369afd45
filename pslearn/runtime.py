"""Tag with a saved model, where NumPy is all that is installed and a quick start matters.

It runs the code that `SequenceTagger` runs, and imports neither SciPy nor scikit-learn.

Examples
--------
>>> import os, tempfile
>>> from pslearn import SequenceTagger, runtime
>>> trained = SequenceTagger().fit([["Ada", "left", "."]], [["B-PER", "O", "O"]])
>>> with tempfile.TemporaryDirectory() as folder:
...     trained.save(os.path.join(folder, "tagger.psl"))
...     tagger = runtime.load(os.path.join(folder, "tagger.psl"))
>>> tagger.predict([["Ada", "left"]])
[['B-PER', 'O']]
>>> [span.text for span in tagger.predict_spans(["Ada left."])[0]]
['Ada']
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import thread_count
from pslearn._core.tokens import Tokens
from pslearn._storage import (
    MODEL_VERSION,
    Archive,
    ModelFile,
    PathLike,
    is_crfsuite,
    refusing,
    require,
)
from pslearn._text import (
    Decided,
    Field,
    TextSpan,
    Tokenizer,
    WordTagger,
    find_spans,
    span_reader,
    text_cutter,
)

if TYPE_CHECKING:
    from pslearn._model import Tagging

__all__ = ["Field", "Tagger", "TextSpan", "load"]

# What some parts of a model need, by their names in a file.
_NEEDS = {
    "borrowed": "estimator=, which needs scikit-learn",
    "hidden": "hidden=, which needs SciPy",
    "Transformer": "a Transformer as its encoder, which needs PyTorch and transformers",
}


class Tagger:
    """A fitted `SequenceTagger` that only predicts. Get one from `load`; threads may share it.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    """

    classes_: NDArray

    def __init__(
        self, whole: Callable[[], "Tagging"], n_jobs: int | None, archive: Archive | None = None
    ) -> None:
        """A model of words starts from the index in its ``archive``. The ``whole`` model, whose
        modules take longer to import than NumPy, is unpacked when something needs it."""
        self._unpack, self._n_threads = whole, thread_count(n_jobs)
        self._words: WordTagger | None = None
        if archive is None or (index := archive.entry("words")) is None:
            self.classes_ = self._whole.classes_
            return
        with refusing(archive.path, "model"):
            self.classes_ = index["classes"]
            require(self.classes_.ndim == 1, "the classes")
            labels = self.classes_.astype(object).tolist()
            self._words = WordTagger.from_index(index, archive.weight_rows, labels)
            self._tokenizer = Tokenizer.from_state(index["tokenizer"])
            self._reader = span_reader(labels, len(labels))

    @cached_property
    def _whole(self) -> "Tagging":
        return self._unpack()

    def predict(self, X: Any, *, lengths: Any = None, pinned: Any = None) -> list[list[Any]]:
        """One list of labels per sequence, as from `SequenceTagger.predict`."""
        words = self._words if lengths is None and pinned is None else None
        if words and (found := words.predict(X, self._n_threads)) is not None:
            return found
        return self._whole.predict(X, lengths=lengths, pinned=pinned)

    def predict_marginals(
        self, X: Any, *, lengths: Any = None, pinned: Any = None
    ) -> list[NDArray[np.float64]]:
        """One (length, n_classes) array of probabilities per sequence, columns as ``classes_``."""
        words = self._words if lengths is None and pinned is None else None
        if words and (found := words.predict_marginals(X, self._n_threads)) is not None:
            return found
        return self._whole.predict_marginals(X, lengths=lengths, pinned=pinned)

    def predict_spans(
        self,
        texts: Iterable[str],
        *,
        tokenizer: Callable | None = None,
        language: str | None = None,
    ) -> list[list[TextSpan]]:
        """For each raw text, a list of the spans in it, as from `SequenceTagger.predict_spans`."""
        if (words := self._words) is None or tokenizer is not None:
            return self._whole.predict_spans(texts, tokenizer=tokenizer, language=language)

        def decide(tokens: Tokens) -> Decided:
            return words.decide(tokens, self._reader.inside) or self._whole.decide_words(tokens)

        cut = text_cutter(self._tokenizer.cutter, None, language)
        return find_spans(texts, cut, decide, self._reader, self._n_threads)

    def predict_fields(self, X: Any, *, details: bool = False) -> list[dict[Any, Any]]:
        """Each sequence's record, as from `SequenceTagger.predict_fields`."""
        return self._whole.predict_fields(X, details=details)

    def tokenize(self, text: str) -> list[tuple[int, int]]:
        """The (start, end) of each token, cut in the way that the training words seem to be."""
        return self._tokenizer(text) if self._words else self._whole.tokenize(text)


def load(
    path: PathLike,
    *,
    n_jobs: int | None = None,
    encoder: Any = None,
    rules: Mapping[Any, Callable] | None = None,
) -> Tagger:
    """Read a tagger that ``save`` wrote, or a model file of CRFsuite. No code from it is run.

    The file is read at once, and may then be changed or deleted.

    Parameters
    ----------
    path : path
    n_jobs : int, optional
        Threads for large inputs. None is one, and -1 all cores.
    encoder, rules : optional
        Code that the file cannot hold, as for `pslearn.load`.

    Raises
    ------
    ValueError
        If the file is damaged or is no tagger's, or if the model needs more than NumPy.
    """
    if is_crfsuite(path):
        return Tagger(lambda: _tagging(ModelFile.read(path), path, n_jobs, encoder), n_jobs)
    archive = Archive.in_memory(path, kind="model", version=MODEL_VERSION)
    if (name := archive.entry("estimator")) != "SequenceTagger":
        raise _needs_more(path, f"is a {name!s:.40}, which needs scikit-learn")
    for part in _NEEDS.keys() & archive.part_names():
        raise _needs_more(path, f"was fitted with {_NEEDS[part]}")

    def whole() -> "Tagging":
        file = ModelFile.of(archive.state({"encoder": encoder, "rules": rules}), path)
        return _tagging(file, path, n_jobs, encoder)

    return Tagger(whole, n_jobs, archive if encoder is None else None)


def _tagging(file: ModelFile, path: PathLike, n_jobs: int | None, encoder: Any) -> "Tagging":
    from pslearn._model import Tagging

    with refusing(path, "model"):
        tagging = Tagging(file.model, n_jobs, encoder, file.parameters.get("rules"))
        tagging.check_stored()
    return tagging


def _needs_more(path: PathLike, why: str) -> ValueError:
    return ValueError(
        f"The model {str(path)!r} {why}. pslearn.runtime serves a SequenceTagger with NumPy alone; "
        "open this one with pslearn.load."
    )
