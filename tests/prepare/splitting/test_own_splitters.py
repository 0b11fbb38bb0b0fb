import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from sklearn import model_selection as ms
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from models import Toy
from splits import numbered, rows_of, searched, split_line
from tuner_core import GridSearchCV, SearchCV, tune
from tuner_core.options.definitions import Options
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare

X = numbered(200)
DAYS = pd.date_range("2021", periods=200)
FALLING = numbered(200, DAYS[::-1])


class Splitter:
    """Yields what a function makes of X and of the row numbers."""

    def __init__(self, function, held=None):
        self.function, self.held = function, held

    def split(self, X, y=None, groups=None):
        yield from self.function(X, np.arange(len(X)))


def around(rows, check):
    return np.setdiff1d(rows, check), check


def like(splitter, groups=lambda X: None):
    """Return an own splitter that does what one of scikit-learn's does, with groups that only it knows."""
    return Splitter(lambda X, rows: splitter.split(X, groups=groups(X)))


def last_quarter(gap):
    return Splitter(lambda X, rows: [(rows[: len(X) * 3 // 4 - gap], rows[len(X) * 3 // 4 :])])


def walk(step, window=None, gap=0):
    def splits(X, rows):
        for start in range((window or 40) + gap, len(X), step):
            yield rows[: start - gap][-(window or len(X)) :], rows[start : start + step]

    return Splitter(splits)


def purged(n_splits, margin):
    def splits(X, rows):
        for check in np.array_split(rows, n_splits):
            yield rows[(rows < check[0] - margin) | (rows > check[-1] + margin)], check

    return Splitter(splits)


PATIENTS = np.random.default_rng(0).permutation(np.arange(200) // 5)


def patients_in(X):
    return PATIENTS[X["id"]]


def test_patients_that_only_the_splitter_knows_give_no_score_on_noise():
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.repeat(np.arange(60), 10))
    visits = rng.normal(size=(60, 5))[patient] + rng.normal(0, 0.05, (600, 5))
    frame = pd.DataFrame(visits, index=[f"p{one:03}-{visit}" for visit, one in enumerate(patient)])
    noise = rng.integers(0, 2, 60)[patient]
    cv = like(ms.GroupKFold(5), lambda X: X.index.str[:4])
    result = tune(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, frame, noise, cv=cv)
    assert not set(patient[result.test_index]) & set(np.delete(patient, result.test_index))
    assert max(result.cv_score, result.test_score) < 0.8


SPLITTERS = st.one_of(
    st.builds(walk, st.integers(1, 40), st.sampled_from([None, 30, 80]), st.integers(0, 12)),
    st.builds(purged, st.integers(2, 20), st.integers(0, 6)),
    st.builds(last_quarter, st.integers(0, 12)),
    st.integers(2, 40).map(lambda count: like(ms.GroupKFold(count), patients_in)),
    st.integers(1, 9).map(lambda count: like(ms.GroupShuffleSplit(count, test_size=4, random_state=0), patients_in)),
    st.integers(1, 9).map(lambda count: like(ms.ShuffleSplit(count, test_size=0.1, train_size=0.7, random_state=0))),
)


@settings(max_examples=80, derandomize=True)
@given(SPLITTERS, st.sampled_from([0.05, 0.2, 0.4, 30]), st.booleans())
def test_the_search_gets_no_row_that_the_splitter_keeps_from_the_test_rows(cv, test_size, is_unsorted):
    frame = numbered(200, DAYS).sample(frac=1, random_state=0) if is_unsorted else X
    try:
        problem, test = prepare(Toy(), frame, frame["id"] % 2, Policy(Options({}, cv=cv, test_size=test_size)))
    except ValueError as error:
        if "no split left" not in str(error):
            raise
        reject()
    refitted = set(problem.job.data.X["id"])
    unexplained = set(test.data.X["id"])
    for train, check in cv.split(X):
        if refitted <= set(train):
            unexplained -= set(check)
    assert not unexplained


@pytest.mark.parametrize(
    "splitter", [ms.GroupKFold(2), ms.GroupKFold(5), ms.LeaveOneGroupOut(), ms.GroupShuffleSplit(1, random_state=0)]
)
def test_the_folds_keep_apart_what_the_splitter_does(splitter):
    folds, test = rows_of(X, cv=like(splitter, patients_in))
    for train, check in [*folds, (searched(folds), test)]:
        assert not set(PATIENTS[train]) & set(PATIENTS[check])


@pytest.mark.parametrize(("test_size", "n_test"), [(0.2, 40), (0.01, 5), (0.11, 20), (33, 35), (0.9, 100)])
def test_many_small_splits_come_near_to_test_size(test_size, n_test):
    folds, test = rows_of(X, cv=like(ms.LeaveOneGroupOut(), patients_in), test_size=test_size)
    assert set(PATIENTS[test]) == set(range(40 - n_test // 5, 40))
    assert (len(test), len(folds)) == (n_test, 40 - n_test // 5)


def test_a_purge_holds_around_the_test_rows_and_in_the_folds():
    folds, test = rows_of(X, cv=purged(5, 3))
    assert (test.min(), searched(folds).max(), len(folds)) == (160, 156, 4)
    assert all(np.abs(train[:, None] - check).min() == 4 for train, check in folds)


@pytest.mark.parametrize("order", [list, lambda splits: list(splits)[::-1]], ids=["forwards", "backwards"])
def test_an_expanding_window_is_tested_on_its_latest_splits(order):
    folds, test = rows_of(X, cv=Splitter(lambda X, rows: order(walk(20).split(X))))
    assert test.tolist() == list(range(160, 200))
    assert sorted(check.min() for _, check in folds) == list(range(40, 160, 20))


def test_a_splitter_that_walks_back_through_a_hidden_time_is_tested_on_its_latest_split():
    hours = np.random.default_rng(0).permutation(200)

    def splits(X, rows):
        for start in (160, 120, 80, 40):
            yield rows[hours < start], rows[(hours >= start) & (hours < start + 40)]

    folds, test = rows_of(X, cv=Splitter(splits))
    assert (hours[test].min(), len(folds)) == (160, 3)


def test_a_sliding_window_is_not_eaten_up_by_the_test_rows():
    folds, test = rows_of(X, cv=walk(4, window=60))
    assert (searched(folds).min(), searched(folds).max(), test.min()) == (136, 187, 188)
    assert min(len(train) for train, _ in folds) >= 20


@pytest.mark.parametrize("gap", [0, 6])
@pytest.mark.parametrize("is_falling", [False, True])
def test_one_forward_split_gets_the_latest_rows_after_its_gap(gap, is_falling):
    frame = numbered(200, DAYS)[::-1] if is_falling else X
    [(train, check)], test = rows_of(frame, cv=last_quarter(gap))
    assert sorted(test) == list(range(150, 200))
    assert check.min() - train.max() == test.min() - check.max() == gap + 1


@pytest.mark.parametrize("cv", [walk(20, gap=5), purged(5, 5)])
def test_the_gap_is_kept_before_test_rows_that_are_given(cv):
    frame = numbered(220, pd.date_range("2021", periods=220))
    folds, _ = rows_of(frame[:200], cv=cv, test=(frame[200:], np.arange(20) % 2))
    assert searched(folds).max() == 194


def test_a_subclass_is_an_own_splitter_and_gets_its_groups():
    class Mine(ms.GroupKFold):
        pass

    folds, test = rows_of(X, cv=Mine(5), groups=PATIENTS)
    *others, (_, last) = Mine(5).split(X, groups=PATIENTS)
    assert test.tolist() == last.tolist()
    assert [check.tolist() for _, check in folds] == [check.tolist() for _, check in others]


def test_a_last_split_that_cuts_the_given_groups_is_refused():
    groups = np.where(X["id"] == 199, 0, X["id"] // 40)
    with pytest.raises(ValueError, match="one group on both sides"):
        rows_of(X, cv=like(ms.KFold(5)), groups=groups)


def test_a_named_time_holds_beside_what_the_splitter_keeps_apart():
    folds, test = rows_of(X, cv=like(ms.GroupKFold(5), patients_in), time=np.arange(200))
    assert searched(folds).max() < test.min() >= 160
    assert not set(PATIENTS[test]) & set(PATIENTS[searched(folds)])


def test_a_named_time_refuses_a_last_split_without_late_rows():
    cv = like(ms.LeaveOneGroupOut(), lambda X: -(X["id"] // 40))
    with pytest.raises(ValueError, match=r"follow the rows to search on.*time=False"):
        rows_of(X, cv=cv, time=np.arange(200))


def test_a_closing_split_that_trains_on_every_row_does_not_undo_the_others():
    by_patient = like(ms.GroupKFold(5), patients_in)
    folds, test = rows_of(X, cv=Splitter(lambda X, rows: [*by_patient.split(X), (rows, rows)]))
    assert not set(PATIENTS[test]) & set(PATIENTS[searched(folds)])


def test_a_splitter_that_keeps_nothing_apart_gets_a_plain_hold_out():
    [(train, check)], test = rows_of(X, cv=Splitter(lambda X, rows: [(rows, rows)]))
    assert (len(test), set(train)) == (40, set(check))
    assert not set(train) & set(test)


@pytest.mark.parametrize(
    ("cv", "test_size", "message"),
    [
        (purged(5, 0), 200, "leaves 0 of 200 rows"),
        (Splitter(lambda X, rows: [(rows[:100], rows)]), 0.2, "leaves 0 rows to search on.*test_size=None"),
        (Splitter(lambda X, rows: [([0, 1], [2, 3])]), 0.2, "can't split the other 2 rows.*test_size=None"),
    ],
)
def test_too_few_rows_to_search_on_are_refused(cv, test_size, message):
    with pytest.raises(ValueError, match=message):
        rows_of(X, cv=cv, test_size=test_size)


LINES = {
    "157 rows in 4 folds (of the 5 from Splitter); 40 held out (the last split of Splitter); 3 left out": purged(5, 3),
    "160 rows in 8 folds (of the 10 from Splitter); 40 held out (the last 2 splits of Splitter)": purged(10, 0),
    "100 rows in 2 folds (Splitter, on these rows); 100 held out (the last split of Splitter)": purged(2, 0),
}


@pytest.mark.parametrize("line", LINES)
def test_the_summary_says_where_the_rows_are_from(line):
    assert split_line(X, cv=LINES[line]) == line


def test_search_cv_keeps_every_split():
    search = SearchCV(DummyClassifier(), {"strategy": ["prior"]}, cv=purged(5, 3)).fit(X, X["id"] % 2)
    assert search.n_splits_ == 5


def test_a_forward_splitter_keeps_time_stamps_whole():
    day = np.arange(200) // 7
    [(train, check)], test = rows_of(X, time=day, cv=last_quarter(0))
    assert day[train].max() < day[check].min() <= day[check].max() < day[test].min()


MEANT = {
    "numbers": lambda X, rows: [around(rows, np.arange(60, 90))],
    "wrapped numbers": lambda X, rows: ms.check_cv([around(np.arange(200), np.arange(60, 90))]).split(X),
    "a mask": lambda X, rows: [(~(mask := (rows >= 60) & (rows < 90)), mask)],
    "labels": lambda X, rows: [around(rows, rows[X["id"].between(60, 89)])],
    "labels as numbers": lambda X, rows: [(X["id"][X["id"].between(90, 110)], X["id"][X["id"].between(60, 89)])],
}


@pytest.mark.parametrize("frame", [X, FALLING], ids=["plain", "falling"])
@pytest.mark.parametrize("case", MEANT)
def test_a_splitter_gets_the_rows_that_it_meant(case, frame):
    [(_, check)], _ = rows_of(frame, cv=Splitter(MEANT[case]), test_size=None)
    assert set(check) == set(range(60, 90))


@pytest.mark.parametrize("frame", [X, FALLING], ids=["plain", "falling"])
@pytest.mark.parametrize("case", MEANT)
def test_one_fixed_split_is_refused_a_hold_out(case, frame):
    with pytest.raises(ValueError, match=r"no split left.*test_size=None"):
        rows_of(frame, cv=Splitter(MEANT[case]))


def test_one_fixed_date_is_refused_a_hold_out_and_gives_the_fold_beside_own_test_rows():
    cutoff = Splitter(lambda X, rows: [(rows[X.index < DAYS[100]], rows[X.index >= DAYS[105]])])
    frame = numbered(200, DAYS)
    with pytest.raises(ValueError, match=r"no split left.*test=\("):
        rows_of(frame, cv=cutoff)
    [(train, check)], _ = rows_of(frame[:160], cv=cutoff, test=(frame[160:], np.arange(40) % 2))
    assert (train.max(), check.min(), check.max()) == (99, 105, 154)


class Predefined(ms.PredefinedSplit):
    pass


PARTS = np.arange(200) // 50
FOR_ALL_OF_X = [
    Predefined(PARTS),
    list(ms.KFold(4).split(X)),
    Splitter(lambda X, rows: ms.LeaveOneGroupOut().split(X, groups=PARTS)),
    Splitter(lambda X, rows: ms.LeaveOneGroupOut().split(X, groups=PARTS[: len(X)]), held=PARTS),
]


@pytest.mark.parametrize("cv", FOR_ALL_OF_X)
def test_a_splitter_made_for_all_of_x_is_not_shifted_by_sorting(cv):
    folds, _ = rows_of(FALLING, cv=cv, test_size=None)
    assert [set(PARTS[check]) for _, check in folds] == [{0}, {1}, {2}, {3}]


@pytest.mark.parametrize("frame", [X, FALLING], ids=["plain", "falling"])
@pytest.mark.parametrize("cv", FOR_ALL_OF_X[2:])
def test_a_splitter_made_for_all_of_x_is_not_shifted_by_the_hold_out(cv, frame):
    folds, test = rows_of(frame, cv=cv)
    assert [set(PARTS[check]) for _, check in folds] == [{0}, {1}, {2}]
    assert set(PARTS[test]) == {3}


ONE_SPLIT_OF_PARTS = Splitter(lambda X, rows: [around(rows, rows[PARTS[: len(X)] == 1])], held=PARTS)


@pytest.mark.parametrize("cv", [*FOR_ALL_OF_X[:2], ONE_SPLIT_OF_PARTS])
def test_listed_splits_and_one_split_of_held_values_are_refused_a_hold_out(cv):
    with pytest.raises(ValueError, match="test_size=None"):
        rows_of(X, cv=cv)


def test_fixed_rows_that_would_train_on_the_future_are_refused():
    with pytest.raises(ValueError, match="Sort the rows by time"):
        rows_of(FALLING, cv=Splitter(lambda X, rows: [(np.arange(50), np.arange(50, 80))]), test_size=None)


class Counting:
    def __init__(self):
        self.calls = []

    def split(self, X, y=None, groups=None):
        self.calls.append(len(X))
        return ms.KFold(2, shuffle=True, random_state=len(self.calls)).split(X)


@pytest.mark.parametrize(
    "cv",
    [
        Counting(),
        ms.KFold(shuffle=True, random_state=np.random.RandomState(0)),
        Splitter(lambda X, rows: [np.split(np.random.permutation(rows), 2)]),
        Splitter(lambda X, rows: [around(rows, random.sample(list(rows), 30))]),
    ],
)
def test_a_splitter_repeats_and_leaves_the_generators_alone(cv):
    def validated():
        np.random.random(), random.random()
        before = np.random.get_state()[2], random.getstate()
        folds, _ = rows_of(X, cv=cv)
        assert (np.random.get_state()[2], random.getstate()) == before
        return [check.tolist() for _, check in folds]

    assert validated() == validated()


def test_the_drop_ins_ask_the_splitter_itself_once():
    cv = Counting()
    GridSearchCV(DummyClassifier(), {}, cv=cv).fit(X, X["id"] % 2)
    assert cv.calls == [200]


class ByColumn:
    def __init__(self, splitter):
        self.splitter = splitter

    def split(self, X, y=None, groups=None):
        values = np.unique(X["key"])
        for train, check in self.splitter.split(values):
            yield np.flatnonzero(X["key"].isin(values[train])), np.flatnonzero(X["key"].isin(values[check]))


KEYS = np.random.default_rng(0).integers(40, size=200)


def test_the_hold_out_keeps_whole_the_column_that_a_splitter_does():
    folds, test = rows_of(X.assign(key=KEYS), cv=ByColumn(ms.KFold(3, shuffle=True, random_state=0)))
    assert not set(KEYS[test]) & set(KEYS[searched(folds)])


def test_the_hold_out_runs_forwards_in_the_column_that_a_splitter_does():
    folds, test = rows_of(X.assign(key=KEYS), cv=ByColumn(ms.TimeSeriesSplit(3)))
    assert KEYS[searched(folds)].max() < KEYS[test].min()


def test_the_hold_out_keeps_groups_whole_when_few_rows_are_scored():
    keys = np.random.default_rng(0).permutation(np.arange(200) // 4)
    splitter = ms.GroupShuffleSplit(1, test_size=3, random_state=0)
    cv = Splitter(lambda X, *_: splitter.split(X, groups=X["key"]))
    folds, test = rows_of(X.assign(key=keys), cv=cv)
    assert not set(keys[searched(folds)]) & set(keys[test])


def test_the_hold_out_keeps_groups_whole_for_a_splitter_that_needs_sorted_rows():
    class Sorted(ByColumn):
        def split(self, X, y=None, groups=None):
            assert X["key"].is_monotonic_increasing
            return super().split(X)

    keys = np.sort(KEYS)
    folds, test = rows_of(X.assign(key=keys), cv=Sorted(ms.KFold(3, shuffle=True, random_state=0)))
    assert not set(keys[test]) & set(keys[searched(folds)])
