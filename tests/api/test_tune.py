import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_multilabel_classification, make_regression
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from models import Toy, X, Y, notes
from optional import PolarsFrame, PolarsSeries
from spellings import penalties
from tuner_core import Int, Real, Stage, tune
from tuner_plugins import tuner_splitters

DEPTHS = {"max_depth": [1, 2, 3]}


def test_scores_are_those_of_a_search_by_hand(iris):
    X, y = iris
    folds = KFold(4, shuffle=True, random_state=1)
    result = tune(DecisionTreeClassifier(), DEPTHS, X, y, cv=folds)
    train = np.setdiff1d(np.arange(150), result.test_index)
    for trial in result.trials:
        model = DecisionTreeClassifier(random_state=0, **trial.params)
        assert list(trial.scores) == list(cross_val_score(model, X[train], y[train], cv=folds))
    winner = DecisionTreeClassifier(random_state=0, **result.best_params).fit(X[train], y[train])
    assert result.test_score == accuracy_score(y[result.test_index], winner.predict(X[result.test_index]))
    assert result.baseline_score == pytest.approx(1 / 3)
    assert (result.n_fits, result.stopped, result.metric) == (12, "finished", "accuracy")
    assert result.to_frame()["max_depth"].tolist() == [1, 2, 3]
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_the_test_rows_are_seen_after_the_search_and_once_by_each_model():
    seen = []

    class Spy(DecisionTreeClassifier):
        def fit(self, X, y):
            seen.append(set(X[:, 0]))
            return super().fit(X, y)

        def predict(self, X):
            seen.append(set(X[:, 0]))
            return super().predict(X)

    result = tune(Spy(), DEPTHS, np.arange(60.0)[:, None], Y, cv=KFold(3), backend="serial")
    *search, untuned_fit, untuned_test, refit, test = seen
    assert untuned_test == test == set(result.test_index)
    assert not set().union(*search, untuned_fit, refit) & test


@pytest.mark.parametrize("convert", [pd.DataFrame, PolarsFrame, sparse.coo_matrix, sparse.csc_array, np.ndarray.tolist])
def test_kinds_of_table(iris, convert):
    X, y = iris
    expected = tune(DecisionTreeClassifier(), DEPTHS, X, y)
    labels = {pd.DataFrame: pd.Series, PolarsFrame: PolarsSeries}.get(convert, list)(y)
    result = tune(DecisionTreeClassifier(), DEPTHS, convert(X), labels)
    assert (result.cv_score, result.test_score) == (expected.cv_score, expected.test_score)


def test_text():
    texts, labels = ["good fine day", "bad awful day"] * 20, ["yes", "no"] * 20
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    assert tune(pipeline, {"multinomialnb__alpha": [0.1, 1]}, texts, labels).test_score == 1


def test_precomputed_kernel(iris):
    X, y = iris
    for refit in (True, "best-fold"):
        linear = tune(SVC(kernel="linear"), {"C": [0.01, 1]}, X, y, refit=refit)
        kernel = tune(SVC(), {"C": [0.01, 1], "kernel": ["precomputed"]}, X @ X.T, y, refit=refit)
        assert (kernel.cv_score, kernel.test_score) == (linear.cv_score, linear.test_score)


def test_no_target(iris):
    result = tune(KMeans(n_init=1), {"n_clusters": [2, 3]}, iris[0], scoring=None)
    assert result.best_params == {"n_clusters": 3}
    assert result.test_interval[0] < result.test_score < result.test_interval[1]
    assert result.baseline_score is None


def test_several_outputs():
    assert tune(Ridge(), {"alpha": [0.1, 1e4]}, *make_regression(80, 4, n_targets=2, random_state=0)).test_score > 0.9
    result = tune(DecisionTreeClassifier(), DEPTHS, *make_multilabel_classification(random_state=0), scoring="f1_micro")
    assert 0 < result.test_score < 1


def test_best_fold_gives_that_folds_model(iris):
    X, y = iris
    splits = list(KFold(3, shuffle=True, random_state=0).split(X))
    result = tune(LogisticRegression(max_iter=999), penalties(0.01), X, y, cv=splits, test_size=None, refit="best-fold")
    train, _ = splits[np.argmax(result.trials[0].scores)]
    np.testing.assert_allclose(result.best_estimator.coef_, clone(result.best_estimator).fit(X[train], y[train]).coef_)
    assert result.test_score is result.test_index is None


def test_own_test_rows_and_no_refit(iris):
    X, y = iris
    result = tune(DecisionTreeClassifier(), DEPTHS, X[::2], y[::2], test=(X[1::2], y[1::2]))
    assert result.test_score == result.best_estimator.score(X[1::2], y[1::2])
    assert result.best_estimator.tree_.n_node_samples[0] == 75
    assert tune(DecisionTreeClassifier(), DEPTHS, X, y, refit=False).best_estimator is None


