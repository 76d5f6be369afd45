"""Check a fit at full size, so that a collapsed model is never returned in silence."""

from dataclasses import replace

import numpy as np

from pslearn._common import warn
from pslearn._losses import Additive, cost_unit
from pslearn._training.candidates import NEARLY_SOLVED
from pslearn._training.problem import Problem
from pslearn._training.selection import Selected
from pslearn._training.settings import Settings
from pslearn._training.stages import Stage, Stages
from pslearn.solvers import Monitor

# Both in units of one error's cost, for each labelled part.
_SLACK = 0.005  # by which a ramp that won its trial may raise the training loss
_CLEARLY_WORSE = 0.02
_LEAST_GAIN = 0.05  # of a constant's loss. The best of several trials gains about that by luck.


def best_stage(
    path: list[Stage], selected: Selected, judge: Problem, is_unseen: bool
) -> tuple[Stage, float]:
    """The last stage of ``path`` that did not spoil an earlier one, and its partial loss.

    A ramp gives up on wrong labels. So on a ``judge`` that it was trained on, the loss may rise
    about as far as it did in a trial that held-back examples vouched for.
    """
    allowed = 0.0
    if not is_unseen and selected.held_back_loss is not None:
        allowed = 2 * selected.rise + _SLACK * cost_unit(judge.tables)
    kept, loss = path[0], judge.partial_loss(path[0].weights)
    for stage in path[1:]:
        new = judge.partial_loss(stage.weights)
        if new <= loss + (allowed if stage is path[-1] and selected.candidate.schedule else 0):
            kept, loss = stage, new
    return kept, loss


def against_baselines(
    stage: Stage, loss: float, selected: Selected, stages: Stages, judge: Problem
) -> Stage:
    """``stage``, whose partial loss is ``loss``, unless a per-part model can take its place.

    If that or a constant does better and cannot, warn.
    """
    problem, target = stages.problem, stages.settings.target
    margin = _CLEARLY_WORSE * cost_unit(problem.tables)
    totals, constant = judge.summary.constant_costs, judge.constant_loss
    # The trials have set the ramp against a per-part model, and stand unless this fit is worse.
    vouched = target.annealed and loss <= (selected.held_back_loss or -np.inf) + margin
    is_per_part = stage.formula.surrogate or (
        stage.formula.smooth and not problem.structure.has_pairwise
    )
    if not (vouched or is_per_part or loss <= NEARLY_SOLVED * constant):
        settings = Settings(Additive.name)
        simple = replace(stages, settings=settings, monitor=Monitor(), validation=None, guess=None)
        rival = simple.start(brief=True)
        rival_loss = judge.partial_loss(rival.weights)
        if rival_loss < loss - margin and target.annealed:
            return stages.start(rival.weights, Additive())
        if rival_loss < loss - margin:
            warn(
                f"A model of each part on its own fits these labels better (mean cost "
                f"{rival_loss:.3f}) than the {stage.name} does ({loss:.3f}). Use the default loss "
                "and solver, or loss='additive'."
            )
            return stage
    if totals.min() > 0 and loss >= constant and _constant_wins(judge, stage, int(totals.argmin())):
        warn(
            f"The model fits these labels no better (mean cost {loss:.3f}) than one constant "
            "answer does. The features may say nothing about them, alpha may be too large, or the "
            "annotation may not describe them. To find a rare class, set class_weight='balanced'."
        )
    elif _learned_only_by_heart(selected, problem):
        warn(
            f"On examples that were held back, the model did hardly better (mean cost "
            f"{selected.held_back_loss:.3f}) than one constant answer, so it will find little. "
            "Label more examples, check the labels, or give it better features."
        )
    return stage


def _learned_only_by_heart(selected: Selected, problem: Problem) -> bool:
    """A channel's corrected costs are too noisy to say so, and the constant ignores weights."""
    loss, constant = selected.held_back_loss, selected.held_back_constant
    if loss is None or not constant or problem.summary.corrects:
        return False
    is_weighted = next(problem.batches()).data.sample_weight is not None
    return not is_weighted and loss >= (1 - _LEAST_GAIN) * constant


def _constant_wins(judge: Problem, stage: Stage, decision: int) -> bool:
    """Counts know nothing of sample weights, so compare again with them."""
    gains = judge.errors(stage.weights, lambda tables: tables.cost[:, [decision]] - tables.cost)
    return bool(gains.sum() <= 1e-9)
