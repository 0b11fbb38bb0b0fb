"""The trials of a search, their outcomes in memory and in the store, and the leaders' out-of-fold predictions."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tuner_core.adapters.curves import ROUNDS_KEPT, BestRounds
from tuner_core.model.rows import n_bytes
from tuner_core.process.fit_warnings import WarningCounts
from tuner_core.space.space import Params, Space
from tuner_core.store.database import Store
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Limit, Trial, TrialLog
from tuner_core.worker.job import Job

Listener = Callable[[Trial, Outcome, float], None]

PREDICTIONS_MEMORY = 2**26  # Predictions may take this many bytes, or as many as the data if that is larger.
_ARRAY_OVERHEAD = 400  # Python needs about this many bytes to hold one array.


class CurveParameter(NamedTuple):
    """A booster's number of rounds, which a trial leaves open until its first fold's validation curve settles it."""

    parameter: str
    rounds: BestRounds


class History:
    """The only writer of a search's trials.

    Parameters
    ----------
    start : float, optional
        When the search began, by `time.monotonic`. By default, now.

    Attributes
    ----------
    metric : str
        The name of the metric that selects the winner.
    trials : list of Trial
        All trials, each at the place of its number.
    by_key : dict
        The same trials, by their keys.
    earlier : list of Trial
        Trials of other searches on the same problem. Only samplers see them.
    n_starts : int
        How many of the first trials came from `start_from`, and so may lie outside the space.
    n_fits, n_shared, n_stored : int
        Cells that were fitted, answered by another cell's fit, and read from the store.
    predictions : KeptPredictions
        What the leading trials have predicted.
    warnings : WarningCounts
        The warnings of all cells.
    listeners : list of callable
        Each is called with the trial, the outcome and its fraction of the rows, whenever an outcome is added.
    """

    def __init__(self, job: Job, store: Store | None, limits: Sequence[Limit] = (), start: float | None = None) -> None:
        self._job = job
        self._store = store
        self._logs: list[TrialLog] = []
        # By a trial's number: the dict that holds its parameters, and which parameter its curve will write there.
        self._curves: dict[int, tuple[Params, CurveParameter]] = {}
        self._start = time.monotonic() if start is None else start
        self.metric = job.metrics[0].name
        self.trials: list[Trial] = []
        self.limits = tuple(limits)
        self.earlier: list[Trial] = []
        self.n_starts = 0
        self.by_key: dict[str, Trial] = {}
        self.n_fits = 0
        self.n_shared = 0
        self.n_stored = 0
        self.warnings = WarningCounts()
        self.predictions = KeptPredictions(self.trials, n_bytes(job.data.X))
        self.listeners: list[Listener] = [self.predictions.add]

    @property
    def elapsed(self) -> float:
        """Seconds since the search began."""
        return time.monotonic() - self._start

    @property
    def n_cells(self) -> int:
        """The number of outcomes."""
        return self.n_fits + self.n_shared + self.n_stored

    def add_trial(
        self, params: Params, key: str, family: int | None = None, curve: CurveParameter | None = None
    ) -> Trial:
        """Add a candidate that has no outcome yet. Without a `family`, it begins one of its own."""
        number = len(self.trials)
        if family is None:
            family = number
        params = dict(params)
        if curve:
            self._curves[number] = (params, curve)

        error_score = math.nan if self._job.raises else float(self._job.error_score)
        log = TrialLog(self.metric, len(self._job.folds), error_score, limits=self.limits)
        trial = Trial(number, params, key, family, log)
        self._logs.append(log)
        self.trials.append(trial)
        self.by_key[key] = trial
        return trial

    def leave_pending(self) -> None:
        """Say that the search was cut short, so that trials which lack folds don't pass for dropped."""
        for log in self._logs:
            log.is_pending = True

    def unsettled_curve(self, trial: Trial) -> CurveParameter | None:
        """Return the parameter that a trial's first fold has yet to settle, if there is one."""
        if trial.number not in self._curves or trial.has(split=0, fraction=1.0):
            return None
        _, curve = self._curves[trial.number]
        return curve

    def for_scheduler(self, upcoming: Sequence[Trial]) -> tuple[Trial, ...]:
        """Return all trials, except any `upcoming` ones that have not begun."""
        left_out = {trial for trial in upcoming if not trial.has_begun}
        if not left_out:
            return tuple(self.trials)
        return tuple(trial for trial in self.trials if trial not in left_out)

    def for_sampler(self, space: Space, is_whole: bool) -> tuple[Trial, ...]:
        """Return the trials that lie in a space, those of earlier searches first.

        `is_whole` says that `space` is the search's whole space, so the trials that a sampler proposed need no check.
        """
        n_doubtful = self.n_starts if is_whole else len(self.trials)
        doubtful = self.earlier + self.trials[:n_doubtful]
        inside = [trial for trial in doubtful if trial.params in space]
        return (*inside, *self.trials[n_doubtful:])

    def restore(self, trials: Sequence[Trial], splits: Sequence[int], fraction: float) -> None:
        """Take from the store the cells that a round asks for, and no others, so that a replay decides alike."""
        if not self._store:
            return
        self._store.announce(trials)  # This lists the new trials in the store, as `fetch` requires.
        for outcome in self._store.fetch(trials, fraction):
            is_error_to_raise = self._job.raises and outcome.error and outcome.cause != "nan"
            if is_error_to_raise:
                continue  # The store has only the error's text, so the cell must run again to raise it.
            if outcome.split in splits and self._is_new(outcome, fraction):
                self.n_stored += 1
                self._add(outcome, fraction)

    def record(self, outcomes: Iterable[Outcome], fraction: float) -> None:
        """Keep outcomes that come from the workers."""
        new = [outcome for outcome in outcomes if self._is_new(outcome, fraction)]
        try:
            if self._store and new:
                keyed_outcomes = [(self._key_of(outcome), outcome) for outcome in new]
                self._store.append(keyed_outcomes, fraction)
        finally:  # A full disk must not cost the outcomes in hand.
            for outcome in new:
                if outcome.fitted:
                    self.n_fits += 1
                else:
                    self.n_shared += 1
                self._add(outcome, fraction)

    def forget(self, outcomes: Sequence[Outcome], fraction: float) -> None:
        """Take back recorded outcomes that can't be trusted, so that their cells run again."""
        for outcome in outcomes:
            self._logs[outcome.trial].remove(outcome.split, fraction)
            if outcome.fitted:
                self.n_fits -= 1
            else:
                self.n_shared -= 1
        if self._store:
            cells = [(self._key_of(outcome), outcome.split) for outcome in outcomes]
            self._store.remove(cells, fraction)

    def end_round(self, trials: Iterable[Trial]) -> None:
        """Note where each trial of a round stands."""
        for trial in trials:
            self._logs[trial.number].end_round(trial)

    def _key_of(self, outcome: Outcome) -> str:
        return self.trials[outcome.trial].key

    def _is_new(self, outcome: Outcome, fraction: float) -> bool:
        return not self.trials[outcome.trial].has(outcome.split, fraction)

    def _add(self, outcome: Outcome, fraction: float) -> None:
        if not outcome.error and f"test_{self.metric}" not in outcome.values:
            # A scoring function has returned a dict of metrics, under names of its own.
            self._select_by_first_metric(outcome)

        log = self._logs[outcome.trial]
        log.add(outcome, fraction)
        if ROUNDS_KEPT in outcome.values:
            self._settle_curve(outcome)
        log.finished = self.elapsed

        for category, message in outcome.warnings:
            self.warnings.add(category, message)
        for listener in self.listeners:
            listener(self.trials[outcome.trial], outcome, fraction)

    def _settle_curve(self, outcome: Outcome) -> None:
        """Write the number of rounds that a first fold has found into its trial's parameters."""
        params, curve = self._curves[outcome.trial]
        params[curve.parameter] = int(outcome.values[ROUNDS_KEPT])
        if self._store:
            self._store.update_params(self.trials[outcome.trial])

    def _select_by_first_metric(self, outcome: Outcome) -> None:
        """Switch to the first of the metrics that a scoring function turned out to return."""
        column = next(name for name in outcome.values if name.startswith("test_"))
        self.metric = column.removeprefix("test_")
        for log in self._logs:
            log.metric = self.metric


class KeptPredictions:
    """Holds what cells have predicted. When it is full, it drops the trials least likely to be finalists.

    Attributes
    ----------
    by_trial : dict
        The predictions by a trial's number, a split and a method.
    """

    def __init__(self, trials: Sequence[Trial], data_bytes: int) -> None:
        self._trials = trials
        self._most_bytes = max(PREDICTIONS_MEMORY, data_bytes)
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
