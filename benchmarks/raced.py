"""A search with scheduler="race" beside scikit-learn's: five shuffled folds, and a refit on both sides."""

import time

from sklearn import model_selection
from sklearn.base import is_classifier

import tuner_core


def timed(search, work):
    start = time.process_time()
    search.fit(work.X, work.y)
    return time.process_time() - start


def compare(work, seed):
    """Return the regret, and the share of scikit-learn's CPU time."""
    kind = model_selection.StratifiedKFold if is_classifier(work.estimator) else model_selection.KFold
    options = {"scoring": work.scoring, "cv": kind(5, shuffle=True, random_state=seed)}
    theirs = model_selection.GridSearchCV(work.estimator, work.space, **options)
    ours = tuner_core.GridSearchCV(work.estimator, work.space, scheduler="race", **options)
    their_seconds = timed(theirs, work)
    share = timed(ours, work) / their_seconds
    # Regret is the chosen candidate's gap to the best, in standard errors of the best one's CV score.
    gap = theirs.best_score_ - theirs.cv_results_["mean_test_score"][ours.best_index_]
    error = theirs.cv_results_["std_test_score"][theirs.best_index_] / 2
    return gap / error if gap > 1e-9 else 0.0, share
