"""Test the winner once, beside a dummy, and say how far the score can be trusted."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from tuner_core.model.quick_metrics import QUICK
from tuner_core.model.rows import Data, Index, fresh, take
from tuner_core.model.scoring import GroundTruth, Metric, Predictions
from tuner_core.prepare.problem import Problem
from tuner_core.prepare.splitting.layout import Layout, Rows

_MAX_CLASSES = 50
_MAX_RESIDUALS = 2000


class Verdict(NamedTuple):
    """What the test showed. `beats_baseline` is None where that can't be told."""

    scores: dict[str, float]
    interval: tuple[float, float] | None
    baseline: float | None
    beats_baseline: bool | None
    details: dict[str, Any]


def test_once(model: Any, problem: Problem, test: Rows, name: str) -> Verdict:
    """Score the model on the test rows. `name` is the selecting metric."""
    truth, (metric, *others) = GroundTruth(test.data), problem.job.metrics
    winner = _Contestant(model, test.data, truth, metric, name)
    scores = dict(winner.scores)
    for other in others:
        scores[other.name] = math.nan
        with suppress(Exception):  # as in the search, only the selecting metric must work
            scores |= _named(truth.score(other, winner.predictions), other.name)
    dummy = _baseline(problem, test.data, truth, name)
    interval, beats = None, None if dummy is None else scores[name] > dummy.scores[name]
    units = _units(test.layout)
    if units.max() > 0:
        count = 1000 if metric.standard in QUICK else 200
        rounds = _resamples(units, min(count, max(200, 10**7 // len(units))), np.random.default_rng(problem.job.seed))
        with warnings.catch_warnings(action="ignore"):
            draws = np.array([[one.rescore(rows) for one in (winner, dummy) if one] for rows in rounds])
        interval = _interval(draws[:, 0], units.max() + 1, scores[name])
        if interval and metric.standard == "accuracy":
            interval = _at_least_wilson(interval, scores[name], len(units))
        if dummy and (gain := _interval(draws[:, 0] - draws[:, 1], units.max() + 1, scores[name] - dummy.scores[name])):
            beats = gain[0] > 0
    baseline = dummy.scores[name] if dummy else None
    return Verdict(scores, interval, baseline, beats, _details(winner.predictions, test.data, problem.task))


class _Contestant:
    """A model's score on the test rows, and on resamples of its one set of predictions."""

    def __init__(self, model: Any, data: Data, truth: GroundTruth, metric: Metric, name: str) -> None:
        self._model, self._X, self._truth, self._metric, self._name = model, data.X, truth, metric, name
        self.predictions = Predictions(model, data.X)
        self.scores = _named(truth.score(metric, self.predictions), metric.name)
        # A function may look at more than predictions. It gets the stand-in only if that changes nothing.
        self._stand_in = True
        if metric.scorer and not metric.reads_predictions_only:
            self._stand_in = self.rescore(np.arange(len(data))) == self.scores[name]

    def rescore(self, rows: Index) -> float:
        def remembered(method: str) -> Any:
            return take(getattr(self.predictions, method)(self._X), rows)

        X = rows if self._metric.reads_predictions_only else take(self._X, rows)
        predictions = Predictions(self._model, X, remembered)
        try:
            return _named(self._truth.resample(rows).score(self._metric, predictions), self._name)[self._name]
        except Exception:  # as when a resample lacks a class
            return math.nan


def _named(score: float | dict[str, float], name: str) -> dict[str, float]:
    return score if isinstance(score, dict) else {name: score}


def _baseline(problem: Problem, test: Data, truth: GroundTruth, name: str) -> _Contestant | None:
    """Return a model that ignores X, if there is one that the metric can score."""
    train = problem.job.data
    if problem.task is None or train.y is None:
        return None
    dummy = DummyClassifier() if problem.task == "classifier" else DummyRegressor()
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        dummy.fit(np.empty((len(train), 0)), fresh(train.y), sample_weight=train.weights)
        contestant = _Contestant(dummy, test, truth, problem.job.metrics[0], name)
        if math.isfinite(contestant.scores[name]):
            return contestant
    return None


def _units(layout: Layout) -> Index:
    """Return the independent unit of each row: its group, its block of time, or itself."""
    if layout.groups is not None:
        return np.unique(layout.groups, return_inverse=True)[1]
    if layout.times is None:
        return np.arange(layout.n_rows)
    stamps = np.unique(layout.times, return_inverse=True)[1]
    # Few, long blocks hold more of the correlation between neighbours.
    n_blocks = min(stamps.max() + 1, max(5, round(math.cbrt(stamps.max() + 1))))
    return stamps * n_blocks // (stamps.max() + 1)  # type: ignore[no-any-return]


def _resamples(units: Index, count: int, rng: np.random.Generator) -> Any:
    n_units = units.max() + 1
    for _ in range(count):
        times_drawn = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
        yield np.repeat(np.arange(len(units)), times_drawn[units])


def _interval(draws: Any, n_units: int, score: float) -> tuple[float, float] | None:
    """Return the 95% percentile interval, expanded as Student's t is, since few units make it too narrow."""
    draws = draws[np.isfinite(draws)]
    if len(draws) < 20:
        return None
    tail = stats.norm.cdf(stats.t.ppf(0.025, n_units - 1) * math.sqrt(n_units / (n_units - 1)))
    low, high = np.quantile(draws, [tail, 1 - tail])
    return float(min(low, score)), float(max(high, score))


def _at_least_wilson(interval: Sequence[float], accuracy: float, n_rows: int) -> tuple[float, float]:
    """Widen an accuracy's interval, as resampling rows that are all right would claim certainty."""
    wilson = stats.binomtest(round(min(max(accuracy, 0), 1) * n_rows), n_rows).proportion_ci(method="wilson")
    return min(interval[0], float(wilson.low)), max(interval[1], float(wilson.high))


def _details(predictions: Predictions, test: Data, task: str | None) -> dict[str, Any]:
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
