"""Run a prepared search, and see that its result is kept however it ends."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from tuner_core.engine.dispatch import Dispatcher
from tuner_core.engine.growth import Growth
from tuner_core.engine.history import History
from tuner_core.engine.loop import Loop
from tuner_core.engine.progress import Progress
from tuner_core.engine.work_ahead import WorkAhead
from tuner_core.errors import SearchError, SearchInterrupted
from tuner_core.finish.out_of_fold import OutOfFold
from tuner_core.finish.selection import make_rule
from tuner_core.finish.untuned import RunErrand
from tuner_core.model.building import final_step
from tuner_core.prepare import models
from tuner_core.prepare.problem import Problem
from tuner_core.process import interrupts
from tuner_core.ranking import tied_for_best
from tuner_core.result import Result
from tuner_core.result_fields import ModelTrials, to_record
from tuner_core.shipping.ways import refuse_search_on_import
from tuner_core.store.database import Store
from tuner_core.trials import MODEL
from tuner_core.values import counted


@contextmanager
def run_search(
    problem: Problem,
    keep: Callable[[Result], None] = lambda result: None,
    use_workers: Callable[[Result, RunErrand], None] = lambda result, run: None,
) -> Iterator[Result]:
    """Search, and yield the result for the caller to finish.

    However that ends, `keep` and the store get the result, and any error, the caller's too, carries it.
    `use_workers` is called when the search is over, before they are let go.
    """
    refuse_search_on_import()
    job, options, registry, result = problem.job, problem.options, problem.registry, _blank_result(problem)
    backend, label = registry.make("backend", options.backend), registry.label("backend", options.backend)
    with _opened_store(problem, result) as store, _carrying(result), interrupts.watch():
        history = History(job, store, problem.limits)
        progress = Progress(job, history, registry.notify, options.progress)
        result.stopped = "error"
        with progress.ending(result):
            try:
                with backend.open(job) as pool, job.settings():
                    ahead = WorkAhead(history, problem.sharing.graph_of)
                    dispatcher = Dispatcher(pool, label, history, progress, ahead, job.raises)
                    loop = _make_loop(problem, history, progress, dispatcher)
                    try:
                        result.stopped = loop.run(problem.stages, problem.starts)
                    finally:
                        _copy_history(problem, history, result)
                    use_workers(result, dispatcher.run_errand)
            finally:
                keep(result)
                progress.end_fits()
            history.warnings.show()
            yield result


def _make_loop(problem: Problem, history: History, progress: Progress, dispatcher: Dispatcher) -> Loop:
    job, space, options = problem.job, problem.space, problem.options
    growth = Growth(job, history, options.refit, make_rule(options.select, space))
    return Loop(job, space, problem.sharing, problem.finalists, history, progress, dispatcher, growth)


def _blank_result(problem: Problem) -> Result:
    job, metric = problem.job, problem.job.metrics[0]
    path, model = final_step(job.estimator)
    name = "Pipeline" if path.removesuffix("__") in problem.space.dimensions else type(model).__name__
    if job.chooses_model:
        name = counted(len(models.labels(problem.space)), "model")
    result = Result(name, metric.name, metric.is_negated, len(job.folds), problem.splitting, problem.scales)
    result.time_budget, result.limits, result.call = job.time_budget, problem.limits, problem.call
    result.negated_metrics = [one.name for one in job.metrics if one.is_negated]
    return result


def _copy_history(problem: Problem, history: History, result: Result) -> None:
    result.trials = [trial for trial in history.trials if trial.fraction]
    result.metric, result.seconds = history.metric, history.elapsed
    result.n_fits, result.n_shared, result.n_stored = history.n_fits, history.n_shared, history.n_stored
    result.n_starts = history.n_starts
    if best := tied_for_best(result.trials):
        result.best_index = result.trials.index(best[0])
    outside = sum(trial.params not in problem.space for trial in history.trials[: history.n_starts])
    result.is_exhausted = sum(trial.status != "dropped" for trial in result.trials) - outside >= problem.space.size
    if problem.job.keeps is not None:
        result.out_of_fold = OutOfFold(problem.job, history.predictions.by_trial, problem.positions)
    if problem.job.chooses_model:
        result.models = [_trials_of(*model, problem, result) for model in models.labels(problem.space).items()]


def _trials_of(key: str, label: str, problem: Problem, result: Result) -> ModelTrials:
    trials, name_of = result.trials, problem.space.name_of
    places = [place for place, trial in enumerate(trials) if name_of(trial.params[MODEL]) == key]
    best = tied_for_best(trials[place] for place in places)
    return ModelTrials(label, places, trials.index(best[0]) if best else None)


@contextmanager
def _carrying(result: Result) -> Iterator[None]:
    """Attach the result to any error. The error keeps its type, so that callers can catch what they expect."""
    try:
        yield
    except KeyboardInterrupt:
        result.stopped = "interrupted"
        interrupt = SearchInterrupted(f"Interrupted after {len(result.trials)} trials, which are in .result.")
        interrupt.result = result
        raise interrupt from None
    except Exception as error:
        error.result = result  # type: ignore[attr-defined]
        raise


@contextmanager
def _opened_store(problem: Problem, result: Result) -> Iterator[Store | None]:
    """Open the store, if there is one, and leave the final summary in it."""
    if not problem.options.store:
        yield None
        return
    with closing(Store(problem.options.store, problem.job, to_record(result))) as store:
        result.store_changed, result.advice = store.changed, store.earlier.get("advice")
        try:
            yield store
        except BaseException:
            with suppress(SearchError):  # the first error is the one to tell
                store.summarise(to_record(result), result.trials)
            raise
        with _carrying(result):
            store.summarise(to_record(result), result.trials)
