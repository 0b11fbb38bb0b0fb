"""Run a prepared search, and see that its result is kept however it ends."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from tuner_core.adapters.adapter import using_adapters
from tuner_core.basics.errors import SearchError, SearchInterrupted, WorkerError
from tuner_core.basics.own_code import own_modules
from tuner_core.basics.values import counted
from tuner_core.contracts.result_fields import ModelTrials, to_record
from tuner_core.engine.backend import Backend
from tuner_core.engine.dispatch import Dispatcher
from tuner_core.engine.history import History
from tuner_core.engine.loop import Loop
from tuner_core.engine.probing import ProbeTracker, WorkersDiffer
from tuner_core.engine.progress import Progress
from tuner_core.engine.work_ahead import WorkAhead
from tuner_core.features.runner import FeatureRunner
from tuner_core.finish.out_of_fold import OutOfFold
from tuner_core.finish.versions import versions_for
from tuner_core.model.building import final_step
from tuner_core.prepare import models
from tuner_core.prepare.problem import Problem
from tuner_core.process import interrupts
from tuner_core.result import Result
from tuner_core.sending.importing import refuse_search_on_import
from tuner_core.store.database import Store
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import MODEL
from tuner_core.worker.job import Job
from tuner_core.worker.reference import DriverReadings

logger = logging.getLogger("tuner_core")


@contextmanager
def run_search(
    problem: Problem, features: FeatureRunner | None = None, keep: Callable[[Result], None] = lambda result: None
) -> Iterator[Result]:
    """Search, and yield the result for the caller to finish.

    However that ends, `keep` and the store get the result, and any error, the caller's too, carries it.
    """
    refuse_search_on_import()
    result = _blank_result(problem)
    backend = problem.registry.make("backend", problem.options.backend)
    reference = DriverReadings(problem.job)
    with (
        using_adapters(problem.job.adapters),
        interrupts.watch(),
        _opened_store(problem, result, reference) as store,
        _carrying(result, has_store=store is not None),
    ):
        search = _Search(problem, result, store, reference, features)
        result.stopped = "error"
        with search.progress.ending(result):
            try:
                search.run(backend)
            except KeyboardInterrupt:
                search.history.leave_pending()
                raise
            finally:
                keep(result)
                search.progress.end_fits()
            search.history.warnings.show()
            yield result


class _Search:
    """Runs the fits of a search, and starts again if its workers don't do what this process would."""

    def __init__(
        self,
        problem: Problem,
        result: Result,
        store: Store | None,
        reference: DriverReadings,
        features: FeatureRunner | None,
    ) -> None:
        self._problem = problem
        self._result = result
        self._store = store
        self._reference = reference
        self._features = features
        self._start = time.monotonic()
        self.progress = Progress(problem.job, problem.registry.notify, problem.options.progress)
        self._start_afresh()

    def run(self, backend: Backend) -> None:
        """Fill the result with the trials."""
        job = self._problem.job
        try:
            self._run_on_workers(backend)
            return
        except WorkerError as error:
            fallback = getattr(backend, "fallback", None)
            if fallback is None or job.fit_timeout:
                drop = "drop fit_timeout and " if job.fit_timeout else ""
                way_out = f'To run the fits in this process, {drop}pass backend="serial".'
                raise WorkerError(f"{error}\n{way_out}") from error.__cause__
            self._result.fallback_note = str(error).partition("\n")[0]
            logger.warning("The fits run in this process, one at a time. %s", error)
        self._start_afresh()
        self._run_on(fallback, job)

    def _run_on_workers(self, backend: Backend) -> None:
        """Search, and try new workers if these fail from the start.

        An earlier search may have left something in them, or they may lack a large table, or a module that only the
        script imports.
        """
        job = self._problem.job
        while True:
            sent_modules = own_modules().keys()
            try:
                self._run_on(backend, job)
                return
            except WorkerError as error:
                is_early = self.history.n_cells == self.history.n_stored
                is_first_try = is_early and not job.is_second_try
                has_imported_more = bool(own_modules().keys() - sent_modules)  # which a cluster lacks
                if is_early:  # the wait for these workers mustn't use up a time budget
                    self._start = time.monotonic()
                if isinstance(error, WorkersDiffer) and not error.is_one_workers_fault:
                    self._take_back()
                if not is_first_try and not has_imported_more:
                    raise
            self._start_afresh()
            job = replace(job, is_second_try=True)

    def _run_on(self, backend: Backend, job: Job) -> None:
        problem = self._problem
        history = self.history
        label = problem.registry.label("backend", problem.options.backend)
        with backend.open(job) as pool, job.settings():
            is_in_driver = getattr(pool, "is_in_driver", False)
            probing = ProbeTracker(
                job, problem.space, problem.sharing, history, self._reference, self._store, is_in_driver
            )
            ahead = WorkAhead(history, problem.sharing.graph_of)
            dispatcher = Dispatcher(pool, label, history, self.progress, probing, ahead, job.raises)
            loop = Loop(
                job,
                problem.space,
                problem.sharing,
                problem.finalists,
                history,
                self.progress,
                dispatcher,
                self._features,
            )
            try:
                self._result.stopped = loop.run(problem.stages, problem.starts)
            finally:
                _copy_history(problem, history, self._result)
            if self._features:
                self._features.use_workers(self._result, dispatcher.call_on_worker)

    def _take_back(self) -> None:
        """Forget the workers' outcomes. What one probe has shown may have touched trials whose own showed nothing."""
        if self._store:
            self._store.take_back()
        self._start_afresh()
        _copy_history(self._problem, self.history, self._result)

    def _start_afresh(self) -> None:
        for limit in self._problem.limits:
            limit.growth.clear()
        self.history = History(self._problem.job, self._store, self._problem.limits, self._start)
        self.progress.follow(self.history, self._result)


