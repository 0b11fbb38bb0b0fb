"""Weights reach every model and every score, or are refused before any fit."""

import numpy as np
import pytest
import sklearn
from sklearn import config_context, ensemble, metrics, model_selection, multiclass, multioutput
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RANSACRegressor, Ridge, RidgeCV
from sklearn.metrics import make_scorer
from sklearn.model_selection import FixedThresholdClassifier, KFold, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC

from models import X, Y
from optional import RandomUnderSampler, with_resampling
from tuner_core import GridSearchCV, SearchCV, tune
from tuner_core.model.signatures import fit_takes_weights


@pytest.fixture(params=[False, True], ids=["unrouted", "routed"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.mark.parametrize("scoring", ["auto", None, "accuracy", make_scorer(metrics.accuracy_score)])
def test_weights_reach_both_scores(routing, scoring):
    y = (np.arange(100) < 25).astype(int)
    weights = np.where(y, 20.0, 1.0)
    pipeline = make_pipeline(StandardScaler(), DummyClassifier(strategy="constant", constant=0))
    space = {"dummyclassifier__constant": [0, 1]}
    result = tune(pipeline, space, np.ones((100, 1)), y, sample_weight=weights, scoring=scoring)
    assert result.best_params == {"dummyclassifier__constant": 1}
    assert [result.cv_score, result.test_score, result.baseline_score] == pytest.approx([500 / 575] * 3)
    search = SearchCV(pipeline, space, scoring=scoring).fit(np.ones((100, 1)), y, sample_weight=weights)
    assert search.score(np.ones((100, 1)), y, sample_weight=weights) == pytest.approx(search.best_score_)


def test_weights_reach_the_model_through_nested_pipelines(routing):
    X, y = load_diabetes(return_X_y=True)
    weights, splits = np.random.default_rng(0).random(len(y)), list(KFold(3).split(X))
    pipeline = Pipeline([("scale", MinMaxScaler()), ("rest", make_pipeline(Ridge()))])
    result = tune(pipeline, {"rest__ridge__alpha": [9]}, X, y, sample_weight=weights, cv=splits, test_size=None)
    with config_context(enable_metadata_routing=False):
        by_hand = make_pipeline(MinMaxScaler(), Ridge(9))
        for score, (train, test) in zip(result.trials[0].scores, splits, strict=True):
            by_hand.fit(X[train], y[train], ridge__sample_weight=weights[train])
            assert score == pytest.approx(by_hand.score(X[test], y[test], weights[test]), abs=1e-12)
        np.testing.assert_allclose(
            result.best_estimator.predict(X), by_hand.fit(X, y, ridge__sample_weight=weights).predict(X)
        )


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (KNeighborsClassifier(), "accuracy"),
        (SVC(), "neg_max_error"),
        (SVC(), make_scorer(lambda y, predicted: 1.0)),
        (SVC(), lambda model, X, y: 1.0),
        (SVC(), lambda model, X, y, **params: 1.0),
        (SVC(), make_scorer(lambda y, predicted, **params: 1.0)),
        (model_selection.GridSearchCV(SVC(), {}, scoring=lambda model, X, y: 1.0), "auto"),
    ],
)
def test_what_cant_take_weights_is_refused(routing, model, scoring):
    with pytest.raises(ValueError, match="can't take sample_weight"):
        tune(model, {}, X, Y, sample_weight=np.ones(60), scoring=scoring)


# The first column of ROWS is each row's weight, so that a model can tell whether it got the right ones.
ROWS = np.column_stack([np.random.default_rng(0).uniform(1, 3, 60), Y + np.random.default_rng(1).normal(size=60)])
WEIGHTS = ROWS[:, 0]
FITS = []
SKLEARN = tuple(map(int, sklearn.__version__.split(".")[:2]))
TWO_PENALTIES = {"alphas" if SKLEARN >= (1, 10) else "Cs": 2}


class Checking:
    def fit(self, X, y, sample_weight=None):
        FITS.append(sample_weight is not None and np.array_equal(sample_weight, X[:, 0]))
        return super().fit(X, y, sample_weight)


class Classifier(Checking, LogisticRegression):
    pass


class Regressor(Checking, Ridge):
    pass


class Unweighted(TransformerMixin, BaseEstimator):
    """Changes nothing, and must get no weights."""

    def fit(self, X, y=None, sample_weight=None):
        FITS.append(sample_weight is None)
        self.fitted_ = True
        return self

    def transform(self, X):
        return X


class Forwarding(ClassifierMixin, BaseEstimator):
    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y, **params):
        self.fitted_, self.classes_ = clone(self.estimator).fit(X, y, **params), np.unique(y)
        return self

    def predict(self, X):
        return self.fitted_.predict(X)


