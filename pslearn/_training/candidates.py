"""The one table of candidates. In each of its rows the preferred option comes first.

The job ``ablation`` of the benchmarks shows what each option gains.
"""

from dataclasses import dataclass, field, replace

from pslearn._losses import CrossEntropy, LikelihoodOverDecisions, Loss
from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn._training.stages import Schedule


@dataclass(frozen=True)
class Method:
    """A start, and the stages that follow it."""

    name: str = field(compare=False)
    start: Loss | None = None  # in place of the one that the asked loss starts from
    then_hinge: bool = False  # whether the latent hinge teaches the start its pairwise weights
    schedule: Schedule | None = None  # to the ramp
    regularization: float | None = None  # the start's, over the default; None for the best start's

    @property
    def before(self) -> "Method | None":
        """The method that this one goes on from."""
        if self.schedule:
            return replace(self, name="", schedule=None, regularization=None)
        return replace(self, name="", then_hinge=False) if self.then_hinge else None


START = Method("the start alone")
PER_PART = Method("each part on its own", start=CrossEntropy())
LIKELIHOOD = Method("the likelihood, with the cheapest decisions", start=LikelihoodOverDecisions())
HINGE = Method("the hinge", then_hinge=True)
# Where the start fits its labels, as on clean text, only a wider margin can change anything.
WIDE_MARGIN = Method(
    "the ramp", schedule=Schedule("wide margin", 3.5, (1.0, 1.0, 0.5), 0.7), regularization=1.0
)
# With a strong penalty the same margin makes it cheaper to give a wrong label up than to fit it.
ROBUST = Method(
    "the ramp with a strong penalty",
    schedule=Schedule("strong penalty", 3.5, (1.0, 1.0, 0.5), 0.7, regularization=5.0),
    regularization=5.0,
)
NARROW_MARGIN = Method("the ramp", schedule=Schedule("narrow margin", 2.0, (1.0, 0.5), 0.7))
# Nearly the expected cost. It is bounded, so wrong labels and a wrong model mislead it little.
# Its values are small, so the penalty must be too.
EXPECTED_COST = Method(
    "the smoothed ramp",
    schedule=Schedule("expected cost", 0.3, (1.0,), regularization=0.04, by_batches=True),
)
# On a grid one label can flip a whole region, so gradients dwarf those that set the start's steps.
SMALL_STEPS = Method(
    "the ramp", then_hinge=True, schedule=Schedule("small steps", 3.5, learning_rate=0.04)
)


def methods(problem: Problem, settings: Settings, per_part: bool = False) -> list[Method]:
    """The ways to train the loss that was asked for, and its plain alternatives."""
    structure, (n_classes, n_decisions) = problem.structure, problem.tables.task_cost.shape
    target = settings.target
    if per_part and (target.annealed or (target.per_part and target.link == "softmax")):
        return [PER_PART]
    if not settings.target.annealed:
        return [START]
    if not structure.has_marginals:
        if not structure.has_pairwise:  # the couplings come later, and need log-probabilities
            return [START]
        if n_classes < n_decisions:  # the hinge has no use for a decision that is not a label
            return [replace(SMALL_STEPS, then_hinge=False), START]
        is_named = settings.asked_solver is not None
        return [SMALL_STEPS, HINGE, START] if is_named else [HINGE, START, SMALL_STEPS]
    if n_classes < n_decisions:
        found = [LIKELIHOOD, NARROW_MARGIN, START]
    elif (
        not problem.predictor.scorer.convex or problem.has_long_grammar or _are_recordings(problem)
    ):
        found = [START]
    elif problem.has_few_features:
        found = [START, EXPECTED_COST, NARROW_MARGIN]
    else:
        found = [WIDE_MARGIN, START, ROBUST]
    # Whoever names a solver wants it run, and it runs the ramp.
    if settings.asked_solver is not None and not found[0].schedule:
        found = list(dict.fromkeys([NARROW_MARGIN, *found]))
    return found


def _are_recordings(problem: Problem) -> bool:
    """A margin on every frame of a long segment adds up, until the ramp gives whole segments up."""
    return problem.has_few_features and problem.n_steps > problem.n_examples
