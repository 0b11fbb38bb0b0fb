"""The one part of a search that may decide by the clock."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tuner_core.engine.history import History
from tuner_core.trials.evidence import most_promising
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial

_LEADERS = 3  # Time is kept back to finish about this many trials, or as many as an ensemble needs.
_LEADER_SLOWNESS = 2  # Good models tend to be slower than the average one.
_LEAST_RESERVE = 0.1  # Whatever the estimate, the time kept back lies between these shares of the budget.
_MOST_RESERVE = 0.6
_GRACE = 4.0  # The first score may come this many seconds past the budget, as workers take time to start.


class OutOfTime(BaseException):
    """The time budget has ended. It isn't an Exception, so that it passes through a scheduler's code."""


class Deadline(NamedTuple):
    """The seconds into the search after which a round starts no cell, and after which it abandons those running."""

    to_start: float
    to_end: float


class TimeBudget:
    """Gives each round its deadline.

    A scheduler may screen candidates on a few folds, and complete the best only at the end. If screening used up the
    budget, no trial would be complete. So screening ends early, and leaves a reserve of time to complete the leaders.
    With 100 seconds, two workers and trials of 8 seconds, the reserve for three leaders is 2 * 8 * 3 / 2 = 24 seconds,
    and screening starts no cell after 76.

    Parameters
    ----------
    seconds : float or None
        The budget. Without one, every deadline is infinite.
    history : History
        If there is a budget, this object adds itself to the history's listeners, to learn how long a trial takes.
    n_finalists : int
        How many complete trials the search needs.
    """

    def __init__(self, seconds: float | None, history: History, n_finalists: int) -> None:
        self._seconds = math.inf
        self._history = history
        self._n_leaders = max(_LEADERS, n_finalists)
        self._n_scores = 0
        self._mean_trial_seconds = 0.0
        if seconds:
            self._seconds = seconds
            history.listeners.append(self._note_duration)

    @property
    def lacks_a_result(self) -> bool:
        """Whether there is a budget, and no trial is complete yet."""
        if self._seconds == math.inf:
            return False
        return not any(trial.status == "complete" for trial in self._history.trials)

    def deadline(self, completes_trials: bool, n_workers: int) -> Deadline:
        """Return a round's deadline, by the durations so far. A round that completes trials may use all the time."""
        budget = self._seconds
        if self._n_scores == 0:
            return Deadline(to_start=budget + _GRACE, to_end=budget + _GRACE)
        if completes_trials:
            return Deadline(to_start=budget, to_end=budget)

        leader_seconds = _LEADER_SLOWNESS * self._mean_trial_seconds
        reserve = leader_seconds * self._n_leaders / n_workers
        reserve = max(reserve, _LEAST_RESERVE * budget)
        reserve = min(reserve, _MOST_RESERVE * budget)
        return Deadline(to_start=budget - reserve, to_end=budget)

    def leaders(self) -> Iterator[list[Trial]]:
        """Yield each family's unfinished trials, the most promising family first, for as long as there is time."""
        unfinished: dict[int, list[Trial]] = {}
        for trial in self._history.trials:
            if trial.has_begun and trial.status == "dropped":
                unfinished.setdefault(trial.family, []).append(trial)

        if not self._has_time_left():  # The trials then needn't be ranked.
            return
        for trial in most_promising(self._history.trials):
            if trial.family in unfinished and self._has_time_left():
                yield unfinished[trial.family]

    def _has_time_left(self) -> bool:
        return self._history.elapsed < self._seconds

    def _note_duration(self, trial: Trial, outcome: Outcome, fraction: float) -> None:
        """Update the running mean of the time that a trial takes on all folds and rows."""
        if outcome.error:
            return
        cell_seconds = outcome.values["fit_time"] + outcome.values["score_time"]
        # This takes all folds to be alike, and the time to be in proportion to the rows.
        trial_seconds = cell_seconds * trial.n_splits / fraction
        self._n_scores += 1
        self._mean_trial_seconds += (trial_seconds - self._mean_trial_seconds) / self._n_scores
