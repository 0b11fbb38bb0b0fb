"""Compare a search that shares work with one that doesn't."""

import numpy as np
from sklearn import model_selection
from sklearn.datasets import make_classification

from tuner_core import GridSearchCV, SearchCV, hookimpl

FEATURES, LABELS = make_classification(90, 5, n_informative=3, n_redundant=0, n_classes=3, random_state=0)
FEATURES = FEATURES.round()  # so that distances tie


def assert_same_scores(ours, theirs):
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key in theirs.cv_results_:
        if key.startswith("split"):
            np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], rtol=0, atol=1e-9, err_msg=key)


def against_scikit_learn(model, grid, X, y, params=None, **options):
    options = {"cv": 2, "refit": False, "return_train_score": True, **options}
    ours = GridSearchCV(model, grid, **options).fit(X, y, **params or {})
    assert_same_scores(ours, model_selection.GridSearchCV(model, grid, **options).fit(X.copy(), y, **params or {}))
    return ours.result_


def against_no_sharing(model, space, X, y, params=None, **options):
    options = {"sampler": "grid", "cv": 2, "refit": False, "backend": "serial", "return_train_score": True, **options}
    shared, plain = (
        SearchCV(model, space, share=share, **options).fit(X, y, **params or {}) for share in (True, False)
    )
    assert_same_scores(shared, plain)
    return shared.result_


def offering(shortcut):
    class Plugin:
        @hookimpl
        def tuner_shortcuts(self):
            return {"mine": shortcut}

    return [Plugin()]
