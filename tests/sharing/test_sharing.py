"""Parts of a composite that candidates have in common."""

import os
import random
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn import config_context, ensemble
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from xgboost import XGBClassifier

from comparing import FEATURES, LABELS, against_no_sharing, against_scikit_learn
from models import Noisy, Shift, Toy, X, Y, fitting_pids, notes
from optional import SMOTE, RandomOverSampler, ResamplingPipeline, is_installed
from spellings import penalties, seeded_target_encoder
from tuner_core import SearchCV, tune

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def unprobed(monkeypatch):
    """Leave out the probes, whose fits would be in the logs too."""
    monkeypatch.setattr("tuner_core.engine.probing.ProbeTracker.probes_for", lambda *_: ())
    monkeypatch.setattr(
        "tuner_core.engine.probing.ProbeTracker.admit", lambda _, outcomes, fraction: {fraction: outcomes}
    )


def test_each_step_is_fitted_once_per_fold(backend, tmp_path, unprobed):
    first, second = str(tmp_path / "first"), str(tmp_path / "second")
    pipeline = Pipeline([("inner", Pipeline([("one", Shift(log=first)), ("two", "passthrough")])), ("model", Toy())])
    space = {"inner__one__by": [0, 1], "inner__two": [Shift(by, log=second) for by in range(3)], "model__a": range(4)}
    tune(pipeline, space, X, Y, cv=3, refit=False, backend=backend)
    assert [notes(path).count("fit") for path in (first, second)] == [2 * 3, 6 * 3]
    assert [notes(path).count("transform") for path in (first, second)] == [2 * 3 * 2, 6 * 3 * 2]


def test_one_group_is_split_among_idle_workers(log):
    driver = os.getpid()
    deadline = time.time() + 90

    def wait_for_the_other_worker(*_):
        """Keep one worker from doing it all while the other is still starting."""
        while os.getpid() != driver and not fitting_pids(log) - {driver} and time.time() < deadline:
            time.sleep(0.03)
        return 1.0

    pipeline = make_pipeline(Shift(), Toy(log=log))
    options = {"scoring": wait_for_the_other_worker, "backend": {"name": "joblib", "n_jobs": 2}}
    tune(pipeline, {"toy__a": range(12)}, X, Y, cv="holdout", refit=False, **options)
    assert len(fitting_pids(log)) == 2


@pytest.mark.parametrize("memory", [2**27, 10])
def test_writing_into_the_input_spoils_nothing(monkeypatch, memory):
    monkeypatch.setattr("tuner_core.worker.cache.MEMORY", memory)
    mine = X.copy()
    pipeline = Pipeline([("a", Shift(copy=False)), ("b", Shift(copy=False)), ("model", Toy())])
    grid = {"a__by": [1, 2], "b__by": [3, 4], "model__a": [1, 2]}
    against_scikit_learn(pipeline, grid, mine, Y, return_train_score=False)
    SearchCV(pipeline, grid).fit(mine, Y)
    assert np.array_equal(mine, X)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("a__b", {}, "must not contain"), ("memory", {}, "conflict"), ("a", {"transform_input": ["X_val"]}, "routing")],
)
def test_a_pipeline_that_its_own_fit_refuses_gets_no_scores(name, options, message):
    model = Pipeline([(name, StandardScaler()), ("toy", Toy())], **options)
    with pytest.raises(ValueError, match=message):
        tune(model, {"toy__a": [1, 2]}, X, Y, refit=False)


def test_a_pipeline_subclass_is_fitted_plainly(log):
    class Custom(Pipeline):
        pass

    tune(Custom([("shift", Shift(log=log)), ("model", Toy())]), {"model__a": [1, 2]}, X, Y, cv=2, refit=False)
    assert notes(log).count("fit") == 4


