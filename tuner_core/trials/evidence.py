"""Compare trials that were scored on different folds, or on different fractions of the rows.

Plain means would favour whichever trials happened to get the easy folds. So each score is taken as the sum of its
trial's *merit* and the *ease* of its fold at its fraction of the rows, and trials are compared by merit. Say A scores
0.8 on the first fold and 0.6 on the second, and B scores 0.7 on the second alone. Their means are equal. But A shows
that the second fold is harder by 0.2, so B's merit is 0.1 above A's.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from tuner_core.trials.trial import Trial

_MOST_COMPARED = 5000  # Of more trials than this, `most_promising` compares only those that have come furthest.
_LEAST_GAIN = 1e-3

# A trial outside the limits loses at least this many times the spread of the scores.
_LEAST_PENALTY = 0.2
# The trial furthest outside loses this many times the spread besides, and nearer ones lose less.
_DISTANCE_PENALTY = 3


class Evidence(NamedTuple):
    """One trial per family, with a score that compares fairly.

    Attributes
    ----------
    trials : list of Trial
        The best of each family.
    scores : ndarray
        Mean scores, less the ease of the cells that they came from. A trial outside the limits loses a penalty, which
        is larger the further out it is. A failed trial is put just below the worst.
    shares : ndarray
        A row per trial and a column per fold: the weight that each fold has in its score.
    merits : ndarray
        The scores as they would be without limits.
    """

    trials: list[Trial]
    scores: NDArray[np.float64]
    shares: NDArray[np.float64]
    merits: NDArray[np.float64]

    def take(self, rows: NDArray[np.intp]) -> "Evidence":
        """Return the evidence on some of the trials."""
        trials = [self.trials[row] for row in rows]
        return Evidence(trials, self.scores[rows], self.shares[rows], self.merits[rows])


def compare_trials(history: Sequence[Trial]) -> Evidence:
    """Return what the history says of each family, allowing for some folds being easier than others.

    Parameters
    ----------
    history : list of Trial
        Trials of one search.

    Returns
    -------
    Evidence
    """
    begun = [trial for trial in history if trial.has_begun]
    if not begun:
        return Evidence([], np.empty(0), np.empty((0, 0)), np.empty(0))

    table = _score_table(begun)
    is_known = np.isfinite(table)
    table[~is_known] = 0
    merits = _merits(table.reshape(len(begun), -1), is_known.reshape(len(begun), -1))
    has_failed = np.array([trial.status == "failed" for trial in begun])
    excess = np.array([0.0 if failed else trial.excess for trial, failed in zip(begun, has_failed, strict=True)])
    scores = _penalised(merits, excess)
    if excess.any():  # The penalties may have taken other trials below the failed ones.
        scores[has_failed] = _just_below(scores[~has_failed].min())

    best_rows = _best_of_each_family(begun, scores)
    trials = [begun[row] for row in best_rows]
    shares = _fold_shares(is_known[best_rows])
    return Evidence(trials, scores[best_rows], shares, merits[best_rows])


def is_clear_gain(score: float, other: float) -> bool:
    """Tell whether a score beats another by enough to be worth a fit: by over a thousandth of the error.

    Parameters
    ----------
    score, other : float
        Higher is better. The error is the distance of `other` from 0 or from 1, whichever is nearer.

    Returns
    -------
    bool
    """
    # A perfect score is 1 for metrics such as accuracy, and 0 for negated losses.
    error = min(abs(other), abs(1 - other))
    return score - other > _LEAST_GAIN * error


def n_without_gain(trials: Sequence[Trial], of_stage: Collection[Trial]) -> int:
    """Return how many of a stage's latest candidates in a row have brought no clear gain. `patience` limits that.

    `trials` are all those of the search, as a candidate must beat those of earlier stages too.
    """
    evidence = compare_trials(trials)
    score_of = dict(zip(evidence.trials, evidence.scores, strict=True))
    # A family is known by the number of its proposed trial.
    in_order_proposed = sorted(evidence.trials, key=lambda trial: trial.family)

    best_score = None
    count = 0
    for trial in in_order_proposed:
        score = score_of[trial]
        is_gain = best_score is None or is_clear_gain(score, best_score)
        if is_gain and trial.status != "failed":
            best_score = score
            count = 0
        elif trial in of_stage and best_score is not None:
            count += 1
    return count


def most_promising(history: Sequence[Trial]) -> list[Trial]:
    """Return the best trial of each family that hasn't failed, from best to worst."""
    if len(history) > _MOST_COMPARED:
        scored = [trial for trial in history if trial.has_begun and trial.status != "failed"]
        scored.sort(key=_furthest_first)
        history = scored[:_MOST_COMPARED]

    evidence = compare_trials(history)
    best_first = np.argsort(-evidence.scores, kind="stable")
    ranked = [evidence.trials[row] for row in best_first]
    return [trial for trial in ranked if trial.status != "failed"]


