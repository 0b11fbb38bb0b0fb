import random

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as ms
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from splits import numbered, rows_of, searched, split_line
from tuner_core import GridSearchCV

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


def last_quarter(gap):
    return Splitter(lambda X, rows: [(rows[: len(X) * 3 // 4 - gap], rows[len(X) * 3 // 4 :])])


@pytest.mark.parametrize("gap", [0, 6])
@pytest.mark.parametrize("is_falling", [False, True])
def test_one_forward_split_gets_the_latest_rows_after_its_gap(gap, is_falling):
    frame = numbered(200, DAYS)[::-1] if is_falling else X
    [(train, check)], test = rows_of(frame, cv=last_quarter(gap))
    assert sorted(test) == list(range(160, 200))
    assert check.min() - train.max() == test.min() - check.max() == gap + 1


def test_a_forward_splitter_keeps_time_stamps_whole():
    day = np.arange(200) // 7
    [(train, check)], test = rows_of(X, time=day, cv=last_quarter(0))
    assert day[train].max() < day[check].min() <= day[check].max() < day[test].min()


@pytest.mark.parametrize(
    "function",
    [
        lambda X, rows: [(np.arange(50), np.arange(50, 80))],
        lambda X, rows: [around(rows, np.random.choice(rows, 30, replace=False))],
    ],
)
def test_other_single_splits_dont(function):
    assert rows_of(X, cv=Splitter(function))[1].min() < 100


MEANT = {
    "numbers": lambda X, rows: [around(rows, np.arange(60, 90))],
    "wrapped numbers": lambda X, rows: ms.check_cv([around(np.arange(200), np.arange(60, 90))]).split(X),
    "a mask": lambda X, rows: [(~(mask := (rows >= 60) & (rows < 90)), mask)],
    "labels": lambda X, rows: [around(rows, rows[X["id"].between(60, 89)])],
    "labels as numbers": lambda X, rows: [(X["id"][X["id"].between(90, 110)], X["id"][X["id"].between(60, 89)])],
}


@pytest.mark.parametrize("options", [{}, {"test_size": None}])
@pytest.mark.parametrize("frame", [X, FALLING], ids=["plain", "falling"])
@pytest.mark.parametrize("case", MEANT)
def test_a_splitter_gets_the_rows_that_it_meant(case, frame, options):
    [(_, check)], test = rows_of(frame, cv=Splitter(MEANT[case]), **options)
    assert set(check) == set(range(60, 90)) - set([] if test is None else test)


def test_a_splitter_that_holds_dates():
    cutoff = Splitter(lambda X, rows: [(rows[X.index < DAYS[100]], rows[X.index >= DAYS[105]])])
    folds, test = rows_of(numbered(200, DAYS).sample(frac=1, random_state=0), cv=cutoff)
    assert (folds[0][0].max(), folds[0][1].min(), searched(folds).max(), test.min()) == (99, 105, 154, 160)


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


@pytest.mark.parametrize("cv", FOR_ALL_OF_X)
def test_a_splitter_made_for_all_of_x_is_refused_a_hold_out(cv):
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
    folds, test = rows_of(X.assign(key=KEYS), cv=ByColumn(KFold(3, shuffle=True, random_state=0)))
    assert not set(KEYS[test]) & set(KEYS[searched(folds)])


def test_the_hold_out_runs_forwards_in_the_column_that_a_splitter_does():
    folds, test = rows_of(X.assign(key=KEYS), cv=ByColumn(TimeSeriesSplit(3)))
    assert KEYS[searched(folds)].max() < KEYS[test].min()


@pytest.mark.parametrize("splitter", [KFold(4), ShuffleSplit(1, test_size=0.05, random_state=0)])
def test_columns_that_stay_whole_by_position_or_by_chance_are_no_groups(splitter):
    frame = X.assign(sorted=np.arange(200) // 2, few_repeats=np.random.default_rng(0).integers(700, size=200))
    for seed in range(10):
        assert split_line(frame, cv=Splitter(splitter.split), random_state=seed).endswith("(stratified, shuffled)")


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
    folds, test = rows_of(X.assign(key=keys), cv=Sorted(KFold(3, shuffle=True, random_state=0)))
    assert not set(keys[test]) & set(keys[searched(folds)])
