"""Test the final model once, and say how far its score can be trusted.

The model is scored again on *samples* of the test rows, such as random halves. The spread of those scores gives the
interval. Another model is scored on the same samples, so that the gain over it gets an interval too.
"""

import logging
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.engine.final_fit import best_split
from tuner_core.finish.details import report_details
from tuner_core.finish.interval import Interval, clip, interval, interval_by_folds, is_ahead_on_halves, metric_range
from tuner_core.finish.samples import Samples, SampleScores
from tuner_core.finish.tested_model import TestedModel
from tuner_core.model.building import final_step
from tuner_core.model.fitting import seeded_and_silent
from tuner_core.model.scoring import Metric
from tuner_core.model.snapshots import is_stateless, private_copy
from tuner_core.prepare.problem import Problem
from tuner_core.prepare.splitting.layout import Dataset
from tuner_core.process.generators import seeded_generators

logger = logging.getLogger("tuner_core")

_FEWEST_FOLDS_FOR_SPREAD = 3


class Comparison(NamedTuple):
    """The final model beside another, on the same test rows.

    Attributes
    ----------
    score : float
        The other's score. Higher is better, so an error is negative.
    gain_interval : (float, float) or None
        A 95% interval for how far the final model is ahead.
    is_ahead, is_behind : bool
        Whether the final model is clearly better, or clearly worse. It is worse only if the interval lies below zero.
    """

    score: float
    gain_interval: Interval | None
    is_ahead: bool
    is_behind: bool


class Holdout:
    """The test rows, once the final model has been scored on them. Other models can be set beside it.

    Making a `Holdout` runs the test, and writes the test's scores, interval and details into `result`.

    Attributes
    ----------
    y : array-like or None
        The true values. They must not be written into.
    n_rows : int
        The number of test rows.
    is_latest : bool
        Whether they were held out by time.
    metric : Metric
        The selecting metric. If that is the winner's own `score` method, other models are scored by that method too.
    """

    def __init__(self, problem: Problem, result: ResultFields, test: Dataset, fit_again: Callable[[], Any]) -> None:
        if test.pairwise and problem.options.refit == "best-fold":
            test = _with_columns_of_best_fold(problem, result, test)
        self._problem = problem
        self._result = result
        self._test = test
        self.y = test.data.y
        self.n_rows = len(test.data)
        self.is_latest = test.layout.is_forward and problem.options.test is None

        model = _model_to_test(problem, result.best_estimator, fit_again)
        with seeded_generators(problem.job.seed):
            self._winner = self._score_winner(model)
            # Any warning from here on is about samples, which the user never asked for.
            with warnings.catch_warnings(action="ignore"):
                self._samples = Samples(problem.job, problem.task, test, self._winner.n_samples())
                self._winner_scores = self._winner.score_on(self._samples)
                ends = self._winner_interval()
                if ends is not None:
                    lowest, highest = metric_range(self._winner.metric, self._winner_scores, self._samples)
                    result.test_interval = clip(ends, lowest, highest)

        self.metric = self._winner.metric
        if self.metric.is_own_score:  # Each model's own `score` may differ, so all are scored by the winner's.
            _, last = final_step(model)
            self.metric = Metric(self.metric.name, getattr(type(last), "score", None))

    def score(self, model: Any) -> float:
        """Return a fitted model's score."""
        with seeded_and_silent(self._problem.job.seed):
            return self._test_other(model).score

    def compare(self, other: Any) -> Comparison:
        """Set a fitted model, or what `Workers.fit_rival` has returned, beside the final model."""
        with seeded_and_silent(self._problem.job.seed):
            other_scores = self._sample_scores_of(other)
            samples = self._samples
            winner_scores = self._winner_scores
            if other_scores.n_samples != winner_scores.n_samples:
                # The worker chose the number of samples for its own model. A paired gain needs the same ones for both.
                samples = Samples(self._problem.job, self._problem.task, self._test, other_scores.n_samples)
                winner_scores = self._winner.score_on(samples)
            return self._compare_scores(winner_scores, other_scores, samples)

    def _sample_scores_of(self, other: Any) -> SampleScores:
        if isinstance(other, SampleScores):  # A worker has scored the model already.
            return other
        return self._test_other(other).score_on(self._samples)

    def _compare_scores(self, winner_scores: SampleScores, other_scores: SampleScores, samples: Samples) -> Comparison:
        gain = winner_scores - other_scores
        # A few huge errors may make the interval long, though the final model leads on any half of the rows.
        is_ahead = is_ahead_on_halves(gain)
        is_behind = False

        ends = _gain_interval(winner_scores, other_scores, samples)
        if ends is not None:
            low, high = ends
            is_ahead = is_ahead or low > 0
            is_behind = high < 0
            # No gain is larger than the whole range of the metric.
            lowest, highest = metric_range(self._winner.metric, winner_scores, samples)
            ends = clip(ends, lowest - highest, highest - lowest)
        elif not np.isfinite(gain.halves).any():
            # No sample shows how the gain varies, so the other's score must lie below the winner's whole interval.
            test_interval = self._result.test_interval
            least_winner_score = min(test_interval) if test_interval else winner_scores.whole
            is_ahead = least_winner_score > other_scores.whole
        return Comparison(other_scores.whole, ends, is_ahead, is_behind)

    def _score_winner(self, model: Any) -> TestedModel:
        """Score the final model by every metric, and put the scores and the report's details into the result."""
        result = self._result
        task = self._problem.task
        selecting_metric, *other_metrics = self._problem.job.metrics
        winner = TestedModel(model, self._test, selecting_metric, result.metric, task)
        result.test_scores = dict(winner.scores)

        for metric in other_metrics:
            result.test_scores[metric.name] = math.nan
            try:
                result.test_scores |= winner.score_by(metric)
            except Exception:  # A scorer may raise anything. As in the search, only the selecting one must work.
                logger.debug("The metric %r failed on the test rows.", metric.name, exc_info=True)

        result.test_details = report_details(winner.predictions, self._test.data, task)
        return winner

    def _winner_interval(self) -> Interval | None:
        """Return the winner's interval from the test rows, or from its folds if only those show how it varies."""
        layout = self._test.layout
        # The user's own splitter may go by groups or a time that only it knows. If it can't divide the test rows into
        # blocks that it keeps apart, they can't be sampled.
        if layout.has_hidden_ties and self._samples.n_blocks == 1:
            return self._interval_from_folds()

        # A regressor's folds may have met large errors that the test rows lack. Folds in time order are no guide to
        # that, as they differ in their number of training rows.
        fold_error = 0.0
        if self._problem.task == "regressor" and not layout.is_forward:
            fold_error = self._fold_error()
        return interval(self._winner_scores, self._samples, fold_error)

    def _interval_from_folds(self) -> Interval | None:
        """Return the winner's interval if the user's own splitter can't divide the test rows into blocks."""
        splits = self._problem.job.folds.splits
        scored_rows = np.concatenate([rows for _, rows in splits])
        if self._problem.task is None:  # The score of such a model, as of KMeans, may be a sum over rows.
            return None
        if len(np.unique(scored_rows)) < len(scored_rows):  # Folds that share rows differ too little.
            return None
        return interval_by_folds(self._winner_scores.whole, self._fold_error(), len(splits))

    def _fold_error(self) -> float:
        """Return the standard error of the test score, going by how the winner's folds differ. Zero if they are few."""
        splits = self._problem.job.folds.splits
        if len(splits) < _FEWEST_FOLDS_FOR_SPREAD:
            return 0.0
        trial = self._result.trials[self._result.best_index]
        fold_deviation = np.std(trial.scores, ddof=1)
        rows_per_fold = np.mean([len(rows) for _, rows in splits])
        # A standard error falls with the root of the number of rows that are scored.
        return float(fold_deviation * np.sqrt(rows_per_fold / self.n_rows))

    def _test_other(self, model: Any) -> TestedModel:
        return TestedModel(model, self._test, self.metric, self._result.metric)


