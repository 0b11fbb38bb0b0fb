"""Rare labels of a target with several columns, and rare events, reach the test rows and every fold."""

import numpy as np
import pytest
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

from splits import numbered, rows_of
from tuner_core import tune


def parts(y, estimator=None, **options):
    folds, test = rows_of(numbered(y.shape[0]), y, estimator, **options)
    return [test, *(scored for _, scored in folds)]


@given(st.integers(0, 99), st.integers(1, 4), st.booleans(), st.sampled_from([np.asarray, sparse.csr_array]))
def test_every_part_has_every_label_and_its_share_of_the_rows(seed, n_labels, has_groups, kind):
    rng = np.random.default_rng(seed)
    y = np.zeros((400, n_labels + 1), dtype=int)
    y[:, 0] = rng.integers(2, size=400)
    for label in range(1, n_labels + 1):
        y[4 * rng.choice(100, 8, replace=False), label] = 1
    groups = np.arange(400) // 4 if has_groups else None
    test, *folds = found = parts(kind(y), groups=groups, random_state=seed)
    assert all(y[rows].any(axis=0).all() for rows in found)
    assert sorted(np.concatenate(found)) == list(range(400))
    assert abs(len(test) - 80) <= 4 * has_groups
    assert np.ptp([len(rows) for rows in folds]) <= 1 + 7 * has_groups


@pytest.mark.parametrize("form", ["signs", "records"])
def test_rare_events_reach_every_part(form):
    is_event = np.arange(300) % 50 == 0
    times = 1.0 + np.arange(300)
    y, model = np.rec.fromarrays([is_event, times], names="event,time"), Ridge()
    if form == "signs":
        y, model = np.where(is_event, times, -times), xgb.XGBRegressor(objective="survival:cox")
    assert [is_event[rows].sum() for rows in parts(y, model, scoring=lambda model, X, y: 0)] == [1] * 6


def test_a_label_too_rare_for_the_metric_is_refused():
    y = np.column_stack([np.arange(200) % 2, np.arange(200) < 3])
    with pytest.raises(ValueError, match=r"only 2 rows.*f1_micro"):
        tune(OneVsRestClassifier(LogisticRegression()), {}, numbered(200), y, scoring="roc_auc")


def test_many_rare_labels_dont_enlarge_the_test_set():
    y = np.arange(200)[:, None] // 2 == np.arange(100)
    assert len(parts(y, test_size=0.1)[0]) == 20
