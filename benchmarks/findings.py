"""Count how often each finding appears on simulated data, where it should and where it shouldn't.

python benchmarks/findings.py [CODE...] [--seeds 100]
"""

import argparse
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tuner_core import Int, Real, tune

ALPHAS = {"alpha": [0.1, 10]}
PENALTIES = {"C": [0.1, 10]}
SEEDS = {"random_state": Int(100, 900)}


def linear(rng, n_rows=400, n_columns=5, noise=1.0):
    X = rng.normal(size=(n_rows, n_columns))
    return X, X.sum(axis=1) + rng.normal(0, noise, n_rows)


def wavy(rng, noise=0.5):
    X = rng.uniform(-3, 3, (400, 1))
    return X, np.sin(3 * X[:, 0]) + rng.normal(0, noise, 400)


def classes(rng, n_rows=400, offset=0.0):
    """Return labels whose true probabilities are those of a logistic model."""
    X = rng.normal(size=(n_rows, 3))
    return X, (X.sum(axis=1) + rng.logistic(size=n_rows) > offset).astype(int)


def long_tail(rng):
    """Return a target like prices, which X explains well, and a few of whose values are huge."""
    X = rng.normal(size=(500, 2))
    return X, np.exp(1.2 * X[:, 0] + rng.normal(0, 0.1, 500))


def pure_noise(make, rng):
    X, y = make(rng)
    return X, rng.permutation(y)


class Slow(Ridge):
    def fit(self, X, y):
        time.sleep(0.05)
        return super().fit(X, y)


def search(model, space, make, rng, **options):
    return tune(model, space, *make(rng), backend="serial", random_state=int(rng.integers(2**31)), **options)


def case(model, space, make, **options):
    return partial(search, model, space, make, **options)


def with_drift(model, space, make, rng, **options):
    """Test on rows in which one column has changed its sign."""
    X_test, y_test = make(rng)
    X_test[:, 0] *= -1
    return search(model, space, make, rng, test=(X_test, y_test), **options)


def with_groups(rng):
    X, y = linear(rng)
    groups = np.arange(len(X)) // 10
    y += rng.normal(size=40)[groups]
    return tune(Ridge(), ALPHAS, X, y, groups=groups, backend="serial")


def after_another_run(first, second, rng):
    X, y = linear(rng)
    with tempfile.TemporaryDirectory() as folder:
        run = partial(tune, Ridge(), X=X, y=y, backend="serial", store=Path(folder, "run.db"))
        run(space={"alpha": first})
        return run(space={"alpha": second})


def limited(least_recall):
    return {"scoring": ["precision", "recall"], "limits": {"recall": {"min": least_recall}}}


tree = DecisionTreeRegressor()
neighbours = KNeighborsRegressor()
logistic = LogisticRegression()
many = partial(classes, n_rows=1500)
rare = partial(classes, n_rows=1500, offset=4)

