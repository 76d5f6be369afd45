"""Whole documents in, and spans of characters out."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._text import Offsets, schemes, sentences

# Tokens in one call of the model: enough to hide the call's cost, and a few megabytes of tables.
_BATCH_TOKENS = 20_000


class Span(NamedTuple):
    """What :meth:`SequenceTagger.predict_spans` found in a text.

    Attributes
    ----------
    start, end : int
        Character offsets. The end is exclusive.
    label : str
        The type, such as ``"PER"``.
    text : str
        The characters from ``start`` to ``end``.
    confidence : float
        An estimate of the chance that the type and both ends are right.
    """

    start: int
    end: int
    label: Any
    text: str
    confidence: float


class _Sentence(NamedTuple):
    document: int
    text: str
    offsets: Offsets


def predict_spans(
    texts: Any, tokenizer: Callable, tag: Callable, classes: list
) -> list[list[Span]]:
    """``tag`` gives the tags and the marginals of some sentences."""
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise ValueError(f"texts must be a list of strings, not {texts!r:.60}. Write [text].")
    texts = list(texts)
    found: list[list[Span]] = [[] for _ in texts]
    reader = _SpanReader(classes)
    for batch in _batches(texts, tokenizer):
        X = [[text[start:end] for start, end in offsets] for _, text, offsets in batch]
        for (document, text, offsets), tags, marginals in zip(batch, *tag(X), strict=True):
            for first, stop, label in reader.spans(tags):
                start, end = offsets[first][0], offsets[stop - 1][1]
                confidence = reader.confidence(tags, marginals, first, stop)
                found[document].append(Span(start, end, label, text[start:end], confidence))
    return found


def _batches(texts: list[Any], tokenizer: Callable) -> Iterator[list[_Sentence]]:
    batch, size = [], 0
    for document, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(
                f"Text {document} is {text!r:.60}, not a string. For lists of words, call predict."
            )
        for offsets in sentences(text, tokenizer):
            batch.append(_Sentence(document, text, offsets))
            size += len(offsets)
            if size >= _BATCH_TOKENS:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


class _SpanReader:
    """Reads spans from tags. If the classes are no span tags, each token is a span."""

    def __init__(self, classes: list[Any]) -> None:
        self._column = {label: k for k, label in enumerate(classes)}
        self._has_spans = schemes.look_like_tags(classes)
        roles = [schemes.split_tag(label) if self._has_spans else ("O", "") for label in classes]
        # Whether two neighbouring tags lie in one span.
        self._joined = np.array([[schemes.continues(a, b) for b in roles] for a in roles])

    def spans(self, tags: list[Any]) -> list[tuple[int, int, Any]]:
        if self._has_spans:
            return schemes.to_spans(tag if tag in self._column else "O" for tag in tags)
        return [(i, i + 1, tag) for i, tag in enumerate(tags) if tag in self._column]

    def confidence(self, tags: list[Any], marginals: NDArray, first: int, stop: int) -> float:
        """The chance of the span's weakest tag; at either end, less the chance that it runs on.

        The tags of a span stand or fall together, so this is near the chance of them all. It is
        a little lower, and on held-out entities it was the better calibrated of the two.
        """
        columns = [self._column[tag] for tag in tags[first:stop]]
        chances = [marginals[first + i, k] for i, k in enumerate(columns)]
        if first > 0:
            chances[0] -= marginals[first - 1] @ self._joined[:, columns[0]]
        if stop < len(tags):
            chances[-1] -= marginals[stop] @ self._joined[columns[-1]]
        return max(float(min(chances)), 0.0)
