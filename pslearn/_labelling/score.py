"""Span F1 on the sentences that were drawn at random and labelled whole."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pslearn._labelling.answers import Label, Sentence
from pslearn._text import schemes
from pslearn.estimators import SequenceTagger

_FEWEST_SENTENCES, _FEWEST_SPANS = 5, 10
_FOLDS, _DRAWS = 2, 2000


class SpanScore(NamedTuple):
    f1: float
    low: float
    high: float
    sentences: int
    spans: int


def held_out_score(
    fit: Callable[[dict[Sentence, list[Label]]], SequenceTagger | None],
    labels: Mapping[Sentence, list[Label]],
    sample: Sequence[Sentence],
) -> SpanScore | None:
    """Each half of the sample is tagged by a model of all the other answers."""
    n_spans = sum(len(schemes.to_spans(labels[each])) for each in sample)
    if len(sample) < _FEWEST_SENTENCES or n_spans < _FEWEST_SPANS:
        return None
    counts = []
    for fold in range(_FOLDS):
        held_out = dict.fromkeys(sample[fold::_FOLDS])
        model = fit({each: tags for each, tags in labels.items() if each not in held_out})
        if model is None:
            return None
        predicted = model.predict([list(each.words) for each in held_out])
        for sentence, tags in zip(held_out, predicted, strict=True):
            true, found = set(schemes.to_spans(labels[sentence])), set(schemes.to_spans(tags))
            counts.append((len(true & found), len(true), len(found)))
    return with_interval(counts)


def with_interval(counts: Sequence[tuple[int, int, int]]) -> SpanScore:
    """F1 and its 95% interval, from the right, true and found spans of each sentence.

    It is Rubin's Bayesian bootstrap over sentences, since the spans of one stand or fall together.
    One made-up sentence that is right and one that is wrong keep a small sample from seeming sure.
    """
    right, true, found = np.array([*counts, (1, 1, 1), (0, 1, 1)]).T
    weights = np.random.default_rng(0).standard_exponential((_DRAWS, len(right)))
    low, high = np.quantile(2 * (weights @ right) / (weights @ (true + found)), [0.025, 0.975])
    f1 = float(2 * right[:-2].sum() / (true + found)[:-2].sum())
    return SpanScore(
        f1, min(float(low), f1), max(float(high), f1), len(counts), int(true[:-2].sum())
    )
