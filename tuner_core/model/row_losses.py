"""How much each row lowers a fold's score, so that two candidates can be compared row by row.

A fold's score is one number, which says nothing of how sure a lead is. The losses of the rows do, but are too many
to keep. So they are summed in blocks, with every `N_BLOCKS`-th row in the same block.

A loss function's `model` is a `Predictions`, which stands in for the fitted model. Its `X_` holds the rows to score.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import rankdata

from tuner_core.model.predictions import Array, Predictions, ranking_scores

N_BLOCKS = 32  # This many sums estimate a variance to about a quarter of its size, and are small to store.

_LEAST_PROBABILITY = 1e-15  # This keeps the logarithm finite.
_METRICS_OF_LABELS = ("accuracy", "f1", "precision", "recall", "jaccard", "matthews")


def block_losses(metric: str, score: float, y: Any, predictions: Predictions, weights: Any) -> tuple[float, ...] | None:
    """Return the loss of each block of rows, in units of the score, or None if the metric has no loss for a row.

    For a metric that isn't a mean over rows, a related loss stands in, scaled to add up to the metric's own error.
    """
    loss_function = _LOSS_FUNCTIONS.get(metric)
    if loss_function is None and metric.startswith(_METRICS_OF_LABELS):
        loss_function = _mistakes
    if loss_function is None or np.ndim(y) != 1 or len(y) < 2:
        return None

    losses = loss_function(np.asarray(y), predictions)
    if losses is None or losses.shape != np.shape(y):
        return None
    if weights is not None:
        losses = losses * weights

    # The losses are scaled to add up to `error`, which starts as the distance from a perfect score.
    error = -score if metric.startswith("neg_") else 1 - score
    if loss_function is _misranked_pairs:  # Each wrong pair counts for both its rows.
        error *= 2
    if metric == "neg_root_mean_squared_error":  # In proportion, a root moves half as much as the mean within it.
        error /= 2

    blocks = np.arange(len(losses)) % N_BLOCKS
    block_sums = np.bincount(blocks, losses)
    total = block_sums.sum()
    if total == 0:  # No row has a loss, so there is nothing to scale.
        total = 1
    scaled = block_sums * error / total
    return tuple(scaled.tolist())


def _mistakes(y: Array, model: Predictions) -> Array:
    predicted = np.ravel(model.predict(model.X_))
    return np.not_equal(predicted, y).astype(float)


def _balanced_mistakes(y: Array, model: Predictions) -> Array:
    _, codes, class_sizes = np.unique(y, return_inverse=True, return_counts=True)
    return _mistakes(y, model) / class_sizes[codes]


def _absolute_errors(y: Array, model: Predictions) -> Array:
    predicted = np.ravel(model.predict(model.X_))
    errors: Array = np.abs(predicted - y)
    return errors


def _squared_errors(y: Array, model: Predictions) -> Array:
    return _absolute_errors(y, model) ** 2


def _true_class_probabilities(y: Array, model: Predictions) -> Array:
    probabilities = model.predict_proba(model.X_)
    one_hot = y[:, None] == model.classes_
    of_true_class: Array = (probabilities * one_hot).sum(axis=1)
    return of_true_class


def _log_losses(y: Array, model: Predictions) -> Array:
    probabilities = _true_class_probabilities(y, model).clip(min=_LEAST_PROBABILITY)
    losses: Array = -np.log(probabilities)
    return losses


def _brier_losses(y: Array, model: Predictions) -> Array:
    shortfalls: Array = 1 - _true_class_probabilities(y, model)
    return shortfalls**2


def _misranked_pairs(y: Array, model: Predictions) -> Array | None:
    """Return the share of the other class that each row is wrongly ranked against, as DeLong's variance has it.

    Each share is divided by the size of the row's own class, so that both classes weigh the same.
    """
    if len(model.classes_) != 2:
        return None
    scores = ranking_scores(model, model.X_)
    is_positive = y == model.classes_[1]
    is_negative = ~is_positive
    ranks = rankdata(scores)
    n_positive = is_positive.sum()
    n_negative = is_negative.sum()

    # A row's rank among all rows, less its rank within its class, counts the rows of the other class below it.
    negatives_below = ranks[is_positive] - rankdata(scores[is_positive])
    positives_below = ranks[is_negative] - rankdata(scores[is_negative])
    losses = np.empty(len(y))
    losses[is_positive] = (1 - negatives_below / n_negative) / n_positive
    losses[is_negative] = positives_below / n_positive / n_negative
    return losses


_LOSS_FUNCTIONS: dict[str, Callable[[Array, Predictions], Array | None]] = {
    "balanced_accuracy": _balanced_mistakes,
    "roc_auc": _misranked_pairs,
    "average_precision": _misranked_pairs,
    "neg_log_loss": _log_losses,
    "neg_brier_score": _brier_losses,
    "neg_mean_absolute_error": _absolute_errors,
    "r2": _squared_errors,
    "neg_mean_squared_error": _squared_errors,
    "neg_root_mean_squared_error": _squared_errors,
}
