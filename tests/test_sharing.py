import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context, ensemble, model_selection
from sklearn.base import is_classifier
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from xgboost import XGBClassifier, XGBRegressor

from models import Shift, Toy, X, Y, fitting_pids, notes
from tuner_core import GridSearchCV, SearchCV, hookimpl, tune

pytestmark = pytest.mark.filterwarnings("ignore")

FEATURES, LABELS = make_classification(90, 5, n_informative=3, n_redundant=0, n_classes=3, random_state=0)
FEATURES = FEATURES.round()  # so that distances tie


def assert_same_scores(ours, theirs):
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key in theirs.cv_results_:
        if key.startswith("split"):
            np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], rtol=0, atol=1e-9, err_msg=key)


def against_scikit_learn(model, grid, X, y, **options):
    options = {"cv": 2, "refit": False, "return_train_score": True, **options}
    ours = GridSearchCV(model, grid, **options).fit(X, y)
    assert_same_scores(ours, model_selection.GridSearchCV(model, grid, **options).fit(X.copy(), y))
    return ours.result_


def test_each_prefix_is_fitted_once_per_fold(backend, tmp_path):
    first, second = str(tmp_path / "first"), str(tmp_path / "second")
    pipeline = Pipeline([("inner", Pipeline([("one", Shift(log=first)), ("two", "passthrough")])), ("model", Toy())])
    space = {"inner__one__by": [0, 1], "inner__two": [Shift(by, log=second) for by in range(3)], "model__a": range(4)}
    tune(pipeline, space, X, Y, cv=3, refit=False, backend=backend)
    assert [notes(path).count("fit") for path in (first, second)] == [2 * 3, 6 * 3]
    assert [notes(path).count("transform") for path in (first, second)] == [2 * 3 * 2, 6 * 3 * 2]


def test_one_group_is_split_among_idle_workers(log):
    pipeline = make_pipeline(Shift(), Toy(log=log, pause=0.4))
    tune(pipeline, {"toy__a": range(12)}, X, Y, cv="holdout", refit=False, backend={"name": "joblib", "n_jobs": 2})
    assert len(fitting_pids(log)) == 2


@pytest.mark.parametrize("memory", [2**27, 10])
def test_writing_into_the_input_spoils_nothing(monkeypatch, memory):
    monkeypatch.setattr("tuner_core.worker.cache.MEMORY", memory)
    monkeypatch.setattr("tuner_core.worker.worker.MEMORY", memory)
    mine = X.copy()
    pipeline = Pipeline([("a", Shift(copy=False)), ("b", Shift(copy=False)), ("model", Toy())])
    grid = {"a__by": [1, 2], "b__by": [3, 4], "model__a": [1, 2]}
    against_scikit_learn(pipeline, grid, mine, Y, return_train_score=False)
    SearchCV(pipeline, grid).fit(mine, Y)
    assert np.array_equal(mine, X)


def test_a_pipeline_subclass_is_fitted_plainly(log):
    class Custom(Pipeline):
        pass

    tune(Custom([("shift", Shift(log=log)), ("model", Toy())]), {"model__a": [1, 2]}, X, Y, cv=2, refit=False)
    assert notes(log).count("fit") == 4


def test_training_scores_use_transform_and_a_failed_prefix_fails_its_branch():
    with config_context(transform_output="pandas"):
        pipeline = make_pipeline(TargetEncoder(cv=2), PCA(), Ridge())
        grid = {"pca__n_components": [2, 99], "ridge__alpha": [1, 9]}
        result = against_scikit_learn(
            pipeline.set_params(targetencoder__random_state=0), grid, FEATURES, X.ravel()[:90]
        )
    assert [trial.status for trial in result.trials] == ["complete"] * 2 + ["failed"] * 2


def inspecting(pipeline, X, y):
    """Looks inside the pipeline, as only a real one allows."""
    return pipeline.score(X, y) + pipeline["scale"].mean_[0] + getattr(pipeline[-1], "feature_importances_", [0])[0]


SHORTCUTS = [
    *(
        (getattr(ensemble, name + task)(random_state=0, **params), "max_iter" if "Hist" in name else "n_estimators")
        for task in ("Classifier", "Regressor")
        for name, params in [
            ("RandomForest", {}),
            ("ExtraTrees", {"bootstrap": True}),
            ("Bagging", {"max_features": 0.7}),
            ("GradientBoosting", {"subsample": 0.7, "n_iter_no_change": 2, "learning_rate": 0.9}),
            ("HistGradientBoosting", {"min_samples_leaf": 2, "early_stopping": True, "n_iter_no_change": 2}),
        ]
    ),
    *(
        (cls(min_child_samples=2, colsample_bytree=0.7, verbose=-1, n_jobs=1), "n_estimators")
        for cls in (LGBMClassifier, LGBMRegressor)
    ),
    *((cls(subsample=0.7, n_jobs=1), "n_estimators") for cls in (XGBClassifier, XGBRegressor)),
    *(
        (cls(weights=weights, algorithm=algorithm), "n_neighbors")
        for cls in (KNeighborsClassifier, KNeighborsRegressor)
        for weights in ("uniform", "distance")
        for algorithm in ("auto", "brute")
    ),
]


