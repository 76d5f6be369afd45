"""What the trials chose and left out, as records and in words."""

from typing import Any

from pslearn._common import warn
from pslearn._training.selection import Selected

_LEAST_GAIN = 0.05  # of a constant's cost. The best of several trials gains about that by luck.
NO_TRIALS = "No alternatives were compared."


def records(selected: Selected, alpha: float) -> list[dict[str, Any]]:
    """The estimator's ``trials_``. ``alpha`` is the full fit's, before any schedule's factor."""
    found = []
    for choice in selected.choices:
        best = min((trial.score for trial in choice.trials), key=lambda score: score.steady_loss)
        for k, (name, trial) in enumerate(zip(choice.names, choice.trials, strict=False)):
            candidate, z_score = trial.candidate, trial.score.z_score(best)
            schedule = candidate.method.schedule
            factor = candidate.regularization / selected.candidate.regularization
            verdict = "clearly worse than the best" if z_score > 1 else "not clearly better"
            found.append(
                {
                    "choice": choice.row,
                    "candidate": name,
                    "stage": trial.stages[0].name,
                    "schedule": schedule and schedule.name,
                    "alpha": alpha * factor,
                    "held_back_loss": trial.score.mean_cost,
                    "log_loss": trial.score.mean_log_loss,
                    "z_score": z_score,
                    "chosen": k == choice.chosen,
                    "verdict": f"Chose {name}."
                    if k == choice.chosen
                    else f"Left out {name}: {verdict}.",
                }
            )
    return found


def sentence(selected: Selected) -> str:
    """The estimator's ``selection_``."""
    if not selected.choices:
        return NO_TRIALS
    chosen = [choice.names[choice.chosen] for choice in selected.choices]
    others = [
        name
        for choice in selected.choices
        for k, name in enumerate(choice.names[: len(choice.trials)])
        if k != choice.chosen and choice.row != "penalty"
    ]
    left_out = f" Left out: {'; '.join(others)}." if others else ""
    return f"Chose on held-out labels: {'; '.join(chosen)}.{left_out}"


def warn_of_outcome(selected: Selected, wanted_durations: bool) -> None:
    """Say what the user asked for and did not get, and if the model has learned nothing."""
    candidate = selected.candidate
    if wanted_durations and not candidate.durations:
        warn("On held-out labels the lengths of segments made the tagger worse, so it has none.")
    is_compared = any(choice.row == "labels" for choice in selected.choices)
    if is_compared and candidate.relabeller and candidate.relabeller.leaves_out:
        warn(
            f"On held-out true labels, {candidate.relabeller.leaves_out} made the model worse, so "
            "they were left out."
        )
    if selected.mean_cost >= (1 - _LEAST_GAIN) * selected.constant_cost > 0:
        warn(
            "On held-out labels the model did hardly better (mean cost "
            f"{selected.mean_cost:.3f}) than one constant answer. Label more examples, check "
            "the labels and annotation, or give it better features. To find a rare class, set "
            "class_weight='balanced'."
        )
