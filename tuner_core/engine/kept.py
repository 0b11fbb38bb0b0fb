"""The out-of-fold predictions of the leading trials, in bounded memory."""

from collections.abc import Mapping, Sequence
from typing import Any

from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial

MEMORY = 2**26  # bytes, unless the data itself is larger
_OVERHEAD = 400  # about what Python needs to hold one array


class KeptPredictions:
    """Holds what cells have predicted. When it is full, it drops the trials least likely to be finalists.

    Attributes
    ----------
    by_trial : dict
        The predictions by a trial's number, a split and a method.
    """

    def __init__(self, trials: Sequence[Trial], data_bytes: int) -> None:
        self._trials, self._limit = trials, max(MEMORY, data_bytes)
        self.by_trial: dict[int, dict[int, Mapping[str, Any]]] = {}
        self._size = 0

    def add(self, trial: Trial, outcome: Outcome, fraction: float) -> None:
        """Keep an outcome's predictions, if its model had all training rows."""
        if outcome.predictions and fraction == 1:
            self.by_trial.setdefault(trial.number, {})[outcome.split] = outcome.predictions
            self._size += _size(outcome.predictions)
            if self._size > self._limit:
                self._make_room()

    def _make_room(self) -> None:
        """Drop half, so that sorting is rare."""
        trials = [self._trials[number] for number in self.by_trial]
        for trial in sorted(trials, key=lambda one: (one.status != "failed", one.mean_score)):
            if self._size <= self._limit / 2:
                return
            self._size -= sum(map(_size, self.by_trial.pop(trial.number).values()))


def _size(predictions: Mapping[str, Any]) -> int:
    return sum(_OVERHEAD + int(array.nbytes) for array in predictions.values())
