"""How often `test_interval` holds the winner's true score, and how often it is absent, on simulated data.

python benchmarks/interval.py [--sets 200] [--only TEXT]

The true score is the winner's on very many new rows from the same source. A score that adds up over rows is scaled to
the size of the test set. Coverage is counted among the intervals that were given.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import check_scoring, silhouette_score
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, LeaveOneGroupOut, TimeSeriesSplit
from xgboost import XGBRanker

from tuner_core import tune

WEIGHTS = np.array([1.0, -1.0, 0.5, 0, 0])


def classes(rng, n, strength=1, offset=0):
    X = rng.normal(size=(n, 5))
    return X, strength * X @ WEIGHTS + offset + rng.logistic(size=n) > 0, None


def numbers(rng, n):
    X = rng.normal(size=(n, 5))
    return X, X @ WEIGHTS + rng.normal(size=n), None


def outliers(rng, n):
    X = rng.normal(size=(n, 5))
    return X, X @ WEIGHTS + rng.standard_t(5, size=n), None


def prices(rng, n):
    """Errors with a long tail to one side, of which a few make most of the squared error."""
    X = rng.normal(size=(n, 5))
    return X, 2 * X @ WEIGHTS + rng.lognormal(sigma=0.9, size=n), None


def subjects(rng, n):
    X, y, _ = numbers(rng, n)
    groups = np.arange(n) // 10
    return X, y + rng.normal(size=n // 10)[groups], groups


def series(rng, n):
    X = rng.normal(size=(n, 5))
    noise = lfilter([1], [1, -0.7], rng.normal(size=n))
    return pd.DataFrame(X, pd.date_range("2020", periods=n, freq="h")), X @ WEIGHTS + noise, None


def hidden_subjects(rng, n, has_classes=False):
    """Subjects of 20 rows that differ far more than their rows do. Only the index names them."""
    subject = rng.permutation(np.arange(n) // 20)
    X = rng.normal(size=(n // 20, 5))[subject] + rng.normal(0, 0.3, (n, 5))
    y = X @ WEIGHTS + rng.normal(size=n // 20)[subject] + rng.normal(0, 0.3, n)
    return pd.DataFrame(X, subject), y > 0 if has_classes else y, None


def hidden_series(rng, n):
    """Shuffled rows whose errors follow each other closely in time. Only the index numbers the hours."""
    X = rng.normal(size=(n, 5))
    y = X @ WEIGHTS + lfilter([0.4], [1, -0.9], rng.normal(size=n))
    hour = rng.permutation(n)
    return pd.DataFrame(X[hour], hour), y[hour], None


class ByIndex:
    """A user's own splitter, which deals out the index's distinct values, in rising order."""

    def __init__(self, splitter):
        self.splitter = splitter

    def split(self, X, y=None, groups=None):
        values = np.unique(X.index)
        groups = None if isinstance(self.splitter, TimeSeriesSplit) else values
        for train, check in self.splitter.split(values, groups=groups):
            yield np.flatnonzero(X.index.isin(values[train])), np.flatnonzero(X.index.isin(values[check]))


class ByRemainder:
    """A user's own splitter that can't divide the test rows, since each subject has a fixed fold."""

    def split(self, X, y=None, groups=None):
        return LeaveOneGroupOut().split(X, groups=X.index % 5)


class ByCutoffs:
    """A user's own splitter that can't divide the test rows, since it validates on fixed periods."""

    def split(self, X, y=None, groups=None):
        for start in range(400, 2000, 320):
            yield np.flatnonzero(X.index < start), np.flatnonzero((X.index >= start) & (X.index < start + 320))


def guesses(rng, y, count, chance):
    """Return a column that holds the right class with the given chance, and else another."""
    return np.where(rng.random(len(y)) < chance, y, (y + rng.integers(1, count, len(y))) % count)[:, None], y, None


def small_classes(rng, n, count):
    return guesses(rng, np.arange(n) % count, count, 0.7)


def long_tail(rng, n, count=30):
    """The rarer a class, the less often it is recognised."""
    shares = 1 / np.arange(1, count + 1)
    y = rng.choice(count, n, p=shares / shares.sum())
    return guesses(rng, y, count, 0.9 - 0.6 * y / count)


def queries(rng, n):
    X, y, _ = numbers(rng, n)
    groups = np.arange(n) // 8
    return pd.DataFrame(X, columns=list("abcde")).assign(qid=groups), np.digitize(y, [0, 1, 2]), groups


def blobs(rng, n):
    return rng.normal(size=(n, 2)) + 4 * np.eye(3, 2)[rng.integers(3, size=n)], None, None


def unequal_groups(rng, n):
    groups = np.repeat(np.arange(n), rng.geometric(0.1, n))[:n]
    return blobs(rng, n)[0] + rng.normal(0, 0.5, (n, 2))[groups], None, groups


def silhouette(model, X, y=None):
    return silhouette_score(X, model.predict(X))


class Echo(ClassifierMixin, BaseEstimator):
    """Predicts the class that X holds."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X[:, 0]


class Case(NamedTuple):
    source: Callable
    n: int
    model: Any
    scoring: Any
    n_new: int = 100_000
    is_sum: bool = False
    cv: Any = 2


