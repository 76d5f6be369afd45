"""What an estimator keeps in its model, beside the weights."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._storage import check_types
from pslearn.annotation import FieldCounts

if TYPE_CHECKING:
    from pslearn.rules import RuleUse


@dataclass(frozen=True, eq=False)
class Extras:
    """A field is None where it does not apply. An estimator checks its own in `_check_stored`."""

    scheme: str | None = None  # of a tagger's labels
    neighbours: NDArray[np.int64] | None = None  # the counts that the scheme was detected from
    lengths: NDArray[np.int64] | None = None  # of segments, which version 0.1.0 counted; unused
    rules: "RuleUse | None" = None
    grammar: str | None = None
    fields: FieldCounts | None = None
    feature_names: list[str] | None = None  # of a data frame's columns
    sparse_output: bool | None = None  # whether multi-label predictions are a sparse matrix

    def stored(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        check_types(cls, state)
        return cls(**state)
