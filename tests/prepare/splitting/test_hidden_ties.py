"""The intervals, the findings and early stopping follow groups and a time that only a user's own splitter knows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import model_selection as ms
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

from tuner_core import tune
from tuner_core.options.definitions import Options
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare


class ByIndex:
    """Deals out the index's distinct values, in rising order."""

    def __init__(self, splitter):
        self.splitter = splitter

    def split(self, X, y=None, groups=None):
        values = np.unique(X.index)
        for train, check in self.splitter.split(values):
            yield np.flatnonzero(X.index.isin(values[train])), np.flatnonzero(X.index.isin(values[check]))


class Holding:
    """Holds a subject for each row, so it can't split any other rows."""

    def __init__(self, subjects, n_splits=5):
        self.subjects = subjects
        self.n_splits = n_splits

    def split(self, X, y=None, groups=None):
        return ms.GroupKFold(self.n_splits).split(X, groups=self.subjects[: len(X)])


def subjects(seed=0, slope=1.0):
    """Return 60 subjects of 20 rows, which differ far more than their rows do."""
    rng = np.random.default_rng(seed)
    subject = rng.permutation(np.arange(1200) // 20)
    feature = rng.normal(size=60)[subject]
    target = slope * feature + rng.normal(size=60)[subject] + rng.normal(0, 0.1, 1200)
    return pd.DataFrame({"feature": feature}, subject), target


X, Y = subjects()
FOLDS = ByIndex(ms.KFold(5))
ONE_DRAW = ByIndex(ms.ShuffleSplit(1, test_size=0.2, random_state=0))
FORWARDS = ByIndex(ms.TimeSeriesSplit(4))
ASKED = {"folds": FOLDS, "each": ByIndex(ms.LeaveOneOut()), "one draw": ONE_DRAW, "forwards": FORWARDS}


def run(X, y, cv, model=None, space=None, **options):
    scoring = "neg_mean_absolute_error"
    return tune(model or Ridge(), space or {"alpha": [300]}, X, y, cv=cv, scoring=scoring, backend="serial", **options)


def codes(result):
    return {finding.code for finding in result.findings}


@pytest.mark.parametrize("case", ASKED)
def test_the_intervals_are_far_wider_than_for_independent_rows(case):
    result = run(X, Y, ASKED[case])
    is_tested = np.isin(np.arange(len(X)), result.test_index)
    plain = run(X[~is_tested], Y[~is_tested], 2, test=(X[is_tested], Y[is_tested]))
    assert np.ptp(result.test_interval) > 2.5 * np.ptp(plain.test_interval)
    assert np.ptp(result.gain_interval) > 2.5 * np.ptp(plain.gain_interval)


@pytest.mark.parametrize("case", ASKED)
def test_the_blocks_of_the_test_rows_keep_subjects_whole(case):
    _, test = prepare(Ridge(), X, Y, Policy(Options({}, cv=ASKED[case])))
    blocks = pd.Series(test.layout.groups, test.data.X.index)
    assert blocks.groupby(level=0).nunique().max() == 1
    assert 4 <= blocks.nunique() <= 8


def test_the_blocks_of_a_hidden_time_are_periods():
    _, test = prepare(Ridge(), X, Y, Policy(Options({}, cv=ByIndex(ms.TimeSeriesSplit(50)))))
    assert pd.Series(test.layout.groups, test.data.X.index).sort_index().is_monotonic_increasing


def test_the_splitter_also_divides_test_rows_that_are_given():
    _, test = prepare(Ridge(), X, Y, Policy(Options({}, cv=FOLDS, test=subjects(1))))
    assert test.layout.groups.tolist() == (test.data.X.index // 12).tolist()


def test_a_date_that_the_splitter_ignores_does_not_make_the_blocks():
    class ByColumn:
        def split(self, X, y=None, groups=None):
            return FOLDS.split(X.set_index("subject"))

    dated = X.assign(subject=X.index).set_axis(pd.date_range("2021", periods=len(X)))
    _, test = prepare(Ridge(), dated, Y, Policy(Options({}, cv=ByColumn())))
    assert pd.Series(test.layout.groups).groupby(test.data.X["subject"].to_numpy()).nunique().max() == 1


def test_the_folds_give_the_interval_if_the_splitter_cannot_divide_the_test_rows():
    result = run(X, Y, Holding(X.index))
    reach = stats.t(3).ppf(0.975) * np.std(result.trials[0].scores, ddof=1)
    assert result.test_interval == pytest.approx((result.test_score - reach, result.test_score + reach))
    assert result.gain_interval is None


def test_two_folds_give_no_interval():
    assert run(X, Y, Holding(X.index, 3)).test_interval is None


@pytest.mark.parametrize("is_asked", [True, False])
def test_the_luck_of_a_few_subjects_is_not_clearly_better(is_asked):
    for seed in range(4):
        noise = subjects(seed, slope=0)
        result = run(*noise, FOLDS if is_asked else Holding(noise[0].index))
        assert codes(result) == {"baseline"}


@pytest.mark.parametrize("cv", [FOLDS, Holding(X.index)])
def test_a_strong_model_still_beats_the_dummy(cv):
    assert "baseline" not in codes(run(*subjects(slope=10), cv, space={"alpha": [1]}))


def test_a_far_better_untuned_model_is_still_named():
    model = DummyRegressor(strategy="constant", constant=0)
    assert "untuned" in codes(run(X, Y, FOLDS, model, {"constant": [50]}))


def stops(cv, frame=X, **options):
    """Return the index of the rows to fit on and of those to stop by, for each fold and then for all rows."""
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBRegressor(early_stopping_rounds=5)
    job = prepare(model, frame, Y, Policy(Options({}, cv=cv, **options)))[0].job
    for (train, _), (kept, aside) in zip(job.folds.splits, job.folds.stops, strict=False):
        assert {*kept, *aside} <= set(train)
    return [(job.data.X.index[kept], job.data.X.index[aside]) for kept, aside in job.folds.stops]


@pytest.mark.parametrize("test_size", [0.2, None])
@pytest.mark.parametrize("cv", [*ASKED.values(), Holding(X.index)])
def test_boosters_stop_by_other_subjects(cv, test_size):
    for kept, aside in stops(cv, test_size=test_size):
        assert not set(kept) & set(aside)
        assert len(kept) > len(aside) > 0.1 * len(kept)


@pytest.mark.parametrize("frame", [X, X.sort_index()], ids=["shuffled", "sorted"])
def test_boosters_stop_by_later_rows(frame):
    for kept, aside in stops(FORWARDS, frame):
        assert kept.max() < aside.min()


def test_stopping_is_refused_if_the_splitter_has_no_rows_for_it():
    cv = Holding(X.index, 3)
    with pytest.raises(ValueError, match=r"aside for early stopping.*groups= or time="):
        stops(cv)
    for kept, aside in stops(cv, groups=X.index):
        assert not set(kept) & set(aside)
