"""Hold the final model to the limits on its size. It is fitted on more rows than a fold's, and so may be larger."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

from tuner_core.engine.final_fit import fit_final
from tuner_core.engine.history import History
from tuner_core.evidence import most_promising
from tuner_core.model.composites import with_threshold
from tuner_core.ranking import can_win
from tuner_core.trials import Trial
from tuner_core.values import is_estimator
from tuner_core.worker.job import Job

_APPEALS = 3  # at most this many trials are measured because the estimate alone keeps them from winning


class Growth:
    """Fits a few final models, where the refit runs, and writes into the limits how much they grow.

    A trial that isn't measured is taken to grow as the latest of its kind did.

    Parameters
    ----------
    refit : bool or str
        The search's option.
    select : callable
        Picks the winner among the trials that can win.
    """

    def __init__(self, job: Job, history: History, refit: Any, select: Callable[[Sequence[Trial]], Trial]) -> None:
        self._job, self._history, self._refit, self._select = job, history, refit, select
        self._scorers = {f"test_{one.name}": one.scorer for one in job.metrics if refit and one.measures_model}
        self._limits = [limit for limit in history.limits if limit.column in self._scorers]
        self._by_kind: dict[Hashable, list[float]] = {}
        self._measured: set[Trial] = set()
        self._n_batches = self._n_appeals = 0
        if self._limits:
            history.listeners.append(lambda trial, *_: self._estimate(trial))

    def learn(self) -> None:
        """After batches 1, 2, 4 and so on, measure the leader, so that the search leaves room for growth."""
        self._n_batches += 1
        if self._limits and self._n_batches.bit_count() == 1:
            leader = next((trial for trial in most_promising(self._history.trials) if trial.fraction == 1), None)
            if leader and leader not in self._measured:
                # Until it is complete, its mean, its best fold and its rounds may change.
                self._measure(leader, is_settled=leader.status == "complete")

    def settle(self, complete_finalists: Callable[[], None]) -> None:
        """Measure winners until one keeps the limits, and then the better trials that came nearest."""
        while self._limits and (trial := self._unmeasured_winner() or self._appeal()):
            self._measure(trial, is_settled=True)
            complete_finalists()

    def settle_in_haste(self) -> None:
        """Measure only winners, as the time is up. If no trial is complete, the leader will be refitted."""
        while self._limits and (trial := self._unmeasured_winner(may_be_incomplete=True)):
            self._measure(trial, is_settled=True)

    def _unmeasured_winner(self, may_be_incomplete: bool = False) -> Trial | None:
        trials, winner = self._history.trials, None
        if eligible := list(filter(can_win, trials)):
            winner = self._select(eligible)
        elif may_be_incomplete:
            winner = next((trial for trial in most_promising(trials) if not trial.excess), None)
        return None if winner in self._measured else winner

    def _appeal(self) -> Trial | None:
        trials = [trial for trial in self._history.trials if trial.status == "complete"]
        best = max((trial.mean_score for trial in trials if can_win(trial)), default=None)
        doubtful = [
            trial
            for trial in trials
            if trial.excess and trial not in self._measured and (best is None or trial.mean_score > best)
            if all(limit.low <= limit.sign * trial.mean(limit.column) <= limit.high for limit in self._history.limits)
        ]
        self._n_appeals += 1
        return min(doubtful, key=lambda trial: trial.excess, default=None) if self._n_appeals <= _APPEALS else None

    def _measure(self, trial: Trial, is_settled: bool) -> None:
        job = self._job
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # both are for the real refit to tell
            model = fit_final(job, trial, self._refit)
            model = with_threshold(model, 0.5) if job.tunes_threshold else model
            self._by_kind[_kind(trial)] = [
                self._scorers[limit.column](model, job.data.X, job.data.y) / trial.mean(limit.column)
                for limit in self._limits
            ]
        for other in (*self._history.earlier, *self._history.trials):
            self._estimate(other)
        if is_settled:
            self._measured.add(trial)

    def _estimate(self, trial: Trial) -> None:
        if trial not in self._measured:
            for limit, factor in zip(self._limits, self._by_kind.get(_kind(trial), ()), strict=False):
                limit.growth[trial.number] = factor


def _kind(trial: Trial) -> Hashable:
    """Return what tells the models and the alternatives of a space apart."""
    return frozenset((name, is_estimator(value) and type(value)) for name, value in trial.params.items())
