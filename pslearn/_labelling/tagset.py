"""What an answer says of a sentence's tags, and what a model guesses beside the answers."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from pslearn._labelling.answers import Label, Sentence
from pslearn._text import Span, schemes
from pslearn.estimators import SequenceTagger


class Tagset:
    """The types of span that may be marked, and their tags in one scheme."""

    def __init__(self, types: Iterable[str], scheme: str) -> None:
        self.types, self.scheme = list(dict.fromkeys(types)), scheme
        self.tags = ["O", *chain(*(tags_of(kind, scheme) for kind in self.types))]

    def marked(self, before: list[Label], start: int, end: int, kind: str) -> list[Label]:
        """With these words as one whole span, or if ``kind`` is "O" as lying in none."""
        labels, spans = list(before), [] if kind == "O" else [Span(start, end, kind)]
        for span in schemes.to_spans(before):
            if not overlap(span, start, end):
                spans.append(span)
                continue
            # What is left of an earlier span is not known, and nor is where it ended.
            stop = span.end + (span.end < len(labels) and isinstance(labels[span.end], list))
            labels[span.start : stop] = [None] * (stop - span.start)
        labels[start:end] = ["O"] * (end - start)
        tags = schemes.from_spans(spans, len(labels), self.scheme)
        for first, stop, _ in spans:
            labels[first:stop] = tags[first:stop]
        return self.closed(labels)

    def denied(self, before: list[Label], start: int, end: int, kind: str) -> list[Label]:
        """With none of these words of this type, and any other still possible."""
        labels = list(before)
        others = [tag for tag in self.tags if type_of(tag) != kind]
        if any(isinstance(label, str) for label in labels[start:end]):
            labels = self.marked(labels, start, end, "O")
            labels[start:end] = [None] * (end - start)
        labels[start:end] = [_narrowed(label, others) for label in labels[start:end]]
        return self.closed(labels)

    def accepted(self, before: list[Label], guesses: list[Span], skipped: set[int]) -> list[Label]:
        tags = schemes.from_spans([*schemes.to_spans(before), *guesses], len(before), self.scheme)
        return self.closed([before[i] if i in skipped else tag for i, tag in enumerate(tags)])

    def closed(self, before: list[Label]) -> list[Label]:
        """Every span was marked whole, so the word after it does not continue it."""
        labels = list(before)
        for _, end, _ in schemes.to_spans(before):
            if end < len(labels) and not isinstance(labels[end], str):
                last = schemes.split_tag(labels[end - 1])
                apart = [t for t in self.tags if not schemes.continues(last, schemes.split_tag(t))]
                if len(apart) < len(self.tags):
                    labels[end] = _narrowed(labels[end], apart)
        return labels

    def guesses(
        self, model: SequenceTagger, sentence: Sentence, labels: list[Label], skipped: set[int]
    ) -> list[Span]:
        """The best spans for the words that are still open, given the answers about the others."""
        X = [list(sentence.words)]
        pins = [_pin(label, model) for label in self.closed(labels)]
        try:
            (tags,) = model.predict(X, pinned=[pins])
        except ValueError:  # The model lacks a tag that the answers need.
            (tags,) = model.predict(X)
        is_open = [not isinstance(x, str) and i not in skipped for i, x in enumerate(labels)]
        spans = schemes.to_spans(tags)
        return [s for s in spans if s.label in self.types and all(is_open[s.start : s.end])]

    def likeliest_type(
        self, model: SequenceTagger, sentence: Sentence, labels: list[Label], start: int, end: int
    ) -> str:
        """Of these words, given that they are one whole span."""
        ways = [self.marked(labels, start, end, kind) for kind in self.types]
        pins = [
            _pin([tag for way in at for tag in _listed(way)], model)
            for at in zip(*ways, strict=True)
        ]
        X = [list(sentence.words)]
        try:
            (marginals,) = model.predict_marginals(X, pinned=[pins])
        except ValueError:
            (marginals,) = model.predict_marginals(X)
        totals = marginals[start:end].sum(axis=0)
        types = np.array([type_of(tag) for tag in model.classes_])
        return max(self.types, key=lambda kind: totals[types == kind].sum())


def overlap(span: Span, start: int, end: int) -> bool:
    return span.start < end and start < span.end


def is_whole(labels: Sequence[Label]) -> bool:
    return all(isinstance(label, str) for label in labels)


def type_of(tag: str) -> str:
    return schemes.split_tag(tag)[1] or "O"


def tags_of(kind: str, scheme: str) -> list[str]:
    return sorted(set(schemes.from_spans([(0, 3, kind), (3, 4, kind)], 4, scheme)))


def _narrowed(label: Label, allowed: list[str]) -> Label:
    left = [tag for tag in allowed if isinstance(label, list) and tag in label] or allowed
    return left[0] if left == ["O"] else left


def _listed(label: Label) -> list[str]:
    return [label] if isinstance(label, str) else label or []


def _pin(label: Label, model: SequenceTagger) -> set[str] | None:
    """The part of a label that the model has tags for."""
    return set(_listed(label)).intersection(model.classes_.tolist()) or None
