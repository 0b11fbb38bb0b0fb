"""Successive halving: many candidates on few rows or epochs, then few on all."""

import math
from collections.abc import Sequence

from tuner_core import Evaluate, Shape, Trial
from tuner_plugins.arguments import check_above, check_whole
from tuner_plugins.schedulers.selection import best_families, until_one_completes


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
        self.factor = check_above("factor", factor, 1)
        self.min_rows = check_whole("min_rows", min_rows)
        if not isinstance(resource, str | None):
            raise ValueError(f'resource must be the name of a parameter, such as "max_epochs", not {resource!r}.')
        self.resource = resource

    def count(self, shape: Shape) -> int:
        """Return the fits to expect."""
        n_evaluated = 0
        for n_cuts in range(len(self._fractions(shape))):
            n_evaluated += self._n_left(shape.n_trials, n_cuts)

        n_folds = len(self._folds(shape))
        n_for_winner_only = shape.n_splits - n_folds
        return n_folds * n_evaluated + n_for_winner_only

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Run the first round for the batch."""
        first_fraction = self._fractions(shape)[0]
        evaluate(batch, self._folds(shape), first_fraction)

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Run all the rounds. The first costs nothing, since `screen` has made its scores known."""
        for trials in until_one_completes(candidates):
            finalists = self._halve(trials, evaluate, shape)
            if self.resource and len(finalists) > 1:  # The other folds are for the winner alone.
                scores = evaluate(finalists, [0])[:, 0]
                finalists = best_families(finalists, scores, shape.n_finalists)
            evaluate(finalists, range(shape.n_splits))

    def _halve(self, trials: list[Trial], evaluate: Evaluate, shape: Shape) -> list[Trial]:
        """Run every round but the last, and return the trials that are left."""
        n_at_start = len(trials)
        for n_cuts, fraction in enumerate(self._fractions(shape)[:-1], 1):
            scores = evaluate(trials, self._folds(shape), fraction).mean(axis=1)
            n_kept = self._n_left(n_at_start, n_cuts)
            kept = set(best_families(trials, scores, n_kept))
            trials = [trial for trial in trials if trial in kept or _may_need_rows(trial, fraction)]
        return trials

    def _n_left(self, n_at_start: int, n_cuts: int) -> int:
        return math.ceil(n_at_start / self.factor**n_cuts)

    def _folds(self, shape: Shape) -> range:
        """Return the folds on which the candidates are compared."""
        return range(1 if self.resource else shape.n_splits)

    def _fractions(self, shape: Shape) -> list[float]:
        """Return the share of the rows, or of the resource, that each round gets. The last gets all."""
        # The last round is left with no more than `factor` trials. The 1e-9 keeps rounding from adding a round.
        n_rounds = math.ceil(math.log(shape.n_trials, self.factor) - 1e-9)
        n_cuts = max(0, n_rounds - 1)

        # `n_units` is the estimator's own value of the resource, such as its epochs. A round gets at least one unit.
        least_fraction = 1 / shape.n_units if shape.n_units else self.min_rows / shape.n_rows
        first_fraction = max(self.factor**-n_cuts, least_fraction)
        if first_fraction >= 1:
            return [1.0]

        # The shares grow by equal ratios: by `factor`, or by less if the first was raised to `least_fraction`.
        fractions = [first_fraction ** (1 - index / n_cuts) for index in range(n_cuts)]
        fractions.append(1.0)
        return fractions


def _may_need_rows(trial: Trial, fraction: float) -> bool:
    """Tell whether a trial failed in a way that more rows might mend. They can't mend a timeout or a crash."""
    causes = {failure.cause for failure in trial.failures(fraction).values()}
    if "timeout" in causes or "crash" in causes:
        return False
    return bool(causes)
