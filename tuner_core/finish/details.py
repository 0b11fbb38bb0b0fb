"""The figures about the test rows that the report draws."""

import logging
import math
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from tuner_core.model.predictions import Array, Predictions, response_method
from tuner_core.model.rows import Data

logger = logging.getLogger("tuner_core")

_MOST_CLASSES = 50  # With more, there is no confusion matrix.
_MOST_POINTS = 2000  # With more rows, an even sample of them is kept for the plots.


def report_details(predictions: Predictions, test: Data, task: str | None) -> dict[str, Any]:
    """Return per-class figures or residuals for the report, as plain lists."""
    if task is None or not hasattr(predictions, "predict") or np.ndim(test.y) != 1:
        return {}
    try:
        y = np.asarray(test.y)
        predicted = np.asarray(predictions.predict(test.X)).ravel()
        if task == "regressor":
            return _residuals(y, predicted)
        details = _figures_by_class(y, predicted, test.weights)
    except Exception:  # An unusual model may raise anything, and its details aren't worth losing its score for.
        logger.debug("The report's details of the test rows couldn't be made.", exc_info=True)
        return {}

    try:
        details["ranking"] = _ranking(predictions, test)
    except Exception:  # This asks more of the model than labels, which may be all that it can give.
        logger.debug("The report's ranking of the test rows couldn't be made.", exc_info=True)
    return details


def _sampling_step(n_rows: int) -> int:
    """Return the step between the rows that are kept for a plot."""
    return math.ceil(n_rows / _MOST_POINTS)


def _residuals(y: Array, predicted: Array) -> dict[str, Any]:
    step = _sampling_step(len(y))
    residuals = y - predicted
    return {"predicted": predicted[::step].tolist(), "residuals": residuals[::step].tolist()}


def _figures_by_class(y: Array, predicted: Array, weights: Any) -> dict[str, Any]:
    """Return each class's precision, recall, F1 and support, and the confusion matrix."""
    labels = np.union1d(y, predicted)
    figures = precision_recall_fscore_support(
        y, predicted, average=None, zero_division=0, labels=labels, sample_weight=weights
    )
    details = {
        "labels": [str(label) for label in labels],
        "per_class": np.transpose(figures).tolist(),
    }
    if 1 < len(labels) <= _MOST_CLASSES:
        confusion = confusion_matrix(y, predicted, labels=labels, sample_weight=weights)
        details["confusion"] = confusion.tolist()
    return details


def _ranking(predictions: Predictions, test: Data) -> dict[str, Any] | None:
    """Return how a model of two classes has ranked the test rows, or an even sample of them."""
    method = response_method(predictions)
    if len(predictions.classes_) != 2 or method == "predict":
        return None
    predict = getattr(predictions, method)
    scores = np.asarray(predict(test.X), float)
    if scores.ndim == 2:
        scores = scores[:, 1]
    positive_class = predictions.classes_[1]
    is_positive = np.asarray(test.y) == positive_class

    # Sorted by class and then by score, rows at even steps keep each class's share and the spread of its scores.
    order = np.lexsort((scores, is_positive))
    shown = order[:: _sampling_step(len(order))]
    has_both_classes = len(set(is_positive[shown])) == 2
    if not has_both_classes or not np.isfinite(scores).all():
        return None

    weights = None
    if test.weights is not None:
        weights = np.asarray(test.weights, float)[shown].tolist()
    return {
        "positive": str(positive_class),
        "truth": is_positive[shown].astype(int).tolist(),
        "scores": scores[shown].tolist(),
        "weights": weights,
        "are_probabilities": method == "predict_proba",
    }