def _furthest_first(trial: Trial) -> tuple[float, int, float]:
    return -trial.fraction, -len(trial.splits), -trial.mean_score


def _score_table(trials: Sequence[Trial]) -> NDArray[np.float64]:
    """Return the scores by trial, fraction of the rows and split. Missing ones, and all of a failed trial, are NaN."""
    fractions = sorted({fraction for trial in trials for fraction in trial.fractions})
    table = np.full((len(trials), len(fractions), trials[0].n_splits), np.nan)
    for row, trial in enumerate(trials):
        if trial.status != "failed":
            table[row] = [trial.scores_at(fraction) for fraction in fractions]
    return table


def _best_of_each_family(trials: Sequence[Trial], scores: NDArray[np.float64]) -> list[int]:
    """Return the place of each family's best trial."""
    rows_by_family: dict[int, list[int]] = {}
    for row, trial in enumerate(trials):
        rows_by_family.setdefault(trial.family, []).append(row)
    return [max(rows, key=lambda row: scores[row]) for rows in rows_by_family.values()]


def _fold_shares(is_known: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the weight of each fold in each trial's score, given which cells of the score table are known."""
    has_fold = is_known.any(axis=1)
    has_no_score = np.count_nonzero(has_fold, axis=1) == 0
    # A failed trial is spread over all folds, so that its weights add up to 1 too.
    is_counted = has_fold | has_no_score[:, None]
    shares: NDArray[np.float64] = is_counted / is_counted.sum(axis=1, keepdims=True)
    return shares


def _penalised(merits: NDArray[np.float64], excess: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the merits, with each trial outside the limits put behind the best one within.

    The greater a trial's `excess` over the limits, the more it loses, so that scores lead back towards the limits.
    """
    is_outside = excess > 0
    if not is_outside.any():
        return merits

    within = merits[~is_outside]
    best = within.max() if len(within) else merits.min()

    # The penalty is in proportion to the spread of the scores, so that it suits any metric. Of three measures of that
    # spread, the first that isn't 0 is taken.
    spread = 0
    if len(within) > 2:
        spread = best - np.median(within)
    if spread == 0:
        spread = merits.std()
    if spread == 0:
        spread = 1

    # Ranks keep the distance between 0 and 1, though an excess may be of any size, or infinite.
    distance = rankdata(excess[is_outside]) / is_outside.sum()
    penalty = spread * (_LEAST_PENALTY + _DISTANCE_PENALTY * distance)
    penalised = merits.copy()
    penalised[is_outside] = np.minimum(merits[is_outside], best) - penalty
    return penalised


def _merits(scores: NDArray[np.float64], is_known: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Fit `score = merit of the row + ease of the column` by least squares, and return the merits.

    Both arrays have a row per trial, and a column per fold and fraction. Scores that aren't known must be 0.
    """
    n_known = is_known.sum(axis=1)
    divisors = n_known.clip(min=1)  # A failed trial has no scores.

    # Taking each trial's mean from its scores removes its merit. That leaves one equation per column, however many
    # trials there are, in which two columns are linked by the trials that have both.
    means = scores.sum(axis=1) / divisors
    centred = is_known * (scores - means[:, None])
    weights = is_known / divisors[:, None]
    links = np.diag(is_known.sum(axis=0)) - is_known.T @ weights

    # Only differences in ease are determined, so the equations are singular. Of their solutions, lstsq takes the least.
    ease, *_ = np.linalg.lstsq(links, centred.sum(axis=0), rcond=1e-9)
    adjusted = is_known * (scores - ease)
    merits = adjusted.sum(axis=1) / divisors

    has_score = n_known > 0
    worst = merits[has_score].min() if has_score.any() else 0.0
    return np.where(has_score, merits, _just_below(worst))


def _just_below(worst: float) -> float:
    """Return the score for a failed trial. It comes last, but only just, so as not to stretch the range of scores."""
    return worst - 1e-9 * max(abs(worst), 1e-9)
