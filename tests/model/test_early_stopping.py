"""Boosters that ask to stop early get rows of their own to do so by."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBRegressor

from optional import CatBoostRegressor, RandomOverSampler, with_resampling
from tuner_core import SearchCV, tune
from tuner_core.options.definitions import Options
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare

X, Y = make_friedman1(400, noise=2, random_state=0)
COMMON = {"n_estimators": 400, "learning_rate": 0.3, "max_depth": 3}
QUIET = {"verbose": 0, "allow_writing_files": False}
BOOSTERS = {
    "xgboost": lambda: XGBRegressor(early_stopping_rounds=5, **COMMON),
    "xgboost callback": lambda: XGBRegressor(callbacks=[xgboost.callback.EarlyStopping(rounds=5)], **COMMON),
    "lightgbm": lambda: LGBMRegressor(early_stopping_round=5, verbose=-1, **COMMON),
    "catboost": lambda: CatBoostRegressor(early_stopping_rounds=5, **COMMON, **QUIET),
}


def rounds_of(booster):
    if isinstance(booster, XGBRegressor):
        return booster.get_booster().num_boosted_rounds()
    return booster.n_iter_ if isinstance(booster, LGBMRegressor) else booster.tree_count_


def far_away(X):
    return 1000 + 50 * X


@pytest.mark.parametrize("name", BOOSTERS)
def test_rows_pass_through_the_steps_and_the_refit_takes_the_rounds(name):
    model = make_pipeline(FunctionTransformer(far_away), StandardScaler(), BOOSTERS[name]())
    space = {f"{model.steps[-1][0]}__max_depth": [2, 3]}
    options = {"cv": 3, "sample_weight": np.linspace(1, 2, 400), "error_score": "raise", "backend": "serial"}
    shared, plain = (tune(model, space, X, Y, share=share, **options) for share in (True, False))
    rounds = shared.to_frame()["n_rounds"]
    assert rounds.between(5, 200).all()
    assert rounds_of(shared.best_estimator[-1]) == round(rounds[shared.best_index])
    assert min(shared.test_score, shared.untuned_score) > 0.55
    pd.testing.assert_frame_equal(shared.to_frame(times=False), plain.to_frame(times=False))


def test_it_is_the_same_on_every_backend_and_when_resumed(backend, tmp_path):
    def search(**options):
        space = {"early_stopping_rounds": [None, 3], "n_estimators": [40, 60]}
        return SearchCV(XGBRegressor(max_depth=4), space, cv=2, error_score="raise", **options).fit(X, Y)

    expected = search(backend="serial")
    assert np.isnan(expected.cv_results_["mean_n_rounds"]).tolist() == [True, True, False, False]
    for _ in range(2):
        np.testing.assert_array_equal(
            search(backend=backend, store=tmp_path / "run.db").predict(X), expected.predict(X)
        )


@pytest.mark.parametrize("options", [{"groups": np.arange(400) // 10}, {"cv": {"name": "time_series", "gap": 7}}])
def test_the_rows_to_stop_by_follow_the_policy_and_are_never_scored(options):
    fits = []

    class Watched(XGBRegressor):
        def fit(self, X, y, eval_set=None, **params):
            fits.append([set(X[:, 0].astype(int)), set(eval_set[0][0][:, 0].astype(int))])
            return super().fit(X, y, eval_set=eval_set, **params)

    def score(model, X, y):
        fits[-1].append(set(X[:, 0].astype(int)))
        return 0.0

    numbered = np.column_stack([np.arange(400), X])
    tune(Watched(early_stopping_rounds=1), {}, numbered, Y, scoring=score, refit=False, backend="serial", **options)
    assert len(fits) == 5
    for fitted, aside, scored in fits:
        if "groups" in options:
            groups = [{row // 10 for row in rows} for rows in (fitted, aside, scored)]
            assert sum(map(len, groups)) == len(set.union(*groups))
        else:
            assert max(fitted) + 7 < min(aside) <= max(aside) < min(scored)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_a_booster_that_never_stops_early_is_a_finding(name):
    def advice(rounds):
        result = tune(BOOSTERS[name](), {"n_estimators": [rounds], "learning_rate": [0.1]}, X, Y, cv=2, refit=False)
        return [finding.message for finding in result.findings]

    assert "after all 4 rounds" in advice(4)[0]
    assert not advice(400)


def test_that_finding_names_the_alias_that_sets_the_rounds():
    result = tune(BOOSTERS["lightgbm"](), {"num_iterations": [4]}, X, Y, cv=2, refit=False)
    assert "raise num_iterations" in result.findings[0].message


def test_lightgbms_callback_and_a_resampler():
    model = with_resampling(RandomOverSampler(), LGBMClassifier(verbose=-1, **COMMON))
    params = {"lgbmclassifier__callbacks": [lightgbm.early_stopping(5, verbose=False)]}
    result = tune(model, {}, X, np.where(Y > 18, "high", "low"), fit_params=params, cv=3, error_score="raise")
    assert result.best_estimator[-1].n_iter_ == round(result.trials[0].mean("n_rounds")) < 100


def test_catboost_keeps_its_chosen_learning_rate_and_its_categories():
    frame = pd.DataFrame(X[:, :4]).add_prefix("x").assign(kind=np.where(X[:, 4] > 0.5, "a", "b"))
    model = CatBoostRegressor(iterations=60, od_wait=2, od_type="Iter", depth=2, cat_features=["kind"], **QUIET)
    result = tune(model, {}, frame, Y, cv=2, error_score="raise")
    assert result.best_estimator.learning_rate_ == pytest.approx(result.trials[0].mean("chosen_learning_rate"))


@pytest.mark.parametrize("refit", [True, "best-fold", "ensemble"])
def test_a_transformed_target_is_transformed_for_stopping_too(refit):
    model = TransformedTargetRegressor(BOOSTERS["xgboost"](), transformer=StandardScaler())
    result = tune(model, {"regressor__max_depth": [2, 3]}, X, Y + 1000, cv=3, refit=refit, error_score="raise")
    assert result.test_score > 0.5


def test_an_evaluation_set_is_used_unless_it_would_skip_a_step():
    params = {"eval_set": [(X[:50], Y[:50])], "verbose": False}
    assert "n_rounds" not in tune(BOOSTERS["xgboost"](), {}, X[50:], Y[50:], fit_params=params, cv=2).to_frame()
    piped = {f"xgbregressor__{name}": value for name, value in params.items()}
    with pytest.raises(ValueError, match=r"without passing through the step 'standardscaler'.*Drop it"):
        tune(make_pipeline(StandardScaler(), BOOSTERS["xgboost"]()), {}, X, Y, fit_params=piped)


def test_a_wrapper_that_cannot_pass_rows_on_is_refused():
    with pytest.raises(ValueError, match="can't stop early within MultiOutputRegressor"):
        tune(MultiOutputRegressor(BOOSTERS["xgboost"]()), {}, X, X[:, :2])


def test_an_evaluation_set_that_would_skip_the_targets_transform_is_refused():
    model = TransformedTargetRegressor(BOOSTERS["xgboost"](), transformer=StandardScaler())
    with pytest.raises(ValueError, match="without passing through"):
        tune(model, {}, X, Y, fit_params={"eval_set": [(X, Y)]})


def test_a_subclass_that_sets_its_own_rows_aside_is_left_to_it():
    class Mine(XGBRegressor):
        def fit(self, X, y):
            return super().fit(X[30:], y[30:], eval_set=[(X[:30], y[:30])], verbose=False)

    assert tune(Mine(early_stopping_rounds=3), {}, X, Y, cv=2, error_score="raise").test_score > 0.3


def test_the_rows_to_stop_by_hold_both_classes():
    y = np.arange(400) % 200 < 30
    options = Options({}, cv={"name": "time_series", "n_splits": 2}, test_size=None, scoring="accuracy")
    problem, _ = prepare(
        LGBMClassifier(early_stopping_round=3), X[:330], y[:330] ^ (np.arange(330) == 70), Policy(options)
    )
    assert all(np.ptp(problem.job.data.y[aside] * 1) for _, aside in problem.job.folds.stops)


def test_an_auto_space_leaves_the_rounds_to_early_stopping():
    assert "n_estimators" not in tune(BOOSTERS["xgboost"](), "auto", X, Y, n_trials=2, cv=2).best_params