class Passing(Classifier):
    def fit(self, X, y, **params):
        return super().fit(X, y, **params)


class Dropping(Classifier):
    def fit(self, X, y, **params):
        self.verbose = params.get("verbose", 0)
        return super().fit(X, y)


class PassingToDropping(Dropping):
    def fit(self, X, y, **params):
        return super().fit(X, y, **params)


def piped(model):
    return Pipeline([("first", Unweighted()), ("last", model)])


def voting(*models):
    return ensemble.VotingClassifier([(f"m{place}", model) for place, model in enumerate(models)], voting="soft")


def calibrated(model):
    return CalibratedClassifierCV(model, cv=2)


def first_column(model):
    return np.array([1, 0])


CLASSIFIERS = {
    "calibrated": calibrated,
    "voting": lambda model: voting(model, clone(model)),
    "stacking": lambda model: ensemble.StackingClassifier([("one", model)], cv=2),
    "one against the rest": multiclass.OneVsRestClassifier,
    "one against one": multiclass.OneVsOneClassifier,
    "RFE": lambda model: RFE(model, n_features_to_select=1, importance_getter=first_column),
    "self-training": SelfTrainingClassifier,
    "fixed threshold": FixedThresholdClassifier,
    "tuned threshold": lambda model: TunedThresholdClassifierCV(model, cv=2),
    "their search": lambda model: model_selection.GridSearchCV(model, {}, cv=2),
    "our drop-in": lambda model: GridSearchCV(model, {}, cv=2),
    "our search": lambda model: SearchCV(model, {}, cv=2),
    "wrappers of wrappers": lambda model: calibrated(voting(piped(multiclass.OneVsRestClassifier(model)))),
    "a calibrated vote": lambda model: calibrated(voting(model)),
    "a calibrated search": lambda model: calibrated(SearchCV(model, {}, cv=2)),
    "a frozen voter": lambda model: voting(model, FrozenEstimator(LogisticRegression().fit(ROWS, Y))),
}
WRAPPERS = {name: (wrap, Classifier, Y) for name, wrap in CLASSIFIERS.items()} | {
    "target": (lambda model: TransformedTargetRegressor(model, transformer=StandardScaler()), Regressor, Y * 1.0),
    "stacked regressors": (lambda model: ensemble.StackingRegressor([("one", model)], cv=2), Regressor, Y * 1.0),
    "several targets": (multioutput.MultiOutputRegressor, Regressor, np.column_stack([Y, Y]) * 1.0),
    "classifier chain": (multioutput.ClassifierChain, Classifier, np.column_stack([Y, 1 - Y])),
    "regressor chain": (multioutput.RegressorChain, Regressor, np.column_stack([Y, Y]) * 1.0),
}


