"""The common metrics, without scikit-learn's input checks on every call.

Those checks cost more than a small fit, so the targets are checked once per fold. A metric returns None for anything
unusual, and scikit-learn's own scorer then decides. Sums follow scikit-learn's order, so that ties stay ties.
"""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from scipy.special import xlogy
from sklearn import metrics

Array = NDArray[Any]
Quick = Callable[["Targets", Any, Any], float | None]


class Targets:
    """One fold's true values and weights."""

    def __init__(self, y: Any, weights: Any = None) -> None:
        self.y = np.asarray(y) if not isinstance(y, list) or np.isscalar(next(iter(y), None)) else np.empty(0)
        self.weights = None if weights is None else np.asarray(weights)
        self.usable = self.y.ndim == 1 and len(self.y) > 1 and self._weights_usable()

    def _weights_usable(self) -> bool:
        weights = self.weights
        if weights is None:
            return True
        if weights.shape != self.y.shape or weights.dtype not in (np.float64, np.int64):
            return False
        return bool(np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0)

    def take(self, rows: Array) -> "Targets":
        """Return a resample, without checking the values again."""
        part = copy.copy(self)
        part.y, part.weights = self.y[rows], None if self.weights is None else self.weights[rows]
        part.usable = self.usable and len(rows) > 1 and part._weights_usable()
        if self.usable and "labels" in vars(self) and self.labels:
            part.labels = self.labels[0], self.labels[1][rows]
        vars(part).pop("support", None)
        return part

    @cached_property
    def labels(self) -> tuple[Array, Array] | None:
        """The classes and each row's code, or None if the targets aren't plain labels."""
        if not _label_kind(self.y):
            return None
        if self.y.dtype.hasobject:  # NumPy would sort all rows, which is slow for Python's strings
            codes, classes = pd.factorize(self.y, sort=True)
            return classes, codes
        return np.unique(self.y, return_inverse=True)

    @cached_property
    def support(self) -> Array | None:
        """Each class's total weight, or None unless there are two or more classes and each has some."""
        if not self.labels:
            return None
        totals = np.bincount(self.labels[1], self.weights, minlength=len(self.labels[0]))
        return totals if len(totals) > 1 and totals.min() > 0 else None

    @cached_property
    def is_real(self) -> bool:
        """Whether the targets are finite and of a type that scikit-learn scores in double precision."""
        return (self.y.dtype == np.float64 or self.y.dtype.kind in "iu") and bool(np.isfinite(self.y).all())

    def mean(self, values: Array) -> float:
        """Return the weighted mean."""
        if self.weights is None:
            return float(values.sum() / len(values))
        return float((values * self.weights).sum() / self.weights.sum())


def _label_kind(values: Array) -> str | None:
    kind = values.dtype.kind
    if kind in "iub" or (kind == "f" and np.isfinite(values).all() and (values == values.round()).all()):
        return "number"
    return "text" if kind == "U" or (kind == "O" and infer_dtype(values, skipna=False) == "string") else None


def _predicted_labels(truth: Targets, model: Any, X: Any) -> Array | None:
    if not truth.labels:
        return None
    predicted = model.predict(X)
    if type(predicted) is not np.ndarray or predicted.shape != truth.y.shape:
        return None
    return predicted if _label_kind(predicted) == ("text" if truth.y.dtype.kind in "UO" else "number") else None


def _is_right(truth: Targets, predicted: Array) -> Array:
    assert truth.labels
    classes, codes = truth.labels
    # To compare NumPy's strings with Python's would convert each one.
    y = classes.astype(str)[codes] if predicted.dtype.kind == "U" and truth.y.dtype.hasobject else truth.y
    is_right: Array = predicted == y
    return is_right


def _knows_classes(truth: Targets, model: Any) -> bool:
    return bool(truth.labels and np.array_equal(getattr(model, "classes_", ()), truth.labels[0]))


def _accuracy(truth: Targets, model: Any, X: Any) -> float | None:
    predicted = _predicted_labels(truth, model, X)
    return None if predicted is None else truth.mean(_is_right(truth, predicted))


def _hits_per_class(truth: Targets, predicted: Array) -> Array:
    assert truth.labels
    classes, codes = truth.labels
    hit = _is_right(truth, predicted)
    return np.bincount(codes[hit], None if truth.weights is None else truth.weights[hit], minlength=len(classes))


def _balanced_accuracy(truth: Targets, model: Any, X: Any) -> float | None:
    if truth.support is None or (predicted := _predicted_labels(truth, model, X)) is None:
        return None
    return float(np.mean(_hits_per_class(truth, predicted) / truth.support))


def _by_class(measure: str, average: str, truth: Targets, model: Any, X: Any, beta: float = 1) -> float | None:
    if truth.support is None or not truth.labels or not _knows_classes(truth, model):
        return None
    classes, predicted = truth.labels[0], _predicted_labels(truth, model, X)
    if predicted is None:
        return None
    codes = np.searchsorted(classes, predicted).clip(max=len(classes) - 1)
    if (classes[codes] != predicted).any():
        return None
    claimed = np.bincount(codes, truth.weights, minlength=len(classes))
    shares = {"precision": claimed, "recall": truth.support, "f1": beta**2 * truth.support + claimed}[measure]
    if not shares.all():  # scikit-learn warns
        return None
    factor = 1 + beta**2 if measure == "f1" else 1
    scores = factor * _hits_per_class(truth, predicted) / shares
    if average == "binary":
        return float(scores[classes.tolist().index(1)]) if len(classes) == 2 and 1 in classes.tolist() else None
    return float(np.average(scores, weights=truth.support if average == "weighted" else None))


