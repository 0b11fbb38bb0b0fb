"""A small Gaussian process for the Bayesian sampler.

scikit-learn's has no priors on its length scales, which twenty points need, and no cheap way to add a pending point.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special
from scipy.spatial.distance import cdist

Array = NDArray[np.float64]

_TUNING_POINTS = 80  # the kernel is tuned on at most this many, which bounds the cost


class GaussianProcess:
    """A Matérn 5/2 process with a length scale per feature, for standardised values."""

    def __init__(self, X: Array, y: Array, rng: np.random.Generator) -> None:
        some = rng.permutation(len(y))[:_TUNING_POINTS]
        self.scales, self._signal, self._noise = _tune(X[some], y[some])
        self._X = X
        self._root = linalg.cholesky(self._kernel(X, X) + self._noise * np.eye(len(y)), lower=True)
        self._weights = linalg.cho_solve((self._root, True), y)
        self._best = self.mean(X).max()

    def _kernel(self, A: Array, B: Array) -> Array:
        covariance: Array = self._signal * _matern(cdist(A / self.scales, B / self.scales))[0]
        return covariance

    def mean(self, X: Array) -> Array:
        """Return the expected value at each point."""
        return self._kernel(X, self._X) @ self._weights

    def choose(self, X: Array, count: int) -> list[int]:
        """Pick points by expected improvement. Each pick counts as known for the next, so that they spread out."""
        cross = self._kernel(self._X, X)
        mean, explained = self._weights @ cross, linalg.solve_triangular(self._root, cross, lower=True)
        variance, best = self._signal - (explained**2).sum(axis=0), self._best
        picks: list[int] = []
        for _ in range(min(count, len(X))):
            spread = np.sqrt(variance.clip(min=1e-12))
            z = (mean - best) / spread
            improvement = spread * (z * special.ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
            improvement[picks] = -1
            pick = int(improvement.argmax())
            picks.append(pick)
            shared = self._kernel(X[[pick]], X)[0] - explained[:, pick] @ explained
            row = shared / np.sqrt(max(variance[pick], 0) + 1e-4)
            explained, variance, best = np.vstack([explained, row]), variance - row**2, max(best, mean[pick])
        return picks


def _matern(distance: Array) -> tuple[Array, Array]:
    """Return the correlation, and the factor that its derivative by a log length scale has."""
    r = np.sqrt(5) * distance
    decay = np.exp(-r)
    return (1 + r + r**2 / 3) * decay, 5 / 3 * (1 + r) * decay


def _tune(X: Array, y: Array) -> tuple[Array, float, float]:
    """Return the most probable length scales, signal variance and noise variance under log-normal priors."""
    n, d = X.shape
    gaps = ((X[:, None] - X[None]) ** 2).reshape(n * n, d)
    centre = np.log([*[0.3 * np.sqrt(d)] * d, 1.0, 0.03])
    width = np.array([*[1.0] * d, 1.0, 1.5])

    def loss(theta: Array) -> tuple[float, Array]:
        inverse_squares, signal, noise = np.exp(-2 * theta[:d]), np.exp(theta[d]), np.exp(theta[d + 1])
        correlation, slope = _matern(np.sqrt(gaps @ inverse_squares).reshape(n, n))
        root = linalg.cholesky(signal * correlation + noise * np.eye(n), lower=True)
        inverse = linalg.cho_solve((root, True), np.eye(n))
        weights = inverse @ y
        pull = (inverse - np.outer(weights, weights)) / 2
        by_scale = signal * (pull * slope).ravel() @ gaps * inverse_squares
        gradient = np.append(by_scale, [signal * (pull * correlation).sum(), noise * np.trace(pull)])
        offset = (theta - centre) / width
        return y @ weights / 2 + np.log(np.diag(root)).sum() + offset @ offset / 2, gradient + offset / width

    bounds = [*[(-4, 4)] * d, (-3, 3), (-9, 1)]
    theta = optimize.minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 15}).x
    return np.exp(theta[:d]), float(np.exp(theta[d])), float(np.exp(theta[d + 1]))
