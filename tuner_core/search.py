"""Hold out, search, refit, test."""

from typing import Any

import numpy as np

from tuner_core.config import resolve
from tuner_core.finish import findings, holdout
from tuner_core.finish.refit import best_fold, model_to_test, refit
from tuner_core.finish.selection import make_rule
from tuner_core.finish.winner import choose_winner
from tuner_core.prepare.problem import Problem, prepare
from tuner_core.prepare.splitting import Rows
from tuner_core.process.generators import kept_generators
from tuner_core.process.guard import guarded
from tuner_core.result import Result
from tuner_core.run import run_search


@guarded()
@kept_generators()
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
    rule = make_rule(problem.options.select, problem.space)
    with run_search(problem) as result:
        result.test_index = test.index if test else None
        choose_winner(problem, result, rule)
        refit(problem, result)
        if test and result.best_estimator is not None:
            _test(problem, result, test)
    return result


def _test(problem: Problem, result: Result, test: Rows) -> None:
    if test.pairwise and problem.options.refit == "best-fold":
        test = test.take(np.arange(len(test.data)), best_fold(problem, result))
    verdict = holdout.test_once(model_to_test(problem, result), problem, test, result.metric)
    result.test_scores, result.test_interval, result.baseline_score, beats_baseline, result.test_details = verdict
    if beats_baseline is not None and not beats_baseline:
        result.findings.append(findings.BASELINE)
