"""What a fitted tagger keeps of its rules, and how their spans become features or pins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._storage import require
from pslearn._text import Span, from_spans, split_tag
from pslearn.annotation import LabelRows, Targets, UniqueLabels, show
from pslearn.rules._running import Marks, check_rules, run_rules, sentences_of

# The model has learned where rules fire, so it is too sure of a span that all of them passed over.
# It must also get the type right, so the log odds against such a token grow with the types.
_LEAST_RELUCTANCE, _MOST_RELUCTANCE = 0.25, 2.0


@dataclass(frozen=True)
class RuleUse:
    """The rules themselves are the tagger's parameter. By default their vote's spans are pinned."""

    names: list[str | int]
    voters: list[int]  # those that do not repeat another
    column: int | None  # of the word, if items are tuples
    as_features: bool = False  # read by templates; see `_legacy.rule_columns`
    as_indicators: bool = False  # features of the tags, named by `feature_names`
    # Whether silence leans to "O" on every token, as suits a model that has learned from the vote,
    # or only after a span.
    leans_everywhere: bool = False
    # Whether a span fixes only its tokens' type, as suits a model that has learned from true
    # labels.
    free_borders: bool = False

    def __post_init__(self) -> None:
        require(self.voters and all(0 <= j < len(self.names) for j in self.voters), "the rules")
        require(self.column is None or self.column >= 0, "the column that rules read")

    @classmethod
    def of(cls, names: list[Any], unique: UniqueLabels, column: int | None) -> Self:
        """For labels in which each rule votes under its place. All that never fire are kept."""
        sources = unique.by_source()
        voters: dict[Any, int] = {}
        for j in range(len(names)):
            votes = sources.get(j)
            ballot = votes and (votes.rows.tobytes(), votes.which.tobytes(), *votes.unique.keys)
            voters.setdefault(ballot or j, j)
        return cls(names, list(voters.values()), column)

    @property
    def n_added_columns(self) -> int:
        """How many of the model's columns the user does not give."""
        return len(self.voters) + 1 if self.as_features else 0

    def run(self, rules: Any, X: Any, lengths: Any) -> tuple[list[list[Any]], Marks]:
        """X as lists of items, and the spans of the rules that vote."""
        if not isinstance(rules, Mapping) or not rules.keys() >= set(self.names):
            raise ValueError(
                f"This tagger was fitted with the rules {show(self.names)}, and needs them to "
                "predict. Set them again, or fit anew."
            )
        check_rules(rules)
        items, sentences = sentences_of(X, lengths, self.column)
        return items, run_rules(
            {self.names[j]: rules[self.names[j]] for j in self.voters}, sentences
        )

    def feature_names(self, classes: list[str]) -> list[str]:
        """In the order of `vote_features`, for the voters and their vote."""
        sources = [f"rule {self.names[j]}[0]" for j in self.voters]
        sources += [f"rules' vote[{offset}]" for offset in (-1, 0, 1)]
        return [f"{source}={tag}" for source in sources for tag in classes]


def classes_of(
    spans: list[list[Span]], offsets: NDArray[np.int64], tags: list[str], scheme: str
) -> tuple[NDArray[np.intp], set[str]]:
    """Each token's index in `tags`, or -1 outside the spans; and the types that `tags` lacks."""
    index = {tag: k for k, tag in enumerate(tags)}
    classes, unknown = np.full(offsets[-1], -1), set()
    for i in np.flatnonzero(list(map(len, spans))).tolist():
        first, own = int(offsets[i]), from_spans(spans[i], int(offsets[i + 1] - offsets[i]), scheme)
        for start, end, kind in spans[i]:
            if index.keys() >= set(own[start:end]):
                classes[first + start : first + end] = [index[tag] for tag in own[start:end]]
            else:
                unknown.add(kind)
    return classes, unknown


def pins(
    classes: NDArray[np.intp],
    offsets: NDArray[np.int64],
    tags: list[str],
    scheme: str,
    use: RuleUse,
) -> Targets:
    """Evidence that fixes the tokens that have a class, and leans to "O" on those with -1."""
    k, kinds = len(tags), [split_tag(tag)[1] for tag in tags]
    if use.free_borders:
        alike = np.equal.outer(kinds, kinds) * 1.0
        return Targets((classes + 1).astype(np.int32), LabelRows(alike, alike))
    reluctance = min(_LEAST_RELUCTANCE + np.log(max(len({*kinds} - {""}), 1)), _MOST_RELUCTANCE)
    silence = np.exp([-reluctance * bool(kind) for kind in kinds])
    # After a span comes silence, but for the tag that would let the span grow.
    grows = np.array([[scheme == "IOB2" and tag == f"I-{kind}" for tag in tags] for kind in kinds])
    before = np.append(-1, classes)
    before[offsets] = -1
    codes = np.where(
        classes >= 0,
        2 + classes,
        np.where(before[:-1] >= 0, 2 + k + before[:-1], int(use.leans_everywhere)),
    )
    rows = np.vstack([silence, np.eye(k), silence * ~grows])
    return Targets(codes.astype(np.int32), LabelRows(rows, rows))
