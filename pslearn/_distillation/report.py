"""How well the student follows its teacher on held-out text, and how fast each is."""

import time
from typing import Any

from pslearn._distillation.teacher import Teacher
from pslearn._text import look_like_tags, to_spans
from pslearn.annotation import Fields
from pslearn.estimators import SequenceTagger
from pslearn.metrics import accuracy, span_f1

Report = dict[str, float | None]


def measured(student: SequenceTagger | None, X: list[Any], y: list[Any]) -> Report:
    """``y`` holds the teacher's labels. Without a student there is nothing to measure."""
    report: Report = dict.fromkeys(("agreement", "span_f1", "student_speed"))
    if student is None:
        return report | {"n_held_out": 0}
    student.predict(X[:1])  # the first call prepares what all others use
    started = time.perf_counter()
    predicted = student.predict(X)
    report["student_speed"] = sum(map(len, predicted)) / (time.perf_counter() - started)
    if any(isinstance(answer, Fields) for answer in y):
        taught, found = (_names(X, answers) for answers in (y, predicted))
        n_shared = len(taught & found)
        report["agreement"] = n_shared / len(taught) if taught else float(not found)
        report["span_f1"] = 2 * n_shared / (len(taught) + len(found)) if taught else None
        return report | {"n_held_out": len(X)}
    report["agreement"] = float(accuracy(y, predicted))
    named = {label for labels in y for label in labels if isinstance(label, str)}
    if named - {"O"} and look_like_tags(student.classes_.tolist()) and look_like_tags(named):
        report["span_f1"] = float(span_f1(y, predicted))
    return report | {"n_held_out": len(X)}


def _names(X: list[Any], answers: list[Any]) -> set[tuple[int, str, str]]:
    """Each sentence's number with each type and name in it, whatever the case and the spaces."""
    names = []
    for i, (words, answer) in enumerate(zip(X, answers, strict=True)):
        if not isinstance(answer, Fields):
            tags = [tag if isinstance(tag, str) else "O" for tag in answer]
            names += [(i, kind, "".join(words[a:b])) for a, b, kind in to_spans(tags)]
            continue
        for kind, texts in answer.values.items():
            names += [(i, kind, str(text)) for text in texts if text not in (None, "")]
    return {(i, kind, "".join(text.casefold().split())) for i, kind, text in names}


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
