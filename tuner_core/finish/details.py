"""The figures about the test rows that the report draws."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from tuner_core.model.rows import Data
from tuner_core.model.scoring import Predictions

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
        return details
    return {}
