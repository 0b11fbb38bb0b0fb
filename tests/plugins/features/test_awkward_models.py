"""Thresholds, ensembles and scores are right for models that are lawful, but unlike scikit-learn's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.metaestimators import available_if

from tuner_core import GridSearchCV, SearchError, tune

pytestmark = pytest.mark.filterwarnings("ignore")


class Awkward(ClassifierMixin, BaseEstimator):
    """Learns from a few columns, orders its classes as it likes, and gives its scores in any lawful shape."""

    def __init__(self, columns=(0, 1), order="sorted", shape="table"):
        self.columns, self.order, self.shape = columns, order, shape

    def fit(self, X, y):
        model = RidgeClassifier() if self.shape == "decisions" else GaussianNB()
        self.plain_ = model.fit(X[:, list(self.columns)], y)
        self.classes_ = {"sorted": np.unique(y), "reversed": np.unique(y)[::-1], "seen": pd.unique(y)}[self.order]
        self.places_ = np.searchsorted(self.plain_.classes_, self.classes_)
        return self

    def predict(self, X):
        return self.plain_.predict(X[:, list(self.columns)])

    @available_if(lambda self: self.shape != "decisions")
    def predict_proba(self, X):
        table = self.plain_.predict_proba(X[:, list(self.columns)])[:, self.places_]
        return table if len(self.classes_) > 2 else {"table": table, "flat": table[:, 1]}.get(self.shape, table[:, 1:])

    @available_if(lambda self: self.shape == "decisions")
    def decision_function(self, X):
        values = self.plain_.decision_function(X[:, list(self.columns)])
        return values[:, self.places_] if values.ndim == 2 else values * (1 if self.places_[1] else -1)


def squash_in_place(X):
    return np.arcsinh(X, out=X)


def same_search(order, shape, labels, writes, n_classes, ensemble, threshold, scoring, seed):
    """Return a search, after its rows, with each member's columns as its only parameter."""
    weights = [0.8] if n_classes == 2 else None
    X, codes = make_classification(
        240, 6, n_informative=6, n_redundant=0, n_classes=n_classes, weights=weights, random_state=seed
    )
    y = np.array(labels)[codes]
    model = make_pipeline(FunctionTransformer(squash_in_place if writes else np.arcsinh), Awkward((0,), order, shape))
    space = {"awkward__columns": [(0, 1), (2, 3), (4, 5)]}
    options = {"refit": "ensemble" if ensemble else True, "threshold": threshold, "scoring": scoring}
    cv = StratifiedKFold(2, shuffle=True, random_state=0)
    return X, y, cv, tune(model, space, X[:180], y[:180], test=(X[180:], y[180:]), cv=cv, **options)


