"""A forest under a size limit: Tuner beside Optuna's constrained sampler, with the same trials and folds.

python benchmarks/limits.py DATA
"""

import argparse
import time
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import problems
import workloads
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_validate

from tuner_core import Int, Real, tune
from tuner_plugins.scorers import NegatedSize

TRIALS, LIMITS = 30, (30_000, 150_000)
SPACE = {
    "n_estimators": Int(5, 60),
    "max_features": Real(0.05, 1),
    "min_samples_leaf": Int(1, 30),
    "max_depth": Int(2, 25),
}


def with_tuner(problem, limit):
    options = {"cv": problem.folds(), "scoring": problem.scoring, "test_size": None, "random_state": problem.seed}
    options |= {"limits": {"model_size": {"max": limit}}, "n_trials": TRIALS, "backend": "serial"}
    result = tune(problem.estimator, SPACE, problem.X, problem.y, **options)
    fits = [(len(trial.splits), trial.excess > 0) for trial in result.trials]
    return result.best_estimator, sum(count for count, is_outside in fits if is_outside)


def with_optuna(problem, limit):
    scoring = {"score": get_scorer(problem.scoring), "size": NegatedSize()}

    def objective(trial):
        params = {
            name: (trial.suggest_int if isinstance(one, Int) else trial.suggest_float)(name, one.low, one.high)
            for name, one in SPACE.items()
        }
        model = clone(problem.estimator).set_params(**params)
        scores = cross_validate(model, problem.X, problem.y, cv=problem.folds(), scoring=scoring)
        trial.set_constraint("size", -scores["test_size"].mean() / limit - 1)
        return scores["test_score"].mean()

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=problem.seed))
    study.optimize(objective, n_trials=TRIALS)
    model = clone(problem.estimator).set_params(**study.best_params).fit(problem.X, problem.y)
    return model, 5 * sum(trial.constraints["size"] > 0 for trial in study.trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    workloads.DATA = parser.parse_args().data
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rows = []
    for name in ("phoneme-forest", "concrete-forest"):
        for limit, seed in ((limit, seed) for limit in LIMITS for seed in range(3, 9)):
            for tuner in (with_optuna, with_tuner):
                problem, start = problems.PROBLEMS[name](seed), time.process_time()
                try:
                    model, n_outside = tuner(problem, limit)
                    error, is_over = problem.error(model), -NegatedSize()(model, None) > limit
                except ValueError:  # no trial is within the limit
                    error = n_outside = is_over = np.nan
                figures = error, time.process_time() - start, n_outside, float(is_over), np.isnan(error)
                rows.append((name, limit, tuner.__name__, *figures))
    columns = ["test error", "CPU s", "fits outside", "final model too large", "none fits"]
    table = pd.DataFrame(rows, columns=["problem", "limit", "tuner", *columns])
    print(table.groupby(["problem", "limit", "tuner"]).mean().round(4).to_string())


if __name__ == "__main__":
    main()
