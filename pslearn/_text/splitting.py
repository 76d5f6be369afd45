"""Cutting a document into sentences of tokens."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import require, warn
from pslearn._text.tokens import Offsets, are_offsets

# A shorter line is often one sentence, which a splitter can only harm, at an abbreviation.
LONG_LINE = 40
# Without the splitter, a longer line is surely several sentences, and the user is told.
_PARAGRAPH = 100
# A mistake in the form of X shows early, and the check must cost nothing beside tagging.
_LOOKED_AT = 100

_LINE = re.compile("[^\r\n\v\f\x85\u2028\u2029]+")


def sentences(
    text: str, tokenizer: Callable[[str], Iterable[tuple[int, int]]]
) -> Iterator[Offsets]:
    """The tokens of each sentence, as offsets into ``text``. No sentence is empty."""
    for found in _LINE.finditer(text):
        line, shift = found[0], found.start()
        offsets = list(tokenizer(line))
        if not are_offsets(offsets, len(line)):
            raise ValueError(
                f"tokenizer must return (start, end) pairs in order, but for {line!r:.80} it "
                f"returned {offsets!r:.80}"
            )
        cuts = _cuts(line, offsets) if len(offsets) > LONG_LINE else []
        for first, stop in pairwise(sorted({0, *cuts, len(offsets)})):
            yield [(shift + start, shift + end) for start, end in offsets[first:stop]]


def _cuts(line: str, offsets: Offsets) -> list[int]:
    """The tokens at which a new sentence starts."""
    try:
        splitter = require("sentencex", "text")
    except ModuleNotFoundError as error:
        if len(offsets) > _PARAGRAPH:
            warn(f"A long line is taken as one sentence, since it could not be split. {error}")
        return []
    starts = [start for start, _ in offsets]
    # The rules for English know the full stops of other scripts too. UTF-8 has no lone surrogates.
    found = splitter.get_sentence_boundaries("en", line.encode(errors="replace").decode())
    return [bisect_left(starts, sentence["start_index"]) for sentence in found]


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