def _blank_result(problem: Problem) -> Result:
    job, metric = problem.job, problem.job.metrics[0]
    path, model = final_step(job.estimator)
    name = "Pipeline" if path.removesuffix("__") in problem.space.dimensions else type(model).__name__
    if job.chooses_model:
        name = counted(len(models.labels(problem.space)), "model")
    result = Result(name, metric.name, metric.is_negated, len(job.folds), problem.splitting, problem.scales)
    result.time_budget, result.limits, result.call = job.time_budget, problem.limits, problem.call
    result.resource = job.resource[0] if job.resource else "rows"
    result.started = time.time()
    result.versions = versions_for([job.estimator, problem.models])
    result.negated_metrics = [one.name for one in job.metrics if one.is_negated]
    return result


def _copy_history(problem: Problem, history: History, result: Result) -> None:
    result.trials = [trial for trial in history.trials if trial.fraction]
    result.metric, result.seconds = history.metric, history.elapsed
    result.n_fits, result.n_shared, result.n_stored = history.n_fits, history.n_shared, history.n_stored
    result.n_starts = history.n_starts
    best = tied_for_best(result.trials)
    result.best_index = result.trials.index(best[0]) if best else None
    outside = sum(trial.params not in problem.space for trial in history.trials[: history.n_starts])
    result.is_exhausted = sum(trial.status != "dropped" for trial in result.trials) - outside >= problem.space.size
    if problem.job.keeps is not None:
        result.out_of_fold = OutOfFold.of(problem.job, history.predictions.by_trial, problem.positions)
    if problem.job.chooses_model:
        result.models = [_trials_of(*model, problem, result) for model in models.labels(problem.space).items()]


def _trials_of(key: str, label: str, problem: Problem, result: Result) -> ModelTrials:
    trials, name_of = result.trials, problem.space.name_of
    places = [place for place, trial in enumerate(trials) if name_of(trial.params[MODEL]) == key]
    best = tied_for_best(trials[place] for place in places)
    return ModelTrials(label, places, trials.index(best[0]) if best else None)


@contextmanager
def _carrying(result: Result, has_store: bool) -> Iterator[None]:
    """Attach the result to any error. The error keeps its type, so that callers can catch what they expect."""
    try:
        yield
    except KeyboardInterrupt:
        result.stopped = "interrupted"
        way_on = "The same call goes on from the store." if has_store else "With store=, a search can resume."
        interrupt = SearchInterrupted(
            f"Interrupted after {len(result.trials)} trials, which are in this exception's .result. {way_on} "
            "In a notebook, run next: import sys; result = sys.last_value.result"
        )
        interrupt.result = result
        raise interrupt from None
    except Exception as error:
        error.result = result  # type: ignore[attr-defined]
        raise


@contextmanager
def _opened_store(problem: Problem, result: Result, reference: DriverReadings) -> Iterator[Store | None]:
    """Open the store, if there is one, and leave the final summary in it."""
    if not problem.options.store:
        yield None
        return
    with _carrying(result, has_store=True), problem.job.settings():  # it runs the stored probes
        store = Store(problem.options.store, problem.job, to_record(result), reference)
    with closing(store):
        result.store_changed = store.changed
        result.advice = store.earlier.get("advice")
        result.earlier_runs = store.earlier_runs
        try:
            yield store
        except BaseException:
            with suppress(SearchError):  # the first error is the one to tell
                store.summarise(to_record(result), result.trials)
            raise
        with _carrying(result, has_store=True):
            store.summarise(to_record(result), result.trials)
