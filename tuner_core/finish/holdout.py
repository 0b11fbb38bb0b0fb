"""Test the final model once, and say how far its score can be trusted."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.engine.final_fit import best_split
from tuner_core.finish.details import details
from tuner_core.finish.interval import Interval, interval, interval_by_folds, is_ahead_on_halves, within_limits
from tuner_core.finish.rivals import Rival
from tuner_core.finish.samples import Samples, Scores
from tuner_core.finish.tested_model import TestedModel
from tuner_core.model.building import final_step
from tuner_core.model.scoring import Metric
from tuner_core.model.snapshots import is_stateless, private_copy
from tuner_core.prepare.problem import Problem
from tuner_core.prepare.splitting.layout import Dataset
from tuner_core.process.generators import seeded_generators


class Comparison(NamedTuple):
    """The final model beside another, on the same test rows.

    Attributes
    ----------
    score : float
        The other's score.
    gain_interval : (float, float) or None
        A 95% interval for how far the final model is ahead.
    is_ahead, is_behind : bool
        Whether the final model is clearly better, or clearly worse. It is called worse only by the interval.
    """

    score: float
    gain_interval: Interval | None
    is_ahead: bool
    is_behind: bool


class Holdout:
    """The test rows, once the final model has been scored on them. Other models can be set beside it.

    Attributes
    ----------
    y : array-like or None
        The true values. They must not be written into.
    n_rows : int
        The number of test rows.
    is_latest : bool
        Whether they were held out by time.
    metric : Metric
        The selecting metric, in a form that suits any model. The winner's own `score` is lent to the others.
    """

    def __init__(self, problem: Problem, result: ResultFields, test: Dataset, fit_again: Callable[[], Any]) -> None:
        if test.pairwise and problem.options.refit == "best-fold":
            train, _ = problem.job.folds.splits[best_split(result.trials[result.best_index])]
            test = test.take(np.arange(len(test.data)), train)
        self._problem = problem
        self._result = result
        self._test = test
        self.y = test.data.y
        self.n_rows = len(test.data)
        self.is_latest = test.layout.is_forward and problem.options.test is None
        model = _model_to_test(problem, result.best_estimator, fit_again)
        with seeded_generators(problem.job.seed):
            self._winner = self._score_winner(model)
            with warnings.catch_warnings(action="ignore"):  # about samples, which the user never asked for
                self._samples = Samples(problem.job, problem.task, test, self._winner.n_samples())
                self._scores = self._winner.score_on(self._samples)
                if ends := _interval(problem, result, test, self._scores, self._samples):
                    result.test_interval = within_limits(ends, self._scores, self._samples, self._winner.metric)
        self.metric = self._winner.metric
        if self.metric.scorer is None:
            self.metric = Metric(self.metric.name, getattr(type(final_step(model)[1]), "score", None))

    def score(self, model: Any) -> float:
        """Return a fitted model's score."""
        with self._quietly():
            return self._contestant(model).score

    def compare(self, other: Any) -> Comparison:
        """Set a fitted model, or what `Workers.fit_rival` has returned, beside the final model."""
        problem, samples, scores = self._problem, self._samples, self._scores
        with self._quietly():
            theirs = other.scores if isinstance(other, Rival) else self._contestant(other).score_on(samples)
            if isinstance(other, Rival) and other.n_samples != self._winner.n_samples():
                samples = Samples(problem.job, problem.task, self._test, other.n_samples)
                scores = self._winner.score_on(samples)
            gain = scores - theirs
            ends = interval(gain, samples)
            # An interval allows for unseen mistakes of the first model only, and the other one has them too.
            if ends and (their_lead := interval(theirs - scores, samples)):
                ends = ends[0], max(ends[1], -their_lead[0])
            # A few huge errors make the interval long, though the final model leads on any half of the rows.
            is_ahead = (ends is not None and ends[0] > 0) or is_ahead_on_halves(gain)
            is_behind = ends is not None and ends[1] < 0
            if not np.isfinite(gain.halves).any():
                # No sample shows how the gain varies, so the other must lie below all that the winner's score may be.
                is_ahead = min(self._result.test_interval or [scores.whole]) > theirs.whole
            if ends:
                # No gain is larger than the whole range of the metric.
                lowest, highest = within_limits((-math.inf, math.inf), scores, samples, self._winner.metric)
                ends = max(ends[0], lowest - highest), min(ends[1], highest - lowest)
            return Comparison(theirs.whole, ends, is_ahead, is_behind)

    def _score_winner(self, model: Any) -> TestedModel:
        result, data = self._result, self._test.data
        metric, *others = self._problem.job.metrics
        winner = TestedModel(model, self._test, metric, result.metric, self._problem.task)
        result.test_scores = dict(winner.scores)
        for other in others:
            result.test_scores[other.name] = math.nan
            with suppress(Exception):  # as in the search, only the selecting metric must work
                result.test_scores |= winner.score_by(other)
        result.test_details = details(winner.predictions, data, self._problem.task)
        return winner

    def _contestant(self, model: Any) -> TestedModel:
        return TestedModel(model, self._test, self.metric, self._result.metric)

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        with seeded_generators(self._problem.job.seed), warnings.catch_warnings(action="ignore"):
            yield


def _model_to_test(problem: Problem, model: Any, fit_again: Callable[[], Any]) -> Any:
    """Return the final model in a form through which the test rows can't reach the one that the user keeps.

    A scorer may refit what it is given, and a model may learn from the rows that it predicts.
    """
    has_function = any(metric.is_function for metric in problem.job.metrics)
    if not has_function and is_stateless(model):
        return model
    twin = private_copy(model)
    if twin is not None:
        return twin
    return fit_again() if has_function else model


def _interval(
    problem: Problem, result: ResultFields, test: Dataset, scores: Scores, samples: Samples
) -> Interval | None:
    """Return the winner's interval from the test rows, or from its folds if only those show how the score varies."""
    splits = problem.job.folds.splits
    if test.layout.has_hidden_ties and samples.n_units == 1:
        validated = np.concatenate([check for _, check in splits])
        # Folds that share rows differ too little, and a score without a task may be a sum over rows.
        if problem.task is None or len(np.unique(validated)) < len(validated):
            return None
        return interval_by_folds(scores.whole, _fold_error(problem, result, test), len(splits))
    if problem.task != "regressor" or test.layout.is_forward:  # forward folds differ in their size
        return interval(scores, samples)
    return interval(scores, samples, _fold_error(problem, result, test))


def _fold_error(problem: Problem, result: ResultFields, test: Dataset) -> float:
    """Return the standard error of the test score, judged by how the winner's folds differ. Zero if they are few."""
    splits = problem.job.folds.splits
    if len(splits) < 3:
        return 0.0
    rows_per_fold = np.mean([len(check) for _, check in splits])
    return float(np.std(result.trials[result.best_index].scores, ddof=1) * np.sqrt(rows_per_fold / len(test.data)))
