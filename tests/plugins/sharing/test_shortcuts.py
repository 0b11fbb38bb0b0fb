"""One fit that answers for several candidates."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import ensemble, model_selection
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

import tuner_core
from comparing import FEATURES, LABELS, against_no_sharing, against_scikit_learn, assert_same_scores, offering
from models import TWO_JOBS, Noisy, Toy, X, Y
from tuner_core import GridSearchCV, SharedFit, tune
from tuner_plugins.sharing.columns import PCAComponents

pytestmark = pytest.mark.filterwarnings("ignore")


def inspecting(pipeline, X, y):
    """Looks inside the pipeline, as only a real one allows."""
    return pipeline.score(X, y) + pipeline["scale"].mean_[0] + getattr(pipeline[-1], "feature_importances_", [0])[0]


SHORTCUTS = [
    *(
        (getattr(ensemble, name + task)(random_state=0, **params), "max_iter" if "Hist" in name else "n_estimators")
        for task in ("Classifier", "Regressor")
        for name, params in [
            ("RandomForest", {}),
            ("ExtraTrees", {"bootstrap": True}),
            ("Bagging", {"max_features": 0.7}),
            ("AdaBoost", {}),
            ("GradientBoosting", {"subsample": 0.7, "n_iter_no_change": 2, "learning_rate": 0.9}),
            ("HistGradientBoosting", {"min_samples_leaf": 2, "early_stopping": True, "n_iter_no_change": 2}),
        ]
    ),
    *(
        (cls(min_child_samples=2, colsample_bytree=0.7, verbose=-1, n_jobs=1), "n_estimators")
        for cls in (LGBMClassifier, LGBMRegressor)
    ),
    *((cls(subsample=0.7, n_jobs=1), "n_estimators") for cls in (XGBClassifier, XGBRegressor)),
    *(
        (cls(weights=weights, algorithm=algorithm), "n_neighbors")
        for cls in (KNeighborsClassifier, KNeighborsRegressor)
        for weights in ("uniform", "distance")
        for algorithm in ("auto", "brute")
    ),
]


@pytest.mark.parametrize(("model", "name"), SHORTCUTS, ids=lambda value: type(value).__name__)
def test_one_fit_gives_the_scores_of_separate_fits(model, name):
    named = ["accuracy", "neg_log_loss", "roc_auc_ovr"] if is_classifier(model) else ["r2", "neg_max_error"]
    scoring = {one: one for one in named} | {"inspecting": inspecting}
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    result = against_scikit_learn(pipeline, {f"model__{name}": [1, 12, 3, 7]}, FEATURES, LABELS, scoring=scoring)
    assert (result.n_fits, result.n_shared) == (2, 6)
    assert "6 by sharing" in repr(result)


def test_neighbours_across_the_switch_to_brute_force_and_past_the_rows():
    against_scikit_learn(KNeighborsClassifier(), {"n_neighbors": range(50)}, FEATURES, LABELS, scoring="neg_log_loss")


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(oob_score=True, random_state=0),
        LGBMClassifier(boosting_type="dart", verbose=-1, n_jobs=1),
        XGBClassifier(booster="gblinear", n_jobs=1),
    ],
)
def test_what_isnt_exact_is_fitted_plainly(model):
    assert against_scikit_learn(model, {"n_estimators": [2, 4]}, FEATURES, LABELS).n_fits == 4


def predicting(model, X, y):
    """Gets a model of its own, where a named metric gets only predictions."""
    return -np.abs(model.predict(X) - y).mean()


# The fold trains on all towns and scores half of them, whose codes therefore differ.
TOWNS = np.append(np.arange(100) % 20 * 2, np.arange(100) % 40)
CATEGORIES = {
    "text": [f"t{town:02}" for town in TOWNS],
    "dates": pd.Timestamp("2020") + pd.to_timedelta(TOWNS, unit="D"),
}
WITH_CATEGORIES = [
    (XGBRegressor(enable_categorical=True, n_jobs=1), "n_estimators", "text"),
    (
        LGBMRegressor(min_child_samples=1, min_data_per_group=1, min_data_in_bin=1, cat_smooth=0, verbose=-1),
        "n_estimators",
        "text",
    ),
    (ensemble.HistGradientBoostingRegressor(min_samples_leaf=1), "max_iter", "text"),
    (ensemble.HistGradientBoostingRegressor(min_samples_leaf=1), "max_iter", "dates"),
]
if "categorical_features" in ensemble.RandomForestRegressor().get_params():
    forest = ensemble.RandomForestRegressor(categorical_features="from_dtype", random_state=0)
    WITH_CATEGORIES.append((forest, "n_estimators", "text"))


@pytest.mark.parametrize(("model", "name", "kind"), WITH_CATEGORIES, ids=lambda value: type(value).__name__)
@pytest.mark.parametrize("scoring", ["r2", "neg_max_error", None, predicting])
def test_categories_that_differ_between_the_folds(model, name, kind, scoring):
    pipeline = Pipeline([("cast", FunctionTransformer(lambda frame: frame.astype("category"))), ("model", model)])
    frame, y = pd.DataFrame({"town": CATEGORIES[kind]}), np.sin(TOWNS)
    fold = [(np.arange(100, 200), np.arange(100))]
    result = against_scikit_learn(pipeline, {f"model__{name}": [2, 5, 9]}, frame, y, scoring=scoring, cv=fold)
    assert result.n_fits == 1 or scoring is predicting


@pytest.mark.parametrize(("model", "name"), SHORTCUTS, ids=lambda value: type(value).__name__)
def test_unusual_rows(model, name):
    grid = {name: [1, 4, 2]}
    against_scikit_learn(model, grid, FEATURES.astype(np.float32), LABELS)
    against_scikit_learn(
        model, grid, FEATURES[:40].tolist(), LABELS[:40], cv=[(np.arange(39), [39])], scoring="neg_max_error"
    )
    tags = model.__sklearn_tags__().input_tags
    if tags.sparse:
        against_scikit_learn(model, grid, sparse.csr_matrix(FEATURES), LABELS)
    if name == "n_neighbors":
        model = sklearn.clone(model).set_params(metric="nan_euclidean")
    if tags.allow_nan or name == "n_neighbors":
        missing = np.random.default_rng(0).random(FEATURES.shape) < 0.45
        against_scikit_learn(model, grid, np.where(missing, np.nan, FEATURES), LABELS, scoring="neg_mean_squared_error")


def test_bagged_pipelines_are_shared():
    model = ensemble.BaggingRegressor(make_pipeline(StandardScaler(), Ridge()), random_state=0)
    assert against_scikit_learn(model, {"n_estimators": [1, 2, 3]}, FEATURES, LABELS).n_fits == 2


def test_members_whose_predictions_keep_state_are_fitted_plainly():
    member = make_pipeline(Noisy("own"), Ridge())
    model = ensemble.BaggingRegressor(member, random_state=0)
    assert against_scikit_learn(model, {"n_estimators": [1, 2, 3]}, FEATURES, LABELS).n_fits == 6


def test_rounds_of_lightgbm_that_find_no_split():
    model = LGBMRegressor(subsample=0.5, subsample_freq=1, min_child_samples=11, verbose=-1, n_jobs=1)
    assert sklearn.clone(model).fit(FEATURES[:45], LABELS[:45]).booster_.current_iteration() < 100
    against_scikit_learn(model, {"n_estimators": [5, 20, 100]}, FEATURES, LABELS)


def test_histogram_boosting_that_stops_early_by_a_scorer():
    model = ensemble.HistGradientBoostingRegressor(
        early_stopping=True, scoring="r2", min_samples_leaf=2, random_state=0
    )
    against_scikit_learn(model, {"max_iter": [1, 3, 9]}, FEATURES, LABELS, scoring=predicting)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, bool])
def test_neighbours_with_narrow_targets(dtype):
    against_scikit_learn(KNeighborsRegressor(), {"n_neighbors": [3, 7]}, X, X[:, 0].astype(dtype) * (Y == 1))


def test_a_forest_that_draws_from_the_global_generator():
    space = {"n_estimators": [1, 2, 3], "random_state": [None]}
    against_no_sharing(ensemble.RandomForestClassifier(), space, X, Y, scoring=lambda *_: np.random.random())


class Together:
    """Does all the work of a group before it yields anything, as a shared kernel matrix would."""

    def parameters(self, estimator):
        return ["a", "b", "fault"] if isinstance(estimator, Toy) else []

    def fit(self, estimators, X, y):
        fitted = [estimator.fit(X, y) for estimator in estimators]
        for place, model in enumerate(fitted):
            yield SharedFit(model, fitted=place == 0)


def test_a_group_may_differ_in_any_parameters(backend):
    result = tune(Toy(), {"a": [1, 3], "b": [0.1, 0.5]}, X, Y, cv=2, plugins=offering(Together), backend=backend)
    assert (result.n_fits, result.n_shared) == (2, 6)
    assert result.to_frame(times=False).equals(
        tune(Toy(), {"a": [1, 3], "b": [0.1, 0.5]}, X, Y, cv=2).to_frame(times=False)
    )


@pytest.mark.parametrize("fault", ["raise", "exit", "hang"])
@pytest.mark.slow
def test_a_member_that_fails_a_whole_group_fails_alone(fault):
    options = {"cv": "holdout", "plugins": offering(Together), "backend": TWO_JOBS, "fit_timeout": 2}
    result = tune(Toy(), {"fault": [None, fault, "none"]}, X, Y, **options)
    assert [trial.status for trial in result.trials] == ["complete", "failed", "complete"]


def fail(*arguments):
    raise AttributeError("no such thing")


def yield_one(self, estimators, X, y):
    yield SharedFit(estimators[0].fit(X, y))


def yielding(**fields):
    return lambda self, estimators, X, y: (SharedFit(one.fit(X, y), **fields) for one in estimators)


@pytest.mark.parametrize(
    "fault",
    [
        {"__init__": fail},
        {"parameters": fail},
        {"parameters": property(fail)},
        {"fit": fail},
        {"fit": yield_one},
        {"fit": lambda self, estimators, X, y: iter(estimators)},
        {"fit": yielding(predict=fail)},
        {"fit": yielding(build=fail)},
        {"fit": lambda self, estimators, X, y: map(SharedFit, estimators)},
        {"fit": yielding(predict=lambda method, X: np.zeros(1))},
    ],
)
def test_a_broken_shortcut_is_logged_and_skipped(fault, caplog):
    plugins = offering(type("Broken", (Together,), fault))
    against_no_sharing(Toy(), {"a": [1, 2, 3]}, X, Y, plugins=plugins, scoring="accuracy", fallbacks=1)
    assert "shortcut 'mine'" in caplog.text


def test_a_comparison_fails_if_the_search_falls_back_unexpectedly():
    plugins = offering(type("Broken", (Together,), {"fit": fail}))
    with pytest.raises(AssertionError, match=r"Expected 0 fallbacks.*no such thing"):
        against_no_sharing(Toy(), {"a": [1, 2, 3]}, X, Y, plugins=plugins, scoring="accuracy")


def test_an_estimators_own_error_is_not_blamed_on_the_shortcut():
    space = {"n_estimators": [1, 2], "max_depth": [-1, 1]}
    result = against_no_sharing(ensemble.RandomForestClassifier(), space, FEATURES, LABELS)
    assert [trial.status for trial in result.trials] == ["failed"] * 2 + ["complete"] * 2


@pytest.mark.parametrize(("cls", "limits"), [(Ridge, [None]), (Lasso, [1000]), (Lasso, [1000, 500])])
def test_a_linear_model_that_centres_in_place_scores_as_one_that_copies(cls, limits):
    rows = np.random.default_rng(0).normal(3, size=(440, 4)).astype(np.float32)
    grid = {"model__alpha": [0.01, 0.1], "model__max_iter": limits}
    # The lasso writes only into rows that are stored by columns.
    steps = [("step", FunctionTransformer(np.asfortranarray))]
    ours, theirs = (
        search(Pipeline([*steps, ("model", cls(copy_X=copies))]), grid, cv=2, return_train_score=True)
        for search, copies in [(GridSearchCV, False), (model_selection.GridSearchCV, True)]
    )
    assert_same_scores(ours.fit(rows, rows.sum(axis=1)), theirs.fit(rows, rows.sum(axis=1)))


@pytest.mark.parametrize("shape", [(60, 80), (40, 20), (120, 5)], ids=["wide", "square", "tall"])
@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh", "randomized", "arpack"])
def test_the_likelihood_of_a_shared_pca(shape, solver):
    rows = np.random.default_rng(0).normal(size=shape)
    against_scikit_learn(PCA(svd_solver=solver, random_state=0), {"n_components": [1, 2, 3, 0.5]}, rows, None)


@pytest.mark.parametrize("shape", [(8, 12), (8, 8), (12, 8), (90, 8)], ids=str)
@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh"])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_shared_pca_has_every_attribute_of_a_plain_one(shape, solver, whiten, dtype):
    rows = np.random.default_rng(0).normal(size=shape).astype(dtype)
    counts = [None, 8, 7, 3, 1, 0.5, 1 - 1e-12]
    candidates = [PCA(count, svd_solver=solver, whiten=whiten) for count in counts]
    fits = PCAComponents().fit(sklearn.clone(candidates), rows, None)
    for candidate, shared in zip(candidates, fits, strict=True):
        if shared is None:
            assert (solver, shape) == ("covariance_eigh", (8, 12))
        else:
            np.testing.assert_equal(vars(shared.model), vars(candidate.fit(rows)))


@pytest.mark.skipif("categorical_features" not in DecisionTreeClassifier().get_params(), reason="new in 1.10")
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        ensemble.RandomForestClassifier(3),
        ensemble.RandomForestRegressor(3),
        ensemble.ExtraTreesClassifier(3),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize(("categorical", "kind"), [("from_dtype", "text"), (["town"], "numbers")], ids=str)
def test_trees_that_encode_categories_themselves(model, categorical, kind):
    towns = CATEGORIES["text"] if kind == "text" else 100 - TOWNS
    frame = pd.DataFrame({"town": pd.Categorical(towns), "x": np.cos(np.arange(200))})
    labels = (np.sin(TOWNS) + frame["x"] > 0).astype(int)
    model = sklearn.clone(model).set_params(categorical_features=categorical, random_state=0)
    grid = {"max_depth": [None, 30, 2], "ccp_alpha": [0, 0.02]}
    if "n_estimators" in model.get_params():
        grid["n_estimators"] = [2, 3]
    scoring = {"named": "neg_mean_squared_error", "own": predicting}
    result = against_scikit_learn(model, grid, frame, labels, scoring=scoring, error_score="raise")
    assert result.n_fits <= 4


@pytest.mark.parametrize("library", [(LGBMRegressor, LGBMClassifier), (XGBRegressor, XGBClassifier)])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_boosters_share_bins_and_one_pass_through_their_trees_bit_for_bit(library, n_classes, monkeypatch, caplog):
    monkeypatch.setattr("tuner_plugins.sharing.boosters._MIN_ROWS_SAVED", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    y = X[:, 0] + rng.normal(size=400)
    y = np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y
    model = library[n_classes > 0](n_jobs=1, verbosity=-1 if LGBMRegressor in library else 0, random_state=0)
    grid = {"n_estimators": [1, 2, 6, 9], "colsample_bytree": [0.5, 1.0], "max_bin": [8, 32]}
    options = {"cv": 2, "refit": False, "scoring": "neg_log_loss" if n_classes else "r2"}
    ours = tuner_core.GridSearchCV(model, grid, **options).fit(X, y)
    theirs = model_selection.GridSearchCV(model, grid, **options).fit(X, y)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=1e-15)
    assert not caplog.records
