"""Tables of the sizes at which tuning hurts, and the peers that a user would run on them.

Every tuner gets the same float32 matrix, with text coded by rank, and one thread. The error is log loss or RMSE on
rows that no tuner sees. Cost is counted in fits of the untuned model, so that it holds from one machine to the next.
"""

import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import workloads
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split

PEER_BUDGET = 150  # in untuned fits
MOST_TEST_ROWS = 50_000


class Problem(NamedTuple):
    X: np.ndarray
    X_test: np.ndarray
    y: np.ndarray
    y_test: np.ndarray
    n_classes: int  # 0 for regression
    seed: int

    @property
    def scoring(self) -> str:
        return "neg_log_loss" if self.n_classes else "neg_root_mean_squared_error"

    def booster(self, **params: Any) -> Any:
        kind = lightgbm.LGBMClassifier if self.n_classes else lightgbm.LGBMRegressor
        return kind(n_jobs=1, verbose=-1, random_state=self.seed, **params)

    def error(self, model: Any) -> float:
        return -get_scorer(self.scoring)(model, self.X_test, self.y_test)


def make_problem(table: pd.DataFrame, target: pd.Series, seed: int, rows: float = 0.8) -> Problem:
    """Split a table at random. A target of floats is regression, and any other holds classes."""
    codes = {name: pd.factorize(table[name], sort=True)[0] for name in table.select_dtypes(exclude="number")}
    X = table.assign(**codes).to_numpy("float32")
    has_classes = target.dtype != float
    y = pd.factorize(target, sort=True)[0] if has_classes else target.to_numpy()
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=rows, random_state=seed, stratify=y if has_classes else None
    )
    return Problem(X, X_test[:MOST_TEST_ROWS], y, y_test[:MOST_TEST_ROWS], y.max() + 1 if has_classes else 0, seed)


def from_file(
    name: str, target: str, drop: str = "", rows: float = 0.8, recode: Callable[[pd.Series], pd.Series] | None = None
) -> Callable[[int], Problem]:
    """Return a function from a seed to a problem."""

    def build(seed: int) -> Problem:
        table = pd.read_csv(workloads.DATA / f"{name}.csv.gz").drop(columns=drop.split())
        values = table.pop(target)
        return make_problem(table, recode(values) if recode else values, seed, rows)

    return build


LARGE = {
    "letter": from_file("letter", "letter", recode=lambda letter: letter <= "M"),
    "california": from_file("california_housing", "median_house_value", recode=np.log),
    "adult": from_file("adult", "income"),
    "bank": from_file("bank_marketing", "y", drop="duration"),
    "diamond_prices": from_file("diamonds", "price", recode=np.log),
    "diamond_cuts": from_file("diamonds", "cut", rows=25_000),
    "flights_100k": from_file("flights", "late", rows=100_000),
    "flights": from_file("flights", "late"),
}


def untuned_seconds(problem: Problem) -> float:
    """Return the unit of cost: the CPU time of one fit of LightGBM as it comes."""
    times = []
    for _ in range(3):
        start = time.process_time()
        problem.booster().fit(problem.X, problem.y)
        times.append(time.process_time() - start)
    return min(times)


def optuna_search(problem: Problem, seconds: float) -> Any:
    """Run TPE as practised users do: one split, binned once, with early stopping and pruning. The refit is extra."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    deadline = time.process_time() + seconds
    strata = problem.y if problem.n_classes else None
    X, X_val, y, y_val = train_test_split(
        problem.X, problem.y, test_size=0.2, random_state=problem.seed, stratify=strata
    )
    rows = lightgbm.Dataset(X, y, params={"feature_pre_filter": False, "verbose": -1})
    validation = rows.create_valid(X_val, y_val, params=rows.params)
    fixed = {
        "objective": "binary" if problem.n_classes else "l2",
        "num_threads": 1,
        "verbose": -1,
        "seed": problem.seed,
    }
    if problem.n_classes > 2:
        fixed |= {"objective": "multiclass", "num_class": problem.n_classes}

    def objective(trial: optuna.Trial) -> float:
        params = {
            "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 8, 256, log=True),
            "min_child_samples": trial.suggest_int("min_child_samples", 5, 200, log=True),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.4, 1),
            "subsample": trial.suggest_float("subsample", 0.5, 1),
            "reg_alpha": trial.suggest_float("reg_alpha", 1e-3, 10, log=True),
            "reg_lambda": trial.suggest_float("reg_lambda", 1e-3, 10, log=True),
            "subsample_freq": 1,
        }

        def prune(state: Any) -> None:
            if state.iteration % 25 == 24:
                trial.report(state.evaluation_result_list[0][2], state.iteration)
                if trial.should_prune() or (trial.number and time.process_time() > deadline):
                    raise optuna.TrialPruned

        callbacks = [lightgbm.early_stopping(50, verbose=False), prune]
        booster = lightgbm.train(
            params | fixed, rows, 3000, [validation], callbacks=callbacks, keep_training_booster=True
        )
        trial.set_user_attr("params", params | {"n_estimators": booster.best_iteration})
        (error,) = booster.best_score["valid_0"].values()
        return error

    pruner = optuna.pruners.MedianPruner(n_warmup_steps=50)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=problem.seed), pruner=pruner)
    while time.process_time() < deadline:
        study.optimize(objective, n_trials=1)
    return problem.booster(**study.best_trial.user_attrs["params"]).fit(problem.X, problem.y)


def flaml_search(problem: Problem, seconds: float) -> Any:
    """Run FLAML on LightGBM. It picks its own validation and sample sizes, and reads the wall clock."""
    from flaml import AutoML

    task, metric = ("classification", "log_loss") if problem.n_classes else ("regression", "rmse")
    automl = AutoML(task=task, metric=metric, estimator_list=["lgbm"], n_jobs=1, seed=problem.seed, verbose=0)
    automl.fit(problem.X, problem.y, time_budget=seconds)
    return automl.model.estimator


class AutoGluon(BaseEstimator):
    """AutoGluon's tree models and their weighted ensemble, unbagged. It reads the wall clock."""

    def __init__(self, problem: Problem, seconds: float) -> None:
        from autogluon.tabular import TabularPredictor

        self.problem = problem
        self.folder = tempfile.TemporaryDirectory()
        metric = "log_loss" if problem.n_classes else "rmse"
        kind = None if problem.n_classes else "regression"
        table = pd.DataFrame(problem.X).rename(columns=str).assign(target=problem.y)
        self.predictor = TabularPredictor("target", kind, metric, path=self.folder.name, verbosity=0)
        self.predictor.fit(
            table, time_limit=seconds, num_cpus=1, included_model_types=["GBM", "XGB", "CAT", "RF", "XT"]
        )
        self.classes_ = np.arange(problem.n_classes)

    def __sklearn_tags__(self) -> Any:
        return self.problem.booster().__sklearn_tags__()

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predictor.predict(pd.DataFrame(X).rename(columns=str)).to_numpy()

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.predictor.predict_proba(pd.DataFrame(X).rename(columns=str))[self.classes_].to_numpy()
