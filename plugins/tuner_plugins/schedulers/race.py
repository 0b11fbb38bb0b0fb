"""Racing: one fold at a time, dropping those behind.

One fold gives each trial a single score, which says nothing of its noise. So a worker also reports the trial's loss in
each of up to 32 *blocks* of the fold's rows, which are the same for all trials. How the gap between a trial and the
leader varies over the blocks shows how likely the trial is to overtake it.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tuner_core import Evaluate, Shape, Trial
from tuner_plugins.arguments import check_above
from tuner_plugins.samplers.gaussian import Array, mean_positive_part
from tuner_plugins.schedulers.selection import best_families, until_one_completes

_LEAST_FAMILIES_LEFT = 2
_USUAL_FACTOR = 3
# If the leader has erred in fewer blocks than this, its mistakes are too few to tell models apart by.
_LEAST_MISTAKES = 5
# A trial goes on if its expected gain is over this share of the standard error of the leader's CV score.
_LEAST_GAIN = 0.005


class Race:
    """Scores all candidates on the first fold, and after each fold drops those that can hardly beat the leader.

    A candidate's chances are judged by its losses on single rows. Where the metric has no such losses, or the rows have
    groups or a time, the best third goes on.

    Parameters
    ----------
    factor : float, optional
        If given, one in this many goes on after each fold, whatever the rows say.
    """

    def __init__(self, factor: float | None = None) -> None:
        self.factor = _USUAL_FACTOR if factor is None else check_above("factor", factor, 1)
        self.reads_row_losses = factor is None

    def count(self, shape: Shape) -> int:
        """Return the fits to expect."""
        return sum(self._n_left(shape.n_trials, n_seen) for n_seen in range(shape.n_splits))

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Score the batch on the first fold."""
        evaluate(batch, [0])

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Race the candidates, and the best of earlier stages, to the last fold."""
        earlier_best = _best_of_earlier_stages(candidates, history)
        # There is another turn, with the trials that were dropped, only if all the finalists fail.
        for trials in until_one_completes(candidates):
            finalists = self._race(trials, earlier_best, evaluate, shape)
            evaluate(finalists, range(shape.n_splits))
            if earlier_best:  # The search has a complete trial, even if these have all failed.
                return

    def _race(self, trials: list[Trial], earlier_best: list[Trial], evaluate: Evaluate, shape: Shape) -> list[Trial]:
        """Drop trials after each fold but the last, and return those that are left."""
        n_families = len({trial.family for trial in trials})
        for n_seen in range(1, shape.n_splits):
            trials = list(dict.fromkeys(earlier_best + trials))
            # All have had the same folds, so their means rank them as their paired differences to the leader do.
            means = evaluate(trials, range(n_seen)).mean(axis=1)

            promising = None
            if self.reads_row_losses:
                promising = _promising_trials(trials, means, n_seen, shape.n_splits)
            if promising is None:
                trials = best_families(trials, means, self._n_left(n_families, n_seen))
            elif len(promising) == 1:
                return promising
            else:
                trials = promising
        return trials

    def _n_left(self, n_at_start: int, n_seen: int) -> int:
        """Return how many families go on after `n_seen` folds, where one in `factor` does after each."""
        n_left = math.ceil(n_at_start * self.factor**-n_seen - 1e-9)  # The 1e-9 keeps rounding from adding one.
        return min(n_at_start, max(_LEAST_FAMILIES_LEFT, n_left))


def _best_of_earlier_stages(candidates: Sequence[Trial], history: Sequence[Trial]) -> list[Trial]:
    """Return a list that holds the best complete trial outside this stage, or is empty if there is no such trial."""
    this_stage = set(candidates)
    earlier = [trial for trial in history if trial.status == "complete" and trial not in this_stage]
    earlier.sort(key=lambda trial: -trial.mean_score)
    return earlier[:1]


def _promising_trials(trials: Sequence[Trial], means: Array, n_seen: int, n_splits: int) -> list[Trial] | None:
    """Return the leader, and the trials that may be expected to gain on it. Return None if rows have no losses.

    `means` has each trial's mean score on the first `n_seen` folds.
    """
    scored = np.flatnonzero(np.isfinite(means))
    scored_trials = [trials[index] for index in scored.tolist()]
    losses = _losses_by_fold(scored_trials, n_seen)
    if losses is None:
        return None

    scored_means = means[scored]
    leader = int(scored_means.argmax())
    gaps = scored_means - scored_means[leader]
    goes_on = _may_gain(gaps, losses, leader, share_seen=n_seen / n_splits)
    goes_on[leader] = True

    all_losses = np.hstack(losses)
    leaders_losses = all_losses[leader]
    # A block counts as a mistake if the leader lost more there than in its best block.
    n_mistakes = np.count_nonzero(leaders_losses != leaders_losses.min())
    if n_mistakes < _LEAST_MISTAKES:
        # With so few mistakes, models may agree on all of these rows and still differ on the next. So ties go on.
        goes_on |= gaps == 0
    else:
        # Of trials that have erred alike on every row, the first stands for all.
        _, firsts = np.unique(all_losses, axis=0, return_index=True)
        goes_on &= np.isin(np.arange(len(scored)), [leader, *firsts])
    return [scored_trials[index] for index in np.flatnonzero(goes_on)]


def _losses_by_fold(trials: Sequence[Trial], n_folds: int) -> list[Array] | None:
    """Return an array for each fold, with a row per trial and a column per block of rows. None if any is missing."""
    if not trials:
        return None
    losses = []
    for split in range(n_folds):
        fold_losses = [trial.row_losses(split) for trial in trials]
        if not all(fold_losses):
            return None
        losses.append(np.array(fold_losses))
    return losses


def _may_gain(gaps: Array, losses: Sequence[Array], leader: int, share_seen: float) -> NDArray[np.bool_]:
    """Tell for each trial whether it is expected to end far enough ahead of the leader to be worth more folds.

    `gaps` has each trial's mean score less the leader's. The final gap, after the last fold, is taken to be normally
    distributed around this one. The expected gain is the mean of the final gap's positive part, since a trial that ends
    behind takes nothing from the winner.
    """
    # All trials were scored on the same rows, so their differences to the leader leave out how hard each row is.
    differences = [fold_losses - fold_losses[leader] for fold_losses in losses]
    gap_errors = _standard_errors(differences)
    # The mean over all folds includes those seen, so it can move by only this part of the present error.
    spreads = gap_errors * math.sqrt(1 - share_seen)

    # The bounds keep the arithmetic finite for a trial whose losses differ from the leader's by a constant.
    spreads = np.maximum(spreads, 1e-150)
    z = (gaps / spreads).clip(min=-40)
    expected_gains = spreads * mean_positive_part(z)

    # A standard error falls with the root of the number of folds, so this is the leader's once it has had them all.
    final_error = _standard_errors(losses)[leader] * math.sqrt(share_seen)
    least_gain = max(_LEAST_GAIN * final_error, 1e-100)  # The floor is above any gain that the least spread gives.
    return expected_gains > least_gain


def _standard_errors(losses: Sequence[Array]) -> Array:
    """Return the standard error of each trial's loss, averaged over the folds."""
    variances = []
    for fold_losses in losses:
        # A fold's loss is the sum over independent blocks, so its variance is their number times that of one.
        n_blocks = fold_losses.shape[1]
        variances.append(fold_losses.var(axis=1, ddof=1) * n_blocks)
    errors: Array = np.sqrt(np.sum(variances, axis=0)) / len(losses)
    return errors
