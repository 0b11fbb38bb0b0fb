"""Score a fitted model on some rows, predicting once for all metrics."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, make_scorer, r2_score

from tuner_core.model.fitting import X_and_y
from tuner_core.model.predictions import Predictions
from tuner_core.model.quick_metrics import QUICK_METRICS, QuickMetric, quick_form_of
from tuner_core.model.rows import Data, Index, deep_copy
from tuner_core.model.targets import Targets

_MADE_SCORER = type(make_scorer(max))  # scikit-learn doesn't export this class.
_STANDARD_METRICS = {"accuracy": accuracy_score, "r2": r2_score}
# These are the `score` methods of scikit-learn that are known to compute those metrics.
_STANDARD_SCORES = {
    "ClassifierMixin.score": "accuracy",
    "DummyClassifier.score": "accuracy",
    "KNeighborsClassifier.score": "accuracy",
    "RegressorMixin.score": "r2",
    "DummyRegressor.score": "r2",
}


@dataclass(frozen=True)
class Metric:
    """A named scorer.

    Attributes
    ----------
    name : str
        The name of its scores in a result.
    scorer : callable or None
        None stands for the model's own `score` method.
    standard : str or None
        The scorer's name in scikit-learn, if it was chosen by name.
    """

    name: str
    scorer: Any
    standard: str | None = None

    @property
    def reads_predictions_only(self) -> bool:
        """Whether the scorer came from `make_scorer`, and so asks the model for nothing but predictions."""
        return type(self.scorer) is _MADE_SCORER

    @property
    def measures_model(self) -> bool:
        """Whether the scorer looks at the fitted model itself, and at no rows."""
        return bool(getattr(self.scorer, "measures_model", False))

    @property
    def is_own_score(self) -> bool:
        """Whether it has no scorer, and stands for the model's own `score` method."""
        return self.scorer is None

    @property
    def is_custom(self) -> bool:
        """Whether the scorer is one that scikit-learn has no name for, be it a function or from `make_scorer`."""
        return self.scorer is not None and not self.standard

    @property
    def is_function(self) -> bool:
        """Whether the scorer is the user's own function of (model, X, y), which may do anything to the model."""
        return self.scorer is not None and not self.reads_predictions_only

    def needs(self, method: str) -> bool:
        """Tell whether the scorer came from `make_scorer`, and can score nothing but this method's predictions."""
        return self.reads_predictions_only and f"response_method={method!r}" in repr(self.scorer)

    @property
    def is_negated(self) -> bool:
        """Whether its values are errors with their sign turned."""
        if self.reads_predictions_only:
            return "greater_is_better=False" in repr(self.scorer)
        return self.standard is not None and self.standard.startswith("neg_")


def name_of_own_score(model: Any) -> str | None:
    """Return the name of the metric that a model's `score` method computes, if that is known."""
    method = getattr(model, "score", None)
    module = str(getattr(method, "__module__", ""))
    if not module.startswith("sklearn."):
        return None
    return _STANDARD_SCORES.get(getattr(method, "__qualname__", ""))


class GroundTruth:
    """Holds the true values of some rows, and scores models against them.

    A model comes as a `Predictions`, which can be used in its place and predicts only once for the rows `X_`. The real
    model is its `model_`.
    """

    def __init__(self, data: Data) -> None:
        # X isn't needed, so row numbers stand in for it.
        self._truth = Data(np.arange(len(data)), data.y, score_params=data.score_params)
        self._targets: dict[str, Targets] = {}  # Each metric has its own, as their weights may differ.
        self._sample_rows: Index | None = None

    @property
    def y(self) -> Any:
        """The true values. They must not be written into."""
        return self._truth.y

    def weights(self, metric: Metric) -> Any:
        """Return the rows' weights for a metric, or None."""
        params = self._truth.score_params.get(metric.name, {})
        weights = params.get("sample_weight")
        return None if weights is None else np.asarray(weights)

    def resample(self, rows: Index) -> "GroundTruth":
        """Return a copy that scores against some of the rows. Its `y` and `weights` are still those of all rows."""
        sample = copy.copy(self)
        sample._sample_rows = rows
        sample._targets = {name: targets.take(rows) for name, targets in self._targets.items()}
        return sample

    def score(self, metric: Metric, predictions: Predictions) -> float | dict[str, float]:
        """Return the metric's value, or its values if it is a function that returns several."""
        quick_score = self._quick_score(metric, predictions)
        if quick_score is not None:
            return quick_score

        score = self._call_scorer(metric, predictions)
        if isinstance(score, Mapping):
            return {str(name): _as_number(value) for name, value in score.items()}
        return _as_number(score)

    def selecting_score(self, metric: Metric, predictions: Predictions) -> float:
        """Return the metric's value. Of several values, return the one with the metric's name, or else the first."""
        score = self.score(metric, predictions)
        if not isinstance(score, dict):
            return score
        first = next(iter(score.values()))
        return score.get(metric.name, first)

    def _quick_score(self, metric: Metric, predictions: Predictions) -> float | None:
        """Return the score by `quick_metrics.py`, or None if it must be left to the scorer."""
        quick_metric = _quick_metric(metric, predictions)
        if quick_metric is None:
            return None
        param_names = self._truth.score_params.get(metric.name, {}).keys()
        if param_names - {"sample_weight"}:
            return None

        if metric.name not in self._targets:
            y, params = self._copy_of_truth(metric)
            self._targets[metric.name] = Targets(y, params.get("sample_weight"))
        targets = self._targets[metric.name]
        if not targets.usable:
            return None
        return quick_metric(targets, predictions, predictions.X_)

    def _call_scorer(self, metric: Metric, predictions: Predictions) -> Any:
        """Return the scorer's result. A scorer that may do more than predict gets the model itself, and a copy of X."""
        y, params = self._copy_of_truth(metric)
        X = predictions.X_
        if metric.reads_predictions_only:
            return metric.scorer(predictions, *X_and_y(X, y), **params)
        if metric.scorer is not None:
            return metric.scorer(predictions.model_, *X_and_y(deep_copy(X), y), **params)

        standard = name_of_own_score(predictions)
        if standard is None:
            return predictions.model_.score(*X_and_y(deep_copy(X), y), **params)
        return _STANDARD_METRICS[standard](y, predictions.predict(X), **params)

    def _copy_of_truth(self, metric: Metric) -> tuple[Any, Mapping[str, Any]]:
        """Return y and the metric's parameters, as copies that a scorer may write into."""
        truth = self._truth.copy() if self._sample_rows is None else self._truth.take(self._sample_rows)
        return truth.y, truth.score_params.get(metric.name, {})


def _quick_metric(metric: Metric, model: Any) -> QuickMetric | None:
    """Return the quick form of a metric, if it has one."""
    name = name_of_own_score(model) if metric.is_own_score else metric.standard
    if name in QUICK_METRICS:
        return QUICK_METRICS[name]
    if metric.reads_predictions_only:
        return quick_form_of(metric.scorer)
    return None


def _as_number(score: Any) -> float:
    if getattr(score, "size", None) == 1:
        score = score.item()
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, got {score!r:.80} ({type(score).__name__}) instead.")
    return float(score)  # type: ignore[arg-type]
