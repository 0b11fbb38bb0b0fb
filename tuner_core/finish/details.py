"""The figures about the test rows that the report draws."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from tuner_core.model.predictions import Predictions
from tuner_core.model.responses import response_method
from tuner_core.model.rows import Data

_MAX_CLASSES = 50
_MAX_RESIDUALS = 2000


def details(predictions: Predictions, test: Data, task: str | None) -> dict[str, Any]:
    """Return per-class figures or residuals for the report, as plain lists."""
    if task is None or not hasattr(predictions, "predict") or np.ndim(test.y) != 1:
        return {}
    with suppress(Exception):  # an unusual model's details aren't worth losing its score for
        y, predicted = np.asarray(test.y), np.asarray(predictions.predict(test.X)).ravel()
        if task == "regressor":
            shown = slice(None, None, math.ceil(len(y) / _MAX_RESIDUALS))
            return {"predicted": predicted[shown].tolist(), "residuals": (y - predicted)[shown].tolist()}
        labels = np.union1d(y, predicted)
        options = {"labels": labels, "sample_weight": test.weights}
        figures = precision_recall_fscore_support(y, predicted, average=None, zero_division=0, **options)
        details = {"labels": [str(label) for label in labels], "per_class": np.transpose(figures).tolist()}
        if 1 < len(labels) <= _MAX_CLASSES:
            details["confusion"] = confusion_matrix(y, predicted, **options).tolist()
        with suppress(Exception):  # as when the model has nothing but labels
            details["ranking"] = _ranking(predictions, test)
        return details
    return {}


def _ranking(predictions: Predictions, test: Data) -> dict[str, Any] | None:
    """Return how a model of two classes has ranked the test rows, or an even sample of them."""
    method = response_method(predictions)
    if len(predictions.classes_) != 2 or method == "predict":
        return None
    scores, positive = np.asarray(getattr(predictions, method)(test.X), float), predictions.classes_[1]
    scores, truth = scores[:, 1] if scores.ndim == 2 else scores, np.asarray(test.y) == positive
    shown = np.lexsort((scores, truth))[:: math.ceil(len(truth) / _MAX_RESIDUALS)]
    if len(set(truth[shown])) < 2 or not np.isfinite(scores).all():
        return None
    return {
        "positive": str(positive),
        "truth": truth[shown].astype(int).tolist(),
        "scores": scores[shown].tolist(),
        "weights": None if test.weights is None else np.asarray(test.weights, float)[shown].tolist(),
        "are_probabilities": method == "predict_proba",
    }
