"""Nearest neighbours: the first k of one wide query."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.utils import _safe_indexing

from tuner_plugins.sharing.models import changed, is_exactly
from tuner_plugins.sharing.reuse import MAX_PREDICTION_BYTES, ByCandidate, Reuse, Rows

_SPARE = 4  # neighbours past the largest k, to see where a tie ends
_LEAF = 40
_MAX_NEIGHBOURS = 2 * 10**7  # of all rows together


class Neighbours(Reuse):
    """`n_neighbors` and `weights` of the neighbour classifier and regressor, and the names of one metric."""

    size_parameter = "n_neighbors"
    sometimes_ignored = ("weights", "metric", "p")
    sharing_work = ("algorithm", "leaf_size")  # which change only how ties fall

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is one of the two."""
        return is_exactly(estimator, "sklearn", "KNeighborsClassifier", "KNeighborsRegressor")

    def meaning(self, estimator: Any) -> Any:
        """Return the metric by its own name. The weights play no part in the fit."""
        metric, power = estimator.metric, estimator.p
        if not isinstance(metric, str) or callable(estimator.weights) or estimator.n_neighbors is None:
            return None
        if estimator.metric_params or metric not in ("minkowski", "euclidean", "manhattan", "chebyshev", "cosine"):
            return metric, power
        return {1: "manhattan", 2: "euclidean"}.get(power, [power]) if metric == "minkowski" else metric

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Say no where "auto" might pick a tree in place of brute force, and so break ties differently."""
        return not (fitted.algorithm == "auto" and size < fitted.n_samples_fit_ // 2 <= fitted.n_neighbors)

    def predictions(self, fitted: Any, rows: Rows, method: str, candidates: Sequence[Any]) -> ByCandidate | None:
        """Query once, and keep running totals along the neighbours."""
        X, sizes = rows.X, [candidate.n_neighbors for candidate in candidates]
        width = min(max(sizes) + _SPARE, fitted.n_samples_fit_)
        if fitted._y.ndim != 1 or fitted.metric == "precomputed" or max(sizes) > width:
            return None
        if np.shape(X)[0] * width > _MAX_NEIGHBOURS:
            return None
        if fitted._y.dtype != np.float64 and fitted._y.dtype.kind not in "iu":  # whose means round in other ways
            return None
        way = "brute" if fitted._fit_method == "brute" else "tree"  # whose distances round differently
        if way not in rows.known or rows.known[way][1].shape[1] < width:
            rows.known[way] = _nearest(fitted, rows, width)
        distances, index = (one[:, :width] for one in rows.known[way])
        if not np.isfinite(distances).all():  # as with missing values, which leave the order of neighbours open
            return None
        ambiguous = _ambiguous(distances, fitted._y[index], width == fitted.n_samples_fit_)
        query = functools.cache(lambda weighted: _Query(fitted, distances, index, ambiguous, weighted))

        @functools.cache
        def predict(k: int, weights: str | None) -> Any:
            answers, doubtful = query(weights == "distance").answer(k, method)
            if doubtful.any():
                model = getattr(changed(fitted, n_neighbors=k, weights=weights), method)
                if fitted._fit_method == "brute":  # whose rounding depends on the rows asked together
                    return model(X)
                answers[doubtful] = model(_safe_indexing(X, np.flatnonzero(doubtful)))
            return answers

        return lambda candidate: predict(candidate.n_neighbors, candidate.weights)


def _nearest(fitted: Any, rows: Rows, width: int) -> tuple[Any, Any]:
    """Return the distances and places of the nearest training rows. SciPy's tree finds them several times sooner."""
    if fitted._fit_method == "brute" or fitted.effective_metric_ != "euclidean" or sparse.issparse(rows.X):
        distances, index = fitted.kneighbors(rows.X, width)
        return distances, index
    X, training = rows.checked(fitted).astype(float), fitted._fit_X.astype(float)
    tree = KDTree(training, leafsize=_LEAF, balanced_tree=False)
    index = tree.query(X, range(1, width + 1), workers=effective_n_jobs(fitted.n_jobs))[1]
    # Summed as scikit-learn does, for the same last digits.
    squares = sum((column[:, None] - known[index]) ** 2 for column, known in zip(X.T, training.T, strict=True))
    return np.sqrt(squares), index


class _Query:
    """The neighbours of some rows, nearest first."""

    def __init__(self, fitted: Any, distances: Any, index: Any, ambiguous: Any, weighted: bool) -> None:
        targets = fitted._y[index]
        self._classes = getattr(fitted, "classes_", None)
        self._ambiguous, self._weighted = ambiguous, weighted
        weights = np.ones(distances.shape)
        if self._weighted:
            with np.errstate(divide="ignore"):
                weights = 1 / distances
            exact = np.isinf(weights)
            weights = np.where(exact[:, :1], exact, weights)  # as in scikit-learn, exact matches take all the weight
        self._weights, self._targets = weights, targets
        self._running_votes = None
        if self._classes is not None and weights.nbytes * len(self._classes) <= MAX_PREDICTION_BYTES:
            is_for_class = targets.T[..., None] == np.arange(len(self._classes))
            votes = is_for_class * weights.T[..., None]
            self._running_votes = np.cumsum(votes, axis=0, out=votes)

    def answer(self, k: int, method: str) -> tuple[Any, Any]:
        """Return the predictions with k neighbours, and the rows for which a separate query might differ."""
        doubtful = self._ambiguous[:, k - 1]
        if self._classes is None:
            weights, targets = self._weights[:, :k], self._targets[:, :k]
            return (targets * weights).sum(axis=1) / weights.sum(axis=1), doubtful
        votes = self._votes(k, len(self._classes))
        if method == "predict_proba":
            return votes / votes.sum(axis=1, keepdims=True), doubtful
        if self._weighted:  # a close vote may turn on the order of a sum
            doubtful = doubtful | ((votes >= votes.max(axis=1, keepdims=True) * (1 - 1e-9)).sum(axis=1) > 1)
        return self._classes.take(votes.argmax(axis=1)), doubtful

    def _votes(self, k: int, n_classes: int) -> Any:
        """Return each row's votes by class. They are counted afresh where those of every k were too many to keep."""
        if self._running_votes is not None:
            return self._running_votes[k - 1]
        n_rows = len(self._targets)
        places = np.arange(n_rows)[:, None] * n_classes + self._targets[:, :k]
        votes = np.bincount(places.ravel(), self._weights[:, :k].ravel(), minlength=n_rows * n_classes)
        return votes.reshape(n_rows, n_classes)


def _ambiguous(distances: Any, targets: Any, complete: bool) -> Any:
    """Mark, for each row and k, a tie at the k-th place whose members may have different targets."""
    tied = distances[:, 1:] <= distances[:, :-1] * (1 + (1e-12 if distances.dtype == np.float64 else 1e-6))
    tied = np.column_stack([tied, np.full(len(tied), not complete)])  # the last may tie with one unseen
    mixed = tied & np.column_stack([targets[:, 1:] != targets[:, :-1], tied[:, -1]])
    for column in range(1, tied.shape[1]):
        mixed[:, column] |= mixed[:, column - 1] & tied[:, column]
    for column in reversed(range(tied.shape[1] - 1)):
        mixed[:, column] |= mixed[:, column + 1] & tied[:, column]
    return mixed
