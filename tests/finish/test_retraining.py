import io
import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, early_stopping, log_evaluation
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from models import HERE
from tuner_core import Feature, GridSearchCV, Real, SearchCV, hookimpl, load, tune

X, CODES = make_classification(300, 8, weights=[0.7], flip_y=0.1, random_state=0)
Y = np.array(["no", "yes"])[CODES]
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(X))
SEVERAL = [make_pipeline(StandardScaler(), SVC()), RandomForestClassifier(8), GaussianNB()]
pytestmark = pytest.mark.filterwarnings("ignore")


def scores_of(model):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


def searched_rows(result):
    return np.setdiff1d(np.arange(len(X)), result.test_index)


@pytest.mark.parametrize("is_pickled", [False, True])
@pytest.mark.parametrize("threshold", [False, True])
@pytest.mark.parametrize("refit", [True, "ensemble"])
def test_on_the_same_rows_it_gives_the_same_model_and_on_more_another(refit, threshold, is_pickled):
    options = {"scoring": "balanced_accuracy", "refit": refit, "threshold": threshold, "cv": 3}
    result = tune(SEVERAL, {}, X, Y, sample_weight=WEIGHTS, **options)
    assert len(result.ensemble) > 1 or refit is True
    before = scores_of(result.best_estimator)
    if is_pickled:
        result = pickle.loads(pickle.dumps(result))

    rows = searched_rows(result)
    same = result.retrain(X[rows], Y[rows], sample_weight=WEIGHTS[rows])
    np.testing.assert_allclose(scores_of(same), before)
    assert (same.predict(X) == result.best_estimator.predict(X)).all()

    whole = result.retrain(X, Y, sample_weight=WEIGHTS)
    assert not np.allclose(scores_of(whole), before)
    assert getattr(whole, "threshold", None) == result.threshold
    assert b"tuner_" not in pickle.dumps(whole)
    np.testing.assert_array_equal(scores_of(result.best_estimator), before)


def test_the_rounds_are_kept_and_callbacks_must_be_given_again_after_pickling():
    params = {"callbacks": [early_stopping(3, verbose=False), log_evaluation(0)], "categorical_feature": []}
    result = tune(LGBMClassifier(verbose=-1), {"num_leaves": [4, 8]}, X, Y, fit_params=params, cv=2)
    rounds = result.best_estimator.booster_.num_trees()
    assert result.retrain(X, Y).booster_.num_trees() == rounds < 100
    opened = pickle.loads(pickle.dumps(result))
    with pytest.raises(ValueError, match="pass callbacks="):
        opened.retrain(X, Y)
    for callbacks in None, params["callbacks"]:
        assert opened.retrain(X, Y, callbacks=callbacks).booster_.num_trees() == rounds


def test_a_model_whose_folds_did_not_stop_early_does_not_on_many_rows():
    rows, values = make_regression(10_100, 2, noise=30, random_state=0)
    result = tune(HistGradientBoostingRegressor(max_iter=20), {}, rows[:200], values[:200], cv=2)
    assert not result.retrain(rows, values).do_early_stopping_


def test_forgotten_weights_and_other_classes_are_refused():
    result = tune(LogisticRegression(), {}, X, Y, sample_weight=WEIGHTS, scoring="f1_macro", threshold=True)
    with pytest.raises(ValueError, match="sample_weight=None to fit without"):
        result.retrain(X, Y)
    with pytest.raises(ValueError, match="other classes"):
        result.retrain(X, CODES, sample_weight=None)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        result.retrain(X, Y[1:], sample_weight=None)


def test_so_are_other_columns_behind_a_threshold():
    table = pd.DataFrame(X).add_prefix("x")
    result = tune(LogisticRegression(), {}, table, Y, scoring="f1_macro", threshold=True)
    for other in table.drop(columns="x0"), table.add_suffix("s"), X[:, 1:]:
        with pytest.raises(ValueError, match="other columns"):
            result.retrain(other, Y)