@settings(max_examples=30)
@given(
    order=st.sampled_from(["sorted", "reversed", "seen"]),
    shape=st.sampled_from(["table", "flat", "column", "decisions"]),
    labels=st.sampled_from([(0, 1, 2), (7, -1, 3), ("stay", "churn", "pause")]),
    writes=st.booleans(),
    task=st.sampled_from([(2, True, "balanced_accuracy"), (2, False, "roc_auc"), (3, False, "f1_macro")]),
    ensemble=st.booleans(),
    seed=st.integers(0, 9),
)
@example("reversed", "column", ("stay", "churn", "pause"), True, (2, True, "balanced_accuracy"), True, 0)
@example("reversed", "flat", (7, -1, 3), True, (2, True, "balanced_accuracy"), False, 0)
@example("seen", "table", (7, -1, 3), True, (3, False, "f1_macro"), True, 1)
@pytest.mark.slow
def test_the_features_agree_with_a_plain_reimplementation(order, shape, labels, writes, task, ensemble, seed):
    n_classes, threshold, scoring = task
    X, y, cv, result = same_search(order, shape, labels, writes, n_classes, ensemble, threshold, scoring, seed)
    X, classes = np.arcsinh(X), np.unique(y)

    def plain(trial, train, scored):
        columns = list(trial.params["awkward__columns"])
        model = (RidgeClassifier() if shape == "decisions" else GaussianNB()).fit(X[train][:, columns], y[train])
        return getattr(model, "decision_function" if shape == "decisions" else "predict_proba")(X[scored][:, columns])

    # What the folds predicted.
    winner = result.trials[result.best_index]
    found = result.oof_predictions("decision_function" if shape == "decisions" else "predict_proba")
    for train, scored in cv.split(X[:180], y[:180]):
        np.testing.assert_allclose(found.loc[scored], plain(winner, train, scored), atol=1e-9)

    # The search equals one of a model with no oddity.
    usual = "decisions" if shape == "decisions" else "table"
    *_, twin = same_search("sorted", usual, labels, False, n_classes, ensemble, threshold, scoring, seed)
    np.testing.assert_allclose(result.to_frame()["mean_score"], twin.to_frame()["mean_score"], atol=1e-6)
    assert result.members == twin.members
    assert result.test_score == pytest.approx(twin.test_score)

    # What the final model predicts, with no Tuner in its pickle.
    saved = pickle.dumps(result.best_estimator)
    assert b"tuner_" not in saved
    if shape == "decisions" and len(result.members) > 1:
        return  # its calibration is the twin's, and has no plain counterpart
    members = result.ensemble or [(1, winner)]
    scores = sum(weight * plain(trial, np.arange(180), np.arange(180, 240)) for weight, trial in members)
    second = scores if scores.ndim == 1 else scores[:, 1]
    if threshold:
        expected = classes[(second >= result.threshold).astype(int)]
    else:
        expected = classes[(second > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
    assert pickle.loads(saved).predict(np.sinh(X[180:])).tolist() == expected.tolist()
    if scoring == "roc_auc":
        assert result.test_score == pytest.approx(metrics.roc_auc_score(y[180:], second))
    assert set(clone(result.best_estimator).fit(np.sinh(X), y).predict(np.sinh(X))) <= set(classes)


X, CODES = make_classification(400, 6, n_informative=6, n_redundant=0, weights=[0.7], random_state=0)
WORDS = np.array(["no", "yes"])[CODES]


def test_a_drop_in_scores_by_the_models_own_classes():
    scores = []
    for order in "sorted", "reversed":
        search = GridSearchCV(Awkward(order=order), {}, scoring="neg_log_loss").fit(X, WORDS)
        scores.append((search.best_score_, search.score(X, WORDS)))
    assert scores[0] == pytest.approx(scores[1])


def test_a_clone_of_an_ensemble_keeps_class_weights():
    models = [
        LogisticRegression(class_weight={"yes": 3}),
        KNeighborsClassifier(),
        RidgeClassifier(class_weight={"no": 2}),
    ]
    result = tune(models, {}, X, WORDS, scoring="roc_auc", refit="ensemble")
    assert len(result.members) > 1
    rows = np.delete(np.arange(400), result.test_index)
    again = clone(result.best_estimator).fit(X[rows], WORDS[rows])
    assert {1: 3} in again.get_params().values() or {0: 2} in again.get_params().values()
    np.testing.assert_allclose(again.predict_proba(X), result.best_estimator.predict_proba(X), atol=0.1)


def test_a_threshold_that_doesnt_cut_as_it_should_is_not_returned(monkeypatch):
    monkeypatch.setattr(FixedThresholdClassifier, "predict", lambda self, X: self.estimator_.predict(X))
    with pytest.raises(SearchError, match="other labels") as caught:
        tune(GaussianNB(), {}, X, CODES, scoring="balanced_accuracy", threshold=True)
    assert caught.value.result.best_estimator is None
    assert caught.value.result.threshold


def test_an_ensemble_that_doesnt_average_is_not_returned(monkeypatch):
    monkeypatch.setattr("tuner_plugins.features.wrappers.can_vote", lambda *_: True)
    with pytest.raises(SearchError, match="their own average"):
        tune(Awkward(order="reversed"), {"columns": [(0, 1), (2, 3), (4, 5)]}, X, CODES, refit="ensemble")


@pytest.mark.parametrize(
    ("scoring", "bounded", "floor"), [("precision", "recall", 0.8), ("recall", "precision", 0.8), ("f1", "recall", 0.9)]
)
def test_a_threshold_keeps_the_limits_and_goes_no_further_than_it_must(scoring, bounded, floor):
    rows, y = make_classification(3000, n_informative=6, weights=[0.85], random_state=0)
    limits = {bounded: {"min": floor}}
    result = tune(LogisticRegression(), {}, rows, y, cv=3, scoring=scoring, limits=limits, threshold=True)
    labels = result.oof_predictions()
    assert floor - 0.01 < getattr(metrics, f"{bounded}_score")(y[labels.index], labels) < floor + 0.03


def test_a_limit_doesnt_credit_a_coarse_model_with_thresholds_beyond_it():
    rows, y = make_classification(2000, n_informative=6, weights=[0.88], random_state=0)
    options = {"cv": 3, "scoring": "precision", "limits": {"recall": {"min": 0.99}}, "threshold": True}
    assert tune(DecisionTreeClassifier(max_depth=1), {}, rows, y, **options).cv_score < 0.13  # it must flag every row


def test_a_random_member_is_no_reason_to_refuse_an_ensemble():
    class Sampling(Awkward):
        def predict_proba(self, X):
            return np.apply_along_axis(np.random.dirichlet, 1, 1 + 99 * super().predict_proba(X))

    assert len(tune(Sampling(), {"columns": [(0, 1), (2, 3), (4, 5)]}, X, CODES, refit="ensemble").members) > 1


def test_the_columns_of_several_labels_keep_their_order():
    class Named(OneVsRestClassifier):
        def fit(self, X, y):
            super().fit(X, y).classes_ = np.array(["b", "a"])
            return self

    y = X[:, :2] > 0
    assert tune(Named(LogisticRegression()), {}, X, y, cv=2, scoring="roc_auc", refit=False).cv_score > 0.99
