"""From the answers so far to a tagger."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from pslearn._labelling.answers import Label, Sentence
from pslearn.annotation import Codebook
from pslearn.estimators import SequenceTagger

# Passes over the answers from a starting model. More gained under half a point of F1.
_PASSES = 5
# The text that name lists label for each refit, at most.
_LISTED_TOKENS = 200_000


class Teacher:
    """Every fit begins anew, or at the starting model, so an undone answer leaves no trace."""

    def __init__(
        self, pool: list[Sentence], start: SequenceTagger | None, rules: dict[str, Any], seed: int
    ) -> None:
        self.start = start if start is None else _ready_for_answers(start)
        self.scheme = (start.scheme_ if start is not None else None) or "IOB2"
        self._rules, self._seed = rules, seed
        step = 1 + sum(len(sentence.words) for sentence in pool) // _LISTED_TOKENS
        self._listed = pool[::step] if rules else []

    def fit(self, labels: dict[Sentence, list[Label]]) -> SequenceTagger | None:
        """None while there is too little to learn from."""
        known = {sentence: tags for sentence, tags in labels.items() if any(tags)}
        sentences = list(dict.fromkeys([*known, *self._listed]))
        X = [list(sentence.words) for sentence in sentences]
        y = [as_y(known.get(sentence), sentence) for sentence in sentences]
        if self.start is not None:
            # A warm start would forget all that these few answers do not repeat.
            model = copy.deepcopy(self.start)
            for _ in range(_PASSES if known else 0):
                model.partial_fit(X, y)
            return model
        tagger = SequenceTagger(scheme=self.scheme, random_state=self._seed)
        if self._rules:
            return tagger.set_params(rules=self._rules).fit(X, y if known else None)
        given = {tag for tags in known.values() for tag in tags if isinstance(tag, str)}
        return tagger.fit(X, y) if given > {"O"} else None


def _ready_for_answers(start: SequenceTagger) -> SequenceTagger:
    """A copy that a few true labels adjust, and do not overturn."""
    tagger = copy.deepcopy(start)
    model = tagger._model
    # Labels are taken as they are, even if it first learned from a crowd or a list.
    codebook = Codebook()
    codebook.add_classes(tagger.classes_)
    model = replace(model, codebook=codebook, counts=np.zeros(codebook.n_codes, np.int64))
    # partial_fit has no temperature, so a sure model with small weights would seem unsure to it.
    scale = model.temperature if model.predictor.scorer.convex else 1.0
    weights, temperature = model.weights / np.float32(scale), model.temperature / scale
    tagger._model = replace(model, weights=weights, temperature=temperature, sgd_state=None)
    tagger.annotation_, tagger.temperature_ = None, temperature
    # The penalty that suits a few answers alone would shrink all that it has learned.
    tagger.set_params(annotation=None, solver="auto", alpha=start.alpha_ * scale**2)
    try:
        copy.deepcopy(tagger).partial_fit([["word"]], [["O"]])
    except ValueError as error:
        raise ValueError(f"the starting model cannot go on learning from words: {error}") from None
    return tagger


def as_y(labels: list[Label] | None, sentence: Sentence) -> list[Any]:
    if labels is None:
        return [None] * len(sentence.words)
    return [set(label) if isinstance(label, list) else label for label in labels]
