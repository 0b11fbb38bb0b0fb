import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.metrics import hinge_loss, make_scorer, mean_absolute_error
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from models import Toy, notes
from tuner_core import Int, Real, SearchCV, tune
from tuner_core.api.load import load
from tuner_plugins.features.ensemble.picking import greedy_counts

X, Y = make_friedman1(300, random_state=0)
C_X, C_Y = make_classification(300, n_informative=6, n_classes=3, random_state=0)
LABELS = np.array(["a", "b", "c"])[C_Y]
TREES = {"min_samples_leaf": Int(1, 12), "max_features": Real(0.3, 1)}


def search(**options):
    return tune(DecisionTreeRegressor(), TREES, X, Y, refit="ensemble", **{"backend": "serial", **options})


def test_it_is_the_weighted_average_of_its_refitted_members_and_needs_only_scikit_learn():
    weights = np.random.default_rng(0).random(300)
    result = search(sample_weight=weights)
    train = np.setdiff1d(np.arange(300), result.test_index)
    expected = sum(
        weight
        * DecisionTreeRegressor(random_state=0, **trial.params).fit(X[train], Y[train], weights[train]).predict(X)
        for weight, trial in result.ensemble
    )
    assert 2 <= len(result.ensemble) <= 5
    assert result.ensemble[0][1].params == result.best_params
    np.testing.assert_allclose(result.best_estimator.predict(X), expected)
    assert b"tuner" not in pickle.dumps(result.best_estimator)
    np.testing.assert_allclose(
        clone(result.best_estimator).fit(X[train], Y[train], sample_weight=weights[train]).predict(X), expected
    )
    assert result.test_score > tune(DecisionTreeRegressor(), TREES, X, Y, sample_weight=weights).test_score
    assert "times the winner's" in " ".join(repr(result).split())


def test_it_is_the_same_on_every_backend_and_when_resumed(backend, tmp_path):
    expected = search()
    for _ in range(2):
        result = search(backend=backend, store=tmp_path / "run.db")
        assert (result.members, result.test_score) == (expected.members, expected.test_score)
    assert result.n_fits == 0
    assert repr(load(tmp_path / "run.db")) == repr(result)


def test_the_test_rows_have_no_say():
    first, second = (search(test=(X[:50], y)) for y in (Y[:50], -Y[:50]))
    np.testing.assert_array_equal(first.best_estimator.predict(X), second.best_estimator.predict(X))


@pytest.mark.parametrize("scheduler", ["race", "halving", "rotate"])
def test_enough_finalists_are_completed_under_any_scheduler(scheduler):
    result = search(sampler="random", scheduler=scheduler, n_trials=12)
    assert sum(trial.status == "complete" for trial in result.trials) >= 5


@pytest.mark.parametrize("model", [SVC(), DecisionTreeClassifier()])
def test_classifiers_give_probabilities_and_their_own_labels(model):
    frame = pd.DataFrame(C_X).add_prefix("x")
    space = TREES if hasattr(model, "predict_proba") else {"C": [0.3, 30], "gamma": [0.003, 0.1]}
    fitted = SearchCV(model, space, refit="ensemble").fit(frame, LABELS)
    assert len(fitted.result_.ensemble) > 1
    assert fitted.predict(frame).tolist() == fitted.classes_[fitted.predict_proba(frame).argmax(axis=1)].tolist()
    assert fitted.score(frame, LABELS) > 0.8
    assert fitted.feature_names_in_.tolist() == frame.columns.tolist()
    assert clone(fitted.best_estimator_).fit(frame, LABELS).score(frame, LABELS) > 0.8


def test_a_scoring_function_picks_the_members_as_its_name_would():
    def by_function(model, X, y):
        return -mean_absolute_error(y, model.predict(X))

    assert search(scoring=by_function).members == search(scoring="neg_mean_absolute_error").members


def test_a_winner_that_no_average_improves_stays_alone():
    result = tune(DecisionTreeRegressor(), {"max_depth": [1, 9]}, X, X[:, 0], refit="ensemble")
    assert type(result.best_estimator) is DecisionTreeRegressor
    assert [weight for weight, _ in result.ensemble] == [1]


@pytest.mark.parametrize(
    ("model", "y", "scoring", "message"),
    [
        (KMeans(2), None, "auto", "a classifier or a regressor"),
        (DecisionTreeRegressor(), X[:, :2], "auto", "one dimension"),
        (DecisionTreeRegressor(), Y, lambda model, X, y: -model.get_depth(), "needs more of a model"),
        (
            SVC(),
            C_Y,
            make_scorer(hinge_loss, response_method="decision_function", greater_is_better=False),
            "more of a",
        ),
        (Toy(), C_Y, "accuracy", "predict_proba or decision_function"),
    ],
)
def test_what_cannot_be_averaged_is_refused_before_any_fit(model, y, scoring, message, log):
    with pytest.raises(ValueError, match=message):
        tune(model, {"log": [log]} if isinstance(model, Toy) else {}, X, y, scoring=scoring, refit="ensemble")
    assert not notes(log)


@settings(max_examples=30)
@given(st.integers(1, 9), st.integers(0, 999))
def test_greedy_picks_at_most_five_and_never_end_below_the_first(count, seed):
    responses = [[one] for one in np.random.default_rng(seed).normal(size=(count, 30))]

    def score(folds):
        return -np.mean(folds[0] ** 2)

    counts = greedy_counts(responses, score)
    average = sum(responses[place][0] * n for place, n in counts.items()) / counts.total()
    assert next(iter(counts)) == 0
    assert len(counts) <= 5
    assert score([average]) >= score(responses[0])


def test_metadata_routing_changes_nothing():
    def members():
        space = {"C": [0.3, 30], "gamma": [0.003, 0.1]}
        return tune(SVC(), space, C_X, C_Y, sample_weight=1 + C_Y, refit="ensemble").members

    with config_context(enable_metadata_routing=True):
        routed = members()
    assert routed == members()


def test_probabilities_for_many_classes_are_not_learnt_by_heart():
    space, options = {"C": [1, 10], "gamma": [1e-4, 1e-3]}, {"test_size": 1400, "backend": "serial"}
    single, ensemble = (
        tune(SVC(), space, *load_digits(return_X_y=True), refit=way, **options) for way in (True, "ensemble")
    )
    assert ensemble.test_score > single.test_score - 0.005


def test_decision_values_for_pairs_of_classes_are_not_averaged():
    space = {"C": [0.3, 30], "gamma": [0.003, 0.1]}
    assert type(tune(SVC(decision_function_shape="ovo"), space, C_X, C_Y, refit="ensemble").best_estimator) is SVC
