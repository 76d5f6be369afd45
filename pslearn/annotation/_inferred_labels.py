"""Labels for single items, from those about whole sequences. These are heuristics.

The likelihood and the hinge sum or search under a constraint exactly. But a cost needs a label
for each item, and from a flat start an order can give nearly every item to one class. So helper
models first say what each item probably is.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._automata import FREE, Constraints
from pslearn._data import Packed
from pslearn.annotation._constraint_counts import ConstraintCounts
from pslearn.annotation._gaussians import log_densities, principal_components
from pslearn.annotation._labels import show
from pslearn.annotation._relabelling import Helper, Relabeller, Targets, Trainer
from pslearn.annotation._timestamps import between_stamps
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels

_FEWEST_LOCATED = 0.1  # sequences with located labels for each stretch, to keep a chain on course
_LEAN = 0.3  # nats that an item pays for leaving its aligned label
_ANNEALING = np.append(np.geomspace(30, 1, 8), [1, 1])  # factors on the temperature, by round
_LONG = 128  # items, beyond which an aligned order becomes stamps


class _FaceValue:
    def rows(self, unique: UniqueLabels) -> LabelRows:
        return unique.at_face_value()

    def read_examples(self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray) -> None:
        return None


def constraint_relabellers(unique: UniqueLabels, counts: ConstraintCounts) -> list[Relabeller]:
    if counts.n_stretches and len(unique.classes) == 1:
        raise ValueError(
            f"y names only the class {show(unique.classes[0])}, which would always be predicted. "
            "Beside Contains, give sequences that lack it, with the label that their items have."
        )
    if counts.n_segments:
        length = counts.n_ordered / counts.n_segments
        return [_AlignedOrders(_FaceValue(), unique, temperature=length ** (1 / 3))]
    is_adrift = counts.n_located < _FEWEST_LOCATED * counts.n_stretches
    return [(_Spread if is_adrift else _Inferred)(_FaceValue(), unique)]


@dataclass(frozen=True, eq=False)
class _Inferred(Relabeller):
    """An item's cost is the one that a chain expects, which has learned by the likelihood."""

    helper: Helper | None = None

    @property
    def name(self) -> str:
        return "each item's probabilities, given its sequence's labels"

    def fit(self, batch: Packed, trainer: Trainer) -> Self:
        return replace(self, helper=trainer.fit(batch, self._as_given(batch)))

    def transform(self, batch: Packed) -> Targets:
        if self.helper is None:
            return self._with_probabilities(batch, self._posterior(batch, 0.0))
        return self._with_probabilities(
            batch, self.helper.predict_proba(batch, self._as_given(batch))
        )

    def reference(self, batch: Packed) -> Targets:
        """Outside the automata, only the labels that are exact."""
        given = self._as_given(batch)
        counts = _constrained(batch) | ~self._is_inexact(batch)
        return given._replace(codes=given.codes * counts)

    def learned(self, scores: dict[Relabeller, float]) -> None:
        return None

    def _as_given(self, batch: Packed) -> Targets:
        return Targets(batch.codes, self.channel.rows(self.unique), None, batch.constraints)

    def _is_inexact(self, batch: Packed) -> NDArray[np.bool_]:
        rows = self.channel.rows(self.unique)
        assert rows.candidates is not None
        return np.append(False, rows.candidates)[batch.codes]

    def _scores(self, batch: Packed, scores: NDArray | float) -> NDArray[np.float32]:
        """These, with the items' own evidence."""
        likelihood = self.channel.rows(self.unique).likelihood
        with np.errstate(divide="ignore"):
            evidence = np.log(
                np.vstack([np.ones(likelihood.shape[1]), likelihood]), dtype=np.float32
            )
        return (evidence[batch.codes] + scores).astype(np.float32)

    def _posterior(self, batch: Packed, scores: NDArray | float) -> NDArray[np.float32]:
        return _automata(batch).marginals(batch.offsets, self._scores(batch, scores))

    def _with_probabilities(
        self, batch: Packed, probabilities: NDArray, lean: float = 0
    ) -> Targets:
        """Each item whose label leaves a choice gets a row of its own."""
        shared, parts = self.channel.rows(self.unique), np.flatnonzero(self._is_inexact(batch))
        codes, own = batch.codes.copy(), probabilities[parts]
        likelihood = shared.likelihood[codes[parts] - 1] * np.exp(lean * own)
        codes[parts] = len(shared.virtual) + 1 + np.arange(len(parts))
        rows = LabelRows(
            np.vstack([shared.virtual, own], dtype=np.float32),
            np.vstack([shared.likelihood, likelihood], dtype=np.float32),
        )
        return Targets(codes, rows, None, batch.constraints)


