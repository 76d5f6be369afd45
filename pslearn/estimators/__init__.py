"""Thin scikit-learn classes over one engine."""

import pslearn
from pslearn._storage import publish
from pslearn.estimators._base import FitInput
from pslearn.estimators._corpus import IN_MEMORY, Corpus, drained
from pslearn.estimators._graph_labeler import GraphLabeler
from pslearn.estimators._mask_gaps import refuse_gap_as_class
from pslearn.estimators._multilabel_classifier import MultiLabelClassifier
from pslearn.estimators._segmenter import GridSegmenter
from pslearn.estimators._stored import CODE, from_file, load, read, write
from pslearn.estimators._structured import StructuredModel
from pslearn.estimators._tagger import SequenceTagger
from pslearn.estimators._weak_label import WeakLabelClassifier

publish(__name__, [name for name in pslearn.__all__ if name != "distill"], home="pslearn")
