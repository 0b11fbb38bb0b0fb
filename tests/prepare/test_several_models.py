from collections import Counter

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from models import Toy
from spellings import penalties, penalty
from tuner_core import GridSearchCV, Real, SearchCV, tune
from tuner_core.api.load import load

X, Y = make_moons(200, noise=0.2, random_state=0)
MODELS = [LogisticRegression(), make_pipeline(StandardScaler(), SVC()), GaussianNB()]


def test_the_best_model_comes_back_as_itself_and_each_has_a_row(backend, tmp_path):
    result = tune(MODELS, "auto", X, Y, backend=backend, store=tmp_path / "run.db")
    assert [name for name, _ in result.best_estimator.steps] == ["standardscaler", "svc"]
    assert result.best_params["model__svc__C"] == result.best_estimator[-1].C
    rows = [line.split() for line in repr(result).splitlines()[3:6]]
    assert sorted(row[3] for row in rows) == ["GaussianNB", "LogisticRegression", "SVC"]
    assert not any("dropped" in row for row in rows)
    assert result.untuned_score > 0.9
    assert repr(load(tmp_path / "run.db")) == repr(result)
    assert not any(hasattr(model, "classes_") for model in MODELS)


def test_compute_flows_to_the_better_model():
    spaces = [{"a": Real(20, 30)}, {"a": Real(0, 6)}, {"a": Real(10, 20)}]
    result = tune([Toy(b=0.1), Toy(b=0.2), Toy(b=0.3)], spaces, X, Y)
    counts = Counter(trial.params["model"].b for trial in result.trials)
    assert counts[0.2] > counts[0.3] > counts[0.1]
    assert [model.label for model in result.models] == ["Toy 1", "Toy 2", "Toy 3"]


@pytest.mark.parametrize("scheduler", ["race", "halving"])
def test_each_models_best_is_completed_under_any_scheduler(scheduler):
    result = tune(MODELS, "auto", X, Y, sampler="lhs", n_trials=15, scheduler=scheduler)
    assert all(result.trials[model.best].status == "complete" for model in result.models)


def test_scorers_and_fit_parameters_meet_the_model_itself():
    class Needy(LogisticRegression):
        def fit(self, X, y, hint):
            assert len(hint) == len(y)
            return super().fit(X, y)

    def size(model, X, y):
        return -np.abs(model.coef_).sum()

    models = [Needy(**penalty(C=1)), Needy(**penalty(C=0.01))]
    result = tune(models, {}, X, Y, scoring=size, fit_params={"hint": Y}, error_score="raise")
    assert penalty(C=0.01).items() <= result.best_estimator.get_params().items()


def test_a_model_without_probabilities_is_calibrated_when_the_metric_needs_them():
    result = tune(MODELS[:2], [{}, {"svc__C": [1, 10]}], X, Y, scoring="neg_log_loss", error_score="raise")
    assert type(result.best_estimator) is CalibratedClassifierCV
    assert "calibrated SVC" in repr(result)


def test_as_an_estimator_it_nests_and_draws(tmp_path):
    search = SearchCV(MODELS, [penalties(1, 2), "auto", {}], n_trials=8, cv=3)
    assert is_classifier(search)
    assert cross_val_score(search, X, Y, cv=2, error_score="raise").min() > 0.8
    assert "GaussianNB" in SearchCV(MODELS, "auto")._repr_html_()
    figure = search.fit(X, Y).result_.plot("curve", params="model")
    assert {label.get_text() for label in figure.axes[0].get_xticklabels()} == {
        "GaussianNB",
        "LogisticRegression",
        "SVC",
    }


@pytest.mark.parametrize(
    ("models", "space", "message"),
    [
        ([], "auto", "is empty"),
        ([SVC], "auto", "write SVC"),
        ([SVC(), Ridge()], "auto", "both classifiers and regressors"),
        (MODELS, [{}, {}], "3 models and 2 spaces"),
        ([SVC(), RidgeClassifier()], {"C": [1]}, "Invalid parameter 'C' for estimator RidgeClassifier"),
    ],
)
def test_mistakes_are_named(models, space, message):
    with pytest.raises(ValueError, match=message):
        tune(models, space, X, Y)


def test_the_drop_ins_take_one_model_as_scikit_learn_does():
    with pytest.raises((ValueError, TypeError)):
        GridSearchCV(MODELS, {}).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (TransformedTargetRegressor(make_pipeline(StandardScaler(), Ridge())), "regressor__ridge__alpha"),
        (make_pipeline(CalibratedClassifierCV(RidgeClassifier(), cv=2)), "calibratedclassifiercv__estimator__alpha"),
    ],
)
def test_auto_spaces_look_through_wrappers(model, name):
    assert list(tune(model, "auto", X, Y, n_trials=2, cv=2).best_params) == [name]


def test_calibration_that_would_mix_groups_is_refused():
    with pytest.raises(ValueError, match="SVC has no predict_proba"):
        tune(MODELS, "auto", X, Y, scoring="neg_log_loss", groups=np.arange(200) // 4)