@pytest.mark.parametrize(("model", "name"), SHORTCUTS, ids=lambda value: type(value).__name__)
def test_one_fit_gives_the_scores_of_separate_fits(model, name):
    named = ["accuracy", "neg_log_loss", "roc_auc_ovr"] if is_classifier(model) else ["r2", "neg_max_error"]
    scoring = {one: one for one in named} | {"inspecting": inspecting}
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    result = against_scikit_learn(pipeline, {f"model__{name}": [1, 12, 3, 7]}, FEATURES, LABELS, scoring=scoring)
    assert (result.n_fits, result.n_shared) == (2, 6)
    assert "6 by sharing" in repr(result)


def test_neighbours_across_the_switch_to_brute_force_and_past_the_rows():
    against_scikit_learn(KNeighborsClassifier(), {"n_neighbors": range(50)}, FEATURES, LABELS, scoring="neg_log_loss")


@pytest.mark.parametrize(
    "model",
    [
        ensemble.AdaBoostClassifier(random_state=0),
        ensemble.RandomForestClassifier(oob_score=True, random_state=0),
        LGBMClassifier(boosting_type="dart", verbose=-1, n_jobs=1),
        XGBClassifier(booster="gblinear", n_jobs=1),
    ],
)
def test_what_isnt_exact_is_fitted_plainly(model):
    assert against_scikit_learn(model, {"n_estimators": [2, 4]}, FEATURES, LABELS).n_fits == 4


def test_when_the_large_fit_fails_the_rest_still_score():
    class Brittle(Toy):
        def fit(self, X, y):
            assert self.a < 4
            return super().fit(X, y)

    class Plugin:
        def parameter(self, estimator):
            return "a"

        def shrink(self, fitted, value):
            return Toy(a=value).fit(X, Y)

        @hookimpl
        def tuner_shortcuts(self):
            return {"brittle": Plugin}

    result = tune(Brittle(), {"a": [1, 2, 3, 4]}, X, Y, cv=2, plugins=[Plugin()])
    assert [trial.status for trial in result.trials] == ["complete"] * 3 + ["failed"]
    assert result.n_fits == 4


STEPS = ["passthrough", StandardScaler(), StandardScaler(copy=False), PCA(2, svd_solver="randomized"), Shift(1, False)]
MODELS = [
    {"model": [LogisticRegression()], "model__C": [0.1, 1]},
    {"model": [KNeighborsClassifier()], "model__n_neighbors": [1, 2, 5, 30], "model__weights": ["uniform", "distance"]},
    {"model": [ensemble.RandomForestClassifier()], "model__n_estimators": [1, 3], "model__max_depth": [1, 3]},
    {"model": [make_pipeline(Shift(), ensemble.GradientBoostingClassifier(subsample=0.5))]}
    | {"model__gradientboostingclassifier__n_estimators": [1, 2]},
]
SCORERS = ["accuracy", None, ["f1_macro", "neg_log_loss"], lambda model, X, y: model.predict_proba(X)[:, 0].mean()]


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.sampled_from(STEPS), min_size=1, max_size=2), min_size=2, max_size=2),
    st.lists(st.sampled_from(MODELS), min_size=1, max_size=2),
    st.sampled_from(SCORERS),
    st.booleans(),
)
def test_sharing_changes_no_score(steps, models, scoring, weighted):
    pipeline = Pipeline([("a", "passthrough"), ("b", Pipeline([("c", "passthrough")])), ("model", "passthrough")])
    space = [{"a": steps[0], "b__c": steps[1], **model} for model in models]
    weighted &= not callable(scoring) and MODELS[1] not in models
    params = {"sample_weight": 1 + LABELS} if weighted else {}
    options = {"sampler": "grid", "scoring": scoring, "cv": 2, "refit": False, "backend": "serial"}
    shared, plain = (
        SearchCV(pipeline, space, share=share, **options).fit(FEATURES, LABELS, **params) for share in (True, False)
    )
    assert_same_scores(shared, plain)
    assert shared.best_index_ == plain.best_index_


@pytest.mark.parametrize("copy", [True, False])
def test_large_arrays_and_models_that_work_in_place(copy):
    big = np.random.default_rng(0).random((30_000, 10))
    model = KMeans(copy_x=copy, n_init=1, max_iter=2, random_state=0)
    against_scikit_learn(model, {"n_clusters": [2, 3]}, big, None, return_train_score=False)
