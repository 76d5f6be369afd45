"""Sentences with made-up names of people and places, whose type shows in their context."""

import numpy as np

from pslearn._text.schemes import from_spans

_SYLLABLES = ["ka", "lo", "mi", "ru", "te", "va", "no", "shi", "pe", "du", "zo", "bi"]
_WORDS = [(a + b + c).title() for a in _SYLLABLES for b in _SYLLABLES for c in _SYLLABLES]
_WORDS = np.random.default_rng(0).permutation(_WORDS).tolist()
NAMES = {"PER": _WORDS[:300], "LOC": _WORDS[300:600]}
_BEFORE = {"PER": ["met", "asked", "told", "thanked"], "LOC": ["in", "near", "left", "visited"]}
_FILLERS = ["we", "they", "then", "later", "again", "today", "often", "soon", "and", "so"]


def named_text(n, seed):
    """Words and IOB2 tags. Every third person has a second name, which is always "Vane"."""
    rng, X, y = np.random.default_rng(seed), [], []
    for _ in range(n):
        words, spans = [], []
        for kind in rng.choice(list(NAMES), rng.integers(1, 3)).tolist():
            words += [
                *rng.choice(_FILLERS, rng.integers(1, 4)).tolist(),
                str(rng.choice(_BEFORE[kind])),
            ]
            at = int(rng.integers(len(NAMES[kind])))
            name = [NAMES[kind][at], "Vane"][: 1 + (kind == "PER" and at % 3 == 0)]
            spans.append((len(words), len(words) + len(name), kind))
            words += name
        X.append([*words, "."])
        y.append(from_spans(spans, len(words) + 1))
    return X, y
