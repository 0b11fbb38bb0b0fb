"""Check a scheduler."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tuner_core.contracts.protocols import Scheduler
from tuner_core.contracts.records import Shape
from tuner_core.testing.rules import must_not_raise, require, require_instance
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial, TrialLog

_SHAPES = [Shape(1, 5, 400), Shape(30, 5, 2000), Shape(12, 1, 300), Shape(9, 10, 40)]
_BATCH = 8


def check_scheduler(scheduler: Scheduler) -> None:
    """Run a scheduler on made-up stages of several sizes, with families, earlier trials and failures.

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
    require_instance(scheduler, "scheduler")
    for shape, is_later_stage in itertools.product(_SHAPES, (False, True)):
        with must_not_raise("scheduler"):
            first, again = (_MadeUpStage(shape, is_later_stage, scheduler) for _ in range(2))
            if hasattr(scheduler, "count"):
                require(scheduler.count(shape) >= 1, f"The scheduler expects no fits for {shape}.")
        require(first.asked == again.asked, "The scheduler keeps state or draws at random: a second search differed.")
        complete = [trial for trial in first.trials if trial.status == "complete"]
        require(complete, f"The scheduler finishes no candidate for {shape}: only one with every fold can win.")
        require(first.best in complete, f"The scheduler drops a candidate that is best on every fold, for {shape}.")


class _MadeUpStage:
    """One stage, run on scores that come from a table. A later stage follows some trials, and has free values.

    Attributes
    ----------
    trials : list of Trial
        The stage's own.
    asked : list
        The rounds that the scheduler asked for.
    best : Trial
        The one that is far ahead on every fold.
    """

    def __init__(self, shape: Shape, is_later_stage: bool, scheduler: Scheduler) -> None:
        n_earlier, family_size = (3, 2) if is_later_stage else (0, 1)
        count = n_earlier + shape.n_trials * family_size
        self._shape, self._logs = shape, [TrialLog("score", shape.n_splits) for _ in range(count)]
        self.asked: list[tuple[list[int], list[int], float]] = []
        history = []
        for number, log in enumerate(self._logs):
            family = number if number < n_earlier else number - (number - n_earlier) % family_size
            history.append(Trial(number, {"a": number}, f"a={number}", family, log))
        self.trials = history[n_earlier:]
        self.best = self.trials[len(self.trials) // 2]
        self._scores = np.random.default_rng(0).random((count, shape.n_splits))
        self._scores[5::7] = math.nan
        self._scores[self.best.number] = 10

        self._evaluate(history[:n_earlier], range(shape.n_splits))
        for start in range(n_earlier, count, _BATCH):
            end = start + _BATCH
            scheduler.screen(history[start:end], self._evaluate, tuple(history[:end]), shape)
        scheduler.finish(list(self.trials), self._evaluate, tuple(history), shape)

    def _evaluate(
        self, candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0
    ) -> NDArray[np.float64]:
        trials = list(candidates)
        splits, n_splits = [int(split) for split in splits], self._shape.n_splits
        require(set(splits) <= set(range(n_splits)), f"The scheduler asks for the splits {splits}, of {n_splits}.")
        require(0 < fraction <= 1, f"The scheduler asks for the fraction {fraction}, which must be above 0, up to 1.")
        self.asked.append(([trial.number for trial in trials], splits, fraction))
        for trial in trials:
            log = self._logs[trial.number]
            for split in splits:
                log.add(self._outcome(trial.number, split), fraction)
            log.end_round(trial)
        return np.array([trial.scores_at(fraction) for trial in trials]).reshape(-1, n_splits)[:, splits]

    def _outcome(self, number: int, split: int) -> Outcome:
        score = self._scores[number, split]
        if math.isnan(score):
            return Outcome(number, split, error="ValueError: made up", cause="fit")
        return Outcome(number, split, {"fit_time": 0.1, "score_time": 0.01, "test_score": score})
