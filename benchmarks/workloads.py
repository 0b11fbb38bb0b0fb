"""The grids on which speed is measured. Their scores must equal scikit-learn's, and only the time may differ.

Each value builds a Workload. Spaces are plain lists and SciPy distributions, so peers take them too.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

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
