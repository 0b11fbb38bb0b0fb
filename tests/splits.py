import numpy as np
import pandas as pd

from models import Toy
from tuner_core.options.definitions import Options
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare


def rows_of(X, y=None, estimator=None, **options):
    """Return each fold's training and validation rows, and the test rows, by the ids in X."""
    y = np.arange(len(X)) % 2 if y is None else y
    problem, test = prepare(estimator or Toy(), X, y, Policy(Options({}, **{"scoring": "accuracy", **options})))
    ids = np.asarray(problem.job.data.X["id"])
    folds = [(ids[train], ids[check]) for train, check in problem.job.folds.splits]
    return folds, None if test is None else np.asarray(test.data.X["id"])


def searched(folds):
    return np.unique(np.concatenate([side for fold in folds for side in fold]))


def split_line(X, **options):
    return prepare(Toy(), X, np.arange(len(X)) % 2, Policy(Options({}, **options)))[0].splitting


def numbered(n, index=None):
    return pd.DataFrame({"id": np.arange(n)}, index=index)
