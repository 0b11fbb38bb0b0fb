"""The one part of a search that may decide by the clock."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tuner_core.engine.history import History
from tuner_core.trials.evidence import most_promising
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial

_LEADERS = 3  # time is kept back to finish about this many, or as many as an ensemble needs
_GRACE = 4.0  # seconds past the budget in which the first score may still come, as workers take time to start


class OutOfTime(BaseException):
    """The time budget has ended. It isn't an Exception, so that it passes through a scheduler's code."""


class Deadline(NamedTuple):
    """The seconds into the search after which a round starts no cell, and after which it abandons those running."""

    to_start: float
    to_end: float


class TimeBudget:
    """Ends the rounds that screen candidates early enough to finish the leaders."""

    def __init__(self, seconds: float | None, history: History, n_finalists: int) -> None:
        self._seconds, self._history = seconds or math.inf, history
        self._n_leaders = max(_LEADERS, n_finalists)
        self._n_scored, self._trial_seconds = 0, 0.0
        if seconds:
            history.listeners.append(self._time)

    @property
    def lacks_a_result(self) -> bool:
        """Whether there is a budget, and no trial is complete yet."""
        return self._seconds < math.inf and not any(trial.status == "complete" for trial in self._history.trials)

    def deadline(self, completes: bool, n_workers: int) -> Deadline:
        """Return where the deadline of a round stands now. One that completes its trials may use all the time."""
        if not self._n_scored:
            return Deadline(self._seconds + _GRACE, self._seconds + _GRACE)
        if completes:
            return Deadline(self._seconds, self._seconds)
        # Good models tend to be slower than the average one.
        needed = 2 * self._trial_seconds * self._n_leaders / n_workers
        return Deadline(self._seconds - min(max(needed, 0.1 * self._seconds), 0.6 * self._seconds), self._seconds)

    def leaders(self) -> Iterator[list[Trial]]:
        """Yield the unfinished families, the most promising first, for as long as there is time."""
        families: dict[int, list[Trial]] = {}
        for trial in self._history.trials:
            if trial.fraction and trial.status == "dropped":
                families.setdefault(trial.family, []).append(trial)
        if self._history.elapsed < self._seconds:
            for trial in most_promising(self._history.trials):
                if trial.family in families and self._history.elapsed < self._seconds:
                    yield families[trial.family]

    def _time(self, trial: Trial, outcome: Outcome, fraction: float) -> None:
        """Keep the mean time that a trial takes on all folds and rows."""
        if not outcome.error:
            seconds = (outcome.values["fit_time"] + outcome.values["score_time"]) * trial.n_splits / fraction
            self._n_scored += 1
            self._trial_seconds += (seconds - self._trial_seconds) / self._n_scored
