"""Pick the members of an ensemble, and their weights, by what the finalists predicted out of fold."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tuner_core.finish.calibration import fit_calibrator
from tuner_core.finish.judging import Judge
from tuner_core.finish.out_of_fold import OutOfFold
from tuner_core.model.building import components, configure
from tuner_core.model.responses import RESPONSE, Array
from tuner_core.prepare.problem import Problem
from tuner_core.result_fields import ResultFields
from tuner_core.trials import Trial

_MOST_MEMBERS = 5
_PICKS = 10  # a member may be picked again, which sets the weights
_MOST_CANDIDATES = 12  # each costs a fit per fold where its predictions weren't kept


class Member(NamedTuple):
    """A trial in an ensemble.

    Attributes
    ----------
    responses : list of ndarray
        Its values or probabilities for each fold.
    calibrator : estimator or None
        Gives probabilities to a model that has only decision values.
    """

    trial: Trial
    responses: list[Array]
    calibrator: Any = None
    weight: float = 1.0


def pick_members(problem: Problem, result: ResultFields, judge: Judge) -> list[Member]:
    """Return the members, the winner first. Each pick adds the trial that makes the average best."""
    candidates = []
    for trial in _finalists(result):
        with suppress(ValueError):  # a model that can't give comparable predictions is left out
            candidates.append(_as_member(problem, trial, result.out_of_fold, judge))
    winner = result.trials[result.best_index]
    if not candidates or candidates[0].trial is not winner:
        return []
    counts = greedy_counts([one.responses for one in candidates], judge.guide)
    return [candidates[place]._replace(weight=count / counts.total()) for place, count in counts.items()]


def greedy_counts(responses: Sequence[list[Array]], score: Callable[[list[Array]], float]) -> Counter[int]:
    """Return how often each candidate is picked, beginning with the first. The best average on the way is kept."""
    counts, totals = Counter([0]), responses[0]
    best, best_counts = score(totals), counts.copy()
    for size in range(2, _PICKS + 1):
        allowed = list(counts) if len(counts) == _MOST_MEMBERS else range(len(responses))
        scores = {
            place: score([(total + one) / size for total, one in zip(totals, responses[place], strict=True)])
            for place in allowed
        }
        pick = max(scores, key=lambda place: -math.inf if math.isnan(scores[place]) else scores[place])
        counts[pick] += 1
        totals = [total + one for total, one in zip(totals, responses[pick], strict=True)]
        if scores[pick] > best + 1e-9 * abs(best):
            best, best_counts = scores[pick], counts.copy()
    return best_counts


def average(members: Sequence[Member]) -> list[Array]:
    """Return the members' weighted average on each fold."""
    weights = [member.weight for member in members]
    return [np.average(fold, axis=0, weights=weights) for fold in zip(*(one.responses for one in members), strict=True)]


def _finalists(result: ResultFields) -> list[Trial]:
    """Return the winner, and the best complete trial of the best other families and of each model."""
    winner = result.trials[result.best_index]
    complete = sorted((one for one in result.trials if one.status == "complete"), key=lambda one: -one.mean_score)
    by_family = {winner.family: winner}
    for trial in complete:
        by_family.setdefault(trial.family, trial)
    leaders = list(by_family.values())[:_MOST_CANDIDATES]
    bests = (result.trials[model.best] for model in result.models if model.best is not None)
    return [trial for trial in dict.fromkeys([*leaders, *bests]) if trial.status == "complete"]


def _as_member(problem: Problem, trial: Trial, out_of_fold: OutOfFold, judge: Judge) -> Member:
    folds = [out_of_fold.on_fold(trial, split, RESPONSE) for split in judge.splits]
    if not all(np.isfinite(fold.values).all() for fold in folds):
        raise ValueError
    if problem.task == "regressor":
        return Member(trial, [fold.values.astype(float).reshape(len(fold.values)) for fold in folds])
    if out_of_fold.response_method(trial) == "predict_proba":
        return Member(trial, [_for_all_classes(*fold, judge.classes) for fold in folds])
    if len(judge.classes) > 2 and _decides_by_pairs(configure(problem.job.estimator, trial.params, None)):
        raise ValueError
    margins = [fold.values.reshape(len(fold.values), -1) for fold in folds]
    calibrator = fit_calibrator(np.vstack(margins), judge.codes, judge.weights)
    if len(calibrator.classes_) < len(judge.classes):
        raise ValueError
    return Member(trial, [calibrator.predict_proba(one) for one in margins], calibrator)


def _decides_by_pairs(model: Any) -> bool:
    """Tell whether a model's decision values are for pairs of classes, from which few rows give poor probabilities."""
    return any(getattr(part, "decision_function_shape", None) == "ovo" for part in components(model))


def _for_all_classes(chances: Array, known: Array, classes: Array) -> Array:
    """Return probabilities with a column for each class, though a fold's model may not have seen them all."""
    wide = np.zeros((len(chances), len(classes)))
    wide[:, [classes.tolist().index(label) for label in known.tolist()]] = chances
    return wide
