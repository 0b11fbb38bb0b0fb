"""Compare trials that were scored on different folds, or on different fractions of the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from tuner_core.trials.trial import Trial

_MOST_COMPARED = 5000
_LEAST_GAIN = 1e-3


class Evidence(NamedTuple):
    """One trial per family, with a score that compares fairly.

    Attributes
    ----------
    trials : list of Trial
        The best of each family.
    scores : ndarray
        Mean scores, less the ease of the cells that they came from. A failed trial has the worst, and one
        outside the limits has a lower one the further out it is.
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
        return Evidence([self.trials[row] for row in rows], self.scores[rows], self.shares[rows], self.merits[rows])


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
    begun = [trial for trial in history if trial.fraction]
    if not begun:
        return Evidence([], np.empty(0), np.empty((0, 0)), np.empty(0))
    fractions = sorted({fraction for trial in begun for fraction in trial.fractions})
    table = np.full((len(begun), len(fractions), begun[0].n_splits), np.nan)
    for cells, trial in zip(table, begun, strict=True):
        if trial.status != "failed":
            cells[:] = [trial.scores_at(fraction) for fraction in fractions]
    known = np.isfinite(table)
    merits = _merits(np.where(known, table, 0).reshape(len(begun), -1), known.reshape(len(begun), -1))
    scores = _penalised(merits, np.array([0.0 if one.status == "failed" else one.excess for one in begun]))
    families: dict[int, list[int]] = {}
    for row, trial in enumerate(begun):
        families.setdefault(trial.family, []).append(row)
    best = [max(rows, key=lambda row: scores[row]) for rows in families.values()]
    folds = known[best].any(axis=1) | ~known[best].any(axis=(1, 2))[:, None]
    return Evidence([begun[row] for row in best], scores[best], folds / folds.sum(axis=1, keepdims=True), merits[best])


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
    return score - other > _LEAST_GAIN * min(abs(other), abs(1 - other))


def most_promising(history: Sequence[Trial]) -> list[Trial]:
    """Return the best trial of each family that hasn't failed, from best to worst."""
    if len(history) > _MOST_COMPARED:
        begun = (trial for trial in history if trial.fraction and trial.status != "failed")
        history = sorted(begun, key=lambda one: (-one.fraction, -len(one.splits), -one.mean_score))[:_MOST_COMPARED]
    trials, scores, *_ = compare_trials(history)
    return [trials[place] for place in np.argsort(-scores, kind="stable") if trials[place].status != "failed"]


def _penalised(merits: NDArray[np.float64], excess: NDArray[np.float64]) -> NDArray[np.float64]:
    """Put the trials outside the limits behind the best one within, so that scores rise towards the bounds."""
    if not (is_outside := excess > 0).any():
        return merits
    remoteness = rankdata(excess[is_outside]) / is_outside.sum()
    within = merits[~is_outside]
    best = within.max() if len(within) else merits.min()
    spread = (best - np.median(within) if len(within) > 2 else 0) or merits.std() or 1
    penalised = merits.copy()
    penalised[is_outside] = np.minimum(merits[is_outside], best) - spread * (0.2 + 3 * remoteness)
    return penalised


def _merits(scores: NDArray[np.float64], known: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Take each score as a trial's merit plus a cell's ease, which the trials with several cells reveal."""
    counts = known.sum(axis=1)
    centred = known * (scores - (scores.sum(axis=1) / counts.clip(min=1))[:, None])
    links = np.diag(known.sum(axis=0)) - known.T @ (known / counts.clip(min=1)[:, None])
    ease = np.linalg.lstsq(links, centred.sum(axis=0), rcond=1e-9)[0]
    merits = (known * (scores - ease)).sum(axis=1) / counts.clip(min=1)
    worst = merits[counts > 0].min() if counts.any() else 0.0
    return np.where(counts > 0, merits, worst - 1e-9 * max(abs(worst), 1e-9))
