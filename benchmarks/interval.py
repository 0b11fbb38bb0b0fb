"""How often `test_interval` holds the winner's true score, on simulated data.

python benchmarks/interval.py [--sets 200]

The true score is the winner's on 100,000 new rows from the same source.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer

from tuner_core import tune

WEIGHTS = np.array([1.0, -1.0, 0.5, 0, 0])


def classes(rng, n):
    X = rng.normal(size=(n, 5))
    return X, X @ WEIGHTS + rng.logistic(size=n) > 0, None


def numbers(rng, n):
    X = rng.normal(size=(n, 5))
    return X, X @ WEIGHTS + rng.normal(size=n), None


def subjects(rng, n):
    X, y, _ = numbers(rng, n)
    groups = np.arange(n) // 10
    return X, y + rng.normal(size=n // 10)[groups], groups


def series(rng, n):
    X = rng.normal(size=(n, 5))
    noise = lfilter([1], [1, -0.7], rng.normal(size=n))
    return pd.DataFrame(X, pd.date_range("2020", periods=n, freq="h")), X @ WEIGHTS + noise, None


CASES = {
    "accuracy, 500 rows": (classes, 500, "accuracy"),
    "ROC AUC, 500 rows": (classes, 500, "roc_auc"),
    "R2, 500 rows": (numbers, 500, "r2"),
    "MAE, 60 groups of 10 rows": (subjects, 600, "neg_mean_absolute_error"),
    "MAE, 1,000 correlated hours": (series, 1000, "neg_mean_absolute_error"),
}


def covers(source, n, scoring, seed):
    rng = np.random.default_rng(seed)
    X, y, groups = source(rng, n)
    model, name = (LogisticRegression(), "C") if source is classes else (Ridge(), "alpha")
    result = tune(
        model, {name: [0.1, 10]}, X, y, groups=groups, scoring=scoring, cv=3, random_state=seed, progress=False
    )
    low, high = result.test_interval
    return low <= get_scorer(scoring)(result.best_estimator, *source(rng, 100_000)[:2]) <= high


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    n_sets = parser.parse_args().sets
    for name, case in CASES.items():
        print(f"{name:30}{np.mean([covers(*case, seed) for seed in range(n_sets)]):.1%} of {n_sets} data sets")
