"""How often the model's guess was right, on the questions that were drawn at random.

Each guess was made before its answer was known, so nothing has to be held back from training.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from scipy.stats import binomtest

from pslearn._labelling.answers import Answer, Step

# Older guesses came from a weaker model. This many give an interval of a few points.
_RECENT = 100


def score(steps: Sequence[Step]) -> dict[str, Any] | None:
    """Counts over the latest random tokens, and over those that were in a span or guessed to be."""
    answers = list(islice(filter(_counts, (step.answer for step in reversed(steps))), _RECENT))
    if not answers:
        return None
    in_spans = [a for a in answers if not (_is_right(a) and a.label == "O")]
    right = sum(map(_is_right, answers))
    interval = binomtest(right, len(answers)).proportion_ci(method="wilson")
    return {
        "right": right,
        "asked": len(answers),
        "low": float(interval.low),
        "high": float(interval.high),
        "right_in_spans": sum(map(_is_right, in_spans)),
        "asked_in_spans": len(in_spans),
    }


def _counts(answer: Answer) -> bool:
    question = answer.question
    is_judged = answer.settles and answer.action != "skip"
    return question.random and question.guess is not None and is_judged


def _is_right(answer: Answer) -> bool:
    return answer.action == "label" and answer.label == answer.question.guess
