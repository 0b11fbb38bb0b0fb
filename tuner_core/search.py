"""Hold out, search, refit, test."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from sklearn.exceptions import FitFailedWarning

from tuner_core.config import resolve
from tuner_core.engine.ledger import Ledger
from tuner_core.engine.loop import Engine
from tuner_core.errors import SearchError, SearchInterrupted
from tuner_core.finish import findings, holdout
from tuner_core.model.building import configure, final_step, is_pairwise
from tuner_core.model.fitting import fit
from tuner_core.prepare import selection
from tuner_core.prepare.problem import Problem, prepare
from tuner_core.result import Result, to_record
from tuner_core.store.database import Store
from tuner_core.store.problem import fingerprints
from tuner_core.worker import interrupts
from tuner_core.worker.capture import skip_frames


def tune(estimator: Any, space: Any, X: Any, y: Any = None, **options: Any) -> Result:
    """Hold out a test set, search by cross-validation, refit the winner and test it once.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn-compatible model or pipeline. It is left as it is.
    space : dict, list of dict, "auto" or None
        Parameter names with a list, range, array, SciPy distribution, `Real`, `Int` or `Choice` each.
        A list of dicts holds alternatives. None takes the space from `config`.
    X, y : array-like
        The data. `y` may be None for unsupervised models.
    **options
        `sampler`, `scheduler`, `n_trials`, `stages`, `cv`, `scoring`, `select`, `refit`, `return_train_score`,
        `error_score`, `test_size`, `test`, `groups`, `sample_weight`, `fit_params`, `backend`, `share`, `store`,
        `time_budget`, `fit_timeout`, `random_state`, `progress`, `config` and `plugins`.
        The manual's page "Options" describes each.

    Returns
    -------
    Result

    Raises
    ------
    ValueError
        For a mistake in the call, before any fit, or if no trial is complete.
    SearchInterrupted
        On Ctrl-C. Like every error after the search has begun, it has the trials so far in `.result`.
    """
    problem, test = prepare(estimator, X, y, resolve({"space": space, **options}))
    with searching(problem) as result:
        result.test_index = test.index if test else None
        choose_winner(problem, result)
        refit(problem, result)
        if test and result.best_estimator is not None:
            holdout.test_winner(problem, result, test)
    return result


@contextmanager
def searching(problem: Problem, keep: Callable[[Result], None] = lambda result: None) -> Iterator[Result]:
    """Run the search and yield its result.

    However the search ends, `keep` and the store get the result, and any error, the caller's too, carries it.
    """
    options, registry, result = problem.options, problem.registry, _blank_result(problem)
    backend = registry.make("backend", options.backend)
    with _opened_store(problem, result) as store, _carrying(result), interrupts.watch():
        ledger = Ledger(problem.job, store, registry.notify, options.progress)
        engine = Engine(problem.job, problem.space, ledger, problem.seed)
        result.stopped = "error"
        try:
            result.stopped = engine.run(problem.stages, backend, registry.label("backend", options.backend))
        finally:
            _take_stock(ledger, result)
            keep(result)
            ledger.emit("end")
        ledger.warnings.show()
        yield result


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
    with closing(
        Store(problem.options.store, fingerprints(problem.job), to_record(result), problem.job.fit_timeout)
    ) as store:
        result.store_changed = store.changed
        try:
            yield store
        except BaseException:
            with suppress(SearchError):  # the first error is the one to tell
                store.summarise(to_record(result), result.trials)
            raise
        with _carrying(result):
            store.summarise(to_record(result), result.trials)


def _blank_result(problem: Problem) -> Result:
    job = problem.job
    path, model = final_step(job.estimator)
    name = "Pipeline" if path[:-2] in problem.space.dimensions else type(model).__name__
    scales = problem.space.scales()
    return Result(name, job.metrics[0].name, job.metrics[0].is_negated, len(job.folds), problem.splitting, scales)


def _take_stock(ledger: Ledger, result: Result) -> None:
    result.trials = [trial for trial in ledger.trials if trial.sheets]
    result.metric, result.seconds = ledger.metric, ledger.elapsed
    result.n_fits, result.n_shared, result.n_stored = ledger.n_fits, ledger.n_shared, ledger.n_stored
    if ledger.best is not None:
        result.best_index = result.trials.index(selection.best(result.trials))


def choose_winner(problem: Problem, result: Result) -> None:
    """Apply the selection rule and add the findings, or explain why nothing can win."""
    complete = [trial for trial in result.trials if trial.status == "complete"]
    winner = problem.rule(complete) if complete else None
    result.findings = findings.search_findings(problem, result.trials, winner)
    if winner is None:
        raise ValueError(explain_no_winner(result))
    result.best_index = result.trials.index(winner)
    for finding in result.findings:
        if finding.code == "failures":
            warnings.warn(finding.message, FitFailedWarning, skip_frames())


def explain_no_winner(result: Result) -> str:
    """Say why no trial is complete."""
    errors = [error for trial in result.trials for _, error in trial.sheet.errors.values()]
    if result.stopped == "time":
        text = "No trial was complete when the time_budget ran out: raise it, or use fewer folds or rows."
    elif errors:
        text = f"None of the {len(result.trials)} candidates has a score on every fold."
    else:
        text = "No trial is complete: the sampler proposed nothing, or the scheduler finished no candidate."
    if not errors:
        return text
    causes = findings.failure_causes(result.trials)
    # Each cause is told once: the first one by its traceback.
    first = f"{text} {len(errors)} fits failed, the first with:\n{errors[0]}"
    return first if len(causes) == 1 else "\n".join([first, "By cause:", *causes])


def refit(problem: Problem, result: Result) -> None:
    """Fit the winner on all rows of the search, or as on its best fold."""
    job, how = problem.job, problem.options.refit
    if not how or result.best_index is None:
        return
    model = configure(job.estimator, result.trials[result.best_index].params, job.seed)
    if how == "best-fold":
        rows = holdout.best_fold(problem, result)
        with job.settings():
            fit(model, job.data.take(rows, rows if is_pairwise(model) else None))
    else:
        fit(model, job.data.copy())
    interrupts.check()
    result.best_estimator = model
