"""The one part of a search that may decide by the clock."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tuner_core.engine.history import History
from tuner_core.trials import Trial

_LEADERS = 3  # time is kept back to finish about this many
_RECENT = 10_000  # trials by which the time of a fit is judged


class OutOfTime(BaseException):
    """The time budget has ended. It isn't an Exception, so that it passes through a scheduler's code."""


class Deadline(NamedTuple):
    """The seconds into the search after which a round starts no cell, and after which it abandons those running."""

    to_start: float
    to_end: float


class TimeBudget:
    """Ends the rounds that screen candidates early enough to finish the leaders."""

    def __init__(self, seconds: float | None, history: History) -> None:
        self._seconds, self._history = seconds or math.inf, history

    def deadline(self, completes: bool, n_workers: int) -> Deadline:
        """Return the deadline of a round. One that completes its trials may use all the time."""
        if completes or self._seconds == math.inf:
            return Deadline(self._seconds, self._seconds)
        return Deadline(self._seconds - self._reserve(n_workers), self._seconds)

    def leaders(self) -> Iterator[Trial]:
        """Yield the unfinished trials that came furthest, for as long as there is time."""
        begun = [trial for trial in self._history.trials if trial.fraction and trial.status == "dropped"]
        for trial in sorted(begun, key=lambda trial: (-trial.fraction, -len(trial.splits), -trial.mean_score)):
            if self._history.elapsed < self._seconds:
                yield trial

    def _reserve(self, n_workers: int) -> float:
        """Return the seconds to keep back for finishing the leaders."""
        recent = [trial for trial in self._history.trials[-_RECENT:] if trial.fraction]
        if not recent:
            return 0.4 * self._seconds
        fit = np.mean([(trial.mean("fit_time") + trial.mean("score_time")) / trial.fraction for trial in recent])
        # Good models tend to be slower than the average one.
        needed = 2 * float(fit) * _LEADERS * recent[0].n_splits / n_workers
        return min(max(needed, 0.1 * self._seconds), 0.6 * self._seconds)
