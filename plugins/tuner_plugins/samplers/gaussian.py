"""A small Gaussian process for the Bayesian samplers.

scikit-learn's own has no notion of folds, and no priors on its length scales, which a fit to some twenty points needs.

The aim is a candidate's mean score over all folds, but most trials have been scored on only one. So a trial's score is
taken as the sum of four terms:

- the signal, which is that mean, as a smooth function of the parameters;
- a smooth function for each fold, which says how that fold departs from the mean. Without it, the search would chase
  one fold's quirks;
- a constant for each fold, as some are easier than others;
- the noise of each fit.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special
from scipy.spatial.distance import cdist

Array = NDArray[np.float64]

_TUNING_POINTS = 80  # The kernel is tuned on at most this many, which bounds the cost.
# This is small, as the scores come from `compare_trials`, which already allows for some folds being easier than others.
_FOLD_CONSTANT_VARIANCE = 0.1
_LEAST_VARIANCE = 1e-12  # Rounding may take a variance to zero or below, and its root is divided by.
_PICK_NOISE = 1e-4  # A point that has been picked counts as measured with this variance.


class _Prior(NamedTuple):
    """A log-normal prior. `width` is the standard deviation of the logarithm, and `bounds` limit the logarithm."""

    median: float
    width: float
    bounds: tuple[float, float]


# The scores are standardised, so these expect the signal to explain nearly all of their variance.
_SIGNAL_PRIOR = _Prior(median=1.0, width=1.0, bounds=(-3, 3))
_FOLD_PRIOR = _Prior(median=0.05, width=1.0, bounds=(-8, 1))
_NOISE_PRIOR = _Prior(median=0.03, width=1.5, bounds=(-8, 2))


class GaussianProcess:
    """A Matérn 5/2 process of the mean score over all folds, from standardised scores on some of them.

    Parameters
    ----------
    X : ndarray
        A row for each trial, with coordinates from 0 to 1.
    y : ndarray
        The trials' scores.
    shares : ndarray
        A row per trial and a column per fold: the weight that each fold has in the trial's score.
    rng : Generator
        Chooses the trials on which the kernel is tuned.
    """

    def __init__(self, X: Array, y: Array, shares: Array, rng: np.random.Generator) -> None:
        # `overlap` says how far two trials lean on the same folds, and so have those folds' terms in common. For a
        # trial that weighs all folds equally, the folds' terms cancel out.
        departures = shares - 1 / shares.shape[1]
        overlap = departures @ departures.T
        # Fits have independent noise, so a mean over several folds keeps this share of its variance.
        noise_shares = (shares**2).sum(axis=1)

        sample = rng.permutation(len(y))[:_TUNING_POINTS]
        sample_overlap = overlap[np.ix_(sample, sample)]
        likelihood = _Likelihood(X[sample], y[sample], sample_overlap, noise_shares[sample])
        self._length_scales, variances = _tune_kernel(likelihood)
        self._signal_variance = variances[0]
        self._X = X

        covariance = _score_covariance(self._correlation(X, X), overlap, noise_shares, variances)
        self._cholesky = linalg.cholesky(covariance, lower=True)

        # Most points lie in a good region, so the plain mean of the scores would be too hopeful of the unknown.
        # The generalised least-squares mean counts a cluster of correlated points as little more than one.
        mean_weights = self._solve(np.ones(len(y)))
        self._prior_mean = mean_weights @ y / mean_weights.sum()
        self._weights = self._solve(y - self._prior_mean)

    def mean(self, X: Array) -> Array:
        """Return the expected value at each point, less the prior mean, which is expected far from all trials."""
        mean: Array = self._signal_covariance(X, self._X) @ self._weights
        return mean

    def probability_below(self, X: Array, bound: float) -> Array:
        """Return the probability that the value at each point is below a bound, which is on the scale of `y`."""
        mean, variance, _ = self._posterior(X)
        z = (bound - self._prior_mean - mean) / _standard_deviation(variance)
        probabilities: Array = special.ndtr(z)
        return probabilities

    def choose(self, X: Array, count: int, exploration: float, best: float, probabilities: Array) -> Iterator[int]:
        """Yield the indices of points, one at a time, by their expected improvement.

        Each pick counts as measured, with the value that was expected of it. That lowers the variance around it, so
        that the picks spread out.

        Parameters
        ----------
        X : ndarray
            The points to choose among.
        count : int
            How many to choose.
        exploration : float
            A factor on the standard deviations. Above 1, it favours points of which little is known.
        best : float
            The value to improve on, as `mean` gives it.
        probabilities : ndarray
            The probability that each point stays within the search's `limits`. It weighs the point's improvement.
        """
        mean, variance, factor = self._posterior(X)
        n_trials = len(factor)
        count = min(count, len(X))
        factor = np.vstack([factor, np.empty((count, len(X)))])  # Each pick fills one more row.

        picks: list[int] = []
        for n_known in range(n_trials, n_trials + count):
            spread = exploration * _standard_deviation(variance)
            z = (mean - best) / spread
            improvement = probabilities * spread * mean_positive_part(z)
            improvement[picks] = -1
            pick = int(improvement.argmax())
            picks.append(pick)
            yield pick

            # This is one more step of the Cholesky factorisation, which spares solving the whole system again.
            prior_covariance = self._signal_covariance(X[[pick]], X)[0]
            explained = factor[:n_known, pick] @ factor[:n_known]
            pick_variance = max(variance[pick], 0) + _PICK_NOISE
            factor[n_known] = (prior_covariance - explained) / np.sqrt(pick_variance)
            variance = variance - factor[n_known] ** 2

            # A pick raises the value to beat only as far as it is likely to stay within the limits.
            gain = probabilities[pick] * (mean[pick] - best)
            best = max(best, best + gain)

    def _posterior(self, X: Array) -> tuple[Array, Array, Array]:
        """Return the mean and the variance at each point, and a factor of the covariance that the trials explain.

        The factor has a row per trial and a column per point. That covariance is `factor.T @ factor`.
        """
        cross_covariance = self._signal_covariance(self._X, X)
        factor = linalg.solve_triangular(self._cholesky, cross_covariance, lower=True)
        mean = self._weights @ cross_covariance
        variance = self._signal_variance - (factor**2).sum(axis=0)
        return mean, variance, factor

    def _solve(self, values: Array) -> Array:
        """Return the product of the inverse of the trials' covariance and some values."""
        solution: Array = linalg.cho_solve((self._cholesky, True), values)
        return solution

    def _signal_covariance(self, A: Array, B: Array) -> Array:
        covariance: Array = self._signal_variance * self._correlation(A, B)
        return covariance

    def _correlation(self, A: Array, B: Array) -> Array:
        distances = cdist(A / self._length_scales, B / self._length_scales)
        correlation, _ = _matern(distances)
        return correlation


