"""Run a prepared search, and see that its result is kept however it ends."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from tuner_core.adapters.adapter import using_adapters
from tuner_core.api.search_runner import SearchRunner
from tuner_core.basics.errors import SearchError, SearchInterrupted
from tuner_core.basics.values import counted
from tuner_core.contracts.result_fields import to_record
from tuner_core.engine.backend import Backend
from tuner_core.features.runner import FeatureRunner
from tuner_core.finish.versions import versions_for
from tuner_core.model.building import final_step
from tuner_core.prepare import models
from tuner_core.prepare.problem import Problem
from tuner_core.process import interrupts
from tuner_core.result import Result
from tuner_core.sending.importing import refuse_search_on_import
from tuner_core.store.database import Store
from tuner_core.worker.driver_readings import DriverReadings


@contextmanager
def run_search(
    problem: Problem,
    features: FeatureRunner | None = None,
    after_fits: Callable[[Result], None] = lambda result: None,
) -> Iterator[Result]:
    """Run the fits of a search, and yield the result for the caller to finish.

    The caller picks the winner, refits it and tests it within the `with` block. However the fits or that block end, the
    store gets the result, and any error carries it as `.result`.

    Parameters
    ----------
    problem : Problem
        The checked search.
    features : FeatureRunner, optional
        The features to call while the search runs.
    after_fits : callable, optional
        Is given the result once the fits are over, even if they ended in an error or an interrupt.
    """
    refuse_search_on_import()
    result = _blank_result(problem)
    backend = problem.registry.make("backend", problem.options.backend)
    driver_readings = DriverReadings(problem.job)

    with (
        using_adapters(problem.job.adapters),
        interrupts.watch(),
        _open_store(problem, result, driver_readings) as store,
        _attach_result_to_errors(result, has_store=store is not None),
    ):
        runner = SearchRunner(problem, result, store, driver_readings, features)
        result.stopped = "error"  # This stands unless the fits end in another way.
        with runner.progress.ending(result):  # On leaving, this sends the observers their last event.
            _run_fits(runner, backend, result, after_fits)
            yield result


def _run_fits(runner: SearchRunner, backend: Backend, result: Result, after_fits: Callable[[Result], None]) -> None:
    """Fill the result with the trials, and then show the warnings that their fits raised."""
    is_cut_short = True
    try:
        runner.run(backend)
        is_cut_short = False
    except KeyboardInterrupt:
        runner.history.leave_pending()  # Trials that lack folds would otherwise pass for dropped.
        raise
    finally:
        after_fits(result)
        runner.progress.end_fits(is_cut_short)
    runner.history.warnings.show()


def _blank_result(problem: Problem) -> Result:
    """Return a result that holds what is known before any fit."""
    job = problem.job
    selecting_metric = job.metrics[0]
    result = Result(
        model=_model_name(problem),
        metric=selecting_metric.name,
        negated=selecting_metric.is_negated,
        n_splits=len(job.folds),
        splitting=problem.splitting,
        scales=problem.scales,
    )
    result.time_budget = job.time_budget
    result.limits = problem.limits
    result.call = problem.call
    if job.resource:
        resource_name, _full_value = job.resource
        result.resource = resource_name
    result.started = time.time()
    result.versions = versions_for([job.estimator, problem.models])
    result.negated_metrics = [metric.name for metric in job.metrics if metric.is_negated]
    return result


def _model_name(problem: Problem) -> str:
    """Return what the summary calls the estimator, such as "SVC" or "3 models"."""
    if problem.job.chooses_model:
        return counted(len(models.model_labels(problem.space)), "model")
    prefix, model = final_step(problem.job.estimator)
    is_last_step_searched = prefix.removesuffix("__") in problem.space.dimensions
    if is_last_step_searched:
        return "Pipeline"
    return type(model).__name__


@contextmanager
def _attach_result_to_errors(result: Result, has_store: bool) -> Iterator[None]:
    """Give any error the result as `.result`. The error keeps its type, so that callers can catch what they expect."""
    try:
        yield
    except KeyboardInterrupt:
        result.stopped = "interrupted"
        how_to_resume = "The same call goes on from the store." if has_store else "With store=, a search can resume."
        interrupt = SearchInterrupted(
            f"Interrupted after {len(result.trials)} trials, which are in this exception's .result. {how_to_resume} "
            "In a notebook, run next: import sys; result = sys.last_value.result"
        )
        interrupt.result = result
        raise interrupt from None
    except Exception as error:
        error.result = result  # type: ignore[attr-defined]
        raise


@contextmanager
def _open_store(problem: Problem, result: Result, driver_readings: DriverReadings) -> Iterator[Store | None]:
    """Open the store, if there is one, and write the result's summary into it however the search ends.

    On opening, the result is given what the store knows of earlier runs.
    """
    if not problem.options.store:
        yield None
        return

    # Opening a store runs its probes again. Those are fits, so they need the job's settings and may be interrupted.
    with _attach_result_to_errors(result, has_store=True), problem.job.settings():
        store = Store(problem.options.store, problem.job, to_record(result), driver_readings)

    with closing(store):
        result.store_changed = store.changed
        result.advice = store.previous_summary.get("advice")
        result.earlier_runs = store.earlier_runs
        try:
            yield store
        except BaseException:
            with suppress(SearchError):  # If the store fails too, the first error is the one to report.
                store.summarise(to_record(result), result.trials)
            raise
        with _attach_result_to_errors(result, has_store=True):
            store.summarise(to_record(result), result.trials)
