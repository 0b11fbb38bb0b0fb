"""What single rows take from a fold's score, so that two candidates can be compared row by row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import rankdata

from tuner_core.model.predictions import Predictions
from tuner_core.model.responses import Array

N_BLOCKS = 32  # rows are summed in so many blocks, which tell a variance to within a quarter and are small to store

_OF_LABELS = ("accuracy", "f1", "precision", "recall", "jaccard", "matthews")


def block_losses(metric: str, score: float, y: Any, predictions: Predictions, weights: Any) -> tuple[float, ...] | None:
    """Return the losses of interleaved blocks of rows, in units of the score, or None if the metric has no such thing.

    For a metric that isn't a mean over rows, a related loss stands in, scaled to add up to the metric's own error.
    """
    losses_of = _LOSSES.get(metric, _mistakes if metric.startswith(_OF_LABELS) else None)
    if losses_of is None or np.ndim(y) != 1 or len(y) < 2:
        return None
    losses = losses_of(np.asarray(y), predictions)
    if losses is None or losses.shape != np.shape(y):
        return None
    if weights is not None:
        losses = losses * weights
    error = -score if metric.startswith("neg_") else 1 - score
    if losses_of is _misranked_pairs:  # each wrong pair counts for both its rows
        error *= 2
    if metric == "neg_root_mean_squared_error":  # a root moves half as much, in proportion
        error /= 2
    sums = np.bincount(np.arange(len(losses)) % N_BLOCKS, losses)
    return tuple((sums * error / (sums.sum() or 1)).tolist())


def _mistakes(y: Array, model: Predictions) -> Array:
    return np.not_equal(np.ravel(model.predict(model.X_)), y).astype(float)


def _balanced_mistakes(y: Array, model: Predictions) -> Array:
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    return _mistakes(y, model) / counts[codes]


def _absolute_errors(y: Array, model: Predictions) -> Array:
    return np.abs(np.ravel(model.predict(model.X_)) - y)  # type: ignore[no-any-return]


def _squared_errors(y: Array, model: Predictions) -> Array:
    return _absolute_errors(y, model) ** 2


def _of_true_class(y: Array, model: Predictions) -> Array:
    return (model.predict_proba(model.X_) * (y[:, None] == model.classes_)).sum(axis=1)  # type: ignore[no-any-return]


def _misranked_pairs(y: Array, model: Predictions) -> Array | None:
    """Return the share of the other class that each row is wrongly ranked against, as DeLong's variance has it."""
    if len(model.classes_) != 2:
        return None
    has_decisions = hasattr(model, "decision_function")
    scores = model.decision_function(model.X_) if has_decisions else model.predict_proba(model.X_)[:, 1]
    is_second = y == model.classes_[1]
    ranks = rankdata(scores)
    losses = np.empty(len(y))
    for side in is_second, ~is_second:
        others_below = (ranks[side] - rankdata(scores[side])) / (~side).sum()
        losses[side] = (1 - others_below if side is is_second else others_below) / side.sum()
    return losses


_LOSSES: dict[str, Callable[[Array, Predictions], Array | None]] = {
    "balanced_accuracy": _balanced_mistakes,
    "roc_auc": _misranked_pairs,
    "average_precision": _misranked_pairs,
    "neg_log_loss": lambda y, model: -np.log(_of_true_class(y, model).clip(min=1e-15)),
    "neg_brier_score": lambda y, model: (1 - _of_true_class(y, model)) ** 2,
    "neg_mean_absolute_error": _absolute_errors,
    **dict.fromkeys(("r2", "neg_mean_squared_error", "neg_root_mean_squared_error"), _squared_errors),
}
