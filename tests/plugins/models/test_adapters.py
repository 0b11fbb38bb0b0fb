"""Adapters: the metric follows the objective, offsets and queries are honoured, and the refit is the winner."""

from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import metrics
from sklearn.cluster import DBSCAN, KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_blobs, make_classification, make_regression
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
    VotingRegressor,
)
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tuner_core import GridSearchCV, ModelAdapter, Objective, Real, hookimpl, tune
from tuner_core.testing import check_adapter
from tuner_plugins.models.catboost import CatBoost
from tuner_plugins.models.histogram_boosting import HistogramBoosting
from tuner_plugins.models.lightgbm import LightGBM
from tuner_plugins.models.xgboost import XGBoost

pytestmark = pytest.mark.filterwarnings("ignore")
quick = partial(tune, cv=2)
rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
EXPOSURE = rng.uniform(20, 200, 400)
COUNTS = 1 + rng.poisson(EXPOSURE * np.exp(-2 + 0.6 * X[:, 0]))


def light(kind="Regressor", **params):
    return getattr(lgb, f"LGBM{kind}")(**{"n_estimators": 5, "verbose": -1, "n_jobs": 1} | params)


def extreme(kind="Regressor", **params):
    return getattr(xgb, f"XGB{kind}")(**{"n_estimators": 5, "n_jobs": 1, "max_depth": 2} | params)


def cat(kind="Regressor", **params):
    quiet = {"iterations": 5, "depth": 2, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return getattr(pytest.importorskip("catboost"), f"CatBoost{kind}")(**quiet | params)


@pytest.mark.parametrize(
    ("adapter", "make"),
    [
        (LightGBM, partial(light, n_estimators=50, early_stopping_rounds=2)),
        (XGBoost, partial(extreme, "Classifier", n_estimators=50, early_stopping_rounds=2)),
        (CatBoost, partial(cat, iterations=50, od_wait=2)),
        (HistogramBoosting, partial(HistGradientBoostingClassifier, early_stopping=True, max_iter=20)),
        (LightGBM, light),
    ],
)
def test_built_in_adapters_pass_the_check(adapter, make):
    check_adapter(adapter(), make())


def prepare_refit_without_rounding(self, model, params, learnt, *_):
    model.set_params(n_estimators=learnt["n_rounds"], early_stopping_rounds=None)
    return params


def fit_without_params(self, model, train, stop):
    return LightGBM().fit_with_stopping(model, train._replace(params={}), stop)


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ({"applies": lambda *_: True}, "dummies"),
        ({"clone": lambda self, model: model}, "no copy"),
        ({"prepare_refit": lambda self, model, params, *_: params}, "still stops early"),
        (
            {"fit_with_stopping": lambda self, model, train, _: LightGBM().fit_with_stopping(model, train, train)},
            "read",
        ),
        ({"fit_with_stopping": fit_without_params}, "weights would be lost"),
        ({"prepare_refit": lambda *_: None}, "must return the fit parameters"),
        ({"prepare_refit": prepare_refit_without_rounding}, "must round"),
        ({"most_rounds": lambda *_: ("no_such", 5)}, "no parameter"),
        ({"synonyms": lambda *_: {"other"}}, "must include"),
        ({"objective": lambda *_: Objective("no_such")}, "Unknown scorer"),
    ],
)
def test_the_check_names_the_broken_rule(fault, rule):
    with pytest.raises(AssertionError, match=rule):
        check_adapter(type("Faulty", (LightGBM,), fault)(), light(early_stopping_rounds=2))


class Shrunk(ModelAdapter):
    def applies(self, model):
        return isinstance(model, Ridge)

    def set_threads(self, model, count):
        model.set_params(alpha=1e9)

    @hookimpl
    def tuner_adapters(self):
        return {"shrunk": Shrunk}