def test_training_scores_use_transform_and_a_failed_prefix_fails_its_branch():
    with config_context(transform_output="pandas"):
        pipeline = make_pipeline(seeded_target_encoder(), PCA(), Ridge())
        grid = {"pca__n_components": [2, 99], "ridge__alpha": [1, 9]}
        result = against_scikit_learn(pipeline, grid, FEATURES, X.ravel()[:90])
    assert [trial.status for trial in result.trials] == ["complete"] * 2 + ["failed"] * 2


@pytest.mark.parametrize("copy", [True, False])
def test_large_arrays_and_models_that_work_in_place(copy):
    big = np.random.default_rng(0).random((30_000, 10))
    model = KMeans(copy_x=copy, n_init=1, max_iter=2, random_state=0)
    against_scikit_learn(model, {"n_clusters": [2, 3]}, big, None, return_train_score=False)


def test_each_branch_is_fitted_once_per_fold(backend, tmp_path, unprobed):
    left, right = str(tmp_path / "left"), str(tmp_path / "right")
    union = FeatureUnion([("right", Shift(log=right)), ("same", "passthrough")])
    columns = ColumnTransformer([("left", make_pipeline(Shift(log=left), Shift()), [0]), ("union", union, [1, 2])])
    space = {"columns__left__shift-1__by": [0, 1], "columns__union__right__by": [0, 1, 2], "model__a": [1, 2]}
    tune(Pipeline([("columns", columns), ("model", Toy())]), space, X, Y, cv=3, refit=False, backend=backend)
    assert [notes(path).count("fit") for path in (left, right)] == [2 * 3, 3 * 3]


def test_resampling_is_shared_and_spares_the_rows_to_score(log):
    steps = [("shift", Shift(log=log)), ("smote", SMOTE(random_state=0, k_neighbors=2))]
    pipeline = ResamplingPipeline([*steps, ("model", ensemble.RandomForestClassifier(random_state=0))])
    grid = {"smote__k_neighbors": [1, 2], "model__n_estimators": [1, 3]}
    result = against_scikit_learn(pipeline, grid, FEATURES, LABELS == 0, scoring={"f1": "f1", "own": own_score})
    assert (result.n_fits, notes(log).count("fit")) == (2 * 2, 2 + 2 * 4)  # ours, and then scikit-learn's


def own_score(model, X, y):
    return model.score(X, y)


TABLE = pd.DataFrame(FEATURES, columns=list("abcde")).assign(town=list("pqrstu") * 15, text=["a bb", "bb cc dd"] * 45)


def encoder(**options):
    branches = [
        ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector("[abc]$")),
        ("town", OneHotEncoder(sparse_output=False), ["town"]),
        ("none", StandardScaler(), []),
        ("kept", "passthrough", ["d"]),
    ]
    return ColumnTransformer(branches, **options)


def naming(model, X, y):
    """Reads the fitted branches and their settings, as only the real composite allows."""
    names, branch = model[:-1].get_feature_names_out(), model["encode"].named_transformers_["numbers"]
    settings = model.get_params()["encode__numbers__standardscaler__with_std"]
    return model.score(X, y) + len("".join(names)) + branch[-1].mean_[0] + settings


@pytest.mark.parametrize(
    "encode",
    [
        encoder(),
        encoder(transformer_weights={"numbers": 3}, n_jobs=1, verbose_feature_names_out=False),
        encoder().set_output(transform="pandas"),
        encoder().set_output(transform="polars" if is_installed("polars") else "default"),
        ColumnTransformer(
            [*encoder().transformers, ("text", CountVectorizer(), "text")], remainder=Shift(), sparse_threshold=1
        ),
    ],
)
def test_a_column_transformer_in_parts_is_the_real_one(encode, caplog):
    grid = {"encode__numbers__standardscaler__with_std": [True, False], "encode__kept": ["drop", StandardScaler()]}
    pipeline = Pipeline([("encode", encode), ("model", Ridge())])
    if isinstance(encode.remainder, Shift):
        grid["encode__remainder"] = [StandardScaler(), "passthrough"]
    result = against_scikit_learn(pipeline, grid, TABLE, LABELS, scoring={"r2": "r2", "naming": naming})
    assert {trial.status for trial in result.trials} == {"complete"}
    assert not caplog.messages


