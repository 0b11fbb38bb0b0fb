"""Fit the winner again, for the user to keep."""

from typing import Any

import numpy as np

from tuner_core.model.building import configure, is_pairwise
from tuner_core.model.fitting import fit
from tuner_core.model.rows import Index
from tuner_core.model.snapshots import is_stateless, private_copy
from tuner_core.prepare.problem import Problem
from tuner_core.process import interrupts
from tuner_core.process.generators import seeded_generators
from tuner_core.result_fields import ResultFields


def refit_winner(problem: Problem, result: ResultFields) -> None:
    """Fit the winner on all rows of the search, or as on its best fold."""
    if problem.options.refit and result.best_index is not None:
        result.best_estimator = _fitted_winner(problem, result)


def model_to_test(problem: Problem, result: ResultFields) -> Any:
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
    return _fitted_winner(problem, result) if has_function else winner


def _fitted_winner(problem: Problem, result: ResultFields) -> Any:
    job = problem.job
    model = configure(job.estimator, result.best_params, job.seed)
    if problem.options.refit == "best-fold":
        rows = best_fold(problem, result)
        with job.settings(), seeded_generators(job.seed):
            fit(model, job.data.take(rows, rows if is_pairwise(model) else None))
    else:
        with seeded_generators(job.seed):
            fit(model, job.data.copy())
    interrupts.check()
    return model


def best_fold(problem: Problem, result: ResultFields) -> Index:
    """Return the training rows of the fold on which the winner scored highest."""
    return problem.job.folds.splits[int(np.argmax(result.trials[result.best_index or 0].scores))][0]