def _with_columns_of_best_fold(problem: Problem, result: ResultFields, test: Dataset) -> Dataset:
    """Cut a precomputed kernel down to the columns of the rows that the winner's best fold was fitted on."""
    winner = result.trials[result.best_index]
    train_rows, _ = problem.job.folds.splits[best_split(winner)]
    all_rows = np.arange(len(test.data))
    return test.take(all_rows, train_rows)


def _model_to_test(problem: Problem, model: Any, fit_again: Callable[[], Any]) -> Any:
    """Return the final model in a form through which the test rows can't reach the one that the user keeps.

    A scorer may refit what it is given, and a model may learn from the rows that it predicts. `fit_again` fits a second
    final model, for when the first can't be copied.
    """
    has_scoring_function = any(metric.is_function for metric in problem.job.metrics)
    if not has_scoring_function and is_stateless(model):
        return model
    copied = private_copy(model)
    if copied is not None:
        return copied
    if has_scoring_function:
        return fit_again()
    return model


def _gain_interval(winner_scores: SampleScores, other_scores: SampleScores, samples: Samples) -> Interval | None:
    """Return the interval of the winner's gain over another model.

    The interval of `a - b` allows for rare mistakes that the test rows lack, but only for those of `a`. The other model
    may make them too. So the upper end is raised to minus the lower end of the reverse gain, if that is higher.
    """
    ends = interval(winner_scores - other_scores, samples)
    if ends is None:
        return None
    other_ends = interval(other_scores - winner_scores, samples)
    if other_ends is None:
        return ends
    low, high = ends
    other_low, _ = other_ends
    return low, max(high, -other_low)
