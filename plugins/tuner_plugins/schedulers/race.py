"""Racing: one fold at a time, dropping those behind."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tuner_core import Evaluate, Shape, Trial
from tuner_plugins.arguments import above
from tuner_plugins.schedulers.cuts import best_families, until_one_completes

_FINALISTS = 2
_USUAL_FACTOR = 3
_LEAST_MISTAKES = 5  # blocks of rows in which the leader has erred
_LEAST_GAIN = 0.005  # of the standard error of the leader's CV score


class Race:
    """Scores all candidates on the first fold, and after each fold drops those that can hardly beat the leader.

    That is told from the losses of single rows. Where the metric has none, or rows are tied, a third goes on.

    Parameters
    ----------
    factor : float, optional
        If given, one in this many goes on after each fold, whatever the rows say.
    """

    def __init__(self, factor: float | None = None) -> None:
        self.factor = _USUAL_FACTOR if factor is None else above("factor", factor, 1)
        self.reads_row_losses = factor is None

    def count(self, shape: Shape) -> int:
        """Return the fits to expect."""
        return sum(self._places(shape.n_trials, folds) for folds in range(shape.n_splits))

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Score the batch on the first fold."""
        evaluate(batch, [0])

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Race the candidates, and the best of earlier stages, to the last fold."""
        own = set(candidates)
        earlier = [trial for trial in history if trial.status == "complete" and trial not in own]
        champions = sorted(earlier, key=lambda trial: -trial.mean_score)[:1]
        for field in until_one_completes(candidates):
            starters = len({trial.family for trial in field})
            for folds in range(1, shape.n_splits):
                field = list(dict.fromkeys(champions + field))
                # All have had the same folds, so their means rank them as their paired differences to the leader do.
                means = evaluate(field, range(folds)).mean(axis=1)
                hopeful = _hopeful(field, means, folds, shape.n_splits) if self.reads_row_losses else None
                field = hopeful or best_families(field, means, self._places(starters, folds))
                if hopeful and len(hopeful) == 1:
                    break
            evaluate(field, range(shape.n_splits))
            if champions:
                return

    def _places(self, starters: int, folds: int) -> int:
        return min(starters, max(_FINALISTS, math.ceil(starters * self.factor**-folds - 1e-9)))


def _hopeful(field: Sequence[Trial], means: NDArray[np.float64], n_seen: int, n_splits: int) -> list[Trial] | None:
    """Return the leader, and the trials that may be expected to gain on it. Return None if rows have no losses."""
    scored = np.flatnonzero(np.isfinite(means))
    losses = [[field[place].row_losses(split) for split in range(n_seen)] for place in scored.tolist()]
    if not len(scored) or not all(map(all, losses)):
        return None
    by_fold = [np.array(of_fold) for of_fold in zip(*losses, strict=True)]
    leader = int(means[scored].argmax())
    behind = means[scored] - means[scored[leader]]

    # A gap that the folds so far show with some error will move by this much before all folds are in.
    errors = _standard_error([blocks - blocks[leader] for blocks in by_fold])
    spreads = np.maximum(errors * math.sqrt(1 - n_seen / n_splits), 1e-150)
    # This is the mean of the positive part of a normal distribution.
    z = (behind / spreads).clip(min=-40)
    gains = spreads * (np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) + z * special.ndtr(z))
    leaders_error = _standard_error(by_fold)[leader] * math.sqrt(n_seen / n_splits)
    goes_on = gains > max(_LEAST_GAIN * leaders_error, 1e-100)
    goes_on[leader] = True

    # Of trials that have erred alike on every row, the first stands for all. But where mistakes have been few, models
    # may agree on all of these rows and still differ on the next.
    blocks = np.hstack(by_fold)
    _, firsts = np.unique(blocks, axis=0, return_index=True)
    is_first = np.isin(np.arange(len(scored)), [leader, *firsts])
    if np.count_nonzero(blocks[leader] != blocks[leader].min()) < _LEAST_MISTAKES:
        goes_on |= behind == 0
    else:
        goes_on &= is_first
    return [field[place] for place in scored[goes_on]]


def _standard_error(by_fold: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Return, for each trial, the error of the mean over the folds of the sum of its blocks."""
    variances = [blocks.var(axis=1, ddof=1) * blocks.shape[1] for blocks in by_fold]
    errors: NDArray[np.float64] = np.sqrt(np.sum(variances, axis=0)) / len(by_fold)
    return errors