def test_an_adapter_of_your_own_reaches_the_workers(backend):
    assert quick(Ridge(), {}, X, COUNTS, plugins=[Shrunk()], backend=backend, refit=False).cv_score < 0


# The metric


@pytest.mark.parametrize(
    "make",
    [
        partial(light, objective="quantile", alpha=0.8),
        partial(light, application="Quantile", alpha=0.8),
        lambda: VotingRegressor([("one", QuantileRegressor(quantile=0.8))]),
        partial(extreme, objective="reg:quantileerror", quantile_alpha=0.8),
        partial(cat, loss_function="Quantile:alpha=0.8"),
        partial(HistGradientBoostingRegressor, loss="quantile", quantile=0.8, max_iter=3),
        partial(GradientBoostingRegressor, loss="quantile", alpha=0.8, n_estimators=3),
        lambda: TransformedTargetRegressor(
            make_pipeline(QuantileRegressor(quantile=0.8)), func=np.log, inverse_func=np.exp
        ),
    ],
)
def test_a_quantile_model_is_scored_at_its_own_level_beside_the_best_constant(make):
    result = quick(make(), {}, X, COUNTS)
    truth, rest = COUNTS[result.test_index], np.delete(COUNTS, result.test_index)
    loss = partial(metrics.mean_pinball_loss, truth, alpha=0.8)
    assert -result.test_score == pytest.approx(loss(result.best_estimator.predict(X[result.test_index])))
    assert -result.baseline_score == pytest.approx(loss(np.full(len(truth), np.quantile(rest, 0.8))), rel=0.02)


@pytest.mark.parametrize(
    ("make", "space", "metric"),
    [
        (partial(light, objective="mae"), {}, "neg_mean_absolute_error"),
        (partial(extreme, objective="count:poisson"), {}, "neg_mean_poisson_deviance"),
        (partial(cat, loss_function="Tweedie:variance_power=1.2"), {}, "neg_mean_tweedie_deviance"),
        (light, {"objective": ["poisson"]}, "neg_mean_poisson_deviance"),
        (light, {"objective": ["l1", "l2"]}, "r2"),
        (partial(light, objective="mape"), {}, "relative_error"),
        (lambda: [KMeans(2)], {"n_clusters": [2]}, "calinski_harabasz"),
        (partial(KMeans, 2), {"n_init": [1]}, "score"),
        (partial(KMeans, 2), {"n_clusters": [2]}, "calinski_harabasz"),
    ],
)
def test_the_metric_follows_the_objective(make, space, metric):
    assert quick(make(), space, X, COUNTS, refit=False).metric == metric


@pytest.mark.parametrize(
    ("make", "space"),
    [
        (partial(light, objective="quantile"), {"alpha": Real(0.1, 0.9)}),
        (light, {"objective": ["l2", "quantile"]}),
        (partial(extreme, objective="survival:cox"), {}),
        (partial(extreme, objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), {}),
        (partial(cat, "Ranker"), {}),
        (lambda: VotingRegressor([("mean", Ridge()), ("high", QuantileRegressor(quantile=0.9))]), {}),
        (
            lambda: TransformedTargetRegressor(light(objective="quantile"), func=np.negative, inverse_func=np.negative),
            {},
        ),
        (lambda: make_pipeline(StandardScaler(), KMeans()), {"standardscaler": [StandardScaler(), "passthrough"]}),
        (partial(cat, loss_function="Expectile:alpha=0.9"), {}),
    ],
)
def test_an_objective_without_one_fair_metric_is_refused(make, space):
    with pytest.raises(ValueError, match="scoring=") as caught:
        quick(make(), space, X, COUNTS)
    assert not hasattr(caught.value, "result")


