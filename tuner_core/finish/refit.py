"""Fit the winner or an ensemble's members again, for the user to keep."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tuner_core.engine.final_fit import best_split, fit_final
from tuner_core.finish.ensemble import Member
from tuner_core.model import composites
from tuner_core.model.rows import Index, n_rows, take
from tuner_core.model.snapshots import is_stateless, private_copy
from tuner_core.prepare.problem import Problem
from tuner_core.result_fields import ResultFields

_TIMED_ROWS = 500


def refit_winner(problem: Problem, result: ResultFields, members: Sequence[Member] = ()) -> None:
    """Fit the winner, or the `members`, on all rows of the search or as on the winner's best fold."""
    if problem.options.refit and result.best_index is not None:
        result.best_estimator = _final_model(problem, result, members)


def model_to_test(problem: Problem, result: ResultFields, members: Sequence[Member]) -> Any:
    """Return the refitted winner in a form through which the test rows can't reach the model that the user keeps.

    A scorer may refit what it is given, and a model may learn from the rows that it predicts.
    """
    winner, metrics = result.best_estimator, problem.job.metrics
    has_function = any(metric.is_function for metric in metrics)
    if not has_function and is_stateless(winner):
        return winner
    twin = private_copy(winner)
    if twin is not None:
        return twin
    return _final_model(problem, result, members) if has_function else winner


def _final_model(problem: Problem, result: ResultFields, members: Sequence[Member]) -> Any:
    if len(members) > 1:
        model = _ensemble(problem, result, members)
    else:
        model = fit_final(problem.job, result.trials[result.best_index], problem.options.refit)
    return model if result.threshold is None else composites.with_threshold(model, result.threshold)


def _ensemble(problem: Problem, result: ResultFields, members: Sequence[Member]) -> Any:
    data, is_classifier = problem.job.data, problem.task == "classifier"
    examples = data.take(np.unique(np.asarray(data.y), return_index=True)[1] if is_classifier else np.arange(2))
    models, seconds = {}, []
    for member in members:
        model = fit_final(problem.job, member.trial, problem.options.refit)
        seconds.append(_predict_seconds(model, take(data.X, np.arange(min(len(data), _TIMED_ROWS)))))
        if member.calibrator is not None:
            model = composites.with_probabilities(model, member.calibrator, examples.copy())
        models[f"trial{member.trial.number}"] = model
    result.predict_seconds = sum(seconds), seconds[0]
    return composites.averaged(models, [member.weight for member in members], examples, problem.task)


def _predict_seconds(model: Any, X: Any) -> float:
    """Return the seconds that a model takes for each row."""
    start = time.perf_counter()
    with suppress(Exception):  # the user will see that error in their own call
        model.predict(X)
    return (time.perf_counter() - start) / (n_rows(X) or 1)


def best_fold(problem: Problem, result: ResultFields) -> Index:
    """Return the training rows of the fold on which the winner scored highest."""
    return problem.job.folds.splits[best_split(result.trials[result.best_index])][0]
