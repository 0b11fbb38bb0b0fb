"""The same grid search in Tuner and its peers: how much sooner, and with equal scores?

python benchmarks/speed.py DATA [--parts typical steps cpu parallel repeated defaults memory]
"""

import argparse
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import wild
import workloads
from scipy.stats import gmean
from sklearn import model_selection
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import tuner_core

REPEATS = 3


def best_times(runs, clock):
    """Take turns, and return each run's best time and last value."""
    times, values = dict.fromkeys(runs, np.inf), {}
    for _ in range(REPEATS):
        for name, run in runs.items():
            start = clock()
            values[name] = run()
            times[name] = min(times[name], clock() - start)
    return times, values


def grid_search(cls, work, estimator=None, **options):
    search = cls(work.estimator if estimator is None else estimator, work.space, scoring=work.scoring, **options)
    results = search.fit(work.X, work.y).cv_results_
    scores = np.array([results[name] for name in results if name.startswith("split") and "test" in name])
    return scores, int(np.argmin(results["rank_test_score"]))


def same(first, second):
    return np.allclose(first[0], second[0], rtol=0, atol=1e-9, equal_nan=True) and first[1] == second[1]


def typical():
    """Searches shaped like those in public code."""
    against_scikit_learn(wild.WILD)


def steps():
    """Searches over a pipeline's early steps."""
    against_scikit_learn(wild.STEPS)


def against_scikit_learn(searches):
    print("CPU time of scikit-learn's GridSearchCV over Tuner's: one thread, cv=3, refit=False")
    ratios = {}
    for name, build in searches.items():
        work = build()
        runs = {
            module: partial(grid_search, module.GridSearchCV, work, cv=3, refit=False)
            for module in (model_selection, tuner_core)
        }
        with threadpool_limits(1):
            times, results = best_times(runs, time.process_time)
        assert same(results[tuner_core], results[model_selection]), f"the scores differ on {name}"
        ratios[name] = times[model_selection] / times[tuner_core]
        print(f"{name:18}{times[model_selection]:8.2f} s{ratios[name]:8.2f}", flush=True)
    print(f"{'geometric mean':28}{gmean(list(ratios.values())):8.2f}, with equal scores and winners")
    return ratios


def cpu():
    """Grids that were picked for having something to share, beside other peers."""
    from dask_ml.model_selection import GridSearchCV as DaskML

    print("CPU time of scikit-learn's GridSearchCV over each one's: one thread, cv=3, refit=False")
    print(f"{'':16}{'its seconds':>12}{'Tuner':>9}{'memory=':>9}{'dask-ml':>9}")
    for name, build in workloads.GRIDS.items():
        work, options = build(), {"cv": 3, "refit": False}

        def cached(work=work, options=options):
            with tempfile.TemporaryDirectory() as folder:
                pipeline = clone(work.estimator).set_params(memory=folder)
                return grid_search(model_selection.GridSearchCV, work, pipeline, **options)

        def by_dask(work=work, options=options):
            # dask-ml doesn't see a classifier in this scikit-learn, so it is given the same folds.
            cv = model_selection.check_cv(3, work.y, classifier=work.scoring == "accuracy")
            return grid_search(DaskML, work, **options | {"cv": cv, "scheduler": "synchronous"})

        runs = {
            "scikit-learn": partial(grid_search, model_selection.GridSearchCV, work, **options),
            "Tuner": partial(grid_search, tuner_core.GridSearchCV, work, **options),
            "memory=": cached if isinstance(work.estimator, Pipeline) else None,
            "dask-ml": by_dask,
        }
        with threadpool_limits(1):
            times, results = best_times({key: run for key, run in runs.items() if run}, time.process_time)
        assert same(results["Tuner"], results["scikit-learn"]), f"the scores differ on {name}"
        cells = [
            f"{times['scikit-learn'] / times[key]:.2f}{'' if same(results[key], results['scikit-learn']) else '!'}"
            if run
            else "-"
            for key, run in list(runs.items())[1:]
        ]
        print(f"{name:16}{times['scikit-learn']:12.2f}", *(f"{cell:>8}" for cell in cells))
    print("Tuner's scores and winners equal scikit-learn's. A peer's that don't are marked with !")


