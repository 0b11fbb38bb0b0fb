"""Find the threshold on a two-class model's scores at which a metric of hard labels is best.

With few rows of one class, the metric jumps at each of them, and its highest point is luck. So it is smoothed first.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tuner_core.model.responses import Array, KnownLabels, response_method
from tuner_core.model.scoring import GroundTruth, Metric, Predictions

_BANDWIDTH = 0.6  # times the spread within a class, for a rare class of one row
_FINE = 400  # thresholds among which the smoothed metric is compared


class Scored(NamedTuple):
    """One fold's rows, with a model's probabilities or decision values for them."""

    truth: GroundTruth
    X: Any
    response: Array


class Threshold(NamedTuple):
    """A threshold, and the smoothed metric there."""

    value: float
    score: float


def labels_at(threshold: float, response: Array, classes: Any) -> Array:
    """Return the labels that `FixedThresholdClassifier` would give."""
    labels: Array = np.asarray(classes)[(_second_class(response) >= threshold).astype(int)]
    return labels


def cut_at(threshold: float, predictions: Predictions) -> Predictions:
    """Return a model's predictions with the labels that a threshold gives."""

    def predict(method: str) -> Any:
        if method != "predict":
            return getattr(predictions, method)(predictions.X_)
        return labels_at(threshold, np.asarray(predict(response_method(predictions))), predictions.classes_)

    return Predictions(predictions, predictions.X_, predict)


def score_at(threshold: float, folds: Sequence[Scored], classes: Any, metric: Metric) -> float:
    """Return the mean score over the folds at a threshold."""
    scores = [
        truth.selecting_score(metric, Predictions(KnownLabels(labels_at(threshold, response, classes), classes), X))
        for truth, X, response in folds
    ]
    return sum(scores) / len(scores)


def best_threshold(folds: Sequence[Scored], classes: Any, metric: Metric, n_cuts: int = 12) -> Threshold:
    """Return the best threshold for all folds together. The metric is tried at `n_cuts` scores of each class."""
    if len(classes) != 2 or not all(np.isfinite(fold.response).all() for fold in folds):
        raise ValueError("A threshold needs a model that was fitted on both classes, and finite scores from it.")
    scores = np.concatenate([_second_class(fold.response) for fold in folds]).astype(float)
    is_second = np.concatenate([np.ravel(fold.truth.y) == classes[1] for fold in folds])
    stretch, shrink = _scale(scores, are_chances=folds[0].response.ndim == 2)
    sides = [side for side in (scores[is_second], scores[~is_second]) if len(side)]
    # Only where the classes overlap is there anything to decide.
    low, high = sorted([sides[0].min(), sides[-1].max()])
    contested = [side[(low <= side) & (side <= high)] for side in sides]
    cuts = np.unique([low, high, *np.concatenate([_some(side, n_cuts) for side in [*contested, *sides[:1]]])])
    cuts = np.unique([*cuts, *_some(sides[-1], 3)])
    # One threshold stands for each stretch between two cuts, and one for either end.
    edges = stretch(cuts)
    inside = [cuts[0], *np.maximum(shrink((edges[:-1] + edges[1:]) / 2), np.nextafter(cuts[:-1], math.inf))]
    thresholds = [*inside, math.nextafter(cuts[-1], math.inf)]
    values = np.array([score_at(one, folds, classes, metric) for one in thresholds])
    if not np.isfinite(values).any():
        return Threshold(float(cuts[0]), math.nan)
    values = np.where(np.isfinite(values), values, values[np.isfinite(values)].min())

    spread = math.sqrt(np.mean([stretch(side).var() for side in sides]))
    width = max(_BANDWIDTH * spread * min(map(len, sides)) ** -0.2, 1e-9 * (np.ptp(edges) or 1))
    stops = np.concatenate([[edges[0] - 3 * width], edges, [edges[-1] + 3 * width]])
    places = np.interp(np.linspace(0, len(stops) - 1, _FINE), np.arange(len(stops)), stops)
    smoothed = values[0] + special.ndtr((places[:, None] - edges) / width) @ np.diff(values)
    top = places[smoothed >= smoothed.max() - 1e-12 * np.ptp(values)]
    middle = top[np.abs(top - (top[0] + top[-1]) / 2).argmin()]  # of a gap between the classes
    return Threshold(float(shrink(middle)), float(smoothed.max()))


def _second_class(response: Array) -> Array:
    return response[:, 1] if response.ndim == 2 else response


def _some(values: Array, count: int) -> Array:
    """Return up to `count` of the values, evenly by rank."""
    if len(values) <= count:
        return values
    some: Array = np.quantile(values, np.linspace(0, 1, count), method="nearest")
    return some


def _scale(scores: Array, are_chances: bool) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """Return the way to a scale on which each class is roughly bell-shaped, and the way back."""
    if not are_chances:
        return np.asarray, np.asarray
    # A forest's exact 0 and 1 lie one step beyond its other votes.
    margins = np.minimum(scores, 1 - scores)
    margin = max(margins[margins > 0].min(initial=0.1), 1e-12)
    return (
        lambda chance: special.logit((np.clip(chance, 0, 1) + margin) / (1 + 2 * margin)),
        lambda odds: special.expit(odds) * (1 + 2 * margin) - margin,
    )
