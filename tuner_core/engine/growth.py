"""Hold the final model to the limits on its size. It is fitted on more rows than a fold's, and so may be larger."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from tuner_core.engine.dispatch import Dispatcher
from tuner_core.engine.history import History
from tuner_core.evidence import most_promising
from tuner_core.model.composites import with_threshold
from tuner_core.trials import Trial, can_win
from tuner_core.worker.final_fit import FinalFit
from tuner_core.worker.job import Job

_SLOWDOWN = 10  # a final fit is waited for as if it took this many times as long as a fold's


class Growth:
    """Has workers fit final models, and writes what they measure into the limits.

    Parameters
    ----------
    refit : bool or str
        The search's option.
    select : callable
        Picks the winner among the trials that can win.
    """

    def __init__(
        self, job: Job, history: History, dispatcher: Dispatcher, refit: Any, select: Callable[[Sequence[Trial]], Trial]
    ) -> None:
        self._history, self._dispatcher, self._refit, self._select = history, dispatcher, refit, select
        columns = _scorers(job) if refit else {}
        self._limits = [limit for limit in history.limits if limit.column in columns]
        self._n_batches, self._is_estimating = 0, True

    def learn(self) -> None:
        """After batches 1, 2, 4 and so on, see how much the leader grows, so that the search leaves room for that."""
        self._n_batches += 1
        if self._limits and self._n_batches.bit_count() == 1:
            leaders = [trial for trial in most_promising(self._history.trials) if trial.fraction == 1]
            if leaders and not self._is_measured(leaders[0]):
                self._measure(leaders[0])

    def tests_a_winner(self) -> bool:
        """Take a step towards a winner whose final model is within the limits. Return False once none is left."""
        if not self._limits:
            return False
        eligible = [trial for trial in self._history.trials if can_win(trial)]
        if eligible and not self._is_measured(winner := self._select(eligible)):
            self._measure(winner)
        elif self._is_estimating:  # a better trial may have been ruled out by the estimate alone
            self._is_estimating = False
            for limit in self._limits:
                limit.growth = 1.0
        else:
            return False
        return True

    def _is_measured(self, trial: Trial) -> bool:
        return trial.number in self._limits[0].finals

    def _measure(self, trial: Trial) -> None:
        scores: dict[str, float] = {}
        with suppress(TimeoutError):
            errand = partial(_final_scores, FinalFit.of(trial, self._refit))
            scores = self._dispatcher.run_errand(errand, _SLOWDOWN * trial.mean("fit_time")) or {}
        for limit in self._limits:
            final = limit.sign * scores[limit.column] if scores else limit.value(trial)
            if trial.status == "complete":  # until then, its best fold and its rounds may change
                limit.finals[trial.number] = final
            if self._is_estimating and (in_folds := limit.sign * trial.mean(limit.column)):
                limit.growth = max(1.0, final / in_folds)


def _scorers(job: Job) -> dict[str, Any]:
    return {f"test_{metric.name}": metric.scorer for metric in job.metrics if metric.measures_model}


def _final_scores(fit: FinalFit, job: Job) -> dict[str, float] | None:
    """Return the final model's scores by the metrics that need no rows. Any error is for the real refit to tell."""
    with suppress(Exception, SystemExit), warnings.catch_warnings(action="ignore"):
        model = with_threshold(fit.run(job), 0.5) if job.tunes_threshold else fit.run(job)
        return {column: float(scorer(model, job.data.X, job.data.y)) for column, scorer in _scorers(job).items()}
    return None
