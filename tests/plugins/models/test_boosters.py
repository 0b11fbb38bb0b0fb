"""LightGBM, XGBoost and CatBoost get the parameters that were asked for, and one thread."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier

from models import TWO_JOBS
from optional import CatBoostClassifier, CatBoostRegressor
from tuner_core import GridSearchCV, tune
from tuner_plugins.models.catboost import CatBoost

X, Y = make_classification(120, 5, random_state=0)
TOWNS = pd.DataFrame({"town": np.array(list("abc"))[np.arange(120) % 3], "x": X[:, 0]})
WEIGHTS = np.arange(120) % 4 + 1.0


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def light(**params):
    return LGBMClassifier(**{"n_estimators": 4, "verbose": -1, "n_jobs": 1} | params)


def extreme(**params):
    return XGBClassifier(**{"n_estimators": 4, "n_jobs": 1} | params)


def cat(**params):
    return CatBoostClassifier(**{"iterations": 4, "verbose": 0, "thread_count": 1} | params)


def piped(model):
    return Pipeline([("first", FunctionTransformer()), ("last", model)])


def search(model, space, X=X, **options):
    options = {"cv": 2, "scoring": "neg_log_loss", "error_score": "raise", "backend": "serial"} | options
    return tune(model, space, X, Y, **options)


def scores(result):
    return [trial.mean_score for trial in result.trials]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "given", "name", "values"),
    [
        (light, {"num_iterations": 9}, "n_estimators", [2, 3]),
        (light, {"num_round": 9}, "num_trees", [2, 3]),
        (light, {"min_data_in_leaf": 30}, "min_child_samples", [2, 9]),
        (light, {"learning_rate": 0.9}, "eta", [0.1, 0.2]),
        (light, {"seed": 9, "colsample_bytree": 0.4}, "random_state", [1, 2]),
        (extreme, {"learning_rate": 0.9}, "eta", [0.1, 0.2]),
        (extreme, {"eta": 0.9}, "learning_rate", [0.1, 0.2]),
        (extreme, {"reg_lambda": 90}, "lambda", [1, 9]),
        (extreme, {"min_split_loss": 90}, "gamma", [0, 4]),
        (cat, {"max_depth": 5}, "depth", [1, 2]),
        (cat, {"random_seed": 5}, "random_state", [1, 2]),
    ],
)
def test_a_tuned_parameter_beats_its_other_names(make, given, name, values):
    plain = make(**{key: value for key, value in given.items() if key == "colsample_bytree"})
    expected = search(plain, {name: values})
    assert len(set(scores(expected))) == 2
    for model, space in (
        (make(**given), {name: values}),
        (piped(make(**given)), {f"last__{name}": values}),
        (piped("passthrough"), {"last": [make(**given)], f"last__{name}": values}),
    ):
        result = search(model, space)
        assert (scores(result), result.test_score) == (scores(expected), expected.test_score)


@pytest.mark.filterwarnings("ignore")
def test_the_automatic_space_beats_other_names():
    options = {"sampler": "random", "n_trials": 2, "scheduler": "full"}
    aliased = search(light(num_iterations=1, lambda_l2=1e6, feature_fraction=0.1), "auto", **options)
    assert aliased.test_score == search(light(), "auto", **options).test_score


def test_catboosts_synonyms_are_all_known():
    catboost = pytest.importorskip("catboost")
    groups = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catboost.core, "_process_synonyms_group", lambda names, params: groups.append(set(names)))
        catboost.core._process_synonyms({})
    assert groups
    assert [CatBoost().synonyms(cat(), min(group)) for group in groups] == groups


@pytest.mark.parametrize(
    ("model", "space", "message"),
    [
        (light(), {"n_estimators": [2], "num_iterations": [3]}, "two names for one parameter"),
        (piped(extreme()), {"last__eta": [0.1], "last__learning_rate": [0.2]}, "two names for one parameter"),
        (light(), {"min_data_leaf": [2]}, "Did you mean 'min_data_in_leaf'"),
        (light(), {"C": [2]}, "Invalid parameter 'C'"),
        (cat(), {"dept": [2]}, "Did you mean 'depth'"),
        (piped(light()), {"last": [light(), cat()], "last__lambda_l2": [2]}, "'last__lambda_l2' .* CatBoost"),
        (piped("passthrough"), {"last": [extreme()], "last__max_dept": [2]}, "Did you mean 'last__max_depth'"),
        (piped(cat()), {"last__depth": [2], "lats__rsm": [1]}, "Invalid parameter 'lats__rsm'"),
    ],
)
def test_mistaken_names_are_refused(model, space, message):
    with pytest.raises(ValueError, match=message):
        search(model, space)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda **seed: light(colsample_bytree=0.4, **seed), "random_seed"),
        (lambda **seed: extreme(subsample=0.5, **seed), "seed"),
        (cat, "random_seed"),
    ],
)
def test_the_searchs_seed_is_used_unless_the_model_has_one(make, name):
    def predictions(model, seed):
        return search(model, {}, random_state=seed, test_size=None).best_estimator.predict_proba(X).tolist()

    assert predictions(make(), 1) != predictions(make(), 2)
    assert predictions(make(**{name: 2}), 1) == predictions(make(), 2)


@pytest.mark.parametrize("routed", [False, True])
def test_catboost_with_categories_and_weights(routed):
    model = cat(cat_features=["town"], class_weights={0: 1, 1: 2})
    by_hand = cat(cat_features=["town"], class_weights={0: 1, 1: 2}, depth=2, random_seed=0)
    by_hand.fit(TOWNS, Y, sample_weight=WEIGHTS)
    for estimator, space in (
        (model, {"depth": [2]}),
        (piped(model).set_output(transform="default"), {"last__depth": [2]}),
        (piped("passthrough"), {"last": [model], "last__depth": [2]}),
        (VotingClassifier([("cat", model)], voting="soft"), {"cat__depth": [2]}),
    ):
        with config_context(enable_metadata_routing=routed):
            result = search(estimator, space, TOWNS, sample_weight=WEIGHTS, scoring="auto", test_size=None)
        assert result.metric == "accuracy"
        np.testing.assert_allclose(result.best_estimator.predict_proba(TOWNS), by_hand.predict_proba(TOWNS))
    assert not model.is_fitted()
    assert "random_state" not in model.get_params()


def test_catboost_regression_is_scored_by_r2():
    assert search(CatBoostRegressor(4, verbose=0), {}, scoring="auto", sample_weight=WEIGHTS).metric == "r2"


def test_catboost_in_workers_and_stores_leaves_no_files(tmp_path):
    def run(categories):
        model = CalibratedClassifierCV(cat(cat_features=categories, train_dir=str(tmp_path / "logs")), cv=2)
        return search(piped("passthrough"), {"last": [model]}, TOWNS, backend=TWO_JOBS, store="a.db", refit=False)

    assert [run(["town"]).n_fits, run(["town"]).n_fits, run([0]).n_fits] == [2, 0, 2]
    assert not (tmp_path / "logs").exists()


def test_the_drop_in_takes_catboost_with_categories():
    assert GridSearchCV(cat(cat_features=["town"]), {"depth": [1, 2]}, cv=2).fit(TOWNS, Y).best_score_ > 0.4


def threads(booster):
    """Return the number of threads that the library itself recorded."""
    if isinstance(booster, LGBMClassifier):
        return booster.booster_.params["num_threads"]
    if isinstance(booster, XGBClassifier):
        return int(json.loads(booster.get_booster().save_config())["learner"]["generic_param"]["nthread"])
    return json.loads(booster.get_metadata()["params"])["system_options"]["thread_count"]


PLACES = {
    "alone": (lambda model: model, lambda fitted: fitted),
    "wrapped": (lambda model: VotingClassifier([("a", piped(model))]), lambda fitted: fitted.estimators_[0][-1]),
    "selecting": (
        lambda model: Pipeline([("select", SelectFromModel(model)), ("last", LogisticRegression())]),
        lambda fitted: fitted[0].estimator_,
    ),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "booster",
    [
        light(max_depth=1, n_jobs=2),
        light(max_depth=1, nthread=2, n_jobs=None),
        extreme(max_depth=1, n_jobs=2),
        extreme(max_depth=1, nthread=2),
        cat(thread_count=2),
    ],
)
def test_a_search_uses_one_thread_and_its_refit_the_users(booster, place):
    wrap, find = PLACES[place]
    result = search(wrap(booster), {}, scoring=lambda fitted, X, y: threads(find(fitted)), test_size=None)
    assert (result.cv_score, threads(find(result.best_estimator))) == (1, 2)
    assert type(find(result.best_estimator)) is type(booster)


def test_a_pinned_catboost_model_can_be_pickled():
    def same(fitted, X, y):
        return np.array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X)) * 1.0

    assert search(cat(), {}, scoring=same, test_size=None).cv_score == 1


@pytest.mark.parametrize(("backend", "expected"), [(None, 2), (TWO_JOBS, 1)])
def test_a_drop_in_keeps_the_users_threads_only_in_this_process(backend, expected):
    model = LGBMRegressor(n_estimators=2, n_jobs=2, verbose=-1)
    options = {"scoring": lambda fitted, X, y: fitted.booster_.params["num_threads"], "backend": backend, "cv": 2}
    assert GridSearchCV(model, {}, **options).fit(X, Y).best_score_ == expected
