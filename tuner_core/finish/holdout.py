"""Test the winner once, beside a dummy, and say how far the score can be trusted."""

import math
import warnings
from contextlib import suppress

import numpy as np

from tuner_core.finish import baseline
from tuner_core.finish.contestant import Contestant
from tuner_core.finish.details import details
from tuner_core.finish.interval import interval, within_limits
from tuner_core.finish.refit import best_fold, model_to_test
from tuner_core.finish.samples import Samples
from tuner_core.prepare.problem import Problem
from tuner_core.prepare.splitting.layout import Rows
from tuner_core.process.generators import seed_generators
from tuner_core.result_fields import ResultFields


def test_winner(problem: Problem, result: ResultFields, test: Rows) -> None:
    """Add the test scores, the interval, the baseline and the report's details to the result."""
    if test.pairwise and problem.options.refit == "best-fold":
        test = test.take(np.arange(len(test.data)), best_fold(problem, result))
    seed_generators(problem.job.seed)
    metric, *others = problem.job.metrics
    winner = Contestant(model_to_test(problem, result), test.data, metric, result.metric, problem.task)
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