@pytest.mark.parametrize("scoring", ["auto", "silhouette", "neg_davies_bouldin"])
def test_the_number_of_clusters_is_found(scoring):
    rows, _ = make_blobs(200, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    model = make_pipeline(StandardScaler(), KMeans(n_init=2))
    assert quick(model, {"kmeans__n_clusters": range(2, 6)}, rows, scoring=scoring).best_params == {
        "kmeans__n_clusters": 3
    }
    if scoring != "auto":
        assert quick(DBSCAN(), {"eps": [0.5, 2]}, rows, scoring=scoring).best_params == {"eps": 2}


def test_labels_that_a_detector_would_read_backwards_are_refused():
    is_outlier = np.arange(400) < 20
    search = partial(quick, IsolationForest(n_estimators=10), {}, X * np.where(is_outlier, 5, 1)[:, None])
    with pytest.raises(ValueError, match=r"np.where\(y == 1, -1, 1\)"):
        search(is_outlier * 1, scoring="roc_auc")
    assert search(np.where(is_outlier, -1, 1), scoring="roc_auc").cv_score > 0.8
    flipped = metrics.make_scorer(lambda y, predicted: metrics.f1_score(y, predicted == -1))
    assert search(is_outlier * 1, scoring=flipped).cv_score > 0.3


# Offsets and queries


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (partial(light, objective="poisson", n_estimators=40, num_leaves=3), "init_score"),
        (partial(extreme, objective="count:poisson", n_estimators=40), "base_margin"),
        (partial(cat, loss_function="Poisson", iterations=40), "baseline"),
    ],
)
def test_offsets_reach_the_predictions(make, name):
    model = make_pipeline(StandardScaler(), make())
    step = model.steps[-1][0]
    options = {"fit_params": {f"{step}__{name}": np.log(EXPOSURE) - 2}, "scoring": "r2"}
    result = quick(model, {f"{step}__learning_rate": [1e-4, 0.1]}, X, COUNTS, **options)
    assert min(result.cv_score, result.test_score, result.untuned_score) > 0.75  # X alone explains under 0.6
    predicted = result.oof_predictions()
    assert metrics.r2_score(COUNTS[predicted.index], predicted) > 0.75
    for more in {"refit": "ensemble"}, {"test": (X, COUNTS)}:
        with pytest.raises(ValueError, match=f"offsets|{name}"):
            quick(model, {}, X, COUNTS, **options | more)


@pytest.mark.parametrize(("n_classes", "scoring"), [(2, "neg_log_loss"), (2, "accuracy"), (3, "neg_log_loss")])
def test_offsets_of_a_classifier(n_classes, scoring):
    y = np.arange(400) % n_classes
    offsets = 6.0 * y - 3 if n_classes == 2 else 6.0 * np.eye(3)[y]
    result = quick(light("Classifier"), {}, X, y, fit_params={"init_score": offsets}, scoring=scoring)
    assert result.test_score > (0.99 if scoring == "accuracy" else -0.1)


def test_a_drop_in_leaves_offsets_as_scikit_learn_does():
    search = GridSearchCV(extreme(objective="count:poisson"), {}, cv=2).fit(X, COUNTS, base_margin=np.log(EXPOSURE))
    assert search.best_score_ < 0


