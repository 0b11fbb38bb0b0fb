"""Test the winner once, beside a dummy, and say how far the score can be trusted."""

import math
import warnings
from contextlib import suppress

import numpy as np

from tuner_core.finish import baseline
from tuner_core.finish.contestant import Contestant
from tuner_core.finish.details import details
from tuner_core.finish.interval import interval, within_limits
from tuner_core.finish.samples import Samples
from tuner_core.model.rows import Index
from tuner_core.prepare.problem import Problem
from tuner_core.prepare.splitting import Rows
from tuner_core.result import Result


def test_winner(problem: Problem, result: Result, test: Rows) -> None:
    """Add the test scores, the interval, the baseline and the report's details to the result."""
    if test.pairwise and problem.options.refit == "best-fold":
        test = test.take(np.arange(len(test.data)), best_fold(problem, result))
    metric, *others = problem.job.metrics
    winner = Contestant(result.best_estimator, test.data, metric, result.metric, problem.task)
    result.test_scores = dict(winner.scores)
    for other in others:
        result.test_scores[other.name] = math.nan
        with suppress(Exception):  # as in the search, only the selecting metric must work
            result.test_scores |= winner.score_by(other)
    result.test_details = details(winner.predictions, test.data, problem.task)

    with warnings.catch_warnings(action="ignore"):  # about dummies and samples, which the user never asked for
        samples = Samples(problem, test, winner.n_samples())
        scores = winner.score_on(samples)
        if ends := interval(scores, samples):
            result.test_interval = within_limits(ends, scores, samples, winner.metric)
        if dummy := baseline.enter_dummy(problem, test.data, winner):
            result.baseline_score = dummy.score
            if finding := baseline.judge(winner, dummy, scores - dummy.score_on(samples), samples):
                result.findings.append(finding)


def best_fold(problem: Problem, result: Result) -> Index:
    """Return the training rows of the fold on which the winner scored highest."""
    return problem.job.folds.splits[int(np.argmax(result.trials[result.best_index or 0].scores))][0]
