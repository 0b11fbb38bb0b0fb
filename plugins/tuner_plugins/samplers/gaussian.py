"""A small Gaussian process for the Bayesian samplers.

scikit-learn's has no priors on its length scales, which twenty points need, and no notion of folds.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special
from scipy.spatial.distance import cdist

Array = NDArray[np.float64]

_TUNING_POINTS = 80  # the kernel is tuned on at most this many, which bounds the cost
_FOLD_OFFSET = 0.1  # the variance of what is left of a fold's ease


class GaussianProcess:
    """A Matérn 5/2 process of the mean score over all folds, from standardised scores on some of them.

    Each fold departs from the mean by a smooth function of its own, so that one fold's quirks aren't chased.
    """

    def __init__(self, X: Array, y: Array, shares: Array, rng: np.random.Generator) -> None:
        departure = shares - 1 / shares.shape[1]
        overlap, noise = departure @ departure.T, (shares**2).sum(axis=1)
        some = rng.permutation(len(y))[:_TUNING_POINTS]
        self._scales, variances = _tune(X[some], y[some], overlap[np.ix_(some, some)], noise[some])
        self._X, self._signal = X, variances[0]
        covariance = _covariance(self._correlation(X, X), overlap, noise, variances)
        self._root = linalg.cholesky(covariance, lower=True)
        # Most points lie in a good region, so the plain mean would be too hopeful of the unknown.
        level = linalg.cho_solve((self._root, True), np.ones(len(y)))
        self._level = level @ y / level.sum()
        self._weights = linalg.cho_solve((self._root, True), y - self._level)

    def _correlation(self, A: Array, B: Array) -> Array:
        return _matern(cdist(A / self._scales, B / self._scales))[0]

    def mean(self, X: Array) -> Array:
        """Return the expected value at each point, up to a constant."""
        mean: Array = self._signal * self._correlation(X, self._X) @ self._weights
        return mean

    def _explain(self, X: Array) -> tuple[Array, Array, Array]:
        """Return the mean and the variance at each point, and a root of the covariance that the data explain."""
        cross = self._signal * self._correlation(self._X, X)
        explained = linalg.solve_triangular(self._root, cross, lower=True)
        return self._weights @ cross, self._signal - (explained**2).sum(axis=0), explained

    def chance_below(self, X: Array, bound: float) -> Array:
        """Return the probability that the value at each point is below a bound."""
        mean, variance, _ = self._explain(X)
        chance: Array = special.ndtr((bound - self._level - mean) / np.sqrt(variance.clip(min=1e-12)))
        return chance

    def choose(self, X: Array, count: int, daring: float, best: float, chances: Array) -> Iterator[int]:
        """Pick points by the improvement on `best` that they expect, times their `chances` of being allowed.

        Doubts are scaled by `daring`. Each pick counts as known for the next, so that they spread out.
        """
        mean, variance, explained = self._explain(X)
        picks: list[int] = []
        known, count = len(explained), min(count, len(X))
        rows = np.vstack([explained, np.empty((count, len(X)))])
        for end in range(known, known + count):
            spread = daring * np.sqrt(variance.clip(min=1e-12))
            z = (mean - best) / spread
            improvement = chances * spread * (z * special.ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
            improvement[picks] = -1
            pick = int(improvement.argmax())
            picks.append(pick)
            yield pick
            shared = self._signal * self._correlation(X[[pick]], X)[0] - rows[:end, pick] @ rows[:end]
            rows[end] = shared / np.sqrt(max(variance[pick], 0) + 1e-4)
            variance, best = variance - rows[end] ** 2, max(best, best + chances[pick] * (mean[pick] - best))


def _matern(distance: Array) -> tuple[Array, Array]:
    """Return the correlation, and the factor that its derivative by a log length scale has."""
    r = np.sqrt(5) * distance
    decay = np.exp(-r)
    return (1 + r + r**2 / 3) * decay, 5 / 3 * (1 + r) * decay


def _covariance(correlation: Array, overlap: Array, noise: Array, variances: Array) -> Array:
    signal, by_fold, by_fit = variances
    covariance: Array = correlation * (signal + by_fold * overlap) + _FOLD_OFFSET * overlap + np.diag(by_fit * noise)
    return covariance


def _tune(X: Array, y: Array, overlap: Array, noise: Array) -> tuple[Array, Array]:
    """Return the most probable length scales and variances under log-normal priors."""
    n, d = X.shape
    gaps = ((X[:, None] - X[None]) ** 2).reshape(n * n, d)
    centre = np.log([*[0.3 * np.sqrt(d)] * d, 1.0, 0.05, 0.03])
    width = np.array([*[1.0] * d, 1.0, 1.0, 1.5])

    def loss(theta: Array) -> tuple[float, Array]:
        inverse_squares, variances = np.exp(-2 * theta[:d]), np.exp(theta[d:])
        correlation, slope = _matern(np.sqrt(gaps @ inverse_squares).reshape(n, n))
        root = linalg.cholesky(_covariance(correlation, overlap, noise, variances), lower=True)
        inverse = linalg.cho_solve((root, True), np.eye(n))
        level = inverse.sum(axis=0)
        weights = inverse @ (y - level @ y / level.sum())
        pull = (inverse - np.outer(weights, weights)) / 2
        by_scale = (pull * slope * (variances[0] + variances[1] * overlap)).ravel() @ gaps * inverse_squares
        by_variance = variances * [
            (pull * correlation).sum(),
            (pull * correlation * overlap).sum(),
            pull.diagonal() @ noise,
        ]
        offset = (theta - centre) / width
        value = y @ weights / 2 + np.log(np.diag(root)).sum() + offset @ offset / 2
        return value, np.append(by_scale, by_variance) + offset / width

    bounds = [*[(-4, 4)] * d, (-3, 3), (-8, 1), (-8, 2)]
    theta = optimize.minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 15}).x
    return np.exp(theta[:d]), np.exp(theta[d:])