# For each finding: the searches in which it should appear, and those in which it shouldn't.
CASES = {
    "edge": (
        {
            "depths that are all too low": case(tree, {"max_depth": Int(1, 3)}, wavy),
            "penalties that are all too high": case(Ridge(), {"alpha": Real(100, 1e4, log=True)}, linear),
        },
        {
            "the best value is inside": case(neighbours, {"n_neighbors": [1, 4, 16, 64, 200]}, wavy),
            "a seed is tuned": case(DecisionTreeRegressor(max_features=1), {"random_state": Int(5, 9)}, linear),
            "a seed from a long range": case(DecisionTreeRegressor(splitter="random"), SEEDS, wavy, n_trials=12),
            "the score is flat towards one end": case(Ridge(), {"alpha": Real(1e-4, 1e3, log=True)}, linear),
        },
    ),
    "tie": (
        {"depths that no tree reaches": case(tree, {"max_depth": [100, 200]}, wavy)},
        {"values that all differ": case(Ridge(), {"alpha": [0.1, 1, 10]}, linear)},
    ),
    "no_effect": (
        {"gamma with a linear kernel": case(SVC(kernel="linear"), {"C": [0.001, 1], "gamma": [1, 2, 3]}, classes)},
        {
            "depth matters only at first": case(tree, {"max_depth": [2, 40, 60, 80, None]}, wavy),
            "accuracy moves in steps": case(logistic, {"C": [1e-3, 0.01, 0.1, 1, 10, 100]}, classes),
        },
    ),
    "baseline": (
        {
            "shuffled classes": case(logistic, PENALTIES, partial(pure_noise, classes)),
            "shuffled numbers": case(Ridge(), ALPHAS, partial(pure_noise, linear)),
        },
        {
            "classes that X explains": case(logistic, PENALTIES, classes),
            "100 rows that X explains": case(Ridge(), ALPHAS, partial(linear, n_rows=100)),
            "a target with a long tail": case(tree, {"max_depth": [6, 10]}, long_tail),
        },
    ),
    "untuned": (
        {"the space has only worse values": case(Ridge(), {"alpha": [300, 1000]}, linear)},
        {
            "a seed is tuned": case(DecisionTreeRegressor(max_features=1), {"random_state": Int(5, 9)}, linear),
            "the same with classes": case(DecisionTreeClassifier(max_features=1), {"random_state": [5, 6]}, classes),
            "the space has better values": case(tree, {"max_depth": [4, 6]}, wavy),
        },
    ),
    "surprise": (
        {
            "drift in numbers": partial(with_drift, Ridge(), ALPHAS, linear),
            "drift in classes": partial(with_drift, logistic, PENALTIES, classes),
        },
        {
            "100 rows": case(logistic, PENALTIES, partial(classes, n_rows=100)),
            "a rare class": case(logistic, PENALTIES, rare, scoring="average_precision"),
            "a target with a long tail": case(tree, {"max_depth": [6, 10]}, long_tail),
            "groups": with_groups,
        },
    ),
    "threshold": (
        {"F1 of a rare class": case(logistic, PENALTIES, rare, scoring="f1")},
        {"even classes, true probabilities": case(logistic, PENALTIES, classes, scoring="balanced_accuracy")},
    ),
    "limits": (
        {"drift lowers the recall": partial(with_drift, logistic, PENALTIES, many, **limited(0.65))},
        {"the recall has a margin": case(logistic, PENALTIES, many, **limited(0.65))},
    ),
    "tuple": (
        {"(1, 10) with 30 trials": case(tree, {"max_depth": (1, 10)}, wavy, n_trials=30)},
        {
            "(1, 10) as a grid": case(tree, {"max_depth": (1, 10)}, wavy),
            "layer sizes": case(MLPRegressor(max_iter=2), {"hidden_layer_sizes": [(4, 8)]}, wavy, n_trials=30),
        },
    ),
    "store": (
        {"an earlier run had better values": partial(after_another_run, [1], [300, 1000])},
        {"this run has them too": partial(after_another_run, [1, 10], [1, 10, 100])},
    ),
    "failures": (
        {"a value is refused": case(neighbours, {"n_neighbors": [5, 1000]}, wavy)},
        {"none is": case(neighbours, {"n_neighbors": [5, 10]}, wavy)},
    ),
    "time": (
        {"time for two folds": case(Slow(), ALPHAS, linear, time_budget=0.1)},
        {"time for all": case(Ridge(), ALPHAS, linear, time_budget=60)},
    ),
}


def rate(code, run, n_seeds):
    """Return the share of the searches that have the finding."""
    n_found = 0
    for seed in range(n_seeds):
        result = run(np.random.default_rng(seed))
        n_found += any(finding.code == code for finding in result.findings)
    return n_found / n_seeds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("codes", nargs="*", default=CASES)
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for code in arguments.codes:
        for expected, cases in zip(("should", "shouldn't"), CASES[code], strict=True):
            for name, run in cases.items():
                print(f"{code:<10} {expected:<10} {name:<36} {rate(code, run, arguments.seeds):>4.0%}", flush=True)


if __name__ == "__main__":
    main()
