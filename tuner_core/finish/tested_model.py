"""A fitted model's score on the test rows, and on samples of them at the least cost."""

import math
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn.metrics import get_scorer

from tuner_core.finish.samples import Rescore, Samples, Scores
from tuner_core.model.predictions import Predictions
from tuner_core.model.quick_metrics import QUICK
from tuner_core.model.rows import Index, take
from tuner_core.model.scoring import GroundTruth, Metric
from tuner_core.model.snapshots import private_copy
from tuner_core.prepare.splitting.layout import Dataset

_FEWEST_SAMPLES, _MOST_SAMPLES = 40, 200
_QUICK_ROWS, _OTHER_ROWS = 20_000_000, 500_000  # between those limits, the samples hold about this many rows in all
_PREDICTING = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples")
_USUAL_METRICS = {"classifier": "accuracy", "regressor": "r2"}


class _Rescorer(NamedTuple):
    """A way to score samples, and the number of rows that it can afford."""

    rescore: Rescore
    budget: int


class TestedModel:
    """A fitted model on the test rows. `name` is the selecting score, among those that `metric` returns.

    Attributes
    ----------
    scores : dict
        All that the metric returns.
    score : float
        The selecting score.
    metric : Metric
        The metric. If the model's own `score` proves to be accuracy or R², it is that, by name.
    """

    def __init__(self, model: Any, test: Dataset, metric: Metric, name: str, task: str | None = None) -> None:
        data = test.data
        self._groups = test.layout.groups
        self.model, self.data, self.metric, self.name = model, data, metric, name
        self.predictions = Predictions.of(model, data)
        self._truth = GroundTruth(data)
        self.scores = self.score_by(metric)
        self.score = self.scores[name]
        if metric.scorer is None and task in _USUAL_METRICS:
            usual = Metric(metric.name, get_scorer(_USUAL_METRICS[task]), _USUAL_METRICS[task])
            if self._agrees_with(usual):
                self.metric = usual

    def score_by(self, metric: Metric) -> dict[str, float]:
        """Return a metric's values on all test rows."""
        predictions = self.predictions if metric.reads_predictions_only else Predictions.of(self._copy(), self.data)
        return _named(self._truth.score(metric, predictions), metric.name)

    def n_samples(self) -> int:
        """Return how many samples this model can be scored on at a bounded cost."""
        budget = self._rescorer.budget if self._rescorer else 0
        return min(max(budget // len(self.data), _FEWEST_SAMPLES), _MOST_SAMPLES)

    def score_on(self, samples: Samples) -> Scores:
        """Return the scores on the samples. They are NaN if the scorer refits, keeps state or is random."""
        if self._rescorer and samples.n_units > 1:
            scores, rows = samples.score(self._rescorer.rescore, self.score), np.arange(len(self.data))
            if _same(self._rescorer.rescore(rows, rows), self.score):
                return scores
        return samples.unscored(self.score)

    @cached_property
    def _rescorer(self) -> _Rescorer | None:
        if self.metric.reads_predictions_only:
            budget = _QUICK_ROWS if self.metric.standard in QUICK else _OTHER_ROWS
            rescore = partial(self._from_predictions, self.metric, _ByRowNumber(self.predictions))
            if self.metric.standard in ("roc_auc", "average_precision"):
                return _Rescorer(_in_order_of_scores(rescore, self.predictions), budget // 4)
            return _Rescorer(rescore, budget)
        model = self._copy()
        if model is not self.model and hasattr(model, "__dict__"):
            # A scorer that fits the model or a clone gets no interval, which would cost a fit for each sample.
            vars(model).update(fit=_refuse_to_fit, __sklearn_clone__=_refuse_to_fit)
        rows = np.arange(len(self.data))
        afresh = partial(self._from_model, model)
        if not _same(afresh(rows, rows), self.score):
            return None

        # Most functions only ask for predictions, which needn't be made again.
        answers = _ByRowNumber(Predictions.of(model, self.data))

        def from_answers(X_rows: Index, y_rows: Index) -> float:
            return self._from_model(_ForRows(answers, X_rows), X_rows, y_rows)

        some = self._some_rows()
        if self.metric.is_function and _same(from_answers(some, some), afresh(some, some)) and answers.was_asked:
            return _Rescorer(from_answers, _OTHER_ROWS)
        return _Rescorer(afresh, 0)

    def _agrees_with(self, metric: Metric) -> bool:
        """Tell whether a metric gives the same scores. Wrong features tell metrics apart even for a perfect model."""
        theirs = partial(self._from_predictions, metric, _ByRowNumber(self.predictions))
        rows, some = np.arange(len(self.data)), self._some_rows()
        mixed = np.random.default_rng(0).permutation(some)
        return _same(theirs(rows, rows), self.score) and _same(
            theirs(mixed, some), self._from_model(self._copy(), mixed, some)
        )

    def _some_rows(self) -> Index:
        """Return most of the rows, with groups whole."""
        units = np.arange(len(self.data)) if self._groups is None else self._groups
        return np.flatnonzero(np.random.default_rng(0).random(units.max() + 1)[units] < 0.7)

    def _copy(self) -> Any:
        """Return the model for a scorer that may change it."""
        twin = private_copy(self.model)
        return self.model if twin is None else twin

    def _from_predictions(self, metric: Metric, model: "_ByRowNumber", X_rows: Index, y_rows: Index) -> float:
        return self._try(metric, Predictions(model, X_rows), y_rows)

    def _from_model(self, model: Any, X_rows: Index, y_rows: Index) -> float:
        return self._try(self.metric, Predictions.of(model, self.data.take(X_rows)), y_rows)

    def _try(self, metric: Metric, predictions: Predictions, y_rows: Index) -> float:
        try:
            return _named(self._truth.resample(y_rows).score(metric, predictions), self.name)[self.name]
        except Exception:  # as when a sample lacks a class
            return math.nan


class _ByRowNumber:
    """Stands in for a model that has predicted the test rows, and takes row numbers for X."""

    def __init__(self, predictions: Predictions) -> None:
        self._predictions = predictions
        self._answers: Callable[[str], Any] = cache(lambda name: getattr(predictions, name)(predictions.X_))
        self.was_asked = False

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._predictions, name)
        if name not in _PREDICTING:
            return attribute

        def method(rows: Index) -> Any:
            self.was_asked = True
            return _take_answers(self._answers(name), rows)

        method.__name__ = name  # scorers dispatch on it
        return method


class _ForRows:
    """Stands in for such a model, and takes any X to be the given rows."""

    def __init__(self, answers: _ByRowNumber, rows: Index) -> None:
        self._answers = answers
        self._rows = rows

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._answers, name)
        return update_wrapper(lambda X: attribute(self._rows), attribute) if name in _PREDICTING else attribute


def _in_order_of_scores(rescore: Rescore, predictions: Predictions) -> Rescore:
    """Hand a ranking metric each sample in the order of the model's scores, which spares it the sorting."""
    method = "decision_function" if hasattr(predictions, "decision_function") else "predict_proba"
    scores = getattr(predictions, method)(predictions.X_)
    if not isinstance(scores, np.ndarray):  # With several outputs, there is a list of tables.
        return rescore
    order = np.argsort(scores.reshape(len(scores), -1)[:, -1], stable=True)

    def in_order(X_rows: Index, y_rows: Index) -> float:
        if not np.array_equal(X_rows, y_rows):
            return rescore(X_rows, y_rows)
        counts = np.bincount(X_rows, minlength=len(order))
        rows = np.repeat(order, counts[order])
        return rescore(rows, rows)

    return in_order


def _take_answers(answers: Any, rows: Index) -> Any:
    """Return some rows of a prediction. With several outputs, probabilities come as a list of tables."""
    if isinstance(answers, list) and getattr(answers[0], "ndim", 0) == 2:
        return [take(table, rows) for table in answers]
    return take(answers, rows)


def _refuse_to_fit(*arguments: Any, **options: Any) -> NoReturn:
    raise RuntimeError("The scorer fits the model.")


def _named(score: float | dict[str, float], name: str) -> dict[str, float]:
    return score if isinstance(score, dict) else {name: score}


def _same(one: float, other: float) -> bool:
    """Compare scores, allowing for predictions in single precision."""
    return math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-12)
