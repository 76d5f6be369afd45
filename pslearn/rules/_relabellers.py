"""The ways in which a tagger can learn from rules that it also runs at prediction.

Without true labels, a model learns from the vote, and the vote's spans are pinned. With them, it
may also learn from the corrected vote, with the rules' tags as features; or do without the rules.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pslearn._data import Packed
from pslearn.annotation import (
    Corrected,
    IndicatorFeatures,
    Pooled,
    Relabeller,
    Rules,
    Targets,
    TrueAlone,
    UniqueLabels,
    vote_features,
)
from pslearn.rules._use import RuleUse, pins

# A list that holds training names looks better in every fold than it is, and a model would lean on
# it alone. So models and their judge see no rule fire in this share of the sentences.
_HIDDEN_SHARE = 0.25
# Rules that miss fewer of the entities' tokens cannot show a model what their silence is worth.
_FEWEST_MISSED = 0.05


@dataclass(frozen=True, eq=False, kw_only=True)
class Pinned(Pooled):
    use: RuleUse
    scheme: str

    @property
    def name(self) -> str:
        return "the rules' types" if self.use.free_borders else "the rules' spans as they are"

    def evidence(self, batch: Packed) -> Targets:
        classes, tags = self.weak_reading(batch, hide=True).classes, self.unique.classes
        classes = np.where(classes == tags.index("O"), -1, classes)
        return pins(classes, batch.offsets, tags, self.scheme, self.use)


@dataclass(frozen=True, eq=False, kw_only=True)
class AsFeatures(Corrected):
    use: RuleUse

    @property
    def name(self) -> str:
        return "the rules as features"

    def features(self, batch: Packed) -> IndicatorFeatures:
        votes = self.votes_of(self.use.voters)[self.weak_batch(batch, hide=True).codes]
        merged = self.weak_reading(batch, hide=True).classes
        return vote_features(votes, [merged], batch.offsets, len(self.unique.classes))


@dataclass(frozen=True, eq=False)
class WithoutRules(TrueAlone):
    leaves_out: ClassVar[str] = "the rules"


def rule_relabellers(
    channel: Rules,
    unique: UniqueLabels,
    counts: np.ndarray,
    use: RuleUse,
    scheme: str,
    takes_features: bool,
) -> list[Relabeller]:
    """The preferred first. The labels are those of `Voting`, and `counts` has one for each."""
    pooled = channel._pooled(unique, counts)
    shared: dict[str, Any] = vars(pooled) | {"hidden_share": _HIDDEN_SHARE}
    by_vote = bool(2 * counts[pooled.is_true[1:]].sum() < counts.sum())
    pinning = replace(use, leans_everywhere=by_vote, free_borders=not by_vote)
    pinned = Pinned(**shared, use=pinning, scheme=scheme)
    if not len(pooled.true_labels.unique):
        return [pinned]
    if not takes_features or _missed_share(pooled, counts, use) < _FEWEST_MISSED:
        return [pinned, WithoutRules(**shared)]
    as_features = AsFeatures(**shared, use=replace(use, as_indicators=True))
    return [pinned, as_features, WithoutRules(**shared)]


def use_of(relabeller: Relabeller | None) -> RuleUse | None:
    """How a model that was trained this way uses the rules."""
    return relabeller.use if isinstance(relabeller, Pinned | AsFeatures) else None


def _missed_share(pooled: Pooled, counts: np.ndarray, use: RuleUse) -> float:
    """Of the tokens that are truly in an entity, the share on which no rule fired."""
    outside = pooled.true_labels.unique.at_face_value().likelihood[:, pooled.unique.column["O"]]
    entities = counts * np.append(False, outside == 0)[pooled.true_labels.codes[1:]]
    is_silent = pooled.votes_of(use.voters).max(axis=1)[pooled.weak_labels.codes[1:]] < 0
    return float(entities[is_silent].sum() / max(entities.sum(), 1))
