import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn import config_context, model_selection
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, cross_val_score, cross_validate, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import tuner_core
import tuner_plugins
from comparing import assert_summaries_kept
from models import HERE, Toy, X, Y, environment
from spellings import penalties
from tuner_core import GridSearchCV, RandomizedSearchCV, SearchCV


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("search", [SearchCV, GridSearchCV])
@pytest.mark.parametrize(
    ("model", "space"), [(Ridge(), {"alpha": [0.1, 1]}), (LogisticRegression(), penalties(0.1, 1))]
)
def test_estimator_checks(search, model, space):
    results = check_estimator(search(model, space, cv=2, error_score="raise"), on_fail=None)
    assert {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"} == {}


def test_clones_and_pickles_with_a_module_as_plugin(iris):
    search = clone(SearchCV(SVC(), {"C": [0.01, 1]}, plugins=[tuner_plugins])).fit(*iris)
    copy = pickle.loads(pickle.dumps(search))
    assert copy.plugins == [tuner_plugins]
    assert copy.score(*iris) == search.best_estimator_.score(*iris)
    assert search.cv_results_["params"][search.best_index_] == search.best_params_ == {"C": 1}
    assert search.best_score_ == search.result_.cv_score


def test_nests(iris):
    inner = SearchCV(Pipeline([("model", "passthrough")]), {"model": [SVC(), SVC(C=0.01)]})
    assert is_classifier(inner)
    assert hasattr(inner, "decision_function")
    assert cross_val_score(make_pipeline(StandardScaler(), inner), *iris, cv=3).mean() > 0.9


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_routing_brings_groups_and_weights_to_an_inner_search(cv):
    with config_context(enable_metadata_routing=True):
        inner = SearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1]}, cv=cv)
        params = {"groups": np.arange(60) // 5, "sample_weight": X[:, 0]}
        outer = cross_validate(inner, X, Y, cv=GroupKFold(2), params=params, return_estimator=True, error_score="raise")
    assert "30 weighted rows" in outer["estimator"][0].result_.splitting
    assert "group" in outer["estimator"][0].result_.splitting.lower()


def test_the_worked_example(iris):
    X, X_test, y, y_test = train_test_split(*iris, test_size=0.3, random_state=42)
    space = {"max_depth": [3, 5, 7, 10], "n_estimators": [5, 8, 10], "max_features": [2, 3, 4]}
    space["bootstrap"] = [True, False]
    forest = RandomForestClassifier(random_state=42)
    search = RandomizedSearchCV(forest, space, n_iter=5, cv=4, random_state=42, scoring="accuracy").fit(X, y)
    assert search.best_params_ == {"max_depth": 3, "n_estimators": 5, "max_features": 2, "bootstrap": True}
    assert search.best_score_ == 0.9426638176638177
    assert search.score(X_test, y_test) == 1.0


class OnlyDraws:
    def rvs(self, random_state):
        return 1 + random_state.rand()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "space", "options"),
    [
        ("GridSearchCV", [{"C": [1, -1, 1]}, {"kernel": ["poly"], "degree": np.arange(1, 3)}], {"error_score": 0}),
        ("GridSearchCV", {"C": [0.1, 1]}, {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro", "n_jobs": 2}),
        ("GridSearchCV", {}, {"scoring": {"name": "f1_macro", "other": "accuracy"}, "refit": "other", "verbose": True}),
        ("GridSearchCV", {"C": (1, 1.0, True)}, {"scoring": ("f1_macro", "accuracy"), "refit": "accuracy"}),
        ("GridSearchCV", {"C": [-1, 1]}, {"error_score": False}),
        ("GridSearchCV", {"C": [2, 1]}, {"scoring": lambda model, X, y: {"a": -1, "score": model.C}, "refit": "score"}),
        ("GridSearchCV", {"class_weight": [{0: 1}, {0: 9}, None]}, {"cv": [(np.arange(120), np.arange(100, 150))]}),
        ("RandomizedSearchCV", {"C": OnlyDraws()}, {"random_state": 3, "n_iter": 2}),
        ("RandomizedSearchCV", [{"C": loguniform(0.01, 9)}, {"gamma": [1, 2]}], {"random_state": 3}),
    ],
)
def test_results_are_scikit_learns(iris, name, space, options):
    ours, theirs = (
        getattr(module, name)(SVC(), space, return_train_score=True, **options).fit(*iris)
        for module in (tuner_core, model_selection)
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, column in theirs.cv_results_.items():
        assert np.asarray(ours.cv_results_[key]).dtype == np.asarray(column).dtype
        if not key.endswith("_time"):
            assert np.ma.asarray(ours.cv_results_[key]).tolist() == np.ma.asarray(column).tolist()
    assert (ours.best_index_, ours.best_score_) == (theirs.best_index_, theirs.best_score_)


def two_metrics(model, X, y):
    return {"first": model.C, "second": np.nan}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scoring", [two_metrics, {"first": lambda model, X, y: model.C, "second": "accuracy"}])
def test_a_winner_that_a_function_chose_is_scored_by_the_first_metric(iris, scoring):
    assert GridSearchCV(SVC(), {"C": [2, 3]}, scoring=scoring, refit=lambda table: 0).fit(*iris).score(*iris) == 2


@pytest.mark.filterwarnings("ignore")
def test_a_metric_that_is_always_nan_adds_no_columns(iris):
    options = {"scoring": lambda model, X, y: {"broken": np.nan, "sound": model.C}, "refit": "sound"}
    ours, theirs = (module.GridSearchCV(SVC(), {"C": [1, 2]}, **options) for module in (tuner_core, model_selection))
    assert list(ours.fit(*iris).cv_results_) == list(theirs.fit(*iris).cv_results_)
    assert ours.best_params_ == {"C": 2}


def test_a_scorer_that_doesnt_name_weights_gets_none_as_in_scikit_learn():
    search = GridSearchCV(Ridge(), {}, scoring=lambda model, X, y, **params: len(dict(**params)))
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        assert search.fit(X, Y, sample_weight=np.ones(60)).best_score_ == 0


def test_a_subclass_with_its_own_search_loop_is_refused():
    class Custom(GridSearchCV):
        def _run_search(self, evaluate_candidates):
            evaluate_candidates([{"alpha": 2}])

    with pytest.raises(TypeError, match="_run_search"):
        Custom(Ridge(), {"alpha": [1]}).fit(X, Y)


def test_a_store_needs_seeds(tmp_path):
    with pytest.raises(ValueError, match="random_state"):
        RandomizedSearchCV(Toy(), {"a": range(99)}, store=tmp_path / "a.db").fit(X, Y)
    with pytest.raises(ValueError, match="random_state"):
        GridSearchCV(Toy(), {"a": [1]}, cv=KFold(shuffle=True), store=tmp_path / "a.db").fit(X, Y)
    search = GridSearchCV(Toy(), {"a": [1]}, cv=KFold(), store=tmp_path / "a.db")
    assert [search.fit(X, Y).result_.n_fits for _ in range(2)] == [5, 0]


@pytest.mark.slow
def test_scikit_learns_own_tests(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "swap_in", "-q", "-rf", "-k", "not callback and not array_api"]
    command += ["-p", "no:cacheprovider", "--pyargs", "sklearn.model_selection.tests.test_search"]
    variables = environment(PYTHONWARNINGS="")  # scikit-learn's tests use what it has deprecated
    output = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True).stdout
    assert set(re.findall(r"^FAILED \S*::(\w+)", output, re.MULTILINE)) <= KNOWN_DIFFERENCES, output
    passed, built = map(int, re.search(r"(\d+) of (\d+) that build a search passed", output).groups())
    assert passed >= 0.95 * built > 50


# docs/reference/scikit-learn.md explains these.
KNOWN_DIFFERENCES = {
    "test_search_cv_results_none_param",
    "test_unsupported_sample_weight_scorer",
    "test_custom_run_search",
    "test_random_search_bad_cv",  # 1.8 has one other word in the message than later versions
}


@pytest.mark.filterwarnings("ignore")
def test_what_release_0_1_pickled_opens_whole():
    saved = pickle.loads((HERE / "data" / "release-0.1.pickle").read_bytes())
    results = [saved["SearchCV"].result_, saved["GridSearchCV"].result_, saved["Result"]]
    assert_summaries_kept(pickle.loads(pickle.dumps(results)), saved["texts"])
    assert {trial.error for trial in results[0].trials} == {None, "ValueError: bad luck"}
    for search in (saved["SearchCV"], saved["GridSearchCV"]):
        assert search.score(X, Y) == search.best_estimator_.score(X, Y)
        assert clone(search).fit(X, Y).best_params_ == search.best_params_


def test_a_model_that_can_be_pickled_only_once_fitted():
    class Compact(Ridge):
        def __getstate__(self):
            return vars(self) | {"coef_": self.coef_.tolist()}

    ours, theirs = (
        cls(Compact(), {"alpha": [1, 9]}, cv=2).fit(X, Y) for cls in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
