"""Successive halving: many candidates on few rows, then few on all."""

import math
from collections.abc import Sequence

from tuner_core import Evaluate, Shape, Trial
from tuner_plugins.arguments import above, whole
from tuner_plugins.schedulers.cuts import best_families, until_one_completes


class Halving:
    """Drops the worse part of the candidates each round, and gives the rest more training rows.

    Parameters
    ----------
    factor : float, default=3
        One in this many goes on after each round.
    min_rows : int, default=60
        The fewest training rows that a round uses.
    """

    def __init__(self, factor: float = 3, min_rows: int = 60) -> None:
        self.factor = above("factor", factor, 1)
        self.min_rows = whole("min_rows", min_rows)

    def count(self, shape: Shape) -> int:
        """Return the fits to expect."""
        rounds = range(len(self._fractions(shape)))
        return shape.n_splits * sum(math.ceil(shape.n_trials / self.factor**index) for index in rounds)

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Run the first round for the batch."""
        evaluate(batch, range(shape.n_splits), self._fractions(shape)[0])

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Run the other rounds."""
        folds = range(shape.n_splits)
        for field in until_one_completes(candidates):
            starters = len(field)
            for index, fraction in enumerate(self._fractions(shape)[:-1], 1):
                scores = evaluate(field, folds, fraction).mean(axis=1)
                kept = set(best_families(field, scores, math.ceil(starters / self.factor**index)))
                field = [trial for trial in field if trial in kept or _may_need_rows(trial, fraction)]
            evaluate(field, folds)

    def _fractions(self, shape: Shape) -> list[float]:
        cuts = max(0, math.ceil(math.log(shape.n_trials, self.factor) - 1e-9) - 1)
        first = max(self.factor**-cuts, self.min_rows / shape.n_rows)
        if first >= 1:
            return [1.0]
        return [*(first ** (1 - index / cuts) for index in range(cuts)), 1.0]


def _may_need_rows(trial: Trial, fraction: float) -> bool:
    """Tell whether a trial failed in a way that more rows might mend, unlike a timeout or a crash."""
    causes = {failure.cause for failure in trial.failures(fraction).values()}
    return bool(causes) and not causes & {"timeout", "crash"}
