"""Every built-in shortcut against separate fits, on drawn grids and on data of every form."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, SelectPercentile
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import has_fit_parameter
from xgboost import XGBClassifier, XGBRegressor

from comparing import against_scikit_learn
from optional import CatBoostClassifier, CatBoostRegressor
from spellings import expecting_deprecated_probability, penalties
from tuner_core.hooks.registry import Registry

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = 440  # so that a fold has enough for every shortcut to be used
DENSE = ["array", "frame", "float32", "rounded"]
ANY = [*DENSE, "sparse"]


class Case(NamedTuple):
    models: list[Any]
    tuned: dict[str, list[Any]]  # some of these values make the grid
    settings: dict[str, list[Any]]  # one value of each holds for the whole grid
    forms: list[str]


def both(module, name, **params):
    return [getattr(module, name + task)(**params) for task in ("Classifier", "Regressor")]


TREE = {
    "max_depth": [None, 30, 9, 6, 2],
    "min_samples_split": [2, 3, 6, 0.05],
    "max_features": ["sqrt", "log2", 2, None, 1.0, 0.3],
    "ccp_alpha": [0.0, 0.003],
    "criterion": ["gini", "entropy", "log_loss", "squared_error"],
}
TREE_SETTINGS = {
    "min_samples_leaf": [1, 3, 0.02],
    "max_leaf_nodes": [None, None, 12],
    "min_impurity_decrease": [0.0, 0.002],
    "class_weight": [None, "balanced", {0: 3}],
}
ROUNDS = {"n_estimators": [5, 3, 1], "max_depth": [30, 12, 8, 2]}
CATBOOST = {"learning_rate": 0.3, "depth": 2, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
CASES = {
    "tree": Case(
        [*both(tree, "DecisionTree"), *both(tree, "ExtraTree")], TREE, TREE_SETTINGS, [*ANY, "missing", "outputs"]
    ),
    "forest": Case(
        [*both(ensemble, "RandomForest", n_estimators=3), *both(ensemble, "ExtraTrees", n_estimators=3)],
        {"n_estimators": [4, 2, 1], **TREE},
        {**TREE_SETTINGS, "bootstrap": [True, False]}
        | {"class_weight": [None, "balanced", "balanced_subsample", {0: 3}]},
        [*ANY, "missing", "outputs"],
    ),
    "bagging": Case(both(ensemble, "Bagging"), {"n_estimators": [4, 2, 1]}, {"max_features": [1.0, 0.6]}, ANY),
    "adaboost": Case(both(ensemble, "AdaBoost"), {"n_estimators": [9, 4, 1]}, {"learning_rate": [1.0, 3.0]}, ANY),
    "gradient_boosting": Case(
        both(ensemble, "GradientBoosting", n_estimators=3),
        ROUNDS,
        {"min_samples_leaf": [1, 25], "max_features": [None, 2], "subsample": [1.0, 0.7]},
        ANY,
    ),
    "hist_gradient_boosting": Case(
        both(ensemble, "HistGradientBoosting", max_iter=3),
        {"max_iter": [5, 3, 1], "max_depth": [None, 12, 6, 2]},
        {"max_features": [1.0, 0.5], "early_stopping": [False, True]},
        [*DENSE, "missing"],
    ),
    "lightgbm": Case(
        [cls(n_estimators=3, verbose=-1, n_jobs=1) for cls in (LGBMClassifier, LGBMRegressor)],
        {**ROUNDS, "max_depth": [-1, 12, 6, 4, 2], "subsample": [1.0, 0.6, 0.8]},
        {"subsample_freq": [0, 0, 1], "colsample_bytree": [1.0, 0.6], "class_weight": [None, "balanced"]},
        [*ANY, "missing"],
    ),
    "xgboost": Case(
        [cls(n_estimators=3, n_jobs=1) for cls in (XGBClassifier, XGBRegressor)],
        {**ROUNDS, "max_depth": [0, 12, 8, None, 2]},
        {"colsample_bynode": [1.0, 0.5], "min_child_weight": [1, 8], "tree_method": ["hist", "approx"]},
        [*ANY, "missing"],
    ),
    **{
        shortcut: Case(
            [CatBoostClassifier(**CATBOOST), CatBoostRegressor(**CATBOOST)], {name: [201, 200, 199, 3]}, {}, DENSE
        )
        for shortcut, name in [("catboost", "iterations"), ("catboost_n_estimators", "n_estimators")]
    },
    "neighbours": Case(
        both(neighbors, "KNeighbors"),
        {
            "n_neighbors": [9, 4, 1],
            "weights": ["uniform", "distance"],
            "metric": ["minkowski", "euclidean", "manhattan"],
            "p": [2, 1],
            "leaf_size": [30, 3],
            "algorithm": ["auto", "ball_tree", "brute"],
        },
        {},
        [*ANY, "outputs"],
    ),
    "svm": Case(
        [svm.SVC(), svm.SVR(), svm.NuSVC(nu=0.3), svm.NuSVR()],
        {
            "C": [0.1, 1, 10],
            "gamma": ["scale", "auto", 0.03, 0],
            "degree": [3, 2],
            "coef0": [0.0, 0.5],
            "max_iter": [-1, 10**6, 30],
        },
        {
            "kernel": ["rbf", "linear", "poly", "sigmoid"],
            "class_weight": [None, "balanced", {0: 3}],
            "probability": [False, False, True],
        },
        ANY,
    ),
    "ridge": Case(
        [linear_model.Ridge()],
        {"alpha": [1e-3, 1, 100]},
        {"fit_intercept": [True, False]},
        [*DENSE, "outputs", "wide"],
    ),
    "lasso": Case(
        [linear_model.ElasticNet(), linear_model.Lasso()],
        {"alpha": [1e-3, 0.1, 100], "l1_ratio": [0.2, 1], "max_iter": [5000, 1000, 2]},
        {"fit_intercept": [True, False], "positive": [False, True]},
        [*DENSE, "wide"],
    ),
    "logistic": Case(
        [linear_model.LogisticRegression()],
        {"max_iter": [1000, 100, 3], **penalties(1.0, 0.1), "l1_ratio": [0.0, 1.0]},
        {"solver": ["lbfgs", "saga", "newton-cg", "newton-cholesky"], "penalty": ["l2", None]},
        ANY,
    ),
    "descent": Case(
        [*both(linear_model, "SGD"), svm.LinearSVC(), svm.LinearSVR(), linear_model.Perceptron()],
        {"max_iter": [1000, 300, 3], "l1_ratio": [0.15, 0.8], "power_t": [0.25, 0.5]},
        {"learning_rate": ["invscaling", "adaptive"], "eta0": [0.01], "class_weight": [None, "balanced"]},
        ANY,
    ),
    "mlp": Case(
        both(neural_network, "MLP", hidden_layer_sizes=4, max_iter=5, tol=0.05, n_iter_no_change=3),
        {"max_iter": [20, 10, 5, 2], "learning_rate": ["constant", "invscaling"], "beta_1": [0.9, 0.5]},
        {"solver": ["adam", "sgd", "lbfgs"], "early_stopping": [False, True], "shuffle": [True, False]},
        [*ANY, "outputs"],
    ),
    "pca": Case(
        [PCA()],
        {"n_components": [None, 5, 2, 0.7]},
        {"svd_solver": ["auto", "full", "covariance_eigh", "randomized"], "whiten": [False, True]},
        [*DENSE, "wide"],
    ),
    "best_columns": Case([SelectKBest(), SelectPercentile()], {"k": [1, 4, "all", 9], "percentile": [20, 70]}, {}, ANY),
    "vectoriser": Case(
        [TfidfVectorizer(), CountVectorizer()],
        {
            "min_df": [1, 3, 0.05],
            "max_df": [1.0, 0.3, 40],
            "max_features": [None, 12, 40],
            "binary": [False, True],
            "norm": ["l2", None],
            "sublinear_tf": [False, True],
        },
        {"ngram_range": [(1, 1), (1, 2), (2, 3)], "analyzer": ["word", "char_wb", str.split]},
        ["text"],
    ),
    "one_hot": Case(
        [OneHotEncoder(handle_unknown="ignore")],
        {
            "min_frequency": [None, 8, 0.1],
            "max_categories": [None, 3],
            "drop": [None, "first"],
            "handle_unknown": ["ignore", "infrequent_if_exist"],
        },
        {"sparse_output": [True, False]},
        ["words", "categories", "objects"],
    ),
}


def make_data(form, n_classes, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, 230 if form == "wide" else 6))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=ROWS)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    words = pd.DataFrame(np.char.add("w", (np.abs(X) ** 2 * 6).astype(int).astype(str)))
    gappy = words.astype(object).mask(X < -2)
    forms = {
        "frame": lambda: pd.DataFrame(X).add_prefix("x"),
        "float32": lambda: X.astype(np.float32),
        "rounded": X.round,
        "sparse": lambda: sparse.csr_matrix(np.where(np.abs(X) > 0.6, X, 0)),
        "missing": lambda: np.where(rng.random(X.shape) < 0.2, np.nan, X),
        "text": lambda: words.agg(" ".join, axis=1).tolist(),
        "words": gappy.infer_objects,
        "categories": lambda: gappy.astype("category"),
        "objects": gappy.to_numpy,
    }
    return forms.get(form, X.copy)(), np.column_stack([y > 0, X[:, 3] > 0]).astype(int) if form == "outputs" else y


def known_to(model, values):
    return {name: one for name, one in values.items() if name in model.get_params() or "CatBoost" in repr(type(model))}


def own_model(model, X, y):
    """Gets the candidate's own model, where a named metric gets only predictions."""
    return -np.mean(np.abs(np.reshape(model.predict(X), np.shape(y)) - y))


