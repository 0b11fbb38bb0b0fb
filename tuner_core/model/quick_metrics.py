"""The common metrics, without scikit-learn's input checks on every call.

Those checks cost more than a small fit, so the targets are checked once per fold. A metric returns None for anything
unusual, and scikit-learn's own scorer then decides. Sums follow scikit-learn's order, so that ties stay ties.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy
from sklearn import metrics

from tuner_core.model.predictions import Array, ranking_scores
from tuner_core.model.targets import Targets, label_kind

QuickMetric = Callable[[Targets, Any, Any], float | None]  # It takes the targets, a model and X.


class _Positives(NamedTuple):
    """The weight of the rows that are rightly and wrongly called positive, at each threshold from the highest down."""

    true: Array
    false: Array


def _is_array_of_shape(values: Any, shape: tuple[int, ...]) -> bool:
    return type(values) is np.ndarray and values.shape == shape


def _predicted_labels(targets: Targets, model: Any, X: Any) -> Array | None:
    """Return the model's labels, or None unless they are of the same shape and kind as the true ones."""
    if targets.labels is None:
        return None
    predicted: Array = model.predict(X)
    if not _is_array_of_shape(predicted, targets.y.shape):
        return None
    true_kind = "text" if targets.y.dtype.kind in "UO" else "number"
    if label_kind(predicted) != true_kind:
        return None
    return predicted


def _is_right(targets: Targets, predicted: Array) -> Array:
    """Tell for each row whether its predicted label is the true one."""
    assert targets.labels
    y = targets.y
    if predicted.dtype.kind == "U" and y.dtype.hasobject:
        # To compare NumPy's strings with Python's would convert each one, so convert only the classes.
        classes, codes = targets.labels
        y = classes.astype(str)[codes]
    is_right: Array = predicted == y
    return is_right


def _common_classes(targets: Targets, model: Any) -> Array | None:
    """Return the classes, or None unless there are two or more, each has some weight, and the model has the same."""
    if targets.support is None or targets.labels is None:
        return None
    classes = targets.labels.classes
    if not np.array_equal(getattr(model, "classes_", ()), classes):
        return None
    return classes


def _true_positives_by_class(targets: Targets, predicted: Array) -> Array:
    assert targets.labels
    classes, codes = targets.labels
    is_right = _is_right(targets, predicted)
    weights = None if targets.weights is None else targets.weights[is_right]
    return np.bincount(codes[is_right], weights, minlength=len(classes))


def _accuracy(targets: Targets, model: Any, X: Any) -> float | None:
    predicted = _predicted_labels(targets, model, X)
    if predicted is None:
        return None
    return targets.mean(_is_right(targets, predicted))


def _balanced_accuracy(targets: Targets, model: Any, X: Any) -> float | None:
    if targets.support is None:  # There aren't two or more classes, or a class has no weight.
        return None
    predicted = _predicted_labels(targets, model, X)
    if predicted is None:
        return None
    recalls = _true_positives_by_class(targets, predicted) / targets.support
    return float(np.mean(recalls))


def _by_class(measure: str, average: str, targets: Targets, model: Any, X: Any, beta: float = 1) -> float | None:
    """Return a `measure` that has a value for each class: "precision", "recall" or "f_score".

    If `average` is "binary", the value of the class 1 is returned. "macro" and "weighted" take a mean of all classes.
    """
    classes = _common_classes(targets, model)
    if classes is None:
        return None
    predicted = _predicted_labels(targets, model, X)
    if predicted is None:
        return None
    predicted_codes = np.searchsorted(classes, predicted).clip(max=len(classes) - 1)
    if (classes[predicted_codes] != predicted).any():  # The model has predicted a label that is none of its classes.
        return None

    assert targets.support is not None
    predicted_totals: Array = np.bincount(predicted_codes, targets.weights, minlength=len(classes))
    factor: float = 1
    if measure == "precision":
        denominators = predicted_totals
    elif measure == "recall":
        denominators = targets.support
    else:  # This is the weighted harmonic mean of the two, written in counts.
        factor = 1 + beta**2
        denominators = beta**2 * targets.support + predicted_totals
    if not denominators.all():  # scikit-learn warns of a division by zero.
        return None
    scores = factor * _true_positives_by_class(targets, predicted) / denominators

    if average == "binary":
        labels = classes.tolist()
        if len(labels) != 2 or 1 not in labels:
            return None
        return float(scores[labels.index(1)])
    class_weights = targets.support if average == "weighted" else None
    return float(np.average(scores, weights=class_weights))


