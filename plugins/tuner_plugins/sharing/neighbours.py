"""Nearest neighbours: the first k of one wide query."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.utils import _safe_indexing

from tuner_plugins.sharing.estimators import copy_with, is_exactly
from tuner_plugins.sharing.reuse import MAX_PREDICTION_BYTES, PredictionsByCandidate, ReusingShortcut
from tuner_plugins.sharing.row_cache import CachedRows

_SPARE_NEIGHBOURS = 4  # A query finds this many more than the largest k, to see where a tie ends.
_MAX_NEIGHBOURS = 2 * 10**7  # No query finds more than this for all its rows together.
_LEAF_SIZE = 40

_METRICS_WITHOUT_P = ("euclidean", "manhattan", "chebyshev", "cosine")
_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean"}

# Values that differ by less than these shares count as tied, since another way of rounding might swap them.
_TIED_FLOAT64_DISTANCES = 1e-12
_TIED_FLOAT32_DISTANCES = 1e-6
_TIED_VOTES = 1e-9


class Neighbours(ReusingShortcut):
    """Shares one query among all `n_neighbors` and `weights` of the neighbour classifier and regressor.

    The k nearest neighbours are the first k of any wider query, unless the k-th ties with the next. A separate query
    might then pick the other. So a row is *doubtful* if such a tie could change its prediction, and the candidate
    itself is asked about it. The query is also shared among the different names of one metric.
    """

    size_parameter = "n_neighbors"
    sometimes_ignored = ("weights", "metric", "p")
    partly_shared = ("algorithm", "leaf_size")  # These change only how ties fall.

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is the neighbour classifier or regressor."""
        return is_exactly(estimator, "sklearn", "KNeighborsClassifier", "KNeighborsRegressor")

    def effective_settings(self, estimator: Any) -> Any:
        """Return what candidates must have in common to share a query, or None for a plain fit.

        That is the metric, by the same name however it was asked for. The weights play no part in the query.
        """
        metric = estimator.metric
        if not isinstance(metric, str) or callable(estimator.weights) or estimator.n_neighbors is None:
            return None
        if not estimator.metric_params:
            if metric in _METRICS_WITHOUT_P:
                return metric
            if metric == "minkowski":
                return _MINKOWSKI_NAMES.get(estimator.p, [estimator.p])
        return metric, estimator.p

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Say no where "auto" took brute force, but might take a tree for `size`, which breaks ties differently."""
        if fitted.algorithm != "auto":
            return True
        brute_force_from = fitted.n_samples_fit_ // 2
        would_change_method = size < brute_force_from <= fitted.n_neighbors
        return not would_change_method

    def predictions(
        self, fitted: Any, rows: CachedRows, method: str, candidates: Sequence[Any]
    ) -> PredictionsByCandidate | None:
        """Query once, and predict for each candidate from its first neighbours."""
        X = rows.X
        largest_k = max(candidate.n_neighbors for candidate in candidates)
        width = min(largest_k + _SPARE_NEIGHBOURS, fitted.n_samples_fit_)
        if largest_k > width or not _can_share_query(fitted, X, width):
            return None

        nearest = _cached_nearest(fitted, rows, width)
        if not np.isfinite(nearest.distances).all():  # With missing values, say, the neighbours have no sure order.
            return None
        has_all_rows = width == fitted.n_samples_fit_
        has_doubtful_tie = _find_doubtful_ties(nearest.distances, fitted._y[nearest.indices], has_all_rows)

        @functools.cache
        def predictor(by_distance: bool) -> _Predictor:
            return _Predictor(fitted, nearest, has_doubtful_tie, by_distance)

        @functools.cache
        def predict(k: int, weights: str | None) -> Any:
            predictions, is_doubtful = predictor(weights == "distance").predict(k, method)
            if not is_doubtful.any():
                return predictions

            own_method = getattr(copy_with(fitted, n_neighbors=k, weights=weights), method)
            if fitted._fit_method == "brute":  # Its rounding depends on which rows are asked together.
                return own_method(X)
            predictions[is_doubtful] = own_method(_safe_indexing(X, np.flatnonzero(is_doubtful)))
            return predictions

        return lambda candidate: predict(candidate.n_neighbors, candidate.weights)


def _can_share_query(fitted: Any, X: Any, width: int) -> bool:
    """Tell whether a query for `width` neighbours fits into memory, and `_Predictor` can work with the targets."""
    targets = fitted._y
    if targets.ndim != 1 or fitted.metric == "precomputed":
        return False
    if np.shape(X)[0] * width > _MAX_NEIGHBOURS:
        return False
    # The means of other types round in other ways.
    return bool(targets.dtype == np.float64 or targets.dtype.kind in "iu")


class _Nearest(NamedTuple):
    """For each row, the distances and the numbers of its nearest training rows, nearest first."""

    distances: Any
    indices: Any


def _cached_nearest(fitted: Any, rows: CachedRows, width: int) -> _Nearest:
    """Return the `width` nearest training rows, from an earlier query if that was wide enough."""
    # Brute force and the trees round their distances differently, so each has its own query.
    key = "brute" if fitted._fit_method == "brute" else "tree"
    if key not in rows.cached or rows.cached[key].indices.shape[1] < width:
        rows.cached[key] = _query(fitted, rows, width)

    distances, indices = rows.cached[key]
    return _Nearest(distances[:, :width], indices[:, :width])


def _query(fitted: Any, rows: CachedRows, width: int) -> _Nearest:
    """Find the nearest training rows, with SciPy's tree if possible, which is several times quicker."""
    if fitted._fit_method == "brute" or fitted.effective_metric_ != "euclidean" or sparse.issparse(rows.X):
        distances, indices = fitted.kneighbors(rows.X, width)
        return _Nearest(distances, indices)

    X = rows.validated(fitted).astype(float)
    training = fitted._fit_X.astype(float)
    tree = KDTree(training, leafsize=_LEAF_SIZE, balanced_tree=False)
    scipy_distances, indices = tree.query(X, range(1, width + 1), workers=effective_n_jobs(fitted.n_jobs))

    # The distances are summed again column by column, as scikit-learn does, to get the same last digits.
    del scipy_distances
    squares = np.zeros(indices.shape)
    for column, training_column in zip(X.T, training.T, strict=True):
        squares += (column[:, None] - training_column[indices]) ** 2
    return _Nearest(np.sqrt(squares), indices)


