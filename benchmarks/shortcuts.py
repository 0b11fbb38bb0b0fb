"""Does each shortcut pay? The CPU time of a grid that suits it, without it over with it.

python benchmarks/shortcuts.py DATA
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import wild
import workloads
from catboost import CatBoostRegressor
from sklearn.ensemble import AdaBoostRegressor, BaggingRegressor, GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from speed import best_times
from workloads import Workload

from tuner_core import hookimpl, tune
from tuner_core.hooks.registry import Registry


class Without:
    def __init__(self, name):
        self.name = name

    @hookimpl(wrapper=True)
    def tuner_shortcuts(self):
        return [{name: one for name, one in offer.items() if name != self.name} for offer in (yield)]


def on_concrete(model, space):
    return Workload(model, space, *workloads.arrays("concrete", "strength"), "r2")


def on_adult(model, space):
    return Workload(model, space, *wild.arrays("adult", "income", 8000, scale=True), "roc_auc")


def rounds(name):
    model = CatBoostRegressor(learning_rate=0.1, verbose=0, allow_writing_files=False)
    return on_concrete(model, {name: [50, 100, 150], "depth": [3, 5]})


def ridge():
    X, y = wild.lasso()[2:4]
    return Workload(workloads.scaled(Ridge()), {"model__alpha": [0.01, 0.1, 1, 10, 100, 1000]}, X, y, "r2")


GRIDS = {
    "tree": wild.tree,
    "forest": wild.forest_classic,
    "bagging": lambda: on_concrete(BaggingRegressor(), {"n_estimators": [10, 30, 50], "max_samples": [0.5, 1.0]}),
    "adaboost": lambda: on_concrete(AdaBoostRegressor(), {"n_estimators": [25, 50, 100], "learning_rate": [0.1, 1]}),
    "gradient_boosting": lambda: on_concrete(GradientBoostingRegressor(), {"n_estimators": [50, 100, 200]}),
    "hist_gradient_boosting": workloads.boosting,
    "lightgbm": wild.lgbm_pipeline,
    "xgboost": wild.xgb_grid,
    "catboost": partial(rounds, "iterations"),
    "catboost_n_estimators": partial(rounds, "n_estimators"),
    "neighbours": wild.knn_k,
    "svm": wild.svc_rbf,
    "ridge": ridge,
    "lasso": wild.lasso,
    "logistic": lambda: on_adult(LogisticRegression(), {"max_iter": [100, 300, 1000], "fit_intercept": [True, False]}),
    "descent": lambda: on_adult(SGDClassifier(), {"max_iter": [500, 1000, 2000], "alpha": [1e-4, 1e-3]}),
    "mlp": wild.mlp,
    "vectoriser": wild.vocabulary,
    "one_hot": wild.branches,
    "pca": wild.components,
    "best_columns": wild.best_columns,
}


def search(work, plugins):
    options = {"cv": 3, "test_size": None, "refit": False, "threshold": False, "sampler": "grid", "backend": "serial"}
    return tune(work.estimator, work.space, work.X, work.y, scoring=work.scoring, plugins=plugins, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    workloads.DATA = parser.parse_args().data
    warnings.simplefilter("ignore")
    for name in Registry().catalogue("shortcut"):
        work = GRIDS[name]()
        runs = {"with": partial(search, work, []), "without": partial(search, work, [Without(name)])}
        times, _ = best_times(runs, time.process_time)
        print(f"{name:<24}{times['without']:6.2f} s {times['without'] / times['with']:6.2f}", flush=True)


if __name__ == "__main__":
    main()
