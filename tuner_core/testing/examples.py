"""The models, grids and data that a check uses where it is given none."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.discovery import all_estimators

from tuner_core.hooks.registry import Registry

_SIZES = [12, 5, 2, 1]
_TASKS = ("Classifier", "Regressor")
_FAMILIES = ("KNeighbors", "DecisionTree", "RandomForest", "ExtraTrees", "Bagging", "AdaBoost", "SGD", "MLP")
_MODELS = {
    *(family + task for family in (*_FAMILIES, "GradientBoosting", "HistGradientBoosting") for task in _TASKS),
    *("SVC", "SVR", "Ridge", "Lasso", "ElasticNet", "LogisticRegression"),
    *("PCA", "SelectKBest", "CountVectorizer", "TfidfVectorizer", "OneHotEncoder"),
}
_VALUES: dict[str, Sequence[Any]] = {
    "max_depth": [30, 20, 2],
    "weights": ["uniform", "distance"],
    "alpha": [0.1, 1.0],
    "max_iter": [1000, 500, 2],
    "C": [0.1, 1.0],
    "n_components": [1, 2, 4],
    "k": [1, 2, 4],
    "min_df": [1, 4],
    "min_frequency": [1, 4],
}


def models() -> Iterator[Any]:
    """Yield scikit-learn's common models and steps, and the adapters' examples."""
    yield from (cls() for name, cls in all_estimators() if name in _MODELS)
    for adapter in Registry().make_all("adapter"):
        yield from adapter.examples()


def grid(model: Any, size_parameter: str | None, parameters: Collection[str]) -> dict[str, Sequence[Any]]:
    """Return some values for a size, and for two other parameters that have common names and aren't deprecated."""
    current = [name for name in parameters if not _is_deprecated(model, name)]
    others = [name for name in _VALUES if name in current and name != size_parameter][:2]
    return {name: _VALUES[name] for name in others} | ({size_parameter: _SIZES} if size_parameter else {})


def _is_deprecated(model: Any, name: str) -> bool:
    """Tell whether a parameter has the value by which scikit-learn marks those that it will remove."""
    value = getattr(model, name, None)
    return isinstance(value, str) and value == "deprecated"


def data(model: Any) -> tuple[Any, Any]:
    """Return a small problem that suits a model."""
    has_labels = is_classifier(model) or not hasattr(model, "predict")
    X, y = (datasets.make_classification if has_labels else datasets.make_regression)(120, 6, random_state=0)
    if isinstance(model, CountVectorizer | OneHotEncoder):
        words = np.char.add("word", np.abs(5 * X).astype(int).astype(str)).astype(object)
        return words if isinstance(model, OneHotEncoder) else [" ".join(row) for row in words], y
    return X, y
