"""Run rules on sentences, check what they return, and take their vote."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, pairwise
from numbers import Integral
from typing import Any, Self

from pslearn._features import join
from pslearn._storage import require
from pslearn._text import Span, from_spans
from pslearn.annotation import settle, show

Marks = list[list[list[Span]]]  # by rule, then by sentence

_TAG = re.compile(r"(?:[BIbi]|[ESLU](?!-(?i:mail)))-(.+)")


class BuiltInRule(ABC):
    """A rule that takes many sentences in one call, and whose spans need no checking."""

    type: str
    # A rule that release 0.1 stored lacks this attribute, and matches as it did then.
    _normalizes = False

    def __call__(self, words: Sequence[str]) -> list[Span]:
        if isinstance(words, str):
            raise ValueError(f"A rule takes a list of words, not the text {show(words)}. Split it.")
        return self._find([list(words)])[0]

    @abstractmethod
    def _find(self, sentences: list[list[str]]) -> list[list[Span]]:
        """Each sentence's spans, disjoint and in order."""

    def _as_stored(self, state: dict[str, Any]) -> Self:
        """A stored type is kept even if it would now be refused, since classes are named by it."""
        self.type, self._normalizes = state["type"], state.get("normalizes", False)
        require(isinstance(self.type, str) and self.type.strip(), "the type of a rule")
        require(isinstance(self._normalizes, bool), "the matching of a rule")
        return self


def check_type(name: Any) -> None:
    if fault := _type_fault(name):
        raise ValueError(fault)


def _type_fault(name: Any) -> str | None:
    if not isinstance(name, str) or not name.strip():
        return f"The type must be a name, such as 'PER', not {show(name)}."
    if name.strip() in ("O", "o"):
        return (
            f"The type cannot be {show(name)}: a rule marks spans, and O is what no rule marks. "
            "Take those words out of the other rules, or label some of them 'O' in y."
        )
    if tag := _TAG.fullmatch(name.strip()):
        return (
            f"The type {show(name)} looks like a tag. A rule marks whole spans, so give "
            f"{show(tag[1])}; or spell the type without that hyphen."
        )
    return None


def check_rules(rules: Any) -> None:
    if not isinstance(rules, Mapping) or not rules:
        raise ValueError(
            "rules must be a dict from names to rules, such as {'people': Names([...], 'PER')}, "
            f"not {show(rules)}."
        )
    for name, rule in rules.items():
        if not isinstance(name, str | int):
            raise ValueError(f"The name of a rule must be a string, not {show(name)}.")
        if isinstance(rule, type) or not callable(rule):
            raise ValueError(
                f"The rule {show(name)} is {show(rule)}. Give a Names, a Pattern, or a function "
                "from a list of words to (start, end, type) spans."
            )


def sentences_of(X: Any, lengths: Any = None, column: int | None = None) -> tuple[list, list]:
    """Each sequence's items, and its words: the items themselves, or this column of them."""
    joined = join(X, lengths, column is not None)
    if joined.kind not in (None, "words", "columns"):
        raise ValueError("Rules read words, so X must be lists of words, and not features.")
    words = joined.items
    if column is not None:
        words = [i[column] if isinstance(i, list | tuple) and len(i) > column else i for i in words]
    if not all(issubclass(kind, str) for kind in set(map(type, words))):
        at = next(i for i, word in enumerate(words) if not isinstance(word, str))
        raise ValueError(f"In {joined.place(at)}, the item is {show(words[at])}, and not a word.")
    ends = joined.offsets.tolist()
    cuts = list(map(slice, ends, ends[1:]))
    items = list(map(joined.items.__getitem__, cuts))
    return items, items if column is None else list(map(words.__getitem__, cuts))


def run_rules(rules: Mapping[Any, Callable], sentences: list[list[str]]) -> Marks:
    """Each rule's spans. Those of one rule are made disjoint, by the same vote as all are."""
    return [
        rule._find(sentences)
        if isinstance(rule, BuiltInRule) and type(rule).__call__ is BuiltInRule.__call__
        else [_run(name, rule, words, i) if words else [] for i, words in enumerate(sentences)]
        for name, rule in rules.items()
    ]


def _run(name: Any, rule: Callable, words: list[str], index: int) -> list[Span]:
    try:
        found = rule(list(words))  # a copy, since a rule may change its argument
        spans = [] if found is None else list(found)
    except Exception as error:
        raise ValueError(
            f"The rule {show(name)} failed on {_sentence(words, index)}: "
            f"{type(error).__name__}: {error}"
        ) from error
    for span in spans:
        if fault := _fault(span, len(words)):
            raise ValueError(
                f"The rule {show(name)} gave {show(span)} for {_sentence(words, index)}. {fault}"
            )
    return disjoint([Span(int(start), int(end), str(kind)) for start, end, kind in spans])


def disjoint(spans: list[Span]) -> list[Span]:
    """One rule's spans in order, less those that lose to another that they overlap."""
    if len(spans) < 2 or _are_apart(spans):
        return spans
    return _settled(dict.fromkeys(spans, 1.0))


def _settled(votes: Mapping[Span, float]) -> list[Span]:
    won = settle(dict(votes.items()))
    return sorted(span for span in votes if span in won)


def _are_apart(spans: list[Span]) -> bool:
    return all(one[1] <= other[0] for one, other in pairwise(spans))


def _fault(span: Any, length: int) -> str | None:
    if not (isinstance(span, tuple | list) and len(span) == 3):
        return "A rule returns a list of (start, end, type) spans."
    start, end, kind = span
    if not all(type(at) is int or isinstance(at, Integral) for at in (start, end)):
        return "The start and the end must be whole numbers."
    if not 0 <= start < end <= length:
        return f"Spans count words, with the end left out: 0 <= start < end <= {length}."
    return _type_fault(kind)


def _sentence(words: list[str], index: int) -> str:
    return f"sentence {index}, {show(' '.join(words))}"


def winners(marks: Marks) -> list[list[Span]]:
    """Each sentence's spans by the vote, in order."""
    settled = []
    for by_rule in zip(*marks, strict=True):
        spans = list(chain.from_iterable(by_rule))
        if len(spans) > 1 and not _are_apart(in_order := sorted(set(spans))):
            in_order = _settled(Counter(spans))
        settled.append(in_order if len(spans) > 1 else spans)
    return settled


def without_copies(marks: Marks) -> list[int]:
    """The rules that do not repeat an earlier one exactly. All that never fire are kept."""
    return [j for j, own in enumerate(marks) if not any(own) or own not in marks[:j]]


def vote(rules: Mapping[Any, Callable], X: Iterable[Any]) -> list[list[str]]:
    """Tag sentences by the rules' vote alone, with no model.

    Of spans that overlap, the one with the most votes wins, and then the longer. A span inside one
    of its type counts half for that one, and rules that repeat one another count once.

    Parameters
    ----------
    rules : dict from name to rule
    X : list of lists of words

    Returns
    -------
    list of lists of str
        IOB2 tags.

    Examples
    --------
    >>> from pslearn.rules import Names, vote
    >>> vote({"places": Names(["New York"], "LOC")}, [["in", "New", "York"]])
    [['O', 'B-LOC', 'I-LOC']]
    """
    check_rules(rules)
    sentences = sentences_of(X)[1]
    marks = run_rules(rules, sentences)
    settled = winners([marks[j] for j in without_copies(marks)])
    return [from_spans(spans, len(words)) for spans, words in zip(settled, sentences, strict=True)]
