"""The one judge and the one rule: held-out scores on what the user said, and who wins by them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pslearn._automata import FREE
from pslearn._data import Examples, Packed, offsets_of
from pslearn._losses import cost_unit, is_hamming, widened
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn._training.calibration import fit_temperature
from pslearn._training.problem import Problem
from pslearn.annotation import joins

# Errors are few and come in steps, so this share of the log loss steadies them.
_LOG_LOSS_SHARE = 1 / 6
# A gain is noise, however steady, below this share of the loss plus this share of an error's cost.
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_COST = 0.005, 0.001
# The cost of a false entity; a missed one costs 2 less this. It is one less the F1, made linear
# about this value. The F1 itself is so low against wrong labels that false entities would be free.
_FALSE_ENTITY = 0.5
_RUN = 64  # labels of a long example that count as one observation


@dataclass(frozen=True, eq=False)
class Score:
    """Sums over each held-out observation. The loss is ``errors.sum() / sizes.sum()``."""

    errors: NDArray[np.float64]
    sizes: NDArray[np.float64]
    log_losses: NDArray[np.float64]
    temperature: float
    mean_cost: float  # of a label
    mean_log_loss: float
    unit: float  # the cost of an error

    @property
    def loss(self) -> float:
        return float(self.errors.sum() / max(self.sizes.sum(), 1e-12))

    @property
    def steady_loss(self) -> float:
        return float((self.errors + self.log_losses).sum() / max(self.sizes.sum(), 1e-12))

    def z_score(self, other: "Score") -> float:
        """By how many standard errors this loss lies above the other."""
        gap = self.steady_loss - other.steady_loss
        spread = np.linalg.norm(self._influences() - other._influences() + gap / len(self.sizes))
        negligible = _NEGLIGIBLE_SHARE * abs(other.steady_loss) + _NEGLIGIBLE_COST * self.unit
        return gap / math.hypot(spread, negligible)

    def _influences(self) -> NDArray[np.float64]:
        residuals = self.errors + self.log_losses - self.steady_loss * self.sizes
        return residuals / max(self.sizes.sum(), 1e-12)


def first_not_worse(scores: Sequence[Score]) -> int:
    """The one-standard-error rule: the first that is not clearly worse than the best.

    One that scores worse than an earlier one is passed over, however uncertain its score.
    """
    losses = np.array([score.steady_loss for score in scores])
    best, gains = scores[int(losses.argmin())], losses <= np.minimum.accumulate(losses)
    return next(k for k, score in enumerate(scores) if gains[k] and score.z_score(best) <= 1)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One fold's labels, with the features and any pins that a prediction would have."""

    problem: Problem
    groups: NDArray[np.intp]  # for each part; copies share theirs
    background: int | None = None  # a class that is the absence of an entity
    tags: list[str] | None = None  # the classes, if they are span tags and "O"
    pins: Packed | None = None  # the same examples, whose tables have the evidence

    def under(self, predictor: Predictor) -> "HeldOut":
        return replace(self, problem=replace(self.problem, predictor=predictor))

    def errors(self, w: NDArray, temperature: float, by_marginals: bool) -> NDArray[np.float64]:
        """Three rows: each observation's errors, size and cost."""
        problem, tables = self.problem, self.problem.tables
        data, examples = next(problem.batches())
        if not problem.structure.has_part_codes:
            return self._errors_by_table(w)
        if by_marginals:
            decided = (self._marginals(w, temperature) @ tables.task_cost).argmin(axis=1)
        else:
            pinned, table = self._pinned(temperature)
            decided = problem.predictor.decode(pinned, w, examples, table=table)
        codes = data.codes_of(examples)
        errors = costs = tables.cost[codes, decided] + tables.cost_offset[codes]
        sizes = (codes > 0) * 1.0
        if self.background is not None and is_hamming(tables.task_cost):
            counts = self._entities(codes, decided, offsets_of(data.lengths[examples]))
            errors, sizes = _entity_errors(*counts, cost_unit(tables))
        rows = np.array([errors, sizes, costs])
        if data.constraints is not None:
            # No label of one part says what a constraint does. It counts as one, kept or broken.
            parts, firsts, own = self._constrained
            rows[:, parts & (tables.virtual.max(axis=1) < 1)[codes]] = 0
            path = np.zeros(len(data.rows), np.int32)
            path[data.parts(examples)] = np.minimum(decided, len(tables.task_cost))
            exact = np.eye(len(tables.task_cost) + 1, len(tables.task_cost), dtype=bool)
            broken = data.constraints.dead_ends(data.offsets, path, exact)[own] >= 0
            rows[:, firsts] += broken, np.ones(len(own)), broken
        return np.array([self._totals(values) for values in rows])

    def _errors_by_table(self, w: NDArray) -> NDArray[np.float64]:
        """The same where only the predictor can read the labels, as in a table of many."""
        problem, tables = self.problem, self.problem.tables
        costs = problem.errors(w, lambda _: tables.cost + tables.cost_offset[:, None])
        if self.background is None or not is_hamming(tables.task_cost):
            return np.array([costs, np.full(len(costs), problem.n_labelled / len(costs)), costs])
        k, known = len(tables.task_cost), tables.virtual.any(axis=1, keepdims=True) * 1.0
        is_entity = np.arange(k) != self.background
        by_class = tables.virtual * is_entity
        entities = np.repeat(by_class.sum(axis=1, keepdims=True), k, axis=1)
        true = problem.errors(w, lambda _: entities)
        claimed = problem.errors(w, lambda _: known * is_entity)
        hits = problem.errors(w, lambda _: by_class)
        return np.array([*_entity_errors(true, claimed, hits, cost_unit(tables)), costs])

    def _entities(
        self, codes: NDArray, decided: NDArray, offsets: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        """By part: the true and the predicted entities, and the hits. They are spans where every
        label is at hand, and otherwise tokens, counted as the channel corrects them."""
        virtual, outside = self.problem.tables.virtual, self.background
        claimed = (codes > 0) & (decided != outside)
        if self.tags is None or not codes.all() or self.problem.summary.corrects:
            hits = claimed * virtual[codes, decided]
            return (codes > 0) - virtual[codes, outside], claimed * 1.0, hits
        true, joined = virtual.argmax(axis=1)[codes], joins(self.tags)
        opens = [
            np.append(True, ~joined[own[:-1], own[1:]] | (own[1:] == outside))
            for own in (true, decided)
        ]
        for own in opens:
            own[offsets[:-1]] = True
        span = np.cumsum(opens[0]) - 1
        differs = (
            (true != decided)
            | (opens[0] != opens[1])
            | np.append(opens[0][1:] != opens[1][1:], False)
        )
        entities = opens[0] & (true != outside)
        is_right = (np.bincount(span, differs) == 0)[span]
        return entities * 1.0, (opens[1] & claimed) * 1.0, (entities & is_right) * 1.0

    def log_losses(self, w: NDArray, temperature: float) -> NDArray[np.float64]:
        problem = self.problem
        if not problem.structure.has_part_codes:
            return problem.log_losses(w, temperature)
        data, examples = next(problem.batches())
        codes = data.codes_of(examples)
        known, losses = np.flatnonzero(codes), np.zeros(len(codes))
        likelihood = np.exp(problem.tables.evidence).astype(np.float32)[codes[known]]
        seen = np.einsum("vk,vk->v", self._marginals(w, temperature)[known], likelihood)
        losses[known] = -np.log(seen + 1e-6)  # one impossible label must not decide
        if data.constraints is not None:
            parts, firsts, own = self._constrained
            losses[parts] = 0
            losses[firsts] = self._surprises(own, w, temperature)
        return self._totals(losses)

    @cached_property
    def _constrained(self) -> tuple[NDArray[np.bool_], NDArray[np.int64], Examples]:
        """The held-out parts that have an automaton, each example's first, and the examples."""
        data, examples = next(self.problem.batches())
        assert data.constraints is not None
        parts, lengths = (
            data.constraints.switches[data.parts(examples)] != FREE,
            data.lengths[examples],
        )
        firsts = np.cumsum(lengths) - lengths
        return parts, firsts[parts[firsts]], examples[parts[firsts]]

    def _surprises(self, examples: Examples, w: NDArray, temperature: float) -> NDArray[np.float64]:
        """-log P(all that an example's labels say)."""
        predictor, data = self.problem.predictor, next(self.problem.batches()).data
        assert isinstance(predictor, CompiledPredictor)
        predictor = predictor.with_structure(predictor.structure.without_beam())
        evidence = widened(self.problem.tables.evidence * temperature, predictor.structure.n_states)
        free = predictor.soft_maxima(data, w, examples, temperature)
        given = predictor.soft_maxima(data.conditioned(), w, examples, temperature, evidence)
        return (free - given) / temperature

    def _pinned(self, temperature: float) -> tuple[Packed, NDArray | None]:
        if self.pins is None:
            return next(self.problem.batches()).data, None
        evidence = self.problem.tables_of(self.pins).evidence * temperature
        return self.pins, widened(evidence, self.problem.structure.n_states)

    def _marginals(self, w: NDArray, temperature: float) -> NDArray:
        (data, table), problem = self._pinned(temperature), self.problem
        examples, n_classes = next(problem.batches()).examples, len(problem.tables.task_cost)
        return problem.predictor.class_probabilities(
            data, w, n_classes, temperature, examples, table
        )

    def _totals(self, by_part: NDArray) -> NDArray:
        observations, weights = self._observations
        return np.bincount(observations, by_part * weights)

    @cached_property
    def _observations(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        data, examples = next(self.problem.batches())
        lengths, seen = data.lengths[examples], np.cumsum(data.codes_of(examples) > 0)
        runs = (seen - np.repeat(seen[np.cumsum(lengths) - lengths], lengths)) // _RUN
        keys = self.groups[data.parts(examples)] * (runs.max() + 1) + runs
        return np.unique(keys, return_inverse=True)[1], np.repeat(
            data.weights_of(examples), lengths
        )


def _entity_errors(
    true: NDArray, claimed: NDArray, hits: NDArray, unit: float
) -> tuple[NDArray, NDArray]:
    """The errors and the sizes. A miss costs more, since a model that finds nothing errs little."""
    errors = _FALSE_ENTITY * (claimed - hits) + (2 - _FALSE_ENTITY) * (true - hits)
    return unit * errors, 2 * np.maximum(true, 0)


def score(fits: list[tuple[HeldOut, NDArray]], by_marginals: bool, near: float = 1.0) -> Score:
    """Of weights on their folds. ``near`` is a guess at their temperature."""
    # As a model holds them, which also decides whether a beam searches.
    fits = [
        (
            held,
            w.astype(np.float32, copy=False)
            if isinstance(held.problem.predictor, CompiledPredictor)
            else w,
        )
        for held, w in fits
    ]
    temperature, log_losses = fit_temperature(
        lambda t: np.concatenate([held.log_losses(w, t) for held, w in fits]), near
    )
    errors, sizes, costs = np.hstack(
        [held.errors(w, temperature, by_marginals) for held, w in fits]
    )
    tables, n = fits[0][0].problem.tables, sum(held.problem.n_labelled for held, _ in fits)
    # Where a decision such as reject has a cost, the classes' probabilities say little about it.
    n_classes, n_decisions = tables.task_cost.shape
    share = _LOG_LOSS_SHARE * cost_unit(tables) * (n_classes == n_decisions)
    return Score(
        errors,
        sizes,
        share * log_losses,
        temperature,
        costs.sum() / n,
        log_losses.sum() / n,
        cost_unit(tables),
    )