LOGISTIC, CLUSTERS = LogisticRegression(), KMeans(3, n_init=1)
RANKER = XGBRanker(n_estimators=5, max_depth=2, n_jobs=1, eval_metric="ndcg@3")
RARE, EASY = partial(classes, offset=-3.8), partial(classes, strength=25)
MAE, DIAGNOSES = "neg_mean_absolute_error", partial(hidden_subjects, has_classes=True)
GROUP_FOLDS, EACH_GROUP = ByIndex(GroupKFold(5)), ByIndex(LeaveOneGroupOut())
ONE_DRAW, FORWARDS = ByIndex(GroupShuffleSplit(1, random_state=0)), ByIndex(TimeSeriesSplit(5))
CASES = {
    "Accuracy, 500 rows": Case(classes, 500, LOGISTIC, "accuracy"),
    "ROC AUC, 500 rows": Case(classes, 500, LOGISTIC, "roc_auc"),
    "R2, 500 rows": Case(numbers, 500, Ridge(), "r2"),
    "MAE, 60 groups of 10 rows": Case(subjects, 600, Ridge(), "neg_mean_absolute_error"),
    "MAE, 1,000 correlated hours": Case(series, 1000, Ridge(), "neg_mean_absolute_error"),
    "Macro F1, 300 classes of 20 rows": Case(partial(small_classes, count=300), 6000, Echo(), "f1_macro"),
    "Macro F1, 30 classes with a long tail": Case(long_tail, 1000, Echo(), "f1_macro"),
    "Macro precision, 30 classes of 20 rows": Case(partial(small_classes, count=30), 600, Echo(), "precision_macro"),
    "Balanced accuracy, 30 classes with a long tail": Case(long_tail, 1000, Echo(), "balanced_accuracy"),
    "Balanced accuracy, 500 rows, 5% positive": Case(RARE, 500, LOGISTIC, "balanced_accuracy"),
    "ROC AUC, 500 rows, 5% positive": Case(RARE, 500, LOGISTIC, "roc_auc"),
    "F1 near 1, 200 rows": Case(EASY, 200, LOGISTIC, "f1"),
    "Log loss, 500 rows": Case(classes, 500, LOGISTIC, "neg_log_loss"),
    "MSE, 500 rows with outliers": Case(outliers, 500, Ridge(), "neg_mean_squared_error", cv=5),
    "R2, 1,500 rows with a long tail": Case(prices, 1500, Ridge(), "r2", n_new=1_000_000, cv=5),
    "Median error, 500 rows": Case(numbers, 500, Ridge(), "neg_median_absolute_error"),
    "Largest error, 500 rows": Case(numbers, 500, Ridge(), "neg_max_error"),
    "A ranker's NDCG, 200 queries of 8 rows": Case(queries, 1600, RANKER, None),
    "KMeans's score, 1,000 rows in unequal groups": Case(unequal_groups, 1000, CLUSTERS, None, is_sum=True),
    "Silhouette, 300 rows": Case(blobs, 300, CLUSTERS, silhouette, n_new=3000),
    "Hidden groups: MAE, 5 folds": Case(hidden_subjects, 1200, Ridge(), MAE, cv=GROUP_FOLDS),
    "Hidden groups: R2, 5 folds": Case(hidden_subjects, 1200, Ridge(), "r2", cv=GROUP_FOLDS),
    "Hidden groups: accuracy, 5 folds": Case(DIAGNOSES, 1200, LOGISTIC, "accuracy", cv=GROUP_FOLDS),
    "Hidden groups: MAE, each left out": Case(hidden_subjects, 1200, Ridge(), MAE, cv=EACH_GROUP),
    "Hidden groups: MAE, one split": Case(hidden_subjects, 1200, Ridge(), MAE, cv=ONE_DRAW),
    "Hidden groups: MAE, fixed folds": Case(hidden_subjects, 1200, Ridge(), MAE, cv=ByRemainder()),
    "Hidden groups: accuracy, fixed folds": Case(DIAGNOSES, 1200, LOGISTIC, "accuracy", cv=ByRemainder()),
    "Hidden time: MAE, 5 forward folds": Case(hidden_series, 2000, Ridge(), MAE, cv=FORWARDS),
    "Hidden time: MAE, fixed periods": Case(hidden_series, 2000, Ridge(), MAE, cv=ByCutoffs()),
}


def covers(case, seed):
    """Tell whether the interval holds the true score, or return None if there is none."""
    rng = np.random.default_rng(seed)
    X, y, groups = case.source(rng, case.n)
    options = {"groups": groups, "scoring": case.scoring, "random_state": seed, "backend": "serial", "progress": False}
    result = tune(case.model, {}, X, y, cv=case.cv, **options)
    if result.test_interval is None:
        return None
    truth = check_scoring(case.model, case.scoring)(result.best_estimator, *case.source(rng, case.n_new)[:2])
    if case.is_sum:
        truth *= len(result.test_index) / case.n_new
    return result.test_interval[0] <= truth <= result.test_interval[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{f'{arguments.sets} data sets each':50}{'Covered':>8}{'Absent':>8}")
    for name, case in CASES.items():
        if arguments.only in name:
            given = [one for seed in range(arguments.sets) if (one := covers(case, seed)) is not None]
            covered = f"{np.mean(given):.1%}" if given else "-"
            print(f"{name:50}{covered:>8}{1 - len(given) / arguments.sets:8.1%}", flush=True)
