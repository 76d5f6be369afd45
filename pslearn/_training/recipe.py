"""A candidate, and the stages that train it."""

from dataclasses import dataclass, replace

from numpy.typing import NDArray

from pslearn._losses import Loss
from pslearn._training.candidates import START, Method
from pslearn._training.durations import with_durations
from pslearn._training.options import Options
from pslearn._training.settings import Settings
from pslearn._training.stages import Stage, Stages
from pslearn.annotation import Relabeller

_CHECKED_LABELS = 20_000


@dataclass(frozen=True)
class Candidate:
    relabeller: Relabeller | None
    predictor: str  # its name among the options
    regularization: float  # the multiple of the default penalty, under alpha="auto"
    method: Method = START
    durations: bool = False

    @classmethod
    def of(cls, relabeller: Relabeller | None, options: Options) -> "Candidate":
        """The plainest one with this relabeller."""
        regularization = relabeller.regularization if relabeller else 1.0
        return cls(relabeller, next(iter(options.predictors)), regularization)

    @property
    def before(self) -> "Candidate | None":
        """The candidate whose stages this one goes on from, with one more."""
        if self.durations:
            return replace(self, durations=False)
        return replace(self, method=self.method.before) if self.method.before else None

    def by(self, method: Method) -> "Candidate":
        if method.regularization is None:
            return replace(self, method=method)
        default = self.relabeller.regularization if self.relabeller else 1.0
        return replace(self, method=method, regularization=default * method.regularization)

    def loss(self, settings: Settings) -> Loss:
        """The loss whose decision rule suits its weights."""
        start = self.method.start
        return start if start and start.models_classes else settings.target


def next_stage(
    stages: Stages,
    candidate: Candidate,
    before: Stage | None,
    start: NDArray | None = None,
    brief: bool = False,
) -> Stage:
    """The candidate's last stage, given that of the one `before` it."""
    method, settings = candidate.method, stages.settings
    if before is None:
        first = stages.start(start, method.start, brief)
        is_last = settings.target.annealed or first.name == settings.loss or stages.monitor.expired
        return first if is_last else stages.finish(first)
    if candidate.durations:
        return with_durations(stages, before)
    return stages.anneal(before, method.schedule) if method.schedule else stages.hinge_start(before)


def all_stages(
    stages: Stages,
    candidate: Candidate,
    start: NDArray | None,
    expected: float,
    is_last: bool = True,
) -> Stage:
    """Its stages in turn, as far as time allows. Its trial's mean cost was ``expected``.

    A stage is not convex, so may collapse at full size. It has if it does worse on the training
    labels than the stage before, and than its trial did on labels that it had not seen.
    """
    if candidate.before is None:
        return next_stage(stages, candidate, None, start, brief=not is_last)
    before = all_stages(stages, candidate.before, start, expected, is_last and candidate.durations)
    if stages.monitor.expired:
        return before
    stage = next_stage(stages, candidate, before)
    if stages.monitor.expired:
        return stage
    checked = stages.problem.thinned(_CHECKED_LABELS)
    loss = checked.under(stage.predictor).partial_loss(stage.weights)
    return before if loss > expected and loss > checked.partial_loss(before.weights) else stage