@pytest.mark.parametrize(("make", "name"), [(partial(extreme, "Ranker"), "qid"), (partial(cat, "Ranker"), "group_id")])
def test_queries_stay_whole(make, name, tmp_path):
    queries, sizes = np.arange(400) // 8, set()

    def scorer(model, X, y):
        sizes.update(np.unique(queries[X.index], return_counts=True)[1])
        return np.corrcoef(model.predict(X), y)[0, 1]

    search = partial(quick, make(), {}, pd.DataFrame(X), COUNTS // 20, fit_params={name: queries}, scoring=scorer)
    assert search().test_score > 0.3
    search(store=tmp_path / "run.db")  # which has probes
    assert sizes == {8}
    with pytest.raises(ValueError, match=f"doesn't get {name}"):
        search(scoring=None)
    with pytest.raises(ValueError, match="divides"):
        search(groups=np.arange(400) // 4)


def test_the_sizes_of_queries_are_refused():
    with pytest.raises(ValueError, match="sizes of the queries"):
        quick(light("Ranker"), {}, X, COUNTS, fit_params={"group": [8] * 50}, scoring="r2")


# The refit


def test_catboost_is_refitted_with_the_defaults_of_its_folds():
    model = cat("Classifier", iterations=300, od_wait=2, learning_rate=0.5, cat_features=["shop"])
    table = pd.DataFrame({"shop": (COUNTS % 5).astype(str), "size": X[:, 0]})
    used = quick(model, {}, table, COUNTS > 15).best_estimator.get_all_params()
    assert used["iterations"] < 200
    assert (used["max_ctr_complexity"], used["leaf_estimation_iterations"]) == (4, 10)


@pytest.mark.parametrize(("make", "name"), [(light, "init_model"), (extreme, "xgb_model"), (cat, "init_model")])
def test_the_rounds_of_a_model_that_is_continued_are_not_run_again(make, name):
    rounds = "iterations" if make is cat else "n_estimators"
    earlier = make(**{rounds: 30}, learning_rate=1e-3).fit(X, COUNTS)
    result = quick(make(early_stopping_rounds=9, learning_rate=0.1), {}, X, COUNTS, fit_params={name: earlier})
    assert result.best_estimator.get_params()[rounds] == 5


def test_callbacks_are_left_as_they_were_given():
    stopper = lgb.early_stopping(2, verbose=False)
    rates = lgb.reset_parameter(learning_rate=[0.5] * 40)
    space = {"boosting_type": ["dart", "gbdt"]}
    select = lambda trials: trials[1]  # noqa: E731
    result = quick(light(n_estimators=40), space, X, COUNTS, fit_params={"callbacks": [stopper, rates]}, select=select)
    assert result.best_estimator.n_estimators < 30
    assert stopper.enabled
    assert len(rates.kwargs["learning_rate"]) == 40


@pytest.mark.parametrize(
    "make",
    [
        partial(light, "Classifier", is_unbalance=True),
        partial(light, "Classifier", class_weight="balanced"),
        partial(light, "Classifier", scale_pos_weight=19),
    ],
)
def test_rows_to_stop_by_carry_the_class_weights(make):
    rows, y = make_classification(2000, 6, n_informative=4, weights=[0.95], class_sep=1.5, random_state=1)
    model = make(n_estimators=30, num_leaves=4, learning_rate=0.05, early_stopping_rounds=3)
    assert quick(model, {}, rows, y, scoring="roc_auc", refit=False).trials[0].mean("n_rounds") > 10


def test_histogram_boosting_stops_by_other_groups_and_is_left_alone_without_any():
    day = np.repeat(np.arange(40), 10)
    rows = X[day] + rng.normal(0, 0.02, (400, 3))
    y = rows[:, 0] + rng.normal(0, 1.5, 40)[day]
    model = HistGradientBoostingRegressor(early_stopping=True, max_iter=60, n_iter_no_change=3, min_samples_leaf=5)
    assert quick(model, {}, rows, y, groups=day).best_estimator.n_iter_ < 30
    assert quick(model, {}, rows, y).best_estimator.early_stopping is True
    assert quick(model, {}, rows, y, groups=day // 14).best_estimator.early_stopping is True  # a fold has one group
    with pytest.raises(ValueError, match=r"X_val.*standardscaler"):
        params = {"histgradientboostingregressor__X_val": rows}
        quick(make_pipeline(StandardScaler(), model, transform_input=None), {}, rows, y, fit_params=params)


def test_histogram_boosting_doesnt_begin_to_stop_in_the_refit():
    rows, y = make_regression(10_100, 1, random_state=0)
    result = quick(HistGradientBoostingRegressor(max_iter=2), {}, rows, y, test_size=None)
    assert not result.best_estimator.do_early_stopping_
