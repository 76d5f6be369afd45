"""Cutting a document into lines or sentences of tokens."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import require, warn
from pslearn._text.tokens import Offsets, are_offsets

Tokenize = Callable[[str], Iterable[tuple[int, int]]]

# A shorter line is often one sentence, which a splitter can only harm, at an abbreviation.
_LONG_LINE = 40
# A mistake in the form of X shows early, and the check must cost nothing beside tagging.
_LOOKED_AT = 100

_LINE = "[^\r\n\v\f\x85\u2028\u2029]+"
# The stops of Chinese, Japanese and Hindi, which end no abbreviation; or any other after a word
# that is too long for one, and is no name since it is in lower case.
_STOP = r"[。।][”’」』）]*+\s*|(?<!\S)(?P<word>[^\W\d_]{7,}+)[.!?؟][\"'”’»)]*+\s+"


def lines(text: str, tokenizer: Tokenize) -> Iterator[Offsets]:
    """The tokens of each line that has any, as offsets into ``text``."""
    for found in re.finditer(_LINE, text):
        line, shift = found[0], found.start()
        offsets = list(tokenizer(line))
        if not are_offsets(offsets, len(line)):
            raise ValueError(
                f"tokenizer must return (start, end) pairs in order, but for {line!r:.80} it "
                f"returned {offsets!r:.80}"
            )
        if offsets:
            yield [(shift + start, shift + end) for start, end in offsets]


def sentences(text: str, tokenizer: Tokenize, language: str | None = None) -> Iterator[Offsets]:
    """The same, with long lines cut into sentences.

    Which full stops end an abbreviation depends on the language. Without one, a line is cut only
    at stops that do so in none, and so several sentences may stay together.
    """
    starts_of = _sure_starts if language is None else splitter(language)
    for offsets in lines(text, tokenizer):
        cuts, shift = {0, len(offsets)}, offsets[0][0]
        if len(offsets) > _LONG_LINE:
            starts = [start - shift for start, _ in offsets]
            cuts |= {bisect_left(starts, at) for at in starts_of(text[shift : offsets[-1][1]])}
        for first, stop in pairwise(sorted(cuts)):
            yield offsets[first:stop]


def splitter(language: str) -> Callable[[str], list[int]]:
    """From a line to where its sentences start, by the rules that sentencex has for a language."""
    code = isinstance(language, str) and re.fullmatch(r"([A-Za-z]{2,3})(?:[-_]\w+)*", language)
    if not code:
        raise ValueError(f"language must be a code such as 'de' or 'pt-BR', got {language!r:.40}")
    boundaries, name = require("sentencex", "text").get_sentence_boundaries, code[1].lower()

    def starts_of(line: str) -> list[int]:
        line = line.encode(errors="replace").decode()  # UTF-8 has no lone surrogates
        return [sentence["start_index"] for sentence in boundaries(name, line)]

    return starts_of


def _sure_starts(line: str) -> list[int]:
    return [
        stop.end()
        for stop in re.finditer(_STOP, line)
        if (word := stop["word"] or "") == word.lower()
        and not line[stop.end() : stop.end() + 1].islower()
    ]


def warn_of_sentences(words: list[Any], offsets: NDArray[np.int64]) -> None:
    """Warn if whole sentences stand where words should, in the first or a one-word sequence."""
    suspicious = [words[: min(offsets[1], _LOOKED_AT)]]
    if len(offsets) > 2:
        alone = offsets[:-1][np.diff(offsets) == 1][:_LOOKED_AT]
        suspicious += [[words[at]] for at in alone.tolist()]
    for sequence in suspicious:
        if sequence and all(isinstance(word, str) and word.count(" ") > 1 for word in sequence):
            warn(
                f"X has {sequence[0]!r:.60} as one word, but it looks like a sentence. Give a list "
                "of words for each sentence, or give raw texts to predict_spans."
            )
            return