def mean_positive_part(z: Array) -> Array:
    """Return the mean of `max(x, 0)`, for a normal `x` with mean `z` and variance 1: the expected improvement on 0."""
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    mean: Array = z * special.ndtr(z) + density
    return mean


def _standard_deviation(variance: Array) -> Array:
    deviation: Array = np.sqrt(variance.clip(min=_LEAST_VARIANCE))
    return deviation


def _matern(distances: Array) -> tuple[Array, Array]:
    """Return the Matérn 5/2 correlation at some distances, in units of the length scales, and its slope.

    The slope times the squared distance along one axis is the derivative by the logarithm of that axis's length scale.
    """
    r = np.sqrt(5) * distances
    decay = np.exp(-r)
    correlation = (1 + r + r**2 / 3) * decay
    slope = 5 / 3 * (1 + r) * decay
    return correlation, slope


def _score_covariance(correlation: Array, overlap: Array, noise_shares: Array, variances: Array) -> Array:
    """Return the covariance of the trials' scores, from the four terms that this module's docstring lists."""
    signal_variance, fold_variance, noise_variance = variances
    smooth_terms = correlation * (signal_variance + fold_variance * overlap)
    fold_constants = _FOLD_CONSTANT_VARIANCE * overlap
    noise = np.diag(noise_variance * noise_shares)
    covariance: Array = smooth_terms + fold_constants + noise
    return covariance


