"""What annotators said, and the channels through which true labels became weak ones."""

from pslearn._storage import publish
from pslearn.annotation._channel import Channel
from pslearn.annotation._codebook import MAX_TABLE_ENTRIES, Codebook, missing_values
from pslearn.annotation._constraints import Constraint, Contains, Fields, Order
from pslearn.annotation._costs import build_tables, mean_cost, task_cost
from pslearn.annotation._crowd import Crowd
from pslearn.annotation._indicators import NO, YES, read_indicators
from pslearn.annotation._label_matrix import as_label_matrix, read_matrix, rows_as_labels
from pslearn.annotation._labels import NOT, SET, VOTES, Not, in_order, is_blank, show
from pslearn.annotation._layout import Layout, is_container
from pslearn.annotation._lesson import Lesson, PartLabels, Trainer
from pslearn.annotation._matrices import (
    MatrixChannel,
    MissingAtRandom,
    MixingMatrix,
    Superclasses,
)
from pslearn.annotation._noisy import Noisy
from pslearn.annotation._reading_constraints import SplitLabels, has_constraints
from pslearn.annotation._rule_votes import Rules
from pslearn.annotation._sets import Complementary, Independent, QuasiIndependent
from pslearn.annotation._sources import Sources
from pslearn.annotation._span_vote import Span, settle
from pslearn.annotation._theory import calibration, equivalent_loss, virtual_labels, weak_loss
from pslearn.annotation._timestamps import Timestamps
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels
from pslearn.annotation._unmarked import Specialist, Unmarked

__all__ = [
    "Channel",
    "Complementary",
    "Contains",
    "Crowd",
    "Fields",
    "Independent",
    "LabelRows",
    "Lesson",
    "MatrixChannel",
    "MissingAtRandom",
    "MixingMatrix",
    "Noisy",
    "Not",
    "Order",
    "PartLabels",
    "QuasiIndependent",
    "Rules",
    "Sources",
    "Specialist",
    "Superclasses",
    "Timestamps",
    "Trainer",
    "UniqueLabels",
    "Unmarked",
    "calibration",
    "equivalent_loss",
    "virtual_labels",
    "weak_loss",
]
publish(__name__, __all__)
