"""Which sentences teach the most for each action that they will take. It is a heuristic."""

import numpy as np
from numpy.typing import NDArray

from pslearn._labelling.answers import Sentence
from pslearn.estimators import SequenceTagger

_WORDS_FOR_AN_ACTION = 40  # Reading has a price too, or the longest sentences would always win.


def ranked(model: SequenceTagger, sentences: list[Sentence]) -> list[tuple[Sentence, int]]:
    """The sentences, best first, each with the position of the word that it is asked for.

    A word's gain is its doubt, times the root of the doubt about that word in all the sentences:
    an answer about a common word settles many others. A sentence takes one action to accept it,
    and one for each error that the model expects to make.
    """
    if not sentences:
        return []
    marginals = np.vstack(model.predict_marginals([list(each.words) for each in sentences]))
    second, first = np.partition(marginals, -2, axis=1)[:, -2:].T
    doubts, words = 1 - (first - second), _word_numbers(sentences)
    lengths = np.array([len(each.words) for each in sentences])
    starts = np.cumsum(lengths) - lengths
    owners = np.repeat(np.arange(len(sentences)), lengths)
    once = np.unique(owners * len(words) + words, return_index=True)[1]  # in each sentence
    gains = np.zeros(len(words))
    gains[once] = (doubts * np.sqrt(np.bincount(words, doubts)[words]))[once]
    actions = 1 + np.add.reduceat(1 - first, starts) + lengths / _WORDS_FOR_AN_ACTION
    order = np.argsort(-np.add.reduceat(gains, starts) / actions, kind="stable")
    positions = np.lexsort((-gains, owners))[starts] - starts
    return [(sentences[i], int(positions[i])) for i in order.tolist()]


def _word_numbers(sentences: list[Sentence]) -> NDArray[np.int64]:
    numbers: dict[str, int] = {}
    words = (word.casefold() for each in sentences for word in each.words)
    return np.fromiter((numbers.setdefault(word, len(numbers)) for word in words), np.int64)
