"""Score a fitted model on some rows, predicting once for all metrics."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from tuner_core.model.fitting import arguments
from tuner_core.model.quick_metrics import QUICK, Targets
from tuner_core.model.rows import Data, Index, fresh

_MADE_SCORER = type(make_scorer(max))
_METHODS = ("predict", "predict_proba", "decision_function")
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
    def is_negated(self) -> bool:
        """Whether its values are errors with their sign turned."""
        return self.reads_predictions_only and "greater_is_better=False" in repr(self.scorer)


def standard_score(model: Any) -> str | None:
    """Return the name of the metric that a model's `score` method computes, if that is known."""
    method = getattr(model, "score", None)
    if str(getattr(method, "__module__", "")).startswith("sklearn."):
        return _STANDARD_SCORES.get(getattr(method, "__qualname__", ""))
    return None


class Predictions:
    """Stands in for a fitted model on the rows `X`, and makes each kind of prediction for them only once.

    `source` may know a prediction without asking the model. `whole` gives the whole pipeline and its raw rows.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        source: Callable[[str], Any] | None = None,
        whole: Callable[[], tuple[Any, Any]] | None = None,
    ) -> None:
        self.model_, self.X_ = model, X
        self._source, self._whole = source, whole
        self._known: dict[str, Any] = {}

    def whole_(self) -> tuple[Any, Any]:
        """Return what a scorer that may look at anything is given."""
        return self._whole() if self._whole else (self.model_, fresh(self.X_))

    def _answer(self, method: str) -> Any:
        if method not in self._known:
            answer = self._source(method) if self._source else None
            self._known[method] = getattr(self.model_, method)(fresh(self.X_)) if answer is None else answer
        return self._known[method]

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.model_, name)
        if name not in _METHODS:
            return attribute

        def method(X: Any, *args: Any, **kwargs: Any) -> Any:
            if X is self.X_ and not args and not kwargs:
                return fresh(self._answer(name))
            return attribute(X, *args, **kwargs)

        method.__name__ = name  # scorers dispatch on it
        return method

    def __sklearn_tags__(self) -> Any:
        return self.model_.__sklearn_tags__()


class GroundTruth:
    """Holds the true values of some rows, and scores models against them."""

    def __init__(self, data: Data) -> None:
        # X isn't needed, so row numbers stand in for it.
        self._truth = Data(np.arange(len(data)), data.y, score_params=data.score_params)
        self._targets: dict[str, Targets] = {}
        self._rows: Index | None = None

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
        if metric.scorer is None:
            score = predictions.model_.score(*arguments(fresh(predictions.X_), y), **params)
        else:
            model, X = (predictions, predictions.X_) if metric.reads_predictions_only else predictions.whole_()
            score = metric.scorer(model, *arguments(X, y), **params)
        if isinstance(score, Mapping):
            return {str(name): _number(value) for name, value in score.items()}
        return _number(score)

    def _quickly(self, metric: Metric, predictions: Predictions) -> float | None:
        quick = QUICK.get((metric.standard if metric.scorer else standard_score(predictions.model_)) or "")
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
