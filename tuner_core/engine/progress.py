"""How far a search has come, and the events that tell its observers."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tuner_core.contracts.records import Event
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.engine.backend import Pool
from tuner_core.engine.history import History
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial
from tuner_core.worker.job import Job

_SEARCH_IDS = itertools.count()
_TICK_SECONDS = 0.1


class Progress:
    """Counts the outcomes that reach a history. Nothing that it holds has any effect on the search.

    Parameters
    ----------
    notify : callable
        Passes an event to the observers.
    option : bool or str
        The search's `progress` option, which each event carries.
    """

    def __init__(self, job: Job, notify: Callable[[Event], None], option: bool | str) -> None:
        self._notify = notify
        self._option = option
        self._search_id = next(_SEARCH_IDS)
        self._n_splits = len(job.folds)
        self._is_negated = job.metrics[0].is_negated  # The first metric selects the winner.
        self._n_done = 0
        self._has_started = False
        self._is_searching = True
        self._is_cut_short = False

    def follow(self, history: History, result: ResultFields) -> None:
        """Count a new history's outcomes, from zero.

        If a search starts again after it has had outcomes, observers see it end, and another begin.
        """
        if self._n_done:
            self._emit("end", result=result)
            self._search_id = next(_SEARCH_IDS)
            self._has_started = False

        self._history = history
        self._last_tick = 0.0  # A new history's clock may have started again.
        self._is_waiting_for_workers = False
        self._n_trials = 0
        self._n_planned = 0
        self._n_done = 0
        self._best_mean: float | None = None  # Of the trials that can win.
        self._best_cell_score: float | None = None
        self._failed_trials: set[int] = set()
        history.listeners.append(self._count)

    def begin_stage(self, n_trials: int, n_fits: int) -> None:
        """Add a stage's candidates and fits to those expected."""
        self._n_trials += n_trials
        self._n_planned = self._n_done + n_fits
        self._emit("progress" if self._has_started else "start")
        self._has_started = True

    def tick(self, pool: Pool) -> None:
        """Send a progress event, at most ten times a second."""
        elapsed = self._history.elapsed
        if elapsed - self._last_tick > _TICK_SECONDS:
            self._last_tick = elapsed
            self._is_waiting_for_workers = pool.size == 0
            self._emit("progress")

    def end_fits(self, is_cut_short: bool) -> None:
        """Say that the fits are over, and tell of the trials that never had all their folds."""
        self._is_searching = False
        self._is_cut_short = is_cut_short
        self._emit("progress")
        for trial in self._history.trials:
            if trial.has_begun and not self._has_all_folds(trial):
                self._emit("trial", trial)

    @contextmanager
    def ending(self, result: ResultFields) -> Iterator[None]:
        """Send the last event on leaving, with the result as it then is. On Ctrl-C, first mark it as interrupted."""
        try:
            yield
        except KeyboardInterrupt:
            result.stopped = "interrupted"
            raise
        finally:
            self._emit("end", result=result)

    def _has_all_folds(self, trial: Trial) -> bool:
        return trial.fraction == 1 and len(trial.splits) == self._n_splits

    def _count(self, trial: Trial, outcome: Outcome, fraction: float) -> None:
        """Count an outcome and note its score. If its trial now has all its folds, send a "trial" event."""
        if not trial.is_free:  # A free trial is scored by the fits of another in its family.
            self._n_done += 1

        if not outcome.error:
            score = outcome.values[f"test_{self._history.metric}"]
            self._best_cell_score = _higher(self._best_cell_score, score)
        elif fraction == 1:
            self._failed_trials.add(trial.number)

        if fraction == 1 and self._has_all_folds(trial):
            if trial.is_within_limits and trial.number not in self._failed_trials:
                self._best_mean = _higher(self._best_mean, trial.mean_score)
            self._emit("trial", trial)

    def _emit(self, kind: str, trial: Trial | None = None, result: ResultFields | None = None) -> None:
        event = Event(
            kind=kind,
            search=self._search_id,
            progress=self._option,
            metric=self._history.metric,
            negated=self._is_negated,
            n_trials=self._n_trials,
            n_splits=self._n_splits,
            done=self._n_done,
            planned=max(self._n_planned, self._n_done),
            failed=len(self._failed_trials),
            best=self._best_mean,
            leading=self._best_cell_score,
            elapsed=self._history.elapsed,
            trial=trial,
            searching=self._is_searching,
            result=result,
            waiting=self._is_waiting_for_workers and self._is_searching and kind == "progress",
            is_cut_short=self._is_cut_short,
        )
        self._notify(event)


def _higher(best: float | None, score: float) -> float:
    return score if best is None else max(best, score)
