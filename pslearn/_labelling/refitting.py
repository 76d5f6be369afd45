"""From the answers so far to a tagger."""

import copy
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pslearn._labelling.answers import Label, Sentence
from pslearn._labelling.tagset import is_whole
from pslearn.annotation import Codebook, MissingAtRandom
from pslearn.estimators import SequenceTagger

# Passes over the answers from a starting model: enough to learn them, too few to forget.
_PASSES = 5
# The text that name lists or weak labels bring to each refit, at most.
_WEAK_TOKENS = 200_000

WeakLabels = Sequence[tuple[list[str], list[Any]]]


class Answers(NamedTuple):
    labels: dict[Sentence, list[Label]]
    sample: list[Sentence]  # drawn at random, and labelled whole
    were_asked: bool  # whether most single answers are about words that the page chose


class Refitter:
    """Every fit begins anew, or at the starting model, so an undone answer leaves no trace."""

    def __init__(
        self,
        pool: list[Sentence],
        seed: int = 0,
        *,
        start: SequenceTagger | None = None,
        rules: dict[str, Any] | None = None,
        weak: WeakLabels = (),
        encoder: Any = None,
    ) -> None:
        self.start = start if start is None else _ready_for_answers(start)
        self.scheme = (start.scheme_ if start is not None else None) or "IOB2"
        # Questions depend on the earlier answers, which does not bias the likelihood.
        self._tagger = SequenceTagger(
            "likelihood",
            scheme=self.scheme,
            encoder=encoder,
            rules=rules or None,
            random_state=seed,
        )
        self._listed = pool[:: _step(each.words for each in pool)] if rules else []
        weak = weak[:: _step(words for words, _ in weak)]
        self._weak = ([words for words, _ in weak], [tags for _, tags in weak]) if weak else None

    def fit(
        self, labels: dict[Sentence, list[Label]], were_asked: bool = False
    ) -> SequenceTagger | None:
        """None while there is too little to learn from."""
        known = {sentence: tags for sentence, tags in labels.items() if any(tags)}
        sentences = list(dict.fromkeys([*known, *self._listed]))
        X = [list(sentence.words) for sentence in sentences]
        y = [_as_y(known.get(sentence), sentence) for sentence in sentences]
        if self.start is not None:
            # A warm start would forget all that these few answers do not repeat.
            model = copy.deepcopy(self.start)
            for _ in range(_PASSES if known else 0):
                model.partial_fit(X, y)
            return model
        tagger = copy.copy(self._tagger)
        if self._listed:
            return tagger.fit(X, y if known else None)
        if self._weak:
            return tagger.fit(X, y, weak=self._weak) if known else tagger.fit(*self._weak)
        given = {tag for tags in known.values() for tag in tags if isinstance(tag, str)}
        if len(given) < 2:
            return None
        if "O" not in given:
            # Every word may have a field. But spans that the user picked say nothing of the rest.
            if not (were_asked or any(map(is_whole, known.values()))):
                return None
            share = np.mean([label is not None for tags in y for label in tags])
            tagger.set_params(annotation=MissingAtRandom(float(share)))
        return tagger.fit(X, y)


def _step(sentences: Iterable[Sized]) -> int:
    return 1 + sum(map(len, sentences)) // _WEAK_TOKENS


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


def _as_y(labels: list[Label] | None, sentence: Sentence) -> list[Any]:
    if labels is None:
        return [None] * len(sentence.words)
    return [set(label) if isinstance(label, list) else label for label in labels]
