"""The recommended plan on many rows: fewer folds, a climb, rounds from the curve, and a low rate at the end."""

import pickle
import warnings
from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import ElasticNet, Lasso, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from models import Toy, sampler
from splits import numbered, rows_of
from tuner_core import BestRounds, Curve, Int, Real, Stage, load, tune
from tuner_plugins.samplers.climb.line_search import next_positions

X, Y = make_friedman1(600, 5, noise=1, random_state=0)
SPACE = {"num_leaves": Int(3, 30, log=True), "n_estimators": Int(5, 300), "learning_rate": Real(0.03, 0.3, log=True)}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def large(monkeypatch):
    """Let a few hundred rows count as many."""
    monkeypatch.setattr("tuner_plugins.plans.LARGE_DATA_ROWS", 100)


def light(**params):
    return lgb.LGBMRegressor(verbose=-1, n_jobs=1, **params)


def cat():
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return pytest.importorskip("catboost").CatBoostRegressor(depth=2, **quiet)


@pytest.mark.parametrize(
    ("n_rows", "options", "n_folds"),
    [
        (7_000, {}, 5),
        (9_000, {}, 3),
        (20_000, {}, 1),
        (20_000, {"cv": 4}, 4),
        (20_000, {"groups": np.arange(20_000) // 1000}, 5),
        (20_000, {"groups": np.arange(20_000) // 4}, 1),
        (20_000, {"y": np.arange(20_000) % 100 == 0}, 5),
    ],
)
def test_the_folds_are_fewer_where_the_rows_say_enough(n_rows, options, n_folds):
    folds, _ = rows_of(numbered(n_rows), test_size=None, **options)
    assert len(folds) == n_folds
    if "groups" in options:
        assert set(options["groups"][folds[0][0]]).isdisjoint(options["groups"][folds[0][1]])


def test_one_split_scores_the_latest_rows_and_no_more_than_it_needs():
    [(train, scored)], _ = rows_of(numbered(20_000, pd.date_range("2020", periods=20_000)), test_size=None)
    assert train.max() < scored.min() <= scored.max() == 19_999
    [(train, scored)], _ = rows_of(numbered(250_000), test_size=None)
    assert (len(train), len(scored)) == (225_000, 25_000)


@given(st.lists(st.floats(0.1, 9), min_size=60, max_size=60), st.integers(1, 30), st.floats(0, 9))
def test_a_curve_ends_at_its_best_allowed_round(losses, least, rival):
    curve, seen = Curve(BestRounds(least, 60, rival)), []
    for loss in losses:
        seen.append(loss)
        if not curve.goes_on(loss):
            break
    else:
        pytest.fail("it went past the most rounds")
    assert curve.best_loss == seen[curve.best_rounds - 1] == min(seen[least - 1 :])


def test_a_first_loss_that_is_no_number_does_not_end_a_fit_that_improves():
    curve = Curve(BestRounds(1, 99))
    assert curve.goes_on(float("nan"))
    assert all(curve.goes_on(1 / count) for count in range(2, 99))


def test_a_hopeless_fit_is_cut_off():
    def rounds(rival):
        curve = Curve(BestRounds(1, 999, rival))
        return next(count for count in range(1, 1000) if not curve.goes_on(1 + 1 / count))

    assert rounds(0.9) == 20 < 100 < rounds(2)


@pytest.mark.parametrize(
    ("make", "rounds"),
    [
        (light, "n_estimators"),
        (partial(xgb.XGBRegressor, n_jobs=1, max_depth=2), "n_estimators"),
        (cat, "iterations"),
        (partial(HistGradientBoostingRegressor, early_stopping=False, max_depth=2, max_features=0.8), "max_iter"),
    ],
)
@pytest.mark.parametrize("share", [True, False])
def test_every_score_is_that_of_the_setting_which_is_shown(make, rounds, share, large):
    model = make_pipeline(StandardScaler(), make().set_params(learning_rate=0.1))
    step = model.steps[-1][0]
    space = {f"{step}__{rounds}": Int(5, 190), f"{step}__learning_rate": Real(0.1, 0.3)}
    options = {"cv": 2, "sample_weight": 1 + X[:, 0], "share": share}
    space |= {"standardscaler__with_mean": [True, False]}
    result = tune(model, space, X, Y, **options)
    assert "curve_loss" in result.trials[0].columns
    plain = tune(
        model,
        [{name: [value] for name, value in one.params.items()} for one in result.trials],
        X,
        Y,
        **options,
        sampler="grid",
    )
    scores = {repr(sorted(trial.params.items())): trial.scores for trial in plain.trials}
    for trial in result.trials:
        expected = scores[repr(sorted(trial.params.items()))]
        np.testing.assert_allclose(np.take(trial.scores, trial.splits), np.take(expected, trial.splits), rtol=1e-6)
    assert result.best_estimator.get_params()[f"{step}__{rounds}"] == result.best_params[f"{step}__{rounds}"]


@pytest.mark.parametrize(
    ("model", "space"),
    [
        (light(), {"num_leaves": Int(3, 9), "min_child_samples": Int(2, 90), "extra_trees": [True, False]}),
        (xgb.XGBRegressor(n_jobs=1), {"max_depth": Int(1, 3), "subsample": Real(0.5, 1)}),
        (xgb.XGBRegressor(n_jobs=1, tree_method="approx", max_depth=2), {"subsample": Real(0.3, 1)}),
        (light(subsample_freq=1, subsample=0.5, colsample_bytree=0.3), {"min_split_gain": Real(50, 400)}),
    ],
)
def test_bins_serve_only_the_candidates_that_would_make_the_same(model, space, large):
    space = space | {"n_estimators": Int(5, 30), "max_bin": [8, 64]}
    split = [(np.arange(400), np.arange(400, 600))]
    for trial in tune(model, space, X, Y, cv=split, test_size=None, refit=False, n_trials=14).trials:
        plain = clone(model).set_params(**trial.params, random_state=0).fit(X[:400], Y[:400])
        assert trial.mean_score == pytest.approx(plain.score(X[400:], Y[400:]), abs=1e-9)


def test_it_ends_at_a_lower_rate_within_your_ranges_and_best_params_repeat_the_model(large):
    result = tune(light(), SPACE, X, Y, cv="holdout", test_size=None)
    *searched, last = (trial.params for trial in result.trials)
    assert {params["learning_rate"] for params in searched} == {0.25}
    assert 0.03 <= last["learning_rate"] < 0.1
    assert all(5 <= params["n_estimators"] <= 300 for params in (*searched, last))
    again = clone(result.best_estimator).set_params(**result.best_params).fit(X, Y)
    np.testing.assert_array_equal(again.predict(X), result.best_estimator.predict(X))
    assert pickle.loads(pickle.dumps(result)).best_params == result.best_params


def test_it_is_the_same_on_every_backend_and_when_resumed(backend, large, tmp_path):
    search = partial(tune, light(), SPACE, X, Y, cv=2, store=tmp_path / "run.db")
    expected = tune(light(), SPACE, X, Y, cv=2).to_frame(times=False)
    assert search(backend=backend).to_frame(times=False).equals(expected)
    resumed = search()
    assert resumed.n_fits == 0
    assert resumed.to_frame(times=False).equals(expected)
    assert load(tmp_path / "run.db").to_frame()["n_estimators"].tolist() == expected["n_estimators"].tolist()


def xgboost_forest():
    with warnings.catch_warnings(action="ignore"):  # Newer releases deprecate it, but users still have it.
        return xgb.XGBRFRegressor(n_jobs=1)


@pytest.mark.parametrize(
    ("model", "space", "options"),
    [
        (DecisionTreeRegressor(), "auto", {}),
        (light(), SPACE, {"where": lambda params: params["num_leaves"] < 9}),
        (light(), SPACE, {"where": lambda params: params["n_estimators"] >= 250}),
        (light(), SPACE, {"where": lambda params: params["n_estimators"] * params["num_leaves"] <= 900}),
        (light(), SPACE, {"limits": {"model_size": {"max": 30_000}}}),
        (light(), {"n_estimators": SPACE["n_estimators"], "learning_rate": SPACE["learning_rate"]}, {"n_trials": 8}),
        (light(), SPACE, {"where": lambda params: params["learning_rate"] < 0.1}),
        (light(metric=["None"]), SPACE, {}),
        (xgb.XGBRegressor(n_jobs=1), {"n_estimators": Int(5, 30), "learning_rate": [None], "gamma": Real(0, 3)}, {}),
        pytest.param(
            xgboost_forest(),
            {"n_estimators": Int(2, 70)},
            {},
            marks=pytest.mark.skipif("config.getoption('--strict-deprecations')", reason="the class is deprecated"),
        ),
        (light(), SPACE | {"boosting_type": ["dart", "gbdt"], "n_estimators": Int(5, 30)}, {}),
        (light(early_stopping_rounds=5), SPACE, {}),
        (light(), SPACE, {"n_trials": 12}),
        (light(), SPACE, {"n_trials": 1}),
        (
            HistGradientBoostingRegressor(early_stopping=True),
            {"max_iter": Int(5, 99), "learning_rate": Real(0.1, 1)},
            {},
        ),
        ([light(), Ridge()], [SPACE, "auto"], {"refit": "ensemble"}),
    ],
)
def test_it_climbs_with_other_models_and_options(model, space, options, large):
    result = tune(model, space, X, Y, cv="holdout", **options)
    assert result.test_score > 0.5
    if options.get("n_trials"):
        assert len(result.trials) == options["n_trials"]
    elif "limits" not in options:
        assert 1 < len(result.trials) < 25
    assert all(map(options.get("where", bool), (trial.params for trial in result.trials)))


def test_the_climb_finds_the_top_of_a_smooth_hill(large):
    result = tune(Toy(a=9, b=0.95), {"a": Int(0, 9), "b": Real(0, 1)}, X, Y > 14, cv="holdout")
    assert abs(result.best_params["a"] - 3) <= 2
    assert abs(result.best_params["b"] - 0.5) <= 0.2


@pytest.mark.parametrize(
    ("model", "rounds"),
    [
        (lgb.LGBMClassifier(verbose=-1), "n_estimators"),
        (HistGradientBoostingClassifier(early_stopping=False), "max_iter"),
    ],
)
def test_a_class_may_be_new_in_the_rows_that_a_curve_follows(model, rounds, large):
    y = np.where(np.arange(600) == 500, 7, Y > 14)
    split = [(np.arange(400), np.arange(400, 600))]
    result = tune(model, {rounds: Int(2, 70)}, X, y, cv=split, test_size=None, refit=False)
    assert result.cv_score > 0.7


def test_a_wide_range_of_counts_is_walked_by_ratios(large):
    result = tune(Toy(a=50), {"a": Int(1, 100)}, X, Y > 14, cv="holdout", refit=False)
    assert 2 <= result.best_params["a"] <= 5


def test_the_rate_and_the_rounds_of_a_climb_are_not_mistaken_for_findings(large):
    result = tune(light(), SPACE | {"n_estimators": Int(5, 60)}, X, Y, cv="holdout", refit=False)
    assert not any("learning_rate" in finding.message for finding in result.findings)
    labels = [label.get_text() for label in result.plot("importance").axes[0].get_yticklabels()]
    assert "num_leaves" in labels
    assert "n_estimators" not in labels


def test_it_walks_off_a_plateau(large):
    result = tune(Lasso(), "auto", X, Y / 1000, cv="holdout")
    assert result.test_score > 0.6
    assert result.stopped == "patience"


def test_the_best_of_many_models_climbs(large):
    result = tune([DecisionTreeRegressor(), Ridge(), Lasso(), ElasticNet()], "auto", X, Y, cv="holdout", refit=False)
    assert len(result.trials) > 2 * 4


@pytest.mark.parametrize(
    "options",
    [
        {"start_from": [{"num_leaves": 14, "n_estimators": 200, "learning_rate": 0.07}]},
        {"stages": [Stage("random", 3), Stage()]},
    ],
)
def test_it_goes_on_from_the_best_earlier_trial(options, large):
    trials = tune(light(), SPACE, X, Y, cv="holdout", refit=False, **options).trials
    earlier = [trial for trial in trials if "curve_loss" not in trial.columns]
    first, *_, last = trials[len(earlier) :]
    assert first.params["num_leaves"] == max(earlier, key=lambda trial: trial.mean_score).params["num_leaves"]
    assert last.params["learning_rate"] < first.params["learning_rate"] == 0.25


@given(st.floats(0, 1), st.floats(0, 1))
def test_a_line_search_ends_near_the_top_of_any_parabola(top, start):
    scores = {}
    places = [start]
    while places:
        scores[places[0]] = -((places[0] - top) ** 2)
        best = max(scores, key=scores.get)
        places = [place for place in next_positions(scores, best, 0.25, 0) if place not in scores]
    assert abs(best - top) <= 0.16
    assert len(scores) <= 8


@pytest.mark.parametrize("model", [light(), xgb.XGBRegressor(n_jobs=1), HistGradientBoostingRegressor(), "catboost"])
def test_each_booster_as_it_comes_is_searched_along_its_curve(model, large, monkeypatch):
    monkeypatch.setattr("tuner_plugins.spaces.LARGE_DATA_ROWS", 100)
    model = cat() if model == "catboost" else model
    result = tune(model, "auto", X, Y, cv="holdout", n_trials=1, refit=False)
    assert "curve_loss" in result.trials[0].columns


def test_a_curve_may_be_proposed_by_any_sampler_under_any_scheduler():
    def propose(self, space, n, history, rng):
        return [{"n_estimators": BestRounds(5, 300), "learning_rate": rate} for rate in (0.2, 0.3)]

    space = {"n_estimators": Int(5, 300), "learning_rate": [0.2, 0.3]}
    result = tune(light(), space, X, Y, cv=2, sampler=sampler(partial(propose, None)), scheduler="halving", n_trials=4)
    assert 5 < result.best_params["n_estimators"] < 300


# Patience


@pytest.mark.parametrize("options", [{"sampler": "grid"}, {"sampler": "random"}, {"n_trials": 50, "sampler": "bayes"}])
def test_patience_ends_any_sampler_and_says_so(options):
    result = tune(Toy(), {"a": range(3, 90)}, X, Y > 14, cv=2, patience=4, refit=False, **options)
    assert result.stopped == "patience"
    assert 4 < len(result.trials) < 30
    assert "more search didn't pay" in repr(result)


def test_patience_waits_while_there_are_gains_and_the_next_stage_still_runs():
    rising = tune(Toy(), {"a": range(-9, 4)}, X, Y > 14, cv=2, sampler="grid", patience=2, refit=False)
    assert (rising.stopped, len(rising.trials)) == ("finished", 13)
    stages = [Stage("grid", patience=2), Stage("random", 3)]
    assert len(tune(Toy(), {"a": range(3, 90)}, X, Y > 14, cv=2, stages=stages, refit=False).trials) == 4 + 3
