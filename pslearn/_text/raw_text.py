"""Whole documents in, and spans of characters out."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._common import thread_map
from pslearn._core.readout import SpanReader
from pslearn._core.tokens import Cutter, Tokens
from pslearn._text import schemes
from pslearn._text.splitting import Tokenize, lines, sentences, splitter

# The stacked states of some tokens, and the marginals of those sequences that have a span.
Decided = tuple[NDArray[np.int32], NDArray[np.float32]]

# Characters in one call of the model: enough to hide the call's cost, with tables that fit a cache.
_BATCH = 1 << 16


class TextSpan(NamedTuple):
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
        An estimate of the probability that the type and both ends are right.
    """

    start: int
    end: int
    label: Any
    text: str
    confidence: float


TextSpan.__module__ = "pslearn.runtime"  # its public home, by which a pickle names it


class _Batch(NamedTuple):
    """Some texts in a row; or some lines of one, which start at ``shift``."""

    first: int
    texts: list[str]
    shift: int = 0
    end: int | None = None


def span_reader(classes: list[Any], n_decisions: int) -> SpanReader:
    """If the classes are no span tags, each run of one class is a span, but for those of "O"."""
    if schemes.look_like_tags(classes):
        tags = [schemes.split_tag(label) for label in classes]
        inside, types = [role != "O" for role, _ in tags], [kind for _, kind in tags]
        joined = np.array([[schemes.continues(a, b) for b in tags] for a in tags], np.uint8)
    else:
        inside, types = [label != "O" for label in classes], list(classes)
        joined = np.eye(len(classes), dtype=np.uint8)
    inside += [False] * (n_decisions - len(classes))
    return SpanReader(np.array(inside, np.uint8), joined, list(types))


def text_cutter(
    cutter: Cutter, tokenizer: Tokenize | None, language: str | None
) -> Callable[[list[str]], Tokens]:
    """What cuts texts into sequences: into lines; or, given a language, into sentences."""
    if tokenizer is None and language is None:
        return lambda texts: cutter.cut(texts, True)
    if language is not None:
        splitter(language)  # which refuses it, however short the texts are
    tokenize = tokenizer or cutter.offsets

    def sequences(text: str) -> Iterator[list[tuple[int, int]]]:
        return lines(text, tokenize) if language is None else sentences(text, tokenize, language)

    return lambda texts: Tokens.at_offsets(
        texts, ((k, offsets) for k, text in enumerate(texts) for offsets in sequences(text))
    )


def find_spans(
    texts: Iterable[str],
    cut: Callable[[list[str]], Tokens],
    decide: Callable[[Tokens], Decided],
    reader: SpanReader,
    n_threads: int,
) -> list[list[TextSpan]]:
    """Each text's spans. Several threads may call ``cut`` and ``decide`` at once."""
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise ValueError(f"texts must be a list of strings, not {texts!r:.60}. Write [text].")
    if len(getattr(texts, "shape", ())) == 2:  # iterating a frame gives its headings
        raise ValueError("texts is a table. Give the column that holds the texts.")
    texts = list(texts)
    if not all(issubclass(kind, str) for kind in set(map(type, texts))):
        at = next(k for k, text in enumerate(texts) if not isinstance(text, str))
        raise ValueError(
            f"Text {at} is {texts[at]!r:.60}, not a string. For lists of words, call predict."
        )

    def spans_of(batch: _Batch) -> list[list[TextSpan]]:
        tokens = cut([batch.texts[0][batch.shift : batch.end]] if batch.end else batch.texts)
        return reader.in_text(tokens, *decide(tokens), TextSpan, batch.shift)

    if sum(map(len, texts)) <= _BATCH:
        return spans_of(_Batch(0, texts))
    batches = list(_batches(texts))
    found: list[list[TextSpan]] = []
    with thread_map(min(n_threads, len(batches))) as each:
        for batch, spans in zip(batches, each(spans_of, batches), strict=True):
            if batch.shift:
                found[batch.first] += spans[0]
            else:
                found += spans
    return found


def _batches(texts: list[str]) -> Iterator[_Batch]:
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)))
    first = 0
    while first < len(texts):
        text, before = texts[first], ends[first] - len(texts[first])
        stop = max(int(ends.searchsorted(before + _BATCH, "right")), first + 1)
        if len(text) <= _BATCH:
            yield _Batch(first, texts[first:stop])
        else:
            shift = 0
            while shift < len(text):
                end = text.find("\n", shift + _BATCH) + 1 or len(text)
                yield _Batch(first, [text], shift, end)
                shift = end
        first = stop
