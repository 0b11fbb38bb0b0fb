"""Compare a search that shares work with one that doesn't."""

import logging
import math
import re
from contextlib import contextmanager
from logging.handlers import BufferingHandler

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


@contextmanager
def expecting_fallbacks(count):
    """Fail unless that many faults of shortcuts or decomposers are logged. The scores are right either way."""
    logger = logging.getLogger("tuner_core")
    handler = BufferingHandler(capacity=math.inf)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    messages = [record.getMessage() for record in handler.buffer]
    fallbacks = [message for message in messages if re.search("is (skipped|dropped), as it", message)]
    assert len(fallbacks) == count, f"Expected {count} fallbacks to plain fits, but got {fallbacks}"


def against_scikit_learn(model, grid, X, y, params=None, *, fallbacks=0, **options):
    options = {"cv": 2, "refit": False, "return_train_score": True, **options}
    with expecting_fallbacks(fallbacks):
        ours = GridSearchCV(model, grid, **options).fit(X, y, **params or {})
    assert_same_scores(ours, model_selection.GridSearchCV(model, grid, **options).fit(X.copy(), y, **params or {}))
    return ours.result_


def against_no_sharing(model, space, X, y, params=None, *, fallbacks=0, **options):
    options = {"sampler": "grid", "cv": 2, "refit": False, "backend": "serial", "return_train_score": True, **options}
    with expecting_fallbacks(fallbacks):
        shared = SearchCV(model, space, share=True, **options).fit(X, y, **params or {})
    plain = SearchCV(model, space, share=False, **options).fit(X, y, **params or {})
    assert_same_scores(shared, plain)
    return shared.result_


def offering(shortcut):
    class Plugin:
        @hookimpl
        def tuner_shortcuts(self):
            return {"mine": shortcut}

    return [Plugin()]


def assert_summaries_kept(results, texts):
    """Fail unless each summary still shows the scores and values that an earlier release printed, in their order."""
    for result, text in zip(results, texts, strict=True):
        figures = re.findall(r"\d+\.\d+", text)
        assert figures
        assert re.findall(r"\d+\.\d+", repr(result)) == figures
        assert f"\nFits        {result.n_fits} run" in text
