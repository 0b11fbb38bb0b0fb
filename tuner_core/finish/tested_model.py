"""A fitted model's score on the test rows, and on samples of them at the least cost.

An interval takes up to a few hundred scores, and to predict anew for each would be slow. So wherever it gives the same
score, the scorer gets a stand-in for the model, which looks up the predictions that were made once for all test rows.
Otherwise the model predicts each sample, and there are fewer samples.

A sample is given as two arrays of row numbers, `X_rows` and `y_rows`. They are equal, except where X is mismatched with
y on purpose, to simulate mistakes.
"""

import logging
import math
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn.metrics import get_scorer

from tuner_core.finish.samples import Rescore, Samples, SampleScores
from tuner_core.model.predictions import Predictions
from tuner_core.model.quick_metrics import QUICK_METRICS
from tuner_core.model.rows import Index, take
from tuner_core.model.scoring import GroundTruth, Metric
from tuner_core.model.snapshots import copy_if_possible
from tuner_core.prepare.splitting.layout import Dataset

logger = logging.getLogger("tuner_core")

_FEWEST_SAMPLES = 40
_MOST_SAMPLES = 200
# Between those limits, the samples hold about this many rows in all, by the speed of the metric.
_QUICK_ROW_BUDGET = 20_000_000
_RANKING_ROW_BUDGET = _QUICK_ROW_BUDGET // 4
_SLOW_ROW_BUDGET = 500_000

_CHECKED_SHARE = 0.7  # Two ways of scoring are compared on about this share of the rows.
_PREDICTING_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples")
_RANKING_METRICS = ("roc_auc", "average_precision")
_USUAL_METRICS = {"classifier": "accuracy", "regressor": "r2"}


class _Rescorer(NamedTuple):
    """A function that scores samples, and the number of rows that all the samples together may hold."""

    rescore: Rescore
    row_budget: int


class TestedModel:
    """A fitted model on the test rows. `score_name` names the selecting score, among those that `metric` returns.

    Attributes
    ----------
    scores : dict
        All that the metric returns.
    score : float
        The selecting score.
    metric : Metric
        The metric. If the model's own `score` proves to be accuracy or R², it is that, by name.
    """

    def __init__(self, model: Any, test: Dataset, metric: Metric, score_name: str, task: str | None = None) -> None:
        self._model = model
        self._data = test.data
        self._groups = test.layout.groups
        self._score_name = score_name
        self.metric = metric
        self.predictions = Predictions.of(model, test.data)
        self._truth = GroundTruth(test.data)
        self.scores = self.score_by(metric)
        self.score = self.scores[score_name]

        if metric.is_own_score and task in _USUAL_METRICS:
            standard = _USUAL_METRICS[task]
            usual_metric = Metric(metric.name, get_scorer(standard), standard)
            if self._agrees_with(usual_metric):
                self.metric = usual_metric

    def score_by(self, metric: Metric) -> dict[str, float]:
        """Return a metric's values on all test rows."""
        predictions = self.predictions
        if not metric.reads_predictions_only:  # The scorer may change the model.
            predictions = Predictions.of(copy_if_possible(self._model), self._data)
        score = self._truth.score(metric, predictions)
        return _by_name(score, metric.name)

    def n_samples(self) -> int:
        """Return how many samples this model can be scored on at a bounded cost."""
        if self._rescorer is None:
            return _FEWEST_SAMPLES
        affordable = self._rescorer.row_budget // len(self._data)
        return min(max(affordable, _FEWEST_SAMPLES), _MOST_SAMPLES)

    def score_on(self, samples: Samples) -> SampleScores:
        """Return the scores on the samples. They are NaN if the scorer refits, keeps state or is random."""
        has_rows_to_leave_out = samples.n_blocks > 1  # Samples leave out whole blocks of rows, such as groups.
        if self._rescorer is not None and has_rows_to_leave_out:
            scores = samples.score(self._rescorer.rescore, whole=self.score)
            # This check comes after the samples, so that it catches a scorer whose state they have changed.
            if self._gives_test_score(self._rescorer.rescore):
                return scores
        return samples.unscored(self.score)

    @cached_property
    def _rescorer(self) -> _Rescorer | None:
        """The quickest way to score samples, or None if the scorer doesn't give the same score twice."""
        if self.metric.reads_predictions_only:
            return self._rescorer_of_predictions()
        return self._rescorer_of_model()

    def _rescorer_of_predictions(self) -> _Rescorer:
        """Return the rescorer for a scorer from `make_scorer`, which asks for nothing but predictions."""
        rescore = partial(self._score_looked_up, self.metric, _ByRowNumber(self.predictions))
        if self.metric.standard in _RANKING_METRICS:
            return _Rescorer(_in_order_of_scores(rescore, self.predictions), _RANKING_ROW_BUDGET)
        if self.metric.standard in QUICK_METRICS:
            return _Rescorer(rescore, _QUICK_ROW_BUDGET)
        return _Rescorer(rescore, _SLOW_ROW_BUDGET)

    def _rescorer_of_model(self) -> _Rescorer | None:
        """Return the rescorer for the model's own `score` or a user's function, which may change the model."""
        model = copy_if_possible(self._model)
        is_copy = model is not self._model
        if is_copy and hasattr(model, "__dict__"):
            # A scorer that fits the model or a clone gets no interval, which would cost a fit for each sample.
            vars(model).update(fit=_refuse_to_fit, __sklearn_clone__=_refuse_to_fit)
        by_predicting = partial(self._score_model, model)
        if not self._gives_test_score(by_predicting):
            return None

        # Most functions only ask for predictions, which needn't be made again.
        by_row_number = _ByRowNumber(Predictions.of(model, self._data))

        def by_looking_up(X_rows: Index, y_rows: Index) -> float:
            return self._score_model(_ForFixedRows(by_row_number, X_rows), X_rows, y_rows)

        rows = self._rows_to_check()
        if self.metric.is_function:
            scores_agree = _is_close(by_looking_up(rows, rows), by_predicting(rows, rows))
            if scores_agree and by_row_number.was_asked:
                return _Rescorer(by_looking_up, _SLOW_ROW_BUDGET)
        return _Rescorer(by_predicting, row_budget=0)  # Predicting is slow, so it gets the fewest samples.

    def _gives_test_score(self, rescore: Rescore) -> bool:
        """Tell whether scoring all rows again gives the score that they had at first."""
        all_rows = np.arange(len(self._data))
        return _is_close(rescore(all_rows, all_rows), self.score)

    def _agrees_with(self, metric: Metric) -> bool:
        """Tell whether a metric gives the same scores as the model's own `score` method."""
        rescore = partial(self._score_looked_up, metric, _ByRowNumber(self.predictions))
        if not self._gives_test_score(rescore):
            return False

        # Many metrics agree on a perfect model. Shuffling X against y makes mistakes, which tell them apart.
        y_rows = self._rows_to_check()
        X_rows = np.random.default_rng(0).permutation(y_rows)
        metric_score = rescore(X_rows, y_rows)
        own_score = self._score_model(copy_if_possible(self._model), X_rows, y_rows)
        return _is_close(metric_score, own_score)

    def _rows_to_check(self) -> Index:
        """Return most of the rows, with groups whole."""
        groups = self._groups
        if groups is None:
            groups = np.arange(len(self._data))
        draws = np.random.default_rng(0).random(groups.max() + 1)
        return np.flatnonzero(draws[groups] < _CHECKED_SHARE)

    def _score_looked_up(self, metric: Metric, model: "_ByRowNumber", X_rows: Index, y_rows: Index) -> float:
        return self._score_or_nan(metric, Predictions(model, X_rows), y_rows)

    def _score_model(self, model: Any, X_rows: Index, y_rows: Index) -> float:
        predictions = Predictions.of(model, self._data.take(X_rows))
        return self._score_or_nan(self.metric, predictions, y_rows)

    def _score_or_nan(self, metric: Metric, predictions: Predictions, y_rows: Index) -> float:
        try:
            score = self._truth.resample(y_rows).score(metric, predictions)
            return _by_name(score, self._score_name)[self._score_name]
        except Exception:  # A scorer may raise anything, as when a sample lacks a class.
            logger.debug("A sample of the test rows couldn't be scored.", exc_info=True)
            return math.nan


