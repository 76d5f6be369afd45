"""The ways in which a tagger can learn from rules that it also runs at prediction.

Without true labels, a model learns from the vote, and the vote's spans are pinned. With them, it
may also learn from the corrected vote, with the rules' tags as features; or do without the rules.
"""

# A list that holds the training names looks perfect in every fold, and a model would lean on it
# alone. So models and their judge see no rule fire in this share of the sentences.
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from pslearn._data import Packed
from pslearn.annotation import (
    Corrected,
    Features,
    Pooled,
    Relabeller,
    Rules,
    Targets,
    TrueAlone,
    UniqueLabels,
    vote_features,
)
from pslearn.rules._use import RuleUse, pins

_HIDDEN_SHARE = 0.25


@dataclass(frozen=True, eq=False, kw_only=True)
class Pinned(Pooled):
    use: RuleUse
    scheme: str

    @property
    def name(self) -> str:
        return "the rules' spans as they are"

    def evidence(self, batch: Packed) -> Targets:
        classes, tags = self.weak_reading(batch, hide=True).classes, self.unique.classes
        return pins(
            np.where(classes == tags.index("O"), -1, classes), batch.offsets, tags, self.scheme
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class AsFeatures(Corrected):
    use: RuleUse

    @property
    def name(self) -> str:
        return "the rules as features"

    def features(self, batch: Packed) -> Features:
        votes = self.votes_of(self.use.voters)[self.weak_batch(batch, hide=True).codes]
        merged = self.weak_reading(batch, hide=True).classes
        return vote_features(votes, [merged], batch.offsets, len(self.unique.classes))


@dataclass(frozen=True, eq=False)
class WithoutRules(TrueAlone):
    use: ClassVar[None] = None
    leaves_out: ClassVar[str] = "the rules"


def rule_relabellers(
    channel: Rules, unique: UniqueLabels, counts: np.ndarray, use: RuleUse, scheme: str
) -> list[Relabeller]:
    """The preferred first. The labels are those of `Voting`."""
    pooled = channel._pooled(unique, counts)
    shared = vars(pooled) | {"hidden_share": _HIDDEN_SHARE}
    found: list[Relabeller] = [Pinned(**shared, use=use, scheme=scheme)]
    if len(pooled.true_labels.unique):
        found += [
            AsFeatures(**shared, use=replace(use, as_indicators=True)),
            WithoutRules(**shared),
        ]
    return found
