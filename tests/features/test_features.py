"""The optional parts of a search are plugins: any can be left out, and others added."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

from tuner_core import Feature, Finding, GridSearchCV, Line, SearchCV, hookimpl, load, tune
from tuner_core.hooks.registry import Registry
from tuner_core.testing import check_feature

X, Y = make_classification(400, 5, weights=[0.92], random_state=0)
NUMBERS = make_regression(300, 3, noise=9, random_state=0)
BUILT_IN = {name: provider.factory for name, (provider,) in Registry().catalogue("feature").items()}
ASKING_FOR = {
    "limits": {"limits": {"accuracy": {"min": 0.1}, "model_size": {"max": 1e6}}},
    "ensemble": {"refit": "ensemble"},
    "threshold": {"threshold": True, "scoring": "f1"},
}
pytestmark = pytest.mark.filterwarnings("ignore")


class Offers:
    def __init__(self, feature):
        self.feature = feature

    @hookimpl
    def tuner_features(self):
        return {"mine": self.feature}


class Without:
    def __init__(self, *names):
        self.names = names

    @hookimpl(wrapper=True)
    def tuner_features(self):
        return [{name: one for name, one in offer.items() if name not in self.names} for offer in (yield)]


def search(**options):
    return tune([LogisticRegression(), GaussianNB()], {}, X, Y, cv=2, **options)


@pytest.mark.parametrize("name", BUILT_IN)
def test_leaving_a_feature_out_breaks_no_other(name):
    for other, options in ASKING_FOR.items():
        if other == name:
            with pytest.raises(ValueError, match=f"Unknown feature '{name}'"):
                search(plugins=[Without(name)], **options)
        else:
            assert search(plugins=[Without(name)], **options).test_score > 0


def test_without_features_a_search_only_searches_refits_and_tests():
    usual, bare = search(), search(plugins=[Without(*BUILT_IN)])
    assert None not in (usual.threshold, usual.untuned_score, usual.baseline_score)
    assert (bare.threshold, bare.untuned_score, bare.baseline_score, bare.findings) == (None, None, None, [])
    assert bare.test_interval
    assert "Test score" in repr(bare)


@pytest.mark.parametrize("name", ["ensemble", "surprise"])
def test_built_in_features_pass_the_check(name):
    check_feature(BUILT_IN[name], **ASKING_FOR.get(name, {}))


class Halves(Feature):
    def finalise(self, search, result, model):
        self.n_predicted = sum(map(len, model.responses()))

        def fit():
            fitted = model.fit()
            fitted.coef_ /= 2
            return fitted

        return model._replace(fit=fit)

    def report(self, search, result, holdout):
        yield Line("Predicted", f"{self.n_predicted} <b>rows\x1b")
        if holdout and holdout.compare(DummyRegressor().fit(search.X, search.y)).is_ahead:
            yield Finding("ahead", "It is.")


def test_a_feature_changes_the_model_that_is_tested_and_adds_to_the_stored_summary(tmp_path):
    result = tune(Ridge(), {}, *NUMBERS, plugins=[Offers(Halves)], store=tmp_path / "run.db")
    assert result.test_score < 0.8 < result.cv_score
    assert {finding.code for finding in result.findings} == {"ahead", "surprise", "untuned"}
    assert "Predicted   240 <b>rows\\x1b" in repr(load(tmp_path / "run.db"))
    assert "&lt;b&gt;rows" in result._repr_html_()
    assert SearchCV(Ridge(), {}, plugins=[Offers(Halves)]).fit(*NUMBERS).result_.lines[-1].label == "Predicted"
    assert not GridSearchCV(Ridge(), {}).fit(*NUMBERS).result_.lines


def feature(**methods):
    return type("Mine", (Feature,), methods)


def test_an_error_names_the_feature_and_keeps_the_result():
    with pytest.raises(TypeError, match=r"Finding or a Line.*\nIn the feature Mine") as caught:
        tune(Ridge(), {}, *NUMBERS, plugins=[Offers(feature(report=lambda *_: ["text"]))])
    assert caught.value.result.test_score > 0.8


def refuses(*_):
    raise ValueError("No.")


def test_a_value_error_names_the_feature_unless_it_is_a_refusal():
    with pytest.raises(ValueError, match=r"^No\.$"):
        tune(Ridge(), {}, *NUMBERS, plugins=[Offers(feature(prepare=refuses))])
    with pytest.raises(ValueError, match=r"No\.\nIn the feature Mine"):
        tune(Ridge(), {}, *NUMBERS, plugins=[Offers(feature(finalise=refuses))])


class Likeliest(ClassifierMixin, BaseEstimator):
    """Picks the likeliest class of a fitted classifier."""

    def __init__(self, fitted):
        self.fitted = fitted
        self.classes_ = fitted.classes_

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return self.fitted.predict_proba(X)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def picks_the_likeliest(self, search, result, model):
    if search.classes is None:
        return model
    return model._replace(fit=lambda: Likeliest(model.fit()))


def test_a_feature_that_wraps_probabilities_passes_the_check_if_it_comes_before_the_threshold():
    check_feature(feature(finalise=picks_the_likeliest, order=25))


def test_the_check_keeps_the_metrics_that_a_feature_needs():
    def report(self, search, result, holdout):
        if holdout:
            yield Line("Error", str(result.test_scores["mine"]))

    check_feature(feature(report=report), scoring={"mine": "neg_mean_absolute_error"})


def cannot_be_retrained(self, search, result, model):
    if search.classes is not None:
        return model
    return model._replace(fit=lambda: FitsOnce().fit(search.X, search.y, key="known"))


class FitsOnce(DummyRegressor):
    def fit(self, X, y, key):
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("methods", "rule"),
    [
        ({"report": lambda *_: [Line("Luck", str(np.random.default_rng().random()))]}, "another result"),
        ({"prepare": refuses}, "refuses every search"),
        ({"finalise": refuses}, "not in prepare"),
        ({"report": lambda self, search, result, holdout: [Line("Rows", str(holdout.n_rows))]}, "AttributeError"),
        ({"prepare": lambda self, search, needs: search.X.fill(1)}, "writes into"),
        ({"finalise": picks_the_likeliest}, "not at the tuned threshold"),
        ({"finalise": cannot_be_retrained}, "key"),
    ],
)
def test_the_check_names_the_broken_rule(methods, rule):
    with pytest.raises(AssertionError, match=rule):
        check_feature(feature(**methods))


@pytest.mark.parametrize(("noise", "word"), [(100, "worse"), (0, "better"), (30, None)])
def test_a_test_score_far_from_the_folds_is_a_finding(noise, word):
    rows, targets = make_regression(800, 3, random_state=0)
    targets += np.random.default_rng(0).normal(size=800) * np.repeat([30, noise], [600, 200])
    result = tune(Ridge(), {}, rows[:600], targets[:600], test=(rows[600:], targets[600:]))
    messages = [finding.message for finding in result.findings if finding.code == "surprise"]
    assert [f"far {word}" in message for message in messages] == [True] * bool(word)
