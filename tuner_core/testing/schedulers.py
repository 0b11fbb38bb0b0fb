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

_SHAPES = [
    Shape(n_trials=1, n_splits=5, n_rows=400),
    Shape(n_trials=30, n_splits=5, n_rows=2000),
    Shape(n_trials=12, n_splits=1, n_rows=300),
    Shape(n_trials=9, n_splits=10, n_rows=40),
]
_BATCH_SIZE = 8
_N_UNITS = 100  # A scheduler with a `resource`, such as "n_estimators", is told that the estimator has this many.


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
        if getattr(scheduler, "resource", None) is not None:
            shape = shape._replace(n_units=_N_UNITS)
        first = _MadeUpStage(shape, is_later_stage)
        second = _MadeUpStage(shape, is_later_stage)
        with must_not_raise("scheduler"):
            first.run(scheduler)
            second.run(scheduler)
            if hasattr(scheduler, "count"):
                require(scheduler.count(shape) >= 1, f"The scheduler expects no fits for {shape}.")

        require(
            first.rounds == second.rounds, "The scheduler keeps state or draws at random: a second search differed."
        )
        complete = [trial for trial in first.trials if trial.status == "complete"]
        require(complete, f"The scheduler finishes no candidate for {shape}: only one with every fold can win.")
        require(first.best in complete, f"The scheduler drops a candidate that is best on every fold, for {shape}.")


class _MadeUpStage:
    """One stage, whose scores come from a table of random numbers and not from fits.

    A later stage follows three complete trials, and each of its candidates is a family of two trials.

    Attributes
    ----------
    trials : list of Trial
        The stage's own trials, without the earlier ones.
    rounds : list
        What the scheduler has asked for: each round's trial numbers, splits and fraction of the rows.
    best : Trial
        The trial that is far ahead on every fold.
    """

    def __init__(self, shape: Shape, is_later_stage: bool) -> None:
        n_earlier = 3 if is_later_stage else 0
        family_size = 2 if is_later_stage else 1
        n_trials = n_earlier + shape.n_trials * family_size
        self._shape = shape
        self._n_earlier = n_earlier
        self._logs = [TrialLog("score", shape.n_splits) for _ in range(n_trials)]

        self._history = []
        for number, log in enumerate(self._logs):
            family = number  # A family has the number of its first trial.
            if number >= n_earlier:
                family -= (number - n_earlier) % family_size
            self._history.append(Trial(number, {"a": number}, f"a={number}", family, log))
        self.trials = self._history[n_earlier:]
        self.best = self.trials[len(self.trials) // 2]
        self.rounds: list[tuple[list[int], list[int], float]] = []

        self._scores = np.random.default_rng(0).random((n_trials, shape.n_splits))
        self._scores[5::7] = math.nan  # Every seventh trial fails.
        self._scores[self.best.number] = 10

    def run(self, scheduler: Scheduler) -> None:
        """Complete the earlier trials, and then call the scheduler as a search would."""
        history = self._history
        self._evaluate(history[: self._n_earlier], range(self._shape.n_splits))
        for start in range(self._n_earlier, len(history), _BATCH_SIZE):
            end = start + _BATCH_SIZE
            scheduler.screen(history[start:end], self._evaluate, tuple(history[:end]), self._shape)
        scheduler.finish(list(self.trials), self._evaluate, tuple(history), self._shape)

    def _evaluate(
        self, candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0
    ) -> NDArray[np.float64]:
        trials = list(candidates)
        splits = [int(split) for split in splits]
        n_splits = self._shape.n_splits
        splits_exist = all(0 <= split < n_splits for split in splits)
        require(splits_exist, f"The scheduler asks for the splits {splits}, of {n_splits}.")
        require(0 < fraction <= 1, f"The scheduler asks for the fraction {fraction}, which must be above 0, up to 1.")
        numbers = [trial.number for trial in trials]
        self.rounds.append((numbers, splits, fraction))

        for trial in trials:
            log = self._logs[trial.number]
            for split in splits:
                log.add(self._outcome(trial.number, split), fraction)
            log.end_round(trial)

        scores = np.array([trial.scores_at(fraction) for trial in trials])
        return scores.reshape(-1, n_splits)[:, splits]  # The reshape gives a table even if there are no trials.

    def _outcome(self, number: int, split: int) -> Outcome:
        score = self._scores[number, split]
        if math.isnan(score):
            return Outcome(number, split, error="ValueError: made up", cause="fit")
        return Outcome(number, split, {"fit_time": 0.1, "score_time": 0.01, "test_score": score})
