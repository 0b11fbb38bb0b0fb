"""Which trials the plots draw, and at what height."""

import copy
import math

import numpy as np
from numpy.typing import NDArray

from tuner_core.errors import unknown
from tuner_core.ranking import can_win
from tuner_core.result_fields import ResultFields
from tuner_core.trials import Standing, Trial
from tuner_core.views.tables import metric_names, ranked
from tuner_core.views.tradeoffs import is_negated_metric

_PARTIAL = ("dropped", "pending")


def in_metric(result: ResultFields, metric: str) -> ResultFields:
    """Return a result as if another of its metrics had been the first. An error may be named without "neg_"."""
    names = metric_names(result.trials)
    name = next((one for one in (metric, f"neg_{metric}") if one in names), None)
    if name is None:
        raise ValueError(unknown("metric", metric, names))
    if name == result.metric:
        return result
    other = copy.copy(result)
    other.metric, other.negated = name, is_negated_metric(result, name)
    other.trials = [trial.by_metric(name) for trial in result.trials]
    return other


def one_per_family(result: ResultFields) -> list[Trial]:
    """Return a trial for each candidate that was proposed: itself, or the best of the values that came free with it."""
    winner = [] if result.best_index is None else [result.trials[result.best_index]]
    chosen = {trial.family: trial for trial in reversed([*winner, *ranked(result.trials)])}
    return [chosen[family] for family in sorted(chosen)]


def heights(result: ResultFields, trials: list[Trial]) -> dict[Trial, float]:
    """Return each trial's mean score. For a dropped one, estimate that of all folds from how easy its own were."""
    ease, top = _ease(result), _top(result)
    found = {trial: trial.mean_score for trial in trials if trial.status != "failed"}
    dropped = (trial for trial in trials if trial.status in _PARTIAL and trial.fraction == 1)
    return found | {trial: _capped(trial, trial.mean_score - ease[trial.splits].mean(), top) for trial in dropped}


def heights_by_round(result: ResultFields, trials: list[Trial]) -> dict[Trial, list[Standing]]:
    """Return each trial's `rounds`, with scores that allow for how easy its folds so far were."""
    ease, top = _ease(result), _top(result)

    def standing(trial: Trial, fraction: float, count: int, score: float) -> Standing:
        if fraction == 1:
            score = _capped(trial, score - ease[trial.splits_by_round[:count]].mean(), top)
        return fraction, count, score

    return {trial: [standing(trial, *one) for one in trial.rounds] for trial in trials}


def _top(result: ResultFields) -> float:
    """Return the best score that could win. Another metric, which has no `rounds`, sets no ceiling."""
    return max((trial.mean_score for trial in result.trials if can_win(trial) and trial.rounds), default=math.inf)


def _capped(trial: Trial, estimate: float, top: float) -> float:
    """Hold a dropped trial's estimate to `top`: a fold where the winner was unlucky doesn't show that it is better."""
    return min(estimate, top) if trial.status in _PARTIAL and not trial.excess else estimate


def _ease(result: ResultFields) -> NDArray[np.float64]:
    """Return how much easier each fold is than their mean, going by the winner."""
    if result.best_index is None or (winner := result.trials[result.best_index]).status != "complete":
        return np.zeros(result.n_splits)
    return np.array([score - winner.mean_score for score in winner.scores])
