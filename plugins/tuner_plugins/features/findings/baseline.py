"""Compare the final model with the best dummy that ignores X."""

import copy
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import optimize
from sklearn.dummy import DummyClassifier, DummyRegressor

from tuner_core import Feature, Finding, Holdout, Metric, Result, Search

_BEST_AS_USUAL = (
    *("accuracy", "balanced_accuracy", "roc_auc", "average_precision", "neg_log_loss", "neg_brier_score"),
    *("r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_poisson_deviance"),
    "neg_mean_gamma_deviance",
)
_MOST_CLASSES = 10
_MOST_ROWS = 20_000  # on which dummies are compared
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
    """The dummy predicts the constant that suits the metric on the training rows."""

    order = 70

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Fill in the dummy's score, and say if the final model isn't clearly better."""
        if holdout is None or search.task is None or search.y is None or search.has_offsets:
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                dummy = _best_dummy(search, result, holdout.metric)
            comparison = holdout.compare(dummy)
        except Exception:  # the metric, which may be the user's function, needs more than a dummy has
            return
        if not math.isfinite(comparison.score):
            return
        result.baseline_score = comparison.score
        # Other scorers say which way is better, and a loss among them was refused before the search.
        may_be_a_loss = not holdout.metric.reads_predictions_only
        if may_be_a_loss and _perfect_score(dummy, holdout) < comparison.score:
            yield _REWARDS_ERRORS
        elif may_be_a_loss and result.test_score < comparison.score:
            yield _WORSE
        elif not comparison.is_ahead:
            yield _NO_BETTER


def _best_dummy(search: Search, result: Result, metric: Metric) -> Any:
    usual = _fitted(DummyClassifier() if search.task == "classifier" else DummyRegressor(), search)
    # Another constant might break a limit that the winner has to keep.
    on_predictions = {f"test_{one.name}" for one in search.metrics if not one.measures_model}
    is_limited = any(limit.column in on_predictions for limit in result.limits)
    if is_limited or metric.standard in _BEST_AS_USUAL:
        return usual
    with suppress(Exception):  # the usual one may yet have a score
        others = (
            _one_for_each_class(usual, search, metric) if search.task == "classifier" else _quantile(search, metric)
        )
        return max([usual, *others], key=lambda dummy: search.score(dummy, metric, _MOST_ROWS))
    return usual


def _one_for_each_class(usual: Any, search: Search, metric: Metric) -> list[Any]:
    """Return dummies that always predict one class. Under a cost or F1, a rare one may be best."""
    if not metric.reads_predictions_only or usual.n_outputs_ > 1 or usual.n_classes_ > _MOST_CLASSES:
        return []
    return [_fitted(DummyClassifier(strategy="constant", constant=[label]), search) for label in usual.classes_]


def _quantile(search: Search, metric: Metric) -> list[Any]:
    """Return the dummy of the quantile that scores best: the median for absolute errors, say."""

    def dummy_at(level: float) -> Any:
        return _fitted(DummyRegressor(strategy="quantile", quantile=level), search)

    def loss(level: float) -> float:
        return -search.score(dummy_at(level), metric, _MOST_ROWS)

    best = optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 0.002, "maxiter": 15})
    return [dummy_at(0.5), dummy_at(best.x)]


def _fitted(dummy: Any, search: Search) -> Any:
    y = copy.deepcopy(search.y)
    return dummy.fit(np.empty((np.shape(y)[0], 0)), y, sample_weight=search.weights)


def _perfect_score(dummy: Any, holdout: Holdout) -> float:
    """Return the score of a model that knows the answers, or NaN if the metric can't score it."""
    with suppress(Exception):
        y = np.asarray(holdout.y)
        oracle = copy.copy(dummy)
        oracle.predict = lambda X: y.copy()
        if hasattr(oracle, "predict_proba"):
            oracle.predict_proba = lambda X: (y[:, None] == oracle.classes_).astype(float)
        return holdout.score(oracle)
    return math.nan
