"""Small risks in plain NumPy, and independent optimisers for them."""

import numpy as np
from scipy.optimize import minimize


class MeanOfMaxima:
    """mean_i max_k (offsets[i, k] + slopes[i, k] . w), the form of every structured hinge."""

    def __init__(self, slopes, offsets, nonnegative=()):
        self.slopes, self.offsets, self.nonnegative = slopes, offsets, np.array(nonnegative, int)
        self.n_weights = slopes.shape[2]
        self.n_calls = 0

    def value_and_grad(self, w):
        assert (w[self.nonnegative] >= 0).all(), "evaluated outside the constraints"
        self.n_calls += 1
        scores = self.offsets + self.slopes @ w
        chosen = self.slopes[np.arange(len(scores)), scores.argmax(axis=1)]
        return scores.max(axis=1).mean(), chosen.mean(axis=0)


def multiclass_hinge(seed, n=20, n_features=3, n_classes=3, nonnegative=(), scale=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    y = (X @ rng.normal(size=(n_features, n_classes)) + rng.normal(size=(n, n_classes))).argmax(1)
    joint = np.einsum("kl,nf->nklf", np.eye(n_classes), scale * X).reshape(n, n_classes, -1)
    slopes = joint - joint[np.arange(n), y][:, None]
    return MeanOfMaxima(slopes, 1 - np.eye(n_classes)[y], nonnegative)


class Ramp:
    """max(cost + score) - max(score), over the labels of a multiclass hinge."""

    convex = False

    def __init__(self, hinge, affine_majorizers=True):
        self.hinge, self.affine_majorizers = hinge, affine_majorizers
        self.n_weights, self.nonnegative = hinge.n_weights, hinge.nonnegative

    def value_and_grad(self, w):
        return self.majorize(w).value_and_grad(w)

    def majorize(self, w):
        slopes = self.hinge.slopes
        chosen = slopes[np.arange(len(slopes)), (slopes @ w).argmax(axis=1)]
        return MeanOfMaxima(slopes - chosen[:, None], self.hinge.offsets, self.nonnegative)


def objective(risk, alpha, w):
    return alpha / 2 * w @ w + risk.value_and_grad(w)[0]


def slack_minimum(risk, alpha):
    """The least objective of a MeanOfMaxima, by SLSQP with one slack variable per example."""
    n, k, d = risk.slopes.shape
    matrix = np.hstack([-risk.slopes.reshape(n * k, d), np.repeat(np.eye(n), k, axis=0)])
    found = minimize(
        lambda x: (alpha / 2 * x[:d] @ x[:d] + x[d:].mean(), np.r_[alpha * x[:d], [1 / n] * n]),
        np.r_[np.zeros(d), risk.offsets.max(axis=1)],
        jac=True,
        method="SLSQP",
        bounds=[(0 if j in risk.nonnegative else None, None) for j in range(d + n)],
        constraints={
            "type": "ineq",
            "fun": lambda x: matrix @ x - risk.offsets.ravel(),
            "jac": lambda x: matrix,
        },
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    w = found.x[:d]
    w[risk.nonnegative] = np.maximum(w[risk.nonnegative], 0)
    return objective(risk, alpha, w)


class LeastSquares:
    smooth = True

    def __init__(self, seed, n=30, n_weights=8, nonnegative=()):
        rng = np.random.default_rng(seed)
        self.X = rng.normal(size=(n, n_weights)) * np.geomspace(0.3, 5, n_weights)
        self.y = self.X @ rng.normal(size=n_weights) + rng.normal(size=n)
        self.n_weights, self.nonnegative = n_weights, np.array(nonnegative, int)

    def value_and_grad(self, w):
        residual = self.X @ w - self.y
        return (residual**2).mean() / 2, self.X.T @ residual / len(residual)