class _Likelihood:
    """The marginal likelihood of some scores, as a function of the kernel's length scales and three variances."""

    def __init__(self, X: Array, y: Array, overlap: Array, noise_shares: Array) -> None:
        n_points, self.n_axes = X.shape
        self._y = y
        self._overlap = overlap
        self._noise_shares = noise_shares
        # This has a row for each pair of points, and a column for each axis.
        gaps = X[:, None] - X[None]
        self._squared_gaps = (gaps**2).reshape(n_points * n_points, self.n_axes)

    def loss(self, log_scales: Array, log_variances: Array) -> tuple[float, Array]:
        """Return the negative log likelihood, less a constant, and its gradient by the scales and then variances."""
        y = self._y
        n_points = len(y)
        inverse_squared_scales = np.exp(-2 * log_scales)
        variances = np.exp(log_variances)

        distances = np.sqrt(self._squared_gaps @ inverse_squared_scales)
        correlation, slope = _matern(distances.reshape(n_points, n_points))
        covariance = _score_covariance(correlation, self._overlap, self._noise_shares, variances)
        cholesky = linalg.cholesky(covariance, lower=True)
        inverse = linalg.cho_solve((cholesky, True), np.eye(n_points))

        # The prior mean is the generalised least-squares one, as in `GaussianProcess`.
        mean_weights = inverse.sum(axis=0)
        prior_mean = mean_weights @ y / mean_weights.sum()
        weights = inverse @ (y - prior_mean)
        half_log_determinant = np.log(np.diag(cholesky)).sum()
        loss = y @ weights / 2 + half_log_determinant

        # The chain rule leads from the derivative by each entry of the covariance to those by the kernel's parameters.
        by_entry = (inverse - np.outer(weights, weights)) / 2
        signal_variance, fold_variance, _ = variances
        by_pair = by_entry * slope * (signal_variance + fold_variance * self._overlap)
        by_log_scales = (by_pair.ravel() @ self._squared_gaps) * inverse_squared_scales
        by_variances = [
            (by_entry * correlation).sum(),
            (by_entry * correlation * self._overlap).sum(),
            by_entry.diagonal() @ self._noise_shares,
        ]
        return loss, np.append(by_log_scales, variances * by_variances)


def _tune_kernel(likelihood: _Likelihood) -> tuple[Array, Array]:
    """Return the most probable length scales, and variances of the signal, the folds and the noise."""
    n_axes = likelihood.n_axes
    # Distances in the unit cube grow with the root of the number of axes, so the expected length scale does too.
    scale_prior = _Prior(median=0.3 * np.sqrt(n_axes), width=1.0, bounds=(-4, 4))
    priors = [scale_prior] * n_axes + [_SIGNAL_PRIOR, _FOLD_PRIOR, _NOISE_PRIOR]
    log_medians = np.log([prior.median for prior in priors])
    widths = np.array([prior.width for prior in priors])

    def posterior_loss(logs: Array) -> tuple[float, Array]:
        loss, gradient = likelihood.loss(logs[:n_axes], logs[n_axes:])
        z = (logs - log_medians) / widths
        return loss + z @ z / 2, gradient + z / widths

    optimum = optimize.minimize(
        posterior_loss,
        log_medians,
        jac=True,
        method="L-BFGS-B",
        bounds=[prior.bounds for prior in priors],
        options={"maxfun": 15},
    )
    length_scales = np.exp(optimum.x[:n_axes])
    variances = np.exp(optimum.x[n_axes:])
    return length_scales, variances
