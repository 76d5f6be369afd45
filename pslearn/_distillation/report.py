"""How well the student follows its teacher on held-out text, and how fast each is."""

import time
from typing import Any

from pslearn._distillation.teacher import Teacher
from pslearn._text import look_like_tags
from pslearn.estimators import SequenceTagger
from pslearn.metrics import accuracy, span_f1

Report = dict[str, float | None]


def measured(student: SequenceTagger | None, X: list[Any], y: list[list[Any]]) -> Report:
    """``y`` holds the teacher's labels. Without a student there is nothing to measure."""
    report: Report = dict.fromkeys(("agreement", "span_f1", "student_speed"))
    if student is None:
        return report | {"n_held_out": 0}
    student.predict(X[:1])  # the first call prepares what all others use
    started = time.perf_counter()
    predicted = student.predict(X)
    report["student_speed"] = sum(map(len, y)) / (time.perf_counter() - started)
    report["agreement"] = float(accuracy(y, predicted))
    named = {label for labels in y for label in labels if isinstance(label, str)}
    if named - {"O"} and look_like_tags(student.classes_.tolist()) and look_like_tags(named):
        report["span_f1"] = float(span_f1(y, predicted))
    return report | {"n_held_out": len(X)}


def of_teacher(teacher: Teacher) -> Report:
    speed = teacher.n_items / teacher.seconds if teacher.seconds else None
    return {"teacher_speed": speed, "n_asked": teacher.n_asked, "n_cached": teacher.n_cached}


def describe(report: Report) -> list[str]:
    lines = [f"the teacher was asked for {report['n_asked']:,} sentences"]
    if report["n_cached"]:
        lines[0] += f", and the cache had {report['n_cached']:,} more"
    if report["agreement"] is None:
        return [*lines, "there is too little text to hold any out and measure the student"]
    spans = "" if report["span_f1"] is None else f", with a span F1 of {report['span_f1']:.1%}"
    return [
        *lines,
        f"on {report['n_held_out']:,} held-out sentences the student agrees on "
        f"{report['agreement']:.1%} of the labels{spans}",
        f"words a second: teacher {report['teacher_speed']:,.0f}, "
        f"student {report['student_speed']:,.0f}",
    ]
