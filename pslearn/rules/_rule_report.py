"""What each rule does on some text."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

from pslearn._text import Span, to_spans
from pslearn.annotation import Codebook
from pslearn.rules._running import check_rules, run_rules, sentences_of, winners, without_copies

# A span that no other rule touches cannot be checked. It is believed with this probability, and
# counts as this share of a checked one; every rule starts from a few such spans.
_PRIOR_PRECISION, _UNCHECKED_WEIGHT, _PRIOR_SPANS = 0.75, 0.1, 5.0


class RuleSummary(NamedTuple):
    """One rule's line in a `Report`. Shares are from 0 to 1, and NaN where nothing can be said.

    Attributes
    ----------
    spans : int
        How many it marked.
    coverage : float
        The share of all words that it marked.
    overlaps : float
        The share of its spans that another rule touches.
    conflicts : float
        The share of its spans where another rule gives other borders or another type.
    estimated_precision : float
        From how often its spans win the vote where other rules speak too. This is a rough guide:
        an error that no rule contradicts is not seen, and a rule on its own gets 0.75.
    precision : float
        The share of the checked spans that are exactly right.
    checked : int
        How many of its spans lie on true labels.
    """

    spans: int
    coverage: float
    overlaps: float
    conflicts: float
    estimated_precision: float
    precision: float
    checked: int


class Report(dict[Any, RuleSummary]):
    """A dict from each rule's name to its `RuleSummary`, which prints as a table."""

    def __repr__(self) -> str:
        rows = [["rule", *(field.replace("_", " ") for field in RuleSummary._fields)]]
        for name, summary in self.items():
            shown = name if isinstance(name, str) and name.isprintable() else repr(name)
            rows.append([shown, *map(_cell, summary)])
        if not any(summary.checked for summary in self.values()):
            rows = [row[:-2] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        )


def _cell(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else "-" if math.isnan(value) else f"{value:.1%}"


def report(
    rules: Mapping[Any, Callable], X: Iterable[Any], y: Any = None, *, missing_label: Any = None
) -> Report:
    """Run rules on sentences, and say how much each marks and how far it can be trusted.

    Parameters
    ----------
    rules : dict from name to rule
    X : list of lists of words
    y : list of lists of tags, optional
        True labels, in any scheme, with None for the words or sentences that have none.
    missing_label : label or list of labels, optional

    Returns
    -------
    Report

    Examples
    --------
    >>> from pslearn.rules import Names, report
    >>> rules = {"places": Names(["Paris"], "LOC"), "people": Names(["Paris Hilton"], "PER")}
    >>> print(report(rules, [["Paris", "Hilton", "left", "Paris"]]))
    rule    spans  coverage  overlaps  conflicts  estimated precision
    places      2     50.0%     50.0%      50.0%                62.7%
    people      1     50.0%    100.0%     100.0%                79.2%
    """
    check_rules(rules)
    sentences = sentences_of(X)[1]
    marks = run_rules(rules, sentences)
    voters = without_copies(marks)
    won, truth = winners([marks[j] for j in voters]), _truth(y, sentences, missing_label)
    counts = [[0] * 8 for _ in marks]
    for i, by_rule in enumerate(zip(*marks, strict=True)):
        if not any(by_rule):
            continue
        everyone = votes = Counter(chain.from_iterable(by_rule))
        if len(voters) < len(marks):
            votes = Counter(span for j in voters for span in by_rule[j])
        in_conflict = _in_conflict(everyone)
        winning = set(won[i]) if in_conflict else everyone
        for own, spans in zip(counts, by_rule, strict=True):
            for span in spans:
                conflicts = span in in_conflict
                own[0] += 1
                own[1] += span[1] - span[0]
                own[2] += conflicts or everyone[span] > 1
                own[3] += conflicts
                if conflicts or votes[span] > 1:
                    own[4] += 1
                    own[5] += span in winning
                if truth is not None and all(truth[0][i][span[0] : span[1]]):
                    own[6] += 1
                    own[7] += span in truth[1][i]
    n_words = sum(map(len, sentences))
    return Report(zip(rules, (_summary(own, n_words) for own in counts), strict=True))


def _summary(counts: list[int], n_words: int) -> RuleSummary:
    spans, words, overlaps, conflicts, contested, won, checked, right = counts
    prior = _PRIOR_SPANS + _UNCHECKED_WEIGHT * (spans - contested)
    estimate = (won + _PRIOR_PRECISION * prior) / (contested + prior)
    return RuleSummary(
        spans=spans,
        coverage=words / max(n_words, 1),
        overlaps=overlaps / max(spans, 1),
        conflicts=conflicts / max(spans, 1),
        estimated_precision=estimate if spans else math.nan,
        precision=right / checked if checked else math.nan,
        checked=checked,
    )


def _in_conflict(spans: Iterable[Span]) -> set[Span]:
    """Those of some distinct spans that overlap another."""
    furthest, *others = sorted(spans)
    found = set()
    for span in others:
        if span[0] < furthest[1]:
            found |= {span, furthest}
        if span[1] > furthest[1]:
            furthest = span
    return found


def _truth(
    y: Any, sentences: list[list[str]], missing_label: Any
) -> tuple[list[list[bool]], list[set[Span]]] | None:
    """For each sentence, which words have one true tag, and the true spans."""
    if y is None:
        return None
    labels = Codebook(missing_label).read(y, [len(words) for words in sentences])
    known = [[isinstance(label, str) for label in own] for own in labels]
    return known, [set(to_spans(own)) for own in labels]