def test_a_branch_that_writes_into_rows_which_the_next_one_reads():
    union = FeatureUnion([("first", Shift(copy=False)), ("second", FunctionTransformer(np.square))])
    grid = {"featureunion__first__by": [1, 2]}
    against_scikit_learn(make_pipeline(union, Ridge()), grid, FEATURES, LABELS, return_train_score=False)


def test_branches_that_affect_each_other_still_share_what_comes_before_and_after(tmp_path):
    before, within = str(tmp_path / "before"), str(tmp_path / "within")
    union = FeatureUnion([("first", Shift(copy=False)), ("second", Shift(log=within))])
    space = {"featureunion__first__by": [1, 2], "ridge__alpha": range(1, 9)}
    tune(make_pipeline(Shift(log=before), union, Ridge()), space, X, Y, cv=2, refit=False, backend="serial")
    assert [notes(path).count("fit") for path in (before, within)] == [2, 2 * (1 + 2)]


class Odd(Shift):
    """Does something that scikit-learn allows, and that a cache could get wrong."""

    def __init__(self, way=None, by=0.0):
        self.way, self.by = way, by

    def fit(self, X, y):
        self.rows_ = X if self.way == "keeps its rows" else X.copy()
        self.means_ = {np.nan: 3.0}
        generator = np.random.default_rng(0)
        self.draw_ = (lambda: generator.random()) if self.way == "encloses a generator" else float
        if self.way == "writes into y":
            y[::2] = 0
        return self

    def transform(self, X):
        if self.way == "keeps its rows":
            return X if X is self.rows_ else X + self.rows_.mean()
        return X * self.means_.get(np.nan, 0) + self.draw_()


def some_columns(X):
    return np.random.permutation(5)[:2]


ODD = {
    "keeps its rows": make_pipeline(Odd("keeps its rows"), Shift(5, copy=False)),
    "encloses a generator": make_pipeline(Odd("encloses a generator"), Shift()),
    "has a NaN as a key": make_pipeline(Odd(), Shift()),
    "writes into y": FeatureUnion([("odd", Odd("writes into y")), ("shift", Shift())]),
    "draws its columns": ColumnTransformer([("shift", Shift(), some_columns)]),
    "has no columns": ColumnTransformer(
        [("none", Noisy("numpy"), []), ("shift", Shift(), [0])], remainder=Noisy("numpy")
    ),
    "yields its rows": make_pipeline(
        FunctionTransformer(lambda X: (row for row in X)), FunctionTransformer(lambda rows: np.array([*rows])), Shift()
    ),
}


@pytest.mark.parametrize("case", ODD)
@pytest.mark.parametrize("scoring", ["r2", own_score])
def test_odd_steps(case, scoring):
    space = {"first__shift__by": [5, 6], "ridge__alpha": [1, 9]}
    pipeline = Pipeline([("first", ODD[case]), ("ridge", Ridge())])
    result = against_no_sharing(pipeline, space, FEATURES, 1.0 * LABELS, scoring=scoring)
    assert {trial.status for trial in result.trials} == {"complete"}


def test_missing_values_among_objects_are_found_on_every_backend_and_in_the_test(backend):
    class Means(Toy):
        def fit(self, X, y):
            self.means_ = dict(zip(X[:, 0], y, strict=True))
            return self

        def score(self, X, y):
            return np.mean([self.means_.get(key) == label for key, label in zip(X[:, 0], y, strict=True)])

    keys = np.array([["a"], [np.nan]] * 30, dtype=object)
    result = tune(Means(), {"a": [1]}, keys, Y, backend=backend)
    assert (result.cv_score, result.test_score) == (1, 1)