def _positives_by_threshold(targets: Targets, model: Any, X: Any) -> _Positives | None:
    """Return the counts behind the ROC curve and the precision-recall curve. The second class is the positive one."""
    if targets.support is None or len(targets.support) != 2 or _common_classes(targets, model) is None:
        return None
    scores = ranking_scores(model, X)
    if not _is_array_of_shape(scores, targets.y.shape) or not np.isfinite(scores).all():
        return None

    # Sums of weights round differently if tied rows change places, so weighted rows need a stable sort. Without
    # weights any sort will do. The stable sort is quicker on scores that are in order already, and slower otherwise.
    if targets.weights is None:
        is_sorted = bool((scores[1:] >= scores[:-1]).all())
        order = np.argsort(scores, stable=is_sorted)[::-1]
        weights = np.ones(len(order))
    else:
        order = np.argsort(scores, stable=True)[::-1]
        weights = targets.weights[order]
    assert targets.labels
    codes = targets.labels.codes[order]  # A positive row has 1, and a negative one 0.
    scores = scores[order]

    # No threshold lies between equal scores, so the sums are read at the last row of each run of them.
    changes = np.flatnonzero(scores[1:] != scores[:-1])
    run_ends = np.append(changes, len(order) - 1)
    true_positives = np.cumsum(codes * weights)[run_ends]
    false_positives = np.cumsum((1 - codes) * weights)[run_ends]
    return _Positives(true_positives, false_positives)


def _average_precision(targets: Targets, model: Any, X: Any) -> float | None:
    if targets.labels is None or targets.labels.classes.tolist() != [0, 1]:
        return None
    positives = _positives_by_threshold(targets, model, X)
    if positives is None:
        return None
    predicted_positives = positives.true + positives.false
    if not predicted_positives.all():
        return None

    recall = positives.true / positives.true[-1]
    precision = positives.true / predicted_positives
    areas = np.diff(recall, prepend=0) * precision
    return float(np.sum(areas[::-1]))  # scikit-learn sums from the lowest threshold up.


def _roc_auc(targets: Targets, model: Any, X: Any) -> float | None:
    positives = _positives_by_threshold(targets, model, X)
    if positives is None:
        return None
    true_positives, false_positives = positives

    # scikit-learn drops the points at which the curve goes straight on, and that changes how the sum rounds.
    if len(true_positives) > 2:
        bends = np.logical_or(np.diff(false_positives, 2), np.diff(true_positives, 2))
        is_kept = np.concatenate([[True], bends, [True]])
        true_positives = true_positives[is_kept]
        false_positives = false_positives[is_kept]

    true_positive_rate = np.append(0, true_positives) / true_positives[-1]
    false_positive_rate = np.append(0, false_positives) / false_positives[-1]
    return float(np.trapezoid(true_positive_rate, false_positive_rate))


def _neg_log_loss(targets: Targets, model: Any, X: Any) -> float | None:
    classes = _common_classes(targets, model)
    if classes is None:
        return None
    probabilities = model.predict_proba(X)
    if not _is_array_of_shape(probabilities, (len(targets.y), len(classes))):
        return None
    if probabilities.dtype != np.float64 or not 0 <= probabilities.min() <= probabilities.max() <= 1:
        return None

    assert targets.labels
    codes = targets.labels.codes
    if len(classes) == 2:  # scikit-learn's scorer then reads only the second column.
        of_second_class = probabilities[:, 1]
        of_true_class = np.where(codes, of_second_class, 1 - of_second_class)
    else:
        of_true_class = probabilities[np.arange(len(codes)), codes]

    # Both the clipping and the choice of logarithm are scikit-learn's.
    epsilon = np.finfo(float).eps
    clipped = of_true_class.clip(epsilon, 1 - epsilon)
    return targets.mean(xlogy(1, clipped))


