"""A model's finest predictions, which ensembles average and thresholds cut, and a model made of nothing else."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from tuner_core.model.rows import n_rows

Array = NDArray[Any]

RESPONSE = "response"  # stands for whichever method `response_method` picks
METHODS = ("predict_proba", "decision_function", "predict")


def response_method(model: Any) -> str:
    """Return the name of the method that gives a model's finest predictions."""
    return next((name for name in METHODS if hasattr(model, name)), "predict")


class _Known(BaseEstimator):  # type: ignore[misc]
    """Passes for a model on the rows whose predictions it was given."""

    def __init__(self, answers: Array, classes: Any = None) -> None:
        self.answers, self.classes = answers, classes

    def _answers(self, X: Any) -> Array:
        if n_rows(X) != len(self.answers):
            raise ValueError("Only the rows that are scored have been predicted.")
        return self.answers.copy()

    def predict(self, X: Any) -> Array:
        return self._answers(X)

    def __sklearn_is_fitted__(self) -> bool:
        return True


class KnownValues(RegressorMixin, _Known):  # type: ignore[misc]
    """A regressor with known predictions."""


class KnownLabels(ClassifierMixin, _Known):  # type: ignore[misc]
    """A classifier with known labels, and no other predictions."""

    @property
    def classes_(self) -> Array:
        """The classes."""
        return np.asarray(self.classes)


class KnownProbabilities(KnownLabels):
    """A classifier with known probabilities."""

    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities."""
        return self._answers(X)

    def predict(self, X: Any) -> Array:
        """Return the likeliest classes."""
        labels: Array = self.classes_[self._answers(X).argmax(axis=1)]
        return labels
