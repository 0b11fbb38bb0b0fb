"""Open searches, judged by test error. Each searches few rows and tests on many, so that small gains can be seen.

Spaces are lists and SciPy distributions, so peers take them too. Rows are drawn at random, even where the data has
groups or time.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import workloads
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import loguniform, randint, uniform
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.svm import SVC, SVR
from workloads import scaled
from xgboost import XGBClassifier, XGBRegressor

RMSE = "neg_root_mean_squared_error"
SPACES = {
    "lightgbm": {
        "n_estimators": randint(20, 401),
        "learning_rate": loguniform(0.01, 0.5),
        "num_leaves": randint(2, 65),
        "min_child_samples": randint(1, 61),
        "reg_lambda": loguniform(1e-3, 100),
        "colsample_bytree": uniform(0.3, 0.7),
    },
    "forest": {
        "n_estimators": randint(5, 61),
        "max_features": uniform(0.05, 0.95),
        "min_samples_leaf": randint(1, 31),
        "max_depth": randint(2, 26),
        "bootstrap": [True, False],
    },
    "kernel": {"model__C": loguniform(1e-2, 300), "model__gamma": loguniform(1e-4, 10)},
    "xgboost": {
        "n_estimators": randint(20, 201),
        "learning_rate": loguniform(0.01, 0.5),
        "max_depth": randint(1, 8),
        "min_child_weight": loguniform(0.1, 20),
        "subsample": uniform(0.5, 0.5),
    },
    "histogram": {
        "learning_rate": loguniform(0.005, 1),
        "max_iter": randint(10, 151),
        "max_leaf_nodes": randint(2, 41),
        "min_samples_leaf": randint(1, 101),
        "l2_regularization": loguniform(1e-4, 100),
        "max_features": uniform(0.1, 0.9),
    },
}
BUILT_IN = {
    "digits": partial(datasets.load_digits, return_X_y=True),
    "diabetes": partial(datasets.load_diabetes, return_X_y=True),
    "breast_cancer": partial(datasets.load_breast_cancer, return_X_y=True),
    "friedman": partial(datasets.make_friedman1, 6000, noise=1, random_state=0),
    "clusters": partial(datasets.make_classification, 6000, n_informative=6, flip_y=0.05, random_state=0),
}


class Problem(NamedTuple):
    estimator: Any
    space: dict[str, Any]
    X: np.ndarray
    X_test: np.ndarray
    y: np.ndarray
    y_test: np.ndarray
    scoring: str
    seed: int

    def folds(self):
        return (StratifiedKFold if is_classifier(self.estimator) else KFold)(5, shuffle=True, random_state=self.seed)

    def error(self, model):
        """Return RMSE, log loss, or one minus the score."""
        score = get_scorer(self.scoring)(model, self.X_test, self.y_test)
        return -score if self.scoring.startswith("neg_") else 1 - score

    def families(self):
        """Return the models for a search over several."""
        if is_classifier(self.estimator):
            return [model_of("lightgbm", True), scaled(SVC()), ExtraTreesClassifier(50), scaled(LogisticRegression())]
        return [model_of("lightgbm", False), scaled(SVR()), ExtraTreesRegressor(50), scaled(Ridge())]


def model_of(kind, classes):
    if kind == "kernel":
        return scaled(SVC() if classes else SVR())
    classifier, regressor, options = {
        "lightgbm": (LGBMClassifier, LGBMRegressor, {"n_jobs": 1, "verbose": -1}),
        "xgboost": (XGBClassifier, XGBRegressor, {"n_jobs": 1}),
        "histogram": (HistGradientBoostingClassifier, HistGradientBoostingRegressor, {}),
        "forest": (RandomForestClassifier, RandomForestRegressor, {}),
    }[kind]
    return (classifier if classes else regressor)(random_state=0, **options)


def read(name, target, drop):
    if name in BUILT_IN:
        X, y = BUILT_IN[name]()
        return X, pd.Series(y)
    X, y = workloads.table(name, target)
    X = pd.get_dummies(X.drop(columns=drop.split())).astype(float)
    return X.fillna(X.median()).loc[:, (X != 0).mean() > 0.02].to_numpy(), y


def problem(kind, name, target, rows, scoring, drop=""):
    """Return a function from a seed to a problem."""

    def build(seed):
        (X, y), classes = read(name, target, drop), scoring != RMSE
        # The rarest class comes last, so that it is the positive one.
        y = pd.Categorical(y, y.value_counts().index).codes.astype(int) if classes else (y - y.mean()) / y.std()
        sizes = {"train_size": rows, "test_size": min(len(y) - rows, 8000)}
        parts = train_test_split(X, np.asarray(y), **sizes, random_state=seed, stratify=y if classes else None)
        return Problem(model_of(kind, classes), SPACES[kind], *parts, scoring, seed)

    return build


def by_name(*rows):
    return {f"{row[1]}-{row[0]}": problem(*row) for row in rows}


PROBLEMS = by_name(
    ("lightgbm", "phoneme", "class", 1000, "roc_auc"),
    ("lightgbm", "adult", "income", 1000, "neg_log_loss"),
    ("lightgbm", "mammography", "class", 1500, "neg_log_loss"),
    ("lightgbm", "mobile_price", "price_range", 600, "accuracy"),
    ("lightgbm", "credit_g", "class", 500, "roc_auc"),
    ("lightgbm", "abalone", "rings", 1000, RMSE),
    ("lightgbm", "california_housing", "median_house_value", 1000, RMSE),
    ("lightgbm", "bike_sharing_hourly", "cnt", 1000, RMSE, "casual registered instant dteday"),
    ("lightgbm", "concrete", "strength", 500, RMSE),
    ("lightgbm", "parkinsons_telemonitoring", "total_UPDRS", 600, RMSE, "subject# motor_UPDRS"),
    ("lightgbm", "ames_housing", "SalePrice", 500, RMSE, "Order PID"),
    ("kernel", "phoneme", "class", 1000, "roc_auc"),
    ("kernel", "concrete", "strength", 500, RMSE),
    ("kernel", "mobile_price", "price_range", 600, "accuracy"),
    ("forest", "phoneme", "class", 1000, "roc_auc"),
    ("forest", "concrete", "strength", 500, RMSE),
)

# These played no part in designing the recommended plan or the spaces. `digits` shaped how an SVM joins an ensemble.
UNSEEN = by_name(
    ("kernel", "digits", None, 400, "accuracy"),
    ("xgboost", "diabetes", None, 220, RMSE),
    ("histogram", "breast_cancer", None, 250, "neg_log_loss"),
    ("histogram", "friedman", None, 600, RMSE),
    ("lightgbm", "clusters", None, 600, "roc_auc"),
    ("xgboost", "adult", "income", 800, "roc_auc"),
    ("forest", "abalone", "rings", 600, RMSE),
    ("kernel", "california_housing", "median_house_value", 800, RMSE),
)

# Where the decision threshold matters.
RARE = {
    f"{name}-{kind}-{scoring}": problem(kind, name, target, 1500, scoring)
    for kind, name, target in (
        ("lightgbm", "mammography", "class"),
        ("lightgbm", "adult", "income"),
        ("forest", "phoneme", "class"),
    )
    for scoring in ("f1", "balanced_accuracy")
}
