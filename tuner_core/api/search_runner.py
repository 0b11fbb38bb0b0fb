"""Run the fits of a search on a backend, and start again if its workers fail."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from tuner_core.basics.errors import WorkerError
from tuner_core.basics.own_code import own_modules
from tuner_core.contracts.result_fields import ModelTrials
from tuner_core.engine.backend import Backend
from tuner_core.engine.dispatch import Dispatcher
from tuner_core.engine.history import History
from tuner_core.engine.loop import Loop
from tuner_core.engine.probing import ProbeTracker, WorkersDiffer
from tuner_core.engine.progress import Progress
from tuner_core.engine.work_ahead import WorkAhead
from tuner_core.features.runner import FeatureRunner
from tuner_core.finish.out_of_fold import OutOfFold
from tuner_core.prepare import models
from tuner_core.prepare.problem import Problem
from tuner_core.result import Result
from tuner_core.store.database import Store
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import MODEL, Trial
from tuner_core.worker.driver_readings import DriverReadings
from tuner_core.worker.job import Job

logger = logging.getLogger("tuner_core")


class SearchRunner:
    """Runs the fits of one search, and copies its trials into the result.

    Workers may fail to start, or may not do what this process would. The search then starts again with an empty
    history: first on new workers, if that could help, and then on the backend's `fallback`, if it has one.

    Attributes
    ----------
    history : History
        The trials of the latest attempt.
    progress : Progress
        Tells the observers how far the search is. It lasts through all attempts.
    """

    def __init__(
        self,
        problem: Problem,
        result: Result,
        store: Store | None,
        driver_readings: DriverReadings,
        features: FeatureRunner | None,
    ) -> None:
        self._problem = problem
        self._result = result
        self._store = store
        self._driver_readings = driver_readings
        self._features = features
        self._start_time = time.monotonic()
        self.progress = Progress(problem.job, problem.registry.notify, problem.options.progress)
        self._start_afresh()

    def run(self, backend: Backend) -> None:
        """Run the search on a backend, or else on its fallback."""
        job = self._problem.job
        try:
            self._run_with_retries(backend)
            return
        except WorkerError as error:
            fallback = getattr(backend, "fallback", None)
            # A fit in this process can't be stopped, so the fallback couldn't keep to a `fit_timeout`.
            if fallback is None or job.fit_timeout:
                drop_timeout = "drop fit_timeout and " if job.fit_timeout else ""
                advice = f'To run the fits in this process, {drop_timeout}pass backend="serial".'
                raise WorkerError(f"{error}\n{advice}") from error.__cause__
            first_line, _, _ = str(error).partition("\n")
            self._result.fallback_note = first_line
            logger.warning("The fits run in this process, one at a time. %s", error)

        self._start_afresh()
        self._run_once(fallback, job)

    def _run_with_retries(self, backend: Backend) -> None:
        """Run the search, and try again after a `WorkerError` that new workers may not have.

        If workers fail before they have run any cell, there is a second try. An earlier search may have left something
        in them, or they may lack a large table or a module that only the script imports. A second try has new
        processes, which are sent all the user's tables and modules.

        There is also another try whenever the driver has imported more of the user's modules during the failed one,
        because a cluster lacks those.
        """
        job = self._problem.job
        while True:
            sent_modules = own_modules().keys()
            try:
                self._run_once(backend, job)
                return
            except WorkerError as error:
                has_run_nothing = self.history.n_fits + self.history.n_shared == 0
                deserves_second_try = has_run_nothing and not job.is_second_try
                unsent_modules = own_modules().keys() - sent_modules
                if has_run_nothing:  # The wait for these workers mustn't use up a time budget.
                    self._start_time = time.monotonic()
                if isinstance(error, WorkersDiffer) and not error.is_one_workers_fault:
                    self._discard_outcomes()
                if not deserves_second_try and not unsent_modules:
                    raise

            self._start_afresh()
            job = replace(job, is_second_try=True)

    def _run_once(self, backend: Backend, job: Job) -> None:
        """Open a pool, and run all the stages on it."""
        problem = self._problem
        history = self.history
        backend_label = problem.registry.label("backend", problem.options.backend)

        with backend.open(job) as pool, job.settings():
            is_in_driver = getattr(pool, "is_in_driver", False)
            probe_tracker = ProbeTracker(
                job, problem.space, problem.sharing, history, self._driver_readings, self._store, is_in_driver
            )
            work_ahead = WorkAhead(history, problem.sharing.graph_of)
            dispatcher = Dispatcher(pool, backend_label, history, self.progress, probe_tracker, work_ahead, job.raises)
            loop = Loop(
                job,
                problem.space,
                problem.sharing,
                problem.finalists,
                history,
                self.progress,
                dispatcher,
                self._features,
                problem.tries_every_candidate,
            )

            try:
                self._result.stopped = loop.run(problem.stages, problem.starts)
            finally:
                _copy_history(problem, history, self._result)
            if self._features:
                self._features.use_workers(self._result, dispatcher.call_on_worker)

    def _discard_outcomes(self) -> None:
        """Drop the workers' outcomes from the store and the result.

        A difference that one probe has shown may also have touched trials whose own probes showed nothing.
        """
        if self._store:
            self._store.discard_outcomes()
        self._start_afresh()
        _copy_history(self._problem, self.history, self._result)

    def _start_afresh(self) -> None:
        """Begin an empty history, and forget what the limits have noted of the old one's trials."""
        for limit in self._problem.limits:
            limit.growth.clear()
        self.history = History(self._problem.job, self._store, self._problem.limits, self._start_time)
        self.progress.follow(self.history, self._result)


def _copy_history(problem: Problem, history: History, result: Result) -> None:
    """Fill the result with the trials that have had a fit, and with what follows from them."""
    result.trials = [trial for trial in history.trials if trial.has_begun]
    result.metric = history.metric
    result.seconds = history.elapsed
    result.n_fits = history.n_fits
    result.n_shared = history.n_shared
    result.n_stored = history.n_stored
    result.n_starts = history.n_starts
    result.best_index = _index_of_best(result.trials, result)
    result.is_exhausted = _covers_space(problem, history, result)

    keeps_predictions = problem.job.kept_predictions is not None
    if keeps_predictions:
        result.out_of_fold = OutOfFold.of(problem.job, history.predictions.by_trial, problem.positions)
    if problem.job.chooses_model:
        labels = models.model_labels(problem.space)
        result.models = [_trials_of_model(key, label, problem, result) for key, label in labels.items()]


def _covers_space(problem: Problem, history: History, result: Result) -> bool:
    """Tell whether every candidate in the space has been tried, and none was dropped."""
    starts = history.trials[: history.n_starts]
    starts_outside_space = [trial for trial in starts if trial.params not in problem.space]
    not_dropped = [trial for trial in result.trials if trial.status != "dropped"]
    return len(not_dropped) - len(starts_outside_space) >= problem.space.size


def _trials_of_model(model_key: str, label: str, problem: Problem, result: Result) -> ModelTrials:
    """Return which of the result's trials are of one of several models."""
    indices = []
    trials = []
    for index, trial in enumerate(result.trials):
        if problem.space.name_of(trial.params[MODEL]) == model_key:
            indices.append(index)
            trials.append(trial)
    return ModelTrials(label, indices, _index_of_best(trials, result))


def _index_of_best(trials: Sequence[Trial], result: Result) -> int | None:
    """Return where the best of some trials is in `result.trials`, or None if none of them can win."""
    best_trials = tied_for_best(trials)
    if not best_trials:
        return None
    return result.trials.index(best_trials[0])