def test_lists_in_a_frames_cells_are_left_alone():
    def count(frame):
        return np.array([[tags.append("seen") or len(tags)] for tags in frame["tags"]])

    frame = pd.DataFrame({"tags": [["a"] * label for label in LABELS]})
    result = tune(make_pipeline(FunctionTransformer(count), Ridge()), {"ridge__alpha": [1e-9]}, frame, LABELS)
    assert frame["tags"].map(len).tolist() == LABELS.tolist()
    assert result.cv_score == pytest.approx(1) == result.test_score


def refitting(model, X, y):
    before = model.score(X, y)
    return before - model.fit(X, y).score(X, y)


def test_a_scorer_that_refits_reaches_no_other_candidate_or_metric():
    pipeline = make_pipeline(PCA(2), ensemble.RandomForestRegressor(random_state=0))
    grid = {"randomforestregressor__n_estimators": [1, 2, 3], "randomforestregressor__max_depth": [1, 2]}
    against_scikit_learn(pipeline, grid, FEATURES, LABELS, scoring=refitting)
    for share in (True, False):
        alone, second = (
            tune(pipeline, grid, FEATURES, LABELS, scoring=scoring, share=share, backend="serial", cv=2)
            for scoring in ({"own": own_score}, {"refitting": refitting, "own": own_score})
        )
        assert second.to_frame()["mean_test_own"].tolist() == alone.to_frame()["mean_score"].tolist()


class Uncopyable(KMeans):
    """Can't be copied once it is fitted."""

    def fit(self, X, y=None, sample_weight=None):
        self.batches_ = (row for row in X)
        return super().fit(X)


class Transductive(KMeans):
    def score(self, X, y=None):
        return silhouette_score(X, self.fit_predict(X))


@pytest.mark.parametrize(
    ("kind", "scoring"), [(KMeans, Transductive.score), (Uncopyable, Transductive.score), (Transductive, None)]
)
def test_the_test_leaves_the_winner_as_it_was_fitted(kind, scoring):
    result = tune(kind(n_init=1), {"n_clusters": [2, 3]}, make_blobs(100, random_state=0)[0], scoring=scoring)
    assert len(result.best_estimator.labels_) == 80


def test_a_step_that_cant_be_copied_is_fitted_plainly():
    pipeline = make_pipeline(Uncopyable(3, n_init=1, random_state=0), Ridge())
    against_scikit_learn(pipeline, {"ridge__alpha": [1, 9]}, FEATURES, LABELS, scoring={"r2": "r2", "own": own_score})


@pytest.mark.parametrize("step", [Noisy("own"), IterativeImputer(sample_posterior=True, max_iter=1, random_state=0)])
def test_a_transform_that_keeps_state_is_run_for_each_candidate(step):
    rows = np.where(np.eye(90, 5, -45) + np.eye(90, 5), np.nan, FEATURES) if hasattr(step, "max_iter") else FEATURES
    pipeline = make_pipeline(step, LogisticRegression())
    against_scikit_learn(
        pipeline, penalties(1, 9, prefix="logisticregression__"), rows, LABELS, scoring=["accuracy", "neg_log_loss"]
    )


def test_a_function_gets_the_model_as_it_was_fitted_whatever_was_scored_before():
    scoring = {"r2": "r2", "own": own_score}
    result = against_no_sharing(make_pipeline(Noisy("own"), Ridge()), {"ridge__alpha": [1, 9]}, X, Y, scoring=scoring)
    assert result.trials[0].column("test_own") == pytest.approx(result.trials[0].scores)


def test_a_step_that_keeps_its_output_is_shared_while_nothing_writes_into_that(log):
    pipeline = make_pipeline(Shift(log=log), Odd("keeps its rows"), Ridge())
    tune(pipeline, {"ridge__alpha": [1, 9]}, X, Y, cv=2, refit=False, backend="serial")
    assert notes(log).count("fit") == 2


