import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold, TimeSeriesSplit

from splits import numbered, rows_of, searched, split_line
from tuner_core import SearchCV, tune
from tuner_plugins import tuner_splitters

DAY = np.arange(420) // 7
DATES = pd.Timestamp("2021-03-01") + pd.to_timedelta(DAY, unit="D")
PLAIN = numbered(420)
DATED = PLAIN.assign(when=DATES)
SHUFFLED = DATED.sample(frac=1, random_state=0)
Y = np.arange(420) % 2


def assert_forwards(folds, test, times=DAY, gap=0):
    for train, check in [*folds, (searched(folds), test)]:
        assert times[train].max() + gap < times[check].min()


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(40, 200), st.booleans(), st.booleans())
@pytest.mark.parametrize("cv", [*tuner_splitters(), 3, TimeSeriesSplit(3)], ids=str)
def test_no_time_stamp_or_group_is_on_both_sides(cv, seed, n_stamps, is_named, is_grouped):
    rng = np.random.default_rng(seed)
    times, groups = rng.integers(n_stamps, size=400), None
    if "group" in str(cv) or (is_grouped and (cv == "time_series" or (cv == 3 and is_named))):
        groups = rng.integers(40, size=400)
    X = numbered(400, None if is_named else pd.to_datetime(times, unit="h"))
    folds, test = rows_of(X, cv=cv, time=times if is_named else None, groups=groups, random_state=seed)
    for train, check in [*folds, (searched(folds), test)]:
        assert len(train) and len(check)
        assert not set(times[train]) & set(times[check])
        assert groups is None or not set(groups[train]) & set(groups[check])
    if cv in (3, "time_series") or isinstance(cv, TimeSeriesSplit):
        assert_forwards(folds, test, times)
    elif is_named:
        assert times[searched(folds)].max() < times[test].min()
    else:
        assert times[searched(folds)].max() > times[test].min()


FOUND = {
    "a panel, sorted by shop and then by date": (
        DATED.iloc[np.argsort(np.arange(420) % 7, kind="stable")],
        "column 'when'",
    ),
    "one row out of place": (DATED.iloc[np.roll(np.arange(420), 1)], "column 'when'"),
    "text with slashes": (PLAIN.assign(when=DATES.strftime("%Y/%m/%d")), "column 'when'"),
    "level": (SHUFFLED.set_index([SHUFFLED["id"] % 7, "when"]), "index level 'when'"),
    "unnamed level": (PLAIN.set_axis(pd.MultiIndex.from_arrays([Y, DATES.date])), "index level 1"),
    "dates": (PLAIN.set_axis(DATES.date), "index"),
    "arrow index": (PLAIN.set_axis(pd.Index(DATES, dtype="timestamp[us][pyarrow]")), "index"),
    "rising": (DATED, "column 'when'"),
    "falling": (DATED[::-1], "column 'when'"),
    "after a constant": (PLAIN.assign(loaded=DATES[0], when=DATES), "column 'when'"),
    "zone": (PLAIN.assign(when=DATES.tz_localize("Europe/Paris")), "column 'when'"),
    "periods": (PLAIN.assign(when=DATES.to_period("D")), "column 'when'"),
    "text": (PLAIN.assign(when=DATES.strftime("%Y-%m-%d")), "column 'when'"),
    "categories": (DATED.astype({"when": "category"}), "column 'when'"),
    "arrow dates": (PLAIN.assign(when=pd.array(DATES.date, "date32[pyarrow]")), "column 'when'"),
    "arrow zone": (DATED.astype({"when": "timestamp[us, tz=UTC][pyarrow]"}), "column 'when'"),
    "polars": (pl.from_pandas(DATED).cast({"when": pl.Date}), "column 'when'"),
    "polars zone": (pl.from_pandas(PLAIN.assign(when=DATES.tz_localize("Asia/Tokyo"))), "column 'when'"),
    "arrow table": (pa.table(DATED), "column 'when'"),
}


@pytest.mark.parametrize("case", FOUND)
def test_time_is_found(case):
    X, source = FOUND[case]
    assert_forwards(*rows_of(X))
    assert split_line(X).endswith(f"time from the {source}")
    assert "time" not in split_line(X, time=False)


@pytest.mark.parametrize(
    "X", [SHUFFLED, PLAIN.assign(when=DATES[0]), PLAIN.assign(when=DATES.where(DAY < 5)), PLAIN.assign(day=DAY)]
)
def test_other_columns_are_not_time(X):
    assert "time" not in split_line(X)