class _ByRowNumber:
    """Stands in for a model that has predicted the test rows, and takes row numbers for X."""

    def __init__(self, predictions: Predictions) -> None:
        def predict_all_rows(method: str) -> Any:
            return getattr(predictions, method)(predictions.X_)

        self._predictions = predictions
        self._predict_all_rows: Callable[[str], Any] = cache(predict_all_rows)
        self.was_asked = False

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._predictions, name)
        if name not in _PREDICTING_METHODS:
            return attribute

        def method(rows: Index) -> Any:
            self.was_asked = True
            return _take_predictions(self._predict_all_rows(name), rows)

        method.__name__ = name  # Scorers tell the kind of prediction by this name.
        return method


class _ForFixedRows:
    """Stands in for a model, and gives its predictions for certain test rows, whatever X it is asked about."""

    def __init__(self, by_row_number: _ByRowNumber, rows: Index) -> None:
        self._by_row_number = by_row_number
        self._rows = rows

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._by_row_number, name)
        if name not in _PREDICTING_METHODS:
            return attribute

        def method(X: Any) -> Any:
            return attribute(self._rows)

        return update_wrapper(method, attribute)


def _in_order_of_scores(rescore: Rescore, predictions: Predictions) -> Rescore:
    """Hand a ranking metric each sample in the order of the model's scores, which spares it the sorting."""
    method = "decision_function" if hasattr(predictions, "decision_function") else "predict_proba"
    scores = getattr(predictions, method)(predictions.X_)
    if not isinstance(scores, np.ndarray):  # With several outputs, there is a list of tables.
        return rescore
    last_column = scores.reshape(len(scores), -1)[:, -1]
    order = np.argsort(last_column, stable=True)

    def rescore_in_order(X_rows: Index, y_rows: Index) -> float:
        if not np.array_equal(X_rows, y_rows):
            return rescore(X_rows, y_rows)
        times_in_sample = np.bincount(X_rows, minlength=len(order))
        rows = np.repeat(order, times_in_sample[order])
        return rescore(rows, rows)

    return rescore_in_order


def _take_predictions(predicted: Any, rows: Index) -> Any:
    """Return some rows of a prediction. With several outputs, probabilities come as a list of tables."""
    if isinstance(predicted, list) and getattr(predicted[0], "ndim", 0) == 2:
        return [take(table, rows) for table in predicted]
    return take(predicted, rows)


def _refuse_to_fit(*arguments: Any, **options: Any) -> NoReturn:
    raise RuntimeError("The scorer fits the model.")


def _by_name(score: float | dict[str, float], name: str) -> dict[str, float]:
    """Return a metric's values by name, whether it gives one or several."""
    if isinstance(score, dict):
        return score
    return {name: score}


def _is_close(first: float, second: float) -> bool:
    """Compare scores, allowing for predictions in single precision."""
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-12)
