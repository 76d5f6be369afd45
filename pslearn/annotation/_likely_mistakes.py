"""Warnings about classes that are probably not what the user meant."""

import re
from collections.abc import Iterator
from typing import Any

from pslearn.annotation._labels import show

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
