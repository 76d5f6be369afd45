"""The record of a fit, under the names of python-crfsuite's log parser."""

import time
from types import SimpleNamespace
from typing import Any

import numpy as np


class Log:
    """``public`` is what becomes ``training_log_``."""

    def __init__(self, verbose: bool) -> None:
        self.public = SimpleNamespace(
            iterations=[], last_iteration=None, featgen_num_features=None, training_seconds=0.0
        )
        self._verbose, self._clock = verbose, time.perf_counter()

    def add(self, loss: float, **measures: Any) -> None:
        log, now = self.public, time.perf_counter()
        seconds, self._clock = now - self._clock, now
        record = {"num": len(log.iterations) + 1, "loss": loss, "time": seconds, "scores": {}}
        log.last_iteration = record = record | measures
        log.iterations.append(record)
        log.training_seconds += seconds
        if self._verbose:
            print(f"Iter {record['num']:<3} time={seconds:<5.2f} loss={loss:<8.2f}", _shown(record))


def held_out_scores(truth: Any, predicted: list[list[Any]], classes: list[Any]) -> dict[str, Any]:
    """CRFsuite's measures on development data. Items without one sure label are left out."""
    sequences = [
        [
            (label, guess)
            for label, guess in zip(labels, guesses, strict=True)
            if isinstance(label, str | int | np.integer)
        ]
        for labels, guesses in zip(truth, predicted, strict=True)
    ]
    scores = {label: SimpleNamespace(match=0, model=0, ref=0) for label in classes}
    for sequence in sequences:
        for label, guess in sequence:
            scores[guess].model += 1
            if label in scores:
                scores[label].ref += 1
                scores[label].match += int(label == guess)
    for score in scores.values():
        score.precision = score.match / max(score.model, 1)
        score.recall = score.match / max(score.ref, 1)
        score.f1 = 2 * score.match / max(score.model + score.ref, 1)
    means = {
        f"avg_{name}": float(np.mean([getattr(score, name) for score in scores.values()]))
        for name in ("precision", "recall", "f1")
    }
    n_right = sum(score.match for score in scores.values())
    n_whole = sum(all(label == guess for label, guess in sequence) for sequence in sequences)
    return means | {
        "scores": scores,
        "item_accuracy_float": n_right / max(sum(map(len, sequences)), 1),
        "instance_accuracy_float": n_whole / max(len(sequences), 1),
    }


def _shown(record: dict[str, Any]) -> str:
    forms = {
        "active_features": "active={}",
        "avg_f1": "F1={:.3f}",
        "item_accuracy_float": "accuracy={:.3f}",
        "feature_norm": "feature_norm={:.2f}",
    }
    return " ".join(form.format(record[key]) for key, form in forms.items() if key in record)
