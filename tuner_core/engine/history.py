"""The trials of a search and their outcomes, in memory and in the store."""

import math
import time
from collections.abc import Callable, Iterable, Sequence

from tuner_core.adapters.curves import ROUNDS_KEPT, BestRounds
from tuner_core.engine.kept import KeptPredictions
from tuner_core.model.rows import n_bytes
from tuner_core.process.fit_warnings import WarningCounts
from tuner_core.space.space import Params, Space
from tuner_core.store.database import Store
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Limit, Trial, TrialLog
from tuner_core.worker.job import Job

Listener = Callable[[Trial, Outcome, float], None]


class History:
    """The only writer of a search's trials.

    Attributes
    ----------
    metric : str
        The selecting metric.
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
        self._job, self._store = job, store
        self._logs: list[TrialLog] = []
        self._curves: dict[int, tuple[Params, str, BestRounds]] = {}  # each after its trial's own parameters
        self._start = time.monotonic() if start is None else start
        self.metric = job.metrics[0].name
        self.trials: list[Trial] = []
        self.limits = tuple(limits)
        self.earlier: list[Trial] = []
        self.n_starts = 0
        self.by_key: dict[str, Trial] = {}
        self.n_fits = self.n_shared = self.n_stored = 0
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
        self, params: Params, key: str, family: int | None = None, curve: tuple[str, BestRounds] | None = None
    ) -> Trial:
        """Add a candidate that has no outcome yet. `curve` names a parameter that its first fold is to settle."""
        number, job = len(self.trials), self._job
        log = TrialLog(
            self.metric, len(job.folds), math.nan if job.raises else float(job.error_score), limits=self.limits
        )
        params = dict(params)
        if curve:
            self._curves[number] = params, *curve
        trial = self.by_key[key] = Trial(number, params, key, number if family is None else family, log)
        self._logs.append(log)
        self.trials.append(trial)
        return trial

    def leave_pending(self) -> None:
        """Say that the search was cut short, so that trials which lack folds don't pass for dropped."""
        for log in self._logs:
            log.is_pending = True

    def open_curve(self, trial: Trial) -> tuple[str, BestRounds] | None:
        """Return the parameter that a trial's first fold has yet to settle, and how."""
        if trial.number not in self._curves or trial.has(0, 1.0):
            return None
        return self._curves[trial.number][1:]

    def without(self, trials: Sequence[Trial]) -> tuple[Trial, ...]:
        """Return all trials, but for those of some that haven't begun."""
        left_out = {trial for trial in trials if not trial.fraction}
        return tuple(trial for trial in self.trials if trial not in left_out) if left_out else tuple(self.trials)

    def for_sampler(self, space: Space, is_whole: bool) -> tuple[Trial, ...]:
        """Return the trials that lie in a space. If that is the search's whole space, most are known to."""
        doubtful = self.n_starts if is_whole else len(self.trials)
        inside = (trial for trial in (*self.earlier, *self.trials[:doubtful]) if trial.params in space)
        return (*inside, *self.trials[doubtful:])

    def restore(self, trials: Sequence[Trial], splits: Sequence[int], fraction: float) -> None:
        """Take from the store the cells that a round asks for, and no others, so that a replay decides alike."""
        if not self._store:
            return
        self._store.announce(trials)
        for outcome in self._store.fetch(trials, fraction):
            must_raise = outcome.error and outcome.cause != "nan" and self._job.raises
            if outcome.split in splits and not must_raise and self._is_new(outcome, fraction):
                self.n_stored += 1
                self._add(outcome, fraction)

    def record(self, outcomes: Iterable[Outcome], fraction: float) -> None:
        """Keep outcomes that come from the workers."""
        new = [outcome for outcome in outcomes if self._is_new(outcome, fraction)]
        try:
            if self._store and new:
                self._store.append([(self.trials[outcome.trial].key, outcome) for outcome in new], fraction)
        finally:  # a full disk must not cost the outcomes in hand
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
            self.n_fits -= outcome.fitted
            self.n_shared -= not outcome.fitted
        if self._store:
            self._store.remove([(self.trials[outcome.trial].key, outcome.split) for outcome in outcomes], fraction)

    def end_round(self, trials: Iterable[Trial]) -> None:
        """Note where each trial of a round stands."""
        for trial in trials:
            self._logs[trial.number].end_round(trial)

    def _is_new(self, outcome: Outcome, fraction: float) -> bool:
        return not self.trials[outcome.trial].has(outcome.split, fraction)

    def _add(self, outcome: Outcome, fraction: float) -> None:
        if not outcome.error and f"test_{self.metric}" not in outcome.values:
            self._select_by(next(name for name in outcome.values if name.startswith("test_")).removeprefix("test_"))
        log = self._logs[outcome.trial]
        log.add(outcome, fraction)
        if ROUNDS_KEPT in outcome.values:
            params, name, _ = self._curves[outcome.trial]
            params[name] = int(outcome.values[ROUNDS_KEPT])
            if self._store:
                self._store.restate(self.trials[outcome.trial])
        log.finished = self.elapsed
        for warning in outcome.warnings:
            self.warnings.add(*warning)
        for listener in self.listeners:
            listener(self.trials[outcome.trial], outcome, fraction)

    def _select_by(self, metric: str) -> None:
        """Switch to the first of the metrics that a scoring function turned out to return."""
        self.metric = metric
        for log in self._logs:
            log.metric = metric
