import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.linear_model import BayesianRidge
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from models import X, Y
from tuner_core import Choice, GridSearchCV, Int, Real, Space, Stage, load, tune
from tuner_core.space.flat import FlatView

SPACE = {
    "sizes": [(3, 3, 3), (Int(1, 9),), (Int(1, 9), Int(1, 9))],
    "weights": {0: 1, "b": Real(1, 5), "c": [Choice(["x", "y"])]},
}


class Shaped(BaseEstimator):
    def __init__(self, sizes=(1,), weights=None):
        self.sizes = sizes
        self.weights = weights

    def fit(self, X, y):
        return self

    def score(self, X, y):
        first, second = (*self.sizes, 0)[:2]
        return -abs(first - 8) - abs(second - 2) - abs((self.weights or {"b": 4})["b"] - 4)


def search(space=SPACE, **options):
    return tune(Shaped(), space, X, Y, cv=2, **options)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(0, 10_000))
def test_every_point_of_the_flat_space_is_a_candidate(seed):
    space = Space(SPACE)
    flat = FlatView(space)
    params = flat.assembled(flat.space.decode(np.random.default_rng(seed).random(flat.space.n_dims)))
    assert params in space
    assert params in space.around(params)
    assert params | {"sizes": list(params["sizes"])} not in space
    assert params | {"weights": params["weights"] | {0: 2}} not in space


@pytest.mark.parametrize("sampler", ["auto", "random", "lhs", "bayes", {"name": "grid", "points": 2}])
def test_each_range_is_searched_on_its_own(sampler):
    result = search(sampler=sampler, n_trials=100)
    sizes = {trial.params["sizes"] for trial in result.trials}
    assert {len(one) for one in sizes} == {1, 2, 3}
    assert any(one[0] != one[1] for one in sizes if len(one) == 2)
    assert len({trial.key for trial in result.trials}) == len(result.trials)
    assert result.best_estimator.weights == result.best_params["weights"]
    assert result.best_params["weights"].keys() == {0, "b", "c"}


def test_a_grid_counts_them_and_where_sees_them_assembled():
    space = {"sizes": [(Int(1, 4), Int(1, 4))]}
    result = search(space, where=lambda one: one["sizes"][0] > one["sizes"][1])
    assert (len(result.trials), result.best_params, result.is_exhausted) == (6, {"sizes": (4, 2)}, True)


def test_stages_workers_stores_starts_and_the_report(tmp_path):
    store = tmp_path / "run.db"
    stages = [Stage("random", 12), Stage("bayes", 12, narrow=True)]
    first = search(stages=stages, store=store, backend="joblib")
    assert first.to_frame(times=False).equals(search(stages=stages).to_frame(times=False))
    assert search(stages=stages, store=store).n_fits == 0
    for earlier in first, store:
        assert search(start_from=earlier, n_trials=2).trials[0].params == first.best_params
    load(store).report(tmp_path / "report.html")


def test_plots_take_each_range_apart(tmp_path):
    result = search({"weights": {"b": Real(0.1, 9, log=True), 1: Real(0, 1)}}, n_trials=12, store=tmp_path / "run.db")
    for one in result, load(tmp_path / "run.db"):
        panels = [(ax.get_xlabel(), ax.get_xscale()) for ax in one.plot("curve").axes]
        assert panels == [("weights[b]", "log"), ("weights[1]", "linear")]
    pyplot.close("all")


def test_a_distribution_within_is_a_range_unless_it_is_in_a_choice():
    assert Space({"sizes": [(stats.randint(1, 4),)]}).size == 3
    assert Space({"sizes": Choice([(stats.randint(1, 4),)])}).size == 1
    with pytest.raises(ValueError, match="put Choice"):
        Space({"weights": {0: 1, 1: [1, 2]}})


def test_a_drop_in_refuses_them():
    with pytest.raises(ValueError, match="only tune and SearchCV"):
        GridSearchCV(SVC(), {"class_weight": [{0: Real(1, 2)}]}).fit(X, Y)


def test_a_bad_range_within_is_refused():
    with pytest.raises(ValueError, match="'weights' has the bad range"):
        search({"weights": {0: Real(5, 1)}})
    with pytest.raises(ValueError, match="For a tuple of ranges, put it in a list"):
        search({"sizes": (Int(1, 2), Int(1, 2))})


@pytest.mark.parametrize("name", ["max_depth", "model__max_depth"])
def test_where_has_the_names_of_each_models_own_space(name):
    spaces = [{"max_depth": [1, 2, 8]}, {"C": [1]}]
    result = tune([DecisionTreeClassifier(), SVC()], spaces, X, np.median(Y) < Y, where=lambda one: one.get(name) != 8)
    assert [trial.params.get("model__max_depth") for trial in result.trials] == [1, 2, None]


def test_a_misspelt_name_in_where_is_refused():
    with pytest.raises(ValueError, match="full name is 'weights'"):
        search(where=lambda one: one.get("weight", 0) == 0)


def test_so_is_part_of_a_name_but_not_a_parameter_that_isnt_searched():
    for rule in lambda one: one.get("depth", 0) < 2, lambda one: "depth" not in one:
        with pytest.raises(ValueError, match="full name is 'max_depth'"):
            tune(DecisionTreeClassifier(), {"max_depth": [1, 2]}, X, Y, where=rule)
    assert tune(BayesianRidge(), {"alpha_1": [0.1]}, X, Y, where=lambda one: one.get("alpha_2", 1) > 0).best_params


def test_a_pair_that_leaves_the_budget_unused_is_remarked_on():
    def codes(values, **options):
        result = tune(SVC(), {"C": values}, X, np.median(Y) < Y, cv=2, **options)
        return [finding.code for finding in result.findings]

    assert "tuple" in codes((0.1, 10), n_trials=30)
    assert "tuple" in codes((0.1, 10), sampler="bayes")
    assert "tuple" not in codes((0.1, 10)) + codes([0.1, 10], n_trials=30) + codes((1, 2), n_trials=30)
