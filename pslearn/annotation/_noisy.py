"""Labels that are wrong at a known rate, or by a mixing matrix that is estimated."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pslearn._data import Packed
from pslearn._storage import require
from pslearn.annotation._channel import check_probability
from pslearn.annotation._labels import show
from pslearn.annotation._matrices import MatrixChannel
from pslearn.annotation._relabelling import Relabeller, Trainer
from pslearn.annotation._theory import stochastic
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels

# The model that finds the anchors is trained as if this share of the labels were drawn at random.
# One that believes every label gives a whole class to the label that it is often mistaken for.
_SUPPOSED_NOISE = 0.4
_HELPER_REGULARIZATION = 5.0
_ANCHOR_SHARE = 0.3  # of the parts that a model gives to a class
_FEWEST_ANCHORS = 20
_STANDARD_ERRORS = 1.0  # taken off each class's rate
_LEAST_DIAGONAL = 0.51  # keeps the matrix invertible, and each class under its own name


class Noisy(MatrixChannel):
    """Some labels are wrong: at a known rate and at random, or in a way to be estimated.

    Parameters
    ----------
    rate : float or "auto"
        The probability of a wrong label, which is then any other class alike. With c classes it
        must not be (c - 1) / c, where labels say nothing. With ``"auto"``, `fit` estimates the
        mixing matrix from the labels of the parts that a model is surest of. That assumes that
        each class has parts whose features leave no doubt, and is labelled rightly more often
        than not. Where classes overlap everywhere, the overlap is taken for noise.

    Attributes
    ----------
    matrix_ : ndarray of shape (c, c)
        With ``"auto"``: ``[z, y]`` is the estimated probability of the label z for the class y.
    rate_ : float
        With ``"auto"``: the estimated share of wrong labels.
    classes_ : list of c labels
        With ``"auto"``: the order of the matrix.

    Examples
    --------
    >>> Noisy(0.25).virtual_labels(["no", "yes"]).tolist()
    [[1.5, -0.5], [-0.5, 1.5]]
    """

    matrix_: np.ndarray
    rate_: float
    classes_: list[Any]

    def __init__(self, rate: float | str) -> None:
        self.rate = rate
        self.validate()

    def validate(self) -> None:
        if not self._is_auto():
            check_probability("The rate of Noisy, unless it is 'auto',", self.rate)

    def _is_auto(self) -> bool:
        return isinstance(self.rate, str) and self.rate == "auto"

    def _complete(self) -> None:
        super()._complete()
        if hasattr(self, "matrix_"):
            require(self.matrix_.shape == (len(self.classes_),) * 2, "the estimated matrix")
            stochastic(self.matrix_ if self.classes_ else [[1]])

    def _with_matrix(self, matrix: np.ndarray, classes: list[Any]) -> Self:
        fitted = copy.copy(self)
        fitted.matrix_, fitted.classes_, fitted.rate_ = matrix, classes, 0.0
        return fitted

    def stand_in(self) -> Self | None:
        return self._with_matrix(np.zeros((0, 0)), []) if self._is_auto() else None

    def relabellers(
        self, unique: UniqueLabels, counts: np.ndarray, true_counts: np.ndarray | None
    ) -> list[Relabeller]:
        return [_Estimated(self, unique, counts) if self._is_auto() else Relabeller(self, unique)]

    def _estimate(self, classes: list[Any]) -> np.ndarray:
        """The estimated matrix, in which a class that the fit did not have is never wrong."""
        if not hasattr(self, "matrix_"):
            raise ValueError(
                f"{self!r} has no matrix yet. It is estimated in an estimator's fit, and not "
                "inside Sources. Use annotation_ of a fitted estimator, or give a rate."
            )
        matrix, place = np.eye(len(classes)), {value: k for k, value in enumerate(classes)}
        if not place.keys() >= set(self.classes_):
            raise ValueError(f"The matrix was estimated for the classes {show(self.classes_)}.")
        at = np.array([place[value] for value in self.classes_], dtype=np.intp)
        matrix[np.ix_(at, at)] = self.matrix_
        return matrix

    def _probabilities(self, n_classes: int) -> tuple[float, float]:
        """(a, b) such that M = aI + bJ."""
        if n_classes == 1:
            return 1.0, 0.0
        other = float(self.rate) / (n_classes - 1)
        return 1 - float(self.rate) - other, other

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        if self._is_auto():
            return classes, self._estimate(classes)
        a, b = self._probabilities(len(classes))
        return classes, np.where(np.eye(len(classes), dtype=bool), max(a + b, 0), b)

    def rows(self, unique: UniqueLabels) -> LabelRows:
        if self._is_auto():
            return super().rows(unique)
        c = len(unique.classes)
        a, b = self._probabilities(c)
        if abs(a) < 1e-6:
            raise ValueError(
                f"{self!r} is singular with {c} classes: at the rate {c - 1}/{c}, every class "
                "gives every label equally often, so the labels say nothing. Give a lower rate."
            )
        mask = unique.mask()
        return LabelRows((mask - b) / a, np.where(mask, max(a + b, 0), b))

    def _virtual(self, unique: UniqueLabels, proper: bool) -> np.ndarray:
        virtual = self.rows(unique).virtual
        if proper or self._is_auto():
            return virtual
        # Past the singular rate, a label speaks against its class.
        return (unique.mask() == (self._probabilities(len(unique.classes))[0] > 0)).astype(
            np.float64
        )


@dataclass(frozen=True, eq=False)
class _Estimated(Relabeller):
    """Estimates the mixing matrix. The labels keep their codes."""

    channel: Noisy
    counts: np.ndarray

    def fit(self, batch: Packed, trainer: Trainer) -> Self:
        unique, known = self.unique, batch.codes > 0
        matrix, mask = np.eye(len(unique.classes)), unique.mask()
        if known.sum() >= _FEWEST_ANCHORS:
            shares = (self.counts @ mask + 1) / (self.counts.sum() + len(matrix))
            supposed = (1 - _SUPPOSED_NOISE) * matrix + _SUPPOSED_NOISE * shares[:, None]
            wary = Relabeller(self.channel._with_matrix(supposed, unique.classes), unique)
            helper = trainer.cross_fit(
                batch, wary.targets(batch), regularization=_HELPER_REGULARIZATION
            )
            if not trainer.expired:
                written = mask.argmax(axis=1)[batch.codes[known] - 1]
                weights = np.repeat(batch.weights_of(batch.everything), batch.lengths)[known]
                matrix = estimate_matrix(written, helper.predict_proba(batch)[known], weights)
        fitted = self.channel._with_matrix(matrix, unique.classes)._fitted(unique, self.counts)
        fitted.rate_ = float(1 - matrix.diagonal() @ fitted.prior_)
        return replace(self, channel=fitted)


def estimate_matrix(
    labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """``[z, y]``, from the labels of the parts that a model is surest have class y.

    These are the anchor points of Liu and Tao (2016). The model must not have seen those parts.
    """
    c = probabilities.shape[1]
    sizes = np.bincount(probabilities.argmax(axis=1), minlength=c)
    matrix = np.eye(c)
    for y in np.flatnonzero(sizes >= _FEWEST_ANCHORS):
        n = max(int(_ANCHOR_SHARE * sizes[y]), _FEWEST_ANCHORS)
        anchors = np.argpartition(-probabilities[:, y], n - 1)[:n]
        written = np.bincount(labels[anchors], weights[anchors], c)
        wrong = written / written.sum() * (np.arange(c) != y)
        # Where classes overlap, anchors overstate the rate, and too much correction does harm.
        seen = min(wrong.sum(), 1.0)
        rate = np.clip(
            seen - _STANDARD_ERRORS * np.sqrt(seen * (1 - seen) / n), 0, 1 - _LEAST_DIAGONAL
        )
        matrix[:, y] = wrong * rate / max(seen, 1e-9)
        matrix[y, y] = 1 - matrix[:, y].sum()
    # No label may be impossible, since held-out data has more of them than the anchors do.
    return 0.999 * matrix + 0.001 / c
