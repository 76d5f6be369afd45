"""The table of candidates for a default fit. Each is there for its gain on development data."""

from dataclasses import dataclass, replace

from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn._training.stages import Schedule


@dataclass(frozen=True)
class Candidate:
    """A start, and the stages that follow it."""

    strength: float | None = None  # of the start's penalty, over the default; None for the best
    per_part: bool = False  # whether it starts from the additive loss where it need not
    then_hinge: bool = False  # whether the latent hinge follows the start
    schedule: Schedule | None = None  # to the ramp
    share_of_epochs: float = 1.0  # of those that the start usually gets at full size


# Where the start fits its labels, as on clean text, only a wider margin can change anything.
WIDE_MARGIN = Schedule("wide margin", 3.5, (1.0, 1.0, 0.5), pace=0.7)
# With a strong penalty the same margin makes it cheaper to give a wrong label up than to fit it.
FORGIVING = Schedule("forgiving", 3.5, (1.0, 1.0, 0.5), pace=0.7, penalty=5.0)
MIDDLE_MARGIN = Schedule("middle margin", 2.0, (1.0, 0.5), pace=0.7)
UNIT_MARGIN = Schedule("unit margin", 1.0)
# Nearly the expected cost. It is bounded, so wrong labels and a wrong model mislead it little.
# Its values are small, so the penalty must be too.
EXPECTED_COST = Schedule("expected cost", 0.3, (1.0,), penalty=0.04, by_batches=True)
# On a grid one label can flip a whole region, so gradients dwarf those that set the start's steps.
SMALL_STEPS = Schedule("small steps", 3.5, pace=0.04)
# A start without pairwise weights leaves the ramp much to learn. So it goes on for longer, and from
# scores that are soft enough to move.
PATIENT = Schedule("unit margin", 1.0, tol=0.02, sharpening=3.0)

# In each table an earlier row stays in the lead until a later one clearly beats it.
_MANY_FEATURES = (
    Candidate(1.0, schedule=WIDE_MARGIN),
    Candidate(),
    Candidate(5.0, schedule=FORGIVING),
    Candidate(schedule=UNIT_MARGIN),
    Candidate(per_part=True),
)
_FEW_FEATURES = (
    Candidate(),
    Candidate(schedule=EXPECTED_COST),
    Candidate(schedule=MIDDLE_MARGIN),
    Candidate(per_part=True),
)
# With a decision that is not a label, such as reject, the start is the additive loss.
_REJECT_MANY_FEATURES = (
    Candidate(schedule=PATIENT),
    Candidate(1.0, schedule=WIDE_MARGIN),
    Candidate(),
)
_REJECT_FEW_FEATURES = (
    Candidate(schedule=PATIENT),
    Candidate(schedule=replace(EXPECTED_COST, sharpening=PATIENT.sharpening)),
    Candidate(),
)
_NO_MARGINALS = (
    Candidate(then_hinge=True, schedule=SMALL_STEPS),
    Candidate(schedule=SMALL_STEPS),
    Candidate(then_hinge=True),
    Candidate(),
    Candidate(then_hinge=True, schedule=UNIT_MARGIN),
)
# A network learns the most in its start. What follows may only adjust it.
_NETWORK = (Candidate(), Candidate(schedule=Schedule("slow margin", 3.5, (1.0,), pace=0.1)))
# On a grid the ramp can wear away a network's thin objects, so it has to prove itself.
_NETWORK_NO_MARGINALS = (
    Candidate(then_hinge=True),
    Candidate(),
    Candidate(then_hinge=True, schedule=SMALL_STEPS),
)
# A loss under this share of the best constant's leaves little room for wrong labels, or for another
# model to do better.
NEARLY_SOLVED = 0.125
# If even a sample gets there, all the data need only a short way to the wide margin.
SHORT_WAY = Candidate(
    1.0, schedule=Schedule("wide margin", 3.5, (1.0,), pace=0.7, tol=0.6), share_of_epochs=0.5
)


def shortcut(problem: Problem, settings: Settings, loss_on_sample: float) -> Candidate | None:
    """A candidate that may stand for the whole table, given the first trial's held-back loss."""
    if candidates(problem, settings) is not _MANY_FEATURES or not settings.first_choice.stochastic:
        return None
    if loss_on_sample > NEARLY_SOLVED * problem.constant_loss:
        return None
    # Missing labels are filled in by the model, which takes more epochs.
    is_mostly_labelled = 2 * problem.n_labelled >= problem.summary.n_parts
    return SHORT_WAY if is_mostly_labelled else _MANY_FEATURES[0]


def candidates(problem: Problem, settings: Settings) -> tuple[Candidate, ...]:
    """The table for this problem. Without trials, its first row is taken."""
    structure, predictor = problem.structure, problem.predictor
    if not settings.target.annealed:
        return (Candidate(),)
    n_classes, n_decisions = problem.tables.task_cost.shape
    if not structure.has_marginals:
        # The hinge has no use for a decision that is not a label.
        if n_classes != n_decisions:
            return tuple(row for row in _NO_MARGINALS if not row.then_hinge)
        return _NO_MARGINALS if predictor.scorer.convex else _NETWORK_NO_MARGINALS
    if not predictor.scorer.convex:
        return _NETWORK
    if n_classes != n_decisions and structure.has_pairwise:
        return _REJECT_FEW_FEATURES if problem.has_few_features else _REJECT_MANY_FEATURES
    if not problem.has_few_features:
        return _MANY_FEATURES
    if settings.asked_solver is None:
        return _FEW_FEATURES
    # Whoever names a solver wants it run, so a ramp leads.
    return (Candidate(schedule=MIDDLE_MARGIN), *_FEW_FEATURES[:2])
