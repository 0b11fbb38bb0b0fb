import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import f1_score, fbeta_score, get_scorer, make_scorer, precision_score

from tuner_core.model.predictions import Predictions
from tuner_core.model.quick_metrics import QUICK_METRICS
from tuner_core.model.rows import Data
from tuner_core.model.scoring import GroundTruth, Metric
from tuner_core.model.targets import Targets

pytestmark = pytest.mark.filterwarnings("ignore")

LABELS = [[0, 1], [-1, 1], [2, 5], [False, True], [0.0, 1.0], [0, 1, 2], ["no", "yes"], ["a", "b", "c"]]


class Classifier(ClassifierMixin, BaseEstimator):
    calls = 0

    def predict(self, X):
        self.calls += 1
        return self.predicted

    def predict_proba(self, X):
        return self.chances


class Regressor(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return self.predicted


def make_case(name, rng, labels, n, flaw):
    if "error" in name or name == "r2":
        model, y = Regressor(), rng.integers(0, 1 if flaw == "one class" else 9, n).astype(rng.choice([int, float]))
        model.predicted = rng.normal(size=n).astype(rng.choice([np.float32, np.float64]))
    else:
        model, classes = Classifier(), np.array(labels, dtype=object if flaw == "objects" else None)
        y = rng.choice(classes[:1] if flaw == "one class" else classes, n)
        model.classes_, model.predicted = classes, rng.choice(classes, n)
        counts = rng.integers(0, 4, (n, len(classes))) + np.eye(len(classes))[0]
        model.chances = counts / counts.sum(axis=1, keepdims=True)
    if flaw == "nan":
        model.predicted = np.where(np.arange(n) == 0, np.nan, np.ones(n))
        getattr(model, "chances", model.predicted)[0] = np.nan
    return model, y


def outcome(function):
    try:
        return function()
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("name", QUICK_METRICS)
@settings(max_examples=70)
@given(
    st.integers(0, 999),
    st.sampled_from(LABELS),
    st.integers(1, 30),
    st.sampled_from([None, None, "nan", "one class", "objects"]),
    st.sampled_from([None, "real", "some zero"]),
)
def test_equals_scikit_learns(name, seed, labels, n, flaw, weighting):
    rng = np.random.default_rng(seed)
    model, y = make_case(name, rng, labels, n, flaw)
    params = {"sample_weight": rng.random(n) if weighting == "real" else rng.integers(0, 3, n)} if weighting else {}
    X, scorer = np.zeros((n, 1)), get_scorer(name)
    truth = GroundTruth(Data(X, y, score_params={name: params}))
    ours = outcome(lambda: truth.score(Metric(name, scorer, name), Predictions(model, X)))
    theirs = outcome(lambda: scorer(model, X, y, **params))
    assert ours is theirs if isinstance(theirs, type) else ours == pytest.approx(theirs, abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("name", QUICK_METRICS)
def test_the_quick_path_is_taken_for_plain_input(name):
    model, y = make_case(name, np.random.default_rng(0), [0, 1], 50, None)
    y, model.predicted = y.astype(float), model.predicted.astype(float)
    assert QUICK_METRICS[name](Targets(y), model, None) == get_scorer(name)(model, None, y)


@settings(max_examples=150)
@given(
    st.integers(0, 999),
    st.sampled_from(LABELS),
    st.sampled_from([(f1_score, {}), (precision_score, {}), (fbeta_score, {"beta": 2}), (fbeta_score, {"beta": 0.3})]),
    st.sampled_from([{}, {"average": "macro"}, {"average": "micro"}, {"pos_label": 0}, {"greater_is_better": False}]),
)
def test_a_made_scorer_equals_scikit_learns(seed, labels, function, options):
    model, y = make_case("f1", np.random.default_rng(seed), labels, 20, None)
    scorer = make_scorer(function[0], **function[1], **options)
    ours = outcome(lambda: GroundTruth(Data(y, y)).score(Metric("score", scorer), Predictions(model, y)))
    assert ours == outcome(lambda: scorer(model, y, y))


def test_one_prediction_serves_all_metrics():
    model, y = make_case("f1", np.random.default_rng(0), [0, 1], 50, None)
    truth, predictions = GroundTruth(Data(y, y)), Predictions(model, y)
    for name in ("accuracy", "f1", "precision", "recall"):
        truth.score(Metric(name, get_scorer(name), name), predictions)
    assert model.calls == 1
