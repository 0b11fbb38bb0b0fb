"""The trials of a search, and the counts that observers and the summary read."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence

from tuner_core.records import Event, Outcome, Trial
from tuner_core.space.space import Params
from tuner_core.store.database import Store
from tuner_core.worker.capture import Tally
from tuner_core.worker.job import Work

_SEARCH_IDS = itertools.count()


class Ledger:
    """Keeps every outcome, in memory and in the store, and tells the observers.

    Attributes
    ----------
    n_fits, n_shared, n_stored : int
        Cells that were fitted, answered by another cell's fit, and read from the store.
    """

    def __init__(self, work: Work, store: Store | None, notify: Callable[[Event], None], progress: bool | str) -> None:
        self._work, self._store, self._notify, self._progress = work, store, notify, progress
        self.metric = work.metrics[0].name
        self.trials: list[Trial] = []
        self.by_key: dict[str, Trial] = {}
        self.warnings = Tally()
        self.n_fits = self.n_shared = self.n_stored = 0
        self.n_trials = self.planned = self.done = 0
        self.best: float | None = None
        self._leading: float | None = None
        self._negated = work.metrics[0].is_negated
        self._failed: set[int] = set()
        self._id, self._start, self._last_tick = next(_SEARCH_IDS), time.monotonic(), 0.0

    @property
    def elapsed(self) -> float:
        """Seconds since the search began."""
        return time.monotonic() - self._start

    def enter(self, params: Params, key: str, family: int | None = None) -> Trial:
        """Add a trial."""
        number, work = len(self.trials), self._work
        error_score = float("nan" if work.error_score == "raise" else work.error_score)
        family = number if family is None else family
        self.trials.append(Trial(number, params, key, family, self.metric, len(work.folds), error_score))
        self.by_key[key] = self.trials[-1]
        return self.trials[-1]

    def restore(self, trials: Sequence[Trial], splits: Sequence[int], fraction: float) -> None:
        """Take from the store the cells that a round asks for, and no others, so that a replay decides alike."""
        if not self._store:
            return
        self._store.announce(trials)
        for outcome in self._store.fetch(trials, fraction):
            retry = outcome.error and outcome.cause != "nan" and self._work.error_score == "raise"
            if outcome.split in splits and not retry and not self.trials[outcome.trial].has(outcome.split, fraction):
                self.n_stored += 1
                self._add(outcome, fraction)

    def record(self, outcomes: Iterable[Outcome], fraction: float) -> None:
        """Keep new outcomes."""
        new = [outcome for outcome in outcomes if not self.trials[outcome.trial].has(outcome.split, fraction)]
        try:
            if self._store and new:
                self._store.append([(self.trials[outcome.trial].key, outcome) for outcome in new], fraction)
        finally:  # a full disk must not cost the outcomes in hand
            for outcome in new:
                self.n_fits += outcome.fitted
                self.n_shared += not outcome.fitted
                self._add(outcome, fraction)

    def _add(self, outcome: Outcome, fraction: float) -> None:
        trial = self.trials[outcome.trial]
        if not outcome.error and f"test_{self.metric}" not in outcome.values:
            self._select_by(next(name for name in outcome.values if name.startswith("test_"))[5:])
        trial.add(outcome, fraction)
        trial.finished = self.elapsed
        self.done += trial.family == trial.number
        for warning in outcome.warnings:
            self.warnings.add(*warning)
        if not outcome.error:
            score = outcome.values[f"test_{self.metric}"]
            self._leading = score if self._leading is None else max(self._leading, score)
        elif fraction == 1:
            self._failed.add(trial.number)
        if fraction == 1 and 0 not in trial.sheets[1].done:
            if trial.number not in self._failed:
                score = trial.mean_score
                self.best = score if self.best is None else max(self.best, score)
            self.emit("trial", trial)

    def _select_by(self, metric: str) -> None:
        """Switch to the first of the metrics that a scoring function turned out to return."""
        self.metric = metric
        for trial in self.trials:
            trial.metric = metric

    def tick(self) -> None:
        """Report progress, at most ten times a second."""
        if self.elapsed - self._last_tick > 0.1:
            self._last_tick = self.elapsed
            self.emit("progress")

    def emit(self, kind: str, trial: Trial | None = None) -> None:
        """Tell the observers."""
        size = self.n_trials, len(self._work.folds)
        counts = self.done, max(self.planned, self.done), len(self._failed)
        search = self._id, self._progress, self.metric, self._negated
        self._notify(Event(kind, *search, *size, *counts, self.best, self._leading, self.elapsed, trial))