def _find_doubtful_ties(distances: Any, targets: Any, has_all_rows: bool) -> Any:
    """Mark where a row's k-th neighbour ties with the next, in a run of ties whose targets may differ.

    The result, like both arrays, has a row for each queried row and a column for each k. `has_all_rows` says that no
    training row lies beyond the last column.
    """
    tolerance = _TIED_FLOAT64_DISTANCES if distances.dtype == np.float64 else _TIED_FLOAT32_DISTANCES
    ties_with_next = distances[:, 1:] <= distances[:, :-1] * (1 + tolerance)
    # The last neighbour may tie with one that wasn't found, and which may have any target.
    has_unseen_next = np.full(len(distances), not has_all_rows)
    ties_with_next = np.column_stack([ties_with_next, has_unseen_next])
    is_doubtful = np.column_stack([targets[:, 1:] != targets[:, :-1], has_unseen_next])
    is_doubtful &= ties_with_next

    # One pair of unlike targets puts its whole run of ties in doubt, so spread the marks both ways along each run.
    width = ties_with_next.shape[1]
    for column in range(1, width):
        is_doubtful[:, column] |= is_doubtful[:, column - 1] & ties_with_next[:, column]
    for column in reversed(range(width - 1)):
        is_doubtful[:, column] |= is_doubtful[:, column + 1] & ties_with_next[:, column]
    return is_doubtful


class _Predictor:
    """Predicts from the first k neighbours of one query, with uniform weights or with weights `by_distance`."""

    def __init__(self, fitted: Any, nearest: _Nearest, has_doubtful_tie: Any, by_distance: bool) -> None:
        self._classes = getattr(fitted, "classes_", None)
        self._has_doubtful_tie = has_doubtful_tie
        self._by_distance = by_distance
        self._targets = fitted._y[nearest.indices]
        self._weights = _weights_by_distance(nearest.distances) if by_distance else np.ones(nearest.distances.shape)

        self._running_votes = None  # Its axes are k, the row and the class.
        if self._classes is not None and self._weights.nbytes * len(self._classes) <= MAX_PREDICTION_BYTES:
            is_for_class = self._targets.T[..., None] == np.arange(len(self._classes))
            votes = is_for_class * self._weights.T[..., None]
            self._running_votes = np.cumsum(votes, axis=0, out=votes)

    def predict(self, k: int, method: str) -> tuple[Any, Any]:
        """Return the predictions with k neighbours, and a mask of the doubtful rows."""
        is_doubtful = self._has_doubtful_tie[:, k - 1]
        if self._classes is None:
            weights = self._weights[:, :k]
            weighted_sums = (self._targets[:, :k] * weights).sum(axis=1)
            return weighted_sums / weights.sum(axis=1), is_doubtful

        votes = self._votes(k, len(self._classes))
        if method == "predict_proba":
            return votes / votes.sum(axis=1, keepdims=True), is_doubtful

        if self._by_distance:  # A close vote may turn on the order of a sum.
            nearly_most = votes.max(axis=1, keepdims=True) * (1 - _TIED_VOTES)
            n_leaders = (votes >= nearly_most).sum(axis=1)
            is_doubtful = is_doubtful | (n_leaders > 1)
        return self._classes.take(votes.argmax(axis=1)), is_doubtful

    def _votes(self, k: int, n_classes: int) -> Any:
        """Return each row's votes by class. They are counted afresh where those of every k were too many to keep."""
        if self._running_votes is not None:
            return self._running_votes[k - 1]

        # Each pair of a row and a class gets a bin of its own.
        n_rows = len(self._targets)
        bins = np.arange(n_rows)[:, None] * n_classes + self._targets[:, :k]
        votes = np.bincount(bins.ravel(), self._weights[:, :k].ravel(), minlength=n_rows * n_classes)
        return votes.reshape(n_rows, n_classes)


def _weights_by_distance(distances: Any) -> Any:
    """Return the inverse distances. As in scikit-learn, a row's exact matches take all the weight if it has any."""
    with np.errstate(divide="ignore"):
        weights = 1 / distances
    is_exact_match = np.isinf(weights)
    has_exact_match = is_exact_match[:, :1]  # It would be the nearest.
    return np.where(has_exact_match, is_exact_match, weights)
