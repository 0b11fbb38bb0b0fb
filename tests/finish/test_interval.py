"""The test interval is right or absent, and the comparison with the dummy is fair."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_diabetes, make_blobs
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import RFE
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from models import Y
from tuner_core import tune

DIABETES = load_diabetes(return_X_y=True)
CALLS = Counter()


def run(model, X, y=None, **options):
    CALLS.clear()
    return tune(model, {}, X, y, cv=2, backend="serial", **options)


def baseline_finding(result):
    return next((finding.message for finding in result.findings if finding.code == "baseline"), None)


class Echo(ClassifierMixin, BaseEstimator):
    """Predicts the class that X holds."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X[:, 0]


def guesses(n_classes, n_rows):
    """Every class has a precision, a recall and an F1 of 0.7."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    wrong = (y + rng.integers(1, n_classes, n_rows)) % n_classes
    return np.where(rng.random(n_rows) < 0.7, y, wrong)[:, None], y


class Counted(Ridge):
    def fit(self, X, y):
        CALLS["fit"] += 1
        return super().fit(X, y)

    def predict(self, X):
        CALLS["predict"] += 1
        return super().predict(X)


class OwnScore(Counted):
    def score(self, X, y):
        return -np.abs(y - self.predict(X)).mean()


class RefittingScore(Counted):
    def score(self, X, y):
        return metrics.r2_score(y, self.fit(X, y).predict(X))


def test_the_interval_resamples_groups_and_blocks_of_time():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(50), 40)
    X = rng.normal(size=(2000, 1))
    y = X[:, 0] + rng.normal(size=50)[groups]

    def width(X, **options):
        return np.ptp(tune(Ridge(), {}, X, y, scoring="neg_mean_squared_error", **options).test_interval)

    assert width(X, groups=groups) > 2 * width(X)
    assert width(pd.DataFrame(X, pd.date_range("2020", periods=2000))) > 2 * width(X)


def test_the_interval_is_the_same_by_any_kind_of_scorer_and_claims_no_certainty():
    X, y = load_diabetes(return_X_y=True)
    scorers = metrics.make_scorer(metrics.r2_score), lambda model, X, y: metrics.r2_score(y, model.predict(X))
    scorers += (None,)
    intervals = [tune(Ridge(), {}, X, y, scoring=scoring).test_interval for scoring in scorers]
    np.testing.assert_allclose(intervals, [intervals[0]] * 3)
    assert tune(SVC(), {}, Y[:, None], Y).test_interval[0] < 0.8


@settings(max_examples=15)
@given(st.integers(20, 100), st.floats(0, 1))
def test_the_interval_of_accuracy_is_near_the_exact_one(n_rows, share):
    y, n_right = np.arange(n_rows) % 2, round(share * n_rows)
    X = np.where(np.arange(n_rows) < n_right, y, 1 - y)[:, None]
    ends = run(Echo(), X, y, test=(X, y)).test_interval
    if ends is None:
        assert n_right == 0
    else:
        exact = stats.binomtest(n_right, n_rows).proportion_ci()
        assert 0 <= ends[0] <= n_right / n_rows <= ends[1] <= 1
        assert ends == pytest.approx(exact, abs=0.3 * (exact.high - exact.low))


@pytest.mark.parametrize("scoring", ["f1_macro", "balanced_accuracy"])
def test_small_classes_get_an_interval_around_the_true_score(scoring):
    low, high = run(Echo(), *guesses(200, 4000), scoring=scoring).test_interval
    assert 0.62 < low < 0.69 < 0.71 < high < 0.8


def test_a_score_that_small_classes_bias_has_no_interval_and_still_beats_the_dummy():
    result = run(Echo(), *guesses(100, 1000), scoring="precision_macro")
    assert result.test_interval is None
    assert baseline_finding(result) is None


def test_an_extreme_has_no_interval_and_the_summary_says_so():
    result = run(Ridge(), *DIABETES, scoring="neg_max_error")
    assert result.test_interval is None
    assert "no interval" in repr(result)


@pytest.mark.parametrize("found", [False, True])
def test_a_handful_of_positives_leaves_doubt(found):
    y = (np.arange(500) < 20).astype(int)
    predicted = np.where(y, found, np.arange(500) % 50 == 0).astype(int)
    result = run(Echo(), predicted[:, None], y, scoring="balanced_accuracy")
    assert np.ptp(result.test_interval) > 0.25


def test_a_perfect_score_on_a_few_groups_claims_no_certainty():
    groups = np.arange(600) // 20
    assert run(Echo(), groups[:, None] % 2, groups % 2, groups=groups).test_interval[0] < 0.7
    y = np.arange(600) % 2
    assert run(Echo(), y[:, None], y, groups=groups).test_interval is None


def test_a_scorer_gets_whole_queries_in_order_and_no_row_twice():
    def by_query(model, X, y):
        assert (np.diff(X[:, 0]) > 0).all()
        assert set(np.unique(X[:, 0] // 4, return_counts=True)[1]) == {4}
        return -np.abs(y - model.predict(X)).mean()

    rows = np.arange(400)
    assert run(Ridge(), rows[:, None], np.sin(rows), groups=rows // 4, scoring=by_query).test_interval


def test_a_sum_over_rows_has_the_interval_of_its_mean():
    X, groups = make_blobs(600, random_state=0)[0], np.sqrt(np.arange(600) * 5).astype(int)
    total, mean = (
        run(KMeans(3), X, groups=groups, scoring=scoring)
        for scoring in (None, lambda model, X: model.score(X) / len(X))
    )
    np.testing.assert_allclose(total.test_interval, np.multiply(mean.test_interval, len(total.test_index)))


@pytest.mark.parametrize(
    ("model", "scoring", "same_as"),
    [
        (make_pipeline(StandardScaler(), Counted()), None, "r2"),
        (RFE(Counted(), n_features_to_select=9), None, "r2"),
        (Counted(), lambda model, X, y: metrics.r2_score(y, model.predict(X.copy())), "r2"),
    ],
)
def test_predictions_are_not_made_again_for_each_sample(model, scoring, same_as):
    result = run(model, *DIABETES, scoring=scoring)
    assert CALLS["predict"] < 2 * 15  # for the winner and the untuned model
    assert result.test_interval == pytest.approx(run(model, *DIABETES, scoring=same_as).test_interval)


def test_a_models_own_score_is_run_afresh_a_few_dozen_times():
    result = run(make_pipeline(StandardScaler(), OwnScore()), *DIABETES, scoring=None)
    assert CALLS["predict"] < 2 * 60
    named = run(make_pipeline(StandardScaler(), Ridge()), *DIABETES, scoring="neg_mean_absolute_error")
    assert result.test_interval == pytest.approx(named.test_interval, rel=0.05)


def test_a_scorer_that_reorders_rows_is_run_afresh_a_few_dozen_times():
    def in_order(model, X, y):
        order = np.argsort(y)
        return metrics.r2_score(y[order], model.predict(X[order]))

    result = run(Counted(), *DIABETES, scoring=in_order)
    assert CALLS["predict"] < 2 * 60
    assert result.test_interval == pytest.approx(run(Ridge(), *DIABETES).test_interval, abs=0.05)


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (RefittingScore(), None),
        (Counted(), lambda model, X, y: model.fit(X, y).score(X, y)),
        (Counted(), lambda model, X, y: clone(model).fit(X, y).score(X, y)),
    ],
)
def test_a_scorer_that_refits_gets_no_interval_and_leaves_the_winner_alone(model, scoring):
    result = run(model, *DIABETES, scoring=scoring)
    assert result.test_interval is None
    assert CALLS["fit"] < 2 * 8
    X, y = (np.delete(values, result.test_index, axis=0) for values in DIABETES)
    np.testing.assert_allclose(result.best_estimator.coef_, Ridge().fit(X, y).coef_)


def test_a_scorer_that_keeps_state_gets_no_interval():
    def drifting(model, X, y):
        CALLS["score"] += 1
        return model.score(X, y) + CALLS["score"] / 10**4

    assert run(Ridge(), *DIABETES, scoring=drifting).test_interval is None


def test_the_dummy_predicts_the_class_that_the_metric_favours():
    X, y = np.zeros((200, 1)), np.where(np.arange(200) % 4, "no", "yes")
    cost = make_scorer(
        lambda true, guess: np.mean((true != guess) * np.where(true == "yes", 9, 1)), greater_is_better=False
    )
    result = tune(DummyClassifier(), {}, X, y, scoring=cost)
    assert (result.test_score, result.baseline_score) == (-2.25, -0.75)


def test_the_dummy_is_scored_by_the_winners_metric_or_not_at_all():
    expected = run(Ridge(), *DIABETES, scoring="neg_mean_absolute_error").baseline_score
    result = run(OwnScore(), *DIABETES)
    assert (result.baseline_score, baseline_finding(result)) == (pytest.approx(expected), None)
    search = GridSearchCV(Ridge(), {}, cv=2, scoring="neg_mean_absolute_error")
    assert run(search, *DIABETES, scoring=None).baseline_score is None


@pytest.mark.parametrize("model", [LinearRegression(), DummyRegressor(strategy="constant", constant=-999)])
def test_a_function_that_returns_a_loss_is_noticed_on_either_side_of_the_dummy(model):
    def loss(model, X, y):
        return np.abs(y - model.predict(X)).mean()

    assert "sign may be wrong" in baseline_finding(run(model, *DIABETES, scoring=loss))


def test_the_sign_is_doubted_only_for_a_plain_function_that_loses():
    def score(model, X, y):
        return model.score(X, y)

    bad = DummyRegressor(strategy="constant", constant=-999)
    assert "sign" in baseline_finding(run(bad, *DIABETES, scoring=score))
    assert "sign" not in baseline_finding(run(bad, *DIABETES, scoring="r2"))
    assert baseline_finding(run(Ridge(), *DIABETES, scoring=score)) is None
