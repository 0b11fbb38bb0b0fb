import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, NuSVC

import models
from tuner_core import GridSearchCV, Int, Real, tune

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
Y = np.arange(60) % 2
SPACE = {"tol": Real(1e-4, 1, log=True), "fit_intercept": [True, False]}
pytestmark = pytest.mark.filterwarnings("ignore")


class Fussy(RegressorMixin, BaseEstimator):
    def __init__(self, kind="a", size=0, works_with=None):
        self.kind = kind
        self.size = size
        self.works_with = works_with

    def fit(self, X, y):
        if self.works_with not in (self.kind, self.size):
            raise ValueError("always the same words")
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.parametrize("backend", ["serial", "joblib"])
@pytest.mark.parametrize("sampler", ["auto", "random", {"name": "grid", "points": 50}, "bayes"])
def test_a_text_column_ends_the_search_after_a_few_fits(sampler, backend):
    with pytest.raises(ValueError, match=r"(?s)fail in the same way.*'clerk'.*OneHotEncoder") as caught:
        tune(LogisticRegression(), SPACE, X.assign(job="clerk"), Y, sampler=sampler, n_trials=100, backend=backend)
    # Of 500. Workers go on until the driver has agreed with their first probe.
    assert caught.value.result.n_fits <= (40 if backend == "serial" else 250)


@pytest.mark.parametrize(
    ("rows", "labels", "scoring", "advice"),
    [
        (X, np.array(["no", "yes"])[Y], "f1", "pos_label="),
        (X, np.arange(60) % 3, "f1", "f1_macro"),
        (X.assign(a=np.nan), Y, "auto", "SimpleImputer"),
    ],
)
def test_the_usual_way_out_is_named(rows, labels, scoring, advice):
    with pytest.raises(ValueError, match="fail in the same way") as caught:
        tune(LogisticRegression(), SPACE, rows, labels, scoring=scoring)
    assert advice in str(caught.value).splitlines()[-1]


def test_so_does_a_fault_of_one_fold():
    rows = pd.DataFrame({"job": ["a", "b"] * 29 + ["a", "rare"]})
    model = make_pipeline(OneHotEncoder(), LogisticRegression())
    space = {"logisticregression__tol": np.geomspace(1e-4, 1, 2000)}  # far more than one task holds
    with pytest.raises(ValueError, match="handle_unknown") as caught:
        tune(model, space, rows, Y, cv=KFold(3), test_size=None, sampler="grid", share=False)
    assert sum(trial.status == "failed" for trial in caught.value.result.trials) < 2000


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from([*"abcdefghijkl", *range(6)]), st.sampled_from(["grid", "random", "frugal"]))
def test_a_search_goes_on_if_any_one_value_works(works_with, sampler):
    space = {"kind": [*"abcdefghijkl"], "size": Int(0, 5)}
    result = tune(Fussy(works_with=works_with), space, X, Y, cv=2, sampler=sampler, n_trials=72)
    assert works_with in result.best_params.values()


@pytest.mark.parametrize("seed", range(4))
def test_or_if_two_values_work_only_together(seed):
    choices = ["passthrough", SimpleImputer()]
    model = Pipeline([("fill", ColumnTransformer([("a", "drop", ["a"]), ("b", "drop", ["b"])])), ("m", SVC())])
    space = {"fill__a": choices, "fill__b": choices, "m__C": Real(0.01, 100, log=True)}
    assert tune(model, space, X.mask(X > 1), Y, cv=2, random_state=seed).best_params["fill__a"] != "passthrough"


@pytest.mark.parametrize("seed", [2, 5, 9])
def test_or_if_only_the_very_end_of_a_range_works(seed):
    rare = np.arange(len(X)) % 10 == 0
    result = tune(NuSVC(), {"nu": Real(0.01, 1)}, X, rare, cv=2, sampler="lhs", n_trials=20, random_state=seed)
    assert result.best_params["nu"] < 0.25


def test_or_if_a_narrow_part_has_worked_on_another_fold():
    class OneFoldEach:
        def screen(self, batch, evaluate, history, shape):
            evaluate(batch[:1], [0])
            evaluate(batch[1:], [1])

        def finish(self, candidates, evaluate, history, shape):
            evaluate(candidates[:1], [0, 1])

    listed = models.sampler(
        lambda space, n, history, rng: [] if history else [{"size": size} for size in (33, 1, 2, 3)]
    )
    result = tune(Fussy(works_with=33), {"size": Int(0, 99)}, X, Y, cv=2, sampler=listed, scheduler=OneFoldEach())
    assert result.best_params == {"size": 33}


def test_or_if_it_is_a_start_or_any_value_of_a_small_grid():
    starts = [{"size": size} for size in (1, 2, 33)]
    assert (
        tune(Fussy(works_with=33), {"size": Int(0, 99)}, X, Y, n_trials=2, start_from=starts).best_params["size"] == 33
    )
    assert tune(Fussy(works_with=17), {"size": range(20)}, X, Y, cv=2).best_params["size"] == 17


@pytest.mark.parametrize("sizes", [[*range(30, 60), 1, *range(60, 90)], stats.poisson(4)])
def test_or_if_it_is_the_lowest_of_an_unsorted_list_or_of_a_distribution(sizes):
    space = {"size": sizes, "kind": Real(5, 6)}
    assert tune(Fussy(works_with=1), space, X, Y, cv=2, sampler="random", n_trials=200).best_params["size"] == 1


def test_a_search_that_goes_on_has_the_same_trials_on_every_backend():
    def search(backend):
        space = {"kind": [*"abcdefghijkl"], "size": Int(0, 5)}
        return tune(Fussy(works_with="l"), space, X, Y, cv=2, sampler="grid", backend=backend).to_frame(times=False)

    serial = search("serial")
    assert len(serial) == 72
    pd.testing.assert_frame_equal(serial, search("joblib"))


def test_a_tight_rule_doesnt_keep_it_going():
    space = {"size": Real(0, 1), "kind": Real(0, 1)}
    with pytest.raises(ValueError, match="fail in the same way") as caught:
        tune(Fussy(), space, X, Y, where=lambda params: params["size"] > params["kind"] + 0.5)
    assert caught.value.result.n_fits <= 20


def test_an_error_on_a_share_of_the_rows_doesnt_end_the_search():
    rows = np.random.default_rng(0).normal(size=(400, 80))
    model = make_pipeline(PCA(70), SVC())
    options = {"cv": 2, "sampler": "random", "n_trials": 12, "scheduler": {"name": "halving", "min_rows": 20}}
    result = tune(model, {"svc__C": Real(0.1, 10)}, rows, rows[:, 0] > 0, **options)
    assert result.best_estimator is not None


def test_the_drop_in_tries_them_all():
    with pytest.raises(ValueError, match="All the 100 fits failed"):
        GridSearchCV(Fussy(), {"size": range(50)}, cv=2).fit(X, Y)
