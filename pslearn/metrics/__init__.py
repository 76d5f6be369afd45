"""Scores of predictions against labels that may be partial.

``y_true`` takes every form that ``fit`` takes. ``y_pred`` is what ``predict`` returned.
All scores are fractions.
"""

from pslearn.metrics._calibration_error import calibration_error
from pslearn.metrics._overlap_scores import dice, iou
from pslearn.metrics._part_scores import accuracy, class_report
from pslearn.metrics._reports import Report, Scores
from pslearn.metrics._reports import report_of as _report
from pslearn.metrics._scorers import _score, scorer
from pslearn.metrics._segment_scores import edit_distance, edit_score, segment_f1
from pslearn.metrics._span_scores import span_f1, span_precision, span_recall, span_report

__all__ = [
    "Report",
    "Scores",
    "accuracy",
    "calibration_error",
    "class_report",
    "dice",
    "edit_score",
    "iou",
    "scorer",
    "segment_f1",
    "span_f1",
    "span_precision",
    "span_recall",
    "span_report",
]
