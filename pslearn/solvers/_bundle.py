"""A piecewise linear model that lies below a convex risk, kept within a budget of bytes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pslearn._core.bundle import Plane, combine, products, solve_simplex
from pslearn.solvers._risk import Vector

MAX_PLANES = 256
MAX_IDLE = 50  # iterations for which an unused plane is kept
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Proposal:
    """The minimiser of ``alpha/2 |w|^2 + model(w) + mu/2 |w - point|^2``, not yet formed."""

    mu: float
    objective: float  # alpha/2 |w|^2 + model(w)
    mixture: Vector  # the dual solution: a weight per plane
    products: Vector  # each plane's free part times w
    signed: Vector  # w's sign-constrained part


class Bundle:
    """The model ``max_i offsets[i] + slope_i . w``, and the point from which steps are taken.

    Problems over the model are solved in the dual, through the slopes' Gram matrix, so their cost
    does not depend on the number of weights. A slope has two parts. Its free part is a stored
    plane plus the ``tilt`` that all share. Its sign-constrained part is a row of a dense table,
    because which of those weights count in the Gram matrix changes as the dual is solved.
    """

    def __init__(
        self, point: Vector, alpha: float, signed: NDArray[np.int64], max_bytes: int
    ) -> None:
        self.point = point
        self._alpha = alpha
        self._signed = signed
        self._max_bytes = max_bytes
        self._free_square = float(point @ point - point[signed] @ point[signed])
        self._planes: list[Plane] = []
        self._tilt: list[Plane] = []  # none or one
        self._gram = np.empty((0, 0))
        self._signed_slopes = np.empty((0, len(signed)))
        self._offsets = np.empty(0)
        self._products = np.empty(0)  # of the free parts with the point
        self._mixtures = np.empty((2, 0))  # the last dual solutions: of the bound, of the step
        self._idle = np.empty(0)

    def __len__(self) -> int:
        return len(self._planes)

    @property
    def nbytes(self) -> int:
        return sum(plane.nbytes for plane in self._planes + self._tilt) + self._signed_slopes.nbytes

    @property
    def penalty(self) -> float:
        """The regulariser at the point."""
        signed = self.point[self._signed]
        return self._alpha / 2 * (self._free_square + float(signed @ signed))

    def add(self, offset: float, slope: Vector) -> None:
        """Add the plane ``offset + slope . w``."""
        free, signed = self._split(slope)
        plane = Plane(free, *self._tilt)
        self._idle = np.where(self._mixtures.any(axis=0), 0, self._idle + 1)
        self._keep(self._idle <= MAX_IDLE)
        self._make_room(plane.nbytes + signed.nbytes)
        row = self._times([*self._planes, plane], free)
        if not np.isfinite(row).all() or not np.isfinite(signed).all():
            raise ValueError(
                "the risk's gradient is not finite, or is huge: check the data's scale"
            )
        weight = np.full(2, 0.0 if self._planes else 1.0)
        self._append(plane, row, signed, offset, self._times([plane], self.point)[0], weight)

    def shift(self, offset: float, slope: Vector) -> None:
        """Add ``offset + slope . w`` to every plane."""
        free, signed = self._split(slope)
        cross = self._times(self._planes, free)
        self._gram += cross[:, None] + cross + free @ free
        self._signed_slopes += signed
        self._offsets += offset
        self._products += free @ self.point
        total = np.empty_like(free)
        combine(self._tilt, np.ones(len(self._tilt)), 1.0, free, total)
        self._tilt = [Plane(total)]

    def lower_bound(self, tol: float) -> float:
        """A value that the objective cannot go below, within ``tol`` of the model's best."""
        mixture = self._solve(0.0, self._mixtures[0], tol)
        # Every mixture gives a valid bound, however roughly the dual was solved. Only rounding in
        # the sum of slopes, which nearly cancel, could spoil it.
        length = float(mixture @ np.sqrt(np.abs(self._gram.diagonal())))
        rounding = 8 * _EPSILON * length**2 / self._alpha
        return self._dual(0.0, mixture) / self._alpha - rounding

    def propose(self, mu: float, tol: float) -> Proposal:
        """Minimise over the model, plus a proximal term of strength ``mu``."""
        mixture = self._solve(mu, self._mixtures[1], tol)
        sigma = self._alpha + mu
        signed = np.maximum(self._pull(mu, mixture), 0) / sigma
        free = (mu * self._products - self._gram @ mixture) / sigma
        with_point = (mu * self._free_square - mixture @ self._products) / sigma
        square = (mu * with_point - mixture @ free) / sigma + signed @ signed
        model = (self._offsets + free + self._signed_slopes @ signed).max()
        return Proposal(mu, self._alpha / 2 * square + model, mixture.copy(), free, signed)

    def move(self, proposal: Proposal, share: float) -> None:
        """Move the point, in place, this share of the way to the proposal."""
        sigma = self._alpha + proposal.mu
        signed = (1 - share) * self.point[self._signed] + share * proposal.signed
        self.point[self._signed] = 0
        factors = np.append(proposal.mixture, np.ones(len(self._tilt))) * (-share / sigma)
        scale = 1 - share * self._alpha / sigma
        self._free_square = combine(
            self._planes + self._tilt, factors, scale, self.point, self.point
        )
        self.point[self._signed] = signed
        self._products += share * (proposal.products - self._products)

    def _split(self, slope: Vector) -> tuple[Vector, Vector]:
        signed = slope[self._signed]
        if signed.size:
            slope = slope.copy()
            slope[self._signed] = 0
        return slope, signed

    def _times(self, planes: list[Plane], vector: Vector) -> Vector:
        result = products(planes + self._tilt, vector)
        return result[:-1] + result[-1] if self._tilt else result

    # With sigma = alpha + mu and v = mu * point - mixture . slopes, the minimiser is v / sigma
    # with its constrained part clipped at zero. The dual is then piecewise quadratic.

    def _pull(self, mu: float, mixture: Vector) -> Vector:
        """The sign-constrained part of v."""
        return mu * self.point[self._signed] - mixture @ self._signed_slopes

    def _linear(self, mu: float) -> Vector:
        return (self._alpha + mu) * self._offsets + mu * self._products

    def _dual(self, mu: float, mixture: Vector) -> float:
        """Sigma times the dual objective, less terms that are constant, and zero at mu = 0."""
        kept = np.maximum(self._pull(mu, mixture), 0)
        return float(mixture @ (self._linear(mu) - self._gram @ mixture / 2) - kept @ kept / 2)

    def _solve(self, mu: float, mixture: Vector, tol: float) -> Vector:
        """Maximise the dual in place: one QP, or Newton's method over its quadratic pieces."""
        tol *= self._alpha + mu
        if not self._signed.size:
            solve_simplex(self._gram, self._linear(mu), mixture, tol)
            return mixture
        value = self._dual(mu, mixture)
        for _ in range(30):
            kept = self._pull(mu, mixture) >= 0
            slopes = self._signed_slopes[:, kept]
            linear = self._linear(mu) + mu * slopes @ self.point[self._signed[kept]]
            trial = mixture.copy()
            solve_simplex(self._gram + slopes @ slopes.T, linear, trial, tol)
            if np.array_equal(self._pull(mu, trial) >= 0, kept):
                mixture[:] = trial
                break
            for _ in range(50):
                if (trial_value := self._dual(mu, trial)) > value:
                    break
                trial = (trial + mixture) / 2
            else:
                break
            mixture[:], value = trial, trial_value
        return mixture

    def _make_room(self, nbytes: int) -> None:
        """Drop the planes that have been idle longest, then merge the lightest ones."""
        while len(self) > 2 and (len(self) >= MAX_PLANES or self.nbytes + nbytes > self._max_bytes):
            if self._idle.any():
                self._keep(np.arange(len(self)) != self._idle.argmax())
            else:
                self._merge(np.argsort(self._mixtures.sum(axis=0))[: max(3, len(self) // 4)])

    def _merge(self, group: NDArray[np.intp]) -> None:
        """Replace planes by their averages under the two dual solutions, so that both survive."""
        for side in range(2):
            weights = np.zeros(len(self))
            weights[group] = self._mixtures[side, group]
            if (total := weights.sum()) == 0:
                continue
            weights /= total
            average = np.zeros(len(self.point))
            combine(self._planes, weights, 0.0, average, average)
            row = self._gram @ weights
            self._append(
                Plane(average),
                np.append(row, row @ weights),
                weights @ self._signed_slopes,
                float(weights @ self._offsets),
                float(weights @ self._products),
                total * np.eye(2)[side],
            )
        self._keep(~np.isin(np.arange(len(self)), group))

    def _append(
        self,
        plane: Plane,
        row: Vector,
        signed: Vector,
        offset: float,
        product: float,
        weight: Vector,
    ) -> None:
        gram = np.empty((len(row), len(row)))
        gram[:-1, :-1] = self._gram
        gram[-1] = gram[:, -1] = row
        self._gram = gram
        self._planes.append(plane)
        self._signed_slopes = np.vstack([self._signed_slopes, signed])
        self._offsets = np.append(self._offsets, offset)
        self._products = np.append(self._products, product)
        self._mixtures = np.ascontiguousarray(np.column_stack([self._mixtures, weight]))
        self._idle = np.append(self._idle, 0)

    def _keep(self, mask: NDArray[np.bool_]) -> None:
        if mask.all():
            return
        self._planes = [plane for plane, kept in zip(self._planes, mask, strict=True) if kept]
        self._gram = self._gram[mask].compress(mask, axis=1)
        self._signed_slopes = self._signed_slopes[mask]
        self._offsets = self._offsets[mask]
        self._products = self._products[mask]
        self._mixtures = self._mixtures.compress(mask, axis=1)
        self._idle = self._idle[mask]