def test_draws_from_the_global_generators_repeat_and_leave_no_trace(backend):
    def search(**options):
        pipeline = make_pipeline(Noisy("python"), SelectKBest(mutual_info_classif, k=2), Noisy("numpy"), Ridge())
        result = tune(pipeline, {"ridge__alpha": [1, 9]}, FEATURES, LABELS, cv=2, **options)
        return result.to_frame(times=False).to_csv(), result.test_score, result.test_interval

    expected = search(backend="serial", share=False)
    np.random.seed(1)
    random.seed(1)
    assert search(backend=backend) == expected
    assert (np.random.random(), random.random()) == (np.random.RandomState(1).random(), random.Random(1).random())


STEPS = [
    "passthrough",
    StandardScaler(),
    StandardScaler(copy=False),
    PCA(2, svd_solver="randomized"),
    Shift(1, copy=False),
    TargetEncoder(cv=2),
    *map(Noisy, ["own", "numpy", "python", "numpy in fit"]),
]
MODELS = [
    {"model": [LogisticRegression()], **penalties(0.1, 1, prefix="model__")},
    {"model": [KNeighborsClassifier()], "model__n_neighbors": [1, 2, 30], "model__weights": ["uniform", "distance"]},
    {"model": [ensemble.RandomForestClassifier()], "model__n_estimators": [1, 3], "model__max_features": [1, 2]},
    {"model": [XGBClassifier(subsample=0.5)], "model__n_estimators": [1, 3]},
    {"model": [LGBMClassifier(min_child_samples=2, verbose=-1)], "model__n_estimators": [1, 3]},
    {"model": [make_pipeline(Noisy("numpy in fit"), ensemble.GradientBoostingClassifier(subsample=0.5))]}
    | {"model__gradientboostingclassifier__n_estimators": [1, 2]},
]
SCORERS = [
    "accuracy",
    None,
    ["f1_macro", "neg_log_loss"],
    lambda model, X, y: model.predict_proba(X)[:, 0].mean(),
    {"loss": "neg_log_loss", "refitting": refitting, "own": own_score},
]
COMPOSITES = [
    Pipeline([("b", "passthrough"), ("c", "passthrough"), ("end", Shift())]),
    FeatureUnion([("b", "passthrough"), ("c", "passthrough")]),
    ColumnTransformer([("b", "passthrough", slice(0, 2)), ("c", "passthrough", slice(0, 2))], remainder="passthrough"),
]


@pytest.mark.slow
@settings(max_examples=16)
@given(
    steps=st.lists(st.lists(st.sampled_from(STEPS), min_size=1, max_size=2), min_size=3, max_size=3),
    composite=st.sampled_from(COMPOSITES),
    model=st.sampled_from(MODELS),
    scoring=st.sampled_from(SCORERS),
    extra=st.sampled_from([None, "weights", "missing values", "resampling"]),
)
def test_sharing_changes_no_score(steps, composite, model, scoring, extra):
    pipeline = Pipeline([("a", "passthrough"), ("inner", clone(composite)), ("model", "passthrough")])
    space = {"a": steps[0], "inner__b": steps[1], "inner__c": steps[2], **model}
    rows, params = FEATURES, {}
    if extra == "weights" and isinstance(scoring, str | list) and model is not MODELS[1]:
        params = {"sample_weight": 1 + LABELS}
    if extra == "missing values":
        rows = np.where(np.eye(90, 5, -45) + np.eye(90, 5), np.nan, FEATURES)
        pipeline.steps.insert(0, ("fill", SimpleImputer() if "model__n_estimators" not in model else "passthrough"))
        space = [space, {"fill": [SimpleImputer()], "model": [LogisticRegression()]}]
    if extra == "resampling" and is_installed("imblearn") and not isinstance(composite, Pipeline):
        pipeline = ResamplingPipeline([("more", RandomOverSampler()), *pipeline.steps])
    against_no_sharing(pipeline, space, rows, LABELS, params, scoring=scoring)
