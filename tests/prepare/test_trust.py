"""Weights, metrics, failures, selection, the interval and the findings."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_diabetes, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from models import Awkward, Toy, X, Y
from spellings import penalties
from tuner_core import GridSearchCV, Int, Real, SearchCV, tune


def codes(result):
    return [finding.code for finding in result.findings]


def test_fit_parameters_are_sliced_with_their_rows():
    class Tagged(Toy):
        def fit(self, X, y, tags, flag):
            assert flag == "on"
            assert np.array_equal(tags, X[:, 0])
            return super().fit(X, y)

    result = tune(Tagged(), {"a": [1]}, X, Y, fit_params={"tags": list(X[:, 0]), "flag": "on"}, error_score="raise")
    assert result.trials[0].status == "complete"


def distance(y, predicted):
    return np.abs(y - predicted).mean()


@pytest.mark.parametrize(
    "scoring",
    [
        make_scorer(metrics.mean_squared_error),
        make_scorer(distance),
        make_scorer(lambda y, predicted: (y - predicted).abs().mean()),
        make_scorer(metrics.log_loss, response_method="predict_proba"),
        metrics.mean_squared_error,
    ],
)
@pytest.mark.parametrize("search", [SearchCV, GridSearchCV])
def test_a_loss_is_refused_everywhere(search, scoring):
    with pytest.raises(ValueError, match="greater_is_better=False"):
        search(LogisticRegression(), penalties(1), scoring=scoring).fit(X, pd.Series(Y))


@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", make_scorer(distance, greater_is_better=False)])
def test_errors_read_as_errors(scoring):
    result = tune(Ridge(), {"alpha": [0.1]}, *load_diabetes(return_X_y=True), scoring=scoring)
    assert f"Test score  {-result.test_score:.4f}" in repr(result)
    assert "lower is better" in repr(result)


def test_rare_positives_are_scored_by_balanced_accuracy():
    X, y = make_classification(1000, weights=[0.98], flip_y=0, random_state=0)
    result = tune(LogisticRegression(), {"class_weight": [None, "balanced"], **penalties(0.01)}, X, y, threshold=False)
    assert result.best_params["class_weight"] == "balanced"
    assert "balanced_accuracy" in repr(result)


@pytest.mark.parametrize("search", [SearchCV, GridSearchCV])
def test_when_every_score_fails_the_cause_is_given_once(search):
    pipeline = make_pipeline(OneHotEncoder(), LogisticRegression())
    with pytest.raises(ValueError, match=r"(?s)\d fits failed.*Traceback") as caught:
        search(pipeline, penalties(1, 2, prefix="logisticregression__")).fit(np.arange(60)[:, None], Y)
    assert str(caught.value).count("ValueError: Found unknown categories") == 1
    assert len(caught.value.result.trials) == 2


@pytest.mark.parametrize("error_score", [np.nan, 99])
@pytest.mark.parametrize("failure", [lambda: np.nan, lambda: 1 / 0])
def test_a_trial_that_fails_one_fold_cant_win(error_score, failure):
    def score(model, rows, y):
        return failure() if model.a == 9 and X[0, 0] in rows else model.a

    with pytest.warns(FitFailedWarning, match="1 of 2 candidates failed") as caught:
        result = tune(Toy(), {"a": [9, 1]}, X, Y, scoring=score, test_size=None, error_score=error_score)
    assert len(caught) == 1
    assert [trial.status for trial in result.trials] == ["failed", "complete"]
    assert (result.best_params, codes(result)) == ({"a": 1}, ["failures"])


def test_a_second_metric_that_raises_is_nan(iris):
    with pytest.warns(UserWarning, match=r"ZeroDivisionError.*in 10 fits"):
        result = tune(SVC(), {"C": [1, 2]}, *iris, scoring={"right": "accuracy", "odd": lambda *_: 1 / 0})
    assert result.to_frame()["mean_test_odd"].isna().all()
    assert result.test_score > 0.9


def test_warnings_are_shown_once_with_a_count(iris, backend):
    with pytest.warns(ConvergenceWarning, match="in 15 fits") as caught:
        tune(LogisticRegression(), {"max_iter": [1, 2, 3]}, *iris, refit=False, backend=backend)
    assert len([one for one in caught if one.category is ConvergenceWarning]) == 1


def test_a_warning_that_the_user_made_an_error_fails_the_fit(iris):
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", ConvergenceWarning)
        result = tune(LogisticRegression(), {"max_iter": [1, 999]}, *iris)
    assert [trial.status for trial in result.trials] == ["failed", "complete"]


def test_error_score_raise_gives_the_estimators_own_exception(backend):
    with pytest.raises(Awkward, match="7: no") as caught:
        tune(Toy(), {"fault": [None, "awkward"]}, X, Y, error_score="raise", backend=backend)
    assert caught.value.result.stopped == "error"


@pytest.mark.parametrize(
    ("name", "values", "winner"),
    [
        ("tree__max_depth", [50, 500, None], 50),
        ("tree__splitter", ["best", "random"], "best"),
        ("tree", [DecisionTreeClassifier(max_depth=depth) for depth in (9, 10)], None),
    ],
)
def test_ties_dont_depend_on_list_order(name, values, winner):
    pipeline = Pipeline([("tree", DecisionTreeClassifier())])
    for listed in (values, values[::-1]):
        result = tune(pipeline, {name: listed}, Y[:, None], Y)
        assert result.best_params[name] == (winner or values[0])
        assert codes(result) == ["tie"]


def test_a_tie_with_nan_among_the_values_doesnt_depend_on_list_order():
    for listed in itertools.permutations([np.nan, 0, 1]):
        result = tune(Toy(), {"a": list(listed)}, X, Y, scoring=lambda *_: 0.5, cv=2, refit=False)
        assert result.best_params == {"a": 0}


def test_a_start_that_only_spells_out_a_default_is_no_tie():
    start = {"max_depth": 3, "min_samples_leaf": 1}
    result = tune(DecisionTreeClassifier(), {"max_depth": [3]}, Y[:, None], Y, start_from=[start])
    assert len(result.trials) == 2
    assert "tie" not in codes(result)


def test_selection_rules():
    space = {"a": [1, 2, 3], "b": [0.48, 0.49, 0.5]}
    for way, expected in (("lower", 0.48), ("higher", 0.5)):
        rule = {"name": "one_se", "simpler": {"a": "lower", "b": way}}
        assert tune(Toy(), space, X * 3, Y, select=rule).best_params == {"a": 3, "b": expected}
    worst = tune(Toy(), space, X, Y, select=lambda trials: min(trials, key=lambda trial: trial.mean_score))
    assert worst.best_params == {"a": 1, "b": 0.48}
    with pytest.raises(ValueError, match="must return one of the trials"):
        tune(Toy(), space, X, Y, select=len)


@pytest.mark.parametrize("values", [[0, 1, 2], [4, 5, 6], Int(4, 200), Real(-9, 1)])
def test_edge(values):
    assert "edge" in codes(tune(Toy(), {"a": values}, X, Y, sampler="lhs", n_trials=30, test_size=None))


def test_a_natural_limit_is_no_edge():
    X = np.arange(200)[:, None]
    nearest = tune(KNeighborsClassifier(), {"n_neighbors": [1, 15, 25]}, X, X[:, 0] // 10 % 2)
    assert (nearest.best_params, codes(nearest)) == ({"n_neighbors": 1}, [])
    X, y = make_classification(400, 40, n_informative=2, n_redundant=0, class_sep=2, random_state=0)
    widest = tune(RandomForestClassifier(5, max_depth=2), {"max_features": [0.03, 0.06, 1.0]}, X, y)
    assert (widest.best_params, codes(widest)) == ({"max_features": 1.0}, [])


def test_noise_is_called_noise():
    rng = np.random.default_rng(0)
    result = tune(
        DecisionTreeClassifier(), {"random_state": range(40)}, rng.random((400, 5)), rng.integers(2, size=400)
    )
    assert result.test_interval[0] < 0.5 < result.test_interval[1]
    assert "baseline" in codes(result)


def test_a_pair_is_pointed_out_only_if_it_wastes_the_budget():
    space = {"n_neighbors": (1, 10)}
    assert "write Int(1, 10)" in " ".join(repr(tune(KNeighborsClassifier(), space, X, Y, n_trials=30)).split())
    assert "tuple" not in codes(tune(KNeighborsClassifier(), space, X, Y))


def test_a_better_run_in_the_store_is_named_until_the_search_starts_from_it(tmp_path):
    store = tmp_path / "run.db"
    assert "store" not in codes(tune(Toy(), {"a": [2, 3]}, X, Y, store=store))
    assert "store" in codes(tune(Toy(), {"a": [7, 8]}, X, Y, store=store))
    assert "store" not in codes(tune(Toy(), {"a": [7, 8]}, X, Y, store=store, start_from=store))


def test_a_good_model_of_a_long_tail_is_not_likened_to_the_dummy():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 2))
    prices = np.exp(1.2 * rows[:, 0] + rng.normal(0, 0.1, 500))
    for seed in range(4):
        assert "baseline" not in codes(tune(DecisionTreeRegressor(), {}, rows, prices, cv=2, random_state=seed))


def test_a_healthy_search_has_no_findings():
    result = tune(Ridge(), {"alpha": Real(1e-4, 1e3, log=True)}, *load_diabetes(return_X_y=True), sampler="lhs")
    assert result.findings == []
