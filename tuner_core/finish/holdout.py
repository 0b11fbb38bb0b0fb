"""Test the winner once, beside a dummy and the untuned estimator, and say how far the score can be trusted."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tuner_core.finish import baseline, findings
from tuner_core.finish.contestant import Contestant
from tuner_core.finish.details import details
from tuner_core.finish.ensemble import Member
from tuner_core.finish.interval import Interval, interval, interval_by_folds, within_limits
from tuner_core.finish.refit import best_fold, model_to_test
from tuner_core.finish.samples import Samples, Scores
from tuner_core.finish.untuned import Untuned, compare
from tuner_core.prepare.problem import Problem
from tuner_core.prepare.splitting.layout import Rows
from tuner_core.process.generators import seeded_generators
from tuner_core.result_fields import ResultFields


def test_winner(
    problem: Problem, result: ResultFields, test: Rows, members: Sequence[Member], untuned: Untuned | None
) -> None:
    """Add the test scores, the interval, the two baselines and the report's details to the result."""
    if test.pairwise and problem.options.refit == "best-fold":
        test = test.take(np.arange(len(test.data)), best_fold(problem, result))
    model = model_to_test(problem, result, members)
    with seeded_generators(problem.job.seed):
        _test(model, problem, result, test, untuned)


def _test(model: Any, problem: Problem, result: ResultFields, test: Rows, untuned: Untuned | None) -> None:
    metric, *others = problem.job.metrics
    winner = Contestant(model, test.data, metric, result.metric, problem.task)
    result.test_scores = dict(winner.scores)
    for other in others:
        result.test_scores[other.name] = math.nan
        with suppress(Exception):  # as in the search, only the selecting metric must work
            result.test_scores |= winner.score_by(other)
    result.findings += findings.broken_limits(result)
    result.test_details = details(winner.predictions, test.data, problem.task)

    with warnings.catch_warnings(action="ignore"):  # about dummies and samples, which the user never asked for
        samples = Samples(problem.job, problem.task, test, winner.n_samples())
        scores = winner.score_on(samples)
        if ends := _interval(problem, result, test, scores, samples):
            result.test_interval = within_limits(ends, scores, samples, winner.metric)
        if dummy := baseline.enter_dummy(problem, test.data, winner):
            result.baseline_score = dummy.score
            gain = scores - dummy.score_on(samples)
            if finding := baseline.judge(winner, dummy, gain, samples, result.test_interval):
                result.findings.append(finding)
        if untuned:
            if untuned.n_samples != winner.n_samples():
                samples = Samples(problem.job, problem.task, test, untuned.n_samples)
                scores = winner.score_on(samples)
            compare(result, untuned, scores, samples)


def _interval(problem: Problem, result: ResultFields, test: Rows, scores: Scores, samples: Samples) -> Interval | None:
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


def _fold_error(problem: Problem, result: ResultFields, test: Rows) -> float:
    """Return the standard error of the test score, judged by how the winner's folds differ. Zero if they are few."""
    splits = problem.job.folds.splits
    if len(splits) < 3:
        return 0.0
    rows_per_fold = np.mean([len(check) for _, check in splits])
    return float(np.std(result.trials[result.best_index].scores, ddof=1) * np.sqrt(rows_per_fold / len(test.data)))