@dataclass(frozen=True, eq=False)
class _Spread(_Inferred):
    """From every item sharing its sequence's label, rounds of EM with a model of single items.

    For a stretch that is the noisy-or. A chain would rather explain the label by the sequence's
    first item, or by its length.
    """

    shares: NDArray | None = None  # of the classes, among the helper's labels
    # Neighbouring items are far from independent, so the longer the segments, the less each says.
    temperature: float = 1.0

    n_rounds: ClassVar[int] = 16
    strength: ClassVar[float] = 25.0  # of the helper's penalty, against the default
    per_part = True

    @property
    def regularization(self) -> float:
        return 2.0

    def fit(self, batch: Packed, trainer: Trainer) -> Self:
        fitted = self
        for k in range(self.n_rounds):
            scores = fitted._item_scores(batch) if k else self._first_scores(batch, trainer)
            probabilities = self._posterior(batch, scores)
            targets = self._with_probabilities(batch, probabilities)._replace(constraints=None)
            helper = trainer.fit(batch, targets, per_part=True, regularization=self.strength)
            if trainer.expired:
                break
            shares = probabilities[batch.codes > 0].sum(axis=0) + 1
            fitted = replace(self, helper=helper, shares=shares)
        return fitted

    def transform(self, batch: Packed) -> Targets:
        return self._with_probabilities(batch, self._posterior(batch, self._item_scores(batch)))

    def _first_scores(self, batch: Packed, trainer: Trainer) -> NDArray | float:
        return 0.0

    def _item_scores(self, batch: Packed) -> NDArray | float:
        if self.helper is None or self.shares is None:
            return 0.0
        probabilities = self.helper.predict_proba(replace(batch, allowed=None))
        prior = self._power(batch, probabilities) * np.log(self.shares)
        return (np.log(probabilities + 1e-30) + prior) / self.temperature

    def _power(self, batch: Packed, probabilities: NDArray) -> NDArray | float:
        """Of the class shares, in each item's score.

        Once one item surely explains a sequence's label, nothing else would take back the marks
        that its neighbours got in the first rounds. So the common class then gains a little.
        """
        assert self.shares is not None
        marked, lengths = 1 - probabilities[:, self.shares.argmax()], batch.lengths
        surest = np.maximum.reduceat(marked, batch.offsets[:-1][lengths > 0])
        return 0.3 * np.repeat(surest**4, lengths[lengths > 0])[:, None]


@dataclass(frozen=True, eq=False)
class _AlignedOrders(_Spread):
    """The same from even spacing, for orders."""

    n_rounds = 8
    per_part = False

    @property
    def regularization(self) -> float:
        return 1.0

    @property
    def name(self) -> str:
        return "the orders, aligned"

    def transform(self, batch: Packed) -> Targets:
        scores = self._item_scores(batch)
        targets = self._with_probabilities(batch, self._posterior(batch, scores), _LEAN)
        is_long = np.repeat(batch.lengths > _LONG, batch.lengths) & _constrained(batch)
        if self.helper is None or not is_long.any():
            return targets
        # A pass under a long order takes length x segments, and the example cannot be cut apart.
        path = _automata(batch).argmax(batch.offsets, self._scores(batch, scores))
        borders = _borders(path, batch)
        stamps, middles = np.full(len(path), -1), (borders[:-1] + borders[1:]) // 2
        stamps[middles] = np.where(is_long[middles], path[middles], -1)
        stamped = between_stamps(stamps, batch.offsets, len(self.unique.classes))
        return targets._replace(constraints=stamped.or_else(_automata(batch)))

    def _first_scores(self, batch: Packed, trainer: Trainer) -> NDArray | float:
        """From EM with Gaussians, if there are dense features.

        A classifier keeps a class that was given its neighbour's items. A density pays for being
        spread over both, and so lets go of them. Either of the two starts may end in a poor
        optimum, which its likelihood shows.
        """
        known = batch.codes > 0
        if not (batch.rows.n_dense and known.any()):
            return 0.0
        components = principal_components(batch.rows.dense[known])

        def ended(probabilities: NDArray, factors: NDArray) -> tuple[float, NDArray]:
            scores = np.zeros(probabilities.shape, np.float32)
            for temperature in self.temperature * factors:
                densities = log_densities(components, probabilities[known])
                scores[known] = (densities - densities.max(axis=1, keepdims=True)) / temperature
                probabilities = self._posterior(batch, scores)
                if trainer.expired:
                    break
            return float(np.vdot(probabilities[known], densities)), scores

        flat = self._posterior(batch, 0.0)
        runs = (
            ended(self._evenly_spaced(batch, flat), np.ones(len(_ANNEALING))),
            ended(flat, _ANNEALING),
        )
        return max(runs, key=lambda run: run[0])[1]

    def _evenly_spaced(self, batch: Packed, flat: NDArray) -> NDArray[np.float32]:
        """Probabilities that give the segments of each order one length, from those of no model."""
        found = flat.copy()
        path = _automata(batch).argmax(batch.offsets, self._scores(batch, np.log(found + 1e-30)))
        starts = _borders(path, batch)[:-1]
        firsts = np.searchsorted(starts, batch.offsets)
        parts = np.flatnonzero(_constrained(batch) & self._is_inexact(batch))
        own = np.searchsorted(batch.offsets, parts, "right") - 1
        segments = (parts - batch.offsets[own]) * np.diff(firsts)[own] // batch.lengths[own]
        found[parts] = np.eye(found.shape[1])[path[starts[firsts[own] + segments]]]
        return found

    def _power(self, batch: Packed, probabilities: NDArray) -> float:
        """Each item's probabilities hold the shares, so a common class would gain on all."""
        return -1.0


def _borders(path: NDArray, batch: Packed) -> NDArray[np.int64]:
    return np.union1d(np.flatnonzero(np.diff(path)) + 1, batch.offsets)


def _automata(batch: Packed) -> Constraints:
    return batch.constraints or Constraints.concatenate([len(batch.rows)])


def _constrained(batch: Packed) -> NDArray[np.bool_]:
    return _automata(batch).switches != FREE
