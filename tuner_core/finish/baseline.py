"""Compare the winner with a dummy that ignores X."""

import copy
import math
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from tuner_core.finish import findings
from tuner_core.finish.contestant import Contestant
from tuner_core.finish.interval import Interval, is_clear
from tuner_core.finish.samples import Samples, Scores
from tuner_core.model.building import final_step
from tuner_core.model.rows import Data, fresh
from tuner_core.model.scoring import Metric
from tuner_core.prepare.problem import Problem
from tuner_core.records import Finding

_BEST_AS_USUAL = ("accuracy", "balanced_accuracy", "roc_auc", "average_precision", "neg_log_loss", "neg_brier_score")
_MOST_CLASSES = 10


def enter_dummy(problem: Problem, test: Data, winner: Contestant) -> Contestant | None:
    """Return a model that ignores X, if there is one that the winner's metric can score."""
    train, metric = problem.job.data, winner.metric
    if problem.task is None or train.y is None:
        return None
    dummy = DummyClassifier() if problem.task == "classifier" else DummyRegressor()
    with suppress(Exception):
        if metric.scorer is None:  # the dummy's own `score` would be another metric, so it borrows the winner's
            metric = Metric(metric.name, type(final_step(winner.model)[1]).score)
        dummy = _fitted(dummy, train)
        # With one class always predicted, it might break a limit that the winner has to keep.
        if problem.task == "classifier" and metric.reads_predictions_only and not _limits_predictions(problem):
            dummy = _best_guess(dummy, train, metric, winner.name)
        contestant = Contestant(dummy, test, metric, winner.name)
        if math.isfinite(contestant.score):
            return contestant
    return None


def _fitted(dummy: Any, train: Data) -> Any:
    return dummy.fit(np.empty((len(train), 0)), fresh(train.y), sample_weight=train.weights)


def _limits_predictions(problem: Problem) -> bool:
    columns = {f"test_{metric.name}" for metric in problem.job.metrics if not metric.measures_model}
    return any(limit.column in columns for limit in problem.limits)


def _best_guess(usual: Any, train: Data, metric: Metric, name: str) -> Any:
    """Return the dummy that is best on the training rows. Under a cost or F1, it may always predict a rare class."""
    if metric.standard in _BEST_AS_USUAL or usual.n_outputs_ > 1 or usual.n_classes_ > _MOST_CLASSES:
        return usual
    with suppress(Exception):
        constants = [DummyClassifier(strategy="constant", constant=[label]) for label in usual.classes_]
        dummies = [usual, *(_fitted(one, train) for one in constants)]
        return max(dummies, key=lambda one: Contestant(one, train, metric, name).score)
    return usual


def judge(
    winner: Contestant, dummy: Contestant, gain: Scores, samples: Samples, ends: Interval | None
) -> Finding | None:
    """Return the `baseline` finding, if the comparison calls for one. `ends` is the winner's own interval."""
    # Other scorers say which way is better, and a loss among them was refused before the search.
    if not dummy.metric.reads_predictions_only:
        if _perfect_score(dummy) < dummy.score:
            return findings.REWARDS_ERRORS
        if winner.score < dummy.score:
            return findings.WORSE_THAN_DUMMY
    if np.isfinite(gain.halves).any():
        is_better = is_clear(gain, samples)
    else:
        # No sample shows how the gain varies, so the dummy must lie below all that the winner's score may be.
        lowest = ends[0] if ends else winner.score
        is_better = lowest > dummy.score
    return None if is_better else findings.NO_BETTER_THAN_DUMMY


def _perfect_score(dummy: Contestant) -> float:
    """Return the score of a model that knows the answers, or NaN if the metric can't score it."""
    with suppress(Exception):
        oracle, y = copy.copy(dummy.model), np.asarray(dummy.data.y)
        oracle.predict = lambda X: y.copy()
        if hasattr(oracle, "predict_proba"):
            oracle.predict_proba = lambda X: (y[:, None] == oracle.classes_).astype(float)
        return Contestant(oracle, dummy.data, dummy.metric, dummy.name).score
    return math.nan
