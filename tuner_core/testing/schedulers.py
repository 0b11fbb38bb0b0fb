"""Check a scheduler."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tuner_core.protocols import Scheduler
from tuner_core.records import Shape
from tuner_core.testing.rules import must_not_raise, require
from tuner_core.trials import Outcome, Trial, TrialLog

_SHAPES = [Shape(1, 5, 400), Shape(30, 5, 2000), Shape(12, 1, 300), Shape(9, 10, 40)]
_BATCH = 8


def check_scheduler(scheduler: Scheduler) -> None:
    """Run a scheduler on made-up searches of several sizes, in which folds disagree and some candidates fail.

    Parameters
    ----------
    scheduler : Scheduler
        An instance.

    Raises
    ------
    AssertionError
        If it asks for cells that don't exist, keeps state, finishes no candidate, drops one that is best on every
        fold, or raises.
    """
    for shape in _SHAPES:
        with must_not_raise("scheduler"):
            first, again = _MadeUpSearch(shape, scheduler), _MadeUpSearch(shape, scheduler)
            if hasattr(scheduler, "count"):
                require(scheduler.count(shape) >= 1, f"The scheduler expects no fits for {shape}.")
        require(first.asked == again.asked, "The scheduler keeps state or draws at random: a second search differed.")
        complete = [trial for trial in first.trials if trial.status == "complete"]
        require(complete, f"The scheduler finishes no candidate for {shape}: only one with every fold can win.")
        require(first.best in complete, f"The scheduler drops a candidate that is best on every fold, for {shape}.")


class _MadeUpSearch:
    """One stage, run on scores that come from a table.

    Attributes
    ----------
    asked : list
        The rounds that the scheduler asked for.
    best : Trial
        The candidate that is far ahead on every fold.
    """

    def __init__(self, shape: Shape, scheduler: Scheduler) -> None:
        self._shape = shape
        self._scores = np.random.default_rng(0).random((shape.n_trials, shape.n_splits))
        self._scores[shape.n_trials // 2] += 10
        self._scores[3::7] = math.nan
        self._logs = [TrialLog("score", shape.n_splits) for _ in range(shape.n_trials)]
        self.trials = [
            Trial(number, {"a": number}, f"a={number}", number, log) for number, log in enumerate(self._logs)
        ]
        self.best = self.trials[shape.n_trials // 2]
        self.asked: list[tuple[list[int], list[int], float]] = []
        for start in range(0, shape.n_trials, _BATCH):
            end = start + _BATCH
            scheduler.screen(self.trials[start:end], self._evaluate, tuple(self.trials[:end]), shape)
        scheduler.finish(list(self.trials), self._evaluate, tuple(self.trials), shape)

    def _evaluate(
        self, candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0
    ) -> NDArray[np.float64]:
        splits, n_splits = [int(split) for split in splits], self._shape.n_splits
        require(set(splits) <= set(range(n_splits)), f"The scheduler asks for the splits {splits}, of {n_splits}.")
        require(0 < fraction <= 1, f"The scheduler asks for the fraction {fraction}, which must be above 0, up to 1.")
        self.asked.append(([trial.number for trial in candidates], splits, fraction))
        for trial in candidates:
            log = self._logs[trial.number]
            for split in splits:
                log.add(self._outcome(trial.number, split), fraction)
            if trial.fraction:
                log.rounds.append((trial.fraction, len(trial.splits), trial.mean_score))
        return np.array([trial.scores_at(fraction) for trial in candidates]).reshape(-1, n_splits)[:, splits]

    def _outcome(self, number: int, split: int) -> Outcome:
        score = self._scores[number, split]
        if math.isnan(score):
            return Outcome(number, split, error="ValueError: made up", cause="fit")
        return Outcome(number, split, {"fit_time": 0.1, "score_time": 0.01, "test_score": score})
