"""Scorers that scikit-learn lacks."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.pipeline import Pipeline

_MOST_ROWS = 5000  # The silhouette needs the distance between every two rows, so it samples at most this many.


def negated_pinball_loss(alpha: float = 0.5) -> Any:
    """Return the scorer for a model of the quantile `alpha`."""
    return metrics.make_scorer(metrics.mean_pinball_loss, alpha=alpha, greater_is_better=False)


def negated_tweedie_deviance(power: float = 1.5) -> Any:
    """Return the scorer for a Tweedie model."""
    return metrics.make_scorer(metrics.mean_tweedie_deviance, power=power, greater_is_better=False)


def relative_error(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    """Return what boosters call MAPE, which unlike scikit-learn's doesn't divide by a target near zero."""
    scale = np.maximum(1, np.abs(y))
    error = metrics.mean_absolute_error(y / scale, predicted / scale, sample_weight=sample_weight)
    return float(error)


def squared_log_error(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    """Return XGBoost's squared log error, which unlike scikit-learn's accepts a prediction of -1 or less."""
    clipped = np.maximum(predicted, 1e-6 - 1)  # The error takes the logarithm of one more than this.
    error = metrics.mean_squared_log_error(y, clipped, sample_weight=sample_weight)
    return float(error)


class ClusterScore:
    """Scores how well a model's clusters stand apart, in the columns that its last step gets. It reads no y."""

    def __init__(self, metric: Callable[..., float], sign: int = 1) -> None:
        self.metric = metric
        self.sign = sign

    def __call__(self, model: Any, X: Any, y: Any = None) -> float:
        """Return the score. A model that can't predict, such as DBSCAN, clusters these rows afresh."""
        while isinstance(model, Pipeline):
            if len(model) > 1:
                X = model[:-1].transform(X)
            model = model[-1]
        labels = _cluster_labels(model, X)

        if self.metric is metrics.silhouette_score:
            sample_size = _MOST_ROWS if len(labels) > _MOST_ROWS else None
            return float(self.metric(X, labels, sample_size=sample_size, random_state=0))
        if sparse.issparse(X):
            X = X.toarray()
        return self.sign * float(self.metric(X, labels))


def _cluster_labels(model: Any, X: Any) -> Any:
    if hasattr(model, "predict"):
        return model.predict(X)
    return clone(model).fit_predict(X)


class NegatedSize:
    """Minus the bytes of the fitted model's pickle."""

    measures_model = True  # This tells the search that the score is about the fitted model itself.

    def __call__(self, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the score, which depends on no rows."""
        file = io.BytesIO()
        _InterningPickler(file).dump(model)
        return -float(file.tell())


class _InterningPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes equal strings and dtypes only once, so that a model has the same size in every process.

    A plain pickle shortens a repeat only if it is the very same object. Which equal values are the same object differs
    between processes.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._first_seen: dict[tuple[type, Any], Any] = {}

    def persistent_id(self, value: Any) -> Any:
        """Return the first object that was equal to a string or a dtype. For other values, return None."""
        if not isinstance(value, str | np.dtype):
            return None
        return self._first_seen.setdefault((type(value), value), value)


BY_NAME: dict[str, Callable[..., Any]] = {
    "neg_mean_pinball_loss": negated_pinball_loss,
    "neg_mean_tweedie_deviance": negated_tweedie_deviance,
    "silhouette": partial(ClusterScore, metrics.silhouette_score),
    "calinski_harabasz": partial(ClusterScore, metrics.calinski_harabasz_score),
    "neg_davies_bouldin": partial(ClusterScore, metrics.davies_bouldin_score, sign=-1),
    "neg_model_size": NegatedSize,
}