def _regression(score: Callable[[Targets, Array], float | None], targets: Targets, model: Any, X: Any) -> float | None:
    """Return a `score` of the targets and the model's residuals."""
    if not targets.is_real:
        return None
    predicted = model.predict(X)
    if not _is_array_of_shape(predicted, targets.y.shape) or predicted.dtype != np.float64:
        return None
    if not np.isfinite(predicted).all():
        return None
    return score(targets, targets.y - predicted)


def _r2(targets: Targets, residuals: Array) -> float | None:
    weights = 1.0 if targets.weights is None else targets.weights
    mean = targets.mean(targets.y.astype(float))
    total_squares = (weights * (targets.y - mean) ** 2).sum()
    if not total_squares:
        return None
    residual_squares = (weights * residuals**2).sum()
    return float(1 - residual_squares / total_squares)


def _neg_mean_squared_error(targets: Targets, residuals: Array) -> float:
    return -targets.mean(residuals**2)


def _neg_root_mean_squared_error(targets: Targets, residuals: Array) -> float:
    return -float(np.sqrt(targets.mean(residuals**2)))


def _neg_mean_absolute_error(targets: Targets, residuals: Array) -> float:
    return -targets.mean(np.abs(residuals))


QUICK_METRICS: dict[str, QuickMetric] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "f1": partial(_by_class, "f_score", "binary"),
    "f1_macro": partial(_by_class, "f_score", "macro"),
    "f1_weighted": partial(_by_class, "f_score", "weighted"),
    "precision": partial(_by_class, "precision", "binary"),
    "precision_macro": partial(_by_class, "precision", "macro"),
    "precision_weighted": partial(_by_class, "precision", "weighted"),
    "recall": partial(_by_class, "recall", "binary"),
    "recall_macro": partial(_by_class, "recall", "macro"),
    "recall_weighted": partial(_by_class, "recall", "weighted"),
    "average_precision": _average_precision,
    "roc_auc": _roc_auc,
    "neg_log_loss": _neg_log_loss,
    "r2": partial(_regression, _r2),
    "neg_mean_squared_error": partial(_regression, _neg_mean_squared_error),
    "neg_root_mean_squared_error": partial(_regression, _neg_root_mean_squared_error),
    "neg_mean_absolute_error": partial(_regression, _neg_mean_absolute_error),
}

_MEASURES = [
    (metrics.f1_score, "f_score"),
    (metrics.fbeta_score, "f_score"),
    (metrics.precision_score, "precision"),
    (metrics.recall_score, "recall"),
]


def quick_form_of(scorer: Any) -> QuickMetric | None:
    """Return the quick form of a `make_scorer` of precision, recall or an F-score, if its options allow one."""
    measure = _measure_of(scorer._score_func)
    if measure is None or scorer._sign != 1 or scorer._response_method != "predict":
        return None

    options = dict(scorer._kwargs)
    options.pop("zero_division", None)  # A division by zero is left to scikit-learn anyway.
    average = options.pop("average", "binary")
    beta = 1
    if scorer._score_func is metrics.fbeta_score:
        beta = options.pop("beta", None)
    if options or average not in ("binary", "macro", "weighted"):
        return None
    if not isinstance(beta, int | float) or not 0 < beta < np.inf:
        return None

    def quick_metric(targets: Targets, model: Any, X: Any) -> float | None:
        # With two classes, scikit-learn insists on its default `pos_label` of 1 even for an average.
        if targets.labels is not None:
            classes = targets.labels.classes
            if len(classes) == 2 and 1 not in classes.tolist():
                return None
        return _by_class(measure, average, targets, model, X, beta)

    return quick_metric


def _measure_of(score_function: Any) -> str | None:
    for function, measure in _MEASURES:
        if function is score_function:
            return measure
    return None
