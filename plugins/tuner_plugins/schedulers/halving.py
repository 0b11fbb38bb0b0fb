"""Successive halving: many candidates on few rows or epochs, then few on all."""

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
    resource : str, optional
        A whole-number parameter, such as a network's epochs, to give more of in place of rows. The last round has the
        estimator's own value. Candidates are then compared on the first fold, and only the winner gets the others.
    """

    def __init__(self, factor: float = 3, min_rows: int = 60, resource: str | None = None) -> None:
        self.factor = above("factor", factor, 1)
        self.min_rows = whole("min_rows", min_rows)
        if not isinstance(resource, str | None):
            raise ValueError(f'resource must be the name of a parameter, such as "max_epochs", not {resource!r}.')
        self.resource = resource

    def count(self, shape: Shape) -> int:
        """Return the fits to expect."""
        n_folds = len(self._folds(shape))
        rounds = range(len(self._fractions(shape)))
        n_screened = n_folds * sum(math.ceil(shape.n_trials / self.factor**index) for index in rounds)
        return n_screened + shape.n_splits - n_folds

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Run the first round for the batch."""
        evaluate(batch, self._folds(shape), self._fractions(shape)[0])

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Run the other rounds."""
        for field in until_one_completes(candidates):
            starters = len(field)
            for index, fraction in enumerate(self._fractions(shape)[:-1], 1):
                scores = evaluate(field, self._folds(shape), fraction).mean(axis=1)
                kept = set(best_families(field, scores, math.ceil(starters / self.factor**index)))
                field = [trial for trial in field if trial in kept or _may_need_rows(trial, fraction)]
            if self.resource and len(field) > 1:  # the other folds are for the winner alone
                field = best_families(field, evaluate(field, [0])[:, 0], shape.n_finalists)
            evaluate(field, range(shape.n_splits))

    def _folds(self, shape: Shape) -> range:
        return range(1 if self.resource else shape.n_splits)

    def _fractions(self, shape: Shape) -> list[float]:
        cuts = max(0, math.ceil(math.log(shape.n_trials, self.factor) - 1e-9) - 1)
        first = max(self.factor**-cuts, 1 / shape.n_units if shape.n_units else self.min_rows / shape.n_rows)
        if first >= 1:
            return [1.0]
        return [*(first ** (1 - index / cuts) for index in range(cuts)), 1.0]


def _may_need_rows(trial: Trial, fraction: float) -> bool:
    """Tell whether a trial failed in a way that more rows might mend, unlike a timeout or a crash."""
    causes = {failure.cause for failure in trial.failures(fraction).values()}
    return bool(causes) and not causes & {"timeout", "crash"}
