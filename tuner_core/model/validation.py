"""Score predictions that were made earlier, or made up, without any model."""

from typing import Any, Protocol

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from tuner_core.model.predictions import Array, Predictions
from tuner_core.model.rows import n_rows
from tuner_core.model.scoring import GroundTruth, Metric


class Validation:
    """Some rows with known answers, such as those that a fold scores.

    No real model is at hand. So a metric raises an error if it needs more than the given predictions.

    Attributes
    ----------
    classes : ndarray or None
        The sorted classes. Probabilities have a column for each.
    """

    def __init__(self, truth: GroundTruth, X: Any, classes: Array | None) -> None:
        self._truth = truth
        self._X = X
        self.classes = classes

    @property
    def y(self) -> Array:
        """The true values. They must not be written into."""
        return np.asarray(self._truth.y)

    def score_labels(self, metric: Metric, labels: Array) -> float:
        """Return the score of a classifier that gives these labels, and nothing else."""
        return self._score(metric, KnownLabels(labels, self.classes))

    def score_probabilities(self, metric: Metric, probabilities: Array) -> float:
        """Return the score of a classifier that gives these probabilities, and the likeliest class as its label."""
        return self._score(metric, KnownProbabilities(probabilities, self.classes))

    def score_values(self, metric: Metric, values: Array) -> float:
        """Return the score of a regressor that gives these values."""
        return self._score(metric, KnownValues(values))

    def _score(self, metric: Metric, model: Any) -> float:
        return self._truth.selecting_score(metric, Predictions(model, self._X))


class Decision(Protocol):
    """Gives a classifier's labels in place of its `predict`, by a setting such as a threshold. It runs in workers.

    The setting is chosen on each fold. A `response` is what the classifier predicts for some rows: a table of
    probabilities, or else its decision values.
    """

    def choose(self, rows: Validation, response: Array) -> tuple[float, float]:
        """Return the setting for a fold, and the score that the fold then gets in the selecting metric."""

    def labels(self, setting: float, response: Array, classes: Array) -> Array:
        """Return the labels at a setting."""

    def wrap(self, setting: float, model: Any, X: Any) -> Any:
        """Return a fitted model that gives those labels. `X` is a few rows that `model` may be tried on."""


class _KnownPredictions(BaseEstimator):  # type: ignore[misc]
    """Passes for a fitted model, on the rows whose predictions it was given as `answers`."""

    def __init__(self, answers: Array, classes: Any = None) -> None:
        self.answers = answers
        self.classes = classes

    def _answers(self, X: Any) -> Array:
        if n_rows(X) != len(self.answers):
            raise ValueError("Only the rows that are scored have been predicted.")
        return self.answers.copy()

    def predict(self, X: Any) -> Array:
        return self._answers(X)

    def __sklearn_is_fitted__(self) -> bool:
        return True


class KnownValues(RegressorMixin, _KnownPredictions):  # type: ignore[misc]
    """A regressor with known predictions."""


class KnownLabels(ClassifierMixin, _KnownPredictions):  # type: ignore[misc]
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
        likeliest = self._answers(X).argmax(axis=1)
        labels: Array = self.classes_[likeliest]
        return labels
