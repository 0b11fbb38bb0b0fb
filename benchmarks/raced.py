"""The typical searches with scheduler="race", beside scikit-learn: five shuffled folds, and a refit on both sides.

python benchmarks/raced.py DATA [--seeds 0 1]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import wild
import workloads
from scipy.stats import gmean, sem
from sklearn import model_selection
from sklearn.base import is_classifier
from threadpoolctl import threadpool_limits

import tuner_core


def timed(search, work):
    start = time.process_time()
    search.fit(work.X, work.y)
    return time.process_time() - start


def compare(work, seed):
    kind = model_selection.StratifiedKFold if is_classifier(work.estimator) else model_selection.KFold
    options = {"scoring": work.scoring, "cv": kind(5, shuffle=True, random_state=seed)}
    theirs = model_selection.GridSearchCV(work.estimator, work.space, **options)
    ours = tuner_core.GridSearchCV(work.estimator, work.space, scheduler="race", **options)
    ratio = timed(theirs, work) / timed(ours, work)
    # Regret is the chosen candidate's gap to the best, in standard errors of the best one's CV score.
    gap = theirs.best_score_ - theirs.cv_results_["mean_test_score"][ours.best_index_]
    error = theirs.cv_results_["std_test_score"][theirs.best_index_] / 2
    return {"ratio": ratio, "same": gap <= 1e-9, "regret": gap / error if gap > 1e-9 else 0.0}


def measure(seeds):
    """Print each search, and return the three figures, each with its standard error over the searches."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        rows = [{"search": name, **compare(build(), seed)} for name, build in wild.WILD.items() for seed in seeds]
    table = pd.DataFrame(rows).groupby("search", sort=False).agg({"ratio": gmean, "same": "mean", "regret": "mean"})
    print(table.round(2).to_string())
    speed = gmean(table["ratio"])
    return {
        "times scikit-learn's speed": (speed, speed * sem(np.log(table["ratio"]))),
        "share with the same winner": (table["same"].mean(), sem(table["same"])),
        "mean regret": (table["regret"].mean(), sem(table["regret"])),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    workloads.DATA = arguments.data
    for name, (value, error) in measure(arguments.seeds).items():
        print(f"{name}: {value:.3g} ± {error:.2g}")


if __name__ == "__main__":
    main()
