"""Which trials the plots draw, and at what height."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from tuner_core.basics.errors import unknown
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.space.nested import named_parts
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import PARTIAL, Standing, Trial
from tuner_core.views.tables import metric_names, ranked
from tuner_core.views.tradeoffs import is_negated_metric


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


def with_ranges_apart(result: ResultFields) -> ResultFields:
    """Return a result in which each range inside a tuple or a dict is a parameter of its own."""
    wholes = {name.partition("[")[0] for name in result.scales if name.endswith("]")} & result.scales.keys()
    if not wholes:
        return result
    other = copy.copy(result)
    other.scales = {name: scale for name, scale in result.scales.items() if name not in wholes}
    other.trials = []
    for trial in result.trials:
        params = dict(trial.params)
        for whole in wholes & params.keys():
            params |= {name: part for name, part in named_parts(whole, params[whole]) if name in other.scales}
        other.trials.append(trial.renamed(trial.number, params, trial.key, trial.family, result.limits))
    return other


def heights(result: ResultFields, trials: list[Trial]) -> dict[Trial, float]:
    """Return each trial's mean score. For a dropped one, estimate that of all folds from how easy its own were."""
    yardsticks = _yardsticks(result)
    found = {}
    for trial in trials:
        if trial.status in PARTIAL and trial.fraction == 1:
            found[trial] = yardsticks[trial].estimate(trial, trial.mean_score, trial.splits)
        elif trial.status != "failed":
            found[trial] = trial.mean_score
    return found


def heights_by_round(result: ResultFields, trials: list[Trial]) -> dict[Trial, list[Standing]]:
    """Return each trial's `rounds`, with scores that allow for how easy its folds so far were."""
    yardsticks = _yardsticks(result)

    def standing(trial: Trial, fraction: float, count: int, score: float) -> Standing:
        if fraction == 1:
            score = yardsticks[trial].estimate(trial, score, trial.splits_by_round[:count])
        return fraction, count, score

    return {trial: [standing(trial, *one) for one in trial.rounds] for trial in trials}


class _Yardstick:
    """Turns a score on some folds into one on all, going by a complete trial."""

    def __init__(self, result: ResultFields, place: int | None, rivals: Sequence[Trial]) -> None:
        self._ease = np.zeros(result.n_splits)  # how much easier each fold is than their mean
        if place is not None and (best := result.trials[place]).status == "complete":
            self._ease = np.subtract(best.scores, best.mean_score)
        # Another metric than the selecting one has no `rounds`, and sets no ceiling.
        self._ceiling = max((trial.mean_score for trial in rivals if can_win(trial) and trial.rounds), default=math.inf)

    def estimate(self, trial: Trial, score: float, splits: Sequence[int]) -> float:
        estimate = float(score - self._ease[list(splits)].mean())
        # A fold where the best trial was unlucky doesn't show that a dropped one is better.
        return min(estimate, self._ceiling) if trial.status in PARTIAL and not trial.excess else estimate


def _yardsticks(result: ResultFields) -> dict[Trial, _Yardstick]:
    """Return what each trial is measured by: the winner, or of several models the best trial of its own."""
    yardsticks = dict.fromkeys(result.trials, _Yardstick(result, result.best_index, result.trials))
    for model in result.models:
        if model.best is not None:
            trials = [result.trials[place] for place in model.places]
            yardsticks |= dict.fromkeys(trials, _Yardstick(result, model.best, trials))
    return yardsticks