def parallel():
    from distributed import LocalCluster

    print("Wall time of serial over two workers")
    kernel, forest = workloads.nothing_shared(), workloads.forest()
    searches = {
        "SVM": kernel._replace(space={"C": np.logspace(-1, 1.5, 6), "gamma": np.logspace(-1, 0.5, 5)}),
        "forest": forest._replace(space={"max_depth": range(3, 15), "n_estimators": range(25, 201, 25)}),
    }
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        backends = {
            "serial": "serial",
            "joblib": {"name": "joblib", "n_jobs": 2},
            "dask": {"name": "dask", "address": cluster.scheduler_address},
        }
        for name, work in searches.items():
            search = partial(grid_search, tuner_core.GridSearchCV, work, refit=False)
            runs = {key: partial(search, backend=backend) for key, backend in backends.items()}
            times, results = best_times(runs, time.perf_counter)
            assert all(same(result, results["serial"]) for result in results.values())
            ratios = (f"{key} {times['serial'] / times[key]:.2f}" for key in ("joblib", "dask"))
            print(f"{name:16}serial {times['serial']:.1f} s", *ratios, sep="   ")


def repeated():
    print("Wall seconds of a repeated search with n_jobs=2 on both sides")
    print(f"{'':16}{'scikit-learn':>13}{'Tuner':>8}{'ratio':>8}")
    searches = {
        "tiny": workloads.Workload(SVC(), {"C": [1, 10]}, *load_iris(return_X_y=True), None),
        **{name: wild.WILD[name]() for name in ("density", "xgb_random", "logistic_solvers")},
    }
    for name, work in searches.items():
        modules = model_selection, tuner_core
        runs = {module: partial(grid_search, module.GridSearchCV, work, n_jobs=2) for module in modules}
        for run in runs.values():  # starts the workers
            run()
        times, results = best_times(runs, time.perf_counter)
        assert same(results[tuner_core], results[model_selection]), f"the scores differ on {name}"
        theirs, ours = times.values()
        print(f"{name:16}{theirs:13.3f}{ours:8.3f}{ours / theirs:8.2f}")


def defaults():
    print("Wall seconds with default settings on both sides")
    print(f"{'':16}{'scikit-learn':>13}{'GridSearchCV':>14}{'tune':>8}")
    threaded = {"learning_rate": [0.1, 0.3]}
    searches = {
        "tiny": workloads.Workload(SVC(), {"C": [1, 10]}, *load_iris(return_X_y=True), None),
        "threaded": workloads.Workload(
            HistGradientBoostingClassifier(random_state=0), threaded, *workloads.arrays("adult", "income"), None
        ),
        "nothing_shared": workloads.nothing_shared(),
        "overhead": workloads.overhead(),
    }
    for name, work in searches.items():
        runs = {
            "scikit-learn": partial(grid_search, model_selection.GridSearchCV, work),
            "GridSearchCV": partial(grid_search, tuner_core.GridSearchCV, work),
            "tune": partial(
                tuner_core.tune, work.estimator, work.space, work.X, work.y, sampler="grid", progress=False
            ),
        }
        print(f"{name:16}", *(f"{seconds:12.3f}" for seconds in best_times(runs, time.perf_counter)[0].values()))


BIG_SEARCH = """
import numpy as np
from sklearn.linear_model import SGDClassifier
from {module} import GridSearchCV
X = np.random.default_rng(0).random((1_250_000, 100))
GridSearchCV(SGDClassifier(max_iter=2, tol=None), {{"alpha": [1e-4, 1e-3]}}, n_jobs=2).fit(X, X[:, 0] > 0.5)
"""


def memory():
    print("Peak memory of all processes (proportional set size), two workers, 1 GB array")
    for module in ("sklearn.model_selection", "tuner_core"):
        driver, peak = psutil.Popen([sys.executable, "-c", BIG_SEARCH.format(module=module)]), 0
        while driver.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_full_info().pss for one in (driver, *driver.children(recursive=True))))
            time.sleep(0.02)
        assert driver.returncode == 0
        print(f"{module:26}{peak / 1e9:.2f} GB")


def main():
    parts = {part.__name__: part for part in (typical, steps, cpu, parallel, repeated, defaults, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    workloads.DATA = args.data
    warnings.simplefilter("ignore")
    for name in args.parts:
        parts[name]()
        print()


if __name__ == "__main__":
    main()
