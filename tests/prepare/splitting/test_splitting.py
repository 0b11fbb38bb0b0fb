import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection as ms
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, OneClassSVM

from models import Toy
from optional import PolarsSeries
from spellings import penalties
from splits import numbered, rows_of, searched
from tuner_core import GridSearchCV, SearchCV, Stage, tune


@pytest.fixture
def subjects():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 10)
    return rng.normal(size=(20, 5))[groups] + rng.normal(0, 0.01, (200, 5)), groups % 2, groups


def test_groups_are_honoured_everywhere(subjects):
    X, y, groups = subjects
    model, space = KNeighborsClassifier(), {"n_neighbors": [1]}
    result = tune(model, space, X, y, groups=groups)
    assert result.cv_score < 0.8
    assert "whole groups" in repr(result)
    for search in (SearchCV, GridSearchCV):
        assert search(model, space, cv=5).fit(X, y, groups=groups).best_score_ < 0.8
        with pytest.raises(ValueError, match="drop groups="):
            search(model, space, cv=KFold(5, shuffle=True)).fit(X, y, groups=groups)


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(8, 40), st.booleans())
def test_no_group_is_on_both_sides(seed, n_groups, dated):
    rng = np.random.default_rng(seed)
    groups = np.append(np.arange(n_groups), rng.integers(n_groups, size=120 - n_groups)).astype(str)
    X = numbered(120, pd.date_range("2020", periods=120) if dated else None)
    folds, test = rows_of(X, rng.integers(3, size=120), groups=groups, random_state=seed)
    for train, check in folds:
        sides = [set(groups[rows]) for rows in (train, check, test)]
        assert all(sides)
        assert sum(map(len, sides)) == n_groups


DAYS = pd.date_range("2020", periods=100)


@pytest.mark.parametrize("index", [DAYS, DAYS[::-1], DAYS.to_period(), DAYS[:25].append([DAYS[:25]] * 3)])
def test_time_runs_forwards(index):
    folds, test = rows_of(numbered(100, index), np.arange(100) % 2)
    assert len(test) == 20
    for train, check in folds:
        assert index[train].is_monotonic_increasing
        assert index[train].max() < index[check].min() <= index[check].max() < index[test].min()


def test_the_hold_out_follows_a_splitter_that_runs_forwards():
    for cv in (TimeSeriesSplit(3), "time_series"):
        assert rows_of(numbered(100), np.arange(100) % 2, cv=cv)[1].tolist() == list(range(80, 100))
    folds, _ = rows_of(numbered(100), np.arange(100) % 2, cv=TimeSeriesSplit(3, gap=4))
    assert folds[-1][1].max() == 75


def test_sorted_targets_are_shuffled():
    X = np.linspace(0, 1, 100)[:, None]
    assert tune(KNeighborsRegressor(), {"n_neighbors": [2]}, X, X[:, 0]).cv_score > 0.99


def test_classes_are_stratified():
    y = np.repeat([0, 1, 2], [150, 25, 25])
    folds, test = rows_of(numbered(200), y)
    assert np.bincount(y[test]).tolist() == [30, 5, 5]
    assert all(np.bincount(y[check]).tolist() == [24, 4, 4] for _, check in folds)


def test_a_placeholder_last_step_is_stratified_everywhere(iris):
    pipeline, space = Pipeline([("model", "passthrough")]), {"model": [SVC(), LogisticRegression(max_iter=999)]}
    assert tune(pipeline, space, *iris, cv=3).cv_score > 0.9
    assert GridSearchCV(pipeline, space, cv=3, scoring="accuracy").fit(*iris).best_score_ > 0.9


def test_an_unseeded_splitter_gives_all_stages_one_set_of_folds():
    X = np.random.default_rng(0).random((60, 1))
    stages = [Stage("random", n_trials=2), Stage("random", n_trials=2)]
    result = tune(Toy(), {"pause": [0, 1e-9, 2e-9, 3e-9]}, X, X[:, 0] > 0.5, cv=KFold(shuffle=True), stages=stages)
    assert len(result.trials) == 4
    assert len({trial.scores for trial in result.trials}) == 1


@pytest.mark.parametrize("rare", [1, 3])
def test_a_class_with_fewer_rows_than_folds(rare):
    y = np.repeat(["cat", "dog", "yak"], [40, 40, rare])
    X = np.random.default_rng(0).random((len(y), 2))
    assert tune(LogisticRegression(), penalties(1), X, y).trials[0].status == "complete"
    with pytest.raises(ValueError, match="class 'yak' has only"):
        tune(LogisticRegression(), penalties(1), X, y, scoring="neg_log_loss")


def test_too_few_groups():
    with pytest.raises(ValueError, match="only 3 groups"):
        tune(Ridge(), {"alpha": [1]}, numbered(40), np.arange(40.0), groups=np.arange(40) % 4)


