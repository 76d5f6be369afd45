"""Labels that are probably not what the user meant."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pslearn._common import param
from pslearn._text import look_like_tags, split_tag
from pslearn.annotation._labels import show
from pslearn.annotation._no_label import is_spelling
from pslearn.annotation._unique_labels import UniqueLabels

_FEWEST_OUTSIDE = 0.05  # the share of "O" among labels that were placed whatever their class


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
    elif "O" in classes and look_like_tags(classes):
        outside = [value for value in classes if value != "O" and split_tag(value)[0] == "O"]
        if strays := [value for value in outside if not is_spelling(value)]:
            yield (
                f"The labels {show(strays)} stand among span tags, but are neither 'O' nor tags "
                "such as 'B-PER'. Each is taken as a class that marks no span."
            )


def refuse_entities_only(unique: UniqueLabels, counts: np.ndarray, neighbours: np.ndarray) -> None:
    """Labels on whole entities with gaps around them, and next to no "O", teach that all is one.

    Labels that are missing at random leave gaps inside entities too, and unlabelled sentences
    leave none beside them. Where every word has a field, most spans border on another.
    """
    tags = [split_tag(value) for value in unique.classes]
    if not all(kind or value == "O" for value, (_, kind) in zip(unique.classes, tags, strict=True)):
        return
    allowed = unique.at_face_value().likelihood > 0
    is_entity = np.array([kind != "" for _, kind in tags])
    n_outside = counts @ allowed[:, ~is_entity].any(axis=1)
    exact = counts * (allowed.sum(axis=1) == 1) @ allowed
    after_gap = exact - neighbours[:-1].sum(axis=0)
    before_gap = exact - neighbours[:-2].sum(axis=1) - neighbours[-1]
    opens = np.array([role in "BS" for role, _ in tags])
    inside = is_entity & ~opens if opens.any() else np.zeros_like(opens)
    if (
        after_gap[inside].sum() * exact[opens].sum()
        > after_gap[opens].sum() * exact[inside].sum() / 2
    ):
        return
    types = np.array([kind for _, kind in tags])
    n_shared_borders = neighbours[:-2][(types[:, None] != types) | opens].sum()
    n_gap_borders = (after_gap + before_gap)[is_entity].sum()
    if n_gap_borders > n_shared_borders and n_outside < _FEWEST_OUTSIDE * counts.sum():
        raise ValueError(
            f"Only entities seem to be labelled: {n_outside:.0f} of the {counts.sum():.0f} labels "
            "can be 'O', and the tokens between entities have none. A model trained so would call "
            "every token an entity. Write 'O' on those tokens and, if some entities were missed, "
            "pass "
            + param("annotation", "unmarked:RECALL", python="annotation=Unmarked(recall)")
            + "."
            + " If labels are missing at random, pass "
            + param(
                "annotation", "missing-at-random:SHARE", python="annotation=MissingAtRandom(share)"
            )
            + "."
        )
