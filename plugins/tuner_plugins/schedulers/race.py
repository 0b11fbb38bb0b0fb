"""Racing: one fold at a time, dropping those behind."""

import math
from collections.abc import Sequence

from tuner_core import Evaluate, Shape, Trial
from tuner_plugins.arguments import above
from tuner_plugins.schedulers.cuts import best_families, until_one_completes

_FINALISTS = 2


class Race:
    """Scores all candidates on the first fold, and after each fold keeps those least behind the leader.

    Parameters
    ----------
    factor : float, default=3
        One in this many goes on after each fold.
    """

    def __init__(self, factor: float = 3) -> None:
        self.factor = above("factor", factor, 1)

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
                field = best_families(field, evaluate(field, range(folds)).mean(axis=1), self._places(starters, folds))
            evaluate(field, range(shape.n_splits))
            if champions:
                return

    def _places(self, starters: int, folds: int) -> int:
        return min(starters, max(_FINALISTS, math.ceil(starters * self.factor**-folds - 1e-9)))
