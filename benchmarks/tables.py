"""Record what a spread of searches give, to show that a change to the code has changed no result.

python benchmarks/tables.py before.json              # on the old code
python benchmarks/tables.py after.json before.json   # on the new code; prints what differs
"""

import json
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine, make_classification
from sklearn.datasets import make_multilabel_classification as make_labels
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

import tuner_core
from tuner_core import GridSearchCV, Int, Real, SearchCV

CANCER = load_breast_cancer(return_X_y=True)
DIABETES = load_diabetes(return_X_y=True)
WINE = load_wine(return_X_y=True)
RARE = make_classification(1200, n_informative=6, weights=[0.93], random_state=0)
RARE_TEXT = pd.DataFrame(RARE[0]).add_prefix("x"), np.array(["kept", "lost"])[RARE[1]]
LABELS = make_labels(400, n_classes=3, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(CANCER[1]))
GROUPS = np.arange(len(DIABETES[1])) // 6
CAT = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
LGB = {"verbose": -1, "n_jobs": 1}

tune = partial(tuner_core.tune, backend="serial")


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def own_scorer(model, X, y):
    return -np.abs(model.predict(X) - y).mean()


def searches():
    svc = scaled(SVC())
    logistic = scaled(LogisticRegression())
    forest = RandomForestClassifier(15)
    models = [svc, logistic, KNeighborsClassifier()]
    sizes = {"n_estimators": Int(2, 20), "max_depth": Int(1, 8)}
    leaves = {"num_leaves": [3, 8]}
    stopper = {"callbacks": [early_stopping(5, verbose=False)]}
    on_logs = TransformedTargetRegressor(XGBRegressor(early_stopping_rounds=5), func=np.log, inverse_func=np.exp)
    return {
        "defaults": lambda: tune(svc, "auto", *CANCER),
        "regression": lambda: tune(Ridge(), "auto", *DIABETES),
        "three classes": lambda: tune(forest, "auto", *WINE, n_trials=10, scoring="neg_log_loss"),
        "weights": lambda: tune(logistic, "auto", *CANCER, sample_weight=WEIGHTS, scoring=["roc_auc", "f1"]),
        "groups": lambda: tune(KNeighborsRegressor(), "auto", *DIABETES, groups=GROUPS, n_trials=15),
        "time": lambda: tune(Ridge(), {"alpha": [0.01, 0.1, 1]}, *DIABETES, time=GROUPS),
        "halving": lambda: tune(svc, "auto", *CANCER, sampler="random", scheduler="halving", n_trials=20),
        "own score": lambda: tune(DecisionTreeClassifier(), "auto", *CANCER, scoring=None, n_trials=10),
        "a function": lambda: tune(Ridge(), "auto", *DIABETES, scoring=own_scorer, n_trials=10),
        "absolute error": lambda: tune(Ridge(), "auto", *DIABETES, scoring="neg_mean_absolute_error", n_trials=10),
        "best fold": lambda: tune(forest, {"max_depth": [2, 4]}, *CANCER, refit="best-fold"),
        "no refit": lambda: tune(logistic, "auto", *RARE, refit=False, n_trials=8),
        "failures": lambda: tune(SVC(), {"C": [-1, 1, 2], "cache_size": [100, 200]}, *WINE),
        "where": lambda: tune(forest, sizes, *WINE, where=lambda one: one["max_depth"] != 3, n_trials=12),
        "a list": lambda: tune(models, "auto", *CANCER, n_trials=20, scoring="neg_log_loss"),
        "threshold": lambda: tune(logistic, "auto", *RARE, n_trials=10),
        "threshold, text": lambda: tune(SVC(), {"C": [0.3, 3]}, *RARE_TEXT),
        "threshold, f2": lambda: tune(
            forest, {"max_depth": [3, 6]}, *RARE, scoring=make_scorer(fbeta_score, beta=2), threshold=True
        ),
        "advice": lambda: tune(logistic, "auto", *RARE, scoring="f1", n_trials=8),
        "ensemble": lambda: tune(models, "auto", *CANCER, refit="ensemble", n_trials=20),
        "ensemble, three classes": lambda: tune(models, {}, *WINE, refit="ensemble", scoring="f1_macro"),
        "ensemble, regression": lambda: tune([Ridge(), scaled(SVR(C=30))], "auto", *DIABETES, refit="ensemble"),
        "ensemble, threshold": lambda: tune(models, {}, *RARE_TEXT, refit="ensemble"),
        "limit on a metric": lambda: tune(
            forest, sizes, *CANCER, scoring="recall", limits={"precision": {"min": 0.95}}
        ),
        "limit on size": lambda: tune(forest, sizes, *CANCER, limits={"model_size": {"max": 20_000}}, n_trials=20),
        "lightgbm": lambda: tune(LGBMClassifier(**LGB), "auto", *CANCER, n_trials=8),
        "lightgbm, a synonym": lambda: tune(LGBMRegressor(lambda_l2=9, **LGB), {"reg_lambda": [0, 5]}, *DIABETES),
        "lightgbm stops": lambda: tune(LGBMRegressor(**LGB), leaves, *DIABETES, fit_params=stopper, groups=GROUPS),
        "xgboost": lambda: tune(XGBClassifier(), "auto", *CANCER, n_trials=5),
        "xgboost stops": lambda: tune(on_logs, {"regressor__max_depth": [1, 3]}, *DIABETES),
        "catboost": lambda: tune(CatBoostClassifier(20, **CAT), {"depth": [2, 4]}, *WINE),
        "catboost stops": lambda: tune(CatBoostRegressor(150, od_wait=5, **CAT), {"depth": [2, 4]}, *DIABETES),
        "histograms": lambda: tune(HistGradientBoostingRegressor(early_stopping=True), "auto", *DIABETES, n_trials=5),
        "several labels": lambda: tune(KNeighborsClassifier(), {"n_neighbors": [3, 9]}, *LABELS),
        "a mixture": lambda: tune(GaussianMixture(), {"n_components": [1, 2, 3]}, WINE[0]),
        "k-means": lambda: tune(KMeans(3), {"n_init": [1, 3]}, WINE[0]),
        "outliers": lambda: tune(IsolationForest(n_estimators=9), {}, RARE[0], 1 - 2 * RARE[1], scoring="roc_auc"),
        "SearchCV": lambda: SearchCV(logistic, {"logisticregression__C": Real(0.1, 9)}, backend="serial").fit(*RARE),
        "GridSearchCV": lambda: GridSearchCV(LGBMClassifier(n_estimators=9, **LGB), leaves).fit(*CANCER),
    }


def record(search):
    result = getattr(search, "result_", search)
    names = "cv_score test_scores test_interval baseline_score untuned_score gain_interval threshold members metric"
    recorded = {name: getattr(result, name) for name in names.split()}
    recorded["table"] = result.to_frame(times=False).drop(columns="error").to_csv()
    recorded["winner"] = result.best_index
    recorded["findings"] = sorted(result.findings)
    recorded["model"] = repr(result.best_estimator).split(" at 0x")[0]
    if result.threshold is not None:
        recorded["out of fold"] = result.oof_predictions().tolist()
    return {name: repr(value) for name, value in recorded.items()}


def main(path, earlier_path=None):
    warnings.simplefilter("ignore")
    records = {name: record(search()) for name, search in searches().items()}
    Path(path).write_text(json.dumps(records))
    if earlier_path is None:
        return
    earlier = json.loads(Path(earlier_path).read_text())
    for name, now in records.items():
        for field in now:
            if now[field] != earlier[name][field]:
                print(f"{name}, {field}:\n  was {earlier[name][field]:.200}\n  now {now[field]:.200}")
    print(f"{sum(records[name] == earlier[name] for name in records)} of {len(records)} searches are unchanged.")


if __name__ == "__main__":
    main(*sys.argv[1:])
