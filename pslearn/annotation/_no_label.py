"""Other tools' ways to write "no label", and whether a class that is spelled so is one.

This applies when `missing_label` is not set. The other classes decide: a spelling is missing where
it can be no class, an error where it looks like a gap, and otherwise a class.
"""

import re
from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import Any

from pslearn._common import Message, param, wording
from pslearn._text import split_tag
from pslearn.annotation._labels import in_order, show

_NUMBERS = (-100, -1, 255)  # of Transformers; of scikit-learn and Snorkel; of VOC's masks
_SIGNS = ("", "-", "_", "?")  # of spreadsheets, spaCy, CoNLL-U and ARFF
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_SMALLEST_ALPHABET = 10


class Meaning(Enum):
    CLASS = auto()
    DOUBTFUL = auto()  # -1 beside 0 and 1: a scale, unless most labels are -1
    GAP = auto()  # more likely a gap than a class, but the user must say
    MISSING = auto()


def is_spelling(value: Any) -> bool:
    return _number(value) in _NUMBERS or (isinstance(value, str) and value.strip() in _SIGNS)


def meaning(value: Any, classes: Iterable[Any], votes: bool, abstains: bool) -> Meaning:
    """What a spelling stands for beside these classes.

    `votes` says that labels are dicts by voter, and `abstains` that the voters are rules.
    """
    others = [each for each in classes if not is_spelling(each)]
    numbers = [number for each in others if (number := _number(each)) is not None]
    if (number := _number(value)) is None:
        are_numbered = len(numbers) == len(others) > 0
        return _of_sign(value.strip(), others, votes, are_numbered)
    if others and not numbers:
        return Meaning.CLASS if value == "255" else Meaning.MISSING
    if min(numbers, default=0) < 0:
        return Meaning.CLASS
    if number == -100:
        return Meaning.CLASS if 100 in numbers and len(numbers) < 100 else Meaning.MISSING
    if number == -1 and abstains:
        return Meaning.GAP if numbers == [1] else Meaning.MISSING
    if number == -1 and sorted(numbers) == [0, 1]:
        return Meaning.DOUBTFUL
    return Meaning.GAP if stands_apart(number, numbers) else Meaning.CLASS


def stands_apart(number: float, others: Collection[float]) -> bool:
    """Whether -1 or 255 lies outside a numbering. Two classes are often -1 and 1, or 0 and 255."""
    if len(others) < 2 or min(others) < 0:
        return False
    return number == -1 or (number == 255 and max(others) < 127)  # greys would reach the middle


def _of_sign(sign: str, others: list[Any], votes: bool, are_numbered: bool) -> Meaning:
    texts = [each for each in others if isinstance(each, str)]
    if others and not texts:
        return Meaning.MISSING
    if "O" in texts and any(split_tag(text)[1] for text in texts):
        return Meaning.MISSING
    marks = [text for text in texts if not any(map(str.isalnum, text))]
    is_punctuation = 2 * len(marks) >= len(texts) and not {".", ","}.isdisjoint(marks)
    is_alphabet = len(texts) >= _SMALLEST_ALPHABET and all(len(text) == 1 for text in texts)
    if is_punctuation or is_alphabet or (sign == "-" and "+" in texts):
        return Meaning.CLASS
    if sign == "_" and texts and all("=" in text for text in texts):
        return Meaning.CLASS  # the empty list among CoNLL-U's features
    return Meaning.MISSING if others and (votes or are_numbered) else Meaning.GAP


def _number(value: Any) -> float | None:
    """Files give their numbers as text."""
    if isinstance(value, str):
        return int(value) if _INTEGER.fullmatch(value) else None
    return value if isinstance(value, int | float) else None


def question(value: Any, reason: str, missing: Collection[Any] = ()) -> Message:
    """The message that asks which of the two a label is. `missing` has those already named."""
    named = in_order(missing)
    both = f"missing_label={[value, *named] if named else value!r}"
    return (
        f"The label {show(value)} {reason}. If it means 'not labelled', pass "
        + param("missing_label", value, python=both)
        + ". If it is a class, pass "
        + wording(f"missing_label={named}", "--missing-label ''")
        + "."
    )
