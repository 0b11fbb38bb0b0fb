"""Compare the final model with the best dummy that ignores X."""

import copy
import logging
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize
from sklearn.dummy import DummyClassifier, DummyRegressor

from tuner_core import Feature, Finding, Holdout, Metric, Result, Search

logger = logging.getLogger("tuner_core")

# By these metrics, no constant beats scikit-learn's default dummy, which predicts the mean or the classes' shares.
_DEFAULT_DUMMY_METRICS = (
    "accuracy",
    "balanced_accuracy",
    "roc_auc",
    "average_precision",
    "neg_log_loss",
    "neg_brier_score",
    "r2",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_poisson_deviance",
    "neg_mean_gamma_deviance",
)
_MOST_CLASSES = 10  # Up to this many classes, a dummy is tried for each class.
_MOST_ROWS = 20_000  # Dummies are compared with each other on up to this many rows.

_NO_BETTER = Finding(
    "baseline",
    "The winner is not clearly better on the test rows than a dummy that ignores X, "
    "so check the features and labels, or get more rows, before you rely on it.",
)
_WORSE = Finding(
    "baseline",
    "The winner scores lower on the test rows than a dummy that ignores X, so the sign of the scoring function may be "
    "wrong: higher must be better, so negate a loss. If the sign is right, check the features and labels.",
)
_REWARDS_ERRORS = Finding(
    "baseline",
    "The scoring function gives perfect predictions a lower score than a dummy that ignores X, so its sign may be "
    "wrong and the worst candidate may have won: higher must be better, so negate a loss and search again.",
)


class Baseline(Feature):
    """Says when the final model is no better than a dummy, or the scoring function seems to have the wrong sign.

    The dummy always predicts the class or the value that scores best on the rows that were searched on.
    """

    order = 70

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Fill in the dummy's score, and say if the final model isn't clearly better."""
        is_supervised = search.task is not None and search.y is not None
        if holdout is None or not is_supervised:
            return
        if search.has_offsets:  # A dummy can't add offsets, such as `base_margin`, to its predictions.
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                dummy = _best_dummy(search, result, holdout.metric)
            comparison = holdout.compare(dummy)
        except Exception:  # The metric may be the user's function, and may need more of a model than a dummy has.
            logger.debug("No dummy could be scored as a baseline.", exc_info=True)
            return

        dummy_score = comparison.score
        if not math.isfinite(dummy_score):
            return
        result.baseline_score = dummy_score

        # A scorer that reads only predictions comes from `make_scorer`, and was refused before the search if it
        # maximises a loss. A plain function doesn't say which way is better.
        may_be_a_loss = not holdout.metric.reads_predictions_only
        if may_be_a_loss and _perfect_score(dummy, holdout) < dummy_score:
            yield _REWARDS_ERRORS
        elif may_be_a_loss and result.test_score < dummy_score:
            yield _WORSE
        elif not comparison.is_ahead:
            yield _NO_BETTER


def _best_dummy(search: Search, result: Result, metric: Metric) -> Any:
    """Return the fitted dummy that scores best by a metric."""
    is_classifier = search.task == "classifier"
    default_dummy = _fit_dummy(DummyClassifier() if is_classifier else DummyRegressor(), search)
    if _has_limit_on_predictions(search, result):  # Another constant might break a limit that the winner has to keep.
        return default_dummy
    if metric.standard in _DEFAULT_DUMMY_METRICS:  # `standard` is the metric's name in scikit-learn.
        return default_dummy

    try:
        if is_classifier:
            other_dummies = _dummies_for_each_class(default_dummy, search, metric)
        else:
            other_dummies = _quantile_dummies(search, metric)
        dummies = [default_dummy, *other_dummies]
        return max(dummies, key=lambda dummy: search.score(dummy, metric, _MOST_ROWS))
    except Exception:  # The user's metric may raise anything for the other dummies, and yet score the default one.
        logger.debug("The dummies couldn't be compared, so the default one is the baseline.", exc_info=True)
        return default_dummy


def _has_limit_on_predictions(search: Search, result: Result) -> bool:
    """Tell whether a limit is on a metric of the predictions, rather than on a time or on the model itself."""
    columns = {f"test_{metric.name}" for metric in search.metrics if not metric.measures_model}
    return any(limit.column in columns for limit in result.limits)


def _dummies_for_each_class(default_dummy: Any, search: Search, metric: Metric) -> list[Any]:
    """Return dummies that always predict one class. Under a cost or F1, a rare class may score best."""
    if not metric.reads_predictions_only:
        return []
    if default_dummy.n_outputs_ > 1 or default_dummy.n_classes_ > _MOST_CLASSES:
        return []

    dummies = []
    for label in default_dummy.classes_:
        dummy = DummyClassifier(strategy="constant", constant=[label])
        dummies.append(_fit_dummy(dummy, search))
    return dummies


def _quantile_dummies(search: Search, metric: Metric) -> list[Any]:
    """Return the dummy of the median, which is best for absolute errors, and that of the best quantile found."""

    def dummy_at(level: float) -> Any:
        return _fit_dummy(DummyRegressor(strategy="quantile", quantile=level), search)

    def loss(level: float) -> float:
        return -search.score(dummy_at(level), metric, _MOST_ROWS)

    best = optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 0.002, "maxiter": 15})
    return [dummy_at(0.5), dummy_at(best.x)]


def _fit_dummy(dummy: Any, search: Search) -> Any:
    y = copy.deepcopy(search.y)
    n_rows = np.shape(y)[0]
    X_without_columns = np.empty((n_rows, 0))
    return dummy.fit(X_without_columns, y, sample_weight=search.weights)


def _perfect_score(dummy: Any, holdout: Holdout) -> float:
    """Return the test score of a model that knows the answers, or NaN if the metric can't score that."""
    try:
        return holdout.score(_perfect_model(dummy, np.asarray(holdout.y)))
    except Exception:  # The metric is the user's function, which may raise anything.
        logger.debug("Perfect predictions couldn't be scored.", exc_info=True)
        return math.nan


def _perfect_model(dummy: Any, y: Any) -> Any:
    """Return a copy of a fitted dummy that predicts `y`, whatever rows it is given."""
    model = copy.copy(dummy)
    model.predict = lambda X: y.copy()
    if hasattr(model, "predict_proba"):
        model.predict_proba = lambda X: (y[:, None] == model.classes_).astype(float)
    return model
