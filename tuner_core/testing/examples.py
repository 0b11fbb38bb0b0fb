"""The models, grids and data that a check uses where it is given none."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.discovery import all_estimators

from tuner_core.hooks.registry import Registry

Grid = Mapping[str, Sequence[Any]]

_SIZES = [12, 5, 2, 1]  # These are the values of a shortcut's `size_parameter`.

# Each of these has two classes, whose names end in "Classifier" and "Regressor".
_MODEL_PREFIXES = (
    "KNeighbors",
    "DecisionTree",
    "RandomForest",
    "ExtraTrees",
    "Bagging",
    "AdaBoost",
    "SGD",
    "MLP",
    "GradientBoosting",
    "HistGradientBoosting",
)
_OTHER_MODELS = ("SVC", "SVR", "Ridge", "Lasso", "ElasticNet", "LogisticRegression")
_TRANSFORMERS = ("PCA", "SelectKBest", "CountVectorizer", "TfidfVectorizer", "OneHotEncoder")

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
    class_names = {*_OTHER_MODELS, *_TRANSFORMERS}
    for prefix in _MODEL_PREFIXES:
        class_names.add(f"{prefix}Classifier")
        class_names.add(f"{prefix}Regressor")

    for name, estimator_class in all_estimators():
        if name in class_names:
            yield estimator_class()
    for adapter in Registry().make_all("adapter"):
        yield from adapter.examples()


def grid(model: Any, size_parameter: str | None, parameters: Collection[str]) -> dict[str, Sequence[Any]]:
    """Return some values for a size, and for two other `parameters` that have common names and aren't deprecated."""
    current_names = [name for name in parameters if not _is_deprecated(model, name)]
    other_names = [name for name in _VALUES if name in current_names and name != size_parameter]
    values = {name: _VALUES[name] for name in other_names[:2]}
    if size_parameter:
        values[size_parameter] = _SIZES
    return values


def _is_deprecated(model: Any, name: str) -> bool:
    """Tell whether a parameter has the value by which scikit-learn marks those that it will remove."""
    value = getattr(model, name, None)
    return isinstance(value, str) and value == "deprecated"


def data(model: Any) -> tuple[Any, Any]:
    """Return a small problem that suits a model."""
    is_transformer = not hasattr(model, "predict")
    if is_classifier(model) or is_transformer:
        X, y = datasets.make_classification(n_samples=120, n_features=6, random_state=0)
    else:
        X, y = datasets.make_regression(n_samples=120, n_features=6, random_state=0)

    if isinstance(model, OneHotEncoder):
        return _as_words(X), y
    if isinstance(model, CountVectorizer):
        texts = [" ".join(row) for row in _as_words(X)]
        return texts, y
    return X, y


def _as_words(X: Any) -> Any:
    """Turn each number into one of a few words, such as "word3"."""
    whole_numbers = np.abs(5 * X).astype(int)
    return np.char.add("word", whole_numbers.astype(str)).astype(object)
