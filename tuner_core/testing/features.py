"""Check a feature."""

import pickle
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from tuner_core.api.tune import tune
from tuner_core.features.feature import Feature
from tuner_core.hooks.specs import hookimpl
from tuner_core.result import Result
from tuner_core.testing.rules import must_not_raise, require


def check_feature(factory: Callable[[], Feature], **options: Any) -> None:
    """Run small searches with a feature: a classifier and a regressor, with and without a test and a refit.

    Parameters
    ----------
    factory : callable
        Returns a new feature, as its class does. It takes the place of an installed one of the same class.
    **options
        For `tune`, such as one that switches the feature on.

    Raises
    ------
    AssertionError
        If it changes the rows, gives another result the second time, makes one that can't be pickled, or raises
        anything but a ValueError before the first fit.
    """
    require(callable(factory) and isinstance(factory(), Feature), "Pass the feature's class, derived from Feature.")
    X, y = make_classification(300, 5, weights=[0.8], random_state=0)
    problems = [
        (LogisticRegression(), {"fit_intercept": [True, False]}, X, y),
        (KNeighborsRegressor(), {"n_neighbors": [1, 3, 9]}, *make_regression(200, 3, noise=9, random_state=0)),
    ]
    options = {"cv": 3, "backend": "serial", "plugins": [_Offering(factory)], **options}
    n_run = 0
    with must_not_raise("feature"), warnings.catch_warnings(action="ignore"):
        for problem in problems:
            for variant in {}, {"test_size": None}, {"refit": False}:
                n_run += _check_search(problem, options | variant)
    require(n_run, "The feature refuses every search: pass options with which it runs.")


class _Offering:
    """A plugin that offers one feature, in place of any other of its class."""

    def __init__(self, factory: Callable[[], Feature]) -> None:
        self._factory = factory

    @hookimpl(wrapper=True)
    def tuner_features(self) -> Any:
        offers = yield
        kind = type(self._factory())
        names = [name for offer in offers for name, make in offer.items() if type(make()) is kind]
        others = [{name: make for name, make in offer.items() if name not in names} for offer in offers]
        return [*others, dict.fromkeys(names or ["checked"], self._factory)]


def _check_search(problem: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Run a search twice, and tell whether the feature let it run."""
    estimator, space, X, y = problem
    rows, targets = X.copy(), y.copy()
    try:
        first = tune(estimator, space, rows, targets, **options)
    except ValueError as error:
        require(getattr(error, "result", None) is None, f"The feature refuses after the fits, not in prepare: {error}")
        return False
    require(np.array_equal(rows, X) and np.array_equal(targets, y), "The feature writes into the search's rows.")
    second = pickle.loads(pickle.dumps(tune(estimator, space, X, y, **options)))
    require(_outcome(first) == _outcome(second), "The feature gives another result for the same call.")
    return True


def _outcome(result: Result) -> str:
    return repr((result.to_frame(times=False).to_dict(), result.test_scores, result.findings, list(result.lines)))
