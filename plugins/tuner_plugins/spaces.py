"""Ranges for `space="auto"`, sized to the training rows of a fold."""

from collections.abc import Callable
from typing import Any

from tuner_core import Int, Real

Builder = Callable[[Any, int, int], dict[str, Any]]

LARGE = 9_600  # training rows, from which the recommended plan climbs. It moves the first parameters most.


def _log(low: float, high: float) -> Real:
    return Real(low, high, log=True)


def _leaf(n_rows: int, most: int) -> Int:
    return Int(1, max(2, min(most, n_rows // 10)), log=True)


def _leaves(n_rows: int) -> Int:
    return Int(2, max(4, min(128, n_rows // 10)), log=True)


def _logistic(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    # From scikit-learn 1.10 the penalty is `alpha`, which is 1 / C. A model that was given a `C` refuses both together.
    has_c = getattr(model, "C", "deprecated") != "deprecated"
    return {"C" if has_c else "alpha": _log(1e-4, 1e4)}


def _ridge(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"alpha": _log(1e-4, max(1e3, 10 * n_rows))}


def _lasso(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"alpha": _log(1e-5, 1e2)}


def _elastic_net(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {**_lasso(model, n_rows, n_features), "l1_ratio": Real(0.05, 1.0)}


def _sgd(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"alpha": _log(1e-7, 1.0), "penalty": ["l2", "l1", "elasticnet"]}


def _linear_svm(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"C": _log(1e-4, 1e2)}


def _gamma(model: Any, n_features: int) -> dict[str, Any]:
    if model.kernel in ("linear", "precomputed") or callable(model.kernel):
        return {}
    return {"gamma": _log(3e-3 / n_features, (15 if model.kernel == "rbf" else 1) / n_features)}


def _svm(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    space = {"C": (_log(0.1, 300) if model.kernel == "rbf" else _log(1e-2, 1e2)), **_gamma(model, n_features)}
    return {**space, "epsilon": _log(1e-2, 0.5)} if type(model).__name__ == "SVR" else space


def _kernel_ridge(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"alpha": _log(1e-5, 1e2), **_gamma(model, n_features)}


def _neighbours(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    space = {"n_neighbors": Int(1, max(2, min(100, n_rows // 5)), log=True), "weights": ["uniform", "distance"]}
    return {**space, "p": [1, 2]} if model.metric == "minkowski" else space


def _tree(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {"max_depth": Int(2, max(4, 2 * n_rows.bit_length()), log=True), "min_samples_leaf": _leaf(n_rows, 200)}


def _forest(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    # More trees never hurt, so their number is left to the user's patience.
    return {"max_features": _log(0.1 if n_features <= 100 else 0.01, 1.0), "min_samples_leaf": _leaf(n_rows, 30)}


def _gradient_boosting(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    return {
        "n_estimators": Int(20, 400, log=True),
        "learning_rate": _log(0.01, 0.5),
        "max_depth": Int(1, 8),
        "min_samples_leaf": _leaf(n_rows, 100),
        "subsample": Real(0.5, 1.0),
        "max_features": Real(0.2, 1.0),
    }


def _large_leaves(n_rows: int) -> Int:
    return Int(6, min(2048, n_rows // 25), log=True)


def _hist_boosting(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    if n_rows >= LARGE:
        return {
            "max_leaf_nodes": _large_leaves(n_rows),
            "min_samples_leaf": Int(2, 300, log=True),
            "l2_regularization": _log(0.1, 100),
            "max_features": Real(0.3, 1.0),
            "max_iter": Int(20, 2000, log=True),
            "learning_rate": _log(0.02, 0.3),
            # The search finds the rounds, so the model needn't give up a tenth of its rows to do so.
            **({"early_stopping": [False]} if model.early_stopping == "auto" else {}),
        }
    return {
        "max_iter": Int(20, 400, log=True),
        "learning_rate": _log(0.01, 0.5),
        "max_leaf_nodes": _leaves(n_rows),
        "min_samples_leaf": _leaf(n_rows, 100),
        "l2_regularization": _log(1e-3, 100),
        "max_features": Real(0.2, 1.0),
    }


def _lightgbm(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    if n_rows >= LARGE:
        return {
            "num_leaves": _large_leaves(n_rows),
            "min_child_samples": Int(2, 300, log=True),
            "reg_lambda": _log(0.1, 100),
            "colsample_bytree": Real(0.3, 0.9),
            "extra_trees": [False, True],
            "n_estimators": Int(10, 3000, log=True),
            "learning_rate": _log(0.02, 0.3),
        }
    return {
        "n_estimators": Int(20, 400 if n_rows < 5000 else 1000),
        "learning_rate": _log(0.025, 0.25),
        "num_leaves": Int(3, max(8, min(128, n_rows // 25)), log=True),
        "min_child_samples": Int(1, max(10, min(100, n_rows // 30)), log=True),
        "reg_lambda": _log(1e-2, 30),
        "colsample_bytree": Real(0.4, 1.0),
        "extra_trees": [False, True],
    }


def _catboost(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    if n_rows >= LARGE:
        return {
            "depth": Int(3, 10),
            "l2_leaf_reg": _log(0.3, 30),
            "iterations": Int(200, 1500, log=True),
            "learning_rate": _log(0.02, 0.3),
        }
    # Its defaults are strong, and fewer rounds lost to them. So the rounds are left, and the ranges stay near.
    return {
        "learning_rate": _log(0.01, 0.15),
        "depth": Int(3, 8 if n_rows > 5000 else 6),
        "l2_leaf_reg": _log(1, 10),
    }


def _xgboost(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    if n_rows >= LARGE:
        return {
            "max_depth": Int(3, 14, log=True),
            "min_child_weight": _log(0.1, 100),
            "reg_lambda": _log(0.1, 100),
            "colsample_bytree": Real(0.4, 1.0),
            "subsample": Real(0.6, 1.0),
            "n_estimators": Int(10, 3000, log=True),
            "learning_rate": _log(0.02, 0.3),
        }
    return {
        "n_estimators": Int(20, 600, log=True),
        "learning_rate": _log(0.01, 0.5),
        "max_depth": Int(1, 10),
        "min_child_weight": _log(0.1, max(1, min(50, n_rows / 50))),
        "reg_lambda": _log(1e-3, 100),
        "subsample": Real(0.5, 1.0),
        "colsample_bytree": Real(0.3, 1.0),
    }


def _mlp(model: Any, n_rows: int, n_features: int) -> dict[str, Any]:
    widths = (16, 32, 64) if n_rows < 1000 else (32, 64, 128)
    return {
        "hidden_layer_sizes": [(width,) * depth for depth in (1, 2) for width in widths],
        "alpha": _log(1e-6, 10),
        "learning_rate_init": _log(1e-4, 3e-2),
    }


_CLASSES: dict[Builder, str] = {
    _logistic: "LogisticRegression",
    _ridge: "Ridge RidgeClassifier",
    _lasso: "Lasso",
    _elastic_net: "ElasticNet",
    _sgd: "SGDClassifier SGDRegressor",
    _linear_svm: "LinearSVC LinearSVR",
    _svm: "SVC SVR",
    _kernel_ridge: "KernelRidge",
    _neighbours: "KNeighborsClassifier KNeighborsRegressor",
    _tree: "DecisionTreeClassifier DecisionTreeRegressor",
    _forest: "RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor",
    _gradient_boosting: "GradientBoostingClassifier GradientBoostingRegressor",
    _hist_boosting: "HistGradientBoostingClassifier HistGradientBoostingRegressor",
    _lightgbm: "LGBMClassifier LGBMRegressor",
    _xgboost: "XGBClassifier XGBRegressor",
    _catboost: "CatBoostClassifier CatBoostRegressor",
    _mlp: "MLPClassifier MLPRegressor",
}
BY_CLASS = {name: builder for builder, names in _CLASSES.items() for name in names.split()}