def test_every_built_in_shortcut_has_a_case():
    assert set(Registry().catalogue("shortcut")) == set(CASES)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@settings(max_examples=6, phases=[Phase.generate])
@given(rng=st.randoms(use_true_random=True))
def test_it_gives_the_scores_of_separate_fits(name, rng):
    case = CASES[name]
    model, form = clone(rng.choice(case.models)), rng.choice(case.forms)
    chosen = {key: rng.choice(values) for key, values in {"random_state": [0, 7], **case.settings}.items()}
    model.set_params(**known_to(model, chosen))
    tuned = known_to(model, case.tuned)
    names = rng.sample(sorted(tuned), min(len(tuned), 3))
    grid = {key: rng.sample(tuned[key], min(len(tuned[key]), 2 + (key == names[0]))) for key in names}
    grid |= {"criterion": [model.criterion, *grid["criterion"][:1]]} if "criterion" in grid else {}
    prefix = ""
    if not hasattr(model, "predict"):
        model = Pipeline([("step", model), ("model", linear_model.LogisticRegression(tol=0.01))])
        prefix = "step__"
    # Some candidates set only one parameter, and so may share a group with those that set more.
    grid = [{prefix + key: grid[key] for key in some} for some in (names[:1], names)[rng.randrange(2) :]]
    n_classes = rng.choice([2, 3]) if is_classifier(model) else 0
    X, y = make_data(form, n_classes, rng.randrange(1000))
    metrics = ["accuracy" if n_classes else "neg_mean_squared_error"]
    if n_classes == 2 and form != "outputs":
        metrics.append("roc_auc")
    if n_classes and form != "outputs" and hasattr(model, "predict_proba") and rng.random() < 0.7:
        metrics.append("neg_log_loss")
    is_weighted = has_fit_parameter(model, "sample_weight") and rng.random() < 0.4
    scoring = {metric: metric for metric in metrics}
    if not is_weighted and rng.random() < 0.5:
        scoring["own"] = own_model
    params = {"sample_weight": (np.arange(ROWS) % 4 + rng.choice([0, 0.1])).astype(np.float32)} if is_weighted else {}
    note(f"{model}, {grid}, {form}, {list(scoring)}, weighted: {is_weighted}")
    with expecting_deprecated_probability(model):
        against_scikit_learn(model, grid, X, y, params, scoring=scoring, return_train_score=rng.random() < 0.3)