@pytest.mark.parametrize("name", tuner_splitters())
def test_splitters_by_name_are_seeded(iris, name):
    groups = np.arange(150) % 30 if "group" in name else None
    first, second = (tune(Toy(), {"a": [1]}, *iris, cv=name, groups=groups, refit=False) for _ in range(2))
    assert first.trials[0].scores == second.trials[0].scores


def test_several_metrics_and_functions(iris):
    listed = tune(DecisionTreeClassifier(), DEPTHS, *iris, scoring=["f1_macro", "accuracy"], return_train_score=True)
    assert listed.metric == "f1_macro"
    assert {"mean_test_accuracy", "mean_train_f1_macro"} <= set(listed.to_frame())
    both = tune(DecisionTreeClassifier(), DEPTHS, *iris, scoring=lambda m, X, y: {"flat": -m.get_depth(), "other": 1})
    assert (both.metric, both.best_params, both.test_scores) == ("flat", {"max_depth": 1}, {"flat": -1, "other": 1})


def test_unset_seeds_are_filled_and_the_estimator_is_left_alone(iris):
    forest = RandomForestClassifier(3)
    pipeline, space = Pipeline([("model", "passthrough")]), {"model": [forest], "model__max_depth": [1, 2]}
    first, second, other = (tune(pipeline, space, *iris, random_state=seed) for seed in (4, 4, 5))
    assert first.to_frame(times=False).equals(second.to_frame(times=False))
    assert not first.to_frame(times=False).equals(other.to_frame(times=False))
    assert first.best_estimator[-1].random_state == 4
    assert forest.random_state is None
    assert tune(RandomForestClassifier(3, random_state=9), DEPTHS, *iris).best_estimator.random_state == 9


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"pouse": [1]}, {}, "'pouse'.*Did you mean 'pause'"),
        ({"b": Real(0, 1, log=True)}, {}, "'b'.*positive low"),
        ({"b": Real(2, 1)}, {}, "'b'.*swap"),
        ({"a": Int(0.5, 3)}, {}, "'a'.*whole numbers"),
        ({"b": 1.0}, {}, r"'b': \[1.0\]"),
        ({"fault": "rbf"}, {}, r"'fault': \['rbf'\]"),
        ({"a": [None, Int(1, 4)]}, {}, "'a' has a range within a list"),
        ({"a": [1]}, {"test": (X, None)}, "test= has no y"),
        ({"a": [1]}, {"cv": "group"}, "cv=GroupKFold can't split.*groups"),
        ({"a": []}, {}, "'a' has an empty list"),
        (None, {}, "space must be"),
        ("auto", {}, "no ranges for Toy.*tuner_spaces"),
        ({"a": [1]}, {"groups": [1, 2]}, "X has 60 rows and groups has 2"),
        ({"a": [1]}, {"n_trails": 5}, "Did you mean 'n_trials'"),
        ({"a": [1]}, {"n_trials": 0}, "n_trials must be"),
        ({"a": [1]}, {"cv": 1}, "cv must be"),
        ({"a": [1]}, {"cv": [(range(9), range(9, 19))]}, "test_size=None"),
        ({"a": [1]}, {"test_size": 1.5}, "test_size must be"),
        ({"a": [1]}, {"sampler": "sobel"}, "Did you mean 'sobol'.*grid"),
        ({"a": [1]}, {"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"a": [1]}, {"scheduler": {"name": "halving", "factor": 1}}, "factor must be"),
        ({"a": [1]}, {"backend": {"name": "joblib", "njobs": 1}}, "Did you mean 'n_jobs'"),
        ({"a": [1]}, {"select": "one_se"}, "simpler"),
        ({"a": [1]}, {"stages": [Stage("grid", narrow=True)]}, "first Stage"),
        ({"a": [1]}, {"backend": "serial", "fit_timeout": 1}, "fit_timeout"),
        ({"a": range(2000), "b": range(2000)}, {"sampler": "grid"}, "20,000,000 fits.*n_trials"),
    ],
)
def test_mistakes_are_refused_before_any_fit(space, options, message, log):
    with pytest.raises(ValueError, match=message):
        tune(Toy(log=log), space, X, Y, **options)
    assert not notes(log)


def test_wrong_names_get_a_suggestion():
    from xgboost import XGBClassifier

    with pytest.raises(ValueError, match="Did you mean 'ridge__alpha'"):
        tune(make_pipeline(Ridge()), {"alpha": [1]}, X, Y)
    with pytest.raises(ValueError, match=r"when 'ridge' is SVC.*list of dicts"):
        tune(make_pipeline(Ridge()), {"ridge": [Ridge(), SVC()], "ridge__alpha": [1]}, X, Y)
    with pytest.raises(ValueError, match="Did you mean 'max_depth'"):
        tune(XGBClassifier(), {"max_dept": [1]}, X, Y)
    with pytest.raises(ValueError, match="X has 60 rows and y has 59"):
        tune(Toy(), {"a": [1]}, X, Y[1:])
