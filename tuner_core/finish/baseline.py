"""Compare the winner with a dummy that ignores X."""

import copy
import math
from contextlib import suppress

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from tuner_core.finish import findings
from tuner_core.finish.contestant import Contestant
from tuner_core.finish.interval import is_clear
from tuner_core.finish.samples import Samples, Scores
from tuner_core.model.building import final_step
from tuner_core.model.rows import Data, fresh
from tuner_core.model.scoring import Metric
from tuner_core.prepare.problem import Problem
from tuner_core.records import Finding


def enter_dummy(problem: Problem, test: Data, winner: Contestant) -> Contestant | None:
    """Return a model that ignores X, if there is one that the winner's metric can score."""
    train, metric = problem.job.data, winner.metric
    if problem.task is None or train.y is None:
        return None
    dummy = DummyClassifier() if problem.task == "classifier" else DummyRegressor()
    with suppress(Exception):
        if metric.scorer is None:  # the dummy's own `score` would be another metric, so it borrows the winner's
            metric = Metric(metric.name, type(final_step(winner.model)[1]).score)
        dummy.fit(np.empty((len(train), 0)), fresh(train.y), sample_weight=train.weights)
        contestant = Contestant(dummy, test, metric, winner.name)
        if math.isfinite(contestant.score):
            return contestant
    return None


def judge(winner: Contestant, dummy: Contestant, gain: Scores, samples: Samples) -> Finding | None:
    """Return the `baseline` finding, if the comparison calls for one."""
    # Other scorers say which way is better, and a loss among them was refused before the search.
    if not dummy.metric.reads_predictions_only:
        if _perfect_score(dummy) < dummy.score:
            return findings.REWARDS_ERRORS
        if winner.score < dummy.score:
            return findings.WORSE_THAN_DUMMY
    return None if is_clear(gain, samples) else findings.NO_BETTER_THAN_DUMMY


def _perfect_score(dummy: Contestant) -> float:
    """Return the score of a model that knows the answers, or NaN if the metric can't score it."""
    with suppress(Exception):
        oracle, y = copy.copy(dummy.model), np.asarray(dummy.data.y)
        oracle.predict = lambda X: y.copy()
        if hasattr(oracle, "predict_proba"):
            oracle.predict_proba = lambda X: (y[:, None] == oracle.classes_).astype(float)
        return Contestant(oracle, dummy.data, dummy.metric, dummy.name).score
    return math.nan
