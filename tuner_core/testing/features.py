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
    """Run small searches with a feature: a classifier and a regressor, with and without test, refit and threshold.

    Parameters
    ----------
    factory : callable
        Returns a new feature, as its class does. It takes the place of an installed one of the same class.
    **options
        For `tune`, such as one that switches the feature on.

    Raises
    ------
    AssertionError
        If it changes the rows, gives another result the second time, or makes one that can't be pickled or retrained.
        If its final model ignores a tuned threshold. If it raises anything but a ValueError from `prepare`.
    """
    require(callable(factory) and isinstance(factory(), Feature), "Pass the feature's class, derived from Feature.")
    X_classes, y_classes = make_classification(300, 5, weights=[0.8], random_state=0)
    X_values, y_values = make_regression(200, 3, noise=9, random_state=0)
    problems = [
        (LogisticRegression(), {"fit_intercept": [True, False]}, X_classes, y_classes),
        (KNeighborsRegressor(), {"n_neighbors": [1, 3, 9]}, X_values, y_values),
    ]
    options = {"cv": 3, "backend": "serial", "plugins": [_Offering(factory)], **options}

    with_threshold = {"scoring": "f1", "threshold": True} | options  # The feature may need the caller's metrics.
    variants = [options, options | {"test_size": None}, options | {"refit": False}, with_threshold]

    has_run = False
    with must_not_raise("feature"), warnings.catch_warnings(action="ignore"):
        for estimator, space, X, y in problems:
            for variant in variants:
                if _check_search(estimator, space, X, y, variant):
                    has_run = True
    require(has_run, "The feature refuses every search: pass options with which it runs.")


class _Offering:
    """A plugin that offers one feature, in place of any other of its class."""

    def __init__(self, factory: Callable[[], Feature]) -> None:
        self._factory = factory

    @hookimpl(wrapper=True)
    def tuner_features(self) -> Any:
        offers = yield
        names = self._names_of_same_class(offers)

        new_offers = []
        for offer in offers:
            new_offers.append({name: factory for name, factory in offer.items() if name not in names})
        # The feature takes over the installed feature's name, because an option may ask for it by name.
        if not names:
            names = ["checked"]
        new_offers.append(dict.fromkeys(names, self._factory))
        return new_offers

    def _names_of_same_class(self, offers: list[dict[str, Callable[[], Feature]]]) -> list[str]:
        feature_class = type(self._factory())
        names = []
        for offer in offers:
            for name, factory in offer.items():
                if type(factory()) is feature_class:
                    names.append(name)
        return names


def _check_search(estimator: Any, space: Any, X: Any, y: Any, options: dict[str, Any]) -> bool:
    """Run a search twice, and tell whether the feature let it run."""
    X_copy = X.copy()
    y_copy = y.copy()
    try:
        first = tune(estimator, space, X_copy, y_copy, **options)
    except ValueError as error:
        had_begun = getattr(error, "result", None) is not None  # A search that has begun gives its errors a `result`.
        require(not had_begun, f"The feature refuses after the fits, not in prepare: {error}")
        return False
    are_rows_unchanged = np.array_equal(X_copy, X) and np.array_equal(y_copy, y)
    require(are_rows_unchanged, "The feature writes into the search's rows.")

    second = tune(estimator, space, X, y, **options)
    second = pickle.loads(pickle.dumps(second))
    require(_as_text(first) == _as_text(second), "The feature gives another result for the same call.")

    if second.best_estimator is not None:
        retrained = second.retrain(X, y)
        require(len(retrained.predict(X)) == len(X), "After retrain, the feature's model doesn't predict each row.")
        _check_threshold(second, X)
    return True


def _check_threshold(result: Result, X: Any) -> None:
    """Check that the final model hasn't gone back from a tuned threshold to picking the likelier class."""
    model = result.best_estimator
    if result.threshold is None or not hasattr(model, "predict_proba"):
        return
    probability = model.predict_proba(X)[:, 1]
    tuned_labels = probability >= result.threshold
    usual_labels = probability > 0.5
    if np.array_equal(tuned_labels, usual_labels):
        return
    require(
        not np.array_equal(model.predict(X), usual_labels),
        "The feature's model cuts its probabilities at 0.5, not at the tuned threshold. Set order = 25.",
    )


def _as_text(result: Result) -> str:
    """Return all that must repeat in a result. As text, NaN equals NaN."""
    trials = result.to_frame(times=False).to_dict()
    return repr((trials, result.test_scores, result.findings, list(result.lines)))
