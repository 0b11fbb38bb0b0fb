"""Each tuner as a function from (workload, folds, seed) to the parameters that it picks."""

import logging

from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingRandomSearchCV, RandomizedSearchCV, cross_val_score

TRIALS = 60


def cv_score(work, folds, params):
    model = clone(work.estimator).set_params(**params)
    return cross_val_score(model, work.X, work.y, cv=folds, scoring=work.scoring).mean()


def random_search(work, folds, seed):
    search = RandomizedSearchCV(
        work.estimator, work.space, n_iter=TRIALS, cv=folds, scoring=work.scoring, refit=False, random_state=seed
    )
    return search.fit(work.X, work.y).best_params_


def halving_search(work, folds, seed):
    search = HalvingRandomSearchCV(
        work.estimator,
        work.space,
        n_candidates=TRIALS,
        min_resources="exhaust",
        cv=folds,
        scoring=work.scoring,
        refit=False,
        random_state=seed,
    )
    return search.fit(work.X, work.y).best_params_


def optuna_search(work, folds, seed):
    import optuna

    def suggest(trial, name, values):
        if isinstance(values, list):
            return trial.suggest_categorical(name, values)
        low, high = values.support()
        if values.dist.name == "randint":
            return trial.suggest_int(name, low, high)
        return trial.suggest_float(name, low, high, log=values.dist.name == "loguniform")

    def objective(trial):
        return cv_score(work, folds, {name: suggest(trial, name, values) for name, values in work.space.items()})

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=TRIALS)
    return study.best_params


def flaml_search(work, folds, seed):
    from flaml import tune

    def domain(values):
        if isinstance(values, list):
            return tune.choice(values)
        low, high = values.support()
        if values.dist.name == "randint":
            return tune.randint(int(low), int(high) + 1)
        return (tune.loguniform if values.dist.name == "loguniform" else tune.uniform)(low, high)

    logging.getLogger("flaml").setLevel(logging.ERROR)
    space = {name: domain(values) for name, values in work.space.items()}
    analysis = tune.run(
        lambda params: {"score": cv_score(work, folds, params)},
        config=space,
        search_alg=tune.searcher.CFO(space=space, metric="score", mode="max", seed=seed),
        metric="score",
        mode="max",
        num_samples=TRIALS,
        verbose=0,
    )
    return analysis.best_config


def ours(**options):
    def search(work, folds, seed):
        from tuner_core import SearchCV

        search = SearchCV(
            work.estimator,
            work.space,
            cv=folds,
            scoring=work.scoring,
            refit=False,
            random_state=seed,
            backend="serial",
            progress=False,
            **options,
        )
        return search.fit(work.X, work.y).best_params_

    return search


PEERS = {
    "RandomizedSearchCV": random_search,
    "Optuna": optuna_search,
    "HalvingRandomSearchCV": halving_search,
    "FLAML": flaml_search,
}
OURS = {
    "Tuner": ours(),
    "Tuner bayes": ours(sampler="bayes"),
    "Tuner race": ours(sampler="random", scheduler="race"),
    "Tuner halving": ours(sampler="random", scheduler="halving"),
}
