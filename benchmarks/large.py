"""Do the gains hold at ten times the rows, and with hundreds of trees? And in how much memory?

python benchmarks/large.py DATA
"""

import argparse
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import wild
import workloads
from sklearn import model_selection
from sklearn.utils import _safe_indexing
from speed import grid_search, same
from threadpoolctl import threadpool_limits

import tuner_core


def more_rows(work):
    """Repeat each row ten times, with a little noise so that no two are alike."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.tile(np.arange(len(work.X)), 10))
    X = _safe_indexing(work.X, rows)
    if isinstance(X, pd.Series):
        X = X + [f" w{word}" for word in rng.integers(10**5, size=len(X))]
    else:
        table = pd.DataFrame(X)
        numbers = table.select_dtypes("number")
        noise = rng.normal(size=numbers.shape) * np.where(numbers.nunique() > 2, 0.1 * numbers.std(), 0)
        table[numbers.columns] = numbers + noise
        X = table if isinstance(X, pd.DataFrame) else np.ascontiguousarray(table)
    return work._replace(X=X, y=np.asarray(work.y)[rows])


def more_trees(work):
    return work._replace(space=work.space | {"n_estimators": [100, 200, 500]})


SEARCHES = [
    *((name, more_trees) for name in ("forest_classic", "forest_depth", "forest_shallow")),
    *((name, more_rows) for name in ("forest_classic", "forest_text", "tree", "svc_rbf", "svc_kernels", "knn_metric")),
    *((name, more_rows) for name in ("xgb_grid", "xgb_random", "lgbm_pipeline", "logistic_solvers", "logistic_c")),
    *((name, more_rows) for name in ("mlp", "lasso", "vocabulary", "components")),
]


def measure(data, name, enlarge, cls):
    workloads.DATA = data
    warnings.simplefilter("ignore")
    work = enlarge((wild.WILD | wild.STEPS)[name]())
    with threadpool_limits(1):
        start = time.process_time()
        result = grid_search(cls, work, cv=3, refit=False)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print(f"{'':28}{'its seconds':>12}{'CPU ratio':>10}{'its MB':>8}{'our MB':>8}")
    # A process for each search, so that its peak memory is its own.
    with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool:
        classes = model_selection.GridSearchCV, tuner_core.GridSearchCV
        runs = [[pool.submit(measure, data, *search, cls) for cls in classes] for search in SEARCHES]
        for (name, enlarge), pair in zip(SEARCHES, runs, strict=True):
            (seconds, memory, result), (our_seconds, our_memory, our_result) = (run.result() for run in pair)
            assert same(our_result, result), f"the scores differ on {name}"
            figures = f"{seconds:12.1f}{seconds / our_seconds:10.2f}{memory:8.0f}{our_memory:8.0f}"
            print(f"{name:18}{enlarge.__name__:10}{figures}", flush=True)


if __name__ == "__main__":
    main()
