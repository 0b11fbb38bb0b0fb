"""Ranges for `space="auto"`, sized to the training rows of a fold.

Each kind of model has a builder, which takes the model and the numbers of rows and columns, and returns a space.
"""

from collections.abc import Callable
from typing import Any

from tuner_core import Int, Real

Builder = Callable[[Any, int, int], dict[str, Any]]

# From this many training rows, the recommended plan searches by hill climbing. The climb moves a space's first
# parameters most, so their order matters in the spaces for large data.
LARGE_DATA_ROWS = 9_600


def _log(low: float, high: float) -> Real:
    return Real(low, high, log=True)


def _clip(value: int, low: int, high: int) -> int:
    return max(low, min(high, value))


def _rows_per_leaf(n_rows: int, most: int) -> Int:
    high = _clip(n_rows // 10, 2, most)
    return Int(1, high, log=True)


def _logistic(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    # From scikit-learn 1.10 the penalty is `alpha`, which is 1 / C. A model that was given a `C` refuses both together.
    has_c = getattr(model, "C", "deprecated") != "deprecated"
    name = "C" if has_c else "alpha"
    return {name: _log(1e-4, 1e4)}


def _ridge(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"alpha": _log(1e-4, max(1e3, 10 * n_rows))}


def _lasso(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"alpha": _log(1e-5, 1e2)}


def _elastic_net(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    space = _lasso(model, n_rows, n_features)
    space["l1_ratio"] = Real(0.05, 1.0)
    return space


def _sgd(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"alpha": _log(1e-7, 1.0), "penalty": ["l2", "l1", "elasticnet"]}


def _linear_svm(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"C": _log(1e-4, 1e2)}


def _gamma(model: Any, n_features: int) -> dict[str, Any]:
    """Return the range of a kernel's `gamma`, if it has one. Like scikit-learn's default, it falls with the columns."""
    if model.kernel in ("linear", "precomputed") or callable(model.kernel):
        return {}
    high = 15 if model.kernel == "rbf" else 1
    return {"gamma": _log(3e-3 / n_features, high / n_features)}


def _svm(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    c_range = _log(0.1, 300) if model.kernel == "rbf" else _log(1e-2, 1e2)
    space = {"C": c_range, **_gamma(model, n_features)}
    if type(model).__name__ == "SVR":
        space["epsilon"] = _log(1e-2, 0.5)
    return space


def _kernel_ridge(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"alpha": _log(1e-5, 1e2), **_gamma(model, n_features)}


def _neighbours(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    most_neighbours = _clip(n_rows // 5, 2, 100)
    space: dict[str, Any] = {
        "n_neighbors": Int(1, most_neighbours, log=True),
        "weights": ["uniform", "distance"],
    }
    if model.metric == "minkowski":
        space["p"] = [1, 2]
    return space


def _tree(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    balanced_depth = n_rows.bit_length()  # A balanced tree of this depth has a leaf for every row.
    return {
        "max_depth": Int(2, max(4, 2 * balanced_depth), log=True),
        "min_samples_leaf": _rows_per_leaf(n_rows, 200),
    }


def _forest(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    # More trees never hurt, so their number is left to the user, who knows how long the search may take.
    least_share = 0.1 if n_features <= 100 else 0.01
    return {
        "max_features": _log(least_share, 1.0),
        "min_samples_leaf": _rows_per_leaf(n_rows, 30),
    }


def _gradient_boosting(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {
        "n_estimators": Int(20, 400, log=True),
        "learning_rate": _log(0.01, 0.5),
        "max_depth": Int(1, 8),
        "min_samples_leaf": _rows_per_leaf(n_rows, 100),
        "subsample": Real(0.5, 1.0),
        "max_features": Real(0.2, 1.0),
    }


def _leaves_on_large_data(n_rows: int) -> Int:
    return Int(6, min(2048, n_rows // 25), log=True)


def _hist_boosting(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    if n_rows >= LARGE_DATA_ROWS:
        space: dict[str, Any] = {
            "max_leaf_nodes": _leaves_on_large_data(n_rows),
            "min_samples_leaf": Int(2, 300, log=True),
            "l2_regularization": _log(0.1, 100),
            "max_features": Real(0.3, 1.0),
            "max_iter": Int(20, 2000, log=True),
            "learning_rate": _log(0.02, 0.3),
        }
        if model.early_stopping == "auto":
            # The search finds the rounds, so the model needn't give up a tenth of its rows to do so.
            space["early_stopping"] = [False]
        return space

    most_leaves = _clip(n_rows // 10, 4, 128)
    return {
        "max_iter": Int(20, 400, log=True),
        "learning_rate": _log(0.01, 0.5),
        "max_leaf_nodes": Int(2, most_leaves, log=True),
        "min_samples_leaf": _rows_per_leaf(n_rows, 100),
        "l2_regularization": _log(1e-3, 100),
        "max_features": Real(0.2, 1.0),
    }


def _lightgbm(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    if n_rows >= LARGE_DATA_ROWS:
        return {
            "num_leaves": _leaves_on_large_data(n_rows),
            "min_child_samples": Int(2, 300, log=True),
            "reg_lambda": _log(0.1, 100),
            "colsample_bytree": Real(0.3, 0.9),
            "extra_trees": [False, True],
            "n_estimators": Int(10, 3000, log=True),
            "learning_rate": _log(0.02, 0.3),
        }

    most_rounds = 400 if n_rows < 5000 else 1000
    most_leaves = _clip(n_rows // 25, 8, 128)
    most_leaf_rows = _clip(n_rows // 30, 10, 100)
    return {
        "n_estimators": Int(20, most_rounds),
        "learning_rate": _log(0.025, 0.25),
        "num_leaves": Int(3, most_leaves, log=True),
        "min_child_samples": Int(1, most_leaf_rows, log=True),
        "reg_lambda": _log(1e-2, 30),
        "colsample_bytree": Real(0.4, 1.0),
        "extra_trees": [False, True],
    }


def _catboost(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    if n_rows >= LARGE_DATA_ROWS:
        return {
            "depth": Int(3, 10),
            "l2_leaf_reg": _log(0.3, 30),
            "iterations": Int(200, 1500, log=True),
            "learning_rate": _log(0.02, 0.3),
        }

    # CatBoost's defaults are strong, and do better than fewer rounds. So its rounds aren't searched, and the ranges
    # stay near the defaults.
    most_depth = 8 if n_rows > 5000 else 6
    return {
        "learning_rate": _log(0.01, 0.15),
        "depth": Int(3, most_depth),
        "l2_leaf_reg": _log(1, 10),
    }


def _xgboost(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    if n_rows >= LARGE_DATA_ROWS:
        return {
            "max_depth": Int(3, 14, log=True),
            "min_child_weight": _log(0.1, 100),
            "reg_lambda": _log(0.1, 100),
            "colsample_bytree": Real(0.4, 1.0),
            "subsample": Real(0.6, 1.0),
            "n_estimators": Int(10, 3000, log=True),
            "learning_rate": _log(0.02, 0.3),
        }

    most_child_weight = max(1, min(50, n_rows / 50))
    return {
        "n_estimators": Int(20, 600, log=True),
        "learning_rate": _log(0.01, 0.5),
        "max_depth": Int(1, 10),
        "min_child_weight": _log(0.1, most_child_weight),
        "reg_lambda": _log(1e-3, 100),
        "subsample": Real(0.5, 1.0),
        "colsample_bytree": Real(0.3, 1.0),
    }


def _mlp(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    widths = (16, 32, 64) if n_rows < 1000 else (32, 64, 128)
    one_layer = [(width,) for width in widths]
    two_layers = [(width, width) for width in widths]
    return {
        "hidden_layer_sizes": one_layer + two_layers,
        "alpha": _log(1e-6, 10),
        "learning_rate_init": _log(1e-4, 3e-2),
    }


BY_CLASS: dict[str, Builder] = {
    "LogisticRegression": _logistic,
    "Ridge": _ridge,
    "RidgeClassifier": _ridge,
    "Lasso": _lasso,
    "ElasticNet": _elastic_net,
    "SGDClassifier": _sgd,
    "SGDRegressor": _sgd,
    "LinearSVC": _linear_svm,
    "LinearSVR": _linear_svm,
    "SVC": _svm,
    "SVR": _svm,
    "KernelRidge": _kernel_ridge,
    "KNeighborsClassifier": _neighbours,
    "KNeighborsRegressor": _neighbours,
    "DecisionTreeClassifier": _tree,
    "DecisionTreeRegressor": _tree,
    "RandomForestClassifier": _forest,
    "RandomForestRegressor": _forest,
    "ExtraTreesClassifier": _forest,
    "ExtraTreesRegressor": _forest,
    "GradientBoostingClassifier": _gradient_boosting,
    "GradientBoostingRegressor": _gradient_boosting,
    "HistGradientBoostingClassifier": _hist_boosting,
    "HistGradientBoostingRegressor": _hist_boosting,
    "LGBMClassifier": _lightgbm,
    "LGBMRegressor": _lightgbm,
    "XGBClassifier": _xgboost,
    "XGBRegressor": _xgboost,
    "CatBoostClassifier": _catboost,
    "CatBoostRegressor": _catboost,
    "MLPClassifier": _mlp,
    "MLPRegressor": _mlp,
}
