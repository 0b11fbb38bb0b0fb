"""The out-of-fold predictions of the leading trials, in bounded memory."""

from collections.abc import Mapping, Sequence
from typing import Any

from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial

MEMORY = 2**26  # Predictions may take this many bytes, or as many as the data if that is larger.
_ARRAY_OVERHEAD = 400  # Python needs about this many bytes to hold one array.


class KeptPredictions:
    """Holds what cells have predicted. When it is full, it drops the trials least likely to be finalists.

    Attributes
    ----------
    by_trial : dict
        The predictions by a trial's number, a split and a method.
    """

    def __init__(self, trials: Sequence[Trial], data_bytes: int) -> None:
        self._trials = trials
        self._most_bytes = max(MEMORY, data_bytes)
        self._n_bytes = 0
        self.by_trial: dict[int, dict[int, Mapping[str, Any]]] = {}

    def add(self, trial: Trial, outcome: Outcome, fraction: float) -> None:
        """Keep an outcome's predictions, if its model had all training rows."""
        if not outcome.predictions or fraction != 1:
            return
        by_split = self.by_trial.setdefault(trial.number, {})
        by_split[outcome.split] = outcome.predictions
        self._n_bytes += _bytes_of(outcome.predictions)
        if self._n_bytes > self._most_bytes:
            self._make_room()

    def _make_room(self) -> None:
        """Drop the failed trials and then the worst, until half of the memory is free, so that sorting is rare."""
        trials = [self._trials[number] for number in self.by_trial]
        trials.sort(key=lambda trial: (trial.status != "failed", trial.mean_score))
        for trial in trials:
            if self._n_bytes <= self._most_bytes / 2:
                return
            by_split = self.by_trial.pop(trial.number)
            for predictions in by_split.values():
                self._n_bytes -= _bytes_of(predictions)


def _bytes_of(predictions: Mapping[str, Any]) -> int:
    return sum(_ARRAY_OVERHEAD + int(array.nbytes) for array in predictions.values())