def test_a_kernel_may_have_other_columns():
    kernel = X @ X.T
    result = tune(SVC(kernel="precomputed"), {}, kernel, CODES, scoring="f1", threshold=True, cv=2)
    assert result.retrain(kernel[:60, :60], CODES[:60]).predict(kernel[:5, :60]).shape == (5,)


def test_a_drop_in_asks_for_its_weights_too():
    search = GridSearchCV(LogisticRegression(), {"tol": [1e-4]}).fit(X, Y, sample_weight=WEIGHTS)
    with pytest.raises(ValueError, match="pass sample_weight="):
        search.result_.retrain(X, Y)
    again = search.result_.retrain(X, Y, sample_weight=WEIGHTS)
    np.testing.assert_array_equal(again.coef_, search.best_estimator_.coef_)


def test_groups_are_taken_and_reach_only_a_search_within():
    groups = np.arange(len(X)) // 10
    plain = tune(LogisticRegression(), {}, X, Y, groups=groups)
    np.testing.assert_array_equal(plain.retrain(X, Y, groups=groups).coef_, plain.retrain(X, Y).coef_)
    nested = tune(SearchCV(LogisticRegression(), {"tol": [1e-4, 1e-3]}, cv=2), {}, X, Y, groups=groups, cv=2)
    assert "groups" in nested.retrain(X, Y, groups=groups).result_.splitting
    with pytest.raises(ValueError, match="groups="):
        nested.retrain(X, Y)


def test_a_result_without_a_model_says_why(tmp_path):
    result = tune(Ridge(), {"alpha": Real(1, 2)}, X, CODES, n_trials=2, refit=False, store=tmp_path / "run.db")
    for without in result, load(tmp_path / "run.db"):
        with pytest.raises(ValueError, match="no best_estimator"):
            without.retrain(X, CODES)


@pytest.mark.parametrize("keeps_the_member", [True, False])
def test_a_plugins_final_model_is_retrained_too(keeps_the_member):
    def calibrated(model):
        if keeps_the_member:
            return CalibratedClassifierCV(FrozenEstimator(model.fit())).fit(X, Y)
        return CalibratedClassifierCV(clone(model.fit()), ensemble=False).fit(X, Y)

    class Calibrating(Feature):
        def finalise(self, search, result, model):
            return model._replace(fit=lambda: calibrated(model))

    class Plugin:
        @hookimpl
        def tuner_features(self):
            return {"calibrating": Calibrating}

    result = tune(SVC(), {}, X, Y, plugins=[Plugin()])
    assert result.retrain(X[:100], Y[:100]).calibrated_classifiers_[0].estimator.shape_fit_[0] == 100
    assert result.best_estimator.calibrated_classifiers_[0].estimator.shape_fit_[0] > 100


def test_results_of_skops_and_of_an_earlier_release_retrain():
    saved = pickle.load(io.BytesIO((HERE / "data" / "release-0.2.pickle").read_bytes()))
    rows, labels = make_classification(200, 5, weights=[0.8], random_state=0)
    assert saved["results"][0].retrain(rows, labels).score(rows, labels) > 0.8

    skops = pytest.importorskip("skops.io")
    result = tune(SEVERAL, {}, X, CODES, refit="ensemble", cv=3)
    data = skops.dumps(result)
    opened = skops.loads(data, trusted=skops.get_untrusted_types(data=data))
    np.testing.assert_allclose(scores_of(opened.retrain(X, CODES)), scores_of(result.retrain(X, CODES)))


def test_the_summary_says_which_rows_the_model_has_seen():
    def line(*rows, **options):
        return dict(tune(GaussianNB(), {}, *rows, **options).lines)["Model"]

    assert line(X, Y).startswith("best_estimator is fitted on 240 rows, without the 60 test rows; see retrain(X, y)")
    assert "without the latest 60" in line(pd.DataFrame(X, pd.date_range("2020", periods=300)), Y)
    assert "latest" not in line(X[50:], Y[50:], time=np.arange(250), test=(X[:50], Y[:50]))
    assert line(X, Y, test_size=None).endswith("all 300 rows")
