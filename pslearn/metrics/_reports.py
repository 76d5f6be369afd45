"""Precision, recall and F1 from counts, and the table that prints them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from pslearn.annotation import in_order


class Scores(NamedTuple):
    """Precision, recall and F1, each 0 where it is undefined, and the number of true cases."""

    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Report:
    """Scores by class or by span type. Printing it gives a table.

    Attributes
    ----------
    classes : dict of Scores
    micro : Scores
        Over all cases together.
    macro : Scores
        The unweighted mean over the classes.
    """

    classes: dict[Any, Scores]
    micro: Scores
    macro: Scores

    def __str__(self) -> str:
        names = [str(name) if str(name).isprintable() else repr(name) for name in self.classes]
        names += ["micro average", "macro average"]
        width = max(map(len, names))
        lines = [f"{'':{width}}  precision     recall         f1    support"]
        for name, s in zip(names, [*self.classes.values(), self.micro, self.macro], strict=True):
            lines.append(
                f"{name:{width}}{s.precision:11.4f}{s.recall:11.4f}{s.f1:11.4f}{s.support:11d}"
            )
        return "\n".join([*lines[:-2], "", *lines[-2:]])


def report_of(right: Counter[Any], true: Counter[Any], predicted: Counter[Any]) -> Report:
    def scores(hits: int, n_true: int, n_predicted: int) -> Scores:
        f1 = 2 * hits / max(n_true + n_predicted, 1)
        return Scores(hits / max(n_predicted, 1), hits / max(n_true, 1), f1, n_true)

    names = in_order(true.keys() | predicted.keys())
    classes = {name: scores(right[name], true[name], predicted[name]) for name in names}
    means = [sum(s[i] for s in classes.values()) / max(len(classes), 1) for i in range(3)]
    micro = scores(right.total(), true.total(), predicted.total())
    return Report(classes, micro, Scores(means[0], means[1], means[2], micro.support))
