"""Run tuners, and add each one's test error and cost to runs.csv, from which targets.py makes its table.

python benchmarks/runs.py DATA RUN... [--tables NAME...] [--seed 11] [--prefix 0.2/]

To record an earlier release, put its checkout on PYTHONPATH and pass a prefix.
"""

import argparse
import csv
import time
import warnings
from functools import partial
from pathlib import Path

import large_problems
import workloads
from large_problems import LARGE, PEER_BUDGET
from sklearn import ensemble, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

RECORD = Path(__file__).with_suffix(".csv")
SEED = 11  # which played no part in the design
THREE_TABLES = ["letter", "california", "adult"]
AUTOGLUON_BUDGET = 300  # in untuned fits


def xgboost(problem):
    from xgboost import XGBClassifier, XGBRegressor

    return (XGBClassifier if problem.n_classes else XGBRegressor)(n_jobs=1)


def catboost(problem):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if problem.n_classes else CatBoostRegressor
    return kind(thread_count=1, verbose=0, allow_writing_files=False)


def histogram(problem):
    return (ensemble.HistGradientBoostingClassifier if problem.n_classes else ensemble.HistGradientBoostingRegressor)()


def forest(problem):
    return (ensemble.RandomForestClassifier if problem.n_classes else ensemble.RandomForestRegressor)(30)


def mlp(problem):
    from sklearn.impute import SimpleImputer

    if problem.n_classes:
        return make_pipeline(SimpleImputer(), StandardScaler(), neural_network.MLPClassifier(max_iter=20))
    network = make_pipeline(SimpleImputer(), StandardScaler(), neural_network.MLPRegressor(max_iter=20))
    return TransformedTargetRegressor(network, transformer=StandardScaler())


def users_space(model, problem):
    """Return ranges like those in tutorials."""
    from tuner_core import Int, Real

    rate = Real(0.01, 0.3, log=True)
    if model is xgboost:
        shares = {"subsample": Real(0.5, 1), "colsample_bytree": Real(0.5, 1)}
        return {"n_estimators": Int(50, 600), "learning_rate": rate, "max_depth": Int(3, 10), **shares}
    if model is catboost:
        return {"iterations": Int(100, 600), "learning_rate": rate, "depth": Int(4, 8), "l2_leaf_reg": Real(1, 10)}
    if model is histogram:
        sizes = {"max_leaf_nodes": Int(10, 150), "min_samples_leaf": Int(5, 100)}
        return {"max_iter": Int(50, 600), "learning_rate": rate, **sizes}
    if model is forest:
        return {"max_depth": Int(5, 40), "min_samples_leaf": Int(1, 20), "max_features": Real(0.2, 1)}
    path = "mlpclassifier__" if problem.n_classes else "regressor__mlpregressor__"
    return {
        f"{path}hidden_layer_sizes": [(50,), (100,), (50, 50), (100, 50)],
        f"{path}alpha": Real(1e-5, 0.1, log=True),
        f"{path}learning_rate_init": Real(1e-4, 1e-2, log=True),
    }


def tuned(model, space, problem, **options):
    from tuner_core import tune

    options = {"scoring": problem.scoring, "backend": "serial", "random_state": problem.seed} | options
    return tune(model, space, problem.X, problem.y, test_size=None, **options).best_estimator


def lightgbm_auto(problem, unit, **options):
    return tuned(problem.booster(), "auto", problem, **options)


def three_boosters(problem, unit):
    return tuned([problem.booster(), xgboost(problem), catboost(problem)], "auto", problem, refit="ensemble")


def other_model(model, has_own_space, problem, unit):
    return tuned(model(problem), users_space(model, problem) if has_own_space else "auto", problem)


OTHER_RUNS = {
    f"{model.__name__}_{space}": partial(other_model, model, space == "own")
    for space in ("auto", "own")
    for model in (xgboost, histogram, forest, mlp, catboost)
}
RUNS = {
    "defaults": lightgbm_auto,
    "ensemble": partial(lightgbm_auto, refit="ensemble"),
    "three_boosters": three_boosters,
    "optuna": lambda problem, unit: large_problems.optuna_search(problem, PEER_BUDGET * unit),
    "flaml": lambda problem, unit: large_problems.flaml_search(problem, PEER_BUDGET * unit),
    "autogluon": lambda problem, unit: large_problems.AutoGluon(problem, AUTOGLUON_BUDGET * unit),
    **OTHER_RUNS,
}


def on_one_thread(run, problem):
    """Return the model, and its cost in the CPU time of untuned fits."""
    with threadpool_limits(1):
        unit = large_problems.untuned_seconds(problem)
        start = time.process_time()
        model = RUNS[run](problem, unit)
        return model, (time.process_time() - start) / unit


def on_all_cores(problem):
    """Return the model, and its cost in the wall time of untuned fits that have all the cores too."""
    booster = problem.booster().set_params(n_jobs=None)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        booster.fit(problem.X, problem.y)
        times.append(time.perf_counter() - start)
    start = time.perf_counter()
    model = tuned(booster, "auto", problem, backend="auto")
    return model, (time.perf_counter() - start) / min(times)


def on_large_tables(run, tables, seed):
    for table in tables or (THREE_TABLES if run in OTHER_RUNS else LARGE):
        problem = LARGE[table](seed)
        model, fits = on_all_cores(problem) if run == "wall" else on_one_thread(run, problem)
        yield table, seed, problem.error(model), fits


def on_small_tables(tables, seed):
    """Yield the test error of the defaults, and their cost in CPU seconds."""
    from problems import PROBLEMS

    for table in tables or PROBLEMS:
        problem = PROBLEMS[table](seed)
        with threadpool_limits(1):
            start = time.process_time()
            model = tuned(problem.estimator, problem.space, problem)
            yield table, seed, problem.error(model), time.process_time() - start


def raced_grids(tables, seed):
    """Yield the regret, and the cost as a share of scikit-learn's."""
    from raced import compare
    from wild import WILD

    for table in tables or WILD:
        for its_seed in seed + 2, seed + 3:
            with threadpool_limits(1):
                yield table, its_seed, *compare(WILD[table](), its_seed)


def whole_grids(tables, seed):
    """Yield no regret, since the scores are checked to be equal, and the cost as a share of scikit-learn's."""
    from speed import against_scikit_learn
    from wild import WILD

    for table, ratio in against_scikit_learn({name: WILD[name] for name in tables or WILD}).items():
        yield table, seed, 0, 1 / ratio


MEASURES = {
    **{run: partial(on_large_tables, run) for run in (*RUNS, "wall")},
    "small": on_small_tables,
    "raced": raced_grids,
    "whole": whole_grids,
}


def record(run, tables=None, seed=SEED, prefix="", path=RECORD):
    with warnings.catch_warnings(action="ignore"):
        for table, its_seed, error, cost in MEASURES[run](tables, seed):
            row = [prefix + run, table, its_seed, f"{error:.6g}", f"{cost:.4g}"]
            with path.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow(row)
            print(*row, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", nargs="+", choices=MEASURES)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--prefix", default="")
    parser.add_argument("--into", type=Path, default=RECORD)
    arguments = parser.parse_args()
    workloads.DATA = arguments.data
    for run in arguments.runs:
        record(run, arguments.tables, arguments.seed, arguments.prefix, arguments.into)


if __name__ == "__main__":
    main()