@pytest.mark.parametrize(
    ("positives", "X", "options"),
    [
        (10, numbered(150), {"groups": np.arange(150) // 5}),
        (8, numbered(150, pd.date_range("2020", periods=150)), {}),
        (3, numbered(150), {"cv": "stratified"}),
    ],
)
def test_one_class_folds_cant_flatter_the_automatic_metric(positives, X, options):
    with pytest.raises(ValueError, match=r"class True has only .* none in fold"):
        tune(LogisticRegression(), {}, X, np.arange(150) < positives, **options)


def test_a_small_class_gets_a_test_row():
    y = np.repeat([0, 1, 2], [73, 73, 4])
    assert (
        2
        in y[tune(LogisticRegression(), {}, X=np.eye(150), y=y, cv=3, scoring="neg_log_loss", test_size=0.1).test_index]
    )


def test_groups_reach_a_search_within_a_search(subjects):
    X, y, groups = subjects
    result = tune(SearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=2), {}, X, y, groups=groups, cv=2)
    assert "whole groups" in result.best_estimator.result_.splitting


CODES = np.arange(120) % 20
IDS = {
    "objects": CODES.astype(float).astype(object),
    "mixed": [code if code < 10 else str(code - 10) for code in CODES.tolist()],
    "tuples": [(code // 5, f"s{code % 5}") for code in CODES],
    "two columns": pd.DataFrame({"site": CODES // 5, "bed": (CODES % 5).astype(str)}),
    "categories": pd.Categorical(CODES.astype(str)),
    "nullable": pd.array(CODES + 2**60, "Int64"),
    "polars": PolarsSeries(CODES.astype(str)),
    "dates": pd.to_datetime(CODES, unit="D", utc=True),
}


@pytest.mark.parametrize("cv", [4, "group", "stratified_group", ms.LeaveOneGroupOut()], ids=str)
@pytest.mark.parametrize("kind", IDS)
def test_group_ids_of_any_type(kind, cv):
    folds, test = rows_of(numbered(120), groups=IDS[kind], cv=cv)
    assert len(set(CODES[test])) == 4
    assert not set(CODES[test]) & set(CODES[searched(folds)])
    assert not any(set(CODES[train]) & set(CODES[check]) for train, check in folds)


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA, pd.NaT, (1, None)], ids=str)
@pytest.mark.parametrize("kind", [int, str])
def test_missing_group_ids_are_refused_or_one_group(kind, missing):
    groups = [missing if code == 3 else kind(code) for code in CODES]
    with pytest.raises(ValueError, match="groups has missing values in 6 rows"):
        rows_of(numbered(120), groups=groups)
    seen = []
    search = GridSearchCV(DummyClassifier(), {}, scoring=lambda model, X, y: seen.append(CODES[X["id"]]) or 0)
    search.fit(numbered(120), CODES % 2, groups=groups)
    assert sum(map(len, map(set, seen))) == 20


class Anything(DummyClassifier):
    def fit(self, X, y):
        return self


@pytest.mark.parametrize(
    ("y", "cv"),
    [
        (np.array(["no", "yes", -1] * 10, object), KFold(3)),
        (np.array([-1, "no", "yes"] * 10, object), 3),
        (np.array(["no", None, "yes"] * 10, object), KFold(3)),
        (np.array([0, 1, np.nan] * 10), KFold(3)),
        (np.linspace(0, 1, 30), 3),
        (np.repeat(["b", "a", "c"], [20, 8, 2]), 3),
        (np.repeat([2, 1], 15), ms.StratifiedShuffleSplit(2, random_state=0)),
        (np.arange(30) % 2, TimeSeriesSplit(2, gap=2, max_train_size=5)),
        (np.arange(30) % 2, [(np.arange(30) < 20, np.arange(30) >= 20)]),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_the_drop_ins_split_as_scikit_learn_does(y, cv):
    def validated(kind):
        seen = []
        kind(Anything(), {}, cv=cv, scoring=lambda model, X, y: seen.append(X[:, 0].tolist()) or 0).fit(X, y)
        return sorted(seen)

    X = np.arange(30)[:, None]
    assert validated(GridSearchCV) == validated(ms.GridSearchCV)


@pytest.mark.parametrize("seed", range(5))
def test_an_outlier_detectors_labels_are_stratified(seed):
    y = np.repeat([1, -1], [194, 6])
    folds, test = rows_of(numbered(200), y, Pipeline([("model", OneClassSVM())]), random_state=seed)
    assert all(-1 in y[rows] for rows in [test, *(check for _, check in folds)])


@pytest.mark.parametrize("seed", range(10))
def test_a_class_in_few_groups_reaches_every_fold(seed):
    groups = np.arange(500) // 10
    y = (np.arange(500) % 10 < np.repeat([1, 1, 1, 5, 5, 5] + [0] * 44, 10)).astype(int)
    folds, test = rows_of(numbered(500), y, groups=groups, random_state=seed)
    assert all(y[rows].any() for rows in [test, *(check for _, check in folds)])


def test_a_columns_name_is_refused_as_groups():
    with pytest.raises(ValueError, match=r"pass groups=X\['patient'\]"):
        tune(Toy(), {}, np.zeros((20, 1)), np.arange(20) % 2, groups="patient")
