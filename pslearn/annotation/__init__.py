"""What annotators said, and the channels through which true labels became weak ones."""

from pslearn._storage import publish
from pslearn.annotation._beside_true import Corrected, Pooled, TrueAlone, vote_features
from pslearn.annotation._channel import Channel
from pslearn.annotation._codebook import MAX_TABLE_ENTRIES, Codebook, missing_values
from pslearn.annotation._constraint_counts import ConstraintCounts, FieldCounts, fields_of
from pslearn.annotation._constraints import Constraint, Contains, Fields, Order
from pslearn.annotation._costs import build_tables, mean_cost, task_cost
from pslearn.annotation._crowd import Crowd
from pslearn.annotation._indicators import NO, YES, read_indicators
from pslearn.annotation._inferred_labels import constraint_relabellers
from pslearn.annotation._label_matrix import (
    as_label_matrix,
    holds_probabilities,
    read_matrix,
    rows_as_labels,
)
from pslearn.annotation._labels import NOT, VOTES, Not, in_order, is_blank, is_exact, show
from pslearn.annotation._layout import Layout, is_container
from pslearn.annotation._matrices import (
    MatrixChannel,
    MissingAtRandom,
    MixingMatrix,
    Superclasses,
)
from pslearn.annotation._noisy import Noisy
from pslearn.annotation._reading_constraints import SplitLabels, has_constraints, labels_meant
from pslearn.annotation._records import LocatedFields
from pslearn.annotation._relabelling import (
    Helper,
    IndicatorFeatures,
    LabelReader,
    Relabeller,
    Targets,
    Trainer,
)
from pslearn.annotation._rule_votes import Rules
from pslearn.annotation._sets import Complementary, Independent, QuasiIndependent
from pslearn.annotation._sources import Sources
from pslearn.annotation._span_vote import Span, joins, settle
from pslearn.annotation._theory import calibration, equivalent_loss, virtual_labels, weak_loss
from pslearn.annotation._timestamps import Timestamps
from pslearn.annotation._unique_labels import TRUE, LabelRows, UniqueLabels
from pslearn.annotation._unmarked import Specialist, Unmarked
from pslearn.annotation._votes import are_span_tags
from pslearn.annotation._weak_sources import WeakSources

__all__ = [
    "Channel",
    "Complementary",
    "Contains",
    "Crowd",
    "Fields",
    "Helper",
    "Independent",
    "LabelRows",
    "MatrixChannel",
    "MissingAtRandom",
    "MixingMatrix",
    "Noisy",
    "Not",
    "Order",
    "QuasiIndependent",
    "Relabeller",
    "Rules",
    "Sources",
    "Specialist",
    "Superclasses",
    "Targets",
    "Timestamps",
    "Trainer",
    "UniqueLabels",
    "Unmarked",
    "WeakSources",
    "calibration",
    "equivalent_loss",
    "virtual_labels",
    "weak_loss",
]
publish(__name__, __all__)
