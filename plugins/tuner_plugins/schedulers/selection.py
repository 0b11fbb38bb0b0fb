"""What the schedulers that drop trials share: which trials to keep, and what to do when all of those fail."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tuner_core import Trial

_TIE_TOLERANCE = 1e-12  # Scores whose relative difference is this small differ only by rounding.


def best_families(trials: Sequence[Trial], scores: NDArray[np.float64], count: int) -> list[Trial]:
    """Return the trials of the `count` best families, and of all that tie with the last of those.

    Members of a family cost one fit between them, so together they count once, with the best of their scores.
    A trial whose score is NaN is never kept.
    """
    scored_trials = []
    best_by_family: dict[int, float] = {}
    for trial, score in zip(trials, scores, strict=True):
        if not math.isnan(score):
            scored_trials.append(trial)
            best_so_far = best_by_family.get(trial.family, -math.inf)
            best_by_family[trial.family] = max(score, best_so_far)
    if not scored_trials:
        return []

    top_scores = sorted(best_by_family.values(), reverse=True)[:count]
    last_score = top_scores[-1]
    cutoff = last_score - _TIE_TOLERANCE * abs(last_score)
    return [trial for trial in scored_trials if best_by_family[trial.family] >= cutoff]


def until_one_completes(candidates: Sequence[Trial]) -> Iterator[list[Trial]]:
    """Yield lists of trials for the caller to narrow down and finish, until one trial is complete.

    The first list has all the candidates. Those that the caller keeps may all fail on a later fold, and the next list
    then has those that it had dropped.
    """
    trials = list(candidates)
    while trials:
        yield trials
        if any(trial.status == "complete" for trial in trials):
            return
        dropped = [trial for trial in trials if trial.status == "dropped"]
        if len(dropped) == len(trials):  # None has failed, so another turn would go the same way.
            return
        trials = dropped
