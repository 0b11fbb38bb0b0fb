"""Time outside the estimator on awkward inputs, each beside an easy one. Naive Bayes makes the shares their worst.

python benchmarks/overheads.py
"""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.compose import make_column_transformer
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from speed import best_times

import tuner_core

SMOOTHING = [1e-9, 1e-6, 1e-3, 0.1]


def data(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    return X, (X[:, 0] + rng.normal(size=n_rows) > 1).astype(int)


def search(X, y, **options):
    return tuner_core.tune(GaussianNB(), {"var_smoothing": SMOOTHING}, X, y, **{"cv": 5, "backend": "serial"} | options)


def many_groups():
    run = partial(search, *data(120_000), groups=np.arange(120_000) // 3)
    return run, partial(run, cv="group")


def text_labels():
    X, y = data(100_000)
    return partial(search, X, pd.Series(np.array(["kept", "lost"], dtype=object)[y])), partial(search, X, y)


def threshold_by_make_scorer():
    run = partial(search, *data(20_000), threshold=True)
    return partial(run, scoring=make_scorer(fbeta_score, beta=2)), partial(run, scoring="f1")


def interval_of_roc_auc():
    run = partial(search, *data(2000), test=data(200_000))
    return partial(run, scoring="roc_auc"), run


def drop_in_with_object_columns():
    X, y = data(200_000)
    words = {f"word{place}": pd.Series(np.array(["a", "b"], dtype=object)[y], dtype=object) for place in range(5)}
    table = pd.DataFrame(X).add_prefix("x").assign(**words)
    model = make_pipeline(make_column_transformer(("passthrough", ["x0", "x1"])), GaussianNB())
    classes = tuner_core.GridSearchCV, model_selection.GridSearchCV
    return [partial(cls(model, {"gaussiannb__var_smoothing": SMOOTHING[:2]}, cv=3).fit, table, y) for cls in classes]


def report_of_5000_trials():
    space = {"var_smoothing": tuner_core.Real(1e-9, 1, log=True)}
    options = {"cv": 2, "sampler": "random", "backend": "serial"}
    results = [tuner_core.tune(GaussianNB(), space, *data(100), n_trials=count, **options) for count in (5000, 50)]
    path = Path(tempfile.gettempdir()) / "overheads.html"
    return [partial(result.report, path) for result in results]


CASES = many_groups, text_labels, threshold_by_make_scorer, interval_of_roc_auc, drop_in_with_object_columns


def main():
    warnings.simplefilter("ignore")
    for case in *CASES, report_of_5000_trials:
        times, _ = best_times(dict(zip(("awkward", "easy"), case(), strict=True)), time.process_time)
        print(f"{case.__name__:<30}{times['awkward']:6.2f} s beside {times['easy']:.2f} s", flush=True)


if __name__ == "__main__":
    main()
