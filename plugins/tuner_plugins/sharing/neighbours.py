"""Nearest neighbours: the first k of one wide query."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from tuner_plugins.sharing.models import changed, is_exactly
from tuner_plugins.sharing.sizes import BySize, SizeShortcut

_SPARE = 4  # neighbours past the largest k, to see where a tie ends
_MAX_VOTES = 2 * 10**7


class Neighbours(SizeShortcut):
    """`n_neighbors` of the neighbour classifier and regressor."""

    size_parameter = "n_neighbors"

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is one of the two."""
        return is_exactly(estimator, "sklearn", "KNeighborsClassifier", "KNeighborsRegressor")

    def answers_for(self, fitted: Any, size: int) -> bool:
        """Say no where "auto" might pick a tree in place of brute force, and so break ties differently."""
        return not (fitted.algorithm == "auto" and size < fitted.n_samples_fit_ // 2 <= fitted.n_neighbors)

    def shrink(self, fitted: Any, size: int) -> Any:
        """Change k."""
        return changed(fitted, n_neighbors=size)

    def predictions(self, fitted: Any, X: Any, method: str, sizes: Sequence[int]) -> BySize | None:
        """Query once, and keep running totals along the neighbours."""
        width = min(max(sizes) + _SPARE, fitted.n_samples_fit_)
        n_classes = len(getattr(fitted, "classes_", [0]))
        if callable(fitted.weights) or fitted._y.ndim != 1 or fitted.metric == "precomputed" or max(sizes) > width:
            return None
        if np.shape(X)[0] * width * n_classes > _MAX_VOTES:
            return None
        if fitted._y.dtype != np.float64 and fitted._y.dtype.kind not in "iu":  # whose means round in other ways
            return None
        distances, index = fitted.kneighbors(X, width)
        if not np.isfinite(distances).all():  # as with missing values, which leave the order of neighbours open
            return None
        query = _Query(fitted, distances, index)

        def predict(k: int) -> Any:
            answers, doubtful = query.answer(k, method)
            if doubtful.any():
                model = getattr(changed(fitted, n_neighbors=k), method)
                if fitted._fit_method == "brute":  # whose rounding depends on the rows asked together
                    return model(X)
                answers[doubtful] = model(_safe_indexing(X, np.flatnonzero(doubtful)))
            return answers

        return predict


class _Query:
    """The neighbours of some rows, nearest first."""

    def __init__(self, fitted: Any, distances: Any, index: Any) -> None:
        targets = fitted._y[index]
        self._classes = getattr(fitted, "classes_", None)
        self._weighted = fitted.weights == "distance"
        weights = np.ones(distances.shape)
        if self._weighted:
            with np.errstate(divide="ignore"):
                weights = 1 / distances
            exact = np.isinf(weights)
            weights = np.where(exact[:, :1], exact, weights)  # as in scikit-learn, exact matches take all the weight
        self._weights, self._targets = weights, targets
        if self._classes is not None:
            self._votes = np.cumsum((targets.T[..., None] == np.arange(len(self._classes))) * weights.T[..., None], 0)
        self._ambiguous = _ambiguous(distances, targets, index.shape[1] == fitted.n_samples_fit_)

    def answer(self, k: int, method: str) -> tuple[Any, Any]:
        """Return the predictions with k neighbours, and the rows for which a separate query might differ."""
        doubtful = self._ambiguous[:, k - 1]
        if self._classes is None:
            weights, targets = self._weights[:, :k], self._targets[:, :k]
            return (targets * weights).sum(axis=1) / weights.sum(axis=1), doubtful
        votes = self._votes[k - 1]
        if method == "predict_proba":
            return votes / votes.sum(axis=1, keepdims=True), doubtful
        if self._weighted:  # a close vote may turn on the order of a sum
            doubtful = doubtful | ((votes >= votes.max(axis=1, keepdims=True) * (1 - 1e-9)).sum(axis=1) > 1)
        return self._classes.take(votes.argmax(axis=1)), doubtful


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
