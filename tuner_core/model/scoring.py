"""Score a fitted model on some rows, predicting once for all metrics."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, make_scorer, r2_score

from tuner_core.model.fitting import arguments
from tuner_core.model.predictions import Predictions
from tuner_core.model.quick_metrics import QUICK, Targets, quick_like
from tuner_core.model.rows import Data, Index, fresh

_MADE_SCORER = type(make_scorer(max))
_STANDARD_METRICS = {"accuracy": accuracy_score, "r2": r2_score}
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
        """Whether the scorer came from `make_scorer`, and so can't tell a last step from its pipeline."""
        return type(self.scorer) is _MADE_SCORER

    @property
    def measures_model(self) -> bool:
        """Whether the scorer looks at the fitted model itself, and at no rows."""
        return bool(getattr(self.scorer, "measures_model", False))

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
        return (self.standard or "").startswith("neg_")


def standard_score(model: Any) -> str | None:
    """Return the name of the metric that a model's `score` method computes, if that is known."""
    method = getattr(model, "score", None)
    if str(getattr(method, "__module__", "")).startswith("sklearn."):
        return _STANDARD_SCORES.get(getattr(method, "__qualname__", ""))
    return None


class GroundTruth:
    """Holds the true values of some rows, and scores models against them."""

    def __init__(self, data: Data) -> None:
        # X isn't needed, so row numbers stand in for it.
        self._truth = Data(np.arange(len(data)), data.y, score_params=data.score_params)
        self._targets: dict[str, Targets] = {}
        self._rows: Index | None = None

    @property
    def y(self) -> Any:
        """The true values. They must not be written into."""
        return self._truth.y

    def weights(self, metric: Metric) -> Any:
        """Return the rows' weights for a metric, or None."""
        weights = self._truth.score_params.get(metric.name, {}).get("sample_weight")
        return None if weights is None else np.asarray(weights)

    def resample(self, rows: Index) -> "GroundTruth":
        """Return the truth of a bootstrap sample."""
        part = copy.copy(self)
        part._rows, part._targets = rows, {name: targets.take(rows) for name, targets in self._targets.items()}
        return part

    def score(self, metric: Metric, predictions: Predictions) -> float | dict[str, float]:
        """Return the metric's value, or its values if it is a function that returns several."""
        score = self._quickly(metric, predictions)
        if score is not None:
            return score
        y, params = self._true_values(metric)
        if metric.scorer is None and (standard := standard_score(predictions)):
            score = _STANDARD_METRICS[standard](y, predictions.predict(predictions.X_), **params)
        elif metric.scorer is None:
            score = predictions.model_.score(*arguments(fresh(predictions.X_), y), **params)
        elif metric.reads_predictions_only:
            score = metric.scorer(predictions, *arguments(predictions.X_, y), **params)
        else:
            score = metric.scorer(predictions.model_, *arguments(fresh(predictions.X_), y), **params)
        if isinstance(score, Mapping):
            return {str(name): _number(value) for name, value in score.items()}
        return _number(score)

    def selecting_score(self, metric: Metric, predictions: Predictions) -> float:
        """Return the metric's value, or the one that selects if it returns several."""
        score = self.score(metric, predictions)
        return score.get(metric.name, next(iter(score.values()))) if isinstance(score, dict) else score

    def _quickly(self, metric: Metric, predictions: Predictions) -> float | None:
        quick = QUICK.get((metric.standard if metric.scorer else standard_score(predictions)) or "")
        if quick is None and metric.reads_predictions_only:
            quick = quick_like(metric.scorer)
        if not quick or self._truth.score_params.get(metric.name, {}).keys() - {"sample_weight"}:
            return None
        if metric.name not in self._targets:
            y, params = self._true_values(metric)
            self._targets[metric.name] = Targets(y, params.get("sample_weight"))
        targets = self._targets[metric.name]
        return quick(targets, predictions, predictions.X_) if targets.usable else None

    def _true_values(self, metric: Metric) -> tuple[Any, Mapping[str, Any]]:
        truth = self._truth.copy() if self._rows is None else self._truth.take(self._rows)
        return truth.y, truth.score_params.get(metric.name, {})


def _number(score: Any) -> float:
    if getattr(score, "size", None) == 1:
        score = score.item()
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, got {score!r:.80} ({type(score).__name__}) instead.")
    return float(score)  # type: ignore[arg-type]