def _curve(truth: Targets, model: Any, X: Any) -> tuple[Array, Array] | None:
    """Return the true and the false positives at each threshold, from the highest down."""
    if truth.support is None or not truth.labels or len(truth.support) != 2 or not _knows_classes(truth, model):
        return None
    scores = model.decision_function(X) if hasattr(model, "decision_function") else model.predict_proba(X)[:, 1]
    if type(scores) is not np.ndarray or scores.shape != truth.y.shape or not np.isfinite(scores).all():
        return None
    # Weights round by the order of ties. A stable sort is otherwise slower, unless the scores are in order already.
    is_stable = truth.weights is not None or bool((scores[1:] >= scores[:-1]).all())
    order = np.argsort(scores, stable=is_stable)[::-1]
    weights = np.ones(len(order)) if truth.weights is None else truth.weights[order]
    positive, scores = truth.labels[1][order], scores[order]
    ends = np.append(np.flatnonzero(scores[1:] != scores[:-1]), len(order) - 1)
    return np.cumsum(positive * weights)[ends], np.cumsum((1 - positive) * weights)[ends]


def _average_precision(truth: Targets, model: Any, X: Any) -> float | None:
    curve = _curve(truth, model, X) if truth.labels and truth.labels[0].tolist() == [0, 1] else None
    if curve is None or not (curve[0] + curve[1]).all():
        return None
    hits, alarms = curve
    return float(np.sum((np.diff(hits / hits[-1], prepend=0) * (hits / (hits + alarms)))[::-1]))


def _roc_auc(truth: Targets, model: Any, X: Any) -> float | None:
    if (curve := _curve(truth, model, X)) is None:
        return None
    hits, alarms = curve
    if len(hits) > 2:
        corners = np.concatenate([[True], np.logical_or(np.diff(alarms, 2), np.diff(hits, 2)), [True]])
        hits, alarms = hits[corners], alarms[corners]
    return float(np.trapezoid(np.append(0, hits) / hits[-1], np.append(0, alarms) / alarms[-1]))


def _neg_log_loss(truth: Targets, model: Any, X: Any) -> float | None:
    if truth.support is None or not truth.labels or not _knows_classes(truth, model):
        return None
    chances = model.predict_proba(X)
    if type(chances) is not np.ndarray or chances.shape != (len(truth.y), len(truth.support)):
        return None
    if chances.dtype != np.float64 or not 0 <= chances.min() <= chances.max() <= 1:
        return None
    codes, tiny = truth.labels[1], np.finfo(float).eps
    if chances.shape[1] == 2:
        given = np.where(codes, chances[:, 1], 1 - chances[:, 1])
    else:
        given = chances[np.arange(len(codes)), codes]
    return truth.mean(xlogy(1, given.clip(tiny, 1 - tiny)))


def _regression(score: Callable[[Targets, Array], float | None], truth: Targets, model: Any, X: Any) -> float | None:
    if not truth.is_real:
        return None
    predicted = model.predict(X)
    if type(predicted) is not np.ndarray or predicted.shape != truth.y.shape or predicted.dtype != np.float64:
        return None
    if not np.isfinite(predicted).all():
        return None
    return score(truth, truth.y - predicted)


def _r2(truth: Targets, errors: Array) -> float | None:
    weights = 1.0 if truth.weights is None else truth.weights
    spread = (weights * (truth.y - truth.mean(truth.y.astype(float))) ** 2).sum()
    return float(1 - (weights * errors**2).sum() / spread) if spread else None


QUICK: dict[str, Quick] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    **{
        measure + suffix: partial(_by_class, measure, average)
        for measure in ("f1", "precision", "recall")
        for suffix, average in (("", "binary"), ("_macro", "macro"), ("_weighted", "weighted"))
    },
    "average_precision": _average_precision,
    "roc_auc": _roc_auc,
    "neg_log_loss": _neg_log_loss,
    "r2": partial(_regression, _r2),
    "neg_mean_squared_error": partial(_regression, lambda truth, errors: -truth.mean(errors**2)),
    "neg_root_mean_squared_error": partial(_regression, lambda truth, errors: -float(np.sqrt(truth.mean(errors**2)))),
    "neg_mean_absolute_error": partial(_regression, lambda truth, errors: -truth.mean(np.abs(errors))),
}

_MEASURES = [
    (metrics.f1_score, "f1"),
    (metrics.fbeta_score, "f1"),
    (metrics.precision_score, "precision"),
    (metrics.recall_score, "recall"),
]


def quick_like(scorer: Any) -> Quick | None:
    """Return the quick form of a `make_scorer` of precision, recall or an F-score, if its options allow one."""
    measure = next((name for function, name in _MEASURES if function is scorer._score_func), None)
    options = dict(scorer._kwargs)
    options.pop("zero_division", None)  # A division by zero is left to scikit-learn anyway.
    average = options.pop("average", "binary")
    beta = options.pop("beta", None) if scorer._score_func is metrics.fbeta_score else 1
    is_usual = scorer._sign == 1 and scorer._response_method == "predict" and not options
    if measure is None or not is_usual or average not in ("binary", "macro", "weighted"):
        return None
    if not isinstance(beta, int | float) or not 0 < beta < np.inf:
        return None

    def quick(truth: Targets, model: Any, X: Any) -> float | None:
        # With two classes, scikit-learn insists on its default `pos_label` even for an average.
        lacks_its_label = truth.labels and len(truth.labels[0]) == 2 and 1 not in truth.labels[0].tolist()
        return None if lacks_its_label else _by_class(measure, average, truth, model, X, beta)

    return quick
