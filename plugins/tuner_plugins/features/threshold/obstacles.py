"""Find out, before any fit, whether a threshold can be tuned, and which limits it would have to keep.

An obstacle is a text that completes the sentence "threshold=True ...". A metric may be the user's own function, so it
is tried out on a few rows with made-up labels. That shows whether it can score labels, and which mistakes it counts.
"""

import logging
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tuner_core import Limit, Metric, Search
from tuner_plugins.features import wrappers
from tuner_plugins.features.threshold.cuts import Bound

logger = logging.getLogger("tuner_core")

_EXAMPLE_ROWS = 20  # A metric is tried out on this many rows.


class _ExampleScores(NamedTuple):
    """A metric's scores for perfect labels, and for labels that miss half of the rows of one class."""

    perfect: float
    missing_first_class: float
    missing_second_class: float


def in_models_or_rows(search: Search) -> str | None:
    """Return what about the models or the rows rules out a threshold, if anything does."""
    classes = search.classes
    if search.task != "classifier" or classes is None or len(classes) != 2:
        return "needs a classifier and two classes: leave it out"
    for model in search.models:
        if not wrappers.score_method(model):
            return f"needs predict_proba or decision_function, which {type(model).__name__} lacks: leave it out"
    if search.has_offsets:
        return "can't be had with offsets, which scikit-learn's wrapper wouldn't pass on: leave it out"

    is_second_class = np.ravel(search.y) == classes[1]
    for train_rows, scored_rows in search.splits:
        for rows in train_rows, scored_rows:
            if is_second_class[rows].all() or not is_second_class[rows].any():
                return "needs both classes on both sides of every fold: use fewer or stratified folds"
    return None


def in_metric(search: Search, bounds: Sequence[Bound]) -> str | None:
    """Return what about the selecting metric rules out a threshold, if anything does."""
    metric = search.metrics[0]
    if not _can_score_labels(search, metric):
        return _why_labels_get_no_score(search, metric)

    # If nothing counts the misses of one class, as with recall alone, it is best to give every row the other class.
    counts_first_class = False
    counts_second_class = False
    bounded_metrics = [bound.metric for bound in bounds]
    for tried_metric in metric, *bounded_metrics:
        scores = _example_scores(search, tried_metric)
        if scores.missing_first_class < scores.perfect:
            counts_first_class = True
        if scores.missing_second_class < scores.perfect:
            counts_second_class = True
    if counts_first_class and counts_second_class:
        return None
    return (
        f"needs a metric that counts both kinds of mistake. By {metric.name!r} the best threshold is an extreme: "
        'score by "f1", "balanced_accuracy" or a cost of your own, or put a limit on the other kind'
    )


def _why_labels_get_no_score(search: Search, metric: Metric) -> str:
    labels = np.asarray(search.classes).tolist()
    if 1 not in labels and metric.standard in ("f1", "precision", "recall"):
        return (
            f"can't score by {metric.name!r}, as no class is 1: say which of {labels!r:.80} is positive, as in "
            f"scoring=make_scorer({metric.name}_score, pos_label={labels[-1]!r}), with both from sklearn.metrics"
        )
    return (
        f'needs a metric of predicted labels, which {metric.name!r} is not: score by "f1", "balanced_accuracy" '
        "or a cost of your own"
    )


def bounds_on_labels(search: Search, limits: Sequence[Limit]) -> list[Bound]:
    """Return a bound for each limit that a threshold affects, which is a limit on a metric of predicted labels."""
    bounds = []
    for limit in limits:
        for metric in search.metrics:
            if limit.column != f"test_{metric.name}" or metric.measures_model:
                continue
            if _can_score_labels(search, metric):
                # A limit on a loss has the loss's natural sign, but a bound applies to the score, which is negated.
                low, high = sorted([limit.sign * limit.low, limit.sign * limit.high])
                bounds.append(Bound(metric, low, high))
    return bounds


def _can_score_labels(search: Search, metric: Metric) -> bool:
    return not math.isnan(_example_scores(search, metric).perfect)


def _example_scores(search: Search, metric: Metric) -> _ExampleScores:
    """Try a metric out on a few rows. The scores are NaN if it needs more than labels."""
    no_scores = _ExampleScores(math.nan, math.nan, math.nan)
    if not search.can_score_predictions(metric):
        return no_scores

    examples = search.examples(_EXAMPLE_ROWS)
    y = np.ravel(examples.y)
    first_class, second_class = examples.classes  # type: ignore[misc]
    missing_first_class = _mislabel_half(y, first_class, second_class)
    missing_second_class = _mislabel_half(y, second_class, first_class)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _ExampleScores(
                examples.score_labels(metric, y),
                examples.score_labels(metric, missing_first_class),
                examples.score_labels(metric, missing_second_class),
            )
    except Exception:  # It may be the user's function, which may raise anything.
        logger.debug("A metric couldn't score predicted labels.", exc_info=True)
        return no_scores


def _mislabel_half(y: Any, true_class: Any, wrong_class: Any) -> Any:
    """Return a copy of `y` in which every second row of one class has the other."""
    rows_of_class = np.flatnonzero(y == true_class)
    labels = y.copy()
    labels[rows_of_class[::2]] = wrong_class
    return labels
