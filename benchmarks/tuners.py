"""Each tuner as a function from a problem to the model that it picks, refitted on all rows of the search."""

import logging

import numpy as np
import optuna
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import RandomizedSearchCV, cross_val_score

TRIALS = 60

optuna.logging.set_verbosity(optuna.logging.ERROR)


def candidate(problem, params):
    return clone(problem.estimator).set_params(**params)


def cv_score(problem, params):
    model = candidate(problem, params)
    return cross_val_score(model, problem.X, problem.y, cv=problem.folds(), scoring=problem.scoring).mean()


def random_search(problem):
    options = {"cv": problem.folds(), "scoring": problem.scoring, "random_state": problem.seed}
    return RandomizedSearchCV(problem.estimator, problem.space, n_iter=TRIALS, **options).fit(problem.X, problem.y)


def suggested(trial, space):
    def suggest(name, values):
        if isinstance(values, list):
            return trial.suggest_categorical(name, values)
        low, high = values.support()
        if values.dist.name == "randint":
            return trial.suggest_int(name, low, high)
        return trial.suggest_float(name, low, high, log=values.dist.name == "loguniform")

    return {name: suggest(name, values) for name, values in space.items()}


def run_study(problem, objective, pruner=None):
    sampler = optuna.samplers.TPESampler(seed=problem.seed)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.optimize(objective, n_trials=TRIALS)
    return study


def optuna_search(problem):
    study = run_study(problem, lambda trial: cv_score(problem, suggested(trial, problem.space)))
    return candidate(problem, study.best_params).fit(problem.X, problem.y)


def wilcoxon_search(problem):
    """Follow Optuna's guide to its pruner: the folds in random order, and the mean so far for a pruned trial."""
    X, y, scorer, rng = problem.X, problem.y, get_scorer(problem.scoring), np.random.default_rng(problem.seed)
    folds, complete = list(problem.folds().split(X, y)), []

    def objective(trial):
        params, scores = suggested(trial, problem.space), []
        for number in rng.permutation(len(folds)):
            train, test = folds[number]
            scores.append(scorer(candidate(problem, params).fit(X[train], y[train]), X[test], y[test]))
            trial.report(scores[-1], int(number))
            if len(scores) < len(folds) and trial.should_prune():
                return np.mean(scores)
        complete.append((np.mean(scores), params))
        return np.mean(scores)

    run_study(problem, objective, optuna.pruners.WilcoxonPruner())
    return candidate(problem, max(complete, key=lambda pair: pair[0])[1]).fit(X, y)


def flaml_search(problem):
    from flaml import tune

    def domain(values):
        if isinstance(values, list):
            return tune.choice(values)
        low, high = values.support()
        if values.dist.name == "randint":
            return tune.randint(int(low), int(high) + 1)
        return (tune.loguniform if values.dist.name == "loguniform" else tune.uniform)(low, high)

    logging.getLogger("flaml").setLevel(logging.ERROR)
    space = {name: domain(values) for name, values in problem.space.items()}
    analysis = tune.run(
        lambda params: {"score": cv_score(problem, params)},
        config=space,
        search_alg=tune.searcher.CFO(space=space, metric="score", mode="max", seed=problem.seed),
        metric="score",
        mode="max",
        num_samples=TRIALS,
        verbose=0,
    )
    return candidate(problem, analysis.best_config).fit(problem.X, problem.y)


def ours(several=False, **options):
    def search(problem):
        from tuner_core import tune

        estimator, space = (problem.families(), "auto") if several else (problem.estimator, problem.space)
        given = {"cv": problem.folds(), "scoring": problem.scoring, "random_state": problem.seed}
        # Every fit stays in this process, where its CPU time is counted.
        result = tune(estimator, space, problem.X, problem.y, test_size=None, backend="serial", **given, **options)
        return result.best_estimator

    return search


PEERS = {
    "Optuna": optuna_search,
    "Optuna, Wilcoxon pruner": wilcoxon_search,
    "RandomizedSearchCV": random_search,
    "FLAML": flaml_search,
    # Optuna's sampler, one trial at a time on all folds, with Tuner's spaces and Tuner's way to pick an ensemble.
    "Optuna, four models, ensemble": ours(
        several=True, refit="ensemble", sampler={"name": "optuna", "batch_size": 1}, n_trials=TRIALS
    ),
}
OURS = {
    "Tuner": ours(),
    "Tuner, ensemble": ours(refit="ensemble"),
    "Tuner, four models, ensemble": ours(several=True, refit="ensemble"),
    "Tuner, threshold": ours(threshold=True),
}
