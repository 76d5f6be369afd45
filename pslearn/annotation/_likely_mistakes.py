"""Warnings about labels that are probably not what the user meant."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pslearn._common import param
from pslearn._text import split_tag
from pslearn.annotation._labels import show

if TYPE_CHECKING:
    from pslearn.annotation._votes import VoteMatrix

_TELLING_VOTES = 30  # fewer say nothing of an annotator's habits
_SELDOM = 0.1  # of the tokens that anyone marked; careless people still mark more than that
_MISSING_SPELLINGS = ("-", "_", "?", "", -100, -1, 255, "-100", "-1")
_ENTITY_TAG = re.compile(r"[BIESLU][-_].", re.IGNORECASE)


def missing_spellings(classes: list[Any]) -> Iterator[str]:
    known = set(classes)
    for spelling in _MISSING_SPELLINGS:
        # Among hundreds of numbered classes, 255 is just one more.
        if spelling in known and not (spelling == 255 and 254 in known):
            yield (
                f"The label {spelling!r} is taken as a class, though other tools write it for a "
                f"missing label. Pass missing_label={spelling!r} if it means missing, or "
                "missing_label=[] if it is a class."
            )


def look_alikes(classes: list[Any]) -> Iterator[str]:
    groups: dict[str, list[Any]] = {}
    for value in classes:
        groups.setdefault(str(value).strip().casefold(), []).append(value)
    alike = [group for group in groups.values() if len(group) > 1]
    if len(alike) >= 10 and all(len(str(value)) == 1 for group in alike for value in group):
        return  # an alphabet in both cases
    if alike:
        yield (
            f"These labels differ only in case, spacing or type: {show(alike)}. They are taken as "
            "different classes; spell them alike if they are the same."
        )


def only_entities(classes: list[Any]) -> Iterator[str]:
    if all(isinstance(value, str) and _ENTITY_TAG.match(value) for value in classes):
        yield (
            "Some labels are missing, and the rest are all entity tags with not one 'O'. A model "
            "trained so would call every token an entity. If only entities were marked, write 'O' "
            "on the other tokens and pass annotation=Unmarked(recall)."
        )


def like_rules(ballots: "VoteMatrix", classes: list[Any], counts: np.ndarray) -> Iterator[str]:
    """Annotators use every class and see every entity. A rule names one class, or seldom fires."""
    types = [split_tag(value)[1] or value for value in classes]
    is_mark = np.array([value != "O" for value in classes])
    usage = ballots.usage(counts)
    telling = usage.sum(axis=1) >= _TELLING_VOTES
    used = [{t for t, n in zip(types, row * is_mark, strict=True) if n} for row in usage]
    one_class = np.array([len(own) == 1 for own in used], dtype=bool) & telling
    one_class &= usage @ is_mark >= _TELLING_VOTES
    habit = None
    if "O" not in classes and any(split_tag(value)[1] for value in classes):
        habit = "none of them ever says 'O'"
    elif len(set().union(*used)) > 1 and 2 * one_class.sum() >= max(telling.sum(), 3):
        habit = f"{one_class.sum()} of them only ever name one class"
    elif "O" in classes and len(usage) > 1 and np.ptp(usage.sum(axis=1)) == 0:
        marks, anyone = usage @ is_mark, counts @ ballots.tally()[:, is_mark].any(axis=1)
        seldom = (marks > 0) & (marks < _SELDOM * anyone)
        if anyone >= _TELLING_VOTES and 5 * seldom.sum() >= len(usage):
            habit = f"all label every token, and {seldom.sum()} of them seldom mark one"
    if habit:
        yield (
            f"These annotators look like rules: {habit}. Crowd() can do far worse than a plain "
            "vote on rules. If they are rules, use "
            + param("annotation", "rules", python="annotation=Rules()")
            + ", and leave out the votes that abstain."
        )