def search(model, y=Y, space=None, **options):
    FITS.clear()
    options = {"cv": 2, "error_score": "raise", "backend": "serial", "test_size": None} | options
    return tune(model, space or {}, ROWS, y, sample_weight=WEIGHTS, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:y contains no unlabeled")
@pytest.mark.parametrize("name", WRAPPERS)
def test_weights_pass_through_wrappers(routing, name):
    wrap, kind, y = WRAPPERS[name]
    scores = set()
    # The last step of a pipeline is fitted on its own in the folds, and within the whole in the refit.
    for model in (wrap(kind()), wrap(piped(kind())), piped(wrap(piped(kind())))):
        scores.add(search(model, y).cv_score)
        assert set(FITS) == {True}
    assert len(scores) == 1


@pytest.mark.parametrize(
    "model",
    [
        Passing(),
        piped(Passing()),
        piped(Forwarding(Classifier())),
        Forwarding(piped(Classifier())),
        voting(Classifier(), ensemble.AdaBoostClassifier(n_estimators=2)),
        model_selection.GridSearchCV(piped(Classifier()), {}, scoring=["f1", "accuracy"], refit="f1", cv=2),
        model_selection.GridSearchCV(piped(SVC()), {"last": [Classifier()], "first": [Unweighted()]}, cv=2),
        RFECV(piped(Classifier()), scoring="f1", cv=2, importance_getter=first_column),
        with_resampling(Unweighted(), Classifier()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_weights_reach_less_usual_models(routing, model):
    search(model, scoring="accuracy")
    assert set(FITS) == {True}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        ensemble.AdaBoostClassifier(n_estimators=3, random_state=0),
        ensemble.AdaBoostRegressor(make_pipeline(StandardScaler(), Ridge()), n_estimators=3, random_state=0),
        ensemble.BaggingClassifier(random_state=0),
        ensemble.BaggingClassifier(KNeighborsClassifier(), random_state=0),
        calibrated(ensemble.AdaBoostClassifier(n_estimators=3, random_state=0)),
        calibrated(FrozenEstimator(KNeighborsClassifier().fit(ROWS, Y))),
        FrozenEstimator(KNeighborsClassifier().fit(ROWS, Y)),
        RANSACRegressor(random_state=0),
        RANSACRegressor(Ridge(), min_samples=9, residual_threshold=0.5, random_state=0),
        LogisticRegressionCV(cv=2, scoring="neg_log_loss", **TWO_PENALTIES),
        RidgeCV(cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_that_see_to_weights_themselves(routing, model):
    winner = search(piped(model)).best_estimator
    with config_context(enable_metadata_routing=False):
        by_hand = clone(model).fit(ROWS, Y, sample_weight=WEIGHTS)
        method = "predict_proba" if hasattr(by_hand, "predict_proba") else "predict"
        np.testing.assert_allclose(getattr(winner, method)(ROWS), getattr(by_hand, method)(ROWS))


@pytest.mark.parametrize(
    ("model", "space"),
    [
        (Dropping(), {}),
        (PassingToDropping(), {}),
        (Forwarding(KNeighborsClassifier()), {}),
        (calibrated(piped(KNeighborsClassifier())), {}),
        (voting(Classifier(), piped(Dropping())), {}),
        (ensemble.StackingClassifier([("one", Classifier())], KNeighborsClassifier()), {}),
        (SearchCV(KNeighborsClassifier(), {}), {}),
        (model_selection.GridSearchCV(piped(Classifier()), {"last": [KNeighborsClassifier()]}), {}),
        (voting(piped(Classifier()), ensemble.AdaBoostClassifier()), {}),
        pytest.param(
            voting(piped(Classifier()), ensemble.BaggingClassifier(KNeighborsClassifier())),
            {},
            marks=pytest.mark.skipif(SKLEARN >= (1, 10), reason="from 1.10 on, bagging itself can request weights"),
        ),
        (multiclass.OneVsRestClassifier(ensemble.AdaBoostClassifier()), {}),
        (ensemble.BaggingClassifier(Classifier(), bootstrap=False), {}),
        (RANSACRegressor(piped(Regressor()), min_samples=9), {}),
        (with_resampling(RandomUnderSampler(), Classifier()), {}),
        (calibrated(with_resampling(RandomUnderSampler(), Classifier())), {}),
        (with_resampling(Unweighted(), Classifier()), {"unweighted": [None, RandomUnderSampler()]}),
        (calibrated(piped(Classifier())), {"estimator__last": [Classifier(), KNeighborsClassifier()]}),
        (voting(Classifier()), {"estimators": [[("a", Classifier())], [("a", KNeighborsClassifier())]]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_lose_weights_is_refused_before_any_fit(routing, model, space):
    with pytest.raises(ValueError, match="can't take sample_weight"):
        search(model, space=space)
    assert FITS == []


def test_fit_parameters_that_routing_would_lose_are_refused():
    with pytest.raises(ValueError, match="together with first__sample_weight"):
        search(piped(calibrated(piped(Classifier()))), fit_params={"first__sample_weight": WEIGHTS})


def test_requests_are_followed_only_with_routing_on(routing):
    with config_context(enable_metadata_routing=True):
        declining = Classifier().set_fit_request(sample_weight=False)
    search(calibrated(make_pipeline(declining)))
    assert set(FITS) == {not routing}


def test_an_inner_search_whose_metric_takes_no_weights_still_picks_its_best(routing):
    inner = model_selection.GridSearchCV(piped(Ridge()), {"last__alpha": [1000, 0.001]}, scoring="neg_max_error", cv=2)
    result = tune(inner, {}, ROWS, ROWS[:, 0], sample_weight=WEIGHTS, scoring="r2", cv=2)
    assert result.best_estimator.best_params_ == {"last__alpha": 0.001}


def test_an_inner_search_weights_its_scores(routing):
    inner = model_selection.GridSearchCV(piped(Classifier()), {}, scoring="accuracy", cv=KFold(2))
    fitted = search(inner, scoring="accuracy").best_estimator
    with config_context(enable_metadata_routing=False):
        by_hand = clone(inner).set_params(estimator=Classifier()).fit(ROWS, Y, sample_weight=WEIGHTS)
    assert fitted.best_score_ == by_hand.best_score_
    assert inner.scoring == "accuracy"


@pytest.mark.parametrize("way", ["dict(params)", "params.copy()", "{'check': True, **params}"])
def test_keywords_that_are_handed_on_in_any_way_take_weights(way):
    scope = {}
    exec(f"def fit(self, X, y, **params): return self.fit_with(X, y, {way})", scope)

    assert fit_takes_weights(type("Bare", (), {"fit": scope["fit"]})())
