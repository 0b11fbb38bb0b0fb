"""The searches on which speed and search quality are measured.

GRIDS are exhaustive searches: the scores must equal scikit-learn's, and only the time may differ.
TASKS are open searches: what counts is how good the winner is for the CPU time spent.
Each value builds a Workload. Spaces are plain lists and SciPy distributions, so peers take them too.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import loguniform, randint, uniform
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

DATA = Path("data")  # each script sets this from its command line


class Workload(NamedTuple):
    estimator: Any
    space: dict[str, Any]
    X: Any
    y: Any
    scoring: str


class Idle(ClassifierMixin, BaseEstimator):
    """Does no work, so all of a search's time is the search's own."""

    def __init__(self, a: int = 0, b: int = 0) -> None:
        self.a = a
        self.b = b

    def fit(self, X: Any, y: Any) -> "Idle":
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.full(len(X), (self.a + self.b) % 2)


def table(name: str, target: str) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(DATA / f"{name}.csv.gz")
    return frame.drop(columns=target), frame[target]


def arrays(name: str, target: str) -> tuple[np.ndarray, np.ndarray]:
    X, y = table(name, target)
    labels = y.to_numpy() if y.dtype.kind in "if" else pd.factorize(y)[0]
    return pd.get_dummies(X).to_numpy(float), labels


def scaled(model: Any) -> Pipeline:
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def text() -> Workload:
    X, y = table("sms_spam", "type")
    steps = [("words", CountVectorizer()), ("tfidf", TfidfTransformer()), ("model", MultinomialNB())]
    space = {
        "words__ngram_range": [(1, 1), (1, 2)],
        "tfidf__use_idf": [True, False],
        "model__alpha": list(np.logspace(-3, 1, 12)),
    }
    return Workload(Pipeline(steps), space, X["text"], y, "accuracy")


def columns() -> Workload:
    X, y = table("ames_housing", "SalePrice")
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        sparse_threshold=0,
    )
    pipeline = Pipeline([("encode", encode), ("model", Ridge())])
    space = {"model__alpha": list(np.logspace(-1, 3, 30))}
    return Workload(pipeline, space, X.drop(columns=["Order", "PID"]), np.log(y), "r2")


def boosting() -> Workload:
    space = {"learning_rate": [0.05, 0.2], "max_iter": list(range(20, 201, 20))}
    return Workload(HistGradientBoostingClassifier(random_state=0), space, *arrays("phoneme", "class"), "accuracy")


def forest() -> Workload:
    space = {"max_depth": [5, 10], "n_estimators": list(range(10, 101, 10))}
    return Workload(RandomForestClassifier(random_state=0), space, *arrays("mobile_price", "price_range"), "accuracy")


def neighbours() -> Workload:
    space = {"model__n_neighbors": list(range(1, 51))}
    return Workload(scaled(KNeighborsClassifier()), space, *arrays("phoneme", "class"), "accuracy")


def nothing_shared() -> Workload:
    X, y = arrays("phoneme", "class")
    return Workload(SVC(), {"C": [0.3, 3, 30], "gamma": [0.1, 1, 3]}, X, y, "accuracy")


def overhead() -> Workload:
    X = np.random.default_rng(0).random((1000, 20))
    return Workload(Idle(), {"a": list(range(25)), "b": list(range(25))}, X, np.arange(1000) % 2, "accuracy")


GRIDS: dict[str, Callable[[], Workload]] = {
    build.__name__: build for build in (text, columns, boosting, forest, neighbours, nothing_shared, overhead)
}

BOOSTING = {
    "learning_rate": loguniform(0.005, 1),
    "max_iter": randint(10, 151),
    "max_leaf_nodes": randint(2, 41),
    "min_samples_leaf": randint(1, 101),
    "l2_regularization": loguniform(1e-4, 100),
    "max_features": uniform(0.1, 0.9),
}
FOREST = {
    "n_estimators": randint(5, 61),
    "max_features": uniform(0.05, 0.95),
    "min_samples_leaf": randint(1, 31),
    "max_depth": randint(2, 26),
    "bootstrap": [True, False],
}
KERNEL = {"model__C": loguniform(1e-2, 300), "model__gamma": loguniform(1e-4, 10)}


def task(estimator: Any, space: dict[str, Any], name: str, target: str, scoring: str) -> Callable[[], Workload]:
    return lambda: Workload(estimator, space, *arrays(name, target), scoring)


TASKS: dict[str, Callable[[], Workload]] = {
    "phoneme-boosting": task(HistGradientBoostingClassifier(random_state=0), BOOSTING, "phoneme", "class", "roc_auc"),
    "concrete-boosting": task(HistGradientBoostingRegressor(random_state=0), BOOSTING, "concrete", "strength", "r2"),
    "abalone-boosting": task(HistGradientBoostingRegressor(random_state=0), BOOSTING, "abalone", "rings", "r2"),
    "concrete-forest": task(RandomForestRegressor(random_state=0), FOREST, "concrete", "strength", "r2"),
    "credit-forest": task(RandomForestClassifier(random_state=0), FOREST, "credit_g", "class", "roc_auc"),
    "mobile-kernel": task(scaled(SVC()), KERNEL, "mobile_price", "price_range", "accuracy"),
    "credit-kernel": task(scaled(SVC()), KERNEL, "credit_g", "class", "roc_auc"),
    "concrete-kernel": task(scaled(SVR()), KERNEL, "concrete", "strength", "r2"),
}

# Pairs of data and model that played no part in designing the recommended plan.
UNSEEN: dict[str, Callable[[], Workload]] = {
    "mammography-boosting": task(
        HistGradientBoostingClassifier(random_state=0), BOOSTING, "mammography", "class", "roc_auc"
    ),
    "parkinsons-boosting": task(
        HistGradientBoostingRegressor(random_state=0), BOOSTING, "parkinsons_telemonitoring", "total_UPDRS", "r2"
    ),
    "cancer-forest": lambda: Workload(
        RandomForestClassifier(random_state=0), FOREST, *load_breast_cancer(return_X_y=True), "roc_auc"
    ),
    "diabetes-forest": lambda: Workload(
        RandomForestRegressor(random_state=0), FOREST, *load_diabetes(return_X_y=True), "r2"
    ),
    "digits-kernel": lambda: Workload(scaled(SVC()), KERNEL, *load_digits(return_X_y=True), "accuracy"),
}