@pytest.mark.parametrize(
    ("X", "time"),
    [
        (SHUFFLED, "when"),
        (pl.from_pandas(SHUFFLED), "when"),
        (SHUFFLED.assign(when=SHUFFLED["id"] // 7).set_index("when"), "when"),
        (SHUFFLED.astype({"when": str}), "when"),
        (SHUFFLED.assign(when=pd.array(SHUFFLED["id"] // 7, "Int64")), "when"),
        (SHUFFLED[["id"]], SHUFFLED["when"]),
        (SHUFFLED[["id"]], list(SHUFFLED["when"].dt.date)),
        (PLAIN.set_axis(DATES[::-1]), DAY / 2),
    ],
)
def test_time_is_named(X, time):
    assert_forwards(*rows_of(X, time=time))


def test_time_in_a_config_and_in_search_cv(tmp_path):
    config = tmp_path / "search.toml"
    config.write_text('time = "when"\ncv = {name = "time_series", gap = "2D"}')
    assert "column 'when'" in SearchCV(DummyClassifier(), {}, config=config).fit(SHUFFLED, Y).result_.splitting
    assert "shuffled" in SearchCV(DummyClassifier(), {}, time=False).fit(DATED, Y).result_.splitting
    with pytest.raises(ValueError, match="must name a column"):
        SearchCV(DummyClassifier(), {}, time=DAY).fit(PLAIN, Y)


@pytest.mark.parametrize("gap", ["3D", "72h", datetime.timedelta(3), pd.Timedelta(days=3), np.timedelta64(3, "D")])
def test_a_gap_as_a_duration(gap):
    cv = {"name": "time_series", "gap": gap, "n_splits": 3, "test_size": 35, "max_train_size": 50}
    folds, test = rows_of(SHUFFLED, time="when", cv=cv)
    assert [(len(train), len(check)) for train, check in folds] == [(50, 35)] * 3
    assert [DAY[check].min() - DAY[train].max() for train, check in [*folds, (searched(folds), test)]] == [4] * 4


def test_a_whole_number_gap_counts_rows():
    folds, test = rows_of(DATED, cv={"name": "time_series", "gap": 10})
    assert test.min() - searched(folds).max() == 11
    assert min(check.min() - train.max() for train, check in folds) == 11


def test_the_gap_is_kept_before_the_users_own_test_rows():
    options = {"time": "when", "cv": {"name": "time_series", "gap": "3D"}}
    folds, test = rows_of(DATED[:353], test=(DATED[353:], Y[353:]), **options)
    assert DAY[test].min() - DAY[searched(folds)].max() == 4


def test_groups_that_follow_one_another_lose_few_rows():
    sessions = np.arange(420) // 10
    folds, test = rows_of(DATED, groups=sessions, time="when")
    assert_forwards(folds, test)
    assert_forwards(folds, test, sessions)
    assert len(searched(folds)) + len(test) > 410


@pytest.mark.parametrize("options", [{"groups": np.arange(420) % 30}, {"cv": KFold()}])
def test_the_summary_says_when_a_found_time_is_not_used(options):
    assert split_line(DATED, **options).endswith("the time in the column 'when' is not used")


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (DATED, {"time": "wen"}, "Did you mean 'when'"),
        (DATED, {"time": True}, "time must be a column name"),
        (DATED, {"time": DAY[1:]}, "time has 419"),
        (np.eye(420), {"time": "when"}, "X has no names"),
        (PLAIN.assign(when="01/02/2021"), {"time": "when"}, "must be dates, numbers or text"),
        (PLAIN, {"time": np.ones((420, 2))}, "one for each row"),
        (PLAIN, {"time": np.where(DAY, DAY, np.nan)}, "missing values"),
        (PLAIN.assign(when=DATES.where(DAY < 59)), {"time": "when"}, "missing values.*time=False"),
        (DATED, {"time": "when", "cv": KFold()}, "one time stamp on both sides"),
        (DATED, {"time": "when", "test": (PLAIN.assign(other=0), Y)}, "test= needs the column 'when'"),
        (DATED, {"time": "when", "test": (DATED, Y)}, "train on their future"),
        (PLAIN, {"cv": {"name": "time_series", "gap": "7D"}}, "need dates"),
        (PLAIN, {"cv": {"name": "time_series", "gap": "7D"}, "time": DAY}, "need dates"),
        (DATED, {"cv": {"name": "time_series", "gap": "20D"}}, "shorter gap"),
        *[(DATED, {"cv": {"name": "time_series", "gap": gap}}, "gap must be") for gap in ("7", "-1D", "soon", 1.5, -1)],
    ],
)
def test_mistakes_name_their_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        tune(DummyClassifier(), {}, X, Y, **options)


def test_a_gap_in_a_sorted_column_takes_the_date_before():
    assert_forwards(*rows_of(DATED.assign(when=DATES.where(np.arange(420) % 7 != 3))))


@pytest.mark.parametrize("days", [DAY // 30, np.maximum(DAY, 50)])
def test_the_dates_of_a_few_exports_are_not_time(days):
    assert "time" not in split_line(PLAIN.assign(when=pd.to_datetime(days, unit="D")))


def test_a_found_date_column_may_have_gaps_in_the_test_rows_too():
    gappy = DATED.assign(when=DATED["when"].mask(DATED.index % 50 == 49))
    result = tune(DummyClassifier(), {}, gappy[:350], Y[:350], test=(gappy[350:], Y[350:]))
    assert result.test_score == 0.5
    assert "'when'" in result.splitting
