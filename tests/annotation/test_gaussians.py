import numpy as np
from scipy.stats import multivariate_normal

from pslearn.annotation._gaussians import log_densities, principal_components


def test_the_densities_are_scipys_in_any_units_and_with_repeated_columns():
    rng = np.random.default_rng(0)
    X, probabilities = rng.normal(size=(300, 3)), rng.dirichlet(np.full(4, 0.3), 300)
    X += probabilities @ rng.normal(size=(4, 3))
    own = [np.cov(X.T, aweights=weights, ddof=0) for weights in probabilities.T]
    shared = np.average(own, axis=0, weights=probabilities.sum(axis=0))
    expected = np.transpose(
        [
            multivariate_normal(np.average(X, 0, weights), (covariance + shared) / 2).logpdf(X)
            for weights, covariance in zip(probabilities.T, own, strict=True)
        ]
    )
    components = principal_components(np.column_stack([X * [1, 50, 0.1] + 7, X[:, 0]]))
    found = log_densities(components, probabilities)
    np.testing.assert_allclose(found - found.mean(), expected - expected.mean(), atol=0.01)
